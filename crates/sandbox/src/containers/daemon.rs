//! The few calls of Docker's API that a sandbox needs. Podman serves the same.
//!
//! Paths carry no version, because no single one suits both old daemons and new.

use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::fmt::Display;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONNECTION, CONTENT_TYPE, HOST, UPGRADE};
use hyper::http::request::Builder;
use hyper::upgrade::Upgraded;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use lockwork_core::{Error, Result, inert_line, shell_quoted};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::net::UnixStream;

use super::sockets::Socket;
use crate::BackendName;
use crate::unavailable::unavailable;

const CALL_TIME: Duration = Duration::from_secs(60);

type Fallible<T> = std::result::Result<T, Box<dyn StdError + Send + Sync>>;

pub type Attachment = TokioIo<Upgraded>;

pub struct Daemon {
    socket: Socket,
    /// Who it runs as. Its containers' root is this user.
    pub uid: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Image {
    pub id: String,
    pub config: Option<ImageConfig>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ImageConfig {
    pub env: Option<Vec<String>>,
    pub volumes: Option<BTreeMap<String, IgnoredAny>>,
}

pub struct Running {
    /// As the daemon sees it, which may be from another machine or namespace.
    pub pid: Option<i32>,
    /// A daemon drops a limit that it cannot keep.
    pub has_memory_limit: bool,
}

impl Daemon {
    pub async fn first_to_answer(sockets: &[Socket]) -> Result<Self> {
        let (mut causes, mut fixes) = (Vec::new(), Vec::new());
        for socket in sockets {
            match UnixStream::connect(&socket.path).await.and_then(|it| it.peer_cred()) {
                Ok(peer) => return Ok(Self { socket: socket.clone(), uid: peer.uid() }),
                Err(error) => causes.push(format!("{} ({})", socket.path.display(), error.kind())),
            }
            fixes.push(socket.product.how_to_start());
        }
        fixes.dedup();
        Err(unavailable(
            format!("no container engine answers at {}", causes.join(", ")),
            format!("{}, or set DOCKER_HOST to a running engine's socket", fixes.join(", or ")),
        ))
    }

    pub fn name(&self) -> BackendName {
        self.socket.product.name()
    }

    /// Pulling is left to the user's own command, which has their logins and shows its progress.
    pub async fn image(&self, name: &str) -> Result<Image> {
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || "._-/:@".contains(it);
        let is_part = |part: &str| part.starts_with(|it: char| it.is_ascii_alphanumeric());
        if !name.chars().all(is_allowed) || !name.split('/').all(is_part) {
            let why = format!("`{}` is not the name of an image", inert_line(name));
            return Err(unavailable(why, "name one such as node:22"));
        }
        let found = self.find(&format!("/images/{name}/json")).await;
        found.map_err(|cause| self.could_not(format!("look up {name}"), cause))?.ok_or_else(|| {
            unavailable(
                format!("{} has no image {name}", self.name()),
                format!(
                    "run `{} pull {}`, or name another with --image",
                    self.name(),
                    shell_quoted(name)
                ),
            )
        })
    }

    pub async fn create(&self, name: &str, recipe: &Value) -> Result<()> {
        let request = Request::post(format!("/containers/create?name={name}"))
            .header(CONTENT_TYPE, "application/json");
        let created = self.call(request, recipe.to_string()).await;
        created.map(drop).map_err(|cause| self.could_not("create a container", cause))
    }

    pub async fn attach(&self, name: &str) -> Result<Attachment> {
        // Podman looks for the keys that detach even without a terminal, and the stream is binary.
        let query = "stream=1&stdin=1&stdout=1&stderr=1&detachKeys=";
        let path = format!("/containers/{name}/attach?{query}");
        let request = Request::post(path).header(CONNECTION, "Upgrade").header(UPGRADE, "tcp");
        let attach = async {
            let response = self.send(request, String::new()).await?;
            if response.status() != StatusCode::SWITCHING_PROTOCOLS {
                return Err(refusal(response).await);
            }
            Ok(TokioIo::new(hyper::upgrade::on(response).await?))
        };
        in_time(attach).await.map_err(|cause| self.could_not("attach to a container", cause))
    }

    pub async fn start(&self, name: &str) -> Result<Running> {
        let request = Request::post(format!("/containers/{name}/start"));
        let start = async {
            self.call(request, String::new()).await?;
            self.find::<Value>(&format!("/containers/{name}/json")).await
        };
        let found = start.await.map_err(|cause| self.could_not("start a container", cause))?;
        // One that failed at once is already gone, and its output will say why.
        let found = found.unwrap_or_default();
        Ok(Running {
            pid: found["State"]["Pid"].as_i64().and_then(|pid| pid.try_into().ok()),
            has_memory_limit: found["HostConfig"]["Memory"].as_u64().is_some_and(|it| it > 0),
        })
    }

    /// Returns when it is dead, or when the daemon cannot say.
    pub async fn kill(&self, name: &str) {
        for action in ["kill", "wait"] {
            let request = Request::post(format!("/containers/{name}/{action}"));
            let _ = self.call(request, String::new()).await;
        }
    }

    /// It may be gone already. If it stays, the next sweep tries again.
    pub async fn remove(&self, name: &str) {
        let request = Request::delete(format!("/containers/{name}?force=true&v=true"));
        let _ = self.call(request, String::new()).await;
    }

    /// The names of the containers with this label, running or not.
    pub async fn labelled(&self, label: &str, value: &str) -> Vec<String> {
        let filters = json!({ "label": [format!("{label}={value}")] }).to_string();
        let filters = utf8_percent_encode(&filters, NON_ALPHANUMERIC);
        let found = self.find(&format!("/containers/json?all=true&filters={filters}")).await;
        let found: Vec<Value> = found.ok().flatten().unwrap_or_default();
        let names = found.iter().filter_map(|container| container["Names"][0].as_str());
        names.map(|name| name.trim_start_matches('/').to_owned()).collect()
    }

    async fn find<T: DeserializeOwned>(&self, path: &str) -> Fallible<Option<T>> {
        in_time(async {
            let response = self.send(Request::get(path), String::new()).await?;
            if response.status() == StatusCode::NOT_FOUND {
                return Ok(None);
            }
            Ok(Some(serde_json::from_slice(&accepted(response).await?)?))
        })
        .await
    }

    async fn call(&self, request: Builder, body: String) -> Fallible<Bytes> {
        in_time(async { accepted(self.send(request, body).await?).await }).await
    }

    async fn send(&self, request: Builder, body: String) -> Fallible<Response<Incoming>> {
        let stream = TokioIo::new(UnixStream::connect(&self.socket.path).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        tokio::spawn(connection.with_upgrades());
        Ok(sender.send_request(request.header(HOST, "localhost").body(body)?).await?)
    }

    fn could_not(&self, doing: impl Display, cause: impl Display) -> Error {
        let name = self.name();
        unavailable(
            format!("{name} could not {doing}: {}", inert_line(&cause.to_string())),
            format!(
                "check that `{name} run` works with this image, and can mount this machine's files"
            ),
        )
    }
}

async fn in_time<T>(call: impl Future<Output = Fallible<T>>) -> Fallible<T> {
    tokio::time::timeout(CALL_TIME, call).await.map_err(|_| "it did not answer")?
}

async fn accepted(response: Response<Incoming>) -> Fallible<Bytes> {
    if !response.status().is_success() {
        return Err(refusal(response).await);
    }
    Ok(response.collect().await?.to_bytes())
}

async fn refusal(response: Response<Incoming>) -> Box<dyn StdError + Send + Sync> {
    let status = response.status().to_string();
    let body = response.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let said: Value = serde_json::from_slice(&body).unwrap_or_default();
    said["message"].as_str().unwrap_or(&status).into()
}
