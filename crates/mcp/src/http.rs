//! The SDK's HTTP requests, sent the way that callbacks are: each address checked and pinned.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use lockwork_broker::{AnswerBody, Clearance, Upstream};
use rmcp::model::{ClientJsonRpcMessage, ErrorData, JsonRpcMessage, RequestId};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransport,
    StreamableHttpClientTransportConfig, StreamableHttpError, StreamableHttpPostResponse,
};
use serde_json::json;
use sse_stream::{Sse, SseStream};
use url::Url;

use crate::{MAX_MESSAGE_BYTES, Values, failure};

const SESSION_ID: &str = "mcp-session-id";
const EVENT_STREAM: &str = "text/event-stream";
const JSON: &str = "application/json";

type Failure = StreamableHttpError<io::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;

/// The SDK is given neither the URL nor the credentials, so none of its errors can quote them.
#[derive(Clone)]
pub(crate) struct Client {
    upstream: Upstream,
    url: Url,
    clearance: Clearance,
    headers: HeaderMap,
}

impl Client {
    pub fn transport(
        upstream: Upstream,
        url: Url,
        clearance: Clearance,
        headers: Values,
    ) -> Result<StreamableHttpClientTransport<Self>, String> {
        let headers = HeaderMap::try_from(&HashMap::<_, _>::from_iter(headers));
        let headers = headers.map_err(|_| "one of its headers is not valid")?;
        let client = Self { upstream, url, clearance, headers };
        let config = StreamableHttpClientTransportConfig::default();
        Ok(StreamableHttpClientTransport::with_client(client, config))
    }

    async fn send(
        &self,
        request: http::request::Builder,
        session: Option<&str>,
        protocol: Headers,
        body: Vec<u8>,
    ) -> Result<Response<AnswerBody>, Failure> {
        let request = session.iter().fold(request, |it, &id| it.header(SESSION_ID, id));
        let request = request.header(USER_AGENT, concat!("lockwork/", env!("CARGO_PKG_VERSION")));
        let mut request = request.body(body).map_err(failed)?;
        request.headers_mut().extend(self.headers.clone());
        request.headers_mut().extend(protocol);
        let answer =
            self.upstream.send(&self.url, self.clearance, request).await.map_err(failed)?;
        let advice = match answer.status() {
            status if status.is_success() => return Ok(answer),
            StatusCode::NOT_FOUND if session.is_some() => return Err(Failure::SessionExpired),
            status if status.is_redirection() => ", and no redirect is followed",
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "; check its headers",
            _ => "",
        };
        Err(failed(format!("it answered {}{advice}", answer.status())))
    }
}

impl StreamableHttpClient for Client {
    type Error = io::Error;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        protocol: Headers,
    ) -> Result<StreamableHttpPostResponse, Failure> {
        let request = Request::builder().method(Method::POST).header(CONTENT_TYPE, JSON);
        let request = request.header(ACCEPT, format!("{JSON}, {EVENT_STREAM}"));
        let body = serde_json::to_vec(&message)?;
        let answer = self.send(request, session.as_deref(), protocol, body).await?;
        let id = match message {
            JsonRpcMessage::Request(it) if answer.status() != StatusCode::ACCEPTED => it.id,
            _ => return Ok(StreamableHttpPostResponse::Accepted),
        };
        let headers = answer.headers();
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let session = header(SESSION_ID).map(str::to_owned);
        let kind = header(CONTENT_TYPE.as_str()).unwrap_or_default().to_ascii_lowercase();
        if kind.starts_with(EVENT_STREAM) {
            let events = events(answer).map(move |event| event.or_else(|it| as_answer(it, &id)));
            return Ok(StreamableHttpPostResponse::Sse(events.boxed(), session));
        }
        let body = Limited::new(answer.into_body(), MAX_MESSAGE_BYTES).collect().await;
        let message = serde_json::from_slice(&body.map_err(unreadable)?.to_bytes());
        let message = message.map_err(|_| failed("its answer is not one of MCP's"))?;
        Ok(StreamableHttpPostResponse::Json(message, session))
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        protocol: Headers,
    ) -> Result<(), Failure> {
        let request = Request::builder().method(Method::DELETE);
        self.send(request, Some(&session), protocol, Vec::new()).await.map(drop)
    }

    /// Only to go on with an answer that was broken off. Nothing that a server says unasked is wanted.
    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        _: Option<String>,
        protocol: Headers,
    ) -> Result<Events, Failure> {
        let last = last_event_id.ok_or(Failure::ServerDoesNotSupportSse)?;
        let request = Request::builder().header(ACCEPT, EVENT_STREAM).header("last-event-id", last);
        self.send(request, session.as_deref(), protocol, Vec::new()).await.map(events)
    }
}

fn events(answer: Response<AnswerBody>) -> Events {
    SseStream::new(Limited::new(answer.into_body(), MAX_MESSAGE_BYTES).map_err(unreadable)).boxed()
}

/// Ends a request whose answer is too large. The SDK would take that for a lost connection.
fn as_answer(error: SseError, id: &RequestId) -> Result<Sse, SseError> {
    let message = failure::first_cause(&error);
    if message != failure::too_large() {
        return Err(error);
    }
    let error = ErrorData::internal_error(message, None);
    Ok(Sse::default().data(json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string()))
}

fn unreadable(cause: Box<dyn std::error::Error + Send + Sync>) -> io::Error {
    match cause.is::<LengthLimitError>() {
        true => io::Error::other(failure::too_large()),
        false => io::Error::other(cause),
    }
}

fn failed(why: impl ToString) -> Failure {
    Failure::Io(io::Error::other(why.to_string()))
}
