//! What the server tells its operator: each request and each run, in the log, the metrics and the
//! traces. None of them gets text that a caller or an agent wrote.

mod export;
mod metrics;
mod phases;
mod requests;
mod runs;
mod traces;

pub use self::metrics::Metrics;
pub use self::requests::{SignedIn, observe};
pub use self::runs::RunWatch;
pub use self::traces::Traces;

pub struct Telemetry {
    pub metrics: Metrics,
    pub traces: Option<Traces>,
}
