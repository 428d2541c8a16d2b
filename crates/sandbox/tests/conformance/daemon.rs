//! The private daemons, one of each product. The first case that needs one starts it.

use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use lockwork_sandbox::BackendName;
use lockwork_testkit::{DockerDaemon, ImageRoot, Product};

use crate::ORDINARY_USER;

pub const IMAGE: &str = "tools";
/// It holds no file at all.
pub const EMPTY_IMAGE: &str = "empty";
/// How a case's own processes learn of the daemon. Not `DOCKER_HOST`, which may be the developer's.
pub const HOST_VARIABLE: &str = "CONFORMANCE_DOCKER_HOST";

const PROGRAMS: &str = "awk bash cat chmod cmp cut env find flock grep head id ln ls mkdir mkfifo mv \
    readlink rm seq setsid sh sleep sort stat timeout touch tr true truncate uniq wc whoami yes";
const PYTHON: &str = "/usr/bin/python3";

/// The error is the reason to skip.
type Started = Result<Arc<DockerDaemon>, String>;

static SHARED: Mutex<Vec<(Product, Started)>> = Mutex::new(Vec::new());

pub fn product_of(backend: BackendName) -> Option<Product> {
    match backend {
        BackendName::Namespaces => None,
        BackendName::Docker => Some(Product::Docker),
        BackendName::Podman => Some(Product::Podman),
    }
}

pub fn shared(product: Product) -> Started {
    let mut shared = SHARED.lock().unwrap();
    if let Some((_, started)) = shared.iter().find(|(it, _)| *it == product) {
        return started.clone();
    }
    let started = DockerDaemon::start_product(product, &std::env::temp_dir());
    let started = started.inspect(|daemon| furnish(daemon).unwrap());
    let started = started.map(Arc::new).map_err(|it| it.to_string());
    shared.push((product, started.clone()));
    started
}

pub fn host(product: Product) -> Result<String, String> {
    std::env::var(HOST_VARIABLE).or_else(|_| Ok(shared(product)?.host()))
}

pub fn stop() {
    drop(SHARED.lock().map(|mut shared| shared.clear()));
}

fn furnish(daemon: &DockerDaemon) -> io::Result<()> {
    let root = ImageRoot::with_git_and(PROGRAMS.split_whitespace())?;
    root.add(Path::new("/usr/lib/locale/C.utf8"))?;
    if Path::new(PYTHON).exists() {
        root.add(Path::new(PYTHON))?;
        let used = "import ctypes, mmap, multiprocessing.synchronize, pwd, signal, socket, sys
import encodings.idna, tempfile
for module in list(sys.modules.values()): print(getattr(module, '__file__', None) or '')";
        let files = Command::new(PYTHON).args(["-ISc", used]).output()?.stdout;
        let files = String::from_utf8_lossy(&files);
        files.split_whitespace().try_for_each(|file| root.add(Path::new(file)))?;
    }
    let changes = [
        "ENV FROM_IMAGE=yes",
        "ENV CARGO_HOME=/opt",
        "ENV HOME=/root",
        "ENV GIT_TEMPLATE_DIR=",
        "VOLUME /data",
        "VOLUME /tmp",
        "ENTRYPOINT false",
    ];
    daemon.import(IMAGE, &root, &changes)?;
    daemon.import(EMPTY_IMAGE, &ImageRoot::empty()?, &[])?;
    daemon.admit(ORDINARY_USER)
}
