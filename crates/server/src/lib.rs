//! The HTTP API, as a thin adapter over the engine. It knows no SQL and no policy.

mod app;
mod document;
mod extract;
mod guard;
mod reply;
mod routes;
mod runner;
mod server;
mod sign_in;

pub use app::{App, Operator};
pub use routes::launches::{LaunchBody, PublishBody, RerunBody};
pub use server::{Options, Server};
