//! The server's log, on standard error. Nothing waits for whoever reads it.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use lockwork_core::{Code, Error, Result};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const MAX_WAITING_LINES: usize = 4096;
const LAST_LINES: Duration = Duration::from_secs(1);

/// When dropped, it gives the last lines a moment to be written.
pub struct Log(Arc<Backlog>);

struct Backlog {
    entries: SyncSender<Entry>,
    lost: AtomicU64,
}

enum Entry {
    Line(Vec<u8>),
    /// Dropped once all before it is written.
    Flush(#[expect(dead_code, reason = "only its drop matters")] mpsc::Sender<()>),
}

impl Log {
    pub fn start(level: Option<&str>) -> Result<Self> {
        let level: LevelFilter = level.unwrap_or("info").parse().map_err(|_| {
            let hint = "use off, error, warn, info, debug or trace";
            Error::new(Code::InvalidConfig, "LOCKWORK_LOG is not a level", hint)
        })?;
        // Not through `Stderr`, whose lock a blocked write would keep.
        let output =
            File::from(io::stderr().as_fd().try_clone_to_owned().map_err(Error::internal)?);
        let (entries, waiting) = mpsc::sync_channel(MAX_WAITING_LINES);
        let backlog = Arc::new(Backlog { entries, lost: AtomicU64::new(0) });

        let lines =
            tracing_subscriber::fmt::layer().with_target(false).with_writer(backlog.clone());
        let lines = match output.is_terminal() {
            true => lines.boxed(),
            false => lines.json().flatten_event(true).boxed(),
        };
        // Libraries would log headers and bodies.
        let ours = Targets::new().with_target("lockwork", level);
        let subscriber = tracing_subscriber::registry().with(lines).with(ours);
        tracing::subscriber::set_global_default(subscriber).map_err(Error::internal)?;
        // A panic's message may quote anything.
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!(at = panic.location().map(tracing::field::display), "panic");
        }));

        let log = Self(backlog.clone());
        let writer = std::thread::Builder::new().spawn(move || backlog.pass_on(waiting, output));
        writer.map(|_| log).map_err(Error::internal)
    }
}

impl Backlog {
    fn pass_on(&self, waiting: Receiver<Entry>, mut output: File) {
        loop {
            let entry = waiting.try_recv().or_else(|_| {
                if let lines @ 1.. = self.lost.swap(0, Ordering::Relaxed) {
                    tracing::warn!(
                        lines,
                        "log lines were lost, because they were not read in time"
                    );
                }
                waiting.recv()
            });
            match entry {
                Ok(Entry::Line(line)) => drop(output.write_all(&line)),
                Ok(Entry::Flush(_)) => {}
                Err(_) => return,
            }
        }
    }
}

/// Each write is one whole line.
impl Write for &Backlog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.entries.try_send(Entry::Line(line.to_vec())).is_err() {
            self.lost.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let (flush, flushed) = mpsc::channel();
        self.0.entries.try_send(Entry::Flush(flush)).ok();
        flushed.recv_timeout(LAST_LINES).ok();
    }
}
