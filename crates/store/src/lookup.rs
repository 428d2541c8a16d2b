//! Finding and listing runs.

use std::fmt::Display;
use std::str::FromStr;

use jiff::Timestamp;
use lockwork_core::{
    Code, Error, Page, Paging, Reach, RepoId, RequestId, Result, Run, RunId, RunStatus, TeamId,
    UserId, inert_line, shortened,
};

use crate::db::{Connection, Query, Row, Value};
use crate::{Store, ledger};

/// Which runs to list. The default reaches none.
#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    pub reach: Reach,
    /// A request's id, or a unique prefix of it.
    pub request: Option<String>,
    pub status: Option<RunStatus>,
    pub repository: Option<RepoId>,
    pub team: Option<TeamId>,
    pub user: Option<UserId>,
    /// A key in lower case.
    pub agent: Option<String>,
    /// Only the newest run of each request.
    pub only_latest: bool,
}

/// Between these two, a query selects the ids of the runs that [`read_run`] is to read. Choosing
/// the ids first keeps the runs that an offset skips out of the joins.
const SELECT_RUNS: &str = "SELECT r.id, r.request_id, r.status, r.title, r.spec, r.created_at,
        r.ended_at, r.applied_at, r.expired_at, r.handled_at, o.error, o.summary,
        a.input_tokens, a.output_tokens, a.cache_read_tokens, a.cache_write_tokens, a.cost,
        b.input_tokens, b.output_tokens, b.cache_read_tokens, b.cache_write_tokens, b.cost
    FROM (SELECT id";
const JOIN_RUNS: &str = ") AS chosen
    JOIN runs r ON r.id = chosen.id
    LEFT JOIN results o ON o.run_id = r.id
    LEFT JOIN accounts a ON a.run_id = r.id AND a.account = 'agent'
    LEFT JOIN accounts b ON b.run_id = r.id AND b.account = 'review'
    ORDER BY r.created_at DESC, r.id DESC";

impl RunFilter {
    pub fn everything() -> Self {
        Self { reach: Reach::Everything, ..Self::default() }
    }

    fn query(&self, select: &'static str, request: Option<RequestId>) -> Query<'_> {
        let latest = if self.only_latest { " AND is_latest = 1" } else { "" };
        (Query::new(select).then(" FROM runs WHERE 1 = 1").then(latest).within(&self.reach))
            .with_some(" AND request_id = ", request)
            .with_some(" AND status = ", self.status)
            .with_some(" AND repo_id = ", self.repository)
            .with_some(" AND team_id = ", self.team)
            .with_some(" AND launcher = ", self.user)
            .with_some(" AND agent = ", self.agent.as_deref().map(str::as_bytes))
    }
}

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
            let newest =
                filter.query(SELECT_RUNS, request).then(" ORDER BY created_at DESC, id DESC");
            let items = newest.paged(paging).then(JOIN_RUNS).all(db, read_run)?;
            let total = match items.len() as u64 {
                all if paging.offset == 0 && all < paging.limit => all,
                _ => filter.query("SELECT COUNT(*)", request).count(db)?,
            };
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
        let sql = "SELECT id FROM runs WHERE ended_at IS NULL ORDER BY created_at, id";
        self.db.read(|db| db.all(sql, &[], |row| row.parsed())).await
    }
}

pub(crate) fn without_diff(db: &mut dyn Connection, id: RunId) -> Result<Run> {
    let query = Query::new(SELECT_RUNS).with(" FROM runs WHERE id = ", id).then(JOIN_RUNS);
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
    let query = query.with(" BETWEEN ", low).with(" AND ", high).within(reach);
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
