//! Writes a run's events: masked, bounded, and in batches, off the agent's path.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lockwork_core::{Error, EventSink, Events, RepoPath, Result, RunEvent, shortened};
use lockwork_scan::{Masker, secret};
use lockwork_store::Owner;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::Engine;

/// Short enough to look live.
const BATCH_WINDOW: Duration = Duration::from_millis(40);
const MAX_TEXT_CHARS: usize = 40_000;

pub(crate) struct Log {
    pub events: Events,
    closing: CancellationToken,
    broken: CancellationToken,
    writer: JoinHandle<Result<()>>,
}

struct Queue(mpsc::UnboundedSender<(Timestamp, RunEvent)>);

impl EventSink for Queue {
    fn emit(&self, event: RunEvent) {
        // The writer is gone only after a failure that it has reported.
        self.0.send((Timestamp::now(), event)).ok();
    }
}

impl Log {
    pub fn start(engine: Engine, owner: Owner, masker: Arc<Masker>) -> Self {
        let (sender, mut queue) = mpsc::unbounded_channel();
        let (closing, broken) = (CancellationToken::new(), CancellationToken::new());
        let (is_closing, on_failure) = (closing.clone(), broken.clone().drop_guard());
        let writer = tokio::spawn(async move {
            while !(is_closing.is_cancelled() && queue.is_empty()) {
                let mut batch: Vec<(Timestamp, RunEvent)> = Vec::new();
                let gather = async {
                    queue.recv_many(&mut batch, usize::MAX).await;
                    tokio::time::sleep(BATCH_WINDOW).await;
                };
                is_closing.run_until_cancelled(gather).await;
                batch.extend(std::iter::from_fn(|| queue.try_recv().ok()));
                for (_, event) in &mut batch {
                    mask(&masker, event.texts_mut());
                }
                engine.store.append(&owner, &batch).await?;
                engine.live.log_grew(owner.run());
            }
            on_failure.disarm();
            Ok(())
        });
        Self { events: Arc::new(Queue(sender)), closing, broken, writer }
    }

    /// Resolves if events can no longer be stored. [`close`](Self::close) says why.
    pub async fn broken(&self) {
        self.broken.cancelled().await;
    }

    pub async fn close(self) -> Result<()> {
        self.closing.cancel();
        self.writer.await.map_err(Error::internal)?
    }
}

/// Masks before it shortens, because half a secret is not recognised.
pub(crate) fn mask<'a>(masker: &Masker, texts: impl IntoIterator<Item = &'a mut String>) {
    for text in texts {
        *text = shortened(&masked(masker, text), MAX_TEXT_CHARS).into_owned();
    }
}

/// `text` without the host's own secrets, nor any that the secret scan recognises.
pub(crate) fn masked(masker: &Masker, text: &str) -> String {
    secrets_replaced(&masker.mask(text), "***")
}

/// `text` with `mark` for each secret that the scan recognises.
pub(crate) fn secrets_replaced(text: &str, mark: &str) -> String {
    let (bytes, mut shown, mut next) = (text.as_bytes(), Vec::new(), 0);
    for hit in secret::scan(&RepoPath::new("log"), bytes) {
        if hit.range.start >= next {
            shown.extend([&bytes[next..hit.range.start], mark.as_bytes()].concat());
        }
        next = next.max(hit.range.end);
    }
    shown.extend(&bytes[next..]);
    String::from_utf8_lossy(&shown).into_owned()
}
