//! Forges: a real Gitea, and a stand-in for GitHub.

mod gitea;
mod github;
mod stage;

use std::time::{Duration, Instant};

pub use self::gitea::Gitea;
pub use self::github::{GitHubStandIn, Mishap};
pub use self::stage::{On, SeenPull, Stage, Who};

/// For what a forge does in the background, and announces to nobody.
#[track_caller]
fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_mins(1), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
