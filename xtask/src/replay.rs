//! How often the gate's deterministic checks would have refused what people really committed.

mod history;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use lockwork_core::{FindingSource, RepoPath};
use lockwork_gate::{AllowBinary, Inspection, Policy};
use lockwork_scan::path::protected;
use lockwork_workspace::{Change, Diff};

use self::history::History;

#[derive(clap::Args)]
pub struct Options {
    /// Repositories, bare or not
    #[arg(required = true)]
    repositories: Vec<PathBuf>,
    /// How many of each one's latest commits to replay, merges aside
    #[arg(long, default_value_t = 1000)]
    commits: usize,
    /// Replay as if `gate.allow_binary` held this glob; may be repeated
    #[arg(long, value_name = "GLOB")]
    allow_binary: Vec<String>,
    /// Print each refusal on standard error
    #[arg(long)]
    list: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Secret(String),
    Policy(String),
    Protected,
}

/// The causes for which each commit was refused.
#[derive(Default)]
struct Tally(Vec<BTreeSet<Cause>>);

pub fn run(options: &Options) -> Result<()> {
    let allow_binary = AllowBinary::new(&options.allow_binary).map_err(Error::msg)?;
    let policy = Policy { allow_binary, ..Policy::default() };
    let mut all = Tally::default();
    println!("| Repository | Commits | Secret scan | Whole policy, protected paths aside |");
    println!("|---|--:|--:|--:|");
    for repository in &options.repositories {
        let tally = replay(repository, &policy, options)?;
        println!("{}", tally.row(&repository.display().to_string()));
        all.0.extend(tally.0);
    }
    println!("{}\n\n| Rule | Commits refused |\n|---|--:|", all.row("all"));
    let mut counts = BTreeMap::new();
    all.0.iter().flatten().for_each(|cause| *counts.entry(cause).or_insert(0) += 1);
    for (cause, count) in counts {
        let rule = match cause {
            Cause::Secret(rule) | Cause::Policy(rule) => rule,
            Cause::Protected => "a protected path",
        };
        println!("| {rule} | {} |", all.share(count));
    }
    Ok(())
}

fn replay(repository: &Path, policy: &Policy, options: &Options) -> Result<Tally> {
    let mut history = History::open(repository)?;
    let mut tally = Tally::default();
    for commit in history.latest(options.commits)? {
        let refusals = match history.change(&commit)? {
            Some(change) => refusals(policy, change),
            // Counted as refused, so that a partial clone cannot flatter the result.
            None => vec![(Cause::Policy("a file missing from the clone".into()), String::new())],
        };
        for (cause, place) in refusals.iter().filter(|_| options.list) {
            if let Cause::Secret(rule) | Cause::Policy(rule) = cause {
                eprintln!("{}\t{}\t{rule}\t{place}", repository.display(), commit.id);
            }
        }
        tally.0.push(refusals.into_iter().map(|(cause, _)| cause).collect());
    }
    Ok(tally)
}

/// Every cause and its place, where the gate would stop at the first check that fails.
fn refusals(policy: &Policy, change: Change) -> Vec<(Cause, String)> {
    let diff = Diff::new(change);
    let inspection = Inspection::new(policy, &diff);
    let findings = inspection.refusal().map(|refusal| refusal.findings);
    let causes = findings.into_iter().flatten().map(|finding| {
        let rule = protected(&RepoPath::new(finding.file.as_str()));
        let cause = match finding.source {
            FindingSource::SecretScan => Cause::Secret(finding.description),
            _ if finding.file.is_empty() => Cause::Policy("over 500 files".into()),
            _ if rule.is_some_and(|it| it.description == finding.description) => Cause::Protected,
            _ => Cause::Policy(finding.description),
        };
        (cause, format!("{}:{}", finding.file, finding.line.unwrap_or(0)))
    });
    let too_long = (Cause::Policy("a diff over 300,000 characters".into()), String::new());
    causes.chain(inspection.text_for_review().err().map(|_| too_long)).collect()
}

impl Tally {
    fn row(&self, name: &str) -> String {
        let refused = |counts: fn(&Cause) -> bool| {
            self.share(self.0.iter().filter(|causes| causes.iter().any(counts)).count())
        };
        let secrets = refused(|cause| matches!(cause, Cause::Secret(_)));
        let any = refused(|cause| *cause != Cause::Protected);
        format!("| {name} | {} | {secrets} | {any} |", self.0.len())
    }

    fn share(&self, count: usize) -> String {
        format!("{count} ({:.2}%)", 100.0 * count as f64 / self.0.len().max(1) as f64)
    }
}

#[cfg(test)]
mod tests {
    use lockwork_testkit::{Repo, fake_token};

    use super::*;

    #[test]
    fn a_commit_counts_once_and_a_protected_path_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let repo = Repo::init(folder.path());
        repo.write("old", "\0").commit("The first, which has no parent");
        repo.write("a b\n.txt", "text").bash("rm old").commit("Passes");
        repo.write(".gitlab-ci.yml", "a").commit("Protected");
        repo.write("one", "\0").write("two", "\0").commit("Binaries");
        repo.write("key", fake_token()).bash("ln -s key link").commit("A secret and a link");
        let options =
            Options { repositories: vec![], commits: 9, allow_binary: vec![], list: false };

        let tally = replay(repo.path(), &Policy::default(), &options).unwrap();

        assert_eq!(tally.row("a"), "| a | 4 | 1 (25.00%) | 2 (50.00%) |");
    }
}
