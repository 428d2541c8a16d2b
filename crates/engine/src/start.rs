//! What a run takes from earlier runs and from the user's working tree, and what it leaves there.

use lockwork_core::{RepoPath, Result, Run, RunSpec, listed};
use lockwork_scan::{path, secret};
use lockwork_workspace::{Change, Origin, Start, WorkTree};

use crate::Engine;
use crate::launch::no_work_tree;
use crate::repo_config::FILE_NAME;

const MAX_NAMED: usize = 3;

impl Engine {
    pub(crate) async fn start_of(&self, run: &Run, origin: &Origin) -> Result<Start> {
        let change = match run.spec.parent() {
            Some(parent) => {
                let change = self.kept(&self.store.run(parent).await?).await?;
                Some(Change { side_work: Vec::new(), ..change.without(run.spec.excluded()) })
            }
            None => {
                self.store.dirty(run.id).await?.as_deref().map(Change::from_record).transpose()?
            }
        };
        let mut secrets = change.as_ref().map(|change| change.withheld.clone()).unwrap_or_default();
        let mut copies = Vec::new();
        for path in &run.spec.copy {
            let copy = origin
                .work_tree()
                .ok_or_else(|| no_work_tree("--copy"))
                .and_then(|tree| tree.copy(path));
            let copy = match copy {
                // Only a verification could use it there, and that says so if it fails.
                Err(_) if run.spec.publishes.is_some() => continue,
                copy => copy?,
            };
            secrets.extend(secret::values_in(&copy.path, &copy.bytes));
            copies.push(copy);
        }
        secrets.sort_unstable();
        secrets.dedup();
        Ok(Start { change, copies, secrets, set_up: None })
    }
}

/// The launcher's own files. A registered repository has none, even if it is a path.
pub(crate) fn own_tree(spec: &RunSpec) -> Option<WorkTree> {
    Origin::from_parts(spec.repo.clone(), None)
        .work_tree()
        .filter(|_| spec.tenancy.repo_id.is_none())
}

/// What the user has in their working tree and the run will not see, as sentences.
pub async fn left_out(spec: &RunSpec) -> Vec<String> {
    let starts_from_checkout = spec.base_commit.is_some() && spec.parent().is_none();
    let Some(tree) = own_tree(spec).filter(|_| starts_from_checkout) else { return Vec::new() };
    // This only informs, so a tree that cannot be read does not stop the run.
    let mut found = tree.uncommitted().await.unwrap_or_default();
    found.changed.retain(|file| !spec.dirty && !file.is_named(FILE_NAME));
    found.ignored.retain(|file| {
        let is_copied = spec.copy.iter().any(|name| file.is_named(name));
        path::sensitive(file) == Some(path::DOTENV) && !is_copied
    });
    let sentence = |what: &str, paths: &[RepoPath], flag: &str| {
        let names = listed(paths.iter(), MAX_NAMED);
        (!paths.is_empty()).then(|| format!("left out as {what}: {names} ({flag} brings them in)"))
    };
    let sentences = [
        sentence("uncommitted", &found.changed, "--dirty"),
        sentence("ignored", &found.ignored, "--copy"),
    ];
    sentences.into_iter().flatten().collect()
}

/// What can be said when there was no time for [`left_out`].
pub fn may_be_left_out(spec: &RunSpec) -> String {
    match spec.dirty {
        true => "ignored files are left out (--copy brings one in)".to_owned(),
        false => "any uncommitted edits are left out (--dirty brings them in)".to_owned(),
    }
}
