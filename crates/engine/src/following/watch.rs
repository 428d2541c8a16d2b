//! One repository: its connection, its poll, and a task for each of its topics that is alive.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use lockwork_core::Result;
use lockwork_forge::{About, Forge, Thread};
use lockwork_store::{Topic, TopicKind, Watched};
use lockwork_workspace::Origin;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::pace::{Site, Sites};
use super::thread::Ring;
use super::trouble::{Backoff, Trouble};
use super::{Executor, Pace};
use crate::destination::Destination;
use crate::{Engine, Means};

/// Forges ask for few requests at once.
const MAX_LOOKS: usize = 4;
/// A change may show in the list later than one that followed it.
const OVERLAP: SignedDuration = SignedDuration::from_mins(1);
/// For a forge that counts whole seconds, on a clock of its own.
const SKEW: SignedDuration = SignedDuration::from_secs(5);

/// What all watches share.
pub(super) struct Common {
    pub engine: Engine,
    pub executor: Arc<dyn Executor>,
    pub pace: Pace,
    pub launches: TaskTracker,
    pub sites: Sites,
}

pub(super) enum Hint {
    Hook(About),
    Changed(Thread),
    /// It must be followed.
    Open {
        number: u64,
        head_sha: String,
        active_at: Timestamp,
    },
}

pub(super) struct Watch {
    pub common: Arc<Common>,
    pub watched: Watched,
    pub site: Arc<Site>,
    pub looks: Semaphore,
    origin: Origin,
    destination: OnceCell<Destination>,
    /// Since when it is watched, and how far its changes had been read at the start.
    times: OnceCell<(Timestamp, Timestamp)>,
    /// Of the pull requests that are followed.
    heads: Mutex<HashMap<u64, String>>,
    /// When a rate limit ends.
    paused_until: Mutex<Option<Instant>>,
    hints: UnboundedSender<Hint>,
}

impl Common {
    pub fn means(&self) -> &Means {
        self.executor.means()
    }
}

impl Watch {
    pub fn new(
        common: Arc<Common>,
        watched: Watched,
        origin: Origin,
        hints: UnboundedSender<Hint>,
    ) -> Arc<Self> {
        let (site, looks) = (common.sites.of(&watched.place), Semaphore::new(MAX_LOOKS));
        let (destination, times, heads, paused_until) = Default::default();
        Arc::new(Self {
            common,
            watched,
            site,
            looks,
            origin,
            destination,
            times,
            heads,
            paused_until,
            hints,
        })
    }

    pub async fn run(self: Arc<Self>, hints: UnboundedReceiver<Hint>) {
        // A failure shows again where the times are needed.
        self.times().await.ok();
        tokio::join!(self.keep_polling(), self.clone().dispatch(hints));
    }

    pub fn engine(&self) -> &Engine {
        &self.common.engine
    }

    pub async fn remote(&self) -> Result<Origin> {
        self.destination().await?.renewed_remote().await
    }

    async fn destination(&self) -> Result<&Destination> {
        let connect = || Destination::at(self.origin.clone(), &self.engine().forges);
        self.destination.get_or_try_init(connect).await
    }

    pub async fn forge(&self) -> Result<&dyn Forge> {
        let paused_until = *locked(&self.paused_until);
        if let Some(end) = paused_until {
            tokio::time::sleep_until(end).await;
        }
        Ok(&*self.destination().await?.forge)
    }

    pub fn pause(&self, wait: Duration) {
        *locked(&self.paused_until) = Some(Instant::now() + wait);
    }

    /// What was said on an issue before this is not for Lockwork.
    pub async fn since(&self) -> Result<Timestamp> {
        Ok(self.times().await?.0)
    }

    pub fn topic(&self, thread: Thread) -> Topic {
        let (kind, number) = match thread {
            Thread::Pull(number) => (TopicKind::Pull, number),
            Thread::Issue(number) => (TopicKind::Issue, number),
        };
        Topic { repository: self.watched.clone(), kind, number }
    }

