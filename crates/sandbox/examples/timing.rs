//! Times a sandbox's start and stop, and a command in it beside a bare one.
//!
//! With the argument `docker`, it times a container on a private daemon.

use std::time::{Duration, Instant};

use lockwork_guest::Exec;
use lockwork_sandbox::{
    BackendName, Backends, Env, HostView, Limits, Namespaces, Spec, sandbox_user,
};
use lockwork_testkit::{DockerDaemon, ImageRoot};

const IMAGE: &str = "timing";

type Result = std::result::Result<(), Box<dyn std::error::Error>>;

fn main() -> Result {
    lockwork_sandbox::run_hidden_mode();
    tokio::runtime::Runtime::new()?.block_on(measure())
}

async fn measure() -> Result {
    let folder = tempfile::tempdir()?;
    let (uid, gid) = sandbox_user().unzip();
    for name in ["workspace", "home", "tmp", "objects"] {
        std::fs::create_dir(folder.path().join(name))?;
        std::os::unix::fs::chown(folder.path().join(name), uid, gid)?;
    }
    let name = std::env::args().nth(1).map_or(Ok(BackendName::Namespaces), |it| it.parse())?;
    let mut env: Env = std::env::vars().collect();
    let daemon =
        (name == BackendName::Docker).then(|| DockerDaemon::start(folder.path())).transpose()?;
    if let Some(daemon) = &daemon {
        daemon.import(IMAGE, &ImageRoot::with_git_and(["bash"])?, &[])?;
        env.insert("DOCKER_HOST".into(), daemon.host());
    }
    let spec = || Spec {
        workspace: folder.path().join("workspace"),
        home: folder.path().join("home"),
        tmp: folder.path().join("tmp"),
        objects: folder.path().join("objects"),
        limits: Limits::default(),
        env: Env::new(),
        programs: Vec::new(),
        image: Some(IMAGE.into()),
        held: None,
    };
    let began = Instant::now();
    let namespaces =
        Namespaces::new("/proc/self/exe".into(), HostView::new(&env, &[], folder.path())?);
    report("find toolchains", vec![began.elapsed()]);
    let backend = Backends::new(namespaces, &env, folder.path()).get(Some(name));

    let (mut starts, mut stops) = (Vec::new(), Vec::new());
    for _ in 0..50 {
        let began = Instant::now();
        let sandbox = backend.start(spec()).await?;
        starts.push(began.elapsed());
        let began = Instant::now();
        sandbox.stop().await;
        stops.push(began.elapsed());
    }
    report("start", starts);
    report("stop", stops);

    let sandbox = backend.start(spec()).await?;
    let argv = ["bash", "-c", "true"].map(String::from).to_vec();
    let exec = Exec { argv, timeout: Duration::from_secs(10), keep_bytes: 1 << 16 };
    let (mut bare, mut inside) = (Vec::new(), Vec::new());
    for _ in 0..1000 {
        let began = Instant::now();
        let mut command = std::process::Command::new("/bin/bash");
        command.args(&exec.argv[1..]).env_clear().env("LANG", "C.UTF-8").env("SHELL", "/bin/bash");
        command.env("HOME", "/").stdin(std::process::Stdio::null()).status()?;
        bare.push(began.elapsed());
        let began = Instant::now();
        sandbox.guest().exec(exec.clone()).await?;
        inside.push(began.elapsed());
    }
    report("bash -c true, bare", bare);
    report("bash -c true, inside", inside);
    sandbox.stop().await;
    Ok(())
}

fn report(what: &str, mut times: Vec<Duration>) {
    times.sort();
    let at = |percent: usize| times[times.len() * percent / 100];
    println!("{what:22} median {:>9.2?}   90% {:>9.2?}", at(50), at(90));
}
