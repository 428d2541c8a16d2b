//! The repository that a launch names, and where in it the run starts.

use std::path::PathBuf;

use lockwork_core::{Code, Deliver, Error, Result, Tenancy};
use lockwork_directory::{Caller, Repository};
use lockwork_workspace::Origin;

use crate::Home;

pub enum Source {
    /// A registered repository's id, name or URL.
    Registered(String),
    /// Only the operator may name one.
    Typed {
        /// A path or a git URL.
        repo: String,
        /// Where a relative path starts.
        directory: PathBuf,
        dirty: bool,
        copy: Vec<String>,
    },
}

pub(super) struct Found {
    pub origin: Origin,
    pub base_branch: Option<String>,
    pub base_commit: Option<String>,
    /// The record of the working tree.
    pub snapshot: Option<Vec<u8>>,
    pub copied: Vec<String>,
}

impl Source {
    pub(super) fn tenancy<'a>(
        &self,
        caller: &'a Caller,
        deliver: Deliver,
    ) -> Result<(Tenancy, Option<&'a Repository>)> {
        match self {
            Self::Registered(typed) => {
                caller.may_launch(typed, deliver).map(|(it, tenancy)| (tenancy, Some(it)))
            }
            Self::Typed { .. } => caller.may_launch_unregistered().map(|tenancy| (tenancy, None)),
        }
    }

    pub(super) async fn examine(
        &self,
        registered: Option<&Repository>,
        base_branch: Option<String>,
        deliver: Deliver,
        home: &Home,
    ) -> Result<Found> {
        let origin = match self {
            Self::Typed { repo, directory, .. } => Origin::parse(repo, directory)?,
            Self::Registered(_) => {
                Origin::from_parts(registered.map(|it| it.url.clone()).unwrap_or_default(), None)
            }
        };
        let (origin, checked_out) = origin.locate().await?;
        let head = checked_out.filter(|head| base_branch.is_none() || base_branch == head.branch);
        if let Some(branch) = base_branch.as_deref().filter(|_| head.is_none()) {
            origin.check_local_branch(branch).await?;
        }
        let base_branch = base_branch.or_else(|| head.as_ref()?.branch.clone());
        let mut found =
            Found { origin, base_branch, base_commit: None, snapshot: None, copied: Vec::new() };
        let Self::Typed { directory, dirty, copy, .. } = self else { return Ok(found) };

        // What the user sees now, even if the run must wait its turn.
        found.base_commit = head.as_ref().map(|head| head.commit.to_string());
        let work_tree = |flag| found.origin.work_tree().ok_or_else(|| no_work_tree(flag));
        for path in copy {
            found.copied.push(work_tree("--copy")?.ignored_file(path, directory).await?);
        }
        if *dirty {
            let (tree, head) = (work_tree("--dirty")?, head.ok_or_else(dirty_elsewhere)?);
            if deliver != Deliver::None && tree.has_conflicts().await {
                let hint =
                    "finish or abort the merge first, or deliver nothing and apply the result";
                return Err(Error::new(
                    Code::InvalidRequest,
                    "your files have unresolved conflicts",
                    hint,
                ));
            }
            found.snapshot = Some(tree.snapshot(head.commit, &home.scratch()).await?.to_record()?);
        }
        Ok(found)
    }
}

pub(crate) fn no_work_tree(what: &str) -> Error {
    let message = format!("{what} needs a working tree on this machine");
    Error::new(Code::InvalidRequest, message, "run it in a clone of the repository")
}

fn dirty_elsewhere() -> Error {
    let message = "--dirty starts from what is checked out, and --base names another branch";
    Error::new(Code::InvalidRequest, message, "leave one of the two out")
}
