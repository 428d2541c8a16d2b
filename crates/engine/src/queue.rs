//! Admission. Any process with a waiting run admits whichever runs are due, its own or not, so
//! none is in charge and none can be missed.

mod rank;
mod room;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lockwork_core::{Code, Error, Result, RunId, TeamId};
use lockwork_directory::{Directory, Identity, SettingsScope};
use lockwork_store::{Lane, NewRun, Standing};
use tokio::sync::{Mutex, Notify, watch};
use tokio_util::sync::CancellationToken;

use self::rank::{Capacity, due};
use crate::{Engine, Means};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Those far back look less often.
const SLOWEST_FACTOR: usize = 20;
const DEAD_OWNER_INTERVAL: Duration = Duration::from_millis(250);

/// The end of a wait for a slot.
#[derive(Clone)]
pub(crate) enum Turn {
    Now,
    /// This server admits no more, and the next one will.
    Later,
    /// The run has no slot, and must only be ended.
    Never(Error),
}

/// What the waiting runs of one process share.
#[derive(Default)]
pub(crate) struct Admission {
    /// Its holder looks at the queue for all. It holds what was last found lacking.
    looking: Mutex<Option<&'static str>>,
    turns: watch::Sender<HashMap<RunId, Turn>>,
    changed: Notify,
    closed: CancellationToken,
}

impl Admission {
    /// It only saves a poll.
    pub fn wake(&self) {
        self.changed.notify_one();
    }
}

/// The limits at one moment.
#[derive(Clone)]
struct Rules {
    directory: Arc<Directory>,
    local: usize,
    shortage: Option<&'static str>,
}

impl Rules {
    fn within_limits(&self, queue: &[Standing]) -> Vec<RunId> {
        let settings = |scope| self.directory.settings_at(scope);
        let global = settings(SettingsScope::Global).max_concurrent_global as usize;
        let of_team =
            |team: TeamId| settings(SettingsScope::Team(team)).max_concurrent_per_team as usize;
        due(queue, &Capacity { local: self.local, global, of_team })
    }

    /// Of the runs that need wait no longer.
    fn turns(&self, queue: &[Standing]) -> HashMap<RunId, Turn> {
        let mut refusals = HashMap::new();
        let turn = |it: &Standing| {
            let refusal =
                || self.directory.settings_at(SettingsScope::Team(it.team)).check_enabled().err();
            let turn = match it.is_admitted {
                true => Turn::Now,
                false => Turn::Never(refusals.entry(it.team).or_insert_with(refusal).clone()?),
            };
            Some((it.run, turn))
        };
        queue.iter().filter_map(turn).collect()
    }

    fn check_room_to_wait(&self, run: RunId, queue: &[Standing], due: &[RunId]) -> Result<()> {
        let waits =
            |it: &&Standing| it.lane == Lane::Server && !it.is_admitted && !due.contains(&it.run);
        let waiting = Vec::from_iter(queue.iter().filter(waits));
        let Some(new) = waiting.iter().find(|it| it.run == run) else { return Ok(()) };
        let most = self.directory.settings_at(SettingsScope::Team(new.team)).max_queued_per_team;
        let of_team = waiting.iter().filter(|it| it.team == new.team).count();
        let (message, limit) = if of_team > most as usize {
            let message = format!("the queue of the repository's team is full, at {most} runs");
            (message, "workspace.agentRunMaxQueuedPerTeam")
        } else if waiting.len() > room::most_waiting() {
            ("the server's queue is full".to_owned(), "its limit on open files")
        } else {
            return Ok(());
        };
        let hint = format!("try again later, or ask an ADMIN to raise {limit}");
        Err(Error::new(Code::AgentRunConcurrencyExceeded, message, hint))
    }

    /// Without a server, someone is watching, and would rather have the failure.
    fn bearable(&self, mut runs: Vec<RunId>, queue: &[Standing]) -> Vec<RunId> {
        if self.shortage.is_some() {
            runs.retain(|run| queue.iter().any(|it| it.run == *run && it.lane != Lane::Server));
        }
        runs
    }

    fn due(&self, queue: &[Standing]) -> Vec<RunId> {
        self.bearable(self.within_limits(queue), queue)
    }
}

impl Engine {
    /// Runs that have not begun then stay queued, for the next server.
    pub fn stop_admitting(&self) {
        self.admission.closed.cancel();
    }

    pub(crate) fn is_admitting(&self) -> bool {
        !self.admission.closed.is_cancelled()
    }

