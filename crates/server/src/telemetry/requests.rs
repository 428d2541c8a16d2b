//! One record of each request. It names the route's pattern, since a path or a query may hold
//! anything.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use lockwork_core::{Actor, Code};
use opentelemetry::Context;
use opentelemetry::context::FutureExt;

use super::{Telemetry, traces};

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
/// The client left before the answer, as nginx numbers it.
const HUNG_UP: u16 = 499;

/// On each request, for whoever checks its token to fill in.
#[derive(Clone, Default)]
pub struct SignedIn(pub Arc<OnceLock<Actor>>);

/// Recorded when dropped, because a request whose client leaves never returns.
struct Exchange<'a> {
    telemetry: &'a Telemetry,
    began: Instant,
    method: &'static str,
    route: &'a str,
    signed_in: SignedIn,
    span: Option<Context>,
    status: u16,
    code: Option<Code>,
}

pub async fn observe(
    State(telemetry): State<Arc<Telemetry>>,
    mut request: Request,
    next: Next,
) -> Response {
    let method = METHODS.into_iter().find(|known| request.method() == known).unwrap_or("OTHER");
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let route = matched.as_ref().map_or("unmatched", MatchedPath::as_str);
    let mut exchange = Exchange {
        telemetry: &telemetry,
        began: Instant::now(),
        method,
        route,
        signed_in: request.extensions_mut().get_or_insert_default::<SignedIn>().clone(),
        span: telemetry.traces.as_ref().map(|it| it.request(method, route, request.headers())),
        status: HUNG_UP,
        code: None,
    };
    let response = match &exchange.span {
        Some(span) => next.run(request).with_context(span.clone()).await,
        None => next.run(request).await,
    };
    (exchange.status, exchange.code) =
        (response.status().as_u16(), response.extensions().get().copied());
    response
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        let Self { method, route, status, code, .. } = *self;
        let (took, actor) = (self.began.elapsed(), self.signed_in.0.get().map(|it| it.id()));
        self.telemetry.metrics.answered(method, route, status, took);
        tracing::info!(
            method,
            route,
            status,
            code = code.map(tracing::field::display),
            millis = took.as_micros() as f64 / 1000.,
            actor,
            trace = self.span.as_ref().map(|span| tracing::field::display(traces::id_of(span))),
            "request"
        );
        self.span.iter().for_each(|span| traces::end_request(span, status, actor.clone()));
    }
}
