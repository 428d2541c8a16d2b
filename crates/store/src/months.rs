//! What each calendar month cost, by who paid and for what.

use jiff::Timestamp;
use lockwork_core::{Payer, Reach, Result, RunId, Usage, Usd};

use crate::db::{Connection, Query, Search, Value};
use crate::{Store, ledger};

/// A provider may report any number, and a sum in SQL must not overflow.
const MAX_COUNTED: u64 = 1 << 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    Organization,
    Team,
    Launcher,
    Repository,
    Model,
}

/// As `2031-04`, in UTC.
pub fn this_month() -> String {
    Timestamp::now().strftime("%Y-%m").to_string()
}

impl Store {
    /// This month.
    pub async fn spent_by(&self, payer: Payer) -> Result<Usd> {
        self.db.read(move |db| spent(db, payer)).await
    }

    /// Each group's id, or model's name, with its sum.
    pub async fn usage(
        &self,
        month: String,
        reach: Reach,
        by: Grouping,
    ) -> Result<Vec<(String, Usage)>> {
        let column = match by {
            Grouping::Organization => "organization_id",
            Grouping::Team => "team_id",
            Grouping::Launcher => "launcher",
            Grouping::Repository => "repo_id",
            Grouping::Model => "model",
        };
        let sums = ", CAST(SUM(input_tokens) AS BIGINT), CAST(SUM(output_tokens) AS BIGINT),
            CAST(SUM(cache_read_tokens) AS BIGINT), CAST(SUM(cache_write_tokens) AS BIGINT),
            CAST(SUM(cost) AS BIGINT) FROM months WHERE month = ";
        let read = move |db: &mut dyn Connection| {
            let query = Query::new("SELECT ")
                .then(column)
                .with(sums, month.as_bytes())
                .within(&reach, Search::Sift);
            query.then(" GROUP BY 1 ORDER BY 6 DESC, 1").all(db, |row| {
                let group = if by == Grouping::Model { row.string()? } else { row.parsed()? };
                Ok((group, ledger::usage(row)?))
            })
        };
        self.db.read(read).await
    }
}

pub(crate) fn add(db: &mut dyn Connection, run: RunId, model: &str, usage: Usage) -> Result<()> {
    let month = this_month();
    let mut params =
        ledger::with_usage([run.into(), month.as_bytes().into(), model.as_bytes().into()], usage);
    for param in &mut params {
        if let Value::Int(count) = param {
            *count = (*count).min(MAX_COUNTED as i64);
        }
    }
    db.execute(
        "INSERT INTO months (month, organization_id, team_id, launcher, repo_id, model,
            input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost)
         SELECT ?2, organization_id, team_id, launcher, repo_id, ?3, ?4, ?5, ?6, ?7, ?8
         FROM runs WHERE id = ?1
         ON CONFLICT (month, organization_id, team_id, launcher, repo_id, model) DO UPDATE SET
            input_tokens = months.input_tokens + ?4, output_tokens = months.output_tokens + ?5,
            cache_read_tokens = months.cache_read_tokens + ?6,
            cache_write_tokens = months.cache_write_tokens + ?7, cost = months.cost + ?8",
        &params,
    )
}

pub(crate) fn spent(db: &mut dyn Connection, payer: Payer) -> Result<Usd> {
    let month = this_month();
    let sum = Query::new("SELECT CAST(SUM(cost) AS BIGINT) FROM months");
    paid_by(sum.with(" WHERE month = ", month.as_bytes()), payer).count(db).map(Usd::from_nanos)
}

/// The worst case of the payer's calls in flight.
pub(crate) fn held(db: &mut dyn Connection, payer: Payer) -> Result<Usd> {
    let sum = Query::new(
        "SELECT CAST(SUM(cost) AS BIGINT) FROM reservations CROSS JOIN runs
         WHERE state = 'open' AND runs.id = run_id",
    );
    paid_by(sum, payer).count(db).map(Usd::from_nanos)
}

fn paid_by(query: Query<'_>, payer: Payer) -> Query<'_> {
    match payer {
        Payer::Organization(id) => query.with(" AND organization_id = ", id),
        Payer::Team(id) => query.with(" AND team_id = ", id),
        Payer::User(id) => query.with(" AND launcher = ", id),
    }
}
