//! The first process of a container: the guest, with standard input and output as its stream.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::{process, thread};

use lockwork_guest::Cgroup;

use crate::{seccomp, sys};

/// Where this program is mounted, and so its `argv[0]` there.
pub const GUEST_PATH: &str = "/lockwork/guest";

/// Where cgroups v2 and v1 count the kernel's kills for memory.
const KILL_COUNTS: [&str; 2] =
    ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];

pub fn be_guest() -> ! {
    let served = serve();
    if let Err(error) = &served {
        eprintln!("{error}");
    }
    process::exit(served.is_err().into())
}

fn serve() -> io::Result<()> {
    sys::reset_signals();
    // If the machine runs out of memory, the kernel should pick the sandbox before the engine.
    let _ = fs::write("/proc/self/oom_score_adj", "500");
    // Not left to the daemon: given one limit, Podman forgets the operator's defaults for the rest.
    sys::forbid_core_dumps()?;
    // Before any thread, since a filter binds only those that come after it.
    seccomp::ignore_process_rlimit()?;
    seccomp::install()?;

    let (ours, guests) = UnixStream::pair()?;
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let inward = ours.try_clone()?;
    thread::Builder::new().spawn(move || {
        let _ = pump(input, inward);
        // Even if the guest is busy: nobody is left to answer.
        process::exit(0)
    })?;
    thread::Builder::new().spawn(move || pump(ours, output))?;
    lockwork_guest::serve(guests, cgroup())
}

/// Not `io::copy`, whose `splice` keeps a pipe locked while it waits for the socket.
fn pump(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => to.write_all(&buffer[..count])?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

fn cgroup() -> Option<Cgroup> {
    let events = KILL_COUNTS.into_iter().find_map(|path| File::open(path).ok())?;
    // The daemon has put us in it already, so there is nothing to join.
    Some(Cgroup { procs: File::options().write(true).open("/dev/null").ok()?, events })
}
