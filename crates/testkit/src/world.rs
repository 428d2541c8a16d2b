use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tempfile::TempDir;

use crate::{InstalledRuntime, Purpose, Ran, Repo, Script, ScriptedModel, ToolResult, Wire};

const ORDINARY_USER: u32 = 60_901;

/// A user's machine: the real binary, git and sandbox, a repository, and a scripted model. On drop
/// it fails the test if a process, an owner's lock or a claimed checkout is left.
pub struct World {
    /// Held open, so that a user who may not enter the build folder can still run it.
    binary: File,
    folder: TempDir,
    origin: Repo,
    model: ScriptedModel,
    wire: Wire,
    search_path: Vec<PathBuf>,
    env: Vec<(String, OsString)>,
    user: Option<u32>,
}

impl World {
    /// The repository starts with one commit, of `README.md`.
    pub fn new(binary: impl AsRef<Path>, script: Script) -> Self {
        let folder = tempfile::Builder::new().prefix("lockwork-test-").tempdir().unwrap();
        let origin = Repo::init(folder.path().join("repo"));
        origin.write("README.md", "hello\n").commit("Start");
        fs::create_dir(folder.path().join("user")).unwrap();
        let (binary, model) = (File::open(binary).unwrap(), ScriptedModel::start(script));
        let search_path = ["/usr/local/bin", "/usr/bin", "/bin"].map(Into::into).into();
        Self {
            binary,
            folder,
            origin,
            model,
            wire: Wire::Messages,
            search_path,
            env: Vec::new(),
            user: None,
        }
    }

    pub fn speaking(mut self, wire: Wire) -> Self {
        self.wire = wire;
        self
    }

    /// Puts the real program of `runtime` on `PATH`, and speaks a wire that it does. A run must
    /// still choose it. `native` needs nothing.
    pub fn with_runtime(mut self, runtime: &str) -> io::Result<Self> {
        if runtime != "native" {
            let InstalledRuntime { folders, wire, .. } = InstalledRuntime::find(runtime)?;
            self.search_path.splice(..0, folders);
            self.wire = wire.unwrap_or(self.wire);
        }
        Ok(self)
    }

    pub fn with_env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.to_owned(), value.into()));
        self
    }

    /// Where the tests run as root, Lockwork does not.
    pub fn as_ordinary_user(mut self) -> Self {
        self.user = rustix::process::geteuid().is_root().then_some(ORDINARY_USER);
        self
    }

    /// Later commands meet this script instead.
    pub fn script(&mut self, script: Script) -> &Self {
        self.model = ScriptedModel::start(script);
        self
    }

    pub fn model(&self) -> &ScriptedModel {
        &self.model
    }

    pub fn origin(&self) -> &Repo {
        &self.origin
    }

    /// A place for the test's own files. `home` is Lockwork's, and `user` is `$HOME`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Every tool result in the agent's latest request.
    pub fn tool_results(&self) -> Vec<ToolResult> {
        self.model.requests_for(Purpose::Agent).last().expect("a request").tool_results()
    }

    /// `lockwork run --json` with these arguments.
    pub fn run<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Ran {
        self.lockwork(["run", "--json"].into_iter().chain(args))
    }

    /// `lockwork runs … --json`.
    pub fn runs<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Ran {
        self.lockwork(["runs"].into_iter().chain(args).chain(["--json"]))
    }

    /// Follows a run's log until a line of it holds `text`.
    pub fn wait_for_event(&self, run: &str, text: &str) {
        let mut tail = self.spawn(["runs", "tail", run, "--json"]);
        let mut lines = BufReader::new(tail.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(text)), "the run ended without `{text}`");
        tail.kill().unwrap();
        tail.wait().unwrap();
    }

    pub fn deliver(&self) -> Ran {
        self.run(["Do the task", "--deliver", "branch"])
    }

    pub fn lockwork<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Ran {
        self.command(args).output().unwrap().into()
    }

    /// In a process group of its own, as a shell would start it.
    pub fn spawn<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Child {
        self.command(args).process_group(0).spawn().unwrap()
    }

    pub fn command<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = Command::new(format!("/proc/self/fd/{}", self.binary.as_raw_fd()));
        command.arg0("lockwork").args(args).current_dir(self.origin.path()).env_clear();
        command.envs(self.environment());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(user) = self.user {
            let mut chown = Command::new("chown");
            assert!(
                chown
                    .args(["-R", "--from=0"])
                    .arg(format!("{user}:{user}"))
                    .arg(self.folder.path())
                    .status()
                    .unwrap()
                    .success()
            );
            command.uid(user).gid(user);
        }
        command
    }

    pub fn environment(&self) -> Vec<(String, OsString)> {
        let mut env: Vec<(String, OsString)> = vec![
            ("PATH".into(), std::env::join_paths(&self.search_path).unwrap()),
            ("HOME".into(), self.path("user").into()),
            ("LOCKWORK_HOME".into(), self.path("home").into()),
            // Where namespaces fail, a run must not find a daemon of the developer's.
            ("DOCKER_HOST".into(), self.path("absent.sock").into()),
        ];
        env.extend(self.model.env(self.wire).into_iter().map(|(name, value)| (name, value.into())));
        env.extend(self.env.iter().cloned());
        env
    }

    /// The work trees in the pool.
    pub fn checkouts(&self) -> Vec<PathBuf> {
        let slots =
            children(&self.path("home/checkouts")).into_iter().flat_map(|pool| children(&pool));
        slots.map(|slot| slot.join("tree")).collect()
    }

    pub fn mirrors(&self) -> Vec<Repo> {
        children(&self.path("home/mirrors")).into_iter().map(Repo::at).collect()
    }

    /// The processes of detached runs, each with its run's id.
    pub fn executors(&self) -> Vec<(String, Pid)> {
        let executor = |process: PathBuf| {
            let command = fs::read_to_string(process.join("cmdline")).ok()?;
            let run = command.strip_prefix("lockwork\0execute\0")?.trim_end_matches('\0');
            let is_ours = fs::read_link(process.join("cwd")).ok()?.starts_with(self.folder.path());
            let pid = Pid::from_raw(process.file_name()?.to_str()?.parse().ok()?)?;
            is_ours.then(|| (run.to_owned(), pid))
        };
        children(Path::new("/proc")).into_iter().filter_map(executor).collect()
    }

    /// The processes in this world's sandboxes.
    pub fn sandboxed_processes(&self) -> Vec<PathBuf> {
        let name = self.folder.path().file_name().unwrap().to_str().unwrap();
        let is_inside = |process: &PathBuf| {
            fs::read_to_string(process.join("mountinfo")).is_ok_and(|mounts| mounts.contains(name))
        };
        children(Path::new("/proc")).into_iter().filter(is_inside).collect()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        // A detached run's process tidies up for a moment after the run has ended.
        for (run, pid) in self.executors() {
            let Ok(process) = pidfd_open(pid, PidfdFlags::empty()) else { continue };
            let patience = Timespec { tv_sec: 20, tv_nsec: 0 };
            let ended = poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&patience));
            assert_eq!(ended, Ok(1), "the process of run {run} is still there");
        }
        let claims = self.checkouts().into_iter().map(|tree| tree.with_file_name("claim"));
        let mut left: Vec<PathBuf> = claims.filter(|claim| claim.exists()).collect();
        left.extend(children(&self.path("home/owners")));
        left.extend(self.sandboxed_processes());
        assert!(left.is_empty(), "these outlived their run: {left:?}");
    }
}

fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
