//! A checkout's copy of what set-up made. It lies under the tracked files: where both have a path,
//! the tracked one stands.

mod restore;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use bstr::{BStr, BString};
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

use self::restore::Restore;
use super::listing::{Folder, Listing};
use super::{FILES, LISTING, SetUp, Sources};
use crate::checkout::TREE;
use crate::manifest::Manifest;
use crate::remove::remove;
use crate::root::{Root, is_folder, join, split};
use crate::stamp::{Stamp, Taken};

const FILE_NAME: &str = "layer-1";

#[derive(Serialize, Deserialize)]
pub(crate) struct Layer {
    #[serde(skip)]
    taken: Taken,
    /// With `sources`, it tells one result from every other.
    pristine: OsString,
    sources: Sources,
    listing: Listing,
}

/// What an untracked path is to a change.
#[derive(PartialEq, Eq)]
pub(crate) enum Standing {
    /// As set-up made it, or a folder that only tools write.
    SetUps,
    /// Set-up made it, and the agent may have put work of its own there.
    Shared,
    Agents,
}

impl Layer {
    /// With none of its files in place yet.
    pub fn new(set_up: &SetUp) -> io::Result<Self> {
        let Some((_, listing)) = Taken::load(&set_up.folder.join(LISTING)) else {
            return Err(damaged(set_up));
        };
        let pristine = set_up.folder.join(FILES).into();
        Ok(Self { taken: Taken::default(), pristine, sources: set_up.sources(), listing })
    }

    pub fn load(checkout: &Path) -> Option<Self> {
        Taken::load(&checkout.join(FILE_NAME)).map(|(taken, layer)| Self { taken, ..layer })
    }

    pub fn forget(checkout: &Path) -> io::Result<()> {
        remove(File::open(checkout)?, FILE_NAME.as_bytes())
    }

    pub fn is_of(&self, set_up: &SetUp) -> bool {
        self.pristine == set_up.folder.join(FILES) && self.sources == set_up.sources()
    }

    pub fn disk_bytes(&self) -> u64 {
        self.listing.bytes
    }

    /// Makes the home, and the tree's untracked files, what set-up left. The tracked ones must be
    /// in place, and no process of a sandbox may live.
    pub fn restore(
        &mut self,
        set_up: &SetUp,
        checkout: &Path,
        tracked: &Manifest,
        owner: Option<(u32, u32)>,
    ) -> io::Result<()> {
        let folder = File::open(checkout)?;
        let pristine = Root::open(self.pristine.as_ref()).map_err(|_| damaged(set_up))?;
        let restore = Restore::new(&pristine, tracked, self.taken.proof(&folder)?, owner);
        match restore.all(&folder, &mut self.listing) {
            Ok(false) => {}
            Ok(true) => self.taken = Taken::save(&checkout.join(FILE_NAME), self)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(damaged(set_up)),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub fn holds(&self, path: &[u8]) -> bool {
        let (folder, name) = split(path);
        self.listing.tree.below(folder).is_some_and(|folder| folder.holds(name))
    }

    /// Its paths in the tree that lie in tracked folders.
    pub fn tops(&self, tracked: &Manifest) -> Vec<BString> {
        let mut tops = Vec::new();
        let mut pending: Vec<(BString, &Folder)> = vec![(BString::default(), &self.listing.tree)];
        while let Some((above, folder)) = pending.pop() {
            tops.extend(folder.files.iter().map(|file| join(&above, &file.name)));
            for inner in &folder.folders {
                match join(&above, &inner.own.name) {
                    path if tracked.folders.contains_key(&path) => pending.push((path, inner)),
                    path => tops.push(path),
                }
            }
        }
        tops.retain(|path| tracked.entry(path).is_none());
        tops
    }

    /// `stat` is of what is at `path` in `tree` now.
    pub fn standing(&self, tree: &Root, path: &BStr, stat: &Stat) -> io::Result<Standing> {
        let (above, name) = split(path);
        let Some(above) = self.listing.tree.below(above) else { return Ok(Standing::Agents) };
        if is_folder(stat) {
            return Ok(match above.folder(name) {
                Some(folder) if folder.belongs_to_tools() => Standing::SetUps,
                Some(_) => Standing::Shared,
                None => Standing::Agents,
            });
        }
        let Some(file) = above.file(name) else { return Ok(Standing::Agents) };
        // The cache may be gone by the time that a dead run is recovered.
        let is_as_made = file.stamp == Some(Stamp::from(stat))
            || match Root::open(&Path::new(&self.pristine).join(TREE)) {
                Ok(pristine) => have_same(tree, &pristine, path)?,
                Err(_) => false,
            };
        Ok(if is_as_made { Standing::SetUps } else { Standing::Agents })
    }
}

fn damaged(set_up: &SetUp) -> io::Error {
    set_up.discredit();
    io::Error::other("files of the cached set-up are missing, so the next run installs anew")
}

fn have_same(one: &Root, other: &Root, path: &BStr) -> io::Result<bool> {
    match (one.file(path)?, other.file(path)?) {
        (Some(one), Some(other)) => have_same_bytes(one, other),
        _ => Ok(one.link(path)?.is_some_and(|target| other.link(path).ok() == Some(Some(target)))),
    }
}

fn have_same_bytes(one: File, other: File) -> io::Result<bool> {
    let [mut one, mut other] = [one, other].map(|file| BufReader::with_capacity(1 << 16, file));
    loop {
        let (a, b) = (one.fill_buf()?, other.fill_buf()?);
        let length = a.len().min(b.len());
        if length == 0 || a[..length] != b[..length] {
            return Ok(a.is_empty() && b.is_empty());
        }
        one.consume(length);
        other.consume(length);
    }
}
