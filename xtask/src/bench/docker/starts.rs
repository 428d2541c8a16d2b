//! The daemon's own word that Lockwork's runs took place in containers.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{ChildStdout, Stdio};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, bail, ensure};

use super::{Container, Image};

const FORMAT: &str = r#"{{.Actor.ID}} {{index .Actor.Attributes "lockwork.home"}}"#;

/// Fails unless `runs` starts exactly `expected` containers for the Lockwork home `home`.
pub fn expecting_starts<T>(
    image: &Image,
    home: &Path,
    expected: usize,
    runs: impl FnOnce() -> Result<T>,
) -> Result<T> {
    // Followed as they come, because the daemon remembers only its latest few events.
    let since = format!("{:.6}", UNIX_EPOCH.elapsed()?.as_secs_f64());
    let mut events = image.docker.command();
    events.args(["events", "--filter", "event=start", "--format", FORMAT, "--since", &since]);
    let mut follower = events.stdout(Stdio::piped()).spawn()?;
    let outcome = runs().and_then(|outcome| {
        let started = count(image, home, follower.stdout.take().context("no pipe")?)?;
        ensure!(started == expected, "{expected} runs started {started} containers");
        Ok(outcome)
    });
    follower.kill()?;
    follower.wait()?;
    outcome
}

fn count(image: &Image, home: &Path, events: ChildStdout) -> Result<usize> {
    // Events come in order, so this one's start marks the end of the list.
    let last = Container::start(image, &[])?;
    let mut started = 0;
    for event in BufReader::new(events).lines() {
        match event?.split_once(' ') {
            Some((id, _)) if id == last.id => return Ok(started),
            Some((_, label)) if home == label => started += 1,
            _ => {}
        }
    }
    bail!("`docker events` ended early")
}
