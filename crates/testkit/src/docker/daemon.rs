use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::ImageRoot;
use super::launch::{Product, SOCKET};
use super::offspring::Offspring;

const PATIENCE: Duration = Duration::from_secs(60);
/// A daemon announces nothing when it is ready, so it is asked this often.
const ASKING_INTERVAL: Duration = Duration::from_millis(50);

/// A private daemon, with a network and mounts of its own. It stops when dropped.
pub struct DockerDaemon {
    process: Child,
    offspring: Option<Offspring>,
    state: TempDir,
    _data: TempDir,
}

impl DockerDaemon {
    /// Docker's own.
    pub fn start(work: &Path) -> io::Result<Self> {
        Self::start_product(Product::Docker, work)
    }

    /// It keeps its containers beneath `work`. It needs root, and its programs on `PATH`.
    pub fn start_product(product: Product, work: &Path) -> io::Result<Self> {
        if !geteuid().is_root() {
            return Err(io::Error::other(format!("only root can start a private {product:?}")));
        }
        // Sockets need a short path, which the work folder may not have.
        let state = tempfile::tempdir_in("/tmp")?;
        let data = tempfile::Builder::new().prefix("docker-").tempdir_in(work)?;
        let log = File::create(state.path().join("log"))?;
        let mut command = product.command(state.path(), data.path())?;
        let process = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;

        let mut daemon = Self { process, offspring: None, state, _data: data };
        let began = Instant::now();
        while daemon.request("GET /_ping", b"").is_err() {
            if !daemon.is_alive() || began.elapsed() > PATIENCE {
                let said = fs::read_to_string(daemon.state.path().join("log"))?;
                return Err(io::Error::other(format!("{product:?} did not start:\n{said}")));
            }
            thread::sleep(ASKING_INTERVAL);
        }
        daemon.offspring = Some(Offspring::of(&daemon.process)?);
        Ok(daemon)
    }

    /// The value for `DOCKER_HOST`.
    pub fn host(&self) -> String {
        format!("unix://{}", self.socket().display())
    }

    /// Lets one ordinary user use it too.
    pub fn admit(&self, uid: u32) -> io::Result<()> {
        fs::set_permissions(self.state.path(), Permissions::from_mode(0o711))?;
        fs::set_permissions(self.socket(), Permissions::from_mode(0o660))?;
        chown(self.socket(), Some(uid), None)
    }

    /// `changes` are lines of a Dockerfile, such as `ENV A=b`.
    pub fn import(&self, name: &str, root: &ImageRoot, changes: &[&str]) -> io::Result<()> {
        let changes = changes.iter().map(|line| format!("&changes={}", line.replace(' ', "+")));
        let request =
            format!("POST /images/create?fromSrc=-&repo={name}{}", String::from_iter(changes));
        self.request(&request, &root.archive().output()?.stdout)?;
        // A failure comes in the midst of a successful reply.
        self.request(&format!("GET /images/{name}/json"), b"").map(drop)
    }

    /// Leaves a container that never started, as a crash can.
    pub fn create(&self, image: &str, label: (&str, &str)) -> io::Result<()> {
        let body = json!({ "Image": image, "Cmd": ["true"], "Labels": { label.0: label.1 } });
        self.request("POST /containers/create", body.to_string().as_bytes()).map(drop)
    }

    /// The ids of the containers with this label, running or not.
    pub fn containers(&self, (name, value): (&str, &str)) -> io::Result<Vec<String>> {
        let all: Vec<Value> =
            serde_json::from_slice(&self.request("GET /containers/json?all=1", b"")?)?;
        let labelled = all.iter().filter(|container| container["Labels"][name] == value);
        Ok(labelled.filter_map(|container| container["Id"].as_str()).map(Into::into).collect())
    }

    /// Fails if the container is still there after a minute.
    pub fn wait_for_removal(&self, id: &str) -> io::Result<()> {
        match self.request(&format!("POST /containers/{id}/wait?condition=removed"), b"") {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// In HTTP/1.0, whose replies simply end with the connection.
    fn request(&self, line: &str, body: &[u8]) -> io::Result<Vec<u8>> {
        let mut stream = UnixStream::connect(self.socket())?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let length = body.len();
        let head = format!(
            "{line} HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
        );
        stream.write_all(head.as_bytes())?;
        stream.write_all(body)?;

        let (mut reply, mut head, mut body) = (BufReader::new(stream), String::new(), Vec::new());
        while reply.read_line(&mut head)? > "\r\n".len() {}
        reply.read_to_end(&mut body)?;
        let kind = match head.split(' ').nth(1) {
            Some(status) if status.starts_with('2') => return Ok(body),
            Some("404") => io::ErrorKind::NotFound,
            _ => io::ErrorKind::Other,
        };
        Err(io::Error::new(kind, format!("{line}: {}", String::from_utf8_lossy(&body))))
    }

    fn socket(&self) -> PathBuf {
        self.state.path().join(SOCKET)
    }

    fn is_alive(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }
}

impl Drop for DockerDaemon {
    fn drop(&mut self) {
        // Asked rather than killed, so that Docker stops its containerd and its containers.
        if self.is_alive() && kill_process(Pid::from_child(&self.process), Signal::TERM).is_ok() {
            let _ = self.process.wait();
        }
        if let Some(offspring) = &self.offspring {
            offspring.kill();
        }
    }
}
