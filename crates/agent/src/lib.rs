//! What drives an agent: the four runtimes, the workspace tools and the tool policy.
//!
//! A runtime is a conversation that reaches files only through the guest, and a model only through
//! the meter. This crate knows no forge and no SQL.

mod caps;
mod clip;
mod extras;
mod grant;
mod harness;
mod native;
mod needs;
mod prompt;
mod runtime;
mod steering;
mod tools;

pub use caps::Caps;
pub use extras::Extras;
pub use grant::Grant;
pub use needs::{Needs, needs_of};
pub use prompt::Briefing;
pub use runtime::{Ending, Runtime, Setting, Turn};
pub use steering::{Mailbox, Steer, Steering};
pub use tools::{Mcp, McpServer, readable};
