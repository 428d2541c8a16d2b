//! Checkouts are reused, because putting one back costs far less than writing one.
//!
//! Each has a lock, held while any process can write it, and a claim, which names the run whose
//! change it holds until that change is kept elsewhere.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use lockwork_core::{Code, Context, Result, RunId};

use crate::checkout::{CLAIM, Checkout, Claim, Occupant};
use crate::mirror::Mirror;
use crate::origin::Base;
use crate::start::Start;

pub(crate) const LOCK: &str = "lock";

/// Its calls block.
#[derive(Clone)]
pub struct Pool {
    pub(crate) folder: PathBuf,
    pub(crate) mirrors: PathBuf,
    pub(crate) set_ups: PathBuf,
    occupant: Occupant,
}

impl Pool {
    pub fn new(folder: PathBuf, mirrors: PathBuf, set_ups: PathBuf, occupant: Occupant) -> Self {
        Self { folder, mirrors, set_ups, occupant }
    }

    /// A checkout that holds `base` and then `start`, claimed by `run`.
    pub fn acquire(
        &self,
        mirror: &Mirror,
        base: &Base,
        start: &Start,
        run: RunId,
    ) -> Result<Checkout> {
        let mut checkout = self.borrow(mirror, base, start)?;
        checkout.claim_for(run).context(Code::WorkspaceFailed, "claim the checkout")?;
        Ok(checkout)
    }

    /// As [`acquire`](Self::acquire), for work whose files nobody wants back.
    pub fn borrow(&self, mirror: &Mirror, base: &Base, start: &Start) -> Result<Checkout> {
        self.prepare(mirror, base, start).context(Code::WorkspaceFailed, "check out the repository")
    }

    pub(crate) fn prepare(
        &self,
        mirror: &Mirror,
        base: &Base,
        start: &Start,
    ) -> io::Result<Checkout> {
        // Changing a checkout's set-up costs far more than keeping another checkout.
        let family = start.set_up.as_ref().map(|set_up| format!("{}-", set_up.family));
        let (folder, lock) = self.lock_free(mirror, &family.unwrap_or_default())?;
        Checkout::prepare(folder, lock, mirror.clone(), base, start, self.occupant)
    }

    /// The checkout of a run whose owner died, once the last process of its sandbox has too.
    pub fn reclaim(&self, run: RunId) -> Result<Option<Checkout>> {
        let mut claims = children(&self.folder)
            .flat_map(|repository| children(&repository))
            .filter_map(|folder| Some((Claim::read(&folder)?, folder)));
        let Some((claim, folder)) = claims.find(|(claim, _)| claim.run == run.to_string()) else {
            return Ok(None);
        };
        let checkout = lock_file(&folder).and_then(|lock| {
            lock.lock()?;
            Checkout::resume(folder, lock, &self.mirrors, claim, self.occupant)
        });
        checkout.map(Some).context(Code::WorkspaceFailed, "open the checkout of a run that died")
    }

    fn lock_free(&self, mirror: &Mirror, prefix: &str) -> io::Result<(PathBuf, File)> {
        let repository = self.folder.join(mirror.name());
        let mut number = 0_u64;
        loop {
            number += 1;
            let folder = repository.join(format!("{prefix}{number}"));
            // Most that are in use are claimed, and that takes one look.
            if folder.join(CLAIM).exists() {
                continue;
            }
            fs::create_dir_all(&folder)?;
            let lock = lock_file(&folder)?;
            match lock.try_lock() {
                Ok(()) if Claim::is_absent(&folder) => return Ok((folder, lock)),
                Ok(()) | Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }
}

pub(crate) fn lock_file(folder: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(folder.join(LOCK))
}

pub(crate) fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
