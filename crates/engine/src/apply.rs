//! Brings kept changes into the user's working tree. Nothing else writes there.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::PathBuf;

use lockwork_core::{
    Code, Error, Finding, Operation, RepoPath, Result, Run, RunId, listed, path_flag,
};
use lockwork_directory::{Caller, Control};
use lockwork_gate::{Policy, file_key};
use lockwork_scan::path;
use lockwork_store::Mark;
use lockwork_workspace::{Application, Change, Diff, Lineage, Origin, WorkTree};

use crate::Engine;
use crate::launch::no_work_tree;
use crate::relaunch::not_in_change;
use crate::repo_config::RepoConfig;
use crate::start::own_tree;

const MAX_LISTED: usize = 10;
const VERDICTS_PER_READ: usize = 500;

pub struct Apply {
    /// Merged in this order.
    pub runs: Vec<String>,
    pub exclude: Vec<String>,
    /// Paths with a [`Concern`] that the user has agreed to beforehand.
    pub admit: Vec<String>,
    /// Without it, the first run's own working tree, unless `directory` is in another of the same
    /// repository, or the run has none.
    pub repo: Option<String>,
    pub directory: PathBuf,
}

/// Why a person should look before a file is written.
pub struct Concern {
    pub path: RepoPath,
    pub reason: String,
}

/// Merged without a conflict, and not yet written.
pub struct Plan {
    pub folder: PathBuf,
    pub runs: Vec<RunId>,
    concerns: Vec<Concern>,
    application: Application,
    /// Another plan would be made for files that this one is about to change.
    _turn: File,
}

impl Plan {
    pub fn concerns(&self) -> &[Concern] {
        &self.concerns
    }

    /// Records that a person saw every concern, and agreed.
    pub fn consent(&mut self) {
        self.concerns.clear();
    }

    pub fn files(&self) -> Vec<(String, Operation)> {
        self.application
            .operations()
            .map(|(path, operation)| (path.to_string(), operation))
            .collect()
    }
}

impl Engine {
    pub async fn plan(&self, caller: &Caller, apply: Apply) -> Result<Plan> {
        let mut runs = Vec::new();
        for prefix in &apply.runs {
            runs.push(self.find::<Control>(caller, prefix).await?.into_inner());
        }
        let first = runs.first().ok_or_else(|| Error::internal("no run to apply"))?;
        let tree = target(&apply, first).await?;
        let policy = Policy {
            allow_binary: RepoConfig::read(tree.path())?.unwrap_or_default().allow_binary,
            ..Policy::default()
        };
        let mut plan = Plan {
            folder: tree.path().to_owned(),
            runs: runs.iter().map(|run| run.id).collect(),
            concerns: Vec::new(),
            _turn: self.home.lock_applying()?,
            application: Application::new(tree.clone()).await?,
        };
        let mut unmatched = apply.exclude.clone();
        for run in &runs {
            let mut trim = |change: Change, exclude: &[String]| {
                unmatched.retain(|name| !change.paths().any(|path| path.is_within(name)));
                change.without(&[exclude, &apply.exclude].concat())
            };
            let diff = Diff::new(trim(self.kept(run).await?, &[]));
            check_applicable(run, diff.change(), &tree).await?;
            let lineage = self.lineage(run, diff.change(), trim).await?;
            let altered = plan.application.add(&run.id.short(), &lineage)?;

            let undone = altered.iter().filter(|it| it.undoes_own_edit);
            let undone = undone
                .map(|it| (it.path.clone(), "the agent undid your uncommitted edit".to_owned()));
            let altered: HashSet<&RepoPath> = altered.iter().map(|it| &it.path).collect();
            for (path, reason) in
                self.reasons_to_ask(run, &policy, &diff).await?.into_iter().chain(undone)
            {
                let is_settled = apply.admit.iter().any(|name| path.is_within(name))
                    || plan.concerns.iter().any(|concern| concern.path == path);
                if altered.contains(&path) && !is_settled {
                    plan.concerns.push(Concern { path, reason });
                }
            }
        }
        // A typo would leave in what was to be left out.
        match unmatched.first() {
            Some(name) => Err(not_in_change(&format!("--exclude {name}"), first)),
            None => Ok(plan),
        }
    }

    /// Writes every file of the plan, or none.
    pub async fn apply(&self, plan: Plan) -> Result<()> {
        if !plan.concerns.is_empty() {
            return Err(refused(&plan.concerns));
        }
        plan.application.write()?;
        for run in plan.runs {
            self.store.mark(run, Mark::Applied).await?;
        }
        Ok(())
    }

