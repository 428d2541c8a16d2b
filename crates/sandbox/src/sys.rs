//! The system calls that have no safe wrapper.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::mount::MountAttrFlags;
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{Pid, Resource, Rlimit};
use rustix::thread::UnshareFlags;

fn checked(result: impl Into<i64>) -> io::Result<()> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// One would land in the workspace.
pub fn forbid_core_dumps() -> io::Result<()> {
    Ok(rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?)
}

/// Call this before opening anything that is to stay open.
pub fn close_inherited_descriptors() -> io::Result<()> {
    // SAFETY: the launcher has only just started, and owns no descriptor above the standard three.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, 0) })
}

pub fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: only `FILES` could invalidate descriptors, and it is left out.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }?)
}

/// The child's id in the parent, and `None` in the child.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: there is one thread, or entering the user namespace would have failed.
    let pid = unsafe { libc::fork() };
    checked(pid).map(|()| Pid::from_raw(pid))
}

/// A signal meant for every process of a service must not end the launcher before its sandbox.
pub fn block_signals() {
    set_signal_mask(libc::sigfillset);
}

/// Commands would inherit whatever the engine's caller ignores or blocks, as `nohup` does.
pub fn reset_signals() {
    for signal in (1..libc::SIGRTMIN()).filter(|&signal| signal != libc::SIGPIPE) {
        // SAFETY: the default action runs no code of ours. It is refused for some, harmlessly.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    set_signal_mask(libc::sigemptyset);
}

fn set_signal_mask(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> libc::c_int) {
    let mut mask = std::mem::MaybeUninit::uninit();
    // SAFETY: `fill` initialises the set before it is read.
    unsafe {
        fill(mask.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, mask.as_ptr(), std::ptr::null_mut());
    }
}

/// Adds `attributes` to a mount and to all beneath it.
pub fn restrict_mounts(tree: &OwnedFd, attributes: MountAttrFlags) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: attributes.bits().into(),
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let (tree, flags) = (tree.as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    // SAFETY: both pointers outlive the call, and the size is that of `change`.
    checked(unsafe {
        let size = size_of_val(&change);
        libc::syscall(libc::SYS_mount_setattr, tree, c"".as_ptr(), flags, &raw const change, size)
    })
}

/// A file that the dynamic loader has put into this process, by the name that it was asked for.
pub struct SharedObject {
    pub path: PathBuf,
    pub is_loader: bool,
}

/// Empty in a static program.
pub fn shared_objects() -> Vec<SharedObject> {
    unsafe extern "C" fn note(
        object: *mut libc::dl_phdr_info,
        _size: usize,
        found: *mut libc::c_void,
    ) -> libc::c_int {
        // SAFETY: the loader passes a valid record with a C string, and `found` is the list below.
        unsafe {
            let name = CStr::from_ptr((*object).dlpi_name).to_bytes();
            // The program itself and the kernel's vDSO have no path.
            if name.starts_with(b"/") {
                (*found.cast::<Vec<SharedObject>>()).push(SharedObject {
                    path: OsStr::from_bytes(name).into(),
                    is_loader: (*object).dlpi_addr == libc::getauxval(libc::AT_BASE),
                });
            }
        }
        0
    }
    let mut found = Vec::<SharedObject>::new();
    // SAFETY: `found` outlives the call, and only `note` touches it meanwhile.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut found).cast()) };
    found
}

pub fn bring_loopback_up() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: this request reads one `ifreq`, which outlives the call.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) })
}
