//! Makes a checkout equal a commit, touching only what differs. A fresh checkout is a reset from
//! an empty manifest.

use std::borrow::Cow;
use std::io;
use std::os::fd::OwnedFd;

use bstr::{BStr, BString};
use gix::ObjectId;
use rayon::prelude::*;
use rustix::fs::{self, Mode};

use crate::change::Kind;
use crate::compare::Drift;
use crate::manifest::{Entry, Folder, Manifest};
use crate::objects::{Objects, Reader, blob_id};
use crate::place::{create, give, scrub, set_mtime};
use crate::remove::remove;
use crate::root::{FOLDER_MODE, Root, join, split, stat_in};
use crate::rules::{ATTRIBUTES_FILE, Attributes, Converter};
use crate::set_up::Sources;
use crate::stamp::Stamp;

/// Writes into a checkout in which no process of a sandbox lives.
pub(crate) struct Reset<'a> {
    pub root: &'a Root,
    pub objects: &'a Objects,
    /// The host user and group that get what is made, if not our own.
    pub owner: Option<(u32, u32)>,
    pub sources: Option<Sources>,
}

/// A folder whose entries are being brought to `tree`.
struct Visit {
    path: BString,
    tree: ObjectId,
    /// An attributes file above it changed, so unchanged files may need other line ends.
    rewrite: bool,
}

impl Reset<'_> {
    /// Removes all that drifted, and notes in the manifest that it is missing.
    pub fn discard(&self, manifest: &mut Manifest, drift: &Drift) -> io::Result<()> {
        scrub(self.root.fd(), FOLDER_MODE)?;
        for path in &drift.touched {
            if let Some(folder) = self.root.folder(path.as_ref())? {
                scrub(folder, FOLDER_MODE)?;
            }
            manifest.revisit(path.as_ref());
        }
        for path in &drift.paths {
            let (folder, name) = split(path);
            remove(self.open(folder)?, name)?;
            manifest.forget(path.as_ref());
        }
        Ok(())
    }

    /// Writes whatever the manifest lacks of `tree`. Returns whether the set of files changed.
    pub fn fill(&self, manifest: &mut Manifest, tree: ObjectId) -> io::Result<bool> {
        let reader = self.objects.reader();
        let mut attributes = Attributes::new()?;
        let mut pending = vec![Visit { path: BString::default(), tree, rewrite: false }];
        let (mut planned, mut changed) = (Vec::new(), false);
        while let Some(mut visit) = pending.pop() {
            let known = manifest.folders.get(&visit.path);
            if !visit.rewrite && known.is_some_and(|folder| folder.tree == Some(visit.tree)) {
                continue;
            }
            let (folder, removed_any) = self.plan(manifest, &reader, &mut visit)?;
            changed |= removed_any || folder.entries.iter().any(is_unwritten);
            if let Some(file) = attributes_file(&folder) {
                attributes.add(&join(&visit.path, &file.name), &reader.blob(file.id)?)?;
            }
            for entry in &folder.entries {
                let Some(tree) = entry.tree() else { continue };
                let path = join(&visit.path, &entry.name);
                changed |= !manifest.folders.contains_key(&path);
                pending.push(Visit { path, tree, rewrite: visit.rewrite });
            }
            planned.push((visit.path, folder));
        }
        planned.par_iter_mut().with_min_len(8).try_for_each_init(
            || Writer {
                reset: self,
                attributes: &attributes,
                reader: self.objects.reader(),
                converter: Converter::new(tree.kind()),
            },
            |writer, (path, folder)| writer.write_folder(path.as_ref(), folder),
        )?;
        manifest.folders.extend(planned);
        Ok(changed)
    }

    /// Clears away what the tree does not hold and makes its folders; files are written later.
    /// Also returns whether an entry of the manifest was dropped or replaced.
    fn plan(
        &self,
        manifest: &mut Manifest,
        reader: &Reader,
        visit: &mut Visit,
    ) -> io::Result<(Folder, bool)> {
        let fd = self.open(visit.path.as_ref())?;
        let old = manifest.folders.remove(&visit.path).unwrap_or_default();
        let mut new =
            Folder { tree: Some(visit.tree), ..Folder::unwritten(reader.entries(visit.tree)?) };
        visit.rewrite |= attributes_file(&old).map(|e| e.id) != attributes_file(&new).map(|e| e.id);

        let mut removed_any = false;
        for old in old.entries {
            let wanted = new.position(&old.name).map(|index| &mut new.entries[index]);
            match wanted.filter(|wanted| wanted.kind == old.kind) {
                Some(_) if old.kind == Kind::Folder => {}
                Some(wanted) if wanted.id == old.id && !visit.rewrite => *wanted = old,
                _ => {
                    remove(&fd, &old.name)?;
                    manifest.forget(join(&visit.path, &old.name).as_ref());
                    removed_any = true;
                }
            }
        }
        for entry in new.entries.iter().filter(|entry| entry.kind.is_folder_on_disk()) {
            if !manifest.folders.contains_key(&join(&visit.path, &entry.name)) {
                fs::mkdirat(&fd, entry.name.as_slice(), Mode::from_raw_mode(FOLDER_MODE))?;
                give(&fd, &entry.name, self.owner)?;
            }
        }
        Ok((new, removed_any))
    }

    fn open(&self, folder: &BStr) -> io::Result<OwnedFd> {
        self.root.folder(folder)?.ok_or_else(|| io::Error::other(format!("`{folder}` vanished")))
    }
}

struct Writer<'a> {
    reset: &'a Reset<'a>,
    attributes: &'a Attributes,
    reader: Reader,
    converter: Converter,
}

impl Writer<'_> {
    fn write_folder(&mut self, path: &BStr, folder: &mut Folder) -> io::Result<()> {
        let fd = self.reset.open(path)?;
        let sources = self.reset.sources.filter(|_| folder.entries.iter().any(is_unwritten));
        let then = sources.and_then(|sources| self.reader.entries_at(sources.tree, path));
        let then = Folder::unwritten(then.unwrap_or_default());
        for entry in folder.entries.iter_mut().filter(|entry| is_unwritten(entry)) {
            self.write_entry(&fd, path, entry)?;
            give(&fd, &entry.name, self.reset.owner)?;
            if let Some((sources, old)) = sources.zip(then.entry(&entry.name))
                && old.id == entry.id
            {
                set_mtime(&fd, &entry.name, sources.mtime)?;
            }
            entry.stamp = stat_in(&fd, &entry.name)?.as_ref().map(Stamp::from);
        }
        folder.stamp = Some(Stamp::from(&fs::fstat(&fd)?));
        Ok(())
    }

    fn write_entry(&mut self, fd: &OwnedFd, folder: &BStr, entry: &mut Entry) -> io::Result<()> {
        let stored = self.reader.blob(entry.id)?;
        let path = join(folder, &entry.name);
        let bytes = self.converter.for_disk(self.attributes, path.as_ref(), entry.kind, &stored)?;
        if let Cow::Owned(converted) = &bytes {
            entry.converted = Some(Box::new(blob_id(entry.id.kind(), converted)?));
        }
        create(fd, &entry.name, entry.kind, &bytes)
    }
}

fn is_unwritten(entry: &Entry) -> bool {
    entry.stamp.is_none() && !entry.kind.is_folder_on_disk()
}

fn attributes_file(folder: &Folder) -> Option<&Entry> {
    let entry = folder.entry(ATTRIBUTES_FILE.as_bytes());
    entry.filter(|entry| matches!(entry.kind, Kind::File | Kind::Executable))
}
