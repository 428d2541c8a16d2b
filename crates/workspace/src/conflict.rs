//! How a merge's conflicts are written into files, and how one that is left over is told.

use std::borrow::Cow;
use std::fmt::{self, Display};

use bstr::ByteSlice;
use gix::ObjectId;
use lockwork_core::RepoPath;

use crate::change::{Change, FileEdit, Kind};

/// The labels of the first parent's side and the second's. They are part of the merge's files, so
/// they cannot be the branches' names.
pub(crate) const OURS: &str = "work-branch";
pub(crate) const THEIRS: &str = "base-branch";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub path: RepoPath,
    cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    Lines,
    NotText,
    OnlyOurs,
    OnlyTheirs,
    Other,
}

pub(crate) struct Side {
    pub kind: Kind,
    pub id: ObjectId,
    pub bytes: Vec<u8>,
}

impl Conflict {
    /// Also gives the text for its file. `merged` is what git would have left there.
    pub(crate) fn marked(
        path: RepoPath,
        merged: Side,
        ours: Option<Side>,
        theirs: Option<Side>,
    ) -> (Self, Vec<u8>) {
        // A side that came with markers of its own may be all that is there.
        let is_a_side = ours.iter().chain(&theirs).any(|side| side.id == merged.id);
        let (cause, ours, theirs) = match (ours, theirs) {
            (Some(_), Some(_)) if !is_a_side && openings(&merged.bytes) > 0 => {
                return (Self { path, cause: Cause::Lines }, merged.bytes);
            }
            (Some(ours), Some(theirs)) => {
                let are_text = ours.note().is_none() && theirs.note().is_none();
                (if are_text { Cause::Other } else { Cause::NotText }, Some(ours), Some(theirs))
            }
            (Some(_), None) => (Cause::OnlyOurs, Some(merged), None),
            (None, _) => (Cause::OnlyTheirs, None, Some(merged)),
        };
        let [ours, theirs] = [ours, theirs].map(|side| side.map(Side::shown).unwrap_or_default());
        let (opening, closing) = (format!("<<<<<<< {OURS}\n"), format!(">>>>>>> {THEIRS}\n"));
        let text = [opening.as_bytes(), &ours, b"=======\n", &theirs, closing.as_bytes()].concat();
        (Self { path, cause }, text)
    }
}

impl Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self.cause {
            Cause::Lines => "both changed the same lines",
            Cause::NotText => "both changed it, and it is binary or a link",
            Cause::OnlyOurs => "the base branch deleted or moved it, or its folder",
            Cause::OnlyTheirs => "the work branch deleted or moved it, or its folder",
            Cause::Other => "each has its own file or mode there",
        };
        write!(f, "{} ({cause})", self.path)
    }
}

impl Side {
    /// What stands between markers for a side that is no text.
    fn note(&self) -> Option<String> {
        if self.kind == Kind::Symlink {
            return Some(format!("A symbolic link to {:?}\n", self.bytes.as_bstr()));
        }
        let note = || format!("A binary file, which `git cat-file blob {}` prints\n", self.id);
        self.bytes.contains(&0).then(note)
    }

    fn shown(self) -> Vec<u8> {
        let mut text = self.note().map_or(self.bytes, String::into_bytes);
        if text.last().is_some_and(|last| *last != b'\n') {
            text.push(b'\n');
        }
        text
    }
}

/// The conflicts that `change` does not touch, and the files in which it leaves or puts a marker.
pub(crate) fn left_by(change: &Change, conflicts: &[Conflict]) -> Vec<RepoPath> {
    let paths = || conflicts.iter().map(|conflict| &conflict.path);
    let untouched = paths().filter(|path| change.edit(path).is_none());
    let is_marked = |edit: &&FileEdit| {
        let [before, after] = [&edit.before, &edit.after]
            .map(|version| version.as_ref().map_or(&[][..], |version| &version.bytes));
        if !paths().any(|path| *path == edit.path) {
            return openings(after) > openings(before);
        }
        // Counted, because a file may have such lines of its own, as under a heading.
        let own = |sign| markers(before, sign).count().saturating_sub(openings(before));
        b"<=>".iter().any(|&sign| markers(after, sign).count() > own(sign))
    };
    let marked = change.files.iter().filter(is_marked).map(|edit| &edit.path);
    let mut left = Vec::from_iter(untouched.chain(marked).cloned());
    left.sort_unstable();
    left
}

/// `text` with the base branch's side in the place of each conflict.
pub fn as_on_base(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains_str(OURS) {
        return text.into();
    }
    let (mut kept, mut awaited) = (Vec::new(), b'<');
    for line in text.lines_with_terminator() {
        match (awaited, markers(line, awaited).next()) {
            (b'<', _) if openings(line) > 0 => awaited = b'=',
            (b'=', Some(_)) => awaited = b'>',
            (b'=', None) => {}
            (b'>', Some(_)) => awaited = b'<',
            _ => kept.extend(line),
        }
    }
    kept.into()
}

fn openings(text: &[u8]) -> usize {
    markers(text, b'<').filter(|label| label.starts_with(OURS.as_bytes())).count()
}

/// The label of each line that starts with seven of `sign`, or with eight as after a rename.
fn markers(text: &[u8], sign: u8) -> impl Iterator<Item = &[u8]> {
    text.lines().filter_map(move |line| {
        let (run, label) = line.split_once_str(" ").unwrap_or((line, b""));
        (matches!(run.len(), 7 | 8) && run.iter().all(|&byte| byte == sign)).then_some(label)
    })
}
