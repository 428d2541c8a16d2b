//! Taking requests, recording them, and answering from the script.

use std::convert::Infallible;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::DefaultBodyLimit;
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use futures::StreamExt;
use futures::stream::once;
use tokio::sync::oneshot;

use super::fault::Rejection;
use super::head::Head;
use super::step::Delivery;
use super::{
    Fault, Purpose, Request, Script, ScriptedModel, Step, Tokens, Wire, history, stream, whole,
};

/// Only there so that a broken test ends.
const PATIENCE: Duration = Duration::from_secs(60);
const BYTES_PER_TOKEN: usize = 4;

pub(super) struct Stage {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    script: Script,
    requests: Vec<Request>,
    listings: Vec<HeaderMap>,
}

pub(super) fn serve(
    listener: std::net::TcpListener,
    stage: Arc<Stage>,
    stop: oneshot::Receiver<()>,
) {
    let route = |wire| {
        let stage = stage.clone();
        post(move |headers, body| answer(stage, wire, headers, body))
    };
    let listing = {
        let stage = stage.clone();
        get(move |headers| async move { list_models(&stage, headers) })
    };
    let router = Router::new()
        .route("/v1/models", listing)
        .route("/v1/messages", route(Wire::Messages))
        .route("/v1/responses", route(Wire::Responses))
        .route("/v1/chat/completions", route(Wire::Chat))
        .layer(DefaultBodyLimit::disable());
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    runtime.block_on(async {
        listener.set_nonblocking(true).expect("a non-blocking socket");
        let listener = tokio::net::TcpListener::from_std(listener).expect("a listener");
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, router).into_future());
        let _ = stop.await;
    });
    // A hook may still be blocked.
    runtime.shutdown_background();
}

async fn answer(stage: Arc<Stage>, wire: Wire, headers: HeaderMap, body: Bytes) -> Response {
    let arrived = Instant::now();
    let head = Head::of(&body);
    let (purpose, client, served) = (head.purpose(), head.client(), Tokens::default());
    let mut request = Request { wire, purpose, headers, body, arrived, finished: None, served };
    if let Some(mark) = client.compaction_mark()
        && (head.system.is_some_and(|it| it.contains(mark)) || request.ends_by_asking(mark))
    {
        request.purpose = Purpose::Compaction;
    }
    let (number, mut step, tokens) = stage.admit(&request);
    let offered = head.tools.unwrap_or_default();
    step.calls.iter_mut().for_each(|call| client.word(call, &offered));
    let is_streamed = request.wants_a_stream();
    let finish = Finish { stage, number };
    if let Some(hook) = step.when_requested.clone()
        && tokio::task::spawn_blocking(move || hook(&request)).await.is_err()
    {
        return rejected(
            Fault::InvalidRequest("the script's hook panicked".into()).rejection(wire),
        );
    }
    let events = || stream::events(wire, &step, number, tokens);
    let body = match &step.delivery {
        Delivery::Rejected(fault) => return rejected(fault.rejection(wire)),
        _ if !is_streamed => return unstreamed(wire, &step, events().whole(), finish).await,
        Delivery::Whole => Body::from(events().whole()),
        Delivery::Cut => Body::from(events().parted().0),
        Delivery::BrokenBy(fault) => {
            Body::from(events().parted().0 + &stream::error(wire, fault, number))
        }
        Delivery::Held(release) => {
            let (start, rest) = events().parted();
            let release = release.clone();
            let rest = async move {
                let _finish = finish;
                release.released().await;
                rest
            };
            Body::from_stream(once(async { start }).chain(once(rest)).map(Ok::<_, Infallible>))
        }
    };
    Response::builder().header("content-type", "text/event-stream").body(body).expect("a response")
}

