//! Pull requests and issues, and what is said and checked on them, alike on every forge.

use std::collections::HashSet;

use jiff::Timestamp;
use url::Url;

use crate::Failure;

/// GitLab counts the two kinds apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Thread {
    Pull(u64),
    Issue(u64),
}

impl Thread {
    pub fn number(self) -> u64 {
        let (Self::Pull(number) | Self::Issue(number)) = self;
        number
    }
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

impl PullRequest {
    /// Its author is left out: asking them for a review would fail the whole request.
    pub(crate) fn people_and_teams<'a>(&self, names: &'a [String]) -> (Vec<&'a str>, Vec<&'a str>) {
        let names = names.iter().map(|name| name.trim().trim_start_matches('@'));
        names.filter(|it| !it.eq_ignore_ascii_case(&self.author)).partition(|it| !it.contains('/'))
    }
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

/// Something that someone wrote and sent. The forge's own notes and unsent reviews are none, and
/// nor are GitLab's internal notes. A verdict may have no text.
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
        /// As it was when the comment was written, though GitLab moves it along with later pushes.
        /// `None` for a whole file.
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
pub struct LogId {
    pub(crate) job: u64,
    /// Gitea's statuses name a job only within its run, and its runs are found by their commit.
    pub(crate) run: Option<(u64, String)>,
}

impl LogId {
    pub(crate) fn of_job(job: u64) -> Self {
        Self { job, run: None }
    }
}

/// What someone may do in a repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    None,
    Read,
    /// They may read. Whether they may push, Gitea does not show this token.
    Unproven,
    Write,
}

impl Access {
    pub const HOW_TO_PROVE: &str = "put Lockwork's account in each team that may push";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Changed {
    pub thread: Thread,
    /// The latest that it may have changed. GitLab does not date what follows within a minute of
    /// a change, so there this keeps up with the clock for that minute.
    pub at: Timestamp,
}

/// People will be shown it as a link.
pub(crate) fn web_address(text: &str) -> Result<Url, Failure> {
    let url = Url::parse(text).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
    url.ok_or_else(|| Failure::Passing("the forge gave no web address".to_owned()))
}

/// `marks` are in lower case.
pub(crate) fn without_mark(title: &str, marks: &[&str]) -> String {
    let unmarked = marks.iter().find_map(|mark| {
        let (start, rest) = title.split_at_checked(mark.len())?;
        start.eq_ignore_ascii_case(mark).then_some(rest.trim_start())
    });
    unmarked.unwrap_or(title).to_owned()
}

/// Pages can shift while they are read, and so hold a remark twice.
pub(crate) fn oldest_first(mut remarks: Vec<Remark>) -> Vec<Remark> {
    let mut seen = HashSet::new();
    remarks.retain(|it| seen.insert(it.id.clone()));
    remarks.sort_by_key(|it| it.at);
    remarks
}