    /// Stores the run, and admits it at once if it is due. Unless it `may_wait`, it must be.
    /// Returns how many runs are ahead of it.
    pub(crate) async fn join_queue(
        &self,
        new: NewRun,
        who: Identity,
        may_wait: bool,
        means: &Means,
    ) -> Result<usize> {
        let (id, rules) = (new.id, self.rules(means).await?);
        if !may_wait {
            // A dead run's slot is no reason to refuse.
            self.recover(&self.admitted_elsewhere(&self.store.queue().await?)).await?;
        }
        let decide = move |queue: &[Standing], in_the_last_day| {
            if let Identity::ServicePrincipal(principal) = who {
                let own = principal.id.to_string();
                let in_flight =
                    queue.iter().filter(|it| it.launcher == own && it.run != id).count();
                principal.check_limits(in_the_last_day, in_flight as u64)?;
            }
            let due = rules.within_limits(queue);
            if !may_wait && !due.contains(&id) {
                return Err(Error::new(
                    Code::AgentRunConcurrencyExceeded,
                    "the platform, or the repository's team, has its most runs in flight",
                    "try again later, or launch with `queue: true`",
                ));
            }
            rules.check_room_to_wait(id, queue, &due)?;
            Ok(rules.bearable(due, queue))
        };
        self.store.create_run(new, decide).await?;
        // The run exists by now, so no failure may hide it.
        let waits = !self.store.is_admitted(id).await.unwrap_or(true);
        Ok(if waits { ahead(&self.store.queue().await.unwrap_or_default(), id) } else { 0 })
    }

    pub(crate) async fn wait_for_slot(&self, run: RunId, means: &Means) -> Result<Turn> {
        if self.store.is_admitted(run).await? {
            return Ok(Turn::Now);
        }
        let Admission { looking, turns, closed, .. } = &*self.admission;
        let mut turns = turns.subscribe();
        let told =
            async { turns.wait_for(|it| it.contains_key(&run)).await.map(|it| it[&run].clone()) };
        let mut lacking = tokio::select! {
            biased;
            () = closed.cancelled() => return Ok(Turn::Later),
            Ok(turn) = told => return Ok(turn),
            lacking = looking.lock() => lacking,
        };
        self.look_until(run, means, &mut lacking).await
    }

    async fn look_until(
        &self,
        run: RunId,
        means: &Means,
        lacking: &mut Option<&'static str>,
    ) -> Result<Turn> {
        let mut next_sweep = Instant::now();
        loop {
            let (rules, mut queue) = (self.rules(means).await?, self.store.queue().await?);
            if let Some(what) = rules.shortage.filter(|_| *lacking != rules.shortage) {
                tracing::warn!("queued runs are waiting for free {what}");
            }
            *lacking = rules.shortage;
            if !rules.due(&queue).is_empty() {
                let rules = rules.clone();
                queue = self.store.admit(move |queue| rules.due(queue)).await?;
            }
            let turns = rules.turns(&queue);
            let (turn, waiting_for) = (turns.get(&run).cloned(), ahead(&queue, run));
            self.admission.turns.send_replace(turns);
            // One that is not in the queue has been ended by another, and its claim will fail.
            if turn.is_some() || waiting_for == 0 {
                return Ok(turn.unwrap_or(Turn::Now));
            }
            if Instant::now() >= next_sweep {
                self.recover(&self.admitted_elsewhere(&queue)).await?;
                next_sweep = Instant::now() + DEAD_OWNER_INTERVAL;
            }
            tokio::select! {
                biased;
                () = self.admission.closed.cancelled() => return Ok(Turn::Later),
                () = self.admission.changed.notified() => {}
                () = tokio::time::sleep(POLL_INTERVAL * waiting_for.min(SLOWEST_FACTOR) as u32) => {}
            }
        }
    }

    async fn rules(&self, means: &Means) -> Result<Rules> {
        let shortage = room::shortage(self.home.path());
        Ok(Rules { directory: self.directory().await?, local: means.max_running, shortage })
    }

    fn admitted_elsewhere(&self, queue: &[Standing]) -> Vec<RunId> {
        let runs = queue.iter().filter(|it| it.is_admitted).map(|it| it.run);
        runs.filter(|run| !self.live.has(*run)).collect()
    }
}

fn ahead(queue: &[Standing], run: RunId) -> usize {
    let Some(place) = queue.iter().position(|it| it.run == run && !it.is_admitted) else {
        return 0;
    };
    queue[..=place].iter().filter(|it| !it.is_admitted && it.lane == queue[place].lane).count()
}
