//! A queue of blocking work, with a few threads at most.
//!
//! A thread goes straight on to the next job. With a semaphore, the turn would pass through the
//! task that is next, and everybody would wait for whatever holds up that task's thread.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lockwork_core::{Error, Result};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Lane {
    /// The one that it was made in, whose threads do all the work.
    runtime: Handle,
    max_threads: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Job>,
    threads: usize,
}

impl Lane {
    pub fn new(max_threads: usize) -> Arc<Self> {
        Arc::new(Self { runtime: Handle::current(), max_threads, state: Mutex::default() })
    }

    /// Once begun, `work` runs to its end, even if this future is dropped.
    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        self.add(Box::new(move || {
            if !answer.is_closed() {
                answer.send(work()).ok();
            }
        }));
        answered.await.map_err(|_| Error::internal("a query panicked"))?
    }

    fn add(self: &Arc<Self>, job: Job) {
        let mut state = self.state();
        state.waiting.push_back(job);
        if state.threads == self.max_threads {
            return;
        }
        state.threads += 1;
        drop(state);
        let lane = self.clone();
        let start = move || drop(tokio::task::spawn_blocking(move || lane.work()));
        if Handle::current().id() == self.runtime.id() {
            start();
        } else {
            // A new thread gets the priority of the one that makes it, and a caller's may be low.
            self.runtime.spawn(async { start() });
        }
    }

    fn work(&self) {
        while let Some(job) = self.next_job() {
            // Its caller learns of a panic by getting no answer.
            catch_unwind(AssertUnwindSafe(job)).ok();
        }
    }

    /// `None` gives the thread up.
    fn next_job(&self) -> Option<Job> {
        let mut state = self.state();
        let job = state.waiting.pop_front();
        state.threads -= usize::from(job.is_none());
        job
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures::poll;

    use super::*;

    #[tokio::test]
    async fn jobs_go_on_in_order_past_a_panic_and_past_callers_that_are_not_polled() {
        let (lane, (release, held), (done, order)) =
            (Lane::new(1), mpsc::channel(), mpsc::channel());
        let job = |number| {
            let done = done.clone();
            Box::pin(lane.run(move || done.send(number).map_err(Error::internal)))
        };
        let mut first = Box::pin(lane.run::<()>(move || panic!("{:?}", held.recv())));
        let (mut neglected, mut dropped) = (job(2), job(3));
        assert!(poll!(&mut first).is_pending());
        assert!(poll!(&mut neglected).is_pending() && poll!(&mut dropped).is_pending());
        drop(dropped);
        release.send(()).unwrap();

        job(4).await.unwrap();
        assert_eq!(Vec::from_iter(order.try_iter()), [2, 4]);
        assert!(first.await.is_err());
    }
}
