//! The HTTP API, as a thin adapter over the engine. It knows no SQL and no policy.

mod app;
mod bounds;
mod connections;
mod document;
mod extract;
mod guard;
mod reply;
mod routes;
mod run_threads;
mod runner;
mod server;
mod sign_in;
mod telemetry;

pub use app::{App, Operator};
pub use bounds::Bounds;
pub use routes::launches::{LaunchBody, PublishBody, RerunBody};
pub use server::{Options, Server};
pub use telemetry::Traces;
