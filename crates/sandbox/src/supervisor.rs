//! The engine's side of the process that keeps one sandbox: a launcher, or a container's warden.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream as StdStream;
use std::path::Path;
use std::process::Stdio;

use lockwork_core::{Error, Result, inert_line};
use lockwork_guest::{Guest, Settings};
use rustix::process::{Pid, PidfdFlags};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::process::{Child, Command};
use tokio::sync::watch;

use crate::plan::{Report, Started};
use crate::unavailable::unavailable;
use crate::waiting::until_exit;
use crate::{Env, Limits, Sandbox};

const SAVED_OUTPUT_BYTES: u64 = 256 << 20;

pub struct Supervisor {
    stream: UnixStream,
    lifeline: OwnedWriteHalf,
    reporter: Reporter,
}

impl Supervisor {
    /// A fresh program, never a fork: a fork would hold the engine's keys in its memory. What it
    /// needs travels as its three standard streams, so that no other child can inherit any of it.
    pub fn spawn(program: &Path, mode: &str, held: Option<OwnedFd>) -> Result<Self> {
        let pair = || {
            let (ours, theirs) = StdStream::pair()?;
            ours.set_nonblocking(true)?;
            std::io::Result::Ok((UnixStream::from_std(ours)?, OwnedFd::from(theirs)))
        };
        let spawn = || {
            let ((stream, their_stream), (control, their_control)) = (pair()?, pair()?);
            let process = Command::new(program)
                .arg0(mode)
                .env_clear()
                .stdin(their_stream)
                .stdout(held.map_or_else(Stdio::null, Stdio::from))
                .stderr(their_control)
                .spawn()?;
            let (reports, lifeline) = control.into_split();
            let reporter = Reporter { process, reports: BufReader::new(reports).lines() };
            std::io::Result::Ok(Self { stream, lifeline, reporter })
        };
        spawn().map_err(|error| {
            let why = format!("could not run {}: {error}", program.display());
            unavailable(why, "if Lockwork was just moved or replaced, start it again")
        })
    }

    pub fn pid(&self) -> u32 {
        self.reporter.process.id().unwrap_or_default()
    }

    pub async fn awaiting_ids(&mut self) -> Result<()> {
        match self.reporter.next().await? {
            Some(Report::AwaitingIds) => Ok(()),
            _ => Err(silent()),
        }
    }

    pub async fn start(&mut self, plan: &[u8]) -> Result<Started> {
        // If it has failed meanwhile, its next report says why.
        let _ = self.lifeline.write_all(plan).await;
        match self.reporter.next().await? {
            Some(Report::Started(started)) => Ok(started),
            _ => Err(silent()),
        }
    }

    /// `env` is all that commands get.
    pub async fn connect(self, started: Started, env: Env, limits: Limits) -> Result<Sandbox> {
        let Self { stream, lifeline, mut reporter } = self;
        let guest_process = (started.pid.and_then(Pid::from_raw))
            .and_then(|pid| rustix::process::pidfd_open(pid, PidfdFlags::empty()).ok());
        let settings = Settings {
            env,
            memory_bytes: limits.memory_bytes,
            processes: limits.processes,
            // A command that prints without end must not reach the disk limit.
            saved_output_bytes: SAVED_OUTPUT_BYTES.min(limits.disk_bytes.unwrap_or(u64::MAX) / 8),
        };
        let guest = match Guest::connect(stream, &settings).await {
            Ok(guest) => guest,
            Err(error) => {
                drop(lifeline);
                return Err(reporter.next().await.err().unwrap_or(error));
            }
        };
        let (verdict, fate) = watch::channel(None);
        tokio::spawn(reporter.follow(guest.clone(), guest_process, verdict));
        let Started { backend, has_cgroup, .. } = started;
        Ok(Sandbox { guest, lifeline, fate, backend, has_cgroup, image_path: None })
    }
}

fn silent() -> Error {
    let fix = "run it again; a security policy may be killing Lockwork's second process";
    unavailable("its launcher ended without a word", fix)
}

struct Reporter {
    process: Child,
    reports: Lines<BufReader<OwnedReadHalf>>,
}

impl Reporter {
    /// `None` once the process has gone.
    async fn next(&mut self) -> Result<Option<Report>> {
        let Ok(Some(line)) = self.reports.next_line().await else {
            return Ok(None);
        };
        match serde_json::from_str(&line) {
            Ok(Report::Failed(error)) => Err(error),
            Ok(report) => Ok(Some(report)),
            // The stream is also its standard error, where a loader or a panic would write.
            Err(_) => Err(unavailable(
                format!("its launcher said: {}", inert_line(&line)),
                "check that Lockwork's binary runs with an empty environment",
            )),
        }
    }

    async fn follow(
        mut self,
        guest: Guest,
        guest_process: Option<OwnedFd>,
        verdict: watch::Sender<Option<Error>>,
    ) {
        loop {
            match self.next().await {
                Ok(Some(Report::Dead)) => break,
                Ok(Some(_)) => {}
                Err(error) => {
                    // The process holds the guest's stream open until we hang up, so a call in
                    // flight fails with this reason, and not merely because the guest ended.
                    verdict.send_replace(Some(error.clone()));
                    guest.close(error);
                }
                // Someone killed it, and the sandbox is now dying of that.
                Ok(None) => {
                    if let Some(process) = guest_process {
                        let _ = tokio::task::spawn_blocking(move || until_exit(&process)).await;
                    }
                    break;
                }
            }
        }
        drop((verdict, guest, self.reports));
        // What is left is to tear the sandbox down. That is slow, and nobody waits for it.
        let _ = self.process.wait().await;
    }
}
