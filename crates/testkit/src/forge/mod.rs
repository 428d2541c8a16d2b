//! Forges: a real Gitea, and stand-ins for GitHub and GitLab.

mod contract;
mod gitea;
mod relay;
mod stage;
mod stand_in;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

pub use self::gitea::Gitea;
pub use self::relay::{Held, Moment, Relay};
pub use self::stage::{On, SeenPull, Stage, Who};
pub use self::stand_in::{GitHubApp, Mishap, SeenCall, StandIn, Webhook};

const PATIENCE: Duration = Duration::from_mins(1);

/// For what a forge does in the background, and announces to nobody.
#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
