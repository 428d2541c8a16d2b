//! The part of GitHub Enterprise's API that opens a pull request on `acme/shop`.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

/// What becomes of one attempt to open a pull request.
#[derive(Clone, Copy)]
pub enum Mishap {
    /// It is opened, and the answer is a 502.
    LostReply,
    RateLimited,
    Redirected,
    DraftsRefused,
    DraftIgnored,
}

pub struct GitHubStandIn {
    pub url: String,
    state: Arc<Mutex<Ledger>>,
    _runtime: Runtime,
}

#[derive(Default)]
struct Ledger {
    mishaps: VecDeque<Mishap>,
    pulls: Vec<Value>,
    calls: Vec<(String, Value)>,
}

impl GitHubStandIn {
    pub const TOKEN: &str = "github-token-for-tests";

    pub fn start(mishaps: &[Mishap]) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let socket = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        let state =
            Arc::new(Mutex::new(Ledger { mishaps: mishaps.to_vec().into(), ..Ledger::default() }));
        let app = axum::Router::new().fallback(answer).with_state(state.clone());
        runtime.spawn(axum::serve(socket, app).into_future());
        Self { url, state, _runtime: runtime }
    }

    pub fn pulls(&self) -> Vec<Value> {
        self.state.lock().unwrap().pulls.clone()
    }

    /// Each is its method and path, and its body.
    pub fn calls(&self) -> Vec<(String, Value)> {
        self.state.lock().unwrap().calls.clone()
    }
}

async fn answer(
    State(state): State<Arc<Mutex<Ledger>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (mut ledger, body) =
        (state.lock().unwrap(), serde_json::from_slice(&body).unwrap_or(Value::Null));
    ledger.calls.push((format!("{method} {uri}"), body.clone()));
    if headers.get(AUTHORIZATION).is_none_or(|it| *it != format!("Bearer {}", GitHubStandIn::TOKEN))
    {
        return reply(401, json!({"message": "Bad credentials"}));
    }
    match (method.as_str(), uri.path().strip_prefix("/api/v3/repos/acme/shop")) {
        ("GET", Some("")) => reply(200, json!({"full_name": "acme/shop"})),
        ("GET", Some("/pulls")) => {
            let query = uri.query().unwrap_or_default().replace("%3A", ":").replace("%2F", "/");
            let is_asked = |it: &&Value| query.ends_with(it["head"]["label"].as_str().unwrap());
            reply(200, ledger.pulls.iter().filter(is_asked).cloned().collect())
        }
        ("POST", Some("/pulls")) => ledger.open(&body),
        ("PATCH", Some("/pulls/1")) => {
            ledger.pulls[0]["state"] = body["state"].clone();
            reply(200, ledger.pulls[0].clone())
        }
        ("POST", Some("/issues/1/labels")) => reply(200, json!([])),
        ("POST", Some("/pulls/1/requested_reviewers")) => reply(201, ledger.pulls[0].clone()),
        ("POST", Some(path)) if path.starts_with("/statuses/") => reply(201, body),
        _ => reply(404, json!({"message": "Not Found"})),
    }
}

impl Ledger {
    fn open(&mut self, asked: &Value) -> Response {
        let (mishap, number) = (self.mishaps.pop_front(), self.pulls.len() + 1);
        match mishap {
            Some(Mishap::RateLimited) => {
                let said = json!({"message": "You have exceeded a secondary rate limit."});
                return ([("retry-after", "0")], reply(403, said)).into_response();
            }
            Some(Mishap::Redirected) => {
                return ([("location", "/elsewhere")], reply(307, Value::Null)).into_response();
            }
            Some(Mishap::DraftsRefused) => {
                let why = "Draft pull requests are not supported in this repository.";
                let errors = [json!({"resource": "PullRequest", "code": "custom", "message": why})];
                return reply(422, json!({"message": "Validation Failed", "errors": errors}));
            }
            _ => {}
        }
        self.pulls.push(json!({
            "number": number, "state": "open", "title": asked["title"], "body": asked["body"],
            "html_url": format!("https://github.example.test/acme/shop/pull/{number}"),
            "draft": asked["draft"] == true && !matches!(mishap, Some(Mishap::DraftIgnored)),
            "head": {"label": format!("acme:{}", asked["head"].as_str().unwrap())},
        }));
        match mishap {
            Some(Mishap::LostReply) => reply(502, Value::Null),
            _ => reply(201, self.pulls[number - 1].clone()),
        }
    }
}

fn reply(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), body.to_string()).into_response()
}
