//! The figures of `/metrics`. No caller can add label values without bound.

use std::fs;
use std::time::Duration;

use jiff::Timestamp;
use lockwork_core::{Error, Paging, Result, Run, RunStatus};
use lockwork_directory::Caller;
use lockwork_engine::{Engine, Grouping, RunQuery, UsageLine};
use prometheus::core::Collector;
use prometheus::{
    Counter, CounterVec, Gauge, GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounterVec,
    IntGauge, Opts, Registry, TextEncoder,
};
use rustix::param::clock_ticks_per_second;
use rustix::process::{Resource, getrlimit};

const REQUEST_SECONDS: [f64; 10] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1., 5., 30.];
const RUN_SECONDS: [f64; 11] = [0.1, 1., 5., 15., 30., 60., 120., 300., 600., 1800., 7200.];
/// The costliest.
const MAX_MODELS: usize = 100;

type Made<T = ()> = prometheus::Result<T>;

pub struct Metrics {
    registry: Registry,
    requests: IntCounterVec,
    request_seconds: HistogramVec,
    runs_ended: IntCounterVec,
    queue_seconds: Histogram,
    run_seconds: Histogram,
    pub connections: IntGauge,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        Self::registered(Registry::new()).map_err(Error::internal)
    }

    fn registered(registry: Registry) -> Made<Self> {
        let counter = |name, help, labels: &[&str]| {
            add(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let of_runs = |name, help| {
            let options = HistogramOpts::new(name, help).buckets(RUN_SECONDS.into());
            add(&registry, Histogram::with_opts(options))
        };
        let latency = HistogramOpts::new(
            "lockwork_http_request_duration_seconds",
            "Time until an answer begins.",
        );
        let latency = latency.buckets(REQUEST_SECONDS.into());
        let started = Gauge::new("process_start_time_seconds", "When the server started.");
        add(&registry, started)?.set(Timestamp::now().as_duration().as_secs_f64());
        Ok(Self {
            requests: counter(
                "lockwork_http_requests_total",
                "Requests answered.",
                &["method", "route", "status"],
            )?,
            request_seconds: add(&registry, HistogramVec::new(latency, &["method", "route"]))?,
            runs_ended: counter(
                "lockwork_runs_ended_total",
                "Runs that this server carried to their end.",
                &["status", "code"],
            )?,
            queue_seconds: of_runs("lockwork_run_queue_wait_seconds", "From launch to start.")?,
            run_seconds: of_runs("lockwork_run_duration_seconds", "From start to end.")?,
            connections: add(
                &registry,
                IntGauge::new("lockwork_http_connections", "Open connections."),
            )?,
            registry,
        })
    }

    pub(super) fn answered(&self, method: &str, route: &str, status: u16, took: Duration) {
        self.requests.with_label_values(&[method, route, &status.to_string()]).inc();
        self.request_seconds.with_label_values(&[method, route]).observe(took.as_secs_f64());
    }

    pub(super) fn run_started(&self, waited: Duration) {
        self.queue_seconds.observe(waited.as_secs_f64());
    }

    /// One that was canceled in the queue `took` no time.
    pub(super) fn run_ended(&self, run: &Run, took: Option<Duration>) {
        let code = run.error.as_ref().map(|error| error.code.to_string()).unwrap_or_default();
        self.runs_ended.with_label_values(&[run.status.into(), code.as_str()]).inc();
        took.inspect(|took| self.run_seconds.observe(took.as_secs_f64()));
    }

    /// In Prometheus's text format. What the store knows is read now, and is not counted twice.
    pub async fn report(&self, engine: &Engine, caller: &Caller) -> Result<String> {
        caller.may_administer()?;
        let mut runs = Vec::new();
        for status in [RunStatus::Queued, RunStatus::Running] {
            let query = RunQuery { status: Some(status), ..RunQuery::default() };
            let page = engine.runs(caller, query, Paging { limit: 1, offset: 0 }).await?;
            runs.push((status, page.total));
        }
        let models = engine.usage(caller, None, Grouping::Model).await?;

        let (now, mut text) = (Registry::new(), String::new());
        (add_runs(&now, &runs).and(add_models(&now, &models)).and(add_process(&now)))
            .and_then(|()| {
                TextEncoder.encode_utf8(&[self.registry.gather(), now.gather()].concat(), &mut text)
            })
            .map_err(Error::internal)?;
        Ok(text)
    }
}

fn add<T: Collector + Clone + 'static>(registry: &Registry, metric: Made<T>) -> Made<T> {
    let metric = metric?;
    registry.register(Box::new(metric.clone())).map(|()| metric)
}

fn add_runs(registry: &Registry, runs: &[(RunStatus, u64)]) -> Made {
    let options = Opts::new("lockwork_runs", "Runs that have not ended.");
    let gauge = add(registry, GaugeVec::new(options, &["status"]))?;
    for &(status, count) in runs {
        gauge.with_label_values(&[<&str>::from(status)]).set(count as f64);
    }
    Ok(())
}

fn add_models(registry: &Registry, models: &[UsageLine]) -> Made {
    let counter =
        |name, help, labels: &[&str]| add(registry, CounterVec::new(Opts::new(name, help), labels));
    let tokens = counter("lockwork_model_tokens_total", "Tokens this month.", &["model", "kind"])?;
    let cost = counter("lockwork_model_cost_usd_total", "Dollars this month.", &["model"])?;
    for UsageLine { id, usage, .. } in models.iter().take(MAX_MODELS) {
        for (kind, count) in [
            ("input", usage.input_tokens),
            ("output", usage.output_tokens),
            ("cache_read", usage.cache_read_tokens),
            ("cache_write", usage.cache_write_tokens),
        ] {
            tokens.with_label_values(&[id.as_str(), kind]).inc_by(count as f64);
        }
        cost.with_label_values(&[id]).inc_by(usage.cost_usd.into());
    }
    Ok(())
}

/// Under the names that Prometheus's own clients use. What the system does not tell is left out.
fn add_process(registry: &Registry) -> Made {
    if let Some(seconds) = cpu_seconds() {
        add(registry, Counter::new("process_cpu_seconds_total", "User and system time."))?
            .inc_by(seconds);
    }
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let figure = |name| -> Option<u64> {
        let rest = status.lines().find_map(|line| line.strip_prefix(name))?;
        rest.split_whitespace().next()?.parse().ok()
    };
    let open = fs::read_dir("/proc/self/fd").ok().map(|all| all.count() as u64);
    for (name, help, value) in [
        ("process_resident_memory_bytes", "Resident memory.", figure("VmRSS:").map(|kb| kb << 10)),
        ("process_threads", "Threads.", figure("Threads:")),
        ("process_open_fds", "Open file descriptors.", open),
        ("process_max_fds", "The limit on them.", getrlimit(Resource::Nofile).current),
    ] {
        if let Some(value) = value {
            add(registry, Gauge::new(name, help))?.set(value as f64);
        }
    }
    Ok(())
}

fn cpu_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // Fields 14 and 15. The second is the program's name, which may hold spaces.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: Option<f64> = times.map(|ticks| ticks.parse::<f64>().ok()).sum();
    Some(ticks? / clock_ticks_per_second() as f64)
}
