//! What a large, cached result of set-up adds to a warm run.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lockwork_testkit::{Script, ScriptedModel, Wire};

use super::generate::Size;
use super::log::{Log, output_of};
use super::report::{Figure, Report, Row, Target};
use super::sitting::Sitting;
use super::subject::Subject;
use super::whole_run;
use crate::process::{Succeed, timed};

const NOTE: &str = "The cached `node_modules` is 30,000 files in 4,000 folders, made by `setup` in \
    the small generated repository, which ignores it. The figure is the mean warm run with it, less \
    the mean without, over three alternating rounds. A walk is one thread that lists each folder \
    and stats each entry by its name there, in the folder that the runs use. Set-up must run once, \
    and an agent must count every file before and after the timed runs.";

const ROUNDS: u32 = 3;
const FILES: usize = 30_000;
const FOLDERS: usize = 4000;

/// 500 packages of 8 folders and 60 files. Every file holds a mark that no other set-up would make.
const SET_UP: &str = r#"
read mark </proc/sys/kernel/random/uuid
for package in node_modules/package-{1..500}; do
    folders=($package/{.,lib,lib/util,dist/esm,dist/cjs,node_modules/dependency})
    mkdir -p "${folders[@]}"
    for folder in "${folders[@]}"; do
        for file in $folder/module-{1..10}.js; do echo $mark >$file; done
    done
done"#;
const LOOK: &str = "find node_modules -type f | wc -l; cat node_modules/package-1/module-1.js";

pub fn time(binary: &Path, work: &Path, runs: u32, report: &mut Report) -> Result<()> {
    let subject = Subject::generated(Size::Small, work)?;
    let [without, with] = ["without-set-up", "with-set-up"].map(|name| {
        let sitting = Sitting::new(binary, &subject, &work.join(name))?;
        sitting.commit(&[(".gitignore", "node_modules/\n")]).map(|()| sitting)
    });
    let (without, with) = (without?, with?);
    with.set_up_with(&[SET_UP])?;
    let mark = look(&with, "setup.ended")?;
    let folder = pooled_folder(&with)?;

    let (mut plain, mut laden, mut walks) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        plain.extend(whole_run::warm(&without, runs)?);
        laden.extend(whole_run::warm(&with, runs)?);
        expect_one(&Log::of_latest_run(&with)?, "setup.cached")?;
        for _ in 0..runs {
            walks.push(timed(|| walk_all(&folder).and_then(|()| walk_all(&folder)))?);
        }
    }
    ensure!(look(&with, "setup.cached")? == mark, "set-up ran more than once");

    let count = runs * ROUNDS;
    let total = |times: &[Duration]| times.iter().sum::<Duration>();
    report.add(Row {
        what: format!("Warm run with a cached `node_modules`, mean of {count}"),
        figure: Figure::mean(&laden),
        peer: Some(("without set-up", Figure::mean(&plain))),
        target: None,
    });
    report.add(Row {
        what: "What that `node_modules` adds".into(),
        figure: Figure::Time(total(&laden).saturating_sub(total(&plain)) / count),
        peer: Some(("two stat walks", Figure::mean(&walks))),
        target: Some(Target::Within(1.0)),
    });
    report.note(whole_run::NOTE);
    report.note(NOTE);
    Ok(())
}

/// Has an agent count the files, in a run whose set-up gives `event`. Returns their mark.
fn look(sitting: &Sitting, event: &str) -> Result<String> {
    let model = ScriptedModel::start(Script::new().bash(LOOK).says("Done."));
    sitting.run("Count the files", &model, Wire::Messages).succeed()?;
    let log = Log::of_latest_run(sitting)?;
    expect_one(&log, event)?;
    let seen = output_of(log.events("tool.result").first().context("the agent ran nothing")?)?;
    let mark = seen.strip_prefix(&format!("{FILES}\n"));
    mark.map(Into::into).with_context(|| format!("the agent did not see {FILES} files: {seen}"))
}

fn expect_one(log: &Log, event: &str) -> Result<()> {
    ensure!(log.events(event).len() == 1, "a run did not have one `{event}` event");
    Ok(())
}

fn pooled_folder(sitting: &Sitting) -> Result<PathBuf> {
    let children = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let slots = children(sitting.home.join("checkouts")).flat_map(|pool| children(pool.path()));
    let mut folders = slots.map(|slot| slot.path().join("tree/node_modules"));
    folders.find(|folder| folder.is_dir()).context("no pooled checkout has node_modules")
}

fn walk_all(folder: &Path) -> Result<()> {
    let entries = walk(folder)?;
    ensure!(entries == FILES + FOLDERS, "the walk met {entries} entries");
    Ok(())
}

fn walk(folder: &Path) -> Result<usize> {
    let mut entries = 0;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        entries += 1 + if entry.metadata()?.is_dir() { walk(&entry.path())? } else { 0 };
    }
    Ok(entries)
}
