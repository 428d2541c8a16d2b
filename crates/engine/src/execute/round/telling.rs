//! What a round says: to its agent about the branch, and as its commit's subject.

use lockwork_core::{FollowUpKind, RepoPath, Result, RunSpec, inert_line, listed};
use lockwork_workspace::Change;

use crate::execute::Ground;

const MAX_LISTED: usize = 100;

/// Where the agent of a round stands, when it starts from `change`.
pub fn situation(ground: &Ground, change: Option<&Change>) -> Result<Option<String>> {
    let (Some(round), Some(change)) = (&ground.round, change) else { return Ok(None) };
    let base = change.merged.unwrap_or(round.base_tip);
    let mut parts = vec![format!(
        "[Lockwork] You did this task before, and it is now a pull request. That work is already \
         committed, with whatever people have added to it: `git diff {base}...{}` shows it against \
         the base branch. Do not do it again. What you change now is added as one commit.",
        change.base
    )];
    if let Some(merge) = ground.mirror.clean_merge(change)? {
        parts.push(
            "The newer base branch has been merged in: HEAD^1 is the work branch, and HEAD^2 the \
             base branch. Change nothing that the merge does not call for."
                .to_owned(),
        );
        let left = ground.mirror.unresolved(change)?;
        let open = Vec::from_iter(merge.conflicts.iter().filter(|it| left.contains(&it.path)));
        if !open.is_empty() {
            parts.push(format!(
                "Resolve these conflicts, keeping what both sides meant: {}.\n\nEach of these files \
                 is text with conflict markers, even where a side is empty because it has no such \
                 file, or is a note that stands for a binary. Put the right content in its place, \
                 or delete it. No marker may stay, and you need not commit.",
                inert_line(&listed(open.iter(), MAX_LISTED))
            ));
        }
    }
    Ok(Some(parts.join("\n\n")))
}

pub fn conflicts_left(paths: &[RepoPath]) -> String {
    format!(
        "[Lockwork] Conflict markers are left in: {}. Resolve each, or say why a person must.",
        inert_line(&listed(paths.iter(), MAX_LISTED))
    )
}

/// For a round whose agent proposed none: the original task would be a wrong one.
pub fn subject(spec: &RunSpec) -> Option<String> {
    Some(match (spec.follows.as_ref()?.kind, &spec.base_branch) {
        (FollowUpKind::Fix, _) => "Address the review".to_owned(),
        (FollowUpKind::Repair, _) => "Fix a failed check".to_owned(),
        (FollowUpKind::Update, Some(base)) => format!("Merge branch '{base}'"),
        (FollowUpKind::Update, None) => "Merge the base branch".to_owned(),
    })
}
