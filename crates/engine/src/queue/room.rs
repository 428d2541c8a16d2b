//! Whether the machine can bear another run.

use std::path::Path;

use rustix::process::{Resource, getrlimit};

const MIN_FREE_MEMORY: u64 = 256 << 20;

/// What the machine lacks, if anything.
pub(crate) fn shortage(home: &Path) -> Option<&'static str> {
    let lacks_disk = rustix::fs::statvfs(home).is_ok_and(|disk| {
        let reserve =
            lockwork_sandbox::disk_reserve_bytes(disk.f_blocks.saturating_mul(disk.f_frsize));
        // At the reserve itself, running sandboxes are ended.
        disk.f_bavail.saturating_mul(disk.f_frsize) < 2 * reserve
    });
    if lacks_disk {
        return Some("disk space");
    }
    available_memory().filter(|&bytes| bytes < MIN_FREE_MEMORY).map(|_| "memory")
}

/// Each holds a descriptor, and those that run must not lack any.
pub(crate) fn most_waiting() -> usize {
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |most| most as usize / 4)
}

fn available_memory() -> Option<u64> {
    let figures = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes = figures.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    kibibytes.split_whitespace().next()?.parse::<u64>().ok().map(|it| it << 10)
}
