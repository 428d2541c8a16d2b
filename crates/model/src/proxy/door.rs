//! Serving HTTP to a sandbox: who may ask, for what, and how much.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::AUTHORIZATION;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Method, StatusCode};
use hyper_util::rt::TokioIo;
use lockwork_core::{Code, Error};
use serde_json::json;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Proxy;
use super::answer::Answer;
use super::call::Call;
use super::request::Request;
use crate::Wire;

const MAX_HEAD_BYTES: usize = 128 << 10;
/// What Anthropic accepts, and several times the longest prompt of text.
const MAX_BODY_BYTES: usize = 32 << 20;

#[derive(PartialEq)]
enum Route {
    Call,
    CountTokens,
}

impl Proxy {
    /// Serves HTTP/1.1 until the connection closes. If the future is dropped, a call in flight goes
    /// on until it ends or [`settle`](Self::settle) cuts it.
    pub async fn serve(
        self: Arc<Self>,
        connection: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) {
        let service = service_fn(|request| async {
            let cut = self.state().cut.clone();
            let left = cut.child_token();
            let present = left.clone().drop_guard();
            let (Ok(answer) | Err(answer)) = self.answer(request, cut, left).await;
            Ok::<_, Infallible>(answer.into_response(present))
        });
        let mut server = http1::Builder::new();
        server.max_buf_size(MAX_HEAD_BYTES).auto_date_header(false);
        // A connection that breaks is the program's to report.
        let _ = server.serve_connection(TokioIo::new(connection), service).await;
    }

    async fn answer(
        self: &Arc<Self>,
        request: hyper::Request<Incoming>,
        cut: CancellationToken,
        left: CancellationToken,
    ) -> Result<Answer, Answer> {
        let (head, body) = request.into_parts();
        let wire = self.model.wire();
        let Some(route) = route(wire, &head.method, head.uri.path()) else {
            let message = format!("Lockwork serves only POST {}.", path_of(wire));
            return Err(Answer::error(StatusCode::NOT_FOUND, "not_found_error", &message));
        };
        if !self.admits(&head.headers) {
            let message = "The API key is not this run's token.";
            return Err(Answer::error(StatusCode::UNAUTHORIZED, "authentication_error", message));
        }
        let seat = self.seats.clone().acquire_owned().await;
        let body = whole(body).await?;
        if self.is_halted() {
            return Err(Answer::halted());
        }
        let request = Request::judged(self, &head, body).map_err(|reason| self.refuse(&reason))?;
        if route == Route::CountTokens {
            // Asking the provider would be a call with our key that no budget bounds.
            let count = json!({"input_tokens": request.outline.size(None).likely});
            return Ok(Answer::Json(StatusCode::OK, count.to_string().into()));
        }
        let (answer, answered) = oneshot::channel();
        let proxy = self.clone();
        self.calls.spawn(async move {
            Call::new(&proxy, request, answer, cut, left).make().await;
            drop(seat);
        });
        answered.await.map_err(|_| Answer::cut())
    }

    fn admits(&self, headers: &HeaderMap) -> bool {
        let text = |name: &str| headers.get(name)?.to_str().ok();
        let bearer = text(AUTHORIZATION.as_str())
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim());
        let is_ours = |token: &str| token.as_bytes().ct_eq(self.token().as_bytes()).into();
        text("x-api-key").into_iter().chain(bearer).any(is_ours)
    }

    fn refuse(&self, reason: &str) -> Answer {
        let message = format!("the model proxy refused a call: {reason}");
        self.notice(message.clone());
        let hint = "docs/models.md lists what passes; --runtime native does not use the proxy";
        self.state().setbacks.last = Some(Error::new(Code::ModelRequestRejected, &message, hint));
        Answer::error(StatusCode::BAD_REQUEST, "invalid_request_error", &message)
    }
}

fn path_of(wire: Wire) -> &'static str {
    match wire {
        Wire::Messages => "/v1/messages",
        Wire::Responses => "/v1/responses",
        Wire::Chat => "/v1/chat/completions",
    }
}

fn route(wire: Wire, method: &Method, path: &str) -> Option<Route> {
    match path.strip_prefix(path_of(wire)).filter(|_| method == Method::POST)? {
        "" => Some(Route::Call),
        "/count_tokens" if wire == Wire::Messages => Some(Route::CountTokens),
        _ => None,
    }
}

async fn whole(mut body: Incoming) -> Result<Bytes, Answer> {
    let too_large = || {
        let message = format!("The request is over {} MiB.", MAX_BODY_BYTES >> 20);
        Answer::error(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", &message)
    };
    let announced = body.size_hint().lower();
    if announced > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(announced as usize);
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(|_| Answer::cut())?.into_data().unwrap_or_default();
        if bytes.len() + data.len() > MAX_BODY_BYTES {
            return Err(too_large());
        }
        bytes.extend_from_slice(&data);
    }
    Ok(bytes.into())
}
