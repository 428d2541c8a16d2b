//! What a run starts with on top of its base.

use std::io;

use bstr::BStr;
use lockwork_core::RepoPath;

use crate::change::{Change, FileEdit, Kind};
use crate::place::{create, folder_for, give, prune_above};
use crate::remove::remove;
use crate::root::{Root, split};
use crate::rules::{ATTRIBUTES_FILE, Converter, Rules};
use crate::set_up::SetUp;

#[derive(Clone, Default)]
pub struct Start {
    /// The user's uncommitted edits, or an earlier run's work. It becomes part of the new change,
    /// and so does its second parent.
    pub change: Option<Change>,
    pub copies: Vec<Copied>,
    /// Values that must not leave in the change.
    pub secrets: Vec<String>,
    pub set_up: Option<SetUp>,
}

/// An ignored file of the user's.
#[derive(Clone)]
pub struct Copied {
    pub path: RepoPath,
    pub kind: Kind,
    pub bytes: Vec<u8>,
}

impl Start {
    pub(crate) fn edits(&self) -> &[FileEdit] {
        self.change.as_ref().map_or(&[], |change| &change.files)
    }

    /// Into a checkout that equals the base.
    pub(crate) fn write(&self, root: &Root, owner: Option<(u32, u32)>) -> io::Result<()> {
        let put = |path: &BStr, kind, bytes: &[u8]| {
            let (folder, name) = (folder_for(root, path, owner)?, split(path).1);
            remove(&folder, name)?;
            create(&folder, name, kind, bytes)?;
            give(&folder, name, owner)
        };
        for path in
            self.edits().iter().filter(|edit| edit.after.is_none()).map(|edit| edit.path.as_bstr())
        {
            if let Some(folder) = root.folder(split(path).0)? {
                remove(folder, split(path).1)?;
            }
            prune_above(root, path)?;
        }
        let written =
            self.edits().iter().filter_map(|edit| Some((&edit.path, edit.after.as_ref()?)));
        // Attributes first, since they decide the others' line ends.
        let (attributes, others): (Vec<_>, Vec<_>) =
            written.partition(|(path, _)| path.file_name() == ATTRIBUTES_FILE.as_bytes());
        for (path, version) in attributes {
            put(path.as_bstr(), version.kind, &version.bytes)?;
        }
        let mut rules = Rules::new()?;
        for (path, version) in others {
            let (path, mut converter) = (path.as_bstr(), Converter::new(version.id.kind()));
            rules.load_above(root, path)?;
            put(
                path,
                version.kind,
                &converter.for_disk(&rules.attributes, path, version.kind, &version.bytes)?,
            )?;
        }
        self.copies.iter().try_for_each(|copy| put(copy.path.as_bstr(), copy.kind, &copy.bytes))
    }
}
