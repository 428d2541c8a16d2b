//! Reading a stream on the side, while its bytes pass on.

use std::convert::Infallible;
use std::io;

use bytes::{Bytes, BytesMut};
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use reqwest::Response;
use sse_stream::SseByteStream;
use tokio::time::timeout;

use super::endpoint::{SHORTEST_SECRET, root_cause};
use super::{
    CLOSED_EARLY, DRAIN_TIMEOUT, Endpoint, NOT_JSON, Rejection, SHORTEST_SECRET_IN_REPLY, bounded,
};
use crate::provider::Progress;
use crate::wire::{Draft, Flow};
use crate::{Failure, Stop};

type Lines = Result<Bytes, Infallible>;

pub(crate) struct Tap<'a> {
    endpoint: &'a Endpoint,
    /// `None` once nothing more is to be passed on.
    chunks: Option<BoxStream<'static, io::Result<Bytes>>>,
    /// The start of a line. No client can act on it, and it may end in half a secret.
    unfinished: BytesMut,
    feed: UnboundedSender<Lines>,
    events: SseByteStream<UnboundedReceiver<Lines>>,
    draft: Draft,
    outcome: Option<Result<(), Failure>>,
}

impl<'a> Tap<'a> {
    pub(super) fn new(endpoint: &'a Endpoint, response: Response) -> Self {
        let (feed, fed) = unbounded();
        Self {
            endpoint,
            chunks: Some(bounded(response).boxed()),
            unfinished: BytesMut::new(),
            feed,
            events: SseByteStream::new(fed),
            draft: Draft::default(),
            outcome: None,
        }
    }

    /// The lines that have arrived, as soon as there is one. Safe to cancel.
    pub async fn next(&mut self) -> Option<Bytes> {
        loop {
            let next = self.chunks.as_mut()?.next();
            let chunk = match self.outcome {
                Some(_) => timeout(DRAIN_TIMEOUT, next).await.unwrap_or(None),
                None => next.await,
            };
            let lines = match chunk {
                Some(Ok(chunk)) => {
                    let before = self.unfinished.len();
                    self.unfinished.extend_from_slice(&chunk);
                    let Some(end) = chunk.iter().rposition(|byte| b"\r\n".contains(byte)) else {
                        continue;
                    };
                    let lines = self.unfinished.split_to(before + end + 1).freeze();
                    self.read(lines.clone());
                    lines
                }
                Some(Err(error)) => {
                    self.close(&error.to_string());
                    return None;
                }
                None => {
                    self.close(CLOSED_EARLY);
                    Some(self.unfinished.split().freeze()).filter(|rest| !rest.is_empty())?
                }
            };
            let shortest =
                if self.failure().is_some() { SHORTEST_SECRET } else { SHORTEST_SECRET_IN_REPLY };
            return Some(self.endpoint.secrets.masked(lines, shortest));
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.outcome.as_ref()?.as_ref().err()
    }

    pub fn is_declined(&self) -> bool {
        matches!(self.outcome, Some(Ok(()))) && self.draft.stop == Some(Stop::Refusal)
    }

    /// What arrived, and how the stream ended, if it did.
    pub fn finish(self) -> (Progress, Option<Result<(), Failure>>) {
        if let (Some(chunks), Some(Ok(()))) = (self.chunks, &self.outcome) {
            // A connection is used again only once it has been read to its end.
            tokio::spawn(timeout(DRAIN_TIMEOUT, chunks.count()));
        }
        (self.draft.progress, self.outcome)
    }

    fn read(&mut self, lines: Bytes) {
        // Fails only without a receiver, and `events` holds that.
        let _ = self.feed.unbounded_send(Ok(lines));
        while self.outcome.is_none()
            && let Some(Some(event)) = self.events.next().now_or_never()
        {
            let data = match event {
                Ok(event) => event.data.unwrap_or_default(),
                Err(error) => return self.close(&root_cause(&error)),
            };
            match self.endpoint.wire.read(&data, &mut self.draft) {
                Ok(Flow::More) => {}
                Ok(Flow::Done) => self.outcome = Some(Ok(())),
                Ok(Flow::Failed(body)) => {
                    self.chunks = None;
                    self.outcome = Some(Err(Rejection::in_stream(&body).failure(self.endpoint)));
                }
                Err(_) => self.close(NOT_JSON),
            }
        }
    }

    fn close(&mut self, cause: &str) {
        self.chunks = None;
        let is_whole = self.draft.is_whole_without_final_event(self.endpoint.wire);
        let endpoint = self.endpoint;
        self.outcome
            .get_or_insert_with(|| is_whole.then_some(()).ok_or_else(|| endpoint.cut(cause)));
    }
}
