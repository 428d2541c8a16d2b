use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

const WRAP_UP_PERCENT: u64 = 85;

/// The runtime, or its proxy, counts steps. Time and spend are enforced outside it, and known here only so
/// that the agent can be warned.
pub struct Caps {
    pub max_steps: u32,
    pub wall_clock: Duration,
    pub budget_percent_used: Arc<AtomicU64>,
}

pub(crate) struct Watch {
    caps: Caps,
    started: Instant,
    steps: u32,
    warned: bool,
}

impl Watch {
    pub fn new(caps: Caps) -> Self {
        Self { caps, started: Instant::now(), steps: 0, warned: false }
    }

    /// The next step's number, unless the cap is reached.
    pub fn next_step(&mut self) -> Option<u32> {
        self.has_a_step_left().then(|| {
            self.steps += 1;
            self.steps
        })
    }

    pub fn has_a_step_left(&self) -> bool {
        self.steps < self.caps.max_steps
    }

    /// For a runtime whose steps the proxy counts.
    pub fn reach_step(&mut self, number: u32) {
        self.steps = number;
    }

    pub fn has_warned(&self) -> bool {
        self.warned
    }

    /// True once, when the next step reaches 85% of any cap.
    pub fn is_time_to_wrap_up(&mut self) -> bool {
        let steps = u64::from(self.steps + 1) * 100 / u64::from(self.caps.max_steps);
        let time = (self.started.elapsed().div_duration_f64(self.caps.wall_clock) * 100.0) as u64;
        let budget = self.caps.budget_percent_used.load(Ordering::Relaxed);
        let due = !self.warned
            && self.has_a_step_left()
            && steps.max(time).max(budget) >= WRAP_UP_PERCENT;
        self.warned |= due;
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_alone_draws_the_warning() {
        let wall_clock = Duration::from_secs(10);
        let caps = Caps { max_steps: 200, wall_clock, budget_percent_used: Arc::default() };
        let mut watch = Watch::new(caps);
        assert!(!watch.is_time_to_wrap_up());

        watch.started -= Duration::from_secs(9);

        assert_eq!([(); 2].map(|()| watch.is_time_to_wrap_up()), [true, false]);
    }
}
