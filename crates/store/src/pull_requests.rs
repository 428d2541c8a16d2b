//! The pull requests that runs opened, as they were last seen.

mod record;

use std::ops::Range;

use jiff::Timestamp;
use lockwork_core::{Page, Paging, Reach, RepoId, Result, Usd};

pub use self::record::{
    CheckResult, CheckStatus, MergeOutcome, PullRequest, PullState, Review, Verdict,
};
use crate::db::{Connection, Durability, Lock, Query, Search, Value};
use crate::{Store, Topic, Watched};

#[derive(Clone, Debug, Default)]
pub struct PullFilter {
    pub reach: Reach,
    pub repository: Option<RepoId>,
    pub state: Option<PullState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullGrouping {
    Agent,
    Model,
    Team,
    Repository,
}

/// The pull requests of one group that ended in one way, or are open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tally {
    pub group: String,
    pub outcome: Option<MergeOutcome>,
    pub count: u64,
    pub cost: Usd,
}

impl Store {
    /// One that is known already stays as it is.
    pub async fn add_pull_request(&self, pull: PullRequest) -> Result<()> {
        let write = move |db: &mut dyn Connection| {
            db.execute(
                "INSERT INTO pull_requests (topic, repo_id, team_id, launcher, agent, model,
                    opened_at, outcome, cost, body)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, '', ?8, ?9) ON CONFLICT (topic) DO NOTHING",
                &[
                    pull.topic().key().as_bytes().into(),
                    Value::Text(pull.tenancy.repo_id.map(String::from).unwrap_or_default().into()),
                    pull.tenancy.team_id.into(),
                    pull.tenancy.launched_by.into(),
                    pull.agent.as_bytes().into(),
                    pull.model.as_bytes().into(),
                    pull.opened_at.into(),
                    pull.cost_usd.nanos().into(),
                    Value::json(&pull)?,
                ],
            )
        };
        self.db.write(Lock::Forge, Durability::Lazy, write).await
    }

    /// Nothing undoes a merge, not even an older look that arrives late.
    pub async fn update_pull_request(&self, pull: PullRequest) -> Result<()> {
        let write = move |db: &mut dyn Connection| {
            db.execute(
                "UPDATE pull_requests SET outcome = ?2, cost = ?3, body = ?4
                 WHERE topic = ?1 AND (outcome IN ('', 'closed') OR outcome = ?2)",
                &[
                    pull.topic().key().as_bytes().into(),
                    Value::Text(pull.outcome.map_or("", Into::into).into()),
                    pull.cost_usd.nanos().into(),
                    Value::json(&pull)?,
                ],
            )
        };
        self.db.write(Lock::Forge, Durability::Lazy, write).await
    }

    pub async fn pull_request(&self, topic: &Topic) -> Result<Option<PullRequest>> {
        let (sql, key) = ("SELECT body FROM pull_requests WHERE topic = ?1", topic.key());
        self.db.read(move |db| db.first(sql, &[key.as_bytes().into()], |row| row.json())).await
    }

    pub async fn open_pull_requests(&self, opened_since: Timestamp) -> Result<Vec<PullRequest>> {
        let sql = "SELECT body FROM pull_requests WHERE outcome = '' AND opened_at >= ?1";
        self.db.read(move |db| db.all(sql, &[opened_since.into()], |row| row.json())).await
    }

    /// Newest first.
    pub async fn pull_requests(
        &self,
        filter: PullFilter,
        paging: Paging,
    ) -> Result<Page<PullRequest>> {
        let read = move |db: &mut dyn Connection| {
            let filtered = |select| {
                (Query::new(select).then(" FROM pull_requests WHERE 1 = 1"))
                    .then(match filter.state {
                        None => "",
                        Some(PullState::Open) => " AND outcome = ''",
                        Some(PullState::Closed) => " AND outcome = 'closed'",
                        Some(PullState::Merged) => " AND outcome NOT IN ('', 'closed')",
                    })
                    .equal("repo_id", filter.repository, Search::Sift)
                    .within(&filter.reach, Search::Sift)
            };
            let newest = filtered("SELECT body").then(" ORDER BY opened_at DESC").paged(paging);
            Ok(Page {
                items: newest.all(db, |row| row.json())?,
                total: filtered("SELECT COUNT(*)").count(db)?,
            })
        };
        self.db.read(read).await
    }

    /// In the order of their groups.
    pub async fn tally_pull_requests(
        &self,
        opened: Range<Timestamp>,
        reach: Reach,
        by: PullGrouping,
    ) -> Result<Vec<Tally>> {
        let (column, is_id) = match by {
            PullGrouping::Agent => ("agent", false),
            PullGrouping::Model => ("model", false),
            PullGrouping::Team => ("team_id", true),
            PullGrouping::Repository => ("repo_id", true),
        };
        let read = move |db: &mut dyn Connection| {
            (Query::new("SELECT ").then(column))
                .then(", outcome, COUNT(*), CAST(SUM(cost) AS BIGINT) FROM pull_requests")
                .with(" WHERE opened_at >= ", opened.start)
                .with(" AND opened_at < ", opened.end)
                .within(&reach, Search::Sift)
                .then(" GROUP BY 1, 2 ORDER BY 1, 2")
                .all(db, |row| {
                    Ok(Tally {
                        group: if is_id { row.parsed()? } else { row.string()? },
                        outcome: row.parsed::<String>()?.parse().ok(),
                        count: row.count()?,
                        cost: Usd::from_nanos(row.count()?),
                    })
                })
        };
        self.db.read(read).await
    }

    /// When the repository was first watched, which is `now` if it never was, and how far its
    /// changes have been read.
    pub async fn watch(&self, it: &Watched, now: Timestamp) -> Result<(Timestamp, Timestamp)> {
        let key = it.key();
        let write = move |db: &mut dyn Connection| {
            db.first(
                "INSERT INTO watches (watch, since, read_to) VALUES (?1, ?2, ?2)
                 ON CONFLICT (watch) DO UPDATE SET since = watches.since RETURNING since, read_to",
                &[key.as_bytes().into(), now.into()],
                |row| Ok((row.time()?, row.time()?)),
            )
        };
        Ok(self.db.write(Lock::Forge, Durability::Lazy, write).await?.unwrap_or((now, now)))
    }

    pub async fn note_read_to(&self, it: &Watched, at: Timestamp) -> Result<()> {
        let (sql, key) = ("UPDATE watches SET read_to = ?2 WHERE watch = ?1", it.key());
        let write =
            move |db: &mut dyn Connection| db.execute(sql, &[key.as_bytes().into(), at.into()]);
        self.db.write(Lock::Forge, Durability::Lazy, write).await
    }
}