async fn unstreamed(wire: Wire, step: &Step, stream: String, _finish: Finish) -> Response {
    let mut body = whole::gathered(wire, &stream);
    match &step.delivery {
        Delivery::Whole => {}
        Delivery::Rejected(fault) | Delivery::BrokenBy(fault) => {
            return rejected(fault.rejection(wire));
        }
        Delivery::Cut => body.truncate(body.floor_char_boundary(body.len() / 2)),
        Delivery::Held(release) => release.released().await,
    }
    Response::builder()
        .header("content-type", "application/json")
        .body(body.into())
        .expect("a response")
}

fn list_models(stage: &Stage, headers: HeaderMap) -> Response {
    let has = |name: &str, value: &str| headers.get(name).is_some_and(|sent| sent == value);
    let key = ScriptedModel::KEY;
    let is_allowed = has("x-api-key", key) || has("authorization", &format!("Bearer {key}"));
    let wire = if headers.contains_key("anthropic-version") { Wire::Messages } else { Wire::Chat };
    stage.state().listings.push(headers);
    if !is_allowed {
        return rejected(Fault::BadKey.rejection(wire));
    }
    let response = Response::builder().header("content-type", "application/json");
    response.body(r#"{"data":[]}"#.into()).expect("a response")
}

fn rejected(rejection: Rejection) -> Response {
    let mut response = Response::builder().status(rejection.status);
    for (name, value) in rejection.headers {
        response = response.header(name, value);
    }
    response.body(rejection.body.into()).expect("a valid status and headers in the script")
}

/// Marks a request finished when dropped, which also happens when its client leaves.
struct Finish {
    stage: Arc<Stage>,
    number: usize,
}

impl Drop for Finish {
    fn drop(&mut self) {
        self.stage.state().requests[self.number - 1].finished = Some(Instant::now());
        self.stage.changed.notify_all();
    }
}

impl Stage {
    pub fn new(script: Script) -> Self {
        let state = State { script, requests: Vec::new(), listings: Vec::new() };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn listings(&self) -> Vec<HeaderMap> {
        self.state().listings.clone()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state().requests.clone()
    }

    pub fn wait_for(&self, number: usize, ready: impl Fn(&Request) -> bool) -> Request {
        let found = |state: &State| state.requests.get(number - 1).filter(|r| ready(r)).cloned();
        let waited =
            self.changed.wait_timeout_while(self.state(), PATIENCE, |state| found(state).is_none());
        let request = found(&waited.expect("no panic under the lock").0);
        request.unwrap_or_else(|| panic!("gave up waiting for model request {number}"))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no panic under the lock")
    }

    /// Records `request`, and gives its number and its answer.
    fn admit(&self, request: &Request) -> (usize, Step, Tokens) {
        let mut state = self.state();
        let step = state
            .next_step(request)
            .unwrap_or_else(|reason| Step::fails(Fault::InvalidRequest(reason)));
        let tokens = step.tokens.unwrap_or_else(|| state.plausible_tokens(request, &step));
        let is_rejected = matches!(step.delivery, Delivery::Rejected(_));
        let served = if is_rejected { Tokens::default() } else { tokens };
        state.requests.push(Request { served, ..request.clone() });
        self.changed.notify_all();
        (state.requests.len(), step, tokens)
    }
}

impl State {
    fn next_step(&mut self, request: &Request) -> Result<Step, String> {
        if !self.script.accepts_any_history {
            history::check(request.wire, &request.body)?;
        }
        let purpose = request.purpose;
        self.script.next(request).ok_or_else(|| format!("the script has no {purpose:?} step left"))
    }

    fn plausible_tokens(&self, request: &Request, step: &Step) -> Tokens {
        let tokens = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        let cached = match self.requests.last() {
            // A shorter history is a new one.
            Some(last)
                if [last.purpose, request.purpose] == [Purpose::Agent; 2]
                    && last.body.len() <= request.body.len() =>
            {
                last.body.len()
            }
            _ => 0,
        };
        Tokens {
            input: tokens(request.body.len()),
            output: match request.output_limit() {
                Some(limit) if step.uses_whole_limit => limit,
                _ => tokens(step.bytes()).max(1),
            },
            cache_read: tokens(cached),
            cache_write: 0,
        }
    }
}
