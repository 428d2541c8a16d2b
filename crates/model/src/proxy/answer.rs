//! What a program is sent back.

use std::io;

use bytes::Bytes;
use futures::stream::unfold;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::sync::DropGuard;

pub(super) enum Answer {
    Json(StatusCode, Bytes),
    /// One that closes without [`Piece::End`] breaks its connection.
    Stream(mpsc::Receiver<Piece>),
}

pub(super) enum Piece {
    Lines(Bytes),
    End,
}

pub(super) type HttpResponse = Response<UnsyncBoxBody<Bytes, io::Error>>;

impl Answer {
    /// In a shape that the clients of every wire can read.
    pub fn error(status: StatusCode, kind: &str, message: &str) -> Self {
        let error = json!({"type": kind, "code": kind, "message": message});
        Self::Json(status, json!({"type": "error", "error": error}).to_string().into())
    }

    /// The one error that no program tries again.
    pub fn halted() -> Self {
        let message = "Lockwork has ended this run's model calls.";
        Self::error(StatusCode::TOO_MANY_REQUESTS, "insufficient_quota", message)
    }

    pub fn cut() -> Self {
        Self::error(StatusCode::SERVICE_UNAVAILABLE, "api_error", "Lockwork cut this call short.")
    }

    /// `present` is dropped when the program has read the answer, or has left.
    pub fn into_response(self, present: DropGuard) -> HttpResponse {
        let (status, label, body) = match self {
            Self::Json(status, body) => {
                let body = Full::new(body).map_err(|never| match never {});
                (status, "application/json", body.boxed_unsync())
            }
            Self::Stream(pieces) => {
                let frames = unfold((pieces, present), |mut state| async {
                    match state.0.recv().await {
                        Some(Piece::Lines(lines)) => Some((Ok(Frame::data(lines)), state)),
                        Some(Piece::End) => None,
                        None => Some((Err(io::ErrorKind::ConnectionAborted.into()), state)),
                    }
                });
                (StatusCode::OK, "text/event-stream", StreamBody::new(frames).boxed_unsync())
            }
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(label));
        if !status.is_success() {
            // Whatever a retry could cure has been retried here.
            headers.insert("x-should-retry", HeaderValue::from_static("false"));
        }
        response
    }
}
