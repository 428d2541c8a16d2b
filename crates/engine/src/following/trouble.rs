//! Looks that fail, and how long to wait before the next.

use std::time::Duration;

use lockwork_core::{Code, Error};
use lockwork_forge::Failure;

use super::watch::Watch;

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_IN_AN_OUTAGE: Duration = Duration::from_mins(1);
const LONGEST_AFTER_A_REFUSAL: Duration = Duration::from_mins(15);

pub(super) enum Trouble {
    Forge(Failure),
    Own(Error),
}

impl From<Failure> for Trouble {
    fn from(failure: Failure) -> Self {
        Self::Forge(failure)
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Own(error)
    }
}

#[derive(Default)]
pub(super) struct Backoff {
    waited: Duration,
    told: String,
}

impl Backoff {
    pub async fn wait(&mut self, watch: &Watch, trouble: Trouble) {
        let longest = match &trouble {
            Trouble::Forge(Failure::Limited(wait)) => {
                watch.pause(*wait);
                *wait
            }
            Trouble::Own(error) if is_passing(error) => LONGEST_IN_AN_OUTAGE,
            Trouble::Forge(Failure::Passing(_)) => LONGEST_IN_AN_OUTAGE,
            _ => LONGEST_AFTER_A_REFUSAL,
        };
        let (least, cause) = match trouble {
            Trouble::Forge(it @ Failure::Limited(_)) => (longest, it.to_string()),
            Trouble::Forge(failure) => (FIRST_WAIT, failure.to_string()),
            Trouble::Own(error) => (FIRST_WAIT, format!("{}; {}", error.message, error.hint)),
        };
        if cause != self.told {
            tracing::warn!(repository = watch.watched.place, cause, "could not follow a forge");
        }
        (self.waited, self.told) = ((self.waited * 2).max(least).min(longest), cause);
        tokio::time::sleep(self.waited).await;
    }
}

/// Whether the same may well succeed later, so that nobody need be told.
pub(super) fn is_passing(error: &Error) -> bool {
    use Code::*;
    matches!(error.code, DiskFull | RepoUnreachable | ServerUnavailable | StoreUnavailable)
}
