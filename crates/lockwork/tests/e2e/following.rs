//! A pull request's life after it was opened, on every forge.

mod issues;
mod life;
mod listening;
mod polling;
mod repairs;
pub mod rig;
mod slack;
mod webhooks;
