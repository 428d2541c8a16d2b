//! A server's life: listening, serving, draining.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::middleware::from_fn_with_state;
use lockwork_core::{Code, Error, Result};
use lockwork_engine::{Engine, Means, Pace};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::bounds::{self, Streams};
use crate::guard::{self, Guard};
use crate::runner::Runner;
use crate::sign_in::UNGUESSABLE_CHARS;
use crate::telemetry::{self, Metrics, Telemetry};
use crate::{App, Bounds, Traces, connections};

/// For clients to read how the last runs ended.
const LAST_ANSWERS: Duration = Duration::from_secs(2);

pub struct Options {
    pub address: SocketAddr,
    pub public_url: Option<Url>,
    pub admin_token: Option<String>,
    pub bounds: Bounds,
    pub traces: Option<Traces>,
    pub pace: Pace,
}

pub struct Server {
    listener: TcpListener,
    guard: Guard,
    bounds: Bounds,
    pace: Pace,
    runner: Arc<Runner>,
    /// The first administrator's, if it was made just now. It cannot be read again.
    pub first_token: Option<String>,
}

impl Server {
    pub async fn bind(engine: Engine, means: Means, options: Options) -> Result<Self> {
        let Options { address, public_url, admin_token, bounds, traces, pace } = options;
        let telemetry = Telemetry { metrics: Metrics::new()?, traces };
        let is_exposed = public_url.is_some() || !address.ip().is_loopback();
        if is_exposed && admin_token.as_ref().is_some_and(|token| token.len() < UNGUESSABLE_CHARS) {
            let message =
                format!("LOCKWORK_ADMIN_TOKEN has fewer than {UNGUESSABLE_CHARS} characters");
            return Err(Error::new(
                Code::InvalidConfig,
                message,
                "make one with: openssl rand -hex 32",
            ));
        }
        engine.secret_key().await?;
        let unusable = |cause| {
            let message = format!("could not listen on {address}: {cause}");
            Error::new(Code::InvalidRequest, message, "choose another with --port or --bind")
        };
        let listener = connections::listen(address).map_err(unusable)?;
        let guard = Guard { address: listener.local_addr().map_err(unusable)?, public_url };
        // Last, so that no failure keeps the token from being shown.
        let operator = engine.operator().await?;
        let first_token = engine
            .edit(&operator, move |caller, editor| {
                caller.prepare_sign_in(editor, admin_token.as_deref())
            })
            .await?;
        let site = guard.public_url.as_ref().map(Url::to_string);
        let site = site.unwrap_or_else(|| format!("http://{}", guard.address));
        let runner = Runner::new(engine, means, site, telemetry)?;
        Ok(Self { listener, guard, bounds, pace, runner, first_token })
    }

    pub fn address(&self) -> SocketAddr {
        self.guard.address
    }

    /// After a signal it takes no launch and waits for its runs, while it still answers. Those that
    /// remain at another signal, or after `patience`, are canceled.
    pub async fn serve(self, mut next_signal: impl AsyncFnMut(), patience: Duration) {
        let Self { listener, guard, bounds, pace, runner, .. } = self;
        let telemetry = runner.telemetry.clone();
        // The last layer is the outermost.
        let router = App::with(runner.clone(), Streams::at_most(bounds.streams_per_caller))
            .router()
            .layer(from_fn_with_state(bounds.request_time, bounds::contain))
            .layer(from_fn_with_state(Arc::new(guard), guard::check))
            .layer(from_fn_with_state(telemetry.clone(), telemetry::observe));
        let (open, closing) = (telemetry.metrics.connections.clone(), CancellationToken::new());
        let serving = connections::serve(listener, router, bounds, open, closing.clone());
        let serving = AbortOnDropHandle::new(tokio::spawn(serving));
        let sweeping = AbortOnDropHandle::new(tokio::spawn(runner.clone().keep_sweeping()));
        let (engine, upstream) = (runner.engine.clone(), runner.means.upstream.clone());
        let calling = tokio::spawn(engine.send_callbacks(upstream, closing.clone()));
        let (engine, unfollowed) = (runner.engine.clone(), CancellationToken::new());
        let following =
            tokio::spawn(engine.follow_forges(runner.clone(), pace, unfollowed.clone()));

        next_signal().await;
        // First, so that no round starts once the drain has begun.
        unfollowed.cancel();
        drop(following.await);
        runner.drain(async { drop(tokio::time::timeout(patience, next_signal()).await) }).await;
        // Awaited, so that it lets go of any run's lock before the process ends.
        sweeping.abort();
        drop(sweeping.await);
        closing.cancel();
        drop(tokio::time::timeout(LAST_ANSWERS, serving).await);
        drop(calling.await);
        if let Some(traces) = &telemetry.traces {
            traces.flush().await;
        }
        tracing::info!("stopped");
    }
}