    /// Before its checks are read, so that no webhook about them can fall between the two.
    pub fn note_head(&self, number: u64, sha: &str) {
        locked(&self.heads).insert(number, sha.to_owned());
    }

    async fn times(&self) -> Result<(Timestamp, Timestamp)> {
        let read = || self.engine().store.watch(&self.watched, Timestamp::now() - SKEW);
        self.times.get_or_try_init(read).await.copied()
    }

    async fn dispatch(self: Arc<Self>, mut hints: UnboundedReceiver<Hint>) {
        let (mut bells, mut tasks) = (HashMap::new(), JoinSet::new());
        loop {
            let rings: Vec<(Thread, Ring)> = tokio::select! {
                Some(hint) = hints.recv() => self.rings_for(hint, &bells),
                Some(Ok(ended)) = tasks.join_next() => {
                    let (thread, mut unheard): (Thread, UnboundedReceiver<Ring>) = ended;
                    bells.remove(&thread);
                    locked(&self.heads).retain(|number, _| thread != Thread::Pull(*number));
                    Vec::from_iter(unheard.try_recv().ok().map(|ring| (thread, ring)))
                }
            };
            for (thread, ring) in rings {
                let bell = bells.entry(thread).or_insert_with(|| {
                    let (bell, rings) = unbounded_channel();
                    tasks.spawn(self.clone().follow(thread, rings));
                    bell
                });
                bell.send(ring).ok();
            }
        }
    }

    fn rings_for(
        &self,
        hint: Hint,
        followed: &HashMap<Thread, UnboundedSender<Ring>>,
    ) -> Vec<(Thread, Ring)> {
        match hint {
            Hint::Hook(About::Thread(thread)) => vec![(thread, Ring::Hook)],
            Hint::Changed(thread) => vec![(thread, Ring::Changed)],
            Hint::Open { number, .. } if followed.contains_key(&Thread::Pull(number)) => Vec::new(),
            Hint::Open { number, head_sha, active_at } => {
                self.note_head(number, &head_sha);
                vec![(Thread::Pull(number), Ring::Found(active_at))]
            }
            Hint::Hook(About::Commit(sha)) => {
                let heads = locked(&self.heads);
                let at_it = heads.iter().filter(|(_, head)| **head == sha);
                at_it.map(|(number, _)| (Thread::Pull(*number), Ring::Hook)).collect()
            }
        }
    }

    async fn keep_polling(&self) {
        let Some(interval) = self.common.pace.poll else { return };
        let (mut seen, mut backoff) = (HashMap::new(), Backoff::default());
        loop {
            let has_pulls = !locked(&self.heads).is_empty();
            if has_pulls || self.watched.repo_id.is_some() {
                self.site.turn_to_list(interval, has_pulls).await;
                match Box::pin(self.poll(&mut seen)).await {
                    Ok(()) => backoff = Backoff::default(),
                    Err(trouble) => backoff.wait(self, trouble).await,
                }
            }
            tokio::time::sleep(interval).await;
        }
    }

    /// While nothing changes it asks the same question, which the forge answers for free.
    async fn poll(&self, seen: &mut HashMap<Thread, Timestamp>) -> Result<(), Trouble> {
        let read_to = seen.values().copied().fold(self.times().await?.1, Timestamp::max);
        let mut changes = self.forge().await?.changed(read_to - OVERLAP).await?;
        changes.retain(|it| seen.insert(it.thread, it.at) != Some(it.at));
        seen.retain(|_, at| *at >= read_to - OVERLAP * 2);
        if changes.is_empty() {
            return Ok(());
        }
        changes.iter().for_each(|it| drop(self.hints.send(Hint::Changed(it.thread))));
        // Not yet past these: a restart before their looks must find them again.
        Ok(self.engine().store.note_read_to(&self.watched, read_to).await?)
    }
}

fn locked<T>(it: &Mutex<T>) -> MutexGuard<'_, T> {
    it.lock().unwrap_or_else(PoisonError::into_inner)
}
