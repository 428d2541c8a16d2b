//! Keeps one watch on each repository that needs one, and tells it what the store has learned.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use lockwork_core::Result;
use lockwork_directory::Directory;
use lockwork_forge::Thread;
use lockwork_store::{PullRequest, Topic, TopicKind, Watched};
use lockwork_workspace::Origin;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::watch::{Common, Hint, Watch};
use super::{Executor, Pace};
use crate::Engine;

/// For what other processes have done.
const STORE_POLL: Duration = Duration::from_secs(1);
/// A pull request is stored a moment after the time that it carries.
const NEW_FOR: SignedDuration = SignedDuration::from_secs(30);

struct Supervisor {
    common: Arc<Common>,
    directory: Option<Arc<Directory>>,
    read_at: Timestamp,
    watches: HashMap<Watched, Running>,
}

struct Running {
    /// Its URL and credential. With others, it must start anew.
    source: (String, Vec<String>, bool),
    hints: UnboundedSender<Hint>,
    _task: AbortOnDropHandle<()>,
}

impl Engine {
    /// Once `stop` is canceled, it waits only for launches that have begun.
    pub async fn follow_forges(
        self,
        executor: Arc<dyn Executor>,
        pace: Pace,
        stop: CancellationToken,
    ) {
        let (launches, sites) = (TaskTracker::new(), Default::default());
        let common = Arc::new(Common { engine: self, executor, pace, launches, sites });
        let supervisor = Supervisor {
            common: common.clone(),
            directory: None,
            read_at: Timestamp::UNIX_EPOCH,
            watches: HashMap::new(),
        };
        stop.run_until_cancelled(supervisor.run()).await;
        common.launches.close();
        common.launches.wait().await;
    }
}

impl Supervisor {
    async fn run(mut self) {
        let inbox = self.common.engine.inbox.clone();
        let (mut hooks, mut ticks) =
            (inbox.received.lock().await, tokio::time::interval(STORE_POLL));
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let hook = tokio::select! {
                hook = hooks.recv() => hook,
                _ = ticks.tick() => None,
                () = inbox.woken.notified() => None,
            };
            if hook.as_ref().is_none_or(|(watched, _)| !self.watches.contains_key(watched))
                && let Err(error) = self.catch_up().await
            {
                tracing::error!(code = %error.code, "forges are not followed: {}", error.message);
            }
            if let Some((watched, about)) = hook {
                self.tell(&watched, Hint::Hook(about));
            }
        }
    }

    async fn catch_up(&mut self) -> Result<()> {
        let (engine, now) = (self.common.engine.clone(), Timestamp::now());
        let directory = engine.directory().await?;
        if !self.directory.as_ref().is_some_and(|known| Arc::ptr_eq(known, &directory)) {
            self.watch_registered(&directory);
            self.directory = Some(directory);
        }
        for pull in engine.store.open_pull_requests(self.read_at - NEW_FOR).await? {
            self.watch_unregistered(&pull);
            let (topic, PullRequest { number, head_sha, active_at, .. }) = (pull.topic(), pull);
            self.tell(&topic.repository, Hint::Open { number, head_sha, active_at });
        }
        self.read_at = now;
        for topic in engine.store.topics_to_answer(now).await? {
            if topic.repository.repo_id.is_none() && !self.watches.contains_key(&topic.repository) {
                engine.store.pull_request(&topic).await?.inspect(|it| self.watch_unregistered(it));
            }
            self.tell(&topic.repository, Hint::Changed(thread_of(&topic)));
        }
        Ok(())
    }

    fn watch_registered(&mut self, directory: &Directory) {
        let common = self.common.clone();
        let origins = directory.active_repositories().filter_map(|repository| {
            let place = common.engine.forges.locate(&repository.url).ok()?.to_string();
            let origin = common.engine.registered_origin(directory, repository).ok()?;
            Some((Watched { repo_id: Some(repository.id), place }, origin))
        });
        let origins = HashMap::<Watched, Origin>::from_iter(origins);
        self.watches.retain(|watched, running| {
            watched.repo_id.is_none()
                || origins.get(watched).is_some_and(|it| source(it) == running.source)
        });
        for (watched, origin) in origins {
            if self.start(watched, origin) {
                // It has yet to learn of its pull requests.
                self.read_at = Timestamp::UNIX_EPOCH;
            }
        }
    }

    fn watch_unregistered(&mut self, pull: &PullRequest) {
        if pull.tenancy.repo_id.is_none() {
            self.start(pull.topic().repository, Origin::from_parts(pull.repo.clone(), None));
        }
    }

    /// Returns whether it is new.
    fn start(&mut self, watched: Watched, origin: Origin) -> bool {
        if self.watches.contains_key(&watched) {
            return false;
        }
        let ((hints, received), source) = (unbounded_channel(), source(&origin));
        let watch = Watch::new(self.common.clone(), watched.clone(), origin, hints.clone());
        let _task = AbortOnDropHandle::new(tokio::spawn(watch.run(received)));
        self.watches.insert(watched, Running { source, hints, _task });
        true
    }

    fn tell(&self, watched: &Watched, hint: Hint) {
        self.watches.get(watched).inspect(|running| drop(running.hints.send(hint)));
    }
}

fn source(origin: &Origin) -> (String, Vec<String>, bool) {
    let acts_as_user = matches!(origin, Origin::Remote { acts_as_user: true, .. });
    (origin.to_string(), origin.secrets(), acts_as_user)
}

fn thread_of(topic: &Topic) -> Thread {
    match topic.kind {
        TopicKind::Pull => Thread::Pull(topic.number),
        TopicKind::Issue => Thread::Issue(topic.number),
    }
}
