//! The walls around an agent's processes.
//!
//! A [`Backend`] does one thing: it starts the guest, confined, with a byte stream attached. This
//! crate knows nothing of models or runs, and never reads the process's own environment.

mod backend;
mod cgroup;
mod choice;
mod containers;
mod disk;
mod etc;
mod launcher;
mod limits;
mod namespaces;
mod plan;
mod seccomp;
mod supervisor;
mod sys;
mod trial;
mod unavailable;
mod user;
mod view;
mod waiting;

pub use backend::{Backend, Sandbox, Spec, USUAL_PATH, shown_program};
pub use choice::{BackendName, Backends};
pub use limits::{Limits, disk_reserve_bytes};
pub use namespaces::Namespaces;
pub use trial::{Trial, trial};
pub use user::sandbox_user;
pub use view::HostView;

/// The operator's environment variables.
pub type Env = std::collections::BTreeMap<String, String>;

/// Returns at once, unless this process was started to keep a sandbox or to be its guest; then it
/// never returns.
///
/// Call it first in `main`: a process that has a second thread cannot enter a user namespace.
pub fn run_hidden_mode() {
    let name = std::env::args_os().next().unwrap_or_default();
    let outcome = match name.to_str() {
        Some(plan::LAUNCHER_NAME) => launcher::launch(),
        Some(containers::WARDEN_NAME) => containers::keep(),
        Some(containers::GUEST_PATH) => containers::be_guest(),
        _ => return,
    };
    if let Err(error) = &outcome {
        plan::Report::Failed(error.clone()).send();
    }
    std::process::exit(outcome.is_err().into());
}
