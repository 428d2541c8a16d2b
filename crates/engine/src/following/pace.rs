//! How often a forge is asked. All of it scales with the interval of the poll.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

const LONGEST_REST: Duration = Duration::from_hours(6);
/// GitLab notes only one change a minute, so the list may hide the next.
const POLLS_AFTER_A_CHANGE: u32 = 5;
/// No list tells of a check.
const POLLS_FOR_A_FAILED_CHECK: u32 = 120;
/// A burst that never pauses ends after this many times the debounce.
const LONGEST_BURST: u32 = 12;

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// `None` leaves all to webhooks.
    pub poll: Option<Duration>,
    /// The silence that ends a burst of comments.
    pub debounce: Duration,
}

/// Why a topic may need another look though nothing tells of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Interest {
    None,
    /// Only just after a change.
    Passing,
    Open {
        repairs: bool,
        awaits_checks: bool,
    },
}

impl Pace {
    /// The time until the next look at a topic that has been `quiet` so long. `None` is never.
    pub(super) fn rest(&self, interest: Interest, quiet: Duration) -> Option<Duration> {
        let poll = self.poll?;
        let rest = match interest {
            Interest::None => return None,
            _ if quiet < poll * POLLS_AFTER_A_CHANGE => poll,
            Interest::Passing => return None,
            Interest::Open { repairs: true, .. } if quiet < poll * POLLS_FOR_A_FAILED_CHECK => poll,
            Interest::Open { awaits_checks: true, .. } => quiet / 10,
            Interest::Open { .. } => quiet * 3,
        };
        Some(rest.min(LONGEST_REST).max(poll))
    }
}

/// Feedback that is still coming in.
pub(super) struct Burst {
    contents: Vec<String>,
    began: Instant,
    grew: Instant,
}

impl Burst {
    /// `before` is the burst as the last look found it, and this look began `at`.
    pub fn after(before: Option<Self>, contents: Vec<String>, at: Instant) -> Self {
        match before {
            Some(before) if before.contents == contents => before,
            before => Self { contents, began: before.map_or(at, |it| it.began), grew: at },
        }
    }

    pub fn end(&self, debounce: Duration) -> Instant {
        (self.grew + debounce).min(self.began + debounce * LONGEST_BURST)
    }
}

#[derive(Default)]
pub(super) struct Sites(std::sync::Mutex<HashMap<String, Arc<Site>>>);

impl Sites {
    pub fn of(&self, place: &str) -> Arc<Site> {
        let host = place.split('/').nth(2).unwrap_or(place).to_owned();
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(host).or_default().clone()
    }
}

/// Spaces out what is asked of one host unprompted, however much is followed there. The queues are
/// apart so that none can starve another.
#[derive(Default)]
pub(super) struct Site {
    looks: Turnstile,
    lists_with_pulls: Turnstile,
    other_lists: Turnstile,
}

impl Site {
    pub async fn turn_to_look(&self, poll: Duration) {
        self.looks.pass(poll / 15).await;
    }

    pub async fn turn_to_list(&self, poll: Duration, has_pulls: bool) {
        match has_pulls {
            true => self.lists_with_pulls.pass(poll / 60).await,
            false => self.other_lists.pass(poll / 15).await,
        }
    }
}

#[derive(Default)]
struct Turnstile(Mutex<Option<Instant>>);

impl Turnstile {
    async fn pass(&self, gap: Duration) {
        let mut next = self.0.lock().await;
        sleep_until(next.unwrap_or_else(Instant::now)).await;
        *next = Some(Instant::now() + gap);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLL: Duration = Duration::from_secs(15);
    const PACE: Pace = Pace { poll: Some(POLL), debounce: Duration::from_secs(5) };

    fn looks(interest: Interest, hours: std::ops::Range<u64>) -> usize {
        let times = std::iter::successors(Some(Duration::ZERO), |quiet| {
            Some(*quiet + PACE.rest(interest, *quiet)?)
        });
        let times = times.map(|at| at.as_secs() / 3600).take_while(|hour| *hour < hours.end);
        times.filter(|hour| hours.contains(hour)).count()
    }

    #[test]
    fn looks_thin_out_as_a_topic_stays_quiet() {
        let open = |repairs, awaits_checks| Interest::Open { repairs, awaits_checks };

        assert_eq!(looks(Interest::None, 0..48), 1);
        assert_eq!(looks(Interest::Passing, 0..48), 6);
        assert_eq!((looks(open(false, false), 0..1), looks(open(false, false), 24..48)), (8, 4));
        assert_eq!(PACE.rest(open(true, false), Duration::from_mins(29)), Some(POLL));
        assert!(looks(open(true, true), 24..48) <= 8);
    }

    #[test]
    fn a_burst_ends_after_a_silence_or_after_a_minute() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let end_after = |looks: &[(u32, usize)]| {
            let burst = looks.iter().fold(None, |burst, &(at, remarks)| {
                Some(Burst::after(burst, vec![String::new(); remarks], start + second * at))
            });
            (burst.unwrap().end(PACE.debounce) - start).as_secs()
        };

        assert_eq!(end_after(&[(0, 1), (3, 1)]), 5);
        assert_eq!(end_after(&[(0, 1), (3, 2)]), 8);
        assert_eq!(end_after(&[(0, 1), (58, 2)]), 60);
    }
}
