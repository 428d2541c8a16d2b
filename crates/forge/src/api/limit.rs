//! Rate limits: the hourly kind, which names its end, and the kind for bursts, which may not.

use std::sync::Mutex;
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use tokio::time::Instant;

use super::{locked, number};
use crate::Failure;

pub(super) const MAX_WAITS: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_mins(5);
/// What GitHub asks for where it names no time.
const USUAL_WAIT: Duration = Duration::from_secs(60);
const LONGEST_LIMIT: Duration = Duration::from_hours(1);

/// Keeps every call back while a limit holds: GitHub may ban a client that goes on asking.
#[derive(Default)]
pub(super) struct Hold(Mutex<Option<Instant>>);

impl Hold {
    pub fn extend(&self, wait: Duration) {
        let mut end = locked(&self.0);
        *end = (*end).max(Some(Instant::now() + wait));
    }

    pub async fn wait_out(&self) -> Result<(), Failure> {
        let Some(end) = *locked(&self.0) else { return Ok(()) };
        match end.saturating_duration_since(Instant::now()) {
            Duration::ZERO => {}
            left if left > LONGEST_WAIT => return Err(Failure::Limited(left)),
            left => tokio::time::sleep(left).await,
        }
        Ok(())
    }
}

/// `None` unless the refusal is for a rate limit.
pub(super) fn wait_for_limit(
    status: StatusCode,
    headers: &HeaderMap,
    said: &str,
    waits: u32,
) -> Option<Duration> {
    if !matches!(status, StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS) {
        return None;
    }
    let now = jiff::Timestamp::now().as_second().unsigned_abs();
    // GitHub's names, and GitLab's.
    let reset = ["x-ratelimit", "ratelimit"].into_iter().find_map(|prefix| {
        let is_used_up = number(headers, &format!("{prefix}-remaining")) == Some(0);
        number(headers, &format!("{prefix}-reset")).filter(|_| is_used_up)
    });
    let named = number(headers, "retry-after").or(reset.map(|at| at.saturating_sub(now) + 1));
    let named = named.map(|seconds| Duration::from_secs(seconds).min(LONGEST_LIMIT));
    let is_a_limit = status == StatusCode::TOO_MANY_REQUESTS || said.contains("rate limit");
    named.or(is_a_limit.then(|| USUAL_WAIT * (1 << waits)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_of_rate_limit_are_waited_out_and_no_other_refusal_is() {
        let soon = (jiff::Timestamp::now().as_second() + 100).to_string();
        let wait = |status, headers: &[(&'static str, &str)], said, waits| {
            let headers =
                headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            let status = StatusCode::from_u16(status).unwrap();
            wait_for_limit(status, &headers.collect(), said, waits).map(|it| it.as_secs())
        };
        let used_up = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", &soon)];
        let ample = [("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", &soon)];

        assert!((60..=101).contains(&wait(403, &used_up, "", 0).unwrap()));
        assert_eq!(wait(429, &[("retry-after", "7"), used_up[0], used_up[1]], "", 0), Some(7));
        assert_eq!(wait(403, &ample, "a secondary rate limit", 0), Some(60));
        let on_gitlab = [("ratelimit-remaining", "0"), ("ratelimit-reset", &soon)];
        assert!((60..=101).contains(&wait(429, &on_gitlab, "", 2).unwrap()));
        assert_eq!(wait(429, &[("retry-after", &u64::MAX.to_string())], "", 0), Some(3600));
        assert_eq!(wait(429, &[], "", 2), Some(240));
        assert_eq!(wait(403, &ample, "not accessible", 0), None);
        assert_eq!(wait(404, &used_up, "", 0), None);
    }
}
