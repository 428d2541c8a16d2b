//! Makes one commit from a change, in memory. The mirror never holds it, so a refused secret
//! reaches no repository.

use std::collections::BTreeMap;
use std::io::{self, Error};

use bstr::BString;
use gix::ObjectId;
use gix::objs::tree::Editor;
use gix::objs::{Data, FindExt, Kind as ObjectKind, WriteTo};
use gix_pack::data::output::bytes::FromEntriesIter;
use gix_pack::data::output::{Count, Entry};
use lockwork_core::{Code, Context, RepoPath, Result};

use crate::Authorship;
use crate::change::Change;
use crate::clean_merge::CleanMerge;
use crate::mirror::Mirror;
use crate::objects::Reader;
use crate::root::join;

/// A commit that differs from its parent, or from the clean merge of its two, by exactly the change
/// that it was made from.
pub struct Commit {
    id: ObjectId,
    parent: ObjectId,
    merged: Option<ObjectId>,
    pack: Vec<u8>,
}

impl Commit {
    pub async fn new(
        mirror: &Mirror,
        change: &Change,
        message: &str,
        by: &Authorship,
    ) -> Result<Self> {
        let merge = mirror.clean_merge(change)?;
        let (tree, mut pack) = made(tree_of(mirror, change, merge.as_deref()))?;
        let now = gix::date::Time::now_utc();
        let mut commit = gix::objs::Commit {
            tree,
            parents: [change.base].into_iter().chain(change.merged).collect(),
            author: by.author.at(now),
            committer: by.committer.at(now),
            encoding: None,
            message: message.into(),
            extra_headers: Vec::new(),
        };
        if let Some(signer) = &by.signer {
            let mut payload = Vec::new();
            made(commit.write_to(&mut payload))?;
            let signature = signer.sign(&payload, &by.committer).await?;
            let header =
                if pack.hash == gix::hash::Kind::Sha1 { "gpgsig" } else { "gpgsig-sha256" };
            commit.extra_headers.push((header.into(), signature.into()));
        }
        let id = made(pack.add_object(&commit))?;
        Ok(Self { id, parent: change.base, merged: change.merged, pack: made(pack.finish())? })
    }

    pub fn id(&self) -> ObjectId {
        self.id
    }

    pub fn parent(&self) -> ObjectId {
        self.parent
    }

    /// Its second parent.
    pub fn merged(&self) -> Option<ObjectId> {
        self.merged
    }

    /// The commit with its new trees and files, as a git pack.
    pub fn pack(&self) -> &[u8] {
        &self.pack
    }
}

fn made<T>(part: io::Result<T>) -> Result<T> {
    part.context(Code::WorkspaceFailed, "make the commit")
}

/// With the objects in it that are new.
fn tree_of(
    mirror: &Mirror,
    change: &Change,
    merge: Option<&CleanMerge>,
) -> io::Result<(ObjectId, Pack)> {
    let reader = mirror.objects()?.reader();
    let mut pack = Pack { hash: change.base.kind(), entries: BTreeMap::new() };
    let base_tree = reader.tree_of(merge.map_or(change.base, |merge| merge.commit))?;
    for id in merge.iter().flat_map(|merge| &merge.made) {
        let mut buffer = Vec::new();
        let object = reader.0.find(id, &mut buffer).map_err(Error::other)?;
        pack.add(object.kind, object.data)?;
    }
    for edit in change.files.iter().filter(|edit| edit.before.is_none()) {
        check_free(&reader, base_tree, change, &edit.path)?;
    }
    let root = reader.tree(base_tree)?;
    let mut editor = Editor::new(root, &reader.0, pack.hash);
    // Removals first: a file may take the place of a folder.
    for edit in change.files.iter().filter(|edit| edit.after.is_none()) {
        editor.remove(edit.path.components().map(bstr::BStr::new)).map_err(Error::other)?;
    }
    for edit in &change.files {
        let Some(after) = &edit.after else { continue };
        // Hashed again, so that the commit holds the bytes that are judged whatever a record says.
        let id = pack.add(ObjectKind::Blob, &after.bytes)?;
        let path = edit.path.components().map(bstr::BStr::new);
        editor.upsert(path, after.kind.into(), id).map_err(Error::other)?;
    }
    Ok((editor.write(|tree| pack.add_object(tree))?, pack))
}

/// Adding a path drops whatever was in its way, which the gate must have seen as a deletion.
pub(crate) fn check_free(
    reader: &Reader,
    tree: ObjectId,
    change: &Change,
    added: &RepoPath,
) -> io::Result<()> {
    let mut pending = vec![(BString::default(), tree)];
    while let Some((folder, tree)) = pending.pop() {
        for entry in reader.tree(tree)?.entries {
            let path = RepoPath::new(join(&folder, &entry.filename));
            if path != *added && !path.collides_with(added) {
                continue;
            }
            if entry.mode.is_tree() {
                pending.push((path.as_bstr().to_owned(), entry.oid));
            } else if change.edit(&path).is_none_or(|edit| edit.after.is_some()) {
                return Err(Error::other(format!("adding `{added}` would delete `{path}`")));
            }
        }
    }
    Ok(())
}

struct Pack {
    hash: gix::hash::Kind,
    /// By id: a strict server refuses a pack that holds an object twice.
    entries: BTreeMap<ObjectId, Entry>,
}

impl Pack {
    fn add_object(&mut self, object: &impl WriteTo) -> io::Result<ObjectId> {
        let mut bytes = Vec::new();
        object.write_to(&mut bytes)?;
        self.add(object.kind(), &bytes)
    }

    fn add(&mut self, kind: ObjectKind, bytes: &[u8]) -> io::Result<ObjectId> {
        let id = gix::objs::compute_hash(self.hash, kind, bytes).map_err(Error::other)?;
        let (count, data) = (Count::from_data(id, None), Data::new(bytes, kind, self.hash));
        let entry = Entry::from_data(&count, &data, Default::default()).map_err(Error::other)?;
        self.entries.insert(id, entry);
        Ok(id)
    }

    fn finish(self) -> io::Result<Vec<u8>> {
        let (count, version) = (self.entries.len() as u32, gix_pack::data::Version::V2);
        let entries = std::iter::once(Ok(self.entries.into_values().collect()));
        let mut writer = FromEntriesIter::new(entries, Vec::new(), count, version, self.hash);
        writer.by_ref().try_for_each(|written| written.map(drop)).map_err(Error::other)?;
        Ok(writer.into_write())
    }
}
