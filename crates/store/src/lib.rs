//! Runs, their events and their spend, on SQLite or PostgreSQL with one set of queries.
//!
//! Any number of processes may share a store. It does not know what a run does: a kept change, a
//! verdict's key and the directory's rows are bytes to it.

mod audit;
mod callbacks;
mod changes;
mod copy;
mod db;
mod errands;
mod events;
mod ledger;
mod lookup;
mod marks;
mod months;
mod outbox;
mod ownership;
mod pull_requests;
mod queue;
mod records;
mod schema;
mod steers;
mod topic;
mod verdicts;

use std::path::PathBuf;
use std::sync::Arc;

use lockwork_core::Result;
use secrecy::SecretString;
use tokio::sync::Notify;

pub use audit::AuditFilter;
pub use callbacks::{Callback, SealedUrl};
pub use changes::Publish;
pub use errands::{ANSWER_LEASE, Errand, History, Owed};
pub use ledger::Purse;
pub use lookup::{RunFilter, not_found};
pub use marks::{Asks, Mark};
pub use months::{Grouping, this_month};
pub use outbox::{Attempt, Delivery, DeliveryStatus, Outcome};
pub use ownership::Owner;
pub use pull_requests::{
    CheckResult, CheckStatus, MergeOutcome, PullFilter, PullGrouping, PullRequest, PullState,
    Review, Tally, Verdict,
};
pub use queue::{Lane, NewRun, Standing};
pub use records::News;
pub use steers::Steer;
pub use topic::{Topic, TopicKind, Watched};

/// Where a store lives.
#[derive(Clone, Debug)]
pub enum Database {
    /// A file, made with its folder when missing.
    Sqlite(PathBuf),
    /// A connection URL, which may hold a password.
    Postgres(SecretString),
}

/// A handle on the database. Its clones share their connections.
#[derive(Clone)]
pub struct Store {
    db: db::Pool,
    outbox_grew: Arc<Notify>,
}

impl Store {
    /// Opens the database and brings its schema up to date.
    pub async fn open(database: Database) -> Result<Self> {
        let db = db::Pool::new(database);
        schema::migrate(&db).await?;
        Ok(Self { db, outbox_grew: Arc::default() })
    }
}
