//! Brings kept changes into the user's working tree. Nothing else writes there.
//!
//! The changes may come from a server, so every rule on what is written is checked here.

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;

use lockwork_core::{Code, Error, Operation, RepoPath, Result, Run, RunId, listed, path_flag};
use lockwork_gate::Policy;
use lockwork_scan::path;
use lockwork_workspace::{Application, Change, Diff, Kind, Lineage, Origin, WorkTree};

use crate::applied::Applied;
use crate::kept_work::{Ancestor, Objection};
use crate::launch::no_work_tree;
use crate::relaunch::{kept_nothing, not_in_change};
use crate::repo_config::RepoConfig;
use crate::start::own_tree;
use crate::{Home, KeptWork};

const MAX_LISTED: usize = 10;

pub struct Apply {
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
    applied: Applied,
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

    /// `works` are merged in their order.
    pub async fn new(works: Vec<KeptWork>, apply: &Apply, home: &Home) -> Result<Self> {
        let first = works.first().ok_or_else(|| Error::internal("no run to apply"))?.run.clone();
        let tree = target(apply, &first).await?;
        let policy = Policy {
            allow_binary: RepoConfig::read(tree.path())?.unwrap_or_default().allow_binary,
            ..Policy::default()
        };
        home.create()?;
        let mut plan = Self {
            folder: tree.path().to_owned(),
            runs: works.iter().map(|work| work.run.id).collect(),
            concerns: Vec::new(),
            applied: Applied::to(tree.path(), home),
            _turn: home.lock_applying()?,
            application: Application::new(tree.clone()).await?,
        };
        let mut unmatched = apply.exclude.clone();
        for KeptWork { run, change, earlier, dirty, objections } in works {
            let mut trim = |change: Change, exclude: &[String]| {
                unmatched.retain(|name| !change.paths().any(|path| path.is_within(name)));
                change.without(&[exclude, &apply.exclude].concat())
            };
            let diff = Diff::new(trim(change.ok_or_else(|| kept_nothing(&run))?.0, &[]));
            check_applicable(&run, diff.change(), &tree).await?;
            let lineage =
                lineage(&run, diff.change(), earlier, &plan.applied, dirty.map(|it| it.0), trim);
            let altered = plan.application.add(&run.id.short(), &lineage)?;

            let undone = altered.iter().filter(|it| it.undoes_own_edit);
            let undone = undone
                .map(|it| (it.path.clone(), "the agent undid your uncommitted edit".to_owned()));
            let altered: HashSet<&RepoPath> = altered.iter().map(|it| &it.path).collect();
            let reasons = reasons_to_ask(objections, &policy, &diff).into_iter();
            for (path, reason) in reasons.chain(undone).chain(risky_restorations(&lineage)) {
                let is_settled = apply.admit.iter().any(|name| path.is_within(name))
                    || plan.concerns.iter().any(|concern| concern.path == path);
                if altered.contains(&path) && !is_settled {
                    plan.concerns.push(Concern { path, reason });
                }
            }
        }
        // A typo would leave in what was to be left out.
        match unmatched.first() {
            Some(name) => Err(not_in_change(&format!("--exclude {name}"), &first)),
            None => Ok(plan),
        }
    }

    /// Writes every file, or none.
    pub fn write(self) -> Result<()> {
        if !self.concerns.is_empty() {
            return Err(refused(&self.concerns));
        }
        self.application.write()?;
        self.applied.record(&self.runs);
        Ok(())
    }
}

/// The gravest come first.
fn reasons_to_ask(
    objections: Vec<Objection>,
    policy: &Policy,
    diff: &Diff,
) -> Vec<(RepoPath, String)> {
    let files = &diff.change().files;
    let mut reasons =
        Vec::from_iter(objections.into_iter().filter_map(|Objection { path, description }| {
            let edit = files.iter().find(|edit| edit.path.to_string() == path)?;
            Some((edit.path.clone(), format!("the security review found: {description}")))
        }));
    reasons.extend(
        policy.objections(diff).into_iter().map(|(path, finding)| (path, finding.description)),
    );
    reasons.extend(files.iter().filter(|edit| edit.after.is_some()).filter_map(|edit| {
        Some((edit.path.clone(), path::runs_unasked(&edit.path)?.description.to_owned()))
    }));
    reasons
}

/// Where a run undid an earlier edit, the base's content is written, on the record's word alone.
fn risky_restorations(lineage: &Lineage<'_>) -> Vec<(RepoPath, String)> {
    let changes = lineage.earlier.iter().map(|(change, _)| change).chain(&lineage.dirty);
    let undone = changes
        .flat_map(|change| &change.files)
        .filter(|edit| lineage.change.edit(&edit.path).is_none());
    let risky = undone.filter_map(|edit| {
        let link = (edit.before.as_ref()?.kind == Kind::Symlink).then_some("a link");
        let rules = [path::sensitive, path::protected, path::runs_unasked];
        let what =
            link.or_else(|| Some(rules.iter().find_map(|rule| rule(&edit.path))?.description))?;
        Some((edit.path.clone(), format!("it would be restored, and is {what}")))
    });
    risky.collect()
}

fn lineage<'a>(
    run: &Run,
    change: &'a Change,
    ancestors: Vec<Ancestor>,
    applied: &Applied,
    dirty: Option<Change>,
    mut trim: impl FnMut(Change, &[String]) -> Change,
) -> Lineage<'a> {
    let mut as_applied = |change, exclude: &[String]| {
        let mut change = trim(change, exclude);
        change.files.retain(|edit| !is_unsafe(&edit.path));
        change
    };
    // What a publication left out was not undone, so it must not be undone in the user's tree.
    let (mut earlier, mut exclude) = (Vec::new(), run.spec.excluded().to_vec());
    for Ancestor { id, change, excluded } in ancestors {
        earlier.extend(change.map(|change| (as_applied(change.0, &exclude), applied.holds(id))));
        exclude.extend(excluded);
    }
    Lineage { change, dirty: dirty.map(|dirty| as_applied(dirty, &exclude)), earlier }
}

fn is_unsafe(path: &RepoPath) -> bool {
    path::sensitive(path) == Some(path::GIT) || path::unclassifiable(path).is_some()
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
    if change.merged.is_some() {
        return Err(Error::new(
            Code::ApplyRefused,
            format!("run {} kept a merge, which files alone cannot hold", run.id.short()),
            format!("publish it: lockwork runs publish {} --deliver draft_pr", run.id.short()),
        ));
    }
    if tree.path() != run.spec.repo.as_str() && !tree.has_commit(change.base).await {
        return Err(unrelated(run, tree));
    }
    change.check_complete()?;
    let Some(path) = change.paths().find(|path| is_unsafe(path)) else { return Ok(()) };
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
