//! A repository over git's HTTP protocol, for those who have its password.

use std::io::Read;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use crate::Repo;

pub struct GitHost {
    /// With the login.
    pub url: String,
    _runtime: Runtime,
}

impl GitHost {
    pub const PASSWORD: &str = "git-password-for-tests";

    pub fn serve(repo: &Repo) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let socket = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://me:{}@{}/repo.git", Self::PASSWORD, socket.local_addr().unwrap());
        let app = axum::Router::new().fallback(answer).with_state(Arc::new(Repo::at(repo.path())));
        runtime.spawn(axum::serve(socket, app).into_future());
        Self { url, _runtime: runtime }
    }

    /// The login, as a request's header has it.
    pub fn basic() -> String {
        BASE64_STANDARD.encode(format!("me:{}", Self::PASSWORD))
    }
}

async fn answer(
    State(repo): State<Arc<Repo>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    if headers.get(AUTHORIZATION).is_none_or(|it| *it != format!("Basic {}", GitHost::basic())) {
        return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Basic realm=\"git\"")])
            .into_response();
    }
    serve_git(&repo, &uri, &headers, &body)
}

pub(crate) fn is_for_git(uri: &Uri) -> bool {
    ["/info/refs", "/git-upload-pack", "/git-receive-pack"]
        .iter()
        .any(|it| uri.path().ends_with(it))
}

pub(crate) fn is_for_a_push(uri: &Uri) -> bool {
    uri.to_string().ends_with("git-receive-pack")
}

/// The answer to one of git's requests, from someone who may make it.
pub(crate) fn serve_git(repo: &Repo, uri: &Uri, headers: &HeaderMap, body: &[u8]) -> Response {
    let service = if is_for_a_push(uri) { "receive-pack" } else { "upload-pack" };
    let mut unpacked = Vec::new();
    let body = match headers.contains_key(CONTENT_ENCODING) {
        true => GzDecoder::new(body).read_to_end(&mut unpacked).map(|_| &unpacked[..]).unwrap(),
        false => body,
    };
    let (kind, content) = if uri.path().ends_with("/info/refs") {
        let title = format!("# service=git-{service}\n");
        let refs = repo.git_with([service, "--stateless-rpc", "--advertise-refs", "."], &[]);
        (
            "advertisement",
            [format!("{:04x}{title}0000", title.len() + 4).into_bytes(), refs].concat(),
        )
    } else {
        ("result", repo.git_with([service, "--stateless-rpc", "."], body))
    };
    ([(CONTENT_TYPE, format!("application/x-git-{service}-{kind}"))], content).into_response()
}
