//! One walk that finds what a run did to a layer, and undoes it from the pristine copy.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};

use bstr::{BStr, ByteSlice};
use rayon::prelude::*;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;

use super::have_same_bytes;
use crate::change::Kind;
use crate::manifest::{Entry, Manifest};
use crate::place::{create, give, scrub, set_mtime};
use crate::remove::remove;
use crate::root::{Root, join, names_in, stat_in};
use crate::set_up::listing::{Folder, Item, Listing};
use crate::stamp::{Proof, Stamp};

pub(super) struct Restore<'a> {
    pristine: &'a Root,
    tracked: &'a Manifest,
    proof: Proof,
    owner: Option<(u32, u32)>,
    restamped: AtomicBool,
}

/// Who decides which names a folder holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Keeper {
    Git,
    SetUp,
}

impl<'a> Restore<'a> {
    pub fn new(
        pristine: &'a Root,
        tracked: &'a Manifest,
        proof: Proof,
        owner: Option<(u32, u32)>,
    ) -> Self {
        Self { pristine, tracked, proof, owner, restamped: AtomicBool::new(false) }
    }

    /// Returns whether the listing's stamps are to be saved again.
    pub fn all(self, checkout: &File, listing: &mut Listing) -> io::Result<bool> {
        let top = |folder: &mut Folder, keeper| {
            let path = folder.own.name.clone();
            self.folder(checkout.as_fd(), path.as_ref(), folder, keeper)
        };
        let (tree, home) = rayon::join(
            || top(&mut listing.tree, Keeper::Git),
            || top(&mut listing.home, Keeper::SetUp),
        );
        tree.and(home).map(|_| self.restamped.into_inner())
    }

    /// Like [`file`](Self::file), it returns whether it wrote into `parent`.
    fn folder(
        &self,
        parent: BorrowedFd<'_>,
        path: &BStr,
        folder: &mut Folder,
        keeper: Keeper,
    ) -> io::Result<bool> {
        let (fd, was_made) = self.open_or_make(parent, &folder.own.name)?;
        let is_doubted = keeper == Keeper::SetUp
            && !self.proof.is_untouched(folder.own.stamp, Stamp::from(&fs::fstat(&fd)?));
        if is_doubted {
            scrub(&fd, folder.own.mode & 0o777)?;
            for name in names_in(&fd)? {
                let name = name?;
                if !folder.holds(&name) {
                    remove(&fd, &name)?;
                }
            }
        }
        let tracked = |name: &[u8]| self.tracked_in(path, keeper, name);
        let either = |a, b| Ok(a || b);
        let wrote_file = (folder.files.par_iter_mut().with_min_len(256))
            .filter(|file| tracked(&file.name).is_none())
            .map(|file| self.file(fd.as_fd(), path, file))
            .try_reduce(|| false, either)?;
        let made_folder = (folder.folders.par_iter_mut())
            .map(|inner| {
                let keeper = match tracked(&inner.own.name) {
                    None => Keeper::SetUp,
                    Some(entry) if entry.kind.is_folder_on_disk() => Keeper::Git,
                    Some(_) => return Ok(false),
                };
                self.folder(fd.as_fd(), join(path, &inner.own.name).as_ref(), inner, keeper)
            })
            .try_reduce(|| false, either)?;
        if keeper == Keeper::SetUp && (is_doubted || wrote_file || made_folder) {
            self.settle(parent, &mut folder.own)?;
        }
        Ok(was_made)
    }

    fn tracked_in(&self, folder: &BStr, keeper: Keeper, name: &[u8]) -> Option<&Entry> {
        if keeper == Keeper::SetUp {
            return None;
        }
        let in_tree = folder.split_once_str("/").map_or(&b""[..], |(_, rest)| rest);
        self.tracked.entry(&join(in_tree, name))
    }

    fn open_or_make(&self, parent: BorrowedFd<'_>, name: &[u8]) -> io::Result<(OwnedFd, bool)> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let open = || fs::openat(parent, name, flags, Mode::empty());
        match open() {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => {}
            opened => return Ok((opened?, false)),
        }
        remove(parent, name)?;
        fs::mkdirat(parent, name, Mode::RWXU)?;
        give(parent, name, self.owner)?;
        Ok((open()?, true))
    }

    fn file(&self, parent: BorrowedFd<'_>, folder: &BStr, file: &mut Item) -> io::Result<bool> {
        let now = stat_in(parent, &file.name)?.as_ref().map(Stamp::from);
        if now.is_some_and(|now| self.proof.is_untouched(file.stamp, now)) {
            return Ok(false);
        }
        self.restamped.store(true, Ordering::Relaxed);
        let (name, path) = (file.name.as_slice(), join(folder, &file.name));
        let missing = || io::Error::from(io::ErrorKind::NotFound);
        let original = || self.pristine.file(path.as_ref())?.ok_or_else(missing);
        let open = |flags| {
            let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            fs::openat(parent, name, flags, Mode::RUSR).map(File::from)
        };
        if now.is_some() {
            if now == file.stamp
                && (file.is_link() || have_same_bytes(open(OFlags::RDONLY)?, original()?)?)
            {
                return Ok(false);
            }
            remove(parent, name)?;
        }
        if file.is_link() {
            let target = self.pristine.link(path.as_ref())?.ok_or_else(missing)?;
            create(parent, name, Kind::Symlink, &target)?;
        } else {
            let mut copy = open(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
            io::copy(&mut original()?, &mut copy)?;
            fs::fchmod(copy, Mode::from_raw_mode(file.mode & 0o777))?;
        }
        give(parent, name, self.owner)?;
        self.settle(parent, file).map(|()| true)
    }

    fn settle(&self, parent: BorrowedFd<'_>, item: &mut Item) -> io::Result<()> {
        set_mtime(parent, &item.name, item.mtime)?;
        item.stamp = stat_in(parent, &item.name)?.as_ref().map(Stamp::from);
        self.restamped.store(true, Ordering::Relaxed);
        Ok(())
    }
}
