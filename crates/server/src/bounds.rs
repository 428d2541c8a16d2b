//! What keeps one request, or one caller, from taking the server from the others.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use futures::{FutureExt, StreamExt, stream};
use lockwork_core::{Actor, Code, Error, Result};
use tokio::time::{Instant, timeout_at};

use crate::reply::Reply;

#[derive(Clone, Copy)]
pub struct Bounds {
    /// For a request's head to arrive, and as long again for its body.
    pub request_time: Duration,
    pub connections: usize,
    pub streams_per_caller: usize,
}

/// The event streams that each caller has open.
pub(crate) struct Streams {
    most: usize,
    open: Mutex<HashMap<String, Weak<()>>>,
}

/// A stream counts until this is dropped.
pub(crate) struct Seat {
    _shared: Arc<()>,
}

impl Streams {
    pub fn at_most(most: usize) -> Self {
        Self { most, open: Mutex::default() }
    }

    pub fn seat(&self, actor: Actor) -> Result<Seat> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let theirs = open.entry(actor.id()).or_default();
        if theirs.strong_count() >= self.most {
            return Err(Error::new(
                Code::TooManyStreams,
                format!("you have {} event streams open, which is the limit", self.most),
                "close one, and try again",
            ));
        }
        let shared = theirs.upgrade().unwrap_or_default();
        *theirs = Arc::downgrade(&shared);
        Ok(Seat { _shared: shared })
    }
}

/// Gives the body a deadline, and answers for a handler that panics.
pub(crate) async fn contain(
    State(patience): State<Duration>,
    request: Request,
    next: Next,
) -> Reply<Response> {
    let request =
        request.map(|body| if body.is_end_stream() { body } else { timed(body, patience) });
    let answered = AssertUnwindSafe(next.run(request)).catch_unwind().await;
    Ok(answered.map_err(|_| Error::internal("the server failed while it answered"))?)
}

fn timed(body: Body, patience: Duration) -> Body {
    let deadline = Instant::now() + patience;
    Body::from_stream(stream::try_unfold(body.into_data_stream(), move |mut rest| async move {
        let late = |_| axum::Error::new(format!("it took over {} s to arrive", patience.as_secs()));
        let chunk = timeout_at(deadline, rest.next()).await.map_err(late)?.transpose()?;
        Ok::<_, axum::Error>(chunk.map(|chunk| (chunk, rest)))
    }))
}

#[cfg(test)]
mod tests {
    use axum::middleware::from_fn_with_state;
    use axum::routing::get;
    use hyper::service::Service;
    use hyper_util::service::TowerToHyperService;

    use super::*;

    #[tokio::test]
    async fn a_panic_is_answered_in_the_shape_of_any_error_and_without_its_text() {
        async fn broken() -> String {
            panic!("something private")
        }
        let router = axum::Router::new().route("/", get(broken));
        let router = router.layer(from_fn_with_state(Duration::from_secs(1), contain));

        let answer =
            TowerToHyperService::new(router).call(Request::new(Body::empty())).await.unwrap();

        assert_eq!(answer.status(), 500);
        let body = axum::body::to_bytes(answer.into_body(), 1000).await.unwrap();
        let error = Error::internal("the server failed while it answered");
        assert_eq!(
            serde_json::from_slice::<serde_json::Value>(&body).unwrap(),
            serde_json::json!({"error": error})
        );
    }
}
