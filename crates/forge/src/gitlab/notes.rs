//! Notes. GitLab lists no reviews: a verdict shows as a note of the system's, in the reviewer's name.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::GitLab;
use super::wire::User;
use crate::text::JOINER;
use crate::thread::oldest_first;
use crate::{Failure, Remark, RemarkKind, Thread};

#[derive(Deserialize, Serialize)]
struct Discussion {
    notes: Vec<Note>,
}

#[derive(Deserialize, Serialize)]
struct Note {
    id: u64,
    author: User,
    body: String,
    created_at: Timestamp,
    system: bool,
    internal: Option<bool>,
    resolved: Option<bool>,
    position: Option<Position>,
}

#[derive(Deserialize, Serialize)]
struct Position {
    new_path: Option<String>,
    old_path: Option<String>,
    new_line: Option<u32>,
    old_line: Option<u32>,
}

#[derive(Deserialize, Serialize)]
struct Reviewer {
    user: User,
    state: String,
}

impl Note {
    fn kind(&self) -> Option<RemarkKind> {
        match (self.system, self.body.as_str(), &self.position) {
            // What an agent is told may come back in its answer, which more people can read.
            _ if self.internal == Some(true) => None,
            (true, "requested changes", _) => Some(RemarkKind::ChangesRequested),
            (true, "approved this merge request", _) => Some(RemarkKind::Approval),
            (true, ..) => None,
            (false, _, None) => Some(RemarkKind::Comment),
            (false, _, Some(at)) => Some(RemarkKind::OnCode {
                path: at.new_path.clone().or_else(|| at.old_path.clone()).unwrap_or_default(),
                line: at.new_line.or(at.old_line),
                is_resolved: self.resolved == Some(true),
            }),
        }
    }
}

impl GitLab {
    pub(super) async fn notes(&self, thread: Thread) -> Result<Vec<Remark>, Failure> {
        let list = self.at(thread).beneath(&["discussions"]).all::<Vec<Discussion>>().await?;
        let mut notes = Vec::from_iter(list.into_iter().flat_map(|it| it.notes));
        notes.sort_by_key(|it| it.id);
        let mut relented = Vec::new();
        if notes.iter().any(|it| it.kind() == Some(RemarkKind::ChangesRequested)) {
            relented = self.relented(thread).await?;
        }
        let mut remarks = Vec::new();
        for note in notes {
            let is_withdrawn = |kind: &RemarkKind| {
                *kind == RemarkKind::ChangesRequested && relented.contains(&note.author.id)
            };
            let Some(kind) = note.kind().filter(|it| !is_withdrawn(it)) else { continue };
            remarks.push(Remark {
                id: format!("note-{}", note.id),
                author: self.author(note.author).await?,
                text: if note.system { String::new() } else { note.body },
                at: note.created_at,
                kind,
            });
        }
        Ok(oldest_first(remarks))
    }

    /// The reviewers who have approved, or have been asked to look again.
    async fn relented(&self, thread: Thread) -> Result<Vec<u64>, Failure> {
        let reviewers: Vec<Reviewer> = self.at(thread).beneath(&["reviewers"]).get().await?;
        let has_relented = |it: &Reviewer| matches!(it.state.as_str(), "approved" | "unreviewed");
        Ok(reviewers.into_iter().filter(has_relented).map(|it| it.user.id).collect())
    }
}

/// GitLab runs a line that starts with a slash as a command. Where it would not, as in a block of
/// code, differs between its versions, so no line is spared.
pub(super) fn without_quick_actions(text: &str) -> String {
    let (mut safe, mut is_at_start) = (String::with_capacity(text.len()), true);
    for it in text.chars() {
        if is_at_start && it == '/' {
            safe.push(JOINER);
        }
        let is_blank = it.is_whitespace() || it.is_control() || it == '\u{feff}';
        is_at_start = matches!(it, '\n' | '\r') || is_at_start && is_blank;
        safe.push(it);
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_starts_with_a_slash() {
        let safe = without_quick_actions("/merge\r\n \t/close a/b\r/x\n\0/y\n```\n//z\n> /w");

        assert_eq!(
            safe.replace(JOINER, "|"),
            "|/merge\r\n \t|/close a/b\r|/x\n\0|/y\n```\n|//z\n> /w"
        );
    }
}
