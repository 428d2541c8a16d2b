//! From the user's clone to the registered repository and the branch that it stands for.

use std::path::PathBuf;

use bstr::ByteSlice;
use lockwork_core::{Code, Error, Result, listed, shell_quoted};
use lockwork_workspace::{Base, Git, Origin, WorkTree};

use crate::host;

const MAX_NAMED: usize = 3;

pub struct Cloned {
    top: PathBuf,
    tree: Option<WorkTree>,
    head: Base,
}

/// Something that a server may know the clone by.
pub struct Place {
    /// Without a credential.
    pub address: String,
    /// `None` for the clone's own folder.
    remote: Option<String>,
}

impl Cloned {
    /// `None` unless `typed` is a folder.
    pub async fn at(typed: &str) -> Result<Option<Self>> {
        let directory = host::directory()?;
        if !directory.join(typed).exists() {
            return Ok(None);
        }
        let (origin, head) = Origin::parse(typed, &directory)?.locate().await?;
        let tree = origin.work_tree();
        let top = origin.into_parts()?.0.into();
        Ok(head.map(|head| Self { top, tree, head }))
    }

    /// Its remotes, `origin` first, and then its folder.
    pub async fn places(&self) -> Vec<Place> {
        let remotes = self.git(&["remote"]).await.unwrap_or_default();
        let mut remotes = Vec::from_iter(remotes.lines());
        remotes.sort_by_key(|remote| *remote != "origin");
        let mut places = Vec::new();
        for remote in remotes {
            let url = self.git(&["remote", "get-url", "--", remote]).await;
            let parts = url
                .and_then(|url| Origin::parse(&url, &self.top).and_then(Origin::into_parts).ok());
            places.extend(
                parts.map(|(address, _)| Place { address, remote: Some(remote.to_owned()) }),
            );
        }
        places.push(Place { address: self.top.to_string_lossy().into_owned(), remote: None });
        places
    }

    /// The base branch, and notes on how it differs from what the user sees.
    pub async fn start_at(&self, place: &Place) -> Result<(Option<String>, Vec<String>)> {
        let mut notes = Vec::new();
        match (&self.head.branch, &place.remote) {
            (None, _) => notes.push("no branch is checked out, so it starts from the default one (--base names another)".to_owned()),
            (Some(branch), Some(remote)) => {
                let unpushed = format!("refs/remotes/{remote}/{branch}..{}", self.head.commit);
                match self.git(&["rev-list", "--count", &unpushed, "--"]).await.as_deref() {
                    None => return Err(only_here(remote, branch)),
                    Some("0") => {}
                    Some(count) => notes.push(format!("left out as not pushed: {count} of your commits on {branch}")),
                }
            }
            (Some(_), None) => {}
        }
        if let Some(tree) = &self.tree {
            let changed = tree.uncommitted().await.unwrap_or_default().changed;
            if !changed.is_empty() {
                notes.push(format!(
                    "left out as uncommitted: {}",
                    listed(changed.iter(), MAX_NAMED)
                ));
            }
        }
        Ok((self.head.branch.clone(), notes))
    }

    pub fn unregistered(&self) -> Error {
        Error::new(
            Code::ConnectionNotFound,
            format!(
                "no repository that you can reach is registered as {} or a remote of it",
                self.top.display()
            ),
            "give --repo a name from `lockwork repos list`, or register it with `lockwork repos add`",
        )
    }

    async fn git(&self, args: &[&str]) -> Option<String> {
        Some(Git::at(&self.top).args(args).run().await.ok()?.trim().to_str_lossy().into_owned())
    }
}

fn only_here(remote: &str, branch: &str) -> Error {
    Error::new(
        Code::InvalidBaseBranch,
        format!("your branch `{branch}` is not on {remote}, so the server cannot start from it"),
        format!(
            "name another with --base, or push it: git push -u {} {}",
            shell_quoted(remote),
            shell_quoted(branch)
        ),
    )
}
