//! Emptying the outbox. Any number of servers may do so at once.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use lockwork_broker::Upstream;
use lockwork_core::{EndpointId, Error, Result};
use lockwork_directory::CallbackUrl;
use lockwork_store::{Attempt, Outcome};
use secrecy::ExposeSecret;
use tokio::task::{Id, JoinSet};
use tokio::time::{interval, sleep};
use tokio_util::sync::CancellationToken;

use super::{clearance, remedy};
use crate::Engine;

/// For retries, and for runs that another process ended.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);
/// There is no limit across endpoints, which a slow one could use up.
const MAX_IN_FLIGHT_TO_AN_ENDPOINT: usize = 16;
const USER_AGENT: &str = concat!("lockwork/", env!("CARGO_PKG_VERSION"));

#[derive(Default)]
struct InFlight {
    tasks: JoinSet<()>,
    endpoints: HashMap<Id, EndpointId>,
}

impl Engine {
    /// Once `stop` is canceled it takes what is due a last time, and waits for the answers.
    pub async fn send_callbacks(self, upstream: Upstream, stop: CancellationToken) {
        let (mut in_flight, mut pruning) = (InFlight::default(), interval(PRUNE_INTERVAL));
        loop {
            let is_last = stop.is_cancelled();
            self.start_due(&upstream, &mut in_flight).await.unwrap_or_else(report);
            if is_last {
                break;
            }
            tokio::select! {
                () = stop.cancelled() => {}
                () = self.store.outbox_grew() => {}
                () = sleep(POLL_INTERVAL) => {}
                Some(ended) = in_flight.tasks.join_next_with_id() => {
                    in_flight.endpoints.remove(&ended.map_or_else(|it| it.id(), |(id, ())| id));
                }
                _ = pruning.tick() => {
                    self.store.prune_deliveries(Timestamp::now()).await.unwrap_or_else(report);
                }
            }
        }
        while in_flight.tasks.join_next().await.is_some() {}
    }

    async fn start_due(&self, upstream: &Upstream, in_flight: &mut InFlight) -> Result<()> {
        for endpoint in self.store.endpoints_due(Timestamp::now()).await? {
            let busy = in_flight.endpoints.values().filter(|it| **it == endpoint).count();
            let room @ 1.. = (MAX_IN_FLIGHT_TO_AN_ENDPOINT - busy) as u64 else { continue };
            for attempt in self.store.take_attempts(endpoint, room, Timestamp::now()).await? {
                let task = in_flight.tasks.spawn(self.clone().attempt(attempt, upstream.clone()));
                in_flight.endpoints.insert(task.id(), endpoint);
            }
        }
        Ok(())
    }

    async fn attempt(self, attempt: Attempt, upstream: Upstream) {
        let outcome = self.send(&attempt, &upstream).await;
        let outcome = outcome.unwrap_or_else(|error| Outcome::Failed(error.message));
        let Attempt { id: delivery, endpoint, run, number, .. } = attempt;
        tracing::info!(%delivery, %endpoint, %run, attempt = number, ?outcome, "callback");
        self.store.end_attempt(attempt, outcome).await.unwrap_or_else(report);
    }

    /// By the endpoint as it is now, not as it was at the launch.
    async fn send(&self, attempt: &Attempt, upstream: &Upstream) -> Result<Outcome> {
        let (directory, key) = (self.directory().await?, self.home.secret_key()?);
        let Some(endpoint) = directory.endpoint(attempt.endpoint).filter(|it| !it.disabled) else {
            return Ok(Outcome::Withheld("the endpoint is disabled or removed".to_owned()));
        };
        let slack_url = || directory.secret(&key, &endpoint.id.to_string());
        let url = match &attempt.url {
            None if endpoint.is_slack => slack_url()?.unwrap_or_default(),
            Some(url) => key.open(&attempt.run.to_string(), &url.sealed)?,
            None => endpoint.url()?.to_secret(),
        };
        let url = CallbackUrl::parse(url.expose_secret())?;
        if !endpoint.covers(&url) {
            return Ok(Outcome::Withheld("the endpoint no longer covers the URL".to_owned()));
        }
        let now = Timestamp::now();
        let sign = || directory.signatures(&key, endpoint, (attempt.id, now, &attempt.body));
        let signatures = (!endpoint.is_slack).then(sign).transpose()?;
        let (id, time) = (attempt.id.to_string(), now.as_second().to_string());
        let mut headers = vec![
            ("content-type", "application/json"),
            ("user-agent", USER_AGENT),
            ("webhook-id", &id),
            ("webhook-timestamp", &time),
        ];
        headers.extend(signatures.as_deref().map(|it| ("webhook-signature", it)));
        let (url, body) = (url.expose_secret(), attempt.body.clone());
        let clearance = clearance(endpoint.allow_private_network);
        Ok(match upstream.post(url, clearance, &headers, body).await {
            Ok(status) => Outcome::Answered(status.as_u16()),
            Err(why) => Outcome::Failed(match remedy(&why) {
                Some(remedy) => format!("{why}; {remedy}"),
                None => why.to_string(),
            }),
        })
    }
}

fn report(error: Error) {
    tracing::error!(code = %error.code, "callbacks are held up: {}", error.message);
}