    /// The gravest come first.
    async fn reasons_to_ask(
        &self,
        run: &Run,
        policy: &Policy,
        diff: &Diff,
    ) -> Result<Vec<(RepoPath, String)>> {
        let files = &diff.change().files;
        let mut reasons = Vec::new();
        for edits in files.chunks(VERDICTS_PER_READ) {
            let keys: Vec<String> = edits.iter().map(file_key).collect();
            let standing: HashMap<String, Vec<Finding>> = self
                .store
                .verdicts(run.spec.tenancy.organization_id, &keys)
                .await?
                .into_iter()
                .collect();
            reasons.extend(edits.iter().zip(&keys).filter_map(|(edit, key)| {
                let finding = standing.get(key)?.first()?;
                Some((
                    edit.path.clone(),
                    format!("the security review found: {}", finding.description),
                ))
            }));
        }
        reasons.extend(
            policy.objections(diff).into_iter().map(|(path, finding)| (path, finding.description)),
        );
        reasons.extend(files.iter().filter(|edit| edit.after.is_some()).filter_map(|edit| {
            Some((edit.path.clone(), path::runs_unasked(&edit.path)?.description.to_owned()))
        }));
        Ok(reasons)
    }

    async fn lineage<'a>(
        &self,
        run: &Run,
        change: &'a Change,
        mut trim: impl FnMut(Change, &[String]) -> Change,
    ) -> Result<Lineage<'a>> {
        // What a publication left out was not undone, so it must not be undone in the user's tree.
        let (mut earlier, mut first, mut exclude) =
            (Vec::new(), run.id, run.spec.excluded().to_vec());
        for ancestor in self.ancestors(run).await? {
            if let Some(change) = self.change(ancestor.id).await? {
                earlier.push((trim(change, &exclude), ancestor.applied_at.is_some()));
            }
            exclude.extend_from_slice(ancestor.spec.excluded());
            first = ancestor.id;
        }
        let dirty =
            self.store.dirty(first).await?.as_deref().map(Change::from_record).transpose()?;
        Ok(Lineage { change, dirty: dirty.map(|dirty| trim(dirty, &exclude)), earlier })
    }
}

async fn target(apply: &Apply, first: &Run) -> Result<WorkTree> {
    let named = async {
        let origin = Origin::parse(apply.repo.as_deref().unwrap_or("."), &apply.directory)?;
        origin.locate().await?.0.work_tree().ok_or_else(|| no_work_tree("`runs apply`"))
    };
    let own = own_tree(&first.spec);
    match (own.filter(|_| apply.repo.is_none()), named.await) {
        (Some(own), Ok(here)) if here.is_sibling_of(&own).await => Ok(here),
        (Some(own), _) => Ok(own),
        (None, named) => named,
    }
}

async fn check_applicable(run: &Run, change: &Change, tree: &WorkTree) -> Result<()> {
    if tree.path() != run.spec.repo.as_str() && !tree.has_commit(change.base).await {
        return Err(unrelated(run, tree));
    }
    change.check_complete()?;
    let is_unsafe = |path: &&RepoPath| {
        path::sensitive(path) == Some(path::GIT) || path::unclassifiable(path).is_some()
    };
    let Some(path) = change.paths().find(is_unsafe) else { return Ok(()) };
    Err(Error::new(
        Code::ApplyRefused,
        format!("nothing was written, because git could mistake `{path}` for its own"),
        format!("take the rest with {}", path_flag("exclude", &path.to_string())),
    ))
}

fn refused(concerns: &[Concern]) -> Error {
    let reasons =
        listed(concerns.iter().map(|it| format!("{} ({})", it.path, it.reason)), MAX_LISTED);
    let flags = |flag: &str| match concerns.len() {
        ..=MAX_LISTED => {
            Vec::from_iter(concerns.iter().map(|it| path_flag(flag, &it.path.to_string())))
                .join(" ")
        }
        _ => format!("--{flag} <file or folder>"),
    };
    Error::new(
        Code::ApplyRefused,
        format!("nothing was written, because these need your word: {reasons}"),
        format!(
            "read them with `lockwork runs diff`, then add {} or {}",
            flags("admit"),
            flags("exclude")
        ),
    )
}

fn unrelated(run: &Run, tree: &WorkTree) -> Error {
    Error::new(
        Code::AgentRunBaseMismatch,
        format!(
            "{} lacks the commit that run {} started from",
            tree.path().display(),
            run.id.short()
        ),
        format!("fetch from {} first, or name a clone of it with --repo", run.spec.repo),
    )
}
