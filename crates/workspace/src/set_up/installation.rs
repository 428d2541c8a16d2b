//! Running set-up once, and moving what it made into the cache.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bstr::BStr;
use lockwork_core::{Code, Context, RepoPath, Result};

use super::listing::Listing;
use super::{FILES, LISTING, Layer, Outcome, RECORD, Record, SetUp, Slot, Sources};
use crate::cache;
use crate::checkout::{Checkout, HOME, TREE};
use crate::place::folder_for;
use crate::root::{Root, grant_owner, split};
use crate::stamp::{NANOS_PER_SECOND, Taken};
use crate::start::Start;

/// A checkout of the base and nothing else, with an empty home.
pub struct Installation {
    checkout: Checkout,
    set_up: SetUp,
    _installing: File,
}

impl Installation {
    pub(super) fn begin(
        slot: &Slot,
        folder: PathBuf,
        in_use: File,
        installing: File,
    ) -> io::Result<Self> {
        fs::create_dir(folder.join(FILES))?;
        let now = Taken::save(&folder.join(LISTING), &Listing::empty())?.at;
        let tree = slot.mirror.objects()?.reader().tree_of(slot.base.commit)?;
        // Earlier, so that nothing which set-up builds is as old as its source.
        let sources = Sources { tree, mtime: now - NANOS_PER_SECOND };
        let record = Record { sources, ended: slot.asked, outcome: Outcome::default() };
        let set_up = SetUp { folder, family: slot.family.clone(), record, in_use: in_use.into() };
        let start = Start { set_up: Some(set_up.clone()), ..Start::default() };
        let checkout = slot.pool.prepare(&slot.mirror, &slot.base, &start)?;
        Ok(Self { checkout, set_up, _installing: installing })
    }

    pub fn checkout(&self) -> &Checkout {
        &self.checkout
    }

    /// Removes all that was made so far. No process of its sandbox may live.
    pub fn wipe(&mut self) -> Result<()> {
        self.checkout.reuse().context(Code::WorkspaceFailed, "remove what set-up made")
    }

    /// No process of its sandbox may live. Also returns the tracked files that set-up changed,
    /// which runs get as they are in the base.
    pub fn finish(mut self, outcome: Outcome) -> Result<(SetUp, Vec<RepoPath>)> {
        let undone = self.keep(outcome).context(Code::WorkspaceFailed, "keep what set-up made")?;
        self.set_up.make_durable();
        Ok((self.set_up, undone))
    }

    /// No process of its sandbox may live.
    pub fn abandon(self) {
        self.checkout.give_back();
    }

    fn keep(&mut self, outcome: Outcome) -> io::Result<Vec<RepoPath>> {
        let (folder, checkout) = (&self.set_up.folder, self.checkout.folder());
        // So the next run writes the checkout afresh: a tracked file may be a hard link to one of
        // the cache's.
        Layer::forget(checkout)?;
        let (tree, files) = (Root::open(&self.checkout.tree())?, folder.join(FILES));
        let (made, undone) = self.checkout.made_and_altered()?;
        fs::create_dir(files.join(TREE))?;
        let kept = Root::open(&files.join(TREE))?;
        // That of a submodule points into a `.git` that is not kept.
        for path in made.iter().filter(|path| split(path).1 != ".git") {
            transfer(&tree, &kept, path.as_ref())?;
        }
        transfer(&Root::open(checkout)?, &Root::open(&files)?, HOME.into())?;

        let listing = Listing::of(&Root::open(&files)?)?;
        check_room(folder, listing.bytes)?;
        cache::note_size(folder, listing.bytes)?;
        Taken::save(&folder.join(LISTING), &listing)?;
        let record = &mut self.set_up.record;
        (record.ended, record.outcome) = (SystemTime::now(), outcome);
        Taken::save(&folder.join(RECORD), record)?;
        Ok(undone)
    }
}

fn transfer(from: &Root, to: &Root, path: &BStr) -> io::Result<()> {
    let (above, name) = split(path);
    // Moving takes the right to write the folder above, and a folder that moves.
    for folder in [above, path] {
        from.folder(folder)?.map(grant_owner).transpose()?;
    }
    let Some(above) = from.folder(above)? else { return Ok(()) };
    Ok(rustix::fs::renameat(above, &**name, folder_for(to, path, None)?, &**name)?)
}

/// A copy fills the holes of a sparse file, which the sandbox's limit did not count.
fn check_room(folder: &Path, bytes: u64) -> io::Result<()> {
    let disk = rustix::fs::statvfs(folder)?;
    let is_short = disk.f_blocks > 0 && bytes > disk.f_bavail.saturating_mul(disk.f_frsize);
    if is_short { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
}
