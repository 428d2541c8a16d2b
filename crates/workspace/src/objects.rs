//! Reads a mirror's objects, in this process.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Error};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::TempDir;

use bstr::BString;
use gix::ObjectId;
use gix::hash::Kind as HashKind;
use gix::objs::tree::EntryKind;
use gix::objs::{FindExt, FindHeader, Tree};
use gix::odb::pack::cache::lru::StaticLinkedList;
use gix::validate::path::component::Options as NameRules;

use crate::root::{join, split};

/// For the bases of deltas, per thread.
const CACHE_BYTES: usize = 4 << 20;
pub(crate) const NAME_RULES: NameRules =
    NameRules { protect_windows: false, protect_hfs: false, protect_ntfs: false };

/// Can be shared between threads; each takes its own [`Reader`].
pub(crate) struct Objects(Arc<gix::odb::Store>);

pub(crate) struct Reader(pub gix::odb::HandleArc);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TreeEntry {
    pub name: BString,
    pub kind: EntryKind,
    pub id: ObjectId,
}

impl Objects {
    pub fn open(folder: PathBuf, hash: HashKind) -> io::Result<Self> {
        Ok(Self(gix::odb::at(folder, hash)?.store()))
    }

    pub fn reader(&self) -> Reader {
        let cache = || Box::new(StaticLinkedList::<64>::new(CACHE_BYTES)) as _;
        Reader(self.0.to_cache_arc().with_pack_cache(cache))
    }
}

impl Reader {
    pub fn blob(&self, id: ObjectId) -> io::Result<Vec<u8>> {
        Ok(self.0.find_blob(&id, &mut Vec::new()).map_err(Error::other)?.data.to_vec())
    }

    pub fn size(&self, id: ObjectId) -> io::Result<u64> {
        Ok(self.0.try_header(&id).map_err(Error::other)?.map_or(0, |header| header.size))
    }

    pub fn tree_of(&self, commit: ObjectId) -> io::Result<ObjectId> {
        Ok(self.0.find_commit(&commit, &mut Vec::new()).map_err(Error::other)?.tree())
    }

    pub fn tree(&self, id: ObjectId) -> io::Result<Tree> {
        if id.is_empty_tree() {
            return Ok(Tree::empty());
        }
        Ok(self.0.find_tree(&id, &mut Vec::new()).map_err(Error::other)?.into())
    }

    /// A tree's entries in byte order. A name that git would not check out is an error.
    pub fn entries(&self, tree: ObjectId) -> io::Result<Vec<TreeEntry>> {
        let mut entries = Vec::new();
        for entry in self.tree(tree)?.entries {
            gix::validate::path::component(entry.filename.as_ref(), None, NAME_RULES).map_err(
                |_| {
                    Error::other(format!(
                        "the repository holds the unsafe name `{}`",
                        entry.filename
                    ))
                },
            )?;
            entries.push(TreeEntry {
                name: entry.filename,
                kind: entry.mode.kind(),
                id: entry.oid,
            });
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    /// Those of the folder at `path` in `tree`, if there is one.
    pub fn entries_at(&self, tree: ObjectId, path: &[u8]) -> Option<Vec<TreeEntry>> {
        let mut names = path.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
        names.try_fold(self.entries(tree).ok()?, |entries, name| {
            self.entries(entries.iter().find(|entry| entry.name == name)?.id).ok()
        })
    }

    pub fn entry_at(&self, tree: ObjectId, path: &[u8]) -> Option<TreeEntry> {
        let (folder, name) = split(path);
        self.entries_at(tree, folder)?.into_iter().find(|entry| entry.name == name)
    }

    /// The files that the two trees do not hold alike. One that both hold is named twice.
    pub fn paths_between(&self, one: ObjectId, other: ObjectId) -> io::Result<Vec<BString>> {
        let (mut paths, empty) = (Vec::new(), ObjectId::empty_tree(one.kind()));
        let mut pending = vec![(BString::default(), [one, other])];
        while let Some((folder, trees)) = pending.pop() {
            let sides = [self.entries(trees[0])?, self.entries(trees[1])?];
            let mut folders = BTreeMap::new();
            for (side, others) in [(0, &sides[1]), (1, &sides[0])] {
                for entry in sides[side].iter().filter(|it| others.binary_search(it).is_err()) {
                    let path = join(&folder, &entry.name);
                    match entry.kind {
                        EntryKind::Tree => {
                            folders.entry(path).or_insert([empty; 2])[side] = entry.id
                        }
                        _ => paths.push(path),
                    }
                }
            }
            pending.extend(folders);
        }
        Ok(paths)
    }

    pub fn subjects(&self, from: ObjectId, count: usize) -> Vec<String> {
        let (mut subjects, mut next, mut buffer) = (Vec::new(), Some(from), Vec::new());
        while let Some(id) = next.filter(|_| subjects.len() < count) {
            // A shallow history ends at a parent that is not there.
            let Ok(commit) = self.0.find_commit(&id, &mut buffer) else { break };
            if commit.parents.len() < 2 {
                subjects.push(commit.message_summary().to_string());
            }
            next = commit.parents().last();
        }
        subjects
    }
}

/// A new folder in `parent` that serves as an object folder, and also holds all of `objects`.
pub(crate) fn overlay(objects: &Path, parent: &Path) -> io::Result<TempDir> {
    let folder = tempfile::tempdir_in(parent)?;
    fs::create_dir(folder.path().join("info"))?;
    let quoted = gix::quote::ansi_c::quote(objects.as_os_str().as_bytes().into());
    fs::write(folder.path().join("info/alternates"), &**quoted)?;
    Ok(folder)
}

pub(crate) fn blob_id(hash: HashKind, bytes: &[u8]) -> io::Result<ObjectId> {
    gix::objs::compute_hash(hash, gix::objs::Kind::Blob, bytes).map_err(Error::other)
}
