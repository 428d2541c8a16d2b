//! Forges: finding a repository's, opening a draft pull request on it, and reading what becomes of
//! that. It knows nothing of runs.

mod accounts;
mod answer;
mod api;
mod command;
mod description;
mod failure;
mod gitea;
mod github;
mod gitlab;
mod hook;
mod place;
mod text;
mod thread;

use std::time::Duration;

use jiff::Timestamp;
use lockwork_core::{Code, Error, Result};
use secrecy::SecretString;

pub use self::accounts::Accounts;
pub use self::answer::{Answer, Notice, is_answer_to, is_own, marked};
pub use self::command::{command_in, visible};
pub use self::description::{Description, TEMPLATE_FOLDERS, TEMPLATE_NAME};
pub use self::failure::Failure;
pub use self::hook::{About, Hook};
pub use self::place::Place;
pub use self::text::{harmless_subject, public_line};
pub use self::thread::{
    Access, Author, Changed, Check, CheckState, Issue, LogId, PullRequest, Remark, RemarkKind,
    State, Thread,
};

/// The status on each commit that passed the gate.
pub const CHECK_NAME: &str = "lockwork/gate";

const ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);

/// One repository on a forge, with a token for it.
#[async_trait::async_trait]
pub trait Forge: Send + Sync {
    /// Fails unless the token can see the repository, and that is not archived.
    async fn check(&self) -> Result<(), Failure>;
    /// In any state.
    async fn find(&self, branch: &str, base: &str) -> Result<Option<PullRequest>, Failure>;
    async fn create_draft(&self, draft: &Draft<'_>) -> Result<PullRequest, Failure>;
    async fn close(&self, number: u64) -> Result<(), Failure>;
    async fn pass_check(&self, sha: &str, name: &str, summary: &str) -> Result<(), Failure>;
    async fn label(&self, number: u64, labels: &[String]) -> Result<(), Failure>;
    /// A team is `organization/team`.
    async fn ask_for_review(&self, pull: &PullRequest, reviewers: &[String])
    -> Result<(), Failure>;

    /// One that git can use now. An app's lasts only an hour, of which at least half is left.
    async fn token(&self) -> Result<SecretString, Failure>;
    /// Whose the token is.
    async fn login(&self) -> Result<String, Failure>;
    /// Through teams and groups too.
    async fn access_of(&self, login: &str) -> Result<Access, Failure>;

    async fn pull(&self, number: u64) -> Result<PullRequest, Failure>;
    async fn issue(&self, number: u64) -> Result<Issue, Failure>;
    /// Oldest first.
    async fn remarks(&self, thread: Thread) -> Result<Vec<Remark>, Failure>;
    async fn say(&self, thread: Thread, text: &str) -> Result<(), Failure>;
    /// Puts the reaction "eyes" on it. A review takes none.
    async fn acknowledge(&self, thread: Thread, remark: &Remark) -> Result<(), Failure>;
    async fn checks(&self, sha: &str) -> Result<Vec<Check>, Failure>;
    /// Its end, if it is long. Empty where the forge holds none after all.
    async fn log(&self, log: &LogId) -> Result<String, Failure>;
    /// In any state, from `since` on. Asked again with the same time, it is a conditional request.
    /// Checks do not count as changes.
    async fn changed(&self, since: Timestamp) -> Result<Vec<Changed>, Failure>;
}

pub struct Draft<'a> {
    pub branch: &'a str,
    pub base: &'a str,
    pub title: String,
    pub body: String,
}

impl dyn Forge {
    /// The branch's pull request, which is opened unless it has one. A reply may be lost after the
    /// forge has acted, so every attempt looks first.
    pub async fn open(&self, draft: &Draft<'_>) -> Result<PullRequest> {
        let (mut attempt, mut has_asked) = (1, false);
        loop {
            match self.try_to_open(draft, &mut has_asked).await {
                Err(Failure::Passing(_)) if attempt < ATTEMPTS => {}
                opened => return opened.map_err(not_opened),
            }
            tokio::time::sleep(FIRST_PAUSE * attempt).await;
            attempt += 1;
        }
    }

    async fn try_to_open(
        &self,
        draft: &Draft<'_>,
        has_asked: &mut bool,
    ) -> Result<PullRequest, Failure> {
        let pull = match self.find(draft.branch, draft.base).await? {
            Some(found) => found,
            None => {
                *has_asked = true;
                self.create_draft(draft).await?
            }
        };
        match pull.state {
            // The forge ignored the wish for a draft. An older one, a person has marked ready.
            State::Ready if *has_asked => self.close(pull.number).await.and(Err(Failure::NoDrafts)),
            State::Closed => Err(Failure::Closed(pull.url)),
            State::Draft | State::Ready | State::Merged => Ok(pull),
        }
    }
}

fn not_opened(failure: Failure) -> Error {
    match failure {
        Failure::NoDrafts => Error::new(
            Code::DraftPrUnsupported,
            "the repository cannot hold draft pull requests, so none was opened",
            "the branch is pushed; open a pull request for it yourself",
        ),
        Failure::Closed(_) => {
            Error::new(Code::PrCreateFailed, failure.to_string(), "reopen it, or run again")
        }
        Failure::NotInstalled(_) => failure.reading("the repository"),
        failure => Error::new(
            Code::PrCreateFailed,
            format!("could not open the pull request: {failure}"),
            "the branch is pushed; check that the token may open pull requests, and publish again",
        ),
    }
}
