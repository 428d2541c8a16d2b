//! Mirrors, pooled checkouts, the cache of set-up results, and the capture of a change from one.
//!
//! This crate knows nothing of agents. It trusts nothing in a workspace: it runs no program there
//! and follows no link out of it.

mod apply;
mod authorship;
mod cache;
mod capture;
mod change;
mod checkout;
mod clean_merge;
mod commit;
mod compare;
mod conflict;
mod diff;
mod files;
mod git;
mod git_dir;
mod manifest;
mod merge;
mod mirror;
mod objects;
mod origin;
mod patch;
mod place;
mod pool;
mod remove;
mod reset;
mod root;
mod rules;
mod set_up;
mod signer;
mod stamp;
mod start;
mod swap;
#[cfg(test)]
mod tests;
mod transplant;
mod work_tree;

pub use apply::{Altered, Application, Lineage};
pub use authorship::{Authorship, Person};
pub use change::{Change, FileEdit, Kind, SideWork, Version};
pub use checkout::{Checkout, Occupant};
pub use clean_merge::CleanMerge;
pub use commit::Commit;
pub use conflict::{Conflict, as_on_base};
pub use diff::{Diff, FileDiff};
pub use files::Files;
pub use git::{Git, GitFailure};
pub use gix::ObjectId;
pub use mirror::Mirror;
pub use origin::{Base, Login, Origin, check_branch_name};
pub use patch::Binaries;
pub use pool::Pool;
pub use set_up::{Found, Installation, Outcome, Recipe, SetUp, Slot};
pub use signer::Signer;
pub use stamp::has_true_times;
pub use start::{Copied, Start};
pub use work_tree::{Uncommitted, WorkTree};
