//! The two-container recipe: the agent works in one container, and its files are copied into a
//! second, where no agent code ever ran, to be committed and pushed.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Container, Image};
use crate::process::{Succeed, flush_disks, pipe};

pub const NOTE: &str = "The recipe is a container and a clone, a write, a second container and a \
    second clone, a copy, a commit, a diff, a push, and the removal of both. Clones have the base \
    branch's history, as Lockwork's workspaces do. Its image is ready and its remote is on the same \
    disk, and it calls no model, scans nothing and stores nothing.";

/// The git folder lies outside the tree, so that copying the tree leaves it behind.
const CLONE: &str = "git clone -q --single-branch --separate-git-dir /git file:///origin /work";

const COMMIT: &str = r#"
    rm -rf /work /tmp/work/.git
    mv /tmp/work /work
    cd /work
    export GIT_DIR=/git GIT_WORK_TREE=/work GIT_NO_REPLACE_OBJECTS=1
    git add -A
    git -c core.hooksPath=/dev/null -c gc.auto=0 -c user.name=Bench -c user.email=bench@example.com \
        commit -qm "Write a file"
    git diff --text --no-textconv --no-ext-diff HEAD^ HEAD
"#;

/// Times `runs` runs on a copy of the bare repository `origin`, and checks what each pushed.
pub fn time(image: &Image, origin: &Path, runs: u32) -> Result<Vec<Duration>> {
    // It only holds the remote's volume; the recipe's own git serves the clones.
    let remote = Container::start(image, &["--volume", "/origin"])?;
    let destination = format!("{}:/origin", remote.id);
    image.docker.command().arg("cp").arg(origin.join(".")).arg(destination).succeed()?;
    remote.shell("git -C /origin config receive.autogc false")?;

    let mut times = Vec::new();
    for number in 0..runs {
        let (branch, file) = (format!("recipe-{number}"), format!("bench-{number}.txt"));
        flush_disks();
        let started = Instant::now();
        run(image, &remote, &branch, &file)?;
        times.push(started.elapsed());

        let pushed = remote.shell(&format!("git -C /origin diff --name-only HEAD {branch}"))?;
        ensure!(pushed.lines().any(|path| path == file), "the recipe did not push {file}");
    }
    Ok(times)
}

fn run(image: &Image, remote: &Container, branch: &str, file: &str) -> Result<()> {
    let agent = Container::start(image, &["--volumes-from", &format!("{}:ro", remote.id)])?;
    let base = agent.shell(&format!("{CLONE}; git -C /work rev-parse HEAD"))?;
    agent.shell(&format!("echo {branch} > /work/{file}"))?;

    let clean = Container::start(image, &["--volumes-from", &remote.id])?;
    clean.shell(&format!("{CLONE} --no-checkout; git -C /work checkout -q --detach {base}"))?;

    image.docker.command().args(["pause", &agent.id]).succeed()?;
    pipe(
        image.docker.command().args(["cp", &format!("{}:/work", agent.id), "-"]),
        image.docker.command().args(["cp", "-", &format!("{}:/tmp", clean.id)]),
    )?;
    clean.shell(COMMIT)?;
    // An `exec` of its own, because the gate stands between the diff and the push.
    clean.shell(&format!("git --git-dir /git push -q origin HEAD:refs/heads/{branch}"))?;

    std::thread::scope(|scope| {
        scope.spawn(|| drop(agent));
        drop(clean);
    });
    Ok(())
}
