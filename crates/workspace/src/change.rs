use gix::ObjectId;
use gix::objs::tree::EntryKind;
use lockwork_core::{Code, Error, Operation, RepoPath, Result};
use serde::{Deserialize, Serialize};

/// The first byte of a stored change.
const RECORD_FORMAT: u8 = 1;

/// What capture read from a workspace, against a base commit. It needs no repository to be shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub base: ObjectId,
    /// A second parent. `files` are then what differs from the clean merge of the two.
    pub merged: Option<ObjectId>,
    /// In the order of their paths.
    pub files: Vec<FileEdit>,
    /// What passed capture's limits and is missing from `files`.
    pub omitted: Vec<RepoPath>,
    pub side_work: Vec<SideWork>,
    /// Values from the user's copied files that the change holds. It can never be published so.
    pub withheld: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEdit {
    pub path: RepoPath,
    pub before: Option<Version>,
    pub after: Option<Version>,
    /// The path lies in another repository, so no commit of this one can hold it.
    pub within_submodule: bool,
}

/// One side of an edit, with its bytes as git would store them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub kind: Kind,
    pub id: ObjectId,
    pub bytes: bstr::BString,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    File,
    Executable,
    Symlink,
    Submodule,
    Folder,
}

/// Work that the agent stashed or left on another branch. The sandbox made the patch, so it is
/// kept for a person to read and never published.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SideWork {
    pub name: String,
    pub patch: bstr::BString,
}

impl Change {
    pub fn empty(base: ObjectId) -> Self {
        Self {
            base,
            merged: None,
            files: Vec::new(),
            omitted: Vec::new(),
            side_work: Vec::new(),
            withheld: Vec::new(),
        }
    }

    /// Leaves out the files and folders that a person named. What thereby stays in the base keeps
    /// its place, so a file or folder that was to take that place is left out too.
    pub fn without(mut self, names: &[String]) -> Self {
        let is_named = |path: &RepoPath| names.iter().any(|name| path.is_within(name));
        let deleted = self.files.iter().filter(|edit| edit.after.is_none()).map(|edit| &edit.path);
        let spared: Vec<RepoPath> =
            deleted.chain(&self.omitted).filter(|path| is_named(path)).cloned().collect();
        let displaces = |edit: &FileEdit| {
            edit.after.is_some() && spared.iter().any(|path| path.collides_with(&edit.path))
        };
        self.files.retain(|edit| !is_named(&edit.path) && !displaces(edit));
        self.omitted.retain(|path| !is_named(path));
        self
    }

    /// Those of `files`, then those that were omitted.
    pub fn paths(&self) -> impl Iterator<Item = &RepoPath> {
        self.files.iter().map(|edit| &edit.path).chain(&self.omitted)
    }

    pub fn edit(&self, path: &RepoPath) -> Option<&FileEdit> {
        let found = self.files.binary_search_by(|edit| edit.path.cmp(path));
        found.ok().map(|index| &self.files[index])
    }

    pub fn to_record(&self) -> Result<Vec<u8>> {
        postcard::to_extend(self, vec![RECORD_FORMAT]).map_err(Error::internal)
    }

    pub fn from_record(record: &[u8]) -> Result<Self> {
        let change = record.strip_prefix(&[RECORD_FORMAT]).map(postcard::from_bytes);
        change.and_then(Result::ok).ok_or_else(|| {
            let message = "the kept change is damaged, or a newer Lockwork wrote it";
            Error::new(Code::StoreUnavailable, message, "upgrade Lockwork")
        })
    }

    /// A merge is something, even with no file of its own.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.omitted.is_empty() && self.merged.is_none()
    }

    /// Fails if capture had to leave something out.
    pub fn check_complete(&self) -> Result<()> {
        let Some(first) = self.omitted.first() else { return Ok(()) };
        let first = first.to_string();
        Err(Error::new(
            Code::AgentRunExportTooLarge,
            format!(
                "the change passes {}; what fitted is kept, but not `{}`{}",
                crate::capture::LIMITS,
                lockwork_core::shortened(&first, 200),
                if self.omitted.len() > 1 { " and more" } else { "" },
            ),
            "take the rest with --exclude, and list build products in .gitignore",
        ))
    }
}

impl FileEdit {
    pub fn operation(&self) -> Operation {
        match (&self.before, &self.after) {
            (None, _) => Operation::Added,
            (_, None) => Operation::Deleted,
            _ => Operation::Modified,
        }
    }
}

impl Version {
    /// Decided by the bytes alone, which no attribute can argue with.
    pub fn is_binary(&self) -> bool {
        bstr::ByteSlice::find_byte(self.bytes.as_slice(), 0).is_some()
    }
}

impl Kind {
    pub(crate) fn is_folder_on_disk(self) -> bool {
        matches!(self, Self::Folder | Self::Submodule)
    }

    /// The number that git shows in octal.
    pub fn mode(self) -> u32 {
        EntryKind::from(self) as u32
    }
}

impl From<EntryKind> for Kind {
    fn from(kind: EntryKind) -> Self {
        match kind {
            EntryKind::Blob => Self::File,
            EntryKind::BlobExecutable => Self::Executable,
            EntryKind::Link => Self::Symlink,
            EntryKind::Commit => Self::Submodule,
            EntryKind::Tree => Self::Folder,
        }
    }
}

impl From<Kind> for EntryKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::File => Self::Blob,
            Kind::Executable => Self::BlobExecutable,
            Kind::Symlink => Self::Link,
            Kind::Submodule => Self::Commit,
            Kind::Folder => Self::Tree,
        }
    }
}
