//! Merges two commits, in this process. No hook, filter, merge driver or attribute has a say, so
//! the result depends on the two commits alone, and anyone can work it out again.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, PoisonError};

use gix::ObjectId;
use gix::index::entry::Stage;
use gix::merge::blob::builtin_driver::text::Labels;
use gix::merge::plumbing as merging;
use gix::objs::tree::{Editor, EntryKind};
use gix::objs::{Kind as ObjectKind, Write};
use gix::worktree::stack::State;
use lockwork_core::{Code, Context, Error, RepoPath, Result, listed};

use crate::change::{Change, Kind};
use crate::conflict::{self, Conflict, Side};
use crate::mirror::Mirror;
use crate::objects::Reader;

const MAX_NAMED: usize = 5;

/// New objects stay in memory until they are [`store`]d.
type Scratch = gix::odb::memory::Proxy<gix::odb::HandleArc>;
/// What the first parent and the second have at a path.
type Sides = [Option<(Kind, ObjectId)>; 2];

/// All that two commits give without anyone's choice. Every conflict, of whatever kind, is a text
/// file with markers in it, so that no way to resolve one equals this merge and goes unjudged.
pub struct CleanMerge {
    parents: [ObjectId; 2],
    /// Only the mirror has it. It holds nothing that its parents do not.
    pub(crate) commit: ObjectId,
    /// The files and trees that neither parent may have.
    pub(crate) made: Vec<ObjectId>,
    pub conflicts: Vec<Conflict>,
}

impl Mirror {
    /// That of a change with two parents. The first call for them blocks.
    pub fn clean_merge(&self, change: &Change) -> Result<Option<Arc<CleanMerge>>> {
        let Some(parents) = change.merged.map(|merged| [change.base, merged]) else {
            return Ok(None);
        };
        let mut known = self.merges.lock().unwrap_or_else(PoisonError::into_inner);
        if known.as_ref().is_none_or(|merge| merge.parents != parents) {
            *known = Some(Arc::new(CleanMerge::new(self, parents)?));
        }
        Ok(known.clone())
    }

    /// The commit that the change's files differ from: its base, or its parents' clean merge.
    pub fn beneath(&self, change: &Change) -> Result<ObjectId> {
        Ok(self.clean_merge(change)?.map_or(change.base, |merge| merge.commit))
    }

    /// The files in which the change leaves a conflict.
    pub fn unresolved(&self, change: &Change) -> Result<Vec<RepoPath>> {
        let merge = self.clean_merge(change)?;
        Ok(merge.map(|merge| conflict::left_by(change, &merge.conflicts)).unwrap_or_default())
    }

    pub fn check_resolved(&self, change: &Change) -> Result<()> {
        match self.unresolved(change)?.as_slice() {
            [] => Ok(()),
            paths => Err(Error::new(
                Code::MergeUnresolved,
                format!("a conflict is left in {}", listed(paths.iter(), MAX_NAMED)),
                "continue the run, or merge by hand",
            )),
        }
    }
}

impl CleanMerge {
    fn new(mirror: &Mirror, parents: [ObjectId; 2]) -> Result<Self> {
        Self::make(mirror, parents).context(Code::WorkspaceFailed, "merge")?.map_err(|why| {
            let message = format!("the branches cannot be merged here: {why}");
            Error::new(Code::MergeUnresolved, message, "merge them by hand")
        })
    }

    /// The inner error says why it takes a person.
    fn make(mirror: &Mirror, parents: [ObjectId; 2]) -> io::Result<Result<Self, String>> {
        let (reader, hash) = (mirror.objects()?.reader(), parents[0].kind());
        let scratch = Scratch::new(reader.0.clone(), hash);
        let Some((tree, unmerged)) = merge_trees(&scratch, parents)? else {
            return Ok(Err("they have no commit in common".to_owned()));
        };
        let mut made = store(mirror, &reader, &scratch)?;

        let (mut editor, mut conflicts) = (Editor::new(reader.tree(tree)?, &scratch, hash), vec![]);
        for (path, sides) in unmerged {
            let found = reader.entry_at(tree, path.as_bstr()).map(|it| (it.kind.into(), it.id));
            // A file in a submodule's place could be deleted without the gate seeing what went.
            let is_submodule = sides.iter().flatten().any(|(kind, _)| *kind == Kind::Submodule);
            let Some(found) = found.filter(|(kind, _)| *kind != Kind::Folder && !is_submodule)
            else {
                return Ok(Err(format!("they conflict in `{path}`, which is no file")));
            };
            let read = |(kind, id)| reader.blob(id).map(|bytes| Side { kind, id, bytes });
            let [ours, theirs] = sides.map(|side| side.map(read).transpose());
            let (conflict, text) = Conflict::marked(path, read(found)?, ours?, theirs?);
            let id = scratch.write_buf(ObjectKind::Blob, &text).map_err(io::Error::other)?;
            let kind = if found.0 == Kind::Symlink { EntryKind::Blob } else { found.0.into() };
            let path = conflict.path.components().map(bstr::BStr::new);
            editor.upsert(path, kind, id).map_err(io::Error::other)?;
            conflicts.push(conflict);
        }
        let tree = editor.write(|tree| scratch.write(tree)).map_err(io::Error::other)?;
        let commit = scratch.write(&commit_of(tree, parents)).map_err(io::Error::other)?;
        made.extend(store(mirror, &reader, &scratch)?);
        Ok(Ok(Self { parents, commit, made, conflicts }))
    }
}

