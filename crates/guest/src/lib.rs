//! The program inside a sandbox, and its protocol.
//!
//! [`Guest`] is the host's end, and treats every reply as hostile. [`serve`] is the other end.
//! Neither knows how the sandbox was built, nor what an agent is allowed to do.

mod calls;
mod client;
mod error;
mod inside;
mod installed;
mod link;
mod listener;
mod process;
mod protocol;

pub use calls::{
    Entry, EntryKind, Exceeded, Exec, Exit, LeftOut, Line, LineRange, Lines, Listing, Match,
    Matches, Output, SearchLimits, Settings, SideWork, Spawn,
};
pub use client::Guest;
pub use error::{Failure, FailureKind, GuestError};
pub use inside::{Cgroup, serve};
pub use installed::{Finding, Installed, Sought};
pub use listener::{Connection, Listener};
pub use process::Process;

/// Where commands run, and what relative paths start from.
pub const WORKSPACE: &str = "/workspace";
/// The mirror's object folder, read-only.
pub const OBJECTS: &str = "/lockwork/objects";
/// The commands' home folder. It is not under `/home`, where the host's toolchains may show.
pub const HOME: &str = "/lockwork/home";
pub const TMP: &str = "/tmp";

/// The largest file that [`Guest::write_file`] takes.
pub const MAX_WRITE_BYTES: usize = 64 << 20;
