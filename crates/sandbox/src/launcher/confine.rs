//! The guest's last acts with privileges. The order matters: each needs what the next takes away.

use std::fs;

use rustix::process::{Gid, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::{Doing, Step};
use crate::etc::HOST_NAME;
use crate::plan::Plan;
use crate::{seccomp, sys};

pub fn give_up_privileges(plan: &Plan) -> Step {
    rustix::process::setsid().doing("start a session")?;
    sys::reset_signals();
    sys::bring_loopback_up().doing("bring up loopback")?;
    rustix::system::sethostname(HOST_NAME.as_bytes()).doing("set the host name")?;
    // Seccomp forbids nested user namespaces too, so a kernel that refuses this is no danger.
    let _ = fs::write("/proc/sys/user/max_user_namespaces", "0");
    // If the machine runs out of memory, the kernel should pick the sandbox before the engine.
    let _ = fs::write("/proc/self/oom_score_adj", "500");
    sys::forbid_core_dumps().doing("turn off core dumps")?;

    drop_capabilities(plan.user).doing("give up privileges")?;
    seccomp::install().doing("install the seccomp filter")
}

/// The calls act on one thread, and the guest has only one so far.
fn drop_capabilities(user: Option<(u32, u32)>) -> rustix::io::Result<()> {
    for capability in (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        match thread::remove_capability_from_bounding_set(capability) {
            // Past the last one that this kernel knows.
            Err(rustix::io::Errno::INVAL) => break,
            dropped => dropped?,
        }
    }
    if let Some((uid, gid)) = user {
        thread::set_thread_groups(&[])?;
        thread::set_thread_gid(Gid::from_raw(gid))?;
        thread::set_thread_uid(Uid::from_raw(uid))?;
    }
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    thread::set_capabilities(None, sets)?;
    thread::set_no_new_privs(true)
}