/// The tree as git would leave it, and the paths that it could not merge. `None` for unrelated ones.
fn merge_trees(
    scratch: &Scratch,
    [ours, theirs]: [ObjectId; 2],
) -> io::Result<Option<(ObjectId, BTreeMap<RepoPath, Sides>)>> {
    let filter =
        || gix::filter::plumbing::Pipeline::new(<_>::default(), ours.kind(), <_>::default());
    let no_attributes = || {
        let state = State::AttributesStack(<_>::default());
        gix::worktree::Stack::new("", state, <_>::default(), Vec::new(), Vec::new())
    };
    let mut differ = gix::diff::blob::Platform::new(
        <_>::default(),
        gix::diff::blob::Pipeline::new(<_>::default(), filter(), Vec::new(), <_>::default()),
        gix::diff::blob::pipeline::Mode::ToGit,
        no_attributes(),
    );
    let mut merger = merging::blob::Platform::new(
        merging::blob::Pipeline::new(<_>::default(), filter(), <_>::default()),
        merging::blob::pipeline::Mode::ToGit,
        no_attributes(),
        Vec::new(),
        <_>::default(),
    );
    let mut options = merging::commit::Options { allow_missing_merge_base: true, ..<_>::default() };
    options.tree_merge.rewrites = Some(<_>::default());
    // As git's own merge does.
    options.tree_merge.blob_merge.text.diff_algorithm = gix::diff::blob::Algorithm::Histogram;
    let labels = Labels {
        ancestor: None,
        current: Some(conflict::OURS.into()),
        other: Some(conflict::THEIRS.into()),
    };
    let outcome = merging::commit(
        ours,
        theirs,
        labels,
        &mut gix::revwalk::Graph::new(scratch, None),
        &mut differ,
        &mut merger,
        scratch,
        &mut |id| id.to_string(),
        <_>::default(),
        options,
    )
    .map_err(io::Error::other)?;
    if outcome.merge_bases.is_none() {
        return Ok(None);
    }

    let merging::tree::Outcome { mut tree, index, .. } = outcome.tree_merge;
    let (as_git, mut unmerged) = (<_>::default(), BTreeMap::<_, Sides>::new());
    if index.has_unmerged_entries(as_git) {
        let index = index.to_index(as_git, None, scratch, crate::objects::NAME_RULES);
        let index = index.map_err(io::Error::other)?;
        for entry in index.entries() {
            let side = match entry.stage() {
                Stage::Ours => 0,
                Stage::Theirs => 1,
                Stage::Unconflicted | Stage::Base => continue,
            };
            let kind = entry.mode.to_tree_entry_mode().map(|mode| mode.kind().into());
            unmerged.entry(RepoPath::new(entry.path(&index))).or_default()[side] =
                kind.map(|kind| (kind, entry.id));
        }
    }
    Ok(Some((tree.write(|tree| scratch.write(tree)).map_err(io::Error::other)?, unmerged)))
}

/// With no time and no setting in it, so that it is the same whenever it is made.
fn commit_of(tree: ObjectId, parents: [ObjectId; 2]) -> gix::objs::Commit {
    let (name, email) = ("Lockwork".into(), "lockwork@localhost".into());
    let author = gix::actor::Signature { name, email, time: <_>::default() };
    gix::objs::Commit {
        tree,
        parents: parents.into_iter().collect(),
        committer: author.clone(),
        author,
        encoding: None,
        message: "Merge the base branch, with any conflict marked\n".into(),
        extra_headers: Vec::new(),
    }
}

/// Moves the new objects into the mirror, and names those that are no commits.
fn store(mirror: &Mirror, reader: &Reader, scratch: &Scratch) -> io::Result<Vec<ObjectId>> {
    let mut made = Vec::new();
    for (id, (kind, bytes)) in scratch.reset_object_memory().iter().flat_map(|all| all.iter()) {
        reader.0.write_buf(*kind, bytes).map_err(io::Error::other)?;
        // Under root the sandbox is another user, and must read it whatever the umask is.
        let hex = id.to_string();
        let folder = mirror.object_folder().join(&hex[..2]);
        fs::set_permissions(folder.join(&hex[2..]), Permissions::from_mode(0o444))?;
        fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        made.extend((*kind != ObjectKind::Commit).then_some(*id));
    }
    Ok(made)
}
