//! Building the sandbox's file system, and making it the root.
//!
//! The new root is the working folder while it is built. So an absolute path is the host's, and a
//! relative one is the sandbox's.

use std::ffi::CString;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use lockwork_guest::{HOME, OBJECTS, TMP, WORKSPACE};
use rustix::fs::{CWD, FileType};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags,
    MoveMountFlags, OpenTreeFlags, UnmountFlags,
};

use super::{Doing, Step};
use crate::backend::program_mount_point;
use crate::plan::{Placement, Plan, What};
use crate::{etc, sys};

const WRITABLE: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
const READ_ONLY: MountAttrFlags = WRITABLE.union(MountAttrFlags::MOUNT_ATTR_RDONLY);
const DEVICE: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_RDONLY);
const INERT: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// What stands over a hidden file.
const EMPTY_FILE: &str = "lockwork/empty";

pub fn build_and_enter(plan: &Plan) -> Step {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    mount::mount_change("/", private).doing("make mounts private")?;
    start_empty_root().doing("mount a new root")?;

    for (source, path, attributes) in [
        (&plan.folders.workspace, WORKSPACE, WRITABLE),
        (&plan.folders.home, HOME, WRITABLE),
        (&plan.folders.tmp, TMP, WRITABLE),
        (&plan.folders.objects, OBJECTS, READ_ONLY),
    ] {
        bind(source.as_ref(), inside(path.as_ref()), attributes)
            .doing(format_args!("mount {path}"))?;
    }
    for part in plan.folders.programs.iter().map(Path::new) {
        bind(part, inside(&program_mount_point(part)), READ_ONLY)
            .doing(format_args!("mount {}", part.display()))?;
    }
    write_own_files(plan).doing("write /etc")?;
    make_devices(plan).doing("make /dev")?;
    // While the host's /proc is still in view: the kernel allows a new one only then.
    mount_new("proc", "proc", INERT | MountFlags::NOEXEC, "").doing("mount a fresh /proc")?;

    let mut covers = Vec::new();
    for placement in &plan.view {
        let doing = format_args!("place {}", placement.path.display());
        covers.extend(place(placement).doing(doing)?);
    }
    for folder in covers.iter().map(PathBuf::as_path).chain([Path::new(".")]) {
        mount::mount_remount(folder, INERT | MountFlags::BIND | MountFlags::RDONLY, "")
            .doing("make the root read-only")?;
    }

    // This stacks the old root on the new one, from where it is taken off.
    rustix::process::pivot_root(".", ".").doing("change the root")?;
    mount::unmount(".", UnmountFlags::DETACH).doing("detach the host's root")?;
    rustix::process::chdir("/").doing("enter the new root")
}

/// It is mounted over `/`, where it hides nothing: our own root stays the mount beneath.
fn start_empty_root() -> io::Result<()> {
    let tmpfs = mount::fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_set_string(&tmpfs, "mode", "755")?;
    mount::fsconfig_create(&tmpfs)?;
    let root = mount::fsmount(&tmpfs, FsMountFlags::FSMOUNT_CLOEXEC, WRITABLE)?;
    attach(&root, Path::new("/"))?;
    Ok(rustix::process::fchdir(root)?)
}

fn write_own_files(plan: &Plan) -> io::Result<()> {
    let own = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    fs::create_dir("etc")?;
    for (name, text) in etc::own_files(plan.user.unwrap_or(own)) {
        fs::write(Path::new("etc").join(name), text)?;
    }
    fs::write(EMPTY_FILE, "")?;
    symlink("/proc/self/mounts", "etc/mtab")?;
    fs::create_dir("var")?;
    symlink(TMP, "var/tmp")
}

fn make_devices(plan: &Plan) -> io::Result<()> {
    for device in ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"]
    {
        bind(device.as_ref(), inside(device.as_ref()), DEVICE)?;
    }
    for (target, link) in [
        ("/proc/self/fd", "dev/fd"),
        ("/proc/self/fd/0", "dev/stdin"),
        ("/proc/self/fd/1", "dev/stdout"),
        ("/proc/self/fd/2", "dev/stderr"),
        ("pts/ptmx", "dev/ptmx"),
    ] {
        symlink(target, link)?;
    }
    let terminals = "newinstance,ptmxmode=666,mode=600,max=256";
    mount_new("devpts", "dev/pts", MountFlags::NOSUID | MountFlags::NOEXEC, terminals)?;
    // No kill frees these files, so they must leave room for processes.
    let shared = format!("mode=1777,nr_inodes=65536,size={}", plan.memory_bytes / 2);
    mount_new("tmpfs", "dev/shm", INERT, &shared)
}

/// Returns a folder that it covered. That stays writable for now, to take deeper mount points.
fn place(placement: &Placement) -> io::Result<Option<PathBuf>> {
    let (host, path) = (&placement.path, inside(&placement.path));
    match &placement.what {
        What::Link(target) => {
            make_folders(path.parent().unwrap_or(path))?;
            symlink(target, path).or_else(allow(io::ErrorKind::AlreadyExists))?;
        }
        // A toolchain may have been removed since the engine looked.
        What::Shown => bind(host, path, READ_ONLY).or_else(allow(io::ErrorKind::NotFound))?,
        What::Hidden if path.is_dir() => {
            mount::mount("tmpfs", path, "tmpfs", INERT, c"mode=755")?;
            return Ok(Some(path.into()));
        }
        What::Hidden if path.exists() => bind(EMPTY_FILE.as_ref(), path, READ_ONLY)?,
        What::Hidden => {}
    }
    Ok(None)
}

fn bind(source: &Path, path: &Path, attributes: MountAttrFlags) -> io::Result<()> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(CWD, source, flags)?;
    sys::restrict_mounts(&tree, attributes)?;
    if FileType::from_raw_mode(rustix::fs::fstat(&tree)?.st_mode).is_dir() {
        make_folders(path)?;
    } else {
        make_folders(path.parent().unwrap_or(path))?;
        fs::File::create_new(path).map(drop).or_else(allow(io::ErrorKind::AlreadyExists))?;
    }
    attach(&tree, path)
}

fn attach(tree: &OwnedFd, path: &Path) -> io::Result<()> {
    Ok(mount::move_mount(tree, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn mount_new(kind: &str, path: &str, flags: MountFlags, options: &str) -> io::Result<()> {
    fs::create_dir(path)?;
    Ok(mount::mount(kind, path, kind, flags, CString::new(options)?.as_c_str())?)
}

/// Follows no link. One that an earlier sandbox left in its /tmp would lead onto the host.
fn make_folders(path: &Path) -> io::Result<()> {
    let mut folder = PathBuf::new();
    for name in path {
        folder.push(name);
        match fs::symlink_metadata(&folder) {
            Ok(found) if found.is_dir() => {}
            Ok(_) => return Err(io::ErrorKind::NotADirectory.into()),
            Err(_) => fs::create_dir(&folder)?,
        }
    }
    Ok(())
}

fn inside(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

fn allow(kind: io::ErrorKind) -> impl Fn(io::Error) -> io::Result<()> {
    move |error| if error.kind() == kind { Ok(()) } else { Err(error) }
}
