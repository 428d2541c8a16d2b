//! What a daemon started and left running, such as Podman's pause and clean-up processes.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::process::Child;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

/// They detach, but stay in the daemon's private network. Held open, its id cannot be reused.
pub struct Offspring {
    network: File,
}

impl Offspring {
    pub fn of(daemon: &Child) -> io::Result<Self> {
        let offspring = Self { network: File::open(format!("/proc/{}/ns/net", daemon.id()))? };
        match offspring.includes(rustix::process::getpid()) {
            true => Err(io::Error::other("the daemon has no network of its own")),
            false => Ok(offspring),
        }
    }

    /// Returns when all are dead, so that none makes the daemon's folders again.
    pub fn kill(&self) {
        while let Some(pid) = processes().find(|&pid| self.includes(pid)) {
            let Ok(process) = pidfd_open(pid, PidfdFlags::empty()) else { continue };
            // Asked again, as the id may have passed to another process.
            if self.includes(pid) && pidfd_send_signal(&process, Signal::KILL).is_ok() {
                let _ = poll(&mut [PollFd::new(&process, PollFlags::IN)], None);
            }
        }
    }

    fn includes(&self, pid: Pid) -> bool {
        let theirs = fs::metadata(format!("/proc/{}/ns/net", pid.as_raw_nonzero()));
        matches!((theirs, self.network.metadata()), (Ok(a), Ok(b)) if a.ino() == b.ino())
    }
}

fn processes() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}
