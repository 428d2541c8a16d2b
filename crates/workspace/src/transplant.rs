//! Moves a change onto other parents, file by file and in memory. Only the change's own edits go
//! along, so nothing that the new parents lack of the old ones comes back.

use std::io;

use gix::ObjectId;
use lockwork_core::{Code, Context, RepoPath, Result};

use crate::change::{Change, FileEdit, Kind, Version};
use crate::commit::check_free;
use crate::merge::{Content, merge};
use crate::mirror::Mirror;
use crate::objects::{Reader, blob_id};

impl Change {
    /// The same edits on other parents, or else the paths at which they conflict. It blocks.
    pub fn onto(
        &self,
        mirror: &Mirror,
        base: ObjectId,
        merged: Option<ObjectId>,
    ) -> Result<Result<Self, Vec<RepoPath>>> {
        let mut moved = Self { base, merged, ..self.clone() };
        let (commit, mut conflicts) = (mirror.beneath(&moved)?, Vec::new());
        let mut transplant = || -> io::Result<()> {
            let reader = mirror.objects()?.reader();
            let tree = reader.tree_of(commit)?;
            let mut gone = Vec::new();
            for edit in std::mem::take(&mut moved.files) {
                match edit_on(&reader, tree, edit)? {
                    Ok(edit) if edit.before != edit.after => moved.files.push(edit),
                    Ok(edit) => gone.extend(edit.after.is_none().then_some(edit.path)),
                    Err(path) => conflicts.push(path),
                }
            }
            let added = moved.files.iter().filter(|it| it.before.is_none()).map(|it| &it.path);
            // An added file may be one of these under a new name.
            if added.clone().next().is_some() {
                conflicts.extend(gone);
            }
            conflicts
                .extend(added.filter(|it| check_free(&reader, tree, &moved, it).is_err()).cloned());
            Ok(())
        };
        transplant().context(Code::WorkspaceFailed, "move the change")?;
        Ok(if conflicts.is_empty() { Ok(moved) } else { Err(conflicts) })
    }
}

fn edit_on(
    reader: &Reader,
    tree: ObjectId,
    edit: FileEdit,
) -> io::Result<Result<FileEdit, RepoPath>> {
    let found = reader.entry_at(tree, edit.path.as_bstr()).map(|it| (Kind::from(it.kind), it.id));
    let before = match found.filter(|(kind, _)| *kind != Kind::Folder) {
        found if found == edit.before.as_ref().map(|it| (it.kind, it.id)) => return Ok(Ok(edit)),
        Some((Kind::Submodule, _)) => return Ok(Err(edit.path)),
        Some((kind, id)) => Some(Version { kind, id, bytes: reader.blob(id)?.into() }),
        None => None,
    };
    let [ancestor, ours, theirs] =
        [&edit.before, &before, &edit.after].map(|side| side.as_ref().map(Content::from));
    let Ok(merged) = merge(ancestor.as_ref(), ours.as_ref(), theirs.as_ref()) else {
        return Ok(Err(edit.path));
    };
    let version = |Content { kind, bytes }| {
        blob_id(tree.kind(), &bytes).map(|id| Version { kind, id, bytes })
    };
    Ok(Ok(FileEdit { before, after: merged.map(version).transpose()?, ..edit }))
}
