//! Fills a store with copies of one real run. This is SQL because the store's own calls would take
//! minutes, and would give every run today's date.

use std::path::Path;

use anyhow::Result;
use lockwork_core::{RequestId, RunId, RunStatus};
use rusqlite::{Connection, params};

use super::company::{Company, PEOPLE, REPOSITORIES, TEAMS, team_of};

pub const STORED_RUNS: usize = 100_000;
/// Which spreads them over 23 days.
const MICROS_APART: i64 = 20_000_000;

pub struct Stored {
    pub id: String,
    pub request: String,
    pub is_latest: bool,
    pub status: RunStatus,
    pub repository: usize,
    /// `None` for the service principal.
    pub person: Option<usize>,
    pub agent: &'static str,
}

/// Newest first. The first team and repository are the busiest.
pub fn invent() -> Vec<Stored> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut runs = Vec::<Stored>::with_capacity(STORED_RUNS);
    while runs.len() < STORED_RUNS {
        let repository = (random.f64().powi(2) * REPOSITORIES as f64) as usize;
        let person = team_of(repository) + TEAMS * random.usize(..PEOPLE / TEAMS);
        let person = (random.u8(..5) > 0).then_some(person);
        let agent = if random.u8(..10) > 0 { "implementer" } else { "contentwriter" };
        let (request, attempts) = (RequestId::random(), if random.u8(..10) > 0 { 1 } else { 3 });
        runs.extend((0..attempts).map(|newer| Stored {
            id: RunId::random().to_string(),
            request: request.to_string(),
            is_latest: newer == 0,
            status: match random.u8(..100) {
                0 => RunStatus::TimedOut,
                1..6 => RunStatus::Canceled,
                6..20 => RunStatus::Failed,
                _ => RunStatus::Succeeded,
            },
            repository,
            person,
            agent,
        }));
    }
    runs.truncate(STORED_RUNS);
    runs
}

/// Replaces the store's one run, with its result, spend and audit entry, by `runs`.
pub fn store(database: &Path, company: &Company, runs: &[Stored]) -> Result<()> {
    let db = Connection::open(database)?;
    db.execute_batch(
        "PRAGMA cache_size = -1000000; PRAGMA temp_store = MEMORY; BEGIN IMMEDIATE;
         CREATE TEMP TABLE plan (n INTEGER PRIMARY KEY, id, request, is_latest, status, repo, team,
            launcher, kind, agent, age)",
    )?;
    let mut add = db.prepare("INSERT INTO plan VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for (place, run) in runs.iter().enumerate().rev() {
        let (launcher, kind) = match run.person {
            Some(person) => (&company.people[person], "user"),
            None => (&company.principal, "service_principal"),
        };
        add.execute(params![
            run.id,
            run.request,
            run.is_latest,
            <&str>::from(run.status),
            company.repositories[run.repository],
            company.teams[team_of(run.repository)],
            launcher,
            kind,
            run.agent,
            place as i64 * MICROS_APART,
        ])?;
    }
    let actor = "json_object('kind', p.kind, 'id', p.launcher)";
    let run = format!(
        "id = p.id, request_id = p.request, is_latest = p.is_latest, status = p.status,
         repo_id = p.repo, team_id = p.team, launcher = p.launcher, agent = CAST(p.agent AS BLOB),
         created_at = created_at - p.age - 1, ended_at = ended_at - p.age,
         spec = json_set(spec, '$.repoId', p.repo, '$.teamId', p.team,
            '$.launchedBy', {actor})"
    );
    let entry = format!(
        "id = CAST(p.id AS BLOB), at = at - p.age, actor = CAST(p.launcher AS BLOB),
         target = CAST(p.id AS BLOB), entry = json_set(entry, '$.target', p.id, '$.actor', {actor})"
    );
    db.execute_batch(
        "DELETE FROM events; DELETE FROM reservations; DELETE FROM change_parts;
         PRAGMA defer_foreign_keys = ON",
    )?;
    multiply(&db, "runs", "TRUE", &run)?;
    multiply(&db, "results", "TRUE", "run_id = p.id")?;
    multiply(&db, "accounts", "TRUE", "run_id = p.id")?;
    multiply(&db, "audit", "action = CAST('run.launch' AS BLOB)", &entry)?;
    Ok(db.execute_batch(
        "INSERT INTO months SELECT month, organization_id, p.team, p.launcher, p.repo, model,
            SUM(input_tokens), SUM(output_tokens), SUM(cache_read_tokens), SUM(cache_write_tokens),
            SUM(cost)
         FROM months, plan p GROUP BY p.launcher, p.repo;
         DELETE FROM months WHERE repo_id NOT IN (SELECT repo FROM plan);
         COMMIT; PRAGMA wal_checkpoint(TRUNCATE)",
    )?)
}

/// Replaces the one row of `table` that is `chosen` by a copy for each run, with `changes`.
fn multiply(db: &Connection, table: &str, chosen: &str, changes: &str) -> Result<()> {
    Ok(db.execute_batch(&format!(
        "CREATE TEMP TABLE copies AS SELECT one.* FROM (SELECT * FROM {table} WHERE {chosen}) one, plan;
         UPDATE copies SET {changes} FROM plan p WHERE p.n = copies.rowid;
         DELETE FROM {table} WHERE {chosen};
         INSERT INTO {table} SELECT * FROM copies;
         DROP TABLE copies"
    ))?)
}
