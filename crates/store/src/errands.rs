//! What was asked on a forge, what came of it, and the answers that are still owed.
//!
//! Hearing something and starting its run are one write, so neither a crash nor a second server
//! can lose it or start it twice.

use std::collections::{BTreeSet, HashSet};

use jiff::{SignedDuration, Timestamp};
use lockwork_core::{Code, Deliver, Error, Result, Run, RunId};
use serde::{Deserialize, Serialize};

use crate::db::{Connection, Durability, Lock, Value};
use crate::{NewRun, Store, Topic, lookup};

/// Whoever takes an answer has this long to give it.
pub const ANSWER_LEASE: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Errand {
    pub topic: Topic,
    /// What asked for it. Each is heard only once.
    pub heard: Vec<String>,
    /// The remarks that its agent was shown.
    pub quoted: Vec<String>,
    /// The answer, where there is no run.
    pub notice: Option<String>,
}

impl Errand {
    pub fn new(topic: Topic, heard: Vec<String>) -> Self {
        Self { topic, heard, quoted: Vec::new(), notice: None }
    }
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub heard: HashSet<String>,
    /// Oldest first, each with the remarks that it was shown, and without its diff.
    pub runs: Vec<(Run, Vec<String>)>,
}

/// The right to answer an errand, for a minute.
#[derive(Debug)]
pub struct Owed {
    /// Its run's, if it has one.
    pub id: RunId,
    pub notice: Option<String>,
}

impl Store {
    pub async fn history(&self, topic: &Topic) -> Result<History> {
        let key = topic.key();
        let read = move |db: &mut dyn Connection| {
            let key = [key.as_bytes().into()];
            // First, so that nothing counts as heard without the run that it started.
            let heard =
                db.all("SELECT item FROM heard WHERE topic = ?1", &key, |it| it.string())?;
            let errands = db.all(
                "SELECT run_id, body FROM errands WHERE topic = ?1 AND run_id IS NOT NULL
                 ORDER BY created_at",
                &key,
                |row| Ok((row.parsed()?, row.json::<Errand>()?.quoted)),
            )?;
            let runs = errands.into_iter();
            let runs = runs.map(|(run, quoted)| Ok((lookup::without_diff(db, run)?, quoted)));
            Ok(History { heard: heard.into_iter().collect(), runs: runs.collect::<Result<_>>()? })
        };
        self.db.read(read).await
    }

    /// For what starts no run. It fails with `RUN_CONFLICT` if any of it has been heard.
    pub async fn hear(&self, errand: Errand) -> Result<()> {
        let write = move |db: &mut dyn Connection| {
            hear(db, &errand)?;
            errand.notice.iter().try_for_each(|_| insert(db, None, &errand))
        };
        self.db.write(Lock::Forge, Durability::Lazy, write).await
    }

    pub async fn topics_to_answer(&self, now: Timestamp) -> Result<Vec<Topic>> {
        let sql = "SELECT e.body FROM errands e LEFT JOIN runs r ON r.id = e.run_id
            WHERE e.answer_at <= ?1 AND (e.run_id IS NULL OR r.ended_at IS NOT NULL)";
        let read = move |db: &mut dyn Connection| {
            db.all(sql, &[now.into()], |row| Ok(row.json::<Errand>()?.topic))
        };
        self.db.read(read).await
    }

    /// Oldest first.
    pub async fn take_answers(&self, topic: &Topic, now: Timestamp) -> Result<Vec<Owed>> {
        let key = topic.key();
        let write = move |db: &mut dyn Connection| {
            let owed = db.all(
                "SELECT e.id, e.body FROM errands e LEFT JOIN runs r ON r.id = e.run_id
                 WHERE e.topic = ?1 AND e.answer_at <= ?2
                    AND (e.run_id IS NULL OR r.ended_at IS NOT NULL)
                 ORDER BY e.created_at",
                &[key.as_bytes().into(), now.into()],
                |row| Ok(Owed { id: row.parsed()?, notice: row.json::<Errand>()?.notice }),
            )?;
            for Owed { id, .. } in &owed {
                let sql = "UPDATE errands SET answer_at = ?2 WHERE id = ?1";
                db.execute(sql, &[(*id).into(), (now + ANSWER_LEASE).into()])?;
            }
            Ok(owed)
        };
        self.db.write(Lock::Forge, Durability::Lazy, write).await
    }

    pub async fn mark_answered(&self, Owed { id, .. }: Owed) -> Result<()> {
        let sql = "UPDATE errands SET answer_at = NULL WHERE id = ?1";
        self.db.write(Lock::Forge, Durability::Lazy, move |db| db.execute(sql, &[id.into()])).await
    }
}

/// For the write that makes a run. One that takes an errand's work to the forge is answered there too.
pub(crate) fn register(db: &mut dyn Connection, new: &NewRun) -> Result<()> {
    let (run, spec) = (new.id, &new.spec);
    let Some(errand) = &new.errand else {
        let parent = spec.parent().filter(|_| spec.deliver == Deliver::DraftPr);
        let Some(parent) = parent else { return Ok(()) };
        let sql = "SELECT body FROM errands WHERE id = ?1";
        let inherited = db.first(sql, &[parent.into()], |row| row.json::<Errand>())?;
        return inherited.iter().try_for_each(|errand| insert(db, Some(run), errand));
    };
    db.lock(Lock::Forge)?;
    let sql = "SELECT e.id FROM errands e JOIN runs r ON r.id = e.run_id
        WHERE e.topic = ?1 AND r.ended_at IS NULL";
    if db.first(sql, &[errand.topic.key().as_bytes().into()], |_| Ok(()))?.is_some() {
        return Err(taken());
    }
    hear(db, errand)?;
    insert(db, Some(run), errand)
}

fn hear(db: &mut dyn Connection, errand: &Errand) -> Result<()> {
    let key = errand.topic.key();
    // Two checks may have one name, and must not be taken for a second server.
    BTreeSet::from_iter(&errand.heard).into_iter().try_for_each(|item| {
        let added = db.first(
            "INSERT INTO heard (topic, item) VALUES (?1, ?2) ON CONFLICT DO NOTHING RETURNING item",
            &[key.as_bytes().into(), item.as_bytes().into()],
            |_| Ok(()),
        );
        added?.ok_or_else(taken)
    })
}

fn insert(db: &mut dyn Connection, run: Option<RunId>, errand: &Errand) -> Result<()> {
    db.execute(
        "INSERT INTO errands (id, topic, run_id, created_at, answer_at, body)
         VALUES (?1, ?2, (SELECT id FROM runs WHERE id = ?1), ?3, 0, ?4)",
        &[
            run.unwrap_or_else(RunId::random).into(),
            errand.topic.key().as_bytes().into(),
            Timestamp::now().into(),
            Value::json(errand)?,
        ],
    )
}

fn taken() -> Error {
    Error::new(Code::RunConflict, "that is being dealt with already", "wait for its answer")
}
