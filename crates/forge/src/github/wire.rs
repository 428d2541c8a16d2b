//! What Lockwork reads of the objects that GitHub and Gitea both send.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::thread::web_address;
use crate::{
    Access, Author, Changed, Failure, Issue, PullRequest, Remark, RemarkKind, State, Thread,
};

/// GitLab's has this field too.
#[derive(Deserialize, Serialize)]
pub(crate) struct Repository {
    #[serde(default)]
    archived: bool,
}

impl Repository {
    pub fn check(self) -> Result<(), Failure> {
        if self.archived { Err(Failure::Archived) } else { Ok(()) }
    }
}

/// An object of which only its presence matters.
#[derive(Deserialize, Serialize)]
pub(crate) struct Present {}

#[derive(Deserialize, Serialize)]
pub(crate) struct User {
    pub login: String,
    /// Gitea's own accounts, such as that of its Actions, have negative ones.
    #[serde(default)]
    id: i64,
    r#type: Option<String>,
}

/// A deleted account leaves no user.
pub(crate) fn author(user: Option<User>) -> Author {
    let Some(User { login, id, r#type }) = user else {
        return Author { login: "ghost".to_owned(), is_bot: false };
    };
    Author { login, is_bot: id < 0 || r#type.as_deref() == Some("Bot") }
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Permission {
    permission: String,
}

impl Permission {
    pub fn read(self) -> Access {
        match self.permission.as_str() {
            "owner" | "admin" | "write" => Access::Write,
            "read" => Access::Read,
            _ => Access::None,
        }
    }
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Pull {
    number: u64,
    html_url: String,
    #[serde(default)]
    draft: bool,
    state: String,
    merged_at: Option<Timestamp>,
    closed_at: Option<Timestamp>,
    user: Option<User>,
    title: String,
    head: Side,
    #[serde(default)]
    base: Side,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Side {
    r#ref: String,
    sha: String,
}

impl Pull {
    pub fn read(self) -> Result<PullRequest, Failure> {
        let (state, ended_at) = match (self.merged_at, self.state.as_str(), self.draft) {
            (Some(at), ..) => (State::Merged, Some(at)),
            (None, "closed", _) => (State::Closed, self.closed_at),
            (None, _, true) => (State::Draft, None),
            (None, _, false) => (State::Ready, None),
        };
        Ok(PullRequest {
            number: self.number,
            url: web_address(&self.html_url)?,
            state,
            author: author(self.user).login,
            title: self.title,
            base_branch: self.base.r#ref,
            head_sha: self.head.sha,
            ended_at,
        })
    }
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Comment {
    id: u64,
    user: Option<User>,
    body: Option<String>,
    created_at: Timestamp,
}

impl Comment {
    /// Ids are unique only within their `series`.
    pub fn read(self, series: &str, kind: RemarkKind) -> Remark {
        Remark {
            id: format!("{series}-{}", self.id),
            author: author(self.user),
            text: self.body.unwrap_or_default(),
            at: self.created_at,
            kind,
        }
    }
}

/// An issue.
#[derive(Deserialize, Serialize)]
pub(crate) struct Opening {
    html_url: String,
    title: String,
    state: String,
    #[serde(flatten)]
    text: Comment,
}

impl Opening {
    pub fn read(self) -> Result<Issue, Failure> {
        Ok(Issue {
            url: web_address(&self.html_url)?,
            title: self.title,
            is_open: self.state == "open",
            opening: self.text.read("issue", RemarkKind::Comment),
        })
    }
}

/// An issue or a pull request.
#[derive(Deserialize, Serialize)]
pub(crate) struct Listed {
    number: u64,
    updated_at: Timestamp,
    pull_request: Option<Present>,
}

impl Listed {
    pub fn read(self) -> Changed {
        let thread = if self.pull_request.is_some() { Thread::Pull } else { Thread::Issue };
        Changed { thread: thread(self.number), at: self.updated_at }
    }
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Review {
    pub id: u64,
    user: Option<User>,
    body: Option<String>,
    pub state: String,
    pub submitted_at: Option<Timestamp>,
}

impl Review {
    /// One with no verdict and no text only holds comments on code.
    pub fn read(self, at: Timestamp, kind: RemarkKind) -> Option<Remark> {
        let Self { id, user, body, .. } = self;
        let remark = Comment { id, user, body, created_at: at }.read("review", kind);
        (remark.kind != RemarkKind::Comment || !remark.text.trim().is_empty()).then_some(remark)
    }
}
