//! Load that keeps its pace however slowly it is answered.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

/// Should all be busy, a call is sent late, and that counts against the server too.
const CALLERS: usize = 32;

/// Makes one call at each of `times`, which are in order and count from now. Each is timed from
/// when it was due, so a stall counts for every call that it held up.
pub fn keep<Caller>(
    times: &[Duration],
    connect: impl Fn() -> Caller + Sync,
    call: impl Fn(&Caller, usize) + Sync,
) -> Vec<Duration> {
    let (start, next) = (Instant::now(), AtomicUsize::new(0));
    let work = || {
        let (caller, mut took) = (connect(), Vec::new());
        loop {
            let number = next.fetch_add(1, Ordering::Relaxed);
            let Some(&time) = times.get(number) else { return took };
            thread::sleep(time.saturating_sub(start.elapsed()));
            call(&caller, number);
            took.push(start.elapsed().saturating_sub(time));
        }
    };
    thread::scope(|scope| {
        let callers = [(); CALLERS].map(|()| scope.spawn(work));
        callers.into_iter().flat_map(|caller| caller.join().expect("a call failed")).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_for_a_free_caller_is_part_of_the_time() {
        let pause = Duration::from_millis(10);
        let took = keep(&[Duration::ZERO; CALLERS + 1], || (), |(), _| thread::sleep(pause));
        assert_eq!(took.len(), CALLERS + 1);
        assert!(took.iter().max() >= Some(&(2 * pause)));
    }
}
