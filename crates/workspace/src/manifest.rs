//! What the host wrote into a checkout. It is held outside the checkout, and taken only while no
//! process of a sandbox lives.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use bstr::{BStr, BString};
use gix::ObjectId;
use serde::{Deserialize, Serialize};

use crate::change::Kind;
use crate::objects::{Reader, TreeEntry};
use crate::root::{ancestors, join, split};
use crate::stamp::{Stamp, Taken};

/// Part of the file's name, so that a manifest of another layout is simply not found.
const FILE_NAME: &str = "manifest-1";

#[derive(Default)]
pub(crate) struct Manifest {
    pub taken: Taken,
    /// By path; the root's is empty.
    pub folders: BTreeMap<BString, Folder>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Folder {
    /// `None` while something at or below this folder has to be written again.
    pub tree: Option<ObjectId>,
    pub stamp: Option<Stamp>,
    /// In the byte order of their names.
    pub entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    pub name: BString,
    pub kind: Kind,
    pub id: ObjectId,
    /// The id of the bytes on disk, where attributes made them differ from git's.
    pub converted: Option<Box<ObjectId>>,
    /// `None` for a file that is not known to be on disk, and for folders, which have their own.
    pub stamp: Option<Stamp>,
}

impl From<TreeEntry> for Entry {
    fn from(TreeEntry { name, kind, id }: TreeEntry) -> Self {
        Self { name, kind: kind.into(), id, converted: None, stamp: None }
    }
}

impl Entry {
    pub fn id_on_disk(&self) -> ObjectId {
        self.converted.as_deref().copied().unwrap_or(self.id)
    }

    /// The tree that a folder holds. A submodule is checked out as an empty folder.
    pub fn tree(&self) -> Option<ObjectId> {
        match self.kind {
            Kind::Folder => Some(self.id),
            Kind::Submodule => Some(ObjectId::empty_tree(self.id.kind())),
            Kind::File | Kind::Executable | Kind::Symlink => None,
        }
    }
}

impl Folder {
    pub fn unwritten(entries: Vec<TreeEntry>) -> Self {
        Self { tree: None, stamp: None, entries: entries.into_iter().map(Entry::from).collect() }
    }

    pub fn position(&self, name: &[u8]) -> Option<usize> {
        self.entries.binary_search_by(|entry| entry.name.as_slice().cmp(name)).ok()
    }

    pub fn entry(&self, name: &[u8]) -> Option<&Entry> {
        self.position(name).map(|index| &self.entries[index])
    }
}

impl Manifest {
    pub fn load(folder: &Path) -> Option<Self> {
        Taken::load(&folder.join(FILE_NAME)).map(|(taken, folders)| Self { taken, folders })
    }

    pub fn save(&mut self, folder: &Path) -> io::Result<()> {
        self.taken = Taken::save(&folder.join(FILE_NAME), &self.folders)?;
        Ok(())
    }

    /// Stands in for a lost manifest: it vouches for no file, so capture reads them all.
    pub fn of_commit(reader: &Reader, commit: ObjectId) -> io::Result<Self> {
        let mut manifest = Self::default();
        let mut pending = vec![(BString::default(), reader.tree_of(commit)?)];
        while let Some((path, tree)) = pending.pop() {
            let folder = Folder::unwritten(reader.entries(tree)?);
            let entries = folder.entries.iter();
            pending.extend(entries.filter_map(|e| Some((join(&path, &e.name), e.tree()?))));
            manifest.folders.insert(path, folder);
        }
        Ok(manifest)
    }

    /// In whole blocks, with an allowance for each entry's place in the index and in here.
    pub fn disk_bytes(&self) -> u64 {
        let entries = self.folders.values().flat_map(|folder| &folder.entries);
        let blocks =
            |entry: &Entry| entry.stamp.map_or(1, |stamp| stamp.size).next_multiple_of(4096);
        entries.map(|entry| blocks(entry) + 256).sum()
    }

    pub fn entry(&self, path: &[u8]) -> Option<&Entry> {
        let (folder, name) = split(path);
        self.folders.get(folder)?.entry(name)
    }

    /// The folder at `path` and all below it.
    pub fn folders_from(&self, path: &BStr) -> impl Iterator<Item = (&BString, &Folder)> {
        // `0` is the byte after `/`.
        let [first, end] = [b"/", b"0"].map(|byte| BString::from([&**path, byte].concat()));
        self.folders.get_key_value(path).into_iter().chain(self.folders.range(first..end))
    }

    /// Notes that nothing is on disk at `path` any more.
    pub fn forget(&mut self, path: &BStr) {
        let gone: Vec<BString> = self.folders_from(path).map(|(path, _)| path.clone()).collect();
        for path in gone {
            self.folders.remove(&path);
        }
        let (folder_path, name) = split(path);
        if let Some(folder) = self.folders.get_mut(folder_path)
            && let Some(index) = folder.position(name)
        {
            folder.entries[index].stamp = None;
        }
        self.revisit(folder_path);
    }

    /// Makes every comparison list the folder at `path`, which holds names that are not in here.
    pub fn doubt(&mut self, path: &BStr) {
        if let Some(folder) = self.folders.get_mut(path) {
            folder.stamp = None;
        }
    }

    /// Makes the next reset look at the folder at `path`.
    pub fn revisit(&mut self, path: &BStr) {
        for path in ancestors(path).chain([path]) {
            if let Some(folder) = self.folders.get_mut(path) {
                folder.tree = None;
            }
        }
    }
}
