//! A company's package registry, with its private CA and its proxy.

mod ca;
mod packages;
mod proxy;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

pub use self::ca::PrivateCa;
pub use self::proxy::HostProxy;
use crate::Repo;
use crate::git_host::{is_for_git, serve_git};

/// Serves the packages `alpha` and `beta` over HTTPS, under `/npm`, `/python/simple` and
/// `/cargo/index`, and the repository `/private.git`, to those who have its token. `/page` and
/// `/library.git` are open to all.
pub struct Registry {
    /// With the port.
    pub host: String,
    ca: PrivateCa,
    shelf: Arc<Shelf>,
    _runtime: Runtime,
    _folder: TempDir,
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    pub path: String,
    pub has_token: bool,
}

struct Shelf {
    files: packages::Files,
    library: Repo,
    seen: Mutex<Vec<Seen>>,
}

impl Registry {
    pub const TOKEN: &str = "registry-token-for-tests";

    /// `name` is `localhost` or a loopback address.
    pub fn start(name: &str) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let (runtime, folder) = (runtime.unwrap(), tempfile::tempdir().unwrap());
        let address = if name == "localhost" { "127.0.0.1" } else { name };
        let socket = runtime.block_on(TcpListener::bind((address, 0))).unwrap();
        let host = format!("{name}:{}", socket.local_addr().unwrap().port());
        let library = Repo::init(folder.path().join("library"));
        library.write("file", "a file\n").commit("Start");
        let files = packages::files(&format!("https://{host}"), &folder.path().join("packages"));
        let shelf = Arc::new(Shelf { files, library, seen: Mutex::default() });
        let ca = PrivateCa::generate();
        let app = axum::Router::new().fallback(answer).with_state(Arc::clone(&shelf));
        runtime.spawn(axum::serve(Tls { socket, acceptor: ca.acceptor(name) }, app).into_future());
        Self { host, ca, shelf, _runtime: runtime, _folder: folder }
    }

    /// Writes what a user of this registry has in their home: for each program its index and
    /// credential, and for npm alone the CA, in `ca.pem`.
    pub fn configure(&self, home: &std::path::Path) {
        let (host, token) = (&self.host, Self::TOKEN);
        let name = host.split(':').next().unwrap();
        let cargo = format!(
            "source.crates-io.replace-with = 'mirror'\n\
             registries.mirror.index = 'sparse+https://{host}/cargo/index/'\n"
        );
        for (path, text) in [
            ("ca.pem", self.ca.pem()),
            (
                ".npmrc",
                format!(
                    "registry=https://{host}/npm/\n//{host}/npm/:_authToken={token}\ncafile=~/ca.pem\n"
                ),
            ),
            (
                ".config/pip/pip.conf",
                format!("[global]\nindex-url = https://me:{token}@{host}/python/simple\n"),
            ),
            (
                ".config/uv/uv.toml",
                format!("[[index]]\nurl = 'https://{host}/python/simple'\ndefault = true\n"),
            ),
            (".netrc", format!("machine {name} login me password {token}\n")),
            (".cargo/config.toml", cargo),
            (".cargo/credentials.toml", format!("registries.mirror.token = '{token}'\n")),
        ] {
            let path = home.join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }

    pub fn ca_pem(&self) -> String {
        self.ca.pem()
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.shelf.seen.lock().unwrap().clone()
    }
}

async fn answer(
    State(shelf): State<Arc<Shelf>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (path, token) = (uri.path(), Registry::TOKEN);
    let wanted = match path.split('/').nth(1) {
        Some("npm") => Some(format!("Bearer {token}")),
        Some("python" | "private.git") => {
            Some(format!("Basic {}", BASE64_STANDARD.encode(format!("me:{token}"))))
        }
        Some("cargo") => Some(token.to_owned()),
        _ => None,
    };
    let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let seen =
        Seen { method: method.to_string(), path: path.to_owned(), has_token: given.is_some() };
    shelf.seen.lock().unwrap().push(seen);
    if wanted.is_some() && given != wanted.as_deref() {
        return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Basic")]).into_response();
    }
    if is_for_git(&uri) && matches!(path.split('/').nth(1), Some("library.git" | "private.git")) {
        return serve_git(&shelf.library, &uri, &headers, &body);
    }
    match shelf.files.get(path).cloned() {
        Some((kind, content)) => ([(CONTENT_TYPE, kind)], content).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

struct Tls {
    socket: TcpListener,
    acceptor: TlsAcceptor,
}

impl axum::serve::Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            let Ok((stream, address)) = self.socket.accept().await else { continue };
            if let Ok(stream) = self.acceptor.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        self.socket.local_addr()
    }
}
