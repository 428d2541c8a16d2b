//! The only way into a workspace. The kernel resolves each path beneath the root and refuses every
//! link on the way, so what a running agent swaps can change only which of its own bytes are read.

use std::ffi::CString;
use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use bstr::{BStr, BString, ByteSlice};
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Errno;

use crate::change::Kind;

pub(crate) const FOLDER_MODE: u32 = 0o755;

pub(crate) struct Root {
    fd: OwnedFd,
    /// Whether its modes are ours to change.
    is_ours: bool,
}

pub(crate) enum Contents {
    /// Nothing that git could hold is there.
    Absent,
    TooLarge,
    Found(Kind, Vec<u8>),
}

impl Root {
    /// `path` itself is the host's: a sandbox sees it as a mount point and cannot replace it.
    pub fn open(path: &Path) -> io::Result<Self> {
        std::fs::set_permissions(path, Permissions::from_mode(FOLDER_MODE))?;
        Ok(Self { fd: File::open(path)?.into(), is_ours: true })
    }

    /// A working tree of the user's.
    pub fn of_user(path: &Path) -> io::Result<Self> {
        Ok(Self { fd: File::open(path)?.into(), is_ours: false })
    }

    pub fn fd(&self) -> impl AsFd {
        &self.fd
    }

    /// The empty path is the root. `None` if no folder is there.
    pub fn folder(&self, path: &BStr) -> io::Result<Option<OwnedFd>> {
        // Going through `.` also needs the right to search the folder, which its readers do.
        self.open_beneath(join(path, b".").as_ref(), OFlags::RDONLY | OFlags::DIRECTORY)
    }

    pub fn stat(&self, path: &BStr) -> io::Result<Option<Stat>> {
        let entry = self.open_beneath(path, OFlags::PATH | OFlags::NOFOLLOW)?;
        Ok(entry.map(fs::fstat).transpose()?)
    }

    /// `None` for anything but an ordinary file.
    pub fn file(&self, path: &BStr) -> io::Result<Option<File>> {
        Ok(self.file_and_stat(path)?.map(|(file, _)| file))
    }

    /// The target, or `None` for anything but a link.
    pub fn link(&self, path: &BStr) -> io::Result<Option<Vec<u8>>> {
        let entry = self.open_beneath(path, OFlags::PATH | OFlags::NOFOLLOW)?;
        let target = entry.and_then(|entry| fs::readlinkat(entry, "", Vec::new()).ok());
        Ok(target.map(CString::into_bytes))
    }

    /// A file's bytes or a link's target, read once.
    pub fn read(&self, path: &BStr, max_bytes: u64) -> io::Result<Contents> {
        let Some((file, stat)) = self.file_and_stat(path)? else {
            let found = |target| Contents::Found(Kind::Symlink, target);
            return Ok(self.link(path)?.map_or(Contents::Absent, found));
        };
        if stat.st_size as u64 > max_bytes {
            return Ok(Contents::TooLarge);
        }
        let mut bytes = Vec::with_capacity(stat.st_size as usize);
        // It may be growing.
        if file.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
            return Ok(Contents::TooLarge);
        }
        let kind = if stat.st_mode & 0o100 == 0 { Kind::File } else { Kind::Executable };
        Ok(Contents::Found(kind, bytes))
    }

    fn file_and_stat(&self, path: &BStr) -> io::Result<Option<(File, Stat)>> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        let Some(file) = self.open_beneath(path, flags)? else { return Ok(None) };
        let stat = fs::fstat(&file)?;
        let is_file = FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile;
        Ok(is_file.then(|| (file.into(), stat)))
    }

    fn open_beneath(&self, path: &BStr, flags: OFlags) -> io::Result<Option<OwnedFd>> {
        let opened = match self.resolve(path, flags) {
            Err(Errno::ACCESS) if self.is_ours => {
                self.unlock(path).and_then(|()| self.resolve(path, flags))
            }
            opened => opened,
        };
        match opened {
            Ok(fd) => Ok(Some(fd)),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NXIO) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }

    fn resolve(&self, path: &[u8], flags: OFlags) -> rustix::io::Result<OwnedFd> {
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        fs::openat2(&self.fd, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve)
    }

    /// Takes back the rights that `chmod 000` took from the owner, all along `path`.
    fn unlock(&self, path: &[u8]) -> rustix::io::Result<()> {
        for end in path.find_iter("/").chain([path.len()]) {
            grant_owner(self.resolve(&path[..end], OFlags::PATH | OFlags::NOFOLLOW)?)?;
        }
        Ok(())
    }
}

/// `entry` was opened with `O_PATH`, which takes no right but also cannot `fchmod`.
pub(crate) fn grant_owner(entry: OwnedFd) -> rustix::io::Result<()> {
    let mode = fs::fstat(&entry)?.st_mode;
    let needed = match FileType::from_raw_mode(mode) {
        FileType::Directory => 0o700,
        FileType::RegularFile => 0o400,
        _ => 0,
    };
    if mode & needed == needed {
        return Ok(());
    }
    fs::chmod(format!("/proc/self/fd/{}", entry.as_raw_fd()), Mode::from_raw_mode(mode | needed))
}

pub(crate) fn stat_in(folder: impl AsFd, name: &[u8]) -> io::Result<Option<Stat>> {
    match fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => Ok(None),
        stat => Ok(Some(stat?)),
    }
}

pub(crate) fn names_in(folder: impl AsFd) -> io::Result<impl Iterator<Item = io::Result<BString>>> {
    let names =
        Dir::read_from(folder)?.map(|entry| Ok(BString::from(entry?.file_name().to_bytes())));
    Ok(names.filter(|name| !matches!(name, Ok(name) if name == "." || name == "..")))
}

pub(crate) fn is_folder(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode) == FileType::Directory
}

pub(crate) fn join(folder: &[u8], name: &[u8]) -> BString {
    if folder.is_empty() { name.into() } else { [folder, name].join(&b'/').into() }
}

/// The folder and the name.
pub(crate) fn split(path: &[u8]) -> (&BStr, &BStr) {
    let (folder, name) = path.rsplit_once_str("/").unwrap_or((b"", path));
    (folder.as_bstr(), name.as_bstr())
}

/// The folders that hold `path`, from the root down.
pub(crate) fn ancestors(path: &[u8]) -> impl Iterator<Item = &BStr> {
    std::iter::once(0).chain(path.find_iter("/")).map(|end| path[..end].as_bstr())
}
