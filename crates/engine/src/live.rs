//! The runs that this process is executing.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use lockwork_core::RunId;
use lockwork_store::{Asks, Store};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub(crate) const ASK_POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Live {
    runs: Mutex<HashMap<RunId, Handle>>,
    asks_read: tokio::sync::Mutex<Option<Instant>>,
}

struct Handle {
    cancel: CancellationToken,
    /// Tells followers in this process, which only saves them a poll.
    log_grew: watch::Sender<()>,
    steers_sent: watch::Sender<u64>,
}

/// The run is listed until this is dropped.
pub(crate) struct Listed<'a>(&'a Live, RunId);

impl Live {
    pub fn list(&self, run: RunId, cancel: CancellationToken) -> Listed<'_> {
        let (log_grew, steers_sent) = Default::default();
        self.runs().insert(run, Handle { cancel, log_grew, steers_sent });
        Listed(self, run)
    }

    pub fn has(&self, run: RunId) -> bool {
        self.runs().contains_key(&run)
    }

    pub fn cancel(&self, run: RunId) {
        self.runs().get(&run).inspect(|handle| handle.cancel.cancel());
    }

    pub fn steered(&self, run: RunId, number: u64) {
        let raise = |known: &mut u64| std::mem::replace(known, number.max(*known)) < number;
        self.runs().get(&run).map(|handle| handle.steers_sent.send_if_modified(raise));
    }

    pub fn watch_steers(&self, run: RunId) -> Option<watch::Receiver<u64>> {
        self.runs().get(&run).map(|handle| handle.steers_sent.subscribe())
    }

    pub fn log_grew(&self, run: RunId) {
        self.runs().get(&run).inspect(|handle| handle.log_grew.send_replace(()));
    }

    pub fn watch_log(&self, run: RunId) -> Option<watch::Receiver<()>> {
        self.runs().get(&run).map(|handle| handle.log_grew.subscribe())
    }

    /// Every run calls this, and one of them reads the store for all.
    pub async fn relay_asks(&self, store: &Store) {
        let Ok(mut last) = self.asks_read.try_lock() else { return };
        if last.is_none_or(|last| last.elapsed() >= ASK_POLL_INTERVAL / 2) {
            let Asks { cancels, steers } = store.asks().await.unwrap_or_default();
            cancels.into_iter().for_each(|run| self.cancel(run));
            steers.into_iter().for_each(|(run, number)| self.steered(run, number));
            *last = Some(Instant::now());
        }
    }

    fn runs(&self) -> MutexGuard<'_, HashMap<RunId, Handle>> {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.runs().remove(&self.1);
    }
}
