//! Starting commands, waiting for them, and reaping every orphan in the sandbox.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::Rc;

use rustix::fs::Access;
use rustix::pipe::PipeFlags;
use rustix::process::{Pid, WaitOptions, WaitStatus};
use tokio::net::unix::pipe;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;
use tokio::task::spawn_local;

use super::output::{Recorder, SavedOutputs};
use super::processes::{self, Family};
use super::watchdog::{Cgroup, Watch, Watchdog};
use crate::{Exceeded, Exec, Exit, Failure, Output, Settings};

pub struct Commands {
    settings: Settings,
    started: Cell<u64>,
    waiting: RefCell<HashMap<Pid, oneshot::Sender<WaitStatus>>>,
    saved: SavedOutputs,
    watchdog: Rc<Watchdog>,
}

impl Commands {
    pub fn start(settings: Settings, cgroup: Option<Cgroup>) -> io::Result<Rc<Self>> {
        let commands = Rc::new(Self {
            started: Cell::new(0),
            waiting: RefCell::default(),
            saved: SavedOutputs::new(settings.saved_output_bytes),
            watchdog: Watchdog::start(&settings, cgroup)?,
            settings,
        });
        spawn_local(Rc::clone(&commands).reap(signal(SignalKind::child())?));
        Ok(commands)
    }

    pub async fn run(&self, exec: &Exec) -> Result<Output, Failure> {
        let merged = || {
            let (reader, writer) = pipe_from_child()?;
            io::Result::Ok((reader, [Stdio::null(), writer.try_clone()?.into(), writer.into()]))
        };
        let (mut reader, streams) = merged().map_err(|error| Failure::io("a pipe", &error))?;
        let mut child = self.start_child(&exec.argv, &BTreeMap::new(), streams).await?;

        let mut recorder = Recorder::new(exec.keep_bytes, child.number, &self.saved);
        let exit = tokio::select! {
            biased;
            exit = child.exit() => exit,
            () = tokio::time::sleep(exec.timeout) => Exit::TimedOut,
            never = recorder.follow(&mut reader) => match never {},
        };
        let exceeded = match exit {
            Exit::TimedOut => child.kill().await,
            Exit::Code(_) | Exit::Signal(_) => child.leave_background_alive(),
        };
        Ok(recorder.finish(reader, exit, exceeded))
    }

    /// `streams` are its input, output and errors.
    pub async fn start_child(
        &self,
        argv: &[String],
        added: &BTreeMap<String, String>,
        [input, output, errors]: [Stdio; 3],
    ) -> Result<Child<'_>, Failure> {
        let Some((program, args)) = argv.split_first() else {
            return Err(Failure::other("there is no command to run"));
        };
        self.started.set(self.started.get() + 1);
        let number = self.started.get();
        let family = Family::numbered(number);
        let watch = self.watchdog.watch(family).await;

        let spawn = || {
            // Given a bare name and a new PATH, std would fork instead of using posix_spawn.
            let mut command = Command::new(self.locate(program)?);
            command.arg0(program).args(args).env_clear().envs(&self.settings.env).envs(added);
            command.process_group(0).stdin(input).stdout(output).stderr(errors);
            family.claim_next_child()?;
            io::Result::Ok(Pid::from_child(&command.spawn()?))
        };
        let leader = spawn().map_err(|error| Failure::io(program, &error))?;
        // No await since the spawn, so the reaper cannot have seen this process yet.
        let (exited, status) = oneshot::channel();
        self.waiting.borrow_mut().insert(leader, exited);
        Ok(Child { number, status, running: Running { leader, family }, watch })
    }

    fn locate(&self, program: &str) -> io::Result<PathBuf> {
        if program.contains('/') {
            return Ok(program.into());
        }
        let folders = self.settings.env.get("PATH").into_iter().flat_map(|path| path.split(':'));
        folders
            .map(|folder| Path::new(folder).join(program))
            .find(|path| rustix::fs::access(path, Access::EXEC_OK).is_ok() && path.is_file())
            .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "command not found"))
    }

    async fn reap(self: Rc<Self>, mut child_changed: Signal) {
        while child_changed.recv().await.is_some() {
            while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
                // A traced child also reports its stops.
                if (status.exited() || status.signaled())
                    && let Some(waiter) = self.waiting.borrow_mut().remove(&pid)
                {
                    let _ = waiter.send(status);
                }
            }
        }
    }
}

pub fn pipe_from_child() -> io::Result<(pipe::Receiver, OwnedFd)> {
    let (reader, writer) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
    Ok((pipe::Receiver::from_owned_fd(reader)?, writer))
}

pub fn pipe_to_child() -> io::Result<(pipe::Sender, OwnedFd)> {
    let (reader, writer) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
    Ok((pipe::Sender::from_owned_fd(writer)?, reader))
}

/// A process under watch. Each way to let go of it gives the limit that it is to report.
pub struct Child<'a> {
    pub number: u64,
    status: oneshot::Receiver<WaitStatus>,
    running: Running,
    watch: Watch<'a>,
}

impl Child<'_> {
    pub async fn exit(&mut self) -> Exit {
        let Ok(status) = (&mut self.status).await else { return Exit::TimedOut };
        let code = status.exit_status().map(Exit::Code);
        code.unwrap_or(Exit::Signal(status.terminating_signal().unwrap_or_default()))
    }

    pub fn leave_background_alive(self) -> Option<Exceeded> {
        std::mem::forget(self.running);
        self.watch.verdict()
    }

    /// Returns when its whole family is dead.
    pub async fn kill(self) -> Option<Exceeded> {
        processes::until_dead(self.running.kill()).await;
        self.watch.verdict()
    }
}

/// A command that has not exited. Dropping it, as a canceled call does, kills its family.
struct Running {
    leader: Pid,
    family: Family,
}

impl Running {
    fn kill(self) -> Vec<Pid> {
        let killed = self.family.kill(Some(self.leader));
        std::mem::forget(self);
        killed
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.family.kill(Some(self.leader));
    }
}
