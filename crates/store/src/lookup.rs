//! Finding and listing runs.

mod filter;

use std::fmt::Display;
use std::str::FromStr;

use jiff::Timestamp;
use lockwork_core::{
    Code, Error, Page, Paging, Reach, RequestId, Result, Run, RunId, inert_line, shortened,
};

pub use self::filter::RunFilter;
use crate::db::{Connection, Query, Row, Search, Value};
use crate::{Store, ledger};

/// What [`read_run`] reads.
const SELECT_RUNS: &str = "SELECT r.id, r.request_id, r.status, r.title, r.spec, r.created_at,
        r.ended_at, r.applied_at, r.expired_at, r.handled_at, o.error, o.summary,
        a.input_tokens, a.output_tokens, a.cache_read_tokens, a.cache_write_tokens, a.cost,
        b.input_tokens, b.output_tokens, b.cache_read_tokens, b.cache_write_tokens, b.cost
    FROM runs r
    LEFT JOIN results o ON o.run_id = r.id
    LEFT JOIN accounts a ON a.run_id = r.id AND a.account = 'agent'
    LEFT JOIN accounts b ON b.run_id = r.id AND b.account = 'review'";

impl Store {
    pub async fn run(&self, id: RunId) -> Result<Run> {
        let read = move |db: &mut dyn Connection| {
            let mut run = without_diff(db, id)?;
            if let Some(result) = &mut run.result {
                let sql = "SELECT diff FROM results WHERE run_id = ?1";
                result.diff = db.first(sql, &[id.into()], |row| row.string())?.unwrap_or_default();
            }
            Ok(run)
        };
        self.db.read(read).await
    }

    /// The one run within `reach` whose id starts with `prefix`, whatever its letter case and blanks.
    pub async fn find(&self, prefix: &str, reach: Reach) -> Result<RunId> {
        let prefix = prefix.to_owned();
        self.db
            .read(move |db| {
                resolve(db, "id", &prefix, &reach)?.ok_or_else(|| not_found("run", &prefix))
            })
            .await
    }

    /// Runs, newest first, each with an empty `result.diff`: [`Store::run`] has it.
    pub async fn list(&self, filter: RunFilter, paging: Paging) -> Result<Page<Run>> {
        let read = move |db: &mut dyn Connection| {
            let request =
                filter.request.as_ref().map(|it| resolve(db, "request_id", it, &filter.reach));
            let request = match request.transpose()? {
                Some(None) => return Ok(Page { items: Vec::new(), total: 0 }),
                request => request.flatten(),
            };
            let total = filter.count(request).count(db)?;
            if paging.offset >= total {
                return Ok(Page { items: Vec::new(), total });
            }
            // Choosing the runs first keeps those that an offset skips out of the joins.
            let runs = Query::new(SELECT_RUNS).then(" WHERE r.created_at IN (");
            let runs = filter.page(runs, request, paging, total);
            let items = runs.then(") ORDER BY r.created_at DESC").all(db, read_run)?;
            Ok(Page { items, total })
        };
        self.db.read(read).await
    }

    /// How many runs each request has, and when its first was launched.
    pub async fn histories(&self, requests: Vec<RequestId>) -> Result<Vec<(u64, Timestamp)>> {
        let sql = "SELECT COUNT(*), MIN(created_at) FROM runs WHERE request_id = ?1";
        let read = move |db: &mut dyn Connection| {
            let history =
                |id: RequestId| db.first(sql, &[id.into()], |row| Ok((row.count()?, row.time()?)));
            requests.into_iter().map(history).filter_map(Result::transpose).collect()
        };
        self.db.read(read).await
    }

    /// The queued and running runs, oldest first.
    pub async fn unfinished(&self) -> Result<Vec<RunId>> {
        let sql = "SELECT id FROM runs WHERE ended_at IS NULL ORDER BY created_at";
        self.db.read(|db| db.all(sql, &[], |row| row.parsed())).await
    }
}

pub(crate) fn without_diff(db: &mut dyn Connection, id: RunId) -> Result<Run> {
    let query = Query::new(SELECT_RUNS).with(" WHERE r.id = ", id);
    query.all(db, read_run)?.pop().ok_or_else(|| not_found("run", &id.to_string()))
}

fn read_run(row: &mut Row) -> Result<Run> {
    let run = Run {
        id: row.parsed()?,
        work_request_id: row.parsed()?,
        is_agent_run: true,
        status: row.parsed()?,
        title: row.string()?,
        spec: row.json()?,
        created_at: row.time()?,
        ended_at: row.nullable(Row::time)?,
        applied_at: row.nullable(Row::time)?,
        expired_at: row.nullable(Row::time)?,
        needs_user: row.nullable(Row::time)?.is_none(),
        error: row.nullable(Row::json)?.flatten(),
        result: row.nullable(Row::json)?,
        usage: ledger::usage(row)? + ledger::usage(row)?,
    };
    Ok(Run { needs_user: run.needs_user && run.has_loose_end(), ..run })
}

/// The id that starts with what a person typed.
fn resolve<Id: FromStr<Err: ToString> + Display>(
    db: &mut dyn Connection,
    column: &'static str,
    typed: &str,
    reach: &Reach,
) -> Result<Option<Id>> {
    let prefix = typed.split_whitespace().collect::<String>().to_ascii_lowercase();
    if prefix.is_empty() || !prefix.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(None);
    }
    let [low, high] =
        [format!("{prefix:0<32}"), format!("{prefix:f<32}")].map(|it| Value::Text(it.into()));
    let query = Query::new("SELECT DISTINCT ").then(column).then(" FROM runs WHERE ").then(column);
    let query = query.with(" BETWEEN ", low).with(" AND ", high).within(reach, Search::Sift);
    let mut ids: Vec<Id> = query.then(" ORDER BY 1 LIMIT 2").all(db, |row| row.parsed())?;
    if let [first, second] = &ids[..] {
        return Err(Error::new(
            Code::AmbiguousId,
            format!("more than one id starts with `{prefix}`, such as {first} and {second}"),
            "type more of the id",
        ));
    }
    Ok(ids.pop())
}

pub fn not_found(kind: &str, typed: &str) -> Error {
    Error::new(
        Code::AgentRunNotFound,
        format!("no {kind} has an id that starts with `{}`", inert_line(&shortened(typed, 40))),
        "see the ids with: lockwork runs list",
    )
}
