//! New runs, and their admission. Both take one lock, so that no limit can be raced.

use jiff::{SignedDuration, Timestamp};
use lockwork_core::{
    Actor, AuditEntry, Code, Error, RequestId, Result, RunId, RunSpec, RunStatus, TeamId,
};

use crate::db::{Connection, Durability, Lock, Value};
use crate::{Callback, Errand, Store, audit, callbacks, changes, errands};

/// Which limit a run waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Lane {
    /// The machine's.
    Local,
    /// The platform's and the team's.
    Server,
    Free,
}

pub struct NewRun {
    pub id: RunId,
    pub request: RequestId,
    pub title: String,
    pub spec: RunSpec,
    pub lane: Lane,
    /// The record of the working tree that it starts from.
    pub dirty: Option<Vec<u8>>,
    /// A second run with the same key is refused.
    pub once: Option<String>,
    pub audit: Option<AuditEntry>,
    pub callback: Option<Callback>,
    pub errand: Option<Errand>,
}

/// A run that has not ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standing {
    pub run: RunId,
    pub lane: Lane,
    pub team: TeamId,
    /// The id of who launched it.
    pub launcher: String,
    pub is_admitted: bool,
    /// When a run of its team was last admitted.
    pub team_served_at: Option<Timestamp>,
}

impl NewRun {
    /// The first of its request, which waits for no limit.
    pub fn new(id: RunId, title: &str, spec: RunSpec) -> Self {
        let (request, title) = (RequestId::random(), title.to_owned());
        Self {
            id,
            request,
            title,
            spec,
            lane: Lane::Free,
            dirty: None,
            once: None,
            audit: None,
            callback: None,
            errand: None,
        }
    }
}

impl Store {
    /// Records a queued run, unless `decide` fails. That gets the queue, which ends in the new run,
    /// and how many others a service principal launched in 24 hours. It returns whom to admit.
    pub async fn create_run(
        &self,
        new: NewRun,
        decide: impl FnOnce(&[Standing], u64) -> Result<Vec<RunId>> + Send + 'static,
    ) -> Result<()> {
        let create = move |db: &mut dyn Connection| {
            let recent = launched_in_a_day(db, new.spec.tenancy.launched_by)?;
            insert(db, &new)?;
            let queue = standings(db)?;
            admit(db, &decide(&queue, recent)?, &queue)
        };
        self.db.write(Lock::Queue, Durability::Lazy, create).await
    }

    /// [`Self::create_run`] checks again, under its lock.
    pub async fn require_unused(&self, key: String) -> Result<()> {
        self.db.read(move |db| require_unused(db, &key)).await
    }

    /// Oldest first.
    pub async fn queue(&self) -> Result<Vec<Standing>> {
        self.db.read(standings).await
    }

    /// Admits the runs that `decide` picks from the queue, and returns the queue after that.
    pub async fn admit(
        &self,
        decide: impl FnOnce(&[Standing]) -> Vec<RunId> + Send + 'static,
    ) -> Result<Vec<Standing>> {
        let write = move |db: &mut dyn Connection| {
            let queue = standings(db)?;
            admit(db, &decide(&queue), &queue).and_then(|()| standings(db))
        };
        self.db.write(Lock::Queue, Durability::Lazy, write).await
    }

    pub async fn is_admitted(&self, run: RunId) -> Result<bool> {
        self.matches("SELECT id FROM runs WHERE id = ?1 AND admitted_at IS NOT NULL", run).await
    }

    /// Whether it is a server's run that has not begun, which any server can take up.
    pub async fn is_adoptable(&self, run: RunId) -> Result<bool> {
        let sql = "SELECT id FROM runs
            WHERE id = ?1 AND lane = 'server' AND epoch = 0 AND cancel_asked_at IS NULL";
        self.matches(sql, run).await
    }
}

fn require_unused(db: &mut dyn Connection, key: &str) -> Result<()> {
    let sql = "SELECT run_id FROM launch_keys WHERE name = ?1";
    let Some(run) = db.first(sql, &[key.as_bytes().into()], |row| row.parsed::<RunId>())? else {
        return Ok(());
    };
    let message = format!("that Idempotency-Key has started run {run} already");
    Err(Error::new(Code::RunConflict, message, "follow that run, or use a new key"))
}

