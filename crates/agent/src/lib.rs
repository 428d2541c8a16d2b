//! What drives an agent: the `native` runtime, its workspace tools and the tool policy.
//!
//! A runtime is a conversation that reaches files only through the guest, and a model only through
//! the meter. This crate knows no forge and no SQL.

mod clip;
mod extras;
mod grant;
mod native;
mod needs;
mod steering;
mod tools;

pub use extras::Extras;
pub use grant::Grant;
pub use native::{Briefing, Caps, Ending, Native, Turn};
pub use needs::{Needs, needs_of};
pub use steering::{Mailbox, Steer, Steering};
pub use tools::{Mcp, McpServer, readable};
