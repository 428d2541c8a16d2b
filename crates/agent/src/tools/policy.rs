//! The scanners that see a tool call before it runs. They guide an agent and are no wall: the
//! sandbox and the gate are.

use std::path::{Component, Path};
use std::time::Duration;

use lockwork_core::RepoPath;
use lockwork_guest::{Exec, Exit, WORKSPACE};
use lockwork_scan::{Hit, content, path, shell};

use super::{ToolError, Tools};

const MAX_LISTED: usize = 5;

impl Tools {
    pub(crate) async fn check_command(&self, command: &str) -> Result<(), ToolError> {
        let verdict = shell::check(command);
        if let Some(shell::Refusal { rule, advice }) = verdict.refusal {
            return Err(format!("Refused, and nothing ran: {}. {advice}", rule.description).into());
        }
        for target in &verdict.write_targets {
            self.check_path(target).await?;
        }
        Ok(())
    }

    /// Gives the warnings for a write that may go ahead.
    pub(crate) async fn check_write(
        &self,
        path: &str,
        old: &[u8],
        new: &[u8],
    ) -> Result<Vec<String>, ToolError> {
        let inside = in_workspace(path);
        if let Some(path) = &inside {
            self.check_path(path).await?;
        }
        let verdict = content::check(&inside.unwrap_or_else(|| RepoPath::new(path)), old, new);
        let listed = |hits: &[Hit]| -> Vec<String> {
            let hits = hits.iter().take(MAX_LISTED);
            hits.map(|hit| format!("line {} has {}", hit.line, hit.rule.description)).collect()
        };
        if !verdict.blocks.is_empty() {
            return Err(ToolError::Told(format!(
                "Refused, and nothing was written: {}. Read the value from the environment, or use \
                 a plain placeholder.",
                listed(&verdict.blocks).join("; ")
            )));
        }
        Ok(listed(&verdict.warnings).iter().map(|warning| format!("Warning: {warning}.")).collect())
    }

    async fn check_path(&self, target: &RepoPath) -> Result<(), ToolError> {
        let Some(rule) = path::sensitive(target) else { return Ok(()) };
        // An ignored file is never part of a change.
        if rule == path::DOTENV && self.is_ignored(target).await? {
            return Ok(());
        }
        Err(ToolError::Told(format!(
            "Refused, and nothing was written: {target} is {}. If the task needs it, say in your \
             answer what a person should put there.",
            rule.description
        )))
    }

    async fn is_ignored(&self, target: &RepoPath) -> Result<bool, ToolError> {
        let argv = ["git", "check-ignore", "-q", "--", &format!("./{target}")].map(str::to_owned);
        let exec = Exec { argv: argv.into(), timeout: Duration::from_secs(30), keep_bytes: 1000 };
        Ok(self.guest.exec(exec).await?.exit == Exit::Code(0))
    }
}

/// `path` from the repository's root, unless it lies outside.
fn in_workspace(path: &str) -> Option<RepoPath> {
    let absolute = Path::new(WORKSPACE).join(path);
    let mut parts = Vec::new();
    for component in absolute.components() {
        match component {
            Component::Normal(name) => parts.push(name.to_str()?),
            Component::ParentDir => drop(parts.pop()),
            Component::RootDir | Component::CurDir | Component::Prefix(_) => {}
        }
    }
    let absolute = format!("/{}", parts.join("/"));
    Some(RepoPath::new(absolute.strip_prefix(WORKSPACE)?.strip_prefix('/')?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_path_is_judged_as_that_path() {
        for path in [".env", "./.env", "a/../.env", "/workspace//.env", "../workspace/.env"] {
            assert_eq!(in_workspace(path), Some(RepoPath::new(".env")), "{path}");
        }
        for path in ["/tmp/.env", "../.env", "/workspace2/.env"] {
            assert_eq!(in_workspace(path), None, "{path}");
        }
    }
}
