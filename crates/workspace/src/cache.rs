//! Keeps mirrors, set-ups and checkouts under one size. Each notes its own size when it changes, so
//! that a look at all of them walks none.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::checkout::{CLAIM, Claim};
use crate::pool::{LOCK, Pool, children, lock_file};
use crate::remove::remove;
use crate::set_up;

const SIZE: &str = "size";

pub(crate) fn note_size(folder: &Path, bytes: u64) -> io::Result<()> {
    // Not written over: truncating a file makes ext4 wait for the disk.
    fs::remove_file(folder.join(SIZE)).ok();
    fs::write(folder.join(SIZE), bytes.to_string())
}

pub(crate) fn note_use(lock: &File) -> io::Result<()> {
    lock.set_modified(SystemTime::now())
}

/// Only for folders that no sandbox can write.
pub(crate) fn measure(path: &Path) -> u64 {
    let Ok(found) = path.symlink_metadata() else { return 0 };
    let below = found.is_dir().then(|| children(path).map(|child| measure(&child)).sum());
    found.blocks() * 512 + below.unwrap_or(0)
}

struct Cached {
    folder: PathBuf,
    bytes: u64,
    used: SystemTime,
}

impl Cached {
    /// `None` if it was emptied before.
    fn at(folder: PathBuf) -> Option<Self> {
        let bytes = match fs::read_to_string(folder.join(SIZE)) {
            Ok(size) => size.parse().unwrap_or(0),
            // Its maker is at work, or was killed.
            Err(_) => children(&folder).nth(1).map(|_| 0)?,
        };
        Some(Self { bytes, used: modified(&folder.join(LOCK))?, folder })
    }
}

impl Pool {
    pub fn cached_bytes(&self) -> u64 {
        self.cached().map(|cached| cached.bytes).sum()
    }

    /// Empties what has lain unused for `max_age`, and then the least recently used until the rest
    /// fits `max_bytes`. What is in use stays, and so does a change that could not be stored,
    /// until it has that age.
    pub fn tidy(&self, max_bytes: u64, max_age: Duration) -> io::Result<()> {
        let is_old = |time: SystemTime| time.elapsed().is_ok_and(|age| age > max_age);
        let mut cached: Vec<Cached> = self.cached().collect();
        cached.sort_by_key(|cached| cached.used);
        let mut total: u64 = cached.iter().map(|cached| cached.bytes).sum();
        for Cached { folder, bytes, used } in cached {
            if total <= max_bytes && !is_old(used) {
                continue;
            }
            let lock = lock_file(&folder)?;
            if lock.try_lock().is_err() || self.holds_work(&folder, is_old) {
                continue;
            }
            empty(&folder)?;
            total -= bytes;
        }
        Ok(())
    }

    fn holds_work(&self, folder: &Path, is_old: impl Fn(SystemTime) -> bool) -> bool {
        if !folder.starts_with(&self.mirrors) {
            return modified(&folder.join(CLAIM)).is_some_and(|claimed| !is_old(claimed));
        }
        let claims = self.cached_checkouts().filter_map(|checkout| Claim::read(&checkout.folder));
        let needed: HashSet<PathBuf> =
            claims.map(|claim| self.mirrors.join(claim.mirror)).collect();
        needed.contains(folder)
    }

    fn cached_checkouts(&self) -> impl Iterator<Item = Cached> {
        children(&self.folder).flat_map(|repository| children(&repository)).filter_map(Cached::at)
    }

    fn cached(&self) -> impl Iterator<Item = Cached> {
        let others = children(&self.set_ups).chain(children(&self.mirrors));
        self.cached_checkouts().chain(others.filter_map(Cached::at))
    }
}

/// The lock stays, because another process may be waiting on it.
pub(crate) fn empty(folder: &Path) -> io::Result<()> {
    let fd = File::open(folder)?;
    // First what vouches for the rest, so that half a removal is not taken for a whole.
    for name in ["refs", "HEAD", set_up::RECORD] {
        remove(&fd, name.as_bytes())?;
    }
    let names = children(folder).filter_map(|child| Some(child.file_name()?.to_owned()));
    names.filter(|name| name != LOCK).try_for_each(|name| remove(&fd, name.as_bytes()))
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|found| found.modified()).ok()
}
