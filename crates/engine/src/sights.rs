//! Which repositories behind the access gate each person may see, as their forges last said.
//!
//! Only a first question is waited for. Later ones are asked behind a request's back, well before
//! the answer in hand runs out.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lockwork_core::{RepoId, UserId};
use lockwork_directory::{Caller, Repository, User};
use lockwork_forge::Access;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::Engine;
use crate::permission::Standing;

const YES_HOLDS_FOR: Duration = Duration::from_hours(72);
const ASK_AFTER_YES: Duration = Duration::from_hours(24);
const ASK_AFTER_NO: Duration = Duration::from_hours(1);
const ASK_AFTER_SILENCE: Duration = Duration::from_mins(5);
const FIRST_WAIT: Duration = Duration::from_secs(3);
const QUESTIONS_AT_ONCE: usize = 8;

pub(crate) struct Sights {
    known: Mutex<HashMap<(UserId, RepoId), Sight>>,
    asking: Semaphore,
}

struct Sight {
    /// The URL and the accounts that it is about.
    about: (String, Vec<String>),
    may_read_until: Option<Instant>,
    ask_at: Instant,
    has_answer: CancellationToken,
    wait_until: Instant,
}

impl Sight {
    fn new(user: &User, repository: &Repository, now: Instant) -> Self {
        Self {
            about: (repository.url.clone(), user.forge_logins.values().cloned().collect()),
            may_read_until: None,
            ask_at: now,
            has_answer: CancellationToken::new(),
            wait_until: now + FIRST_WAIT,
        }
    }

    fn is_about(&self, user: &User, repository: &Repository) -> bool {
        self.about.0 == repository.url && self.about.1.iter().eq(user.forge_logins.values())
    }

    fn has_run_out(&self, now: Instant) -> bool {
        self.may_read_until.is_some_and(|end| end <= now)
    }

    /// The asking is then the caller's to do.
    fn take_question(&mut self, now: Instant) -> bool {
        let is_due = self.ask_at <= now;
        if is_due {
            self.ask_at = now + ASK_AFTER_NO;
        }
        is_due
    }

    fn learn(&mut self, standing: &Standing, now: Instant) {
        let (may_read_until, pause) = match standing {
            Standing::Has(Access::Read | Access::Unproven | Access::Write) => {
                (Some(now + YES_HOLDS_FOR), ASK_AFTER_YES)
            }
            Standing::Unanswered(_) => (self.may_read_until, ASK_AFTER_SILENCE),
            Standing::Has(Access::None) | Standing::Unlinked(_) | Standing::UnknownForge => {
                (None, ASK_AFTER_NO)
            }
        };
        (self.may_read_until, self.ask_at) = (may_read_until, now + pause);
        self.has_answer.cancel();
    }
}

impl Default for Sights {
    fn default() -> Self {
        Self { known: Mutex::default(), asking: Semaphore::new(QUESTIONS_AT_ONCE) }
    }
}

impl Sights {
    pub fn note(&self, caller: &Caller, repository: &Repository, standing: &Standing) {
        let (Ok(user), mut known) = (caller.person(), self.lock()) else { return };
        let sight = known.get_mut(&(user.id, repository.id));
        if let Some(sight) = sight.filter(|it| it.is_about(user, repository)) {
            sight.learn(standing, Instant::now());
        }
    }

    /// Their next request asks afresh.
    pub fn forget(&self, user: UserId) {
        self.lock().retain(|(whose, _), _| *whose != user);
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<(UserId, RepoId), Sight>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Engine {
    /// The caller, without what the access gate hides from them.
    pub(crate) async fn gated(&self, caller: Caller) -> Caller {
        let behind = caller.behind_the_gate();
        let Some(user) = caller.person().ok().filter(|_| !behind.is_empty()) else { return caller };
        for (has_answer, wait_until) in self.ask_what_is_due(&caller, user, &behind) {
            timeout_at(wait_until, has_answer.cancelled()).await.ok();
        }
        let (known, now) = (self.sights.lock(), Instant::now());
        let is_hidden = |it: &&&Repository| {
            let sight = known.get(&(user.id, it.id)).filter(|sight| sight.is_about(user, it));
            sight.and_then(|it| it.may_read_until).is_none_or(|end| end <= now)
        };
        let hidden = behind.iter().filter(is_hidden).map(|it| it.id).collect();
        caller.kept_from(hidden)
    }

    /// Gives the first answers that are worth waiting for, and until when.
    fn ask_what_is_due(
        &self,
        caller: &Caller,
        user: &User,
        behind: &[&Repository],
    ) -> Vec<(CancellationToken, Instant)> {
        let (mut known, now, mut awaited) = (self.sights.lock(), Instant::now(), Vec::new());
        for &repository in behind {
            let unknown = || Sight::new(user, repository, now);
            let sight = known.entry((user.id, repository.id)).or_insert_with(unknown);
            if !sight.is_about(user, repository) || sight.has_run_out(now) {
                *sight = unknown();
            }
            if sight.take_question(now) {
                tokio::spawn(self.clone().ask_about(caller.clone(), repository.clone()));
            }
            if !sight.has_answer.is_cancelled() && now < sight.wait_until {
                awaited.push((sight.has_answer.clone(), sight.wait_until));
            }
        }
        awaited
    }

    async fn ask_about(self, caller: Caller, repository: Repository) {
        let _turn = self.sights.asking.acquire().await;
        let standing = self.standing(&caller, &repository).await;
        if let Standing::Unanswered(cause) = &standing {
            tracing::warn!(repository = repository.name, cause, "the access gate got no answer");
        }
        self.sights.note(&caller, &repository, &standing);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_yes_outlasts_a_silent_forge_for_three_days_and_ends_with_a_no() {
        let start = Instant::now();
        let hour = |hours| start + Duration::from_hours(hours);
        let (about, has_answer) = Default::default();
        let mut sight =
            Sight { about, may_read_until: None, ask_at: start, has_answer, wait_until: start };

        sight.learn(&Standing::Has(Access::Read), start);
        assert_eq!([23, 24, 24].map(|at| sight.take_question(hour(at))), [false, true, false]);
        sight.learn(&Standing::Unanswered(String::new()), hour(24));
        assert_eq!([71, 72].map(|at| sight.has_run_out(hour(at))), [false, true]);
        sight.learn(&Standing::Has(Access::None), hour(25));
        assert_eq!(sight.may_read_until, None);
    }
}
