//! `lockwork run --deliver branch`, from launch to exit.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use lockwork_testkit::{Purpose, Script, ScriptedModel, Wire};

use super::docker::{Image, expecting_starts};
use super::memory;
use super::report::{Figure, Report, Row};
use super::sitting::Sitting;
use crate::process::{Succeed, flush_disks, git, timed};

pub const NOTE: &str = "A run is `lockwork run --deliver branch`, from launch to exit. Its settings \
    are the defaults, but for `setup: []` in an untracked `.lockwork.yml`, as the recipe installs \
    nothing. An instant model writes one file, different each time, and reviews it; each branch is \
    checked afterwards. Warm runs follow a cold one back to back. A cold run has an empty \
    `LOCKWORK_HOME`; the page cache is warm for both sides.";

pub const DOCKER_NOTE: &str = "On Docker a run has `--sandbox docker`, and the recipe's daemon and \
    image. The daemon's events must show one container for each run. A container is removed after \
    its run has exited, and so while the next is timed.";

const FILE: &str = "lockwork-bench.txt";

pub fn cold(sitting: &Sitting, runs: u32) -> Result<Vec<Duration>> {
    deliver(sitting, runs, |run| sitting.empty_home().and_then(|()| time(run)))
}

pub fn warm(sitting: &Sitting, runs: u32) -> Result<Vec<Duration>> {
    if sitting.is_cold()? {
        cold(sitting, 1)?;
    }
    flush_disks();
    deliver(sitting, runs, time)
}

pub fn warm_on_docker(sitting: &Sitting, image: &Image, runs: u32) -> Result<Vec<Duration>> {
    let sitting = sitting.on_docker(image);
    cold(&sitting, 1)?;
    expecting_starts(image, &sitting.home, runs as usize, || warm(&sitting, runs))
}

pub fn weigh(sitting: &Sitting, name: &str, report: &mut Report) -> Result<()> {
    sitting.empty_home()?;
    let peaks = deliver(sitting, 2, memory::watch)?;
    for (peaks, kind) in peaks.iter().zip(["cold", "warm"]) {
        report.add(peaks.row(&format!("{kind} run: {name}")));
        for (part, bytes) in [("without mapped files", peaks.allocated), ("of git", peaks.git)] {
            let what = format!("Peak memory {part}, {kind} run: {name}");
            report.add(Row { what, figure: Figure::Bytes(bytes), peer: None, target: None });
        }
    }
    report.note(memory::NOTE);
    Ok(())
}

fn time(run: &mut Command) -> Result<Duration> {
    timed(|| run.succeed())
}

/// Hands `runs` runs to `measure` in turn, then checks that each was reviewed and delivered.
fn deliver<T>(
    sitting: &Sitting,
    runs: u32,
    measure: impl Fn(&mut Command) -> Result<T>,
) -> Result<Vec<T>> {
    // Never the same twice, so that no verdict is reused.
    let contents: Vec<_> =
        (0..runs).map(|_| format!("Note number {}.", fastrand::u64(..))).collect();
    let model = ScriptedModel::start(contents.iter().fold(Script::new(), |script, content| {
        script.writes(FILE, format!("{content}\n")).says("I wrote the note.").approves_review()
    }));
    let before = branches(sitting)?;

    let run = || sitting.run("Write a note", &model, Wire::Messages);
    let figures = (0..runs).map(|_| measure(run().args(["--deliver", "branch"])));
    let figures = figures.collect::<Result<_>>()?;

    let reviews = model.requests_for(Purpose::Review).len();
    ensure!(reviews == contents.len(), "{runs} runs asked for {reviews} reviews");
    let after = branches(sitting)?;
    let delivered = after.difference(&before).map(|branch| note_on(sitting, branch));
    let delivered: BTreeSet<String> = delivered.collect::<Result<_>>()?;
    ensure!(delivered == contents.into_iter().collect(), "not every run delivered its file");
    Ok(figures)
}

fn branches(sitting: &Sitting) -> Result<BTreeSet<String>> {
    let list = ["for-each-ref", "--format=%(refname)", "refs/heads"];
    Ok(git(&sitting.checkout).args(list).succeed()?.lines().map(Into::into).collect())
}

/// The file's content, if `branch` is one commit on the base that adds only that file.
fn note_on(sitting: &Sitting, branch: &str) -> Result<String> {
    let git = |args: &[&str]| git(&sitting.checkout).args(args).succeed();
    let commits = git(&["rev-list", "--count", &format!("HEAD...{branch}")])?;
    let changed = git(&["diff", "--name-only", "HEAD", branch])?;
    ensure!(
        commits == "1" && changed == FILE,
        "{branch} has {commits} commits, changing {changed}"
    );
    git(&["cat-file", "blob", &format!("{branch}:{FILE}")])
}