fn insert(db: &mut dyn Connection, new: &NewRun) -> Result<()> {
    new.once.iter().try_for_each(|key| require_unused(db, key))?;
    let (tenancy, agent) = (new.spec.tenancy, new.spec.agent_key());
    let created_at = unused_moment(db)?;
    db.execute("UPDATE runs SET is_latest = 0 WHERE request_id = ?1", &[new.request.into()])?;
    db.execute(
        "INSERT INTO runs (id, request_id, status, epoch, created_at, is_latest, lane,
            organization_id, team_id, repo_id, launcher, agent, title, spec)
         VALUES (?1, ?2, ?3, 0, ?4, 1, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)",
        &[
            new.id.into(),
            new.request.into(),
            RunStatus::Queued.into(),
            created_at.into(),
            Value::Text(<&str>::from(new.lane).into()),
            tenancy.organization_id.into(),
            tenancy.team_id.into(),
            tenancy.repo_id.map_or(Value::Text("".into()), Value::from),
            tenancy.launched_by.into(),
            agent.as_bytes().into(),
            new.title.as_bytes().into(),
            Value::json(&new.spec)?,
        ],
    )?;
    if let Some(key) = &new.once {
        let sql = "INSERT INTO launch_keys (name, run_id) VALUES (?1, ?2)";
        db.execute(sql, &[key.as_bytes().into(), new.id.into()])?;
    }
    new.dirty.iter().try_for_each(|record| changes::keep_dirty(db, new.id, record))?;
    new.callback.iter().try_for_each(|callback| callbacks::register(db, new.id, callback))?;
    errands::register(db, new)?;
    new.audit.iter().try_for_each(|entry| audit::add(db, None, entry))
}

/// A clock may be coarse, or have been set back.
fn unused_moment(db: &mut dyn Connection) -> Result<Timestamp> {
    let (sql, mut moment) = ("SELECT id FROM runs WHERE created_at = ?1", Timestamp::now());
    while db.first(sql, &[moment.into()], |_| Ok(()))?.is_some() {
        moment += SignedDuration::from_micros(1);
    }
    Ok(moment)
}

fn launched_in_a_day(db: &mut dyn Connection, actor: Actor) -> Result<u64> {
    let Actor::ServicePrincipal(_) = actor else { return Ok(0) };
    let since = Timestamp::now() - SignedDuration::from_hours(24);
    let sql = "SELECT COUNT(*) FROM runs WHERE launcher = ?1 AND created_at > ?2";
    Ok(db.first(sql, &[actor.into(), since.into()], |row| row.count())?.unwrap_or(0))
}

fn standings(db: &mut dyn Connection) -> Result<Vec<Standing>> {
    db.all(
        "SELECT r.id, r.lane, r.team_id, r.launcher, r.admitted_at, t.served_at
         FROM runs r LEFT JOIN turns t ON t.team_id = r.team_id
         WHERE r.ended_at IS NULL ORDER BY r.created_at",
        &[],
        |row| {
            Ok(Standing {
                run: row.parsed()?,
                lane: row.parsed()?,
                team: row.parsed()?,
                launcher: row.parsed()?,
                is_admitted: row.nullable(|row| row.time())?.is_some(),
                team_served_at: row.nullable(|row| row.time())?,
            })
        },
    )
}

fn admit(db: &mut dyn Connection, runs: &[RunId], queue: &[Standing]) -> Result<()> {
    for standing in runs.iter().filter_map(|run| queue.iter().find(|it| it.run == *run)) {
        let now = Timestamp::now();
        db.execute(
            "UPDATE runs SET admitted_at = ?2 WHERE id = ?1",
            &[standing.run.into(), now.into()],
        )?;
        if standing.lane == Lane::Server {
            db.execute(
                "INSERT INTO turns (team_id, served_at) VALUES (?1, ?2)
                 ON CONFLICT (team_id) DO UPDATE SET served_at = ?2",
                &[standing.team.into(), now.into()],
            )?;
        }
    }
    Ok(())
}
