//! Puts files and folders beneath a root. No link is followed, and nothing is overwritten.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};

use bstr::BStr;
use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Timespec, Timestamps, Uid};

use crate::change::Kind;
use crate::root::{Root, ancestors, split};
use crate::stamp::NANOS_PER_SECOND;

pub(crate) fn create(folder: impl AsFd, name: &[u8], kind: Kind, bytes: &[u8]) -> io::Result<()> {
    if kind == Kind::Symlink {
        return Ok(fs::symlinkat(bytes, folder, name)?);
    }
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    // As git does, leaving the rest to the umask.
    let mode = Mode::from_raw_mode(if kind == Kind::Executable { 0o777 } else { 0o666 });
    File::from(fs::openat(folder, name, flags, mode)?).write_all(bytes)
}

/// Hands `name` in `folder` to the sandbox's user, where that is not our own.
pub(crate) fn give(folder: impl AsFd, name: &[u8], owner: Option<(u32, u32)>) -> io::Result<()> {
    let Some((user, group)) = owner else { return Ok(()) };
    let (user, group) = (Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
    Ok(fs::chownat(folder, name, user, group, AtFlags::SYMLINK_NOFOLLOW)?)
}

pub(crate) fn set_mtime(folder: impl AsFd, name: &[u8], nanos: i64) -> io::Result<()> {
    let time = Timespec {
        tv_sec: nanos.div_euclid(NANOS_PER_SECOND),
        tv_nsec: nanos.rem_euclid(NANOS_PER_SECOND),
    };
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(fs::utimensat(folder, name, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Opens the folder that is to hold `path`, making it if need be.
pub(crate) fn folder_for(
    root: &Root,
    path: &BStr,
    owner: Option<(u32, u32)>,
) -> io::Result<OwnedFd> {
    let mut parent = root.fd().as_fd().try_clone_to_owned()?;
    for folder in ancestors(path).skip(1) {
        if root.stat(folder)?.is_none() {
            fs::mkdirat(&parent, &**split(folder).1, Mode::from_raw_mode(0o777))?;
            give(&parent, split(folder).1, owner)?;
        }
        parent = root
            .folder(folder)?
            .ok_or_else(|| io::Error::other(format!("`{folder}` is no folder")))?;
    }
    Ok(parent)
}

/// Removes the folders above `path` that are empty, as git does.
pub(crate) fn prune_above(root: &Root, path: &BStr) -> io::Result<()> {
    for folder in Vec::from_iter(ancestors(path).skip(1)).into_iter().rev() {
        let (above, name) = split(folder);
        let Some(above) = root.folder(above)? else { continue };
        fs::unlinkat(above, &**name, AtFlags::REMOVEDIR).ok();
    }
    Ok(())
}

/// A folder's mode, access lists and extended attributes would carry over to the next run.
pub(crate) fn scrub(folder: impl AsFd, mode: u32) -> io::Result<()> {
    if fs::fstat(&folder)?.st_mode & 0o7777 != mode {
        fs::fchmod(&folder, Mode::from_raw_mode(mode))?;
    }
    let mut names = vec![0; fs::flistxattr(&folder, &mut [0_u8; 0]).unwrap_or(0)];
    if names.is_empty() {
        return Ok(());
    }
    let length = fs::flistxattr(&folder, &mut names[..])?;
    for name in names[..length].split(|&byte| byte == 0) {
        if name.starts_with(b"user.") || name.starts_with(b"system.posix_acl") {
            fs::fremovexattr(&folder, name)?;
        }
    }
    Ok(())
}
