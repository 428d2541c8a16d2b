//! Looking at a repository's files without a checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::PathBuf;

use gix::ObjectId;
use gix::objs::tree::EntryMode;
use lockwork_core::{Code, Context, Result};

use crate::change::{Change, FileEdit, Kind};
use crate::mirror::Mirror;
use crate::objects::{Reader, TreeEntry};
use crate::root::{Contents, Root};

/// No file that describes a project is larger, apart from lock files.
const MAX_BYTES: u64 = 20 << 20;

/// A commit, or a folder of the user's. Links are not followed.
pub struct Files {
    source: Source,
    /// What a change has put in place of these, if anything.
    edits: BTreeMap<String, Option<Vec<u8>>>,
}

enum Source {
    Commit(Box<Reader>, ObjectId),
    Folder(PathBuf),
}

impl Files {
    pub fn of_commit(mirror: &Mirror, commit: ObjectId) -> Result<Self> {
        let open = || -> io::Result<Self> {
            let reader = mirror.objects()?.reader();
            let tree = reader.tree_of(commit)?;
            Ok(Self { source: Source::Commit(reader.into(), tree), edits: BTreeMap::new() })
        };
        open().context(Code::WorkspaceFailed, "read the base commit")
    }

    pub fn of_folder(path: PathBuf) -> Self {
        Self { source: Source::Folder(path), edits: BTreeMap::new() }
    }

    pub fn after(mut self, change: &Change) -> Self {
        let edit = |edit: &FileEdit| {
            (edit.path.to_string(), edit.after.as_ref().map(|it| it.bytes.to_vec()))
        };
        self.edits.extend(change.files.iter().map(edit));
        self
    }

    /// What `folder` holds, in order. The empty path is the top.
    pub fn names(&self, folder: &str) -> Vec<String> {
        let (mut names, prefix) = (self.unedited_names(folder), format!("{folder}/"));
        for (path, bytes) in &self.edits {
            let Some(below) = path.strip_prefix(prefix.trim_start_matches('/')) else { continue };
            match bytes {
                Some(_) => names.extend(below.split('/').next().map(str::to_owned)),
                None => drop(names.remove(below)),
            }
        }
        names.into_iter().collect()
    }

    fn unedited_names(&self, folder: &str) -> BTreeSet<String> {
        match &self.source {
            Source::Commit(reader, tree) => {
                let entries = reader.entries_at(*tree, folder.as_bytes()).into_iter().flatten();
                entries.map(|entry| entry.name.to_string()).collect()
            }
            Source::Folder(path) => {
                let entries = fs::read_dir(path.join(folder)).into_iter().flatten().flatten();
                entries.map(|it| it.file_name().display().to_string()).collect()
            }
        }
    }

    /// `None` where there is no ordinary file of a sensible size.
    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        if let Some(edited) = self.edits.get(path) {
            return Ok(edited.clone());
        }
        let read = || match &self.source {
            Source::Commit(reader, tree) => {
                let is_file = |entry: &TreeEntry| EntryMode::from(entry.kind).is_blob();
                match reader.entry_at(*tree, path.as_bytes()).filter(is_file) {
                    Some(entry) if reader.size(entry.id)? <= MAX_BYTES => {
                        reader.blob(entry.id).map(Some)
                    }
                    _ => Ok(None),
                }
            }
            Source::Folder(folder) => {
                Ok(match Root::of_user(folder)?.read(path.into(), MAX_BYTES)? {
                    Contents::Found(Kind::File | Kind::Executable, bytes) => Some(bytes),
                    _ => None,
                })
            }
        };
        read().context(Code::WorkspaceFailed, format!("read {path}"))
    }
}
