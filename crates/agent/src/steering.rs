//! What people tell an agent while it works.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use lockwork_core::{Actor, Events, Result, RunEvent};
use tokio::sync::watch;

const RETRY_INTERVAL: Duration = Duration::from_millis(100);

pub struct Steer {
    pub by: Actor,
    pub author: String,
    pub text: String,
}

/// Where one run's steers are kept.
#[async_trait]
pub trait Mailbox: Send + Sync {
    /// All but the first `taken`, oldest first.
    async fn after(&self, taken: u64) -> Result<Vec<Steer>>;
}

/// Its clones hand over each steer once between them. The default never has one.
#[derive(Clone, Default)]
pub struct Steering(Option<Arc<Source>>);

struct Source {
    mailbox: Box<dyn Mailbox>,
    sent: watch::Receiver<u64>,
    taken: Mutex<u64>,
    events: Events,
}

impl Steering {
    /// `sent` is how many there are known to be, which may lag behind the mailbox.
    pub fn new(
        mailbox: impl Mailbox + 'static,
        sent: watch::Receiver<u64>,
        events: Events,
    ) -> Self {
        let mailbox = Box::new(mailbox);
        Self(Some(Arc::new(Source { mailbox, sent, taken: Mutex::default(), events })))
    }

    /// Worded for the agent, and logged as handed over. It is safe to drop, and reads nothing
    /// until there is one.
    pub async fn next(&self) -> String {
        if let Some(source) = &self.0 {
            let mut sent = source.sent.clone();
            while sent.wait_for(|&sent| sent > *source.taken()).await.is_ok() {
                match source.take(1).await.pop() {
                    Some(text) => return text,
                    None => tokio::time::sleep(RETRY_INTERVAL).await,
                }
            }
        }
        std::future::pending().await
    }

    /// The same, of all that have been sent by now, without waiting for more.
    pub async fn waiting(&self) -> Vec<String> {
        match &self.0 {
            Some(source) => source.take(usize::MAX).await,
            None => Vec::new(),
        }
    }

    /// Whether [`waiting`](Self::waiting) would give any.
    pub(crate) async fn is_waiting(&self) -> bool {
        let Some(source) = &self.0 else { return false };
        let taken = *source.taken();
        source.mailbox.after(taken).await.is_ok_and(|steers| !steers.is_empty())
    }
}

impl Source {
    async fn take(&self, most: usize) -> Vec<String> {
        let before = *self.taken();
        // What cannot be read now stays there for the next step.
        let steers = self.mailbox.after(before).await.unwrap_or_default();
        let mut taken = self.taken();
        let fresh = steers.into_iter().skip((*taken - before) as usize).take(most);
        let hand_over = |Steer { by, author, text }| {
            *taken += 1;
            let worded = format!(
                "[Lockwork] {author} adds this to your task. Where it differs from what you were \
                 told before, it holds. Your last answer must still cover the whole task.\n\n{text}"
            );
            self.events.emit(RunEvent::Steered { by, author, text });
            worded
        };
        fresh.map(hand_over).collect()
    }

    fn taken(&self) -> MutexGuard<'_, u64> {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
