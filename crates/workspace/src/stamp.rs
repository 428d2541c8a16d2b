//! Proving by its inode and times that a file is as the host left it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::Stat;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// ext4, XFS, Btrfs, F2FS, ZFS and bcachefs, where every write changes `ctime`. On tmpfs, for one,
/// a write through `mmap` changes no time at all.
const FILE_SYSTEMS_WITH_TRUE_TIMES: [u32; 6] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x2fc1_2fc1, 0xca45_1a4e];

/// Elsewhere every file is read to find a change.
pub fn has_true_times(file_system: &rustix::fs::StatFs) -> bool {
    FILE_SYSTEMS_WITH_TRUE_TIMES.contains(&(file_system.f_type as u32))
}

/// No process can set `ctime` back, so an equal stamp means an untouched file.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub mode: u32,
    pub ctime: i64,
    pub mtime: i64,
}

impl From<&Stat> for Stamp {
    fn from(stat: &Stat) -> Self {
        let nanos =
            |seconds: i64, nanos: i64| seconds.wrapping_mul(NANOS_PER_SECOND).wrapping_add(nanos);
        Self {
            inode: stat.st_ino,
            size: stat.st_size as u64,
            mode: stat.st_mode,
            ctime: nanos(stat.st_ctime, stat.st_ctime_nsec as i64),
            mtime: nanos(stat.st_mtime, stat.st_mtime_nsec as i64),
        }
    }
}

/// When a set of stamps was written down.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Taken {
    /// Files may not have reached the disk before a restart, whatever their times say.
    boot: String,
    /// By the file system's own clock.
    pub at: i64,
}

impl Taken {
    pub fn save(path: &Path, value: &impl Serialize) -> io::Result<Self> {
        let draft = path.with_extension("new");
        let mut file = File::create(&draft)?;
        let taken = Self { boot: boot_id(), at: Stamp::from(&rustix::fs::fstat(&file)?).ctime };
        file.write_all(&postcard::to_stdvec(&(&taken, value)).map_err(io::Error::other)?)?;
        // Renaming over a file makes ext4 start writing at once, and losing this one is harmless.
        fs::remove_file(path).ok();
        fs::rename(draft, path).map(|()| taken)
    }

    pub fn load<T: DeserializeOwned>(path: &Path) -> Option<(Self, T)> {
        postcard::from_bytes(&fs::read(path).ok()?).ok()
    }

    pub fn is_from_this_boot(&self) -> bool {
        self.boot == boot_id()
    }

    /// A write within the same tick of the clock would have left `stamp` as it is.
    pub fn is_as_new_as(&self, stamp: Stamp) -> bool {
        stamp.ctime >= self.at
    }

    /// For the files on `folder`'s file system.
    pub fn proof(&self, folder: impl AsFd) -> io::Result<Proof> {
        let are_true = has_true_times(&rustix::fs::fstatfs(folder)?) && self.is_from_this_boot();
        Ok(Proof { before: if are_true { self.at } else { i64::MIN } })
    }
}

/// Which stamps can be believed.
#[derive(Clone, Copy)]
pub(crate) struct Proof {
    before: i64,
}

impl Proof {
    pub fn is_untouched(self, noted: Option<Stamp>, now: Stamp) -> bool {
        noted == Some(now) && now.ctime < self.before
    }
}

fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}
