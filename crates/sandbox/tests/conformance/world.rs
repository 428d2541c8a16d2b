//! A host for one case: an operator's home, a Lockwork home in it, and a sandbox's folders.

use std::fs::{self, Permissions};
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lockwork_guest::{Exec, Exit, Failure, Guest, GuestError, Output};
use lockwork_sandbox::{
    Backend, BackendName, Backends, Env, HostView, Limits, Namespaces, Sandbox, Spec, sandbox_user,
};
use tempfile::TempDir;

use crate::{daemon, this_program};

pub struct World {
    /// `None` is the automatic choice.
    pub backend: Option<BackendName>,
    /// The operator's environment.
    pub env: Env,
    home: TempDir,
}

impl World {
    pub fn new(backend: Option<BackendName>) -> Self {
        Self::beneath(&std::env::temp_dir(), backend)
    }

    pub fn beneath(folder: &Path, backend: Option<BackendName>) -> Self {
        let home = tempfile::tempdir_in(folder).unwrap();
        let mut world = Self { backend, env: Env::new(), home };
        world.set("HOME", world.path("").to_str().unwrap());
        // Always set, so that no case can reach a daemon of the developer's.
        match backend.and_then(daemon::product_of) {
            Some(product) => world.set("DOCKER_HOST", &daemon::host(product).unwrap()),
            None => world.set("DOCKER_HOST", "unix://~/absent.sock"),
        }
        let (uid, gid) = sandbox_user().unzip();
        for name in ["workspace", "home", "tmp"] {
            let folder = world.path(".lockwork").join(name);
            fs::create_dir_all(&folder).unwrap();
            std::os::unix::fs::chown(folder, uid, gid).unwrap();
        }
        world.write(".lockwork/objects/pack/one", "an object");
        fs::set_permissions(world.path(".lockwork"), Permissions::from_mode(0o700)).unwrap();
        world
    }

    /// A path beneath the operator's home.
    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Makes a file beneath the operator's home, which anyone may read and run.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }

    /// Sets one of the operator's variables. `~` stands for their home.
    pub fn set(&mut self, name: &str, value: &str) {
        self.env.insert(name.into(), self.expand(value));
    }

    pub fn expand(&self, text: &str) -> String {
        text.replace('~', self.home.path().to_str().unwrap())
    }

    pub fn spec(&self) -> Spec {
        Spec {
            workspace: self.path(".lockwork/workspace"),
            home: self.path(".lockwork/home"),
            tmp: self.path(".lockwork/tmp"),
            objects: self.path(".lockwork/objects"),
            programs: Vec::new(),
            limits: Limits::default().overridden_by(&self.env).unwrap(),
            env: Env::new(),
            image: Some(daemon::IMAGE.into()),
            held: None,
        }
    }

    pub fn backend(&self) -> lockwork_core::Result<Arc<dyn Backend>> {
        let host = HostView::new(&self.env, &[], &self.path(".lockwork"))?;
        let namespaces = Namespaces::new(this_program(), host);
        let backends = Backends::new(namespaces, &self.env, &self.path(".lockwork"));
        Ok(backends.get(self.backend))
    }

    pub async fn try_start(&self, spec: Spec) -> lockwork_core::Result<Inside> {
        Ok(Inside { sandbox: self.backend()?.start(spec).await? })
    }

    pub async fn start(&self) -> Inside {
        self.try_start(self.spec()).await.unwrap()
    }
}

pub struct Inside {
    pub sandbox: Sandbox,
}

impl Deref for Inside {
    type Target = Guest;

    fn deref(&self) -> &Guest {
        self.sandbox.guest()
    }
}

impl Inside {
    pub async fn run(&self, script: &str) -> Output {
        self.exec(bash(script)).await.unwrap()
    }

    /// What a script prints, less the last line end. It must succeed.
    pub async fn say(&self, script: &str) -> String {
        let output = self.run(script).await;
        assert_eq!(output.exit, Exit::Code(0), "{script}\n{}", output.head);
        output.head.to_string().trim_end().to_owned()
    }

    pub async fn refuses(&self, script: &str) {
        let output = self.run(script).await;
        assert!(matches!(output.exit, Exit::Code(1 | 2 | 128)), "{script}\n{output:?}");
    }
}

pub fn bash(script: &str) -> Exec {
    Exec {
        argv: ["bash", "-c", script].map(Into::into).into(),
        timeout: Duration::from_secs(120),
        keep_bytes: 64 << 10,
    }
}

pub fn failure<T: std::fmt::Debug>(result: Result<T, GuestError>) -> Failure {
    match result {
        Err(GuestError::Failed(failure)) => failure,
        other => panic!("expected a failure, got {other:?}"),
    }
}

/// Processes that try to outlive their command, named so that the host can find them.
pub struct Stubborn(String);

impl Stubborn {
    pub fn new() -> Self {
        Self(format!("stubborn-{}", fastrand::u64(..)))
    }

    /// Starts three: one that ignores SIGTERM, one in its own session, and a detached daemon.
    /// It ends when all three are running.
    pub fn script(&self) -> String {
        let one =
            format!(r#"bash -c 'trap "" TERM HUP; exec -a {} cat <(echo; sleep 200)'"#, self.0);
        format!("{{ {one} & setsid {one} & (setsid {one} &) ; }} | head -n 3 >/dev/null")
    }

    pub fn alive(&self) -> usize {
        let command_line = |process: fs::DirEntry| fs::read(process.path().join("cmdline")).ok();
        let all = fs::read_dir("/proc").unwrap().flatten().filter_map(command_line);
        all.filter(|line| line.starts_with(self.0.as_bytes())).count()
    }
}
