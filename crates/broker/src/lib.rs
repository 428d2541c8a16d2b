//! The services of the host that a sandbox may call.
//!
//! [`Egress`] is the HTTP proxy that all of a sandbox's traffic passes. It treats every byte as
//! hostile, and knows neither how connections reach it nor what a run is.

mod address;
mod authority;
mod conversation;
mod decision;
mod denial;
mod dial;
mod egress;
mod forward;
mod hello;
mod idle;
mod post;
mod proxy;
mod read;
mod registry;
mod reply;
mod resolver;
mod rules;
mod screen;
mod settings;
mod target;
mod tunnel;
mod upstream;
mod variables;

pub use denial::Denial;
pub use egress::{Egress, Entrance, Files};
pub use post::{AnswerBody, Clearance, PostError};
pub use rules::{HostRule, InvalidHostRule, Mode, Rules, SetUp};
pub use upstream::Upstream;
pub use variables::CA_BUNDLE;
