//! The life of one pull request or issue: look, let a burst end, act, rest.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lockwork_forge::Thread;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, timeout_at};

use super::errand::Order;
use super::pace::{Burst, Interest};
use super::trouble::{Backoff, Trouble};
use super::watch::Watch;

/// After a restart, a pull request that was quiet for longer waits for its usual turn. The list
/// tells what happened meanwhile.
const RECENT: Duration = Duration::from_hours(1);
/// Where nothing is polled, the looks at the start are still spaced out as by this.
const USUAL_POLL: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ring {
    Hook,
    Changed,
    /// In the store, where it last changed then.
    Found(Timestamp),
}

/// What one look found.
pub(super) struct Sight {
    pub interest: Interest,
    /// It differs from what was stored.
    pub has_changed: bool,
    /// With all that has been said and has failed, by which a burst is seen to grow.
    pub order: Option<(Order, Vec<String>)>,
}

impl Sight {
    pub const NOTHING: Self = Self { interest: Interest::None, has_changed: false, order: None };
}

struct Follower {
    watch: Arc<Watch>,
    thread: Thread,
    rings: UnboundedReceiver<Ring>,
    stirred: Timestamp,
    /// Webhooks tell of this burst, so its silence needs no look to be sure of.
    hears_hooks: bool,
    burst: Option<Burst>,
}

impl Watch {
    /// Gives the bell back, which may have rung too late.
    pub(super) async fn follow(
        self: Arc<Self>,
        thread: Thread,
        rings: UnboundedReceiver<Ring>,
    ) -> (Thread, UnboundedReceiver<Ring>) {
        let stirred = Timestamp::now();
        let mut it =
            Follower { watch: self, thread, rings, stirred, hears_hooks: false, burst: None };
        it.begin().await;
        let mut backoff = Backoff::default();
        loop {
            match Box::pin(it.step()).await {
                Ok(None) => {}
                Ok(Some(interest)) if it.rest(interest).await => {}
                Ok(Some(_)) => return (thread, it.rings),
                Err(trouble) => {
                    backoff.wait(&it.watch, trouble).await;
                    continue;
                }
            }
            backoff = Backoff::default();
        }
    }
}

impl Follower {
    async fn begin(&mut self) {
        let ring = self.rings.recv().await;
        let Some(Ring::Found(active_at)) = ring else { return self.hear(ring) };
        self.stirred = active_at;
        let (pace, quiet) = (self.watch.common.pace, self.quiet());
        let interest = Interest::Open { repairs: false, awaits_checks: false };
        // No list reaches back to before the repository was first watched.
        let is_listed = self.watch.since().await.is_ok_and(|since| since <= active_at);
        let rest = pace.rest(interest, quiet).filter(|_| quiet > RECENT && is_listed);
        self.wait(Some(rest.unwrap_or_default())).await;
    }

    /// `None` if it is time for another look at once.
    async fn step(&mut self) -> Result<Option<Interest>, Trouble> {
        while let Ok(ring) = self.rings.try_recv() {
            self.hear(Some(ring));
        }
        let began = Instant::now();
        let Sight { interest, has_changed, order } = self.look().await?;
        if has_changed {
            self.stirred = Timestamp::now();
        }
        let Some((order, contents)) = order else {
            (self.burst, self.hears_hooks) = (None, false);
            return Ok(Some(interest));
        };
        let burst = Burst::after(self.burst.take(), contents, began);
        let end = self.burst.insert(burst).end(self.watch.common.pace.debounce);
        if began < end {
            match timeout_at(end, self.rings.recv()).await {
                Ok(ring) => {
                    self.hear(ring);
                    return Ok(None);
                }
                Err(_) if !self.hears_hooks => return Ok(None),
                Err(_) => {}
            }
        }
        self.watch.carry_out(self.thread, order).await?;
        self.burst = None;
        Ok(None)
    }

    async fn look(&self) -> Result<Sight, Trouble> {
        let _permit = self.watch.looks.acquire().await;
        let sight = match self.thread {
            Thread::Pull(number) => self.watch.look_at_pull(number).await,
            Thread::Issue(number) => self.watch.look_at_issue(number).await,
        };
        let may_be_deleted = matches!(&sight, Err(Trouble::Forge(failure)) if failure.is_gone());
        if may_be_deleted && self.watch.is_deleted(self.thread).await? {
            return self.watch.give_up(self.thread).await.map(|()| Sight::NOTHING);
        }
        sight
    }

    /// False if there is no more to wait for.
    async fn rest(&mut self, interest: Interest) -> bool {
        let rest = self.watch.common.pace.rest(interest, self.quiet());
        let goes_on = rest.is_some() || matches!(interest, Interest::Open { .. });
        if goes_on {
            self.wait(rest).await;
        }
        goes_on
    }

    /// Until it rings, or until `rest` is over and the site has a turn to spare.
    async fn wait(&mut self, rest: Option<Duration>) {
        let watch = self.watch.clone();
        let turn = async {
            sleep(rest?).await;
            watch.site.turn_to_look(watch.common.pace.poll.unwrap_or(USUAL_POLL)).await;
            Some(())
        };
        tokio::select! {
            ring = self.rings.recv() => self.hear(ring),
            Some(()) = turn => {}
        }
    }

    fn hear(&mut self, ring: Option<Ring>) {
        self.stirred = Timestamp::now();
        self.hears_hooks |= ring == Some(Ring::Hook);
    }

    fn quiet(&self) -> Duration {
        Timestamp::now().duration_since(self.stirred).try_into().unwrap_or_default()
    }
}
