//! Running other programs.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::{Context, Result, ensure};

pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // `cargo run` sets this, and it slows the start of every program that inherits it.
    command.env_remove("LD_LIBRARY_PATH").stdin(Stdio::null());
    command
}

/// Git in `folder`, without the user's settings, so that it does the same on every machine.
pub fn git(folder: &Path) -> Command {
    let mut git = command("git");
    git.current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    git
}

pub trait Succeed {
    /// Waits for the program, and gives its standard output, trimmed, if it succeeded.
    fn succeed(&mut self) -> Result<String>;
}

impl Succeed for Command {
    fn succeed(&mut self) -> Result<String> {
        let output = self.output().with_context(|| format!("could not start {self:?}"))?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{self:?} ended with {}:\n{said}", output.status);
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

/// `from | to`, where both must succeed.
pub fn pipe(from: &mut Command, to: &mut Command) -> Result<()> {
    let mut source = from.stdout(Stdio::piped()).spawn()?;
    let received = to.stdin(source.stdout.take().context("no pipe")?).succeed();
    // Lets go of the pipe, or a source whose reader has failed would block for ever.
    to.stdin(Stdio::null());
    let sent = source.wait()?;
    received?;
    ensure!(sent.success(), "{from:?} ended with {sent}");
    Ok(())
}

/// Makes `folder` exist and be empty.
pub fn empty_folder(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => fs::create_dir_all(folder),
    }
    .with_context(|| format!("could not empty {}", folder.display()))
}

/// How long `work` took to succeed.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let started = Instant::now();
    work()?;
    Ok(started.elapsed())
}

/// Called before a timing, so that it does not pay for writing out what came before it.
pub fn flush_disks() {
    rustix::fs::sync();
}
