//! Where runs live: in this home, or on the server that LOCKWORK_URL names.

mod clone;
mod local;
mod process;
mod remote;
mod signals;
mod stream;

use async_trait::async_trait;
use futures::stream::LocalBoxStream;
use lockwork_core::{Code, Error, LoggedEvent, Paging, Result, Run, RunId};
use lockwork_engine::{Choices, KeptWork, Manner, Publish, Receipt, Rerun};

pub use self::local::Local;
pub use self::process::execute;
use self::remote::Remote;
use crate::api::Connection;
use crate::host::Host;
use crate::terminal::Progress;

pub const QUEUED: Manner = Manner { queue: true, idempotency_key: None, callback: None };

/// A run's events, until it has ended.
pub type Log<'a> = LocalBoxStream<'a, Result<LoggedEvent>>;

/// A reason to start a run.
pub enum Order {
    Launch(Task),
    Rerun(Rerun),
    Publish(String, Publish),
}

/// A first launch, as it was typed.
pub struct Task {
    pub agent: String,
    pub prompt: String,
    pub repo: String,
    pub base: Option<String>,
    pub dirty: bool,
    pub copy: Vec<String>,
    pub choices: Choices,
}

/// A run that goes on without this process.
pub struct Detached {
    pub receipt: Receipt,
    /// `None` for a caller who may launch runs and not read them.
    pub run: Option<Run>,
    pub notes: Vec<String>,
}

/// A `run` that is text is an id, or the start of one.
#[async_trait(?Send)]
pub trait Backend {
    /// Starts a run and shows its progress to the end. A signal cancels it.
    async fn watch(&self, order: Order) -> Result<Run>;
    async fn detach(&self, order: Order) -> Result<Detached>;
    async fn list(&self, request: Option<String>, paging: Paging) -> Result<Vec<Run>>;
    async fn find(&self, run: &str) -> Result<Run>;
    async fn log(&self, run: RunId) -> Result<Log<'_>>;
    /// Gives the run once it has ended. Its events are shown where the caller may read them.
    async fn follow(&self, run: &Run, progress: Progress) -> Result<Run>;
    async fn cancel(&self, run: &str) -> Result<Run>;
    async fn steer(&self, run: &str, message: &str) -> Result<Run>;
    async fn dismiss(&self, run: &str) -> Result<Run>;
    async fn kept_work(&self, run: &str) -> Result<KeptWork>;
    /// Does nothing for a caller who may only read the run.
    async fn mark_applied(&self, run: RunId) -> Result<()>;
    /// Whether the paths in its runs are this machine's.
    fn is_local(&self) -> bool;
}

pub async fn open(host: &Host) -> Result<Box<dyn Backend + '_>> {
    Ok(match Connection::of(host)? {
        Some(connection) => Box::new(Remote::new(connection)),
        None => Box::new(Local::open(host).await?),
    })
}

impl Task {
    fn check_needs_no_files(&self) -> Result<()> {
        let (flag, hint) = match (self.dirty, self.copy.is_empty()) {
            (true, _) => {
                ("--dirty", "commit and push your edits to a branch, and name it with --base")
            }
            (_, false) => ("--copy", "leave it out, or run on a folder and without LOCKWORK_URL"),
            _ => return Ok(()),
        };
        let message = format!(
            "{flag} needs your files, and a run on a registered repository sees only its branches"
        );
        Err(Error::new(Code::InvalidRequest, message, hint))
    }
}
