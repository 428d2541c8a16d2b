//! The one way out: the push policy, the review, [`GatedCommit`] and the push.
//!
//! This crate knows no sandbox. It judges a captured change, and pushes the commit made from it.

mod advice;
mod allow_binary;
mod gate;
mod inspection;
mod lock_file;
mod media;
mod message;
mod policy;
mod push;
mod refusal;
mod review;
mod secrets;
mod verdicts;

pub use allow_binary::AllowBinary;
pub use gate::{Gate, GatedCommit};
pub use inspection::Inspection;
pub use message::CommitMessage;
pub use policy::Policy;
pub use push::{BRANCH_PREFIX, Landing, Target, WorkBranch};
pub use refusal::Refusal;
pub use verdicts::{Verdicts, file_key};
