//! One record of each run's start, and one of its end.

use std::sync::OnceLock;
use std::time::Duration;

use jiff::Timestamp;
use lockwork_core::{Result, Run};
use lockwork_directory::Trace;
use lockwork_engine::Engine;
use opentelemetry::Context;

use super::phases::Phases;
use super::{Telemetry, Traces};

pub struct RunWatch<'a> {
    telemetry: &'a Telemetry,
    /// The span of the request that launched it.
    cause: Context,
    started_at: OnceLock<Timestamp>,
}

impl<'a> RunWatch<'a> {
    pub fn new(telemetry: &'a Telemetry, cause: Context) -> Self {
        Self { telemetry, cause, started_at: OnceLock::new() }
    }

    pub fn started(&self, run: &Run) {
        let waited = between(run.created_at, *self.started_at.get_or_init(Timestamp::now));
        self.telemetry.metrics.run_started(waited);
        tracing::info!(
            run = %run.id,
            actor = run.spec.tenancy.launched_by.id(),
            team = %run.spec.tenancy.team_id,
            agent = run.spec.agent_key(),
            queuedMillis = waited.as_millis() as u64,
            "run started"
        );
    }

    /// The server is done with `run`, which has ended or is still queued.
    pub async fn left(self, run: Run, engine: &Engine) {
        let Some(ended_at) = run.ended_at else {
            return tracing::info!(run = %run.id, "run stays queued for the next server");
        };
        let took = self.started_at.get().map(|&started_at| between(started_at, ended_at));
        self.telemetry.metrics.run_ended(&run, took);
        tracing::info!(
            run = %run.id,
            status = %run.status,
            code = run.error.as_ref().map(|error| tracing::field::display(error.code)),
            millis = took.map(|took| took.as_millis() as u64),
            costUsd = f64::from(run.usage.cost_usd),
            "run ended"
        );
        if let Some(traces) = &self.telemetry.traces
            && let Err(error) = self.trace(traces, run, ended_at, engine).await
        {
            tracing::warn!(code = %error.code, "a run's trace is incomplete");
        }
    }

    async fn trace(
        &self,
        traces: &Traces,
        run: Run,
        ended_at: Timestamp,
        engine: &Engine,
    ) -> Result<()> {
        let span = traces.run(&run, ended_at, &self.cause);
        let started_at = self.started_at.get().copied().unwrap_or(ended_at);
        let (mut phases, queue) = Phases::after_queue(run.created_at, started_at);
        traces.phase(queue, &span);
        let mut log = engine.follow(&engine.operator().await?.may::<Trace>(run)?, 0);
        while let Some(events) = log.next().await? {
            let ended = events.iter().filter_map(|event| phases.ended_by(event));
            ended.for_each(|phase| traces.phase(phase, &span));
        }
        Ok(())
    }
}

/// The clock may have been set back.
fn between(start: Timestamp, end: Timestamp) -> Duration {
    start.duration_until(end).try_into().unwrap_or_default()
}
