//! The peak memory of a tree of processes, watched through `/proc`.

use std::collections::HashMap;
use std::fs;
use std::io::{Read, Seek};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::report::{Figure, Row, Target};

pub const NOTE: &str = "Memory is the largest sum, over processes alive together, of each one's own \
    peak resident size (VmHWM), so shared pages count once per process. It covers `lockwork` and \
    all its descendants, sandbox helpers and the agent's commands included, except git, whose \
    own rows include the packs that it maps. `/proc` is polled without pause, \
    in runs that are not timed.";

const LIMIT_BYTES: u64 = 50_000_000;

pub struct Peaks {
    lockwork: u64,
    /// The part of `lockwork` that is not mapped files, which the kernel can drop at will.
    pub allocated: u64,
    pub git: u64,
}

impl Peaks {
    pub fn row(&self, of: &str) -> Row {
        Row {
            what: format!("Peak memory, {of}"),
            figure: Figure::Bytes(self.lockwork),
            peer: None,
            target: Some(Target::Under(Figure::Bytes(LIMIT_BYTES))),
        }
    }
}

/// A process as it was last seen.
struct Seen {
    first_poll: u64,
    last_poll: u64,
    is_git: bool,
    peak_bytes: u64,
}

/// Runs `command`, which must succeed, and watches it and its descendants.
pub fn watch(command: &mut Command) -> Result<Peaks> {
    ensure!(
        fs::exists("/proc/thread-self/children")?,
        "this kernel does not list a process's children, so memory cannot be measured"
    );
    let mut log = tempfile::tempfile()?;
    let mut child = command.stdout(Stdio::null()).stderr(log.try_clone()?).spawn()?;
    let mut processes = HashMap::<u32, Seen>::new();
    let (mut poll, mut allocated) = (0, 0);
    while child.try_wait()?.is_none() {
        poll += 1;
        let (mut pending, mut allocated_now) = (vec![child.id()], 0);
        let own_children = children(child.id());
        while let Some(pid) = pending.pop() {
            if own_children.contains(&pid) && is_before_exec(pid) {
                continue;
            }
            let Some((is_git, peak_bytes, anonymous)) = status(pid) else { continue };
            allocated_now += if is_git { 0 } else { anonymous };
            let first_poll = processes.get(&pid).map_or(poll, |seen| seen.first_poll);
            processes.insert(pid, Seen { first_poll, last_poll: poll, is_git, peak_bytes });
            pending.extend(if pid == child.id() { own_children.clone() } else { children(pid) });
        }
        allocated = allocated.max(allocated_now);
    }
    let mut said = String::new();
    log.rewind().and_then(|()| log.read_to_string(&mut said))?;
    ensure!(child.wait()?.success(), "{command:?} failed:\n{said}");

    let (git, lockwork): (Vec<_>, Vec<_>) = processes.into_values().partition(|seen| seen.is_git);
    Ok(Peaks { lockwork: peak_together(&lockwork), allocated, git: peak_together(&git) })
}

/// A process and all its descendants.
pub fn family(pid: u32) -> Vec<u32> {
    std::iter::once(pid).chain(children(pid).into_iter().flat_map(family)).collect()
}

/// `kind` is `Rss`, `Anonymous`, or `Pss`, which splits each shared page between those that share it.
pub fn held_now(pid: u32, kind: &str) -> Result<u64> {
    let sums = fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))?;
    let size = sums.lines().find_map(|line| line.strip_prefix(kind)?.strip_prefix(':'));
    let kibibytes = size.and_then(|size| size.trim().strip_suffix(" kB"));
    Ok(kibibytes.with_context(|| format!("process {pid} has no {kind}"))?.parse::<u64>()? * 1024)
}

fn peak_together(processes: &[Seen]) -> u64 {
    let total_at = |poll| {
        let alive =
            processes.iter().filter(|seen| (seen.first_poll..=seen.last_poll).contains(&poll));
        alive.map(|seen| seen.peak_bytes).sum()
    };
    processes.iter().map(|seen| total_at(seen.first_poll)).max().unwrap_or(0)
}

/// Whether the process is git, its peak so far, and what it has allocated now. `None` once it has
/// ended.
fn status(pid: u32) -> Option<(bool, u64, u64)> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let bytes = |name| Some(field(name)?.strip_suffix(" kB")?.parse::<u64>().ok()? * 1024);
    Some((field("Name:")?.starts_with("git"), bytes("VmHWM:")?, bytes("RssAnon:")?))
}

/// Until then a spawned child shows its parent's name and memory, which would count twice.
fn is_before_exec(pid: u32) -> bool {
    const FORKED_WITHOUT_EXEC: u32 = 0x40;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let flags = stat
        .rsplit_once(") ")
        .and_then(|(_, fields)| fields.split(' ').nth(6)?.parse::<u32>().ok());
    flags.is_none_or(|flags| flags & FORKED_WITHOUT_EXEC != 0)
}

fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    lists.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_add_up_only_while_they_are_alive_together() {
        let seen = |first_poll, last_poll, peak_bytes| Seen {
            first_poll,
            last_poll,
            is_git: false,
            peak_bytes,
        };
        assert_eq!(
            peak_together(&[seen(1, 9, 10), seen(2, 3, 5), seen(4, 6, 4), seen(6, 7, 3)]),
            17
        );
    }
}
