//! Sending a request that a program wrote, with our key.

use bytes::Bytes;
use futures::TryStreamExt;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use reqwest::{Response, StatusCode};
use serde_json::Value;

use super::{HttpProvider, Rejection, SHORTEST_SECRET_IN_REPLY, Tap, bounded, rejection};
use crate::Failure;
use crate::provider::Progress;

const EVENT_STREAM: &str = "text/event-stream";

pub(crate) struct Forwarded<'a> {
    pub headers: &'a HeaderMap,
    /// The program asked for Messages' beta endpoint.
    pub is_beta: bool,
    pub is_streamed: bool,
    pub body: Bytes,
}

/// What a provider sent back, with every secret masked.
pub(crate) enum Served<'a> {
    Stream(Box<Tap<'a>>),
    Document { body: Bytes, progress: Progress },
    Rejected { status: StatusCode, body: Bytes, failure: Failure },
}

impl HttpProvider {
    pub(crate) async fn forward(&self, request: Forwarded<'_>) -> Result<Served<'_>, Failure> {
        let mut url = self.endpoint.call_url();
        if request.is_beta {
            url.query_pairs_mut().append_pair("beta", "true");
        }
        let accepted = if request.is_streamed { EVENT_STREAM } else { "application/json" };
        let sending = self.with_key(|| {
            self.client
                .post(url.clone())
                .headers(request.headers.clone())
                .header(CONTENT_TYPE, "application/json")
                .header(ACCEPT, accepted)
                .body(request.body.clone())
        });
        let response = sending.await?;
        let status = response.status();
        let is_labeled = |label: &str| {
            let given = response.headers().get(CONTENT_TYPE);
            given.is_some_and(|given| given.as_bytes().starts_with(label.as_bytes()))
        };
        if super::is_stream(&response) && (request.is_streamed || is_labeled(EVENT_STREAM)) {
            Ok(Served::Stream(Box::new(Tap::new(&self.endpoint, response))))
        } else if status.is_success() && !is_labeled("text/html") {
            self.document(response).await
        } else {
            Ok(self.rejected(status, &rejection(response).await))
        }
    }

    async fn document(&self, response: Response) -> Result<Served<'_>, Failure> {
        let endpoint = &self.endpoint;
        let chunks: Result<Vec<Bytes>, _> = bounded(response).try_collect().await;
        let body = chunks.map_err(|error| endpoint.cut(&error.to_string()))?.concat();
        let reply: Value =
            serde_json::from_slice(&body).map_err(|_| endpoint.cut("the reply is not JSON"))?;
        if !reply["error"].is_null() {
            return Ok(self.rejected(StatusCode::BAD_REQUEST, &Rejection::in_stream(&reply)));
        }
        let mut progress = endpoint.wire.read_whole(&reply);
        if progress.usage.output_tokens == 0 {
            progress.output_bytes = body.len() as u64;
        }
        let body = endpoint.secrets.masked(body.into(), SHORTEST_SECRET_IN_REPLY);
        Ok(Served::Document { body, progress })
    }

    fn rejected(&self, status: StatusCode, rejection: &Rejection) -> Served<'_> {
        let body = rejection.masked_body(&self.endpoint).into();
        Served::Rejected { status, body, failure: rejection.failure(&self.endpoint) }
    }
}
