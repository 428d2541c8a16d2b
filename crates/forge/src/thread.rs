//! Pull requests and issues, and what is said and checked on them, alike on every forge.

use jiff::Timestamp;
use url::Url;

/// GitLab counts the two kinds apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Thread {
    Pull(u64),
    Issue(u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PullRequest {
    pub number: u64,
    pub url: Url,
    pub state: State,
    pub author: String,
    /// Without the forge's mark for a draft.
    pub title: String,
    pub base_branch: String,
    /// Once it is merged, the last that its own branch had.
    pub head_sha: String,
    /// When it was merged or closed.
    pub ended_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Draft,
    Ready,
    Closed,
    Merged,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issue {
    pub url: Url,
    pub title: String,
    pub is_open: bool,
    /// Its description.
    pub opening: Remark,
}

/// Something that someone wrote and sent. The forge's own notes and unsent reviews are none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    /// Unique in its thread across all kinds, and the same after an edit.
    pub id: String,
    pub author: Author,
    pub text: String,
    /// When it was sent.
    pub at: Timestamp,
    pub kind: RemarkKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Author {
    pub login: String,
    pub is_bot: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RemarkKind {
    /// Also a review with no verdict, and one that was dismissed.
    Comment,
    Approval,
    ChangesRequested,
    OnCode {
        path: String,
        /// As it was when the comment was written. `None` for a whole file.
        line: Option<u32>,
        /// Where the forge tells.
        is_resolved: bool,
    },
}

/// The latest attempt of a commit's check, status or job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    pub name: String,
    pub state: CheckState,
    /// What it says of itself.
    pub summary: String,
    /// Set where the forge itself may hold more.
    pub log: Option<LogId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckState {
    Pending,
    Passed,
    Failed,
    /// Skipped, canceled, allowed to fail, or waiting for a person.
    Neutral,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogId(pub(crate) u64);

/// What someone may do in a repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    None,
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Changed {
    pub thread: Thread,
    pub at: Timestamp,
}
