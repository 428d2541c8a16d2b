//! The streaming HTTP client behind all three providers.

mod endpoint;
mod forward;
mod rejection;
mod tap;
mod trial;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::{Stream, StreamExt};
use lockwork_core::{ModelName, Result};
use lockwork_trust::Trust;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use sse_stream::SseByteStream;

pub(crate) use endpoint::{Endpoint, Proxy};
pub(crate) use forward::{Forwarded, Served};
use rejection::Rejection;
pub(crate) use tap::Tap;
pub use trial::KeyTrial;

use crate::key::{Key, KeySource};
use crate::wire::{Dialect, Draft, Flow, Request, Wire};
use crate::{Call, Failure, ModelInfo, Provider, Reply};

/// Several times the longest reply, sent one token an event.
const MAX_STREAM_BYTES: usize = 32 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
/// Anything shorter may be an ordinary word of a reply.
const SHORTEST_SECRET_IN_REPLY: usize = 16;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
pub(crate) const BETA_HEADER: &str = "anthropic-beta";
const CLOSED_EARLY: &str = "the stream closed before its final event";
const NOT_JSON: &str = "an event is not JSON";

pub struct HttpProvider {
    client: Client,
    info: ModelInfo,
    endpoint: Endpoint,
    request: Request,
    speaks_classic_chat: AtomicBool,
}

impl HttpProvider {
    pub(crate) fn new(
        name: &ModelName,
        info: ModelInfo,
        endpoint: Endpoint,
        trust: Arc<Trust>,
    ) -> Result<Self> {
        Ok(Self {
            client: endpoint.client(trust)?,
            info,
            request: Request {
                wire: endpoint.wire,
                model: name.id.clone(),
                thinking: info.thinking,
                dialect: Dialect::Current,
            },
            endpoint,
            speaks_classic_chat: AtomicBool::new(false),
        })
    }

    async fn send(&self, call: &Call<'_>, dialect: Dialect) -> Result<Response, Failure> {
        let request = Request { dialect, ..self.request.clone() };
        self.with_key(|| {
            self.client
                .post(self.endpoint.call_url())
                .header(CONTENT_TYPE, "application/json")
                .header(ACCEPT, "text/event-stream")
                .body(request.body(call.conversation, call.output_limit))
        })
        .await
    }

    /// Sends `request`, and once more if its key is refused and a command can give another.
    async fn with_key(&self, request: impl Fn() -> RequestBuilder) -> Result<Response, Failure> {
        let key = self.endpoint.key.current().await.map_err(Failure::Fatal)?;
        let response = self.send_once(request(), key.as_ref()).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        match self.endpoint.key.replacing(key.as_ref()).await.map_err(Failure::Fatal)? {
            Some(fresh) => self.send_once(request(), Some(&fresh)).await,
            None => Ok(response),
        }
    }

    async fn send_once(
        &self,
        mut request: RequestBuilder,
        key: Option<&Key>,
    ) -> Result<Response, Failure> {
        let mut headers = self.endpoint.headers(key).map_err(Failure::Fatal)?;
        // The operator's betas add to a program's. Any other header of theirs replaces it.
        if let Some(betas) = headers.remove(BETA_HEADER) {
            request = request.header(BETA_HEADER, betas);
        }
        request.headers(headers).send().await.map_err(|error| self.endpoint.unreachable(error))
    }

    async fn read(&self, response: Response, call: &Call<'_>) -> Result<Reply, Failure> {
        let wire = self.endpoint.wire;
        let mut events = Box::pin(SseByteStream::new(bounded(response)));
        let mut draft = Draft::default();
        let cause = loop {
            let data = match events.next().await {
                Some(Ok(event)) => event.data.unwrap_or_default(),
                Some(Err(error)) => break endpoint::root_cause(&error),
                None => break CLOSED_EARLY.to_owned(),
            };
            let flow = wire.read(&data, &mut draft);
            call.report(draft.progress);
            match flow {
                Ok(Flow::More) => {}
                Ok(Flow::Done) => {
                    // A connection is used again only once it has been read to its end.
                    tokio::spawn(tokio::time::timeout(DRAIN_TIMEOUT, events.count()));
                    return Ok(self.finish(draft, call));
                }
                Ok(Flow::Failed(body)) => {
                    return Err(Rejection::in_stream(&body).failure(&self.endpoint));
                }
                Err(_) => break NOT_JSON.to_owned(),
            }
        };
        if draft.is_whole_without_final_event(wire) {
            return Ok(self.finish(draft, call));
        }
        Err(self.endpoint.cut(&cause))
    }

    fn finish(&self, mut draft: Draft, call: &Call<'_>) -> Reply {
        // A key that a command printed is newer than the list of secrets that its run began with.
        if matches!(self.endpoint.key, KeySource::Command(_)) {
            let secrets = &self.endpoint.secrets;
            draft.texts_mut().for_each(|text| secrets.mask(text, SHORTEST_SECRET_IN_REPLY));
        }
        draft.finish(self.endpoint.wire, call.output_limit)
    }
}

#[async_trait]
impl Provider for HttpProvider {
    async fn complete(&self, call: &Call<'_>) -> Result<Reply, Failure> {
        loop {
            let classic = self.speaks_classic_chat.load(Ordering::Relaxed);
            let dialect = if classic { Dialect::Classic } else { Dialect::Current };
            let response = self.send(call, dialect).await?;
            if is_stream(&response) {
                return self.read(response, call).await;
            }
            let rejection = rejection(response).await;
            if classic || self.endpoint.wire != Wire::Chat || !rejection.wants_classic_chat() {
                return Err(rejection.failure(&self.endpoint));
            }
            // Nothing was spent, so the same reservation covers the request in its other form.
            self.speaks_classic_chat.store(true, Ordering::Relaxed);
        }
    }

    fn info(&self) -> ModelInfo {
        self.info
    }

    fn wire(&self) -> Wire {
        self.endpoint.wire
    }

    fn over_http(self: Arc<Self>) -> Option<Arc<Self>> {
        Some(self)
    }
}

/// Small servers label streams carelessly, so only what is plainly something else is turned down.
fn is_stream(response: &Response) -> bool {
    let label = response.headers().get(CONTENT_TYPE).and_then(|label| label.to_str().ok());
    let is_document = |label: &str| label.starts_with("text/html") || label.contains("/json");
    response.status().is_success() && !label.is_some_and(is_document)
}

fn bounded(response: Response) -> impl Stream<Item = std::io::Result<bytes::Bytes>> {
    let mut total = 0;
    response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| std::io::Error::other(endpoint::root_cause(&error)))?;
        total += chunk.len();
        if total > MAX_STREAM_BYTES {
            let mebibytes = MAX_STREAM_BYTES >> 20;
            return Err(std::io::Error::other(format!("the stream is over {mebibytes} MiB")));
        }
        Ok(chunk)
    })
}

async fn rejection(mut response: Response) -> Rejection {
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    Rejection::new(response.status(), response.headers(), &String::from_utf8_lossy(&body))
}
