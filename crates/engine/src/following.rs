//! Following pull requests and issues on their forges, for as long as a server runs.
//!
//! A webhook or a poll only says where to look. Each look reads the whole topic from the forge and
//! compares it with what has been heard, so a hint that is lost, late or repeated does no harm.

mod answers;
mod asks;
mod brief;
mod deleted;
mod errand;
mod excerpt;
mod issue;
mod lineage;
mod pace;
mod pull;
mod repair;
mod round;
mod supervisor;
mod thread;
mod trouble;
mod watch;
mod webhook;

use std::sync::Arc;

use lockwork_forge::About;
use lockwork_store::Watched;
use tokio::sync::{Mutex, Notify, mpsc};

pub(crate) use self::brief::without_context;
pub use self::pace::Pace;
pub use self::webhook::{WEBHOOK_PATH, Webhook};
use crate::{Launched, Means};

/// Whoever executes the runs that a forge asks for.
pub trait Executor: Send + Sync {
    fn means(&self) -> &Means;
    fn execute(self: Arc<Self>, run: Launched);
}

/// How the rest of the engine reaches whoever is following.
pub(crate) struct Inbox {
    hooks: mpsc::UnboundedSender<(Watched, About)>,
    received: Mutex<mpsc::UnboundedReceiver<(Watched, About)>>,
    woken: Notify,
}

impl Default for Inbox {
    fn default() -> Self {
        let (hooks, received) = mpsc::unbounded_channel();
        Self { hooks, received: received.into(), woken: Notify::new() }
    }
}

impl Inbox {
    /// It only saves a poll of the store.
    pub fn wake(&self) {
        self.woken.notify_one();
    }
}
