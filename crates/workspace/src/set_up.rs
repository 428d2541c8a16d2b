//! The cache of what set-up made. Only an [`Installation`] writes it, in a checkout that no agent
//! has touched. Runs get copies.

mod inputs;
mod installation;
mod layer;
mod listing;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use gix::ObjectId;
use lockwork_core::{Code, Context, Result, Verified};
use serde::{Deserialize, Serialize};

pub use self::inputs::Recipe;
pub use self::installation::Installation;
pub(crate) use self::layer::{Layer, Standing};
use crate::cache;
use crate::mirror::Mirror;
use crate::origin::Base;
use crate::pool::{Pool, lock_file};
use crate::stamp::Taken;

/// Written last, so that it vouches for the rest.
pub(crate) const RECORD: &str = "record-1";
const LISTING: &str = "listing-1";
const FILES: &str = "files";
/// Says that the files have reached the disk, and so outlast a restart.
const DURABLE: &str = "durable";

/// One result of set-up. It is not removed to make room while a handle on it lives.
#[derive(Clone)]
pub struct SetUp {
    folder: PathBuf,
    /// Shared by the results of one recipe on one branch, which take turns in the same checkouts.
    pub(crate) family: String,
    record: Record,
    pub(crate) in_use: Arc<File>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    sources: Sources,
    ended: SystemTime,
    outcome: Outcome,
}

/// The tracked files as set-up saw them. Wherever one is written again it gets the same time, and
/// any other version a later one, so that a build redoes exactly what has changed.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Sources {
    pub tree: ObjectId,
    pub mtime: i64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// Those that set-up reached.
    pub hosts: Vec<String>,
    /// With any, the result serves only the runs that waited for it.
    pub failures: Vec<Verified>,
    /// The network rules, if they denied it something. It then serves only runs that have the same.
    pub denied_by: Option<String>,
}

/// Where the cache has, or will have, the result of one recipe on one set of lock files.
#[derive(Clone)]
pub struct Slot {
    pool: Pool,
    mirror: Mirror,
    base: Base,
    family: String,
    key: String,
    rules: String,
    asked: SystemTime,
}

pub enum Found {
    Cached(SetUp),
    /// Whoever else asks is told to wait until this is finished or dropped.
    Vacant(Box<Installation>),
    /// Another run is installing.
    Busy,
}

impl Pool {
    pub fn set_up_slot(
        &self,
        mirror: &Mirror,
        base: &Base,
        recipe: &Recipe,
        rules: String,
    ) -> Result<Slot> {
        let (family, key) =
            recipe.names(mirror, base).context(Code::WorkspaceFailed, "read the lock files")?;
        let (pool, mirror, base) = (self.clone(), mirror.clone(), base.clone());
        Ok(Slot { pool, mirror, base, family, key, rules, asked: SystemTime::now() })
    }
}

impl Slot {
    pub fn look(&self) -> Result<Found> {
        self.try_look().context(Code::WorkspaceFailed, "open the set-up cache")
    }

    fn is_served_by(&self, Record { outcome, ended, .. }: &Record) -> bool {
        (outcome.failures.is_empty() || *ended >= self.asked)
            && outcome.denied_by.as_ref().is_none_or(|rules| *rules == self.rules)
    }

    fn try_look(&self) -> io::Result<Found> {
        let mut number = 0_u64;
        let mut installing = None;
        loop {
            let name = format!("{}-{}-{number}", self.mirror.name(), self.key);
            let folder = self.pool.set_ups.join(name);
            fs::create_dir_all(&folder)?;
            let in_use = lock_file(&folder)?;
            in_use.lock_shared()?;
            if let Some(record) = Record::load(&folder).filter(|it| self.is_served_by(it)) {
                let family = self.family.clone();
                return Ok(Found::Cached(SetUp { folder, family, record, in_use: in_use.into() }));
            }
            let Some(held) = installing.take() else {
                let lock = File::create(inputs::notes(&self.mirror).join(&self.key))?;
                match lock.try_lock() {
                    // Once more, since its last holder may have finished meanwhile.
                    Ok(()) => installing = Some(lock),
                    Err(TryLockError::WouldBlock) => return Ok(Found::Busy),
                    Err(TryLockError::Error(error)) => return Err(error),
                }
                continue;
            };
            // Runs may still be using a result that does not serve this one.
            if !folder.join(RECORD).exists() || in_use.try_lock().is_ok() {
                in_use.lock_shared()?;
                cache::empty(&folder)?;
                let installation = Installation::begin(self, folder, in_use, held)?;
                return Ok(Found::Vacant(installation.into()));
            }
            (installing, number) = (Some(held), number + 1);
        }
    }
}

impl Record {
    fn load(folder: &Path) -> Option<Self> {
        let (taken, record) = Taken::load(&folder.join(RECORD))?;
        (folder.join(DURABLE).exists() || taken.is_from_this_boot()).then_some(record)
    }
}

impl SetUp {
    pub fn outcome(&self) -> &Outcome {
        &self.record.outcome
    }

    pub(crate) fn sources(&self) -> Sources {
        self.record.sources
    }

    /// No run waits for this. If the machine stops first, set-up runs again.
    fn make_durable(&self) {
        let (marker, in_use) = (self.folder.join(DURABLE), self.in_use.clone());
        let sync = move || {
            rustix::fs::syncfs(&*in_use)?;
            File::create(marker)
        };
        drop(std::thread::Builder::new().spawn(sync));
    }

    /// For when its files turn out to be damaged. The next run installs anew.
    fn discredit(&self) {
        fs::remove_file(self.folder.join(RECORD)).ok();
    }
}
