//! The model proxy: how a program in a sandbox calls its run's model, with no key and on the meter.

mod answer;
mod call;
mod door;
mod headers;
mod json;
mod judge;
mod request;
mod rules;
mod size;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lockwork_core::{Code, Error, Result, RunEvent};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use crate::Model;
use crate::http::HttpProvider;
use crate::retry::Retries;

/// Further calls wait their turn, with their bodies unread.
const MAX_CALLS_AT_ONCE: usize = 8;
/// A sandbox must not be able to fill the log.
const MAX_NOTICES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProxyRules {
    /// The run's network is open, so the provider may search and fetch for it too.
    pub may_reach_network: bool,
    pub max_steps: u32,
}

/// Why no further call will reach the provider.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Halt {
    OutOfSteps,
    Failed(Error),
}

/// One for a run, through all its turns.
pub struct Proxy {
    model: Model,
    provider: Arc<HttpProvider>,
    rules: ProxyRules,
    token: SecretString,
    seats: Arc<Semaphore>,
    /// A call holds one of these, and uses it up if it is served.
    steps_left: Semaphore,
    steps: watch::Sender<u32>,
    halt: watch::Sender<Option<Halt>>,
    /// Each call is a task of its own, so that it is settled whatever becomes of its connection.
    calls: TaskTracker,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Cuts the calls in flight.
    cut: CancellationToken,
    last_report: Option<Arc<size::Report>>,
    setbacks: Setbacks,
    unsettled: Option<Error>,
    notices: Vec<String>,
}

/// The failures that were left to the program since its last whole reply.
#[derive(Default)]
struct Setbacks {
    last: Option<Error>,
    /// The last one broke off a stream, so the next call is its retry.
    awaits_retry: bool,
    retries: Retries,
    rejections: u32,
}

impl Proxy {
    pub fn new(model: Model, rules: ProxyRules) -> Result<Arc<Self>> {
        let provider = model.provider.clone().over_http().ok_or_else(|| {
            Error::new(
                Code::RuntimeUnavailable,
                format!("{} has no API that a program could call", model.name()),
                "use --runtime native, or choose another model with --model",
            )
        })?;
        let calls = TaskTracker::new();
        // A closed tracker still takes tasks, and can be waited for whenever it is empty.
        calls.close();
        Ok(Arc::new(Self {
            model,
            provider,
            rules,
            token: format!("lockwork-run-{}", Uuid::new_v4().simple()).into(),
            seats: Arc::new(Semaphore::new(MAX_CALLS_AT_ONCE)),
            steps_left: Semaphore::new((rules.max_steps as usize).min(Semaphore::MAX_PERMITS)),
            steps: watch::Sender::new(0),
            halt: watch::Sender::new(None),
            calls,
            state: Mutex::default(),
        }))
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    /// What the sandbox holds in place of a key. Only this proxy knows it.
    pub fn token(&self) -> &str {
        self.token.expose_secret()
    }

    /// Returns once the program must be stopped. It stays so.
    pub async fn halted(&self) -> Halt {
        let mut halt = self.halt.subscribe();
        let halt = halt.wait_for(Option::is_some).await.ok().and_then(|halt| halt.clone());
        halt.expect("the proxy holds the sender")
    }

    /// How many calls the provider has served.
    pub fn steps(&self) -> watch::Receiver<u32> {
        self.steps.subscribe()
    }

    /// What went wrong with the last call, if that was left to the program: a prompt that is too
    /// long, a refused request or a broken stream. It explains a program that then gave up.
    pub fn last_failure(&self) -> Option<Error> {
        self.state().setbacks.last.clone()
    }

    /// Cuts the calls in flight, and returns once each is charged. Later calls are served again.
    pub async fn settle(&self) -> Result<()> {
        self.state().cut.cancel();
        self.calls.wait().await;
        let mut state = self.state();
        // A new token would leave out the calls that began after another `settle` had ended.
        if state.cut.is_cancelled() {
            state.cut = CancellationToken::new();
        }
        state.unsettled.clone().map_or(Ok(()), Err)
    }

    fn is_halted(&self) -> bool {
        self.halt.borrow().is_some()
    }

    /// The first reason stands.
    fn halt(&self, reason: Halt) {
        self.halt.send_if_modified(|halt| halt.is_none() && halt.replace(reason).is_none());
    }

    /// Waits while calls in flight hold the last steps, since they may yet be refused.
    async fn claim_step(&self) -> Result<SemaphorePermit<'_>, Halt> {
        let mut steps = self.steps();
        tokio::select! {
            biased;
            Ok(step) = self.steps_left.acquire() => Ok(step),
            _ = steps.wait_for(|steps| *steps >= self.rules.max_steps) => Err(Halt::OutOfSteps),
        }
    }

    fn count_step(&self, step: SemaphorePermit<'_>) {
        step.forget();
        self.steps.send_modify(|steps| {
            *steps += 1;
            self.model.events.emit(RunEvent::Step { number: *steps });
        });
    }

    /// Tells the person watching, once, what a program may keep to itself.
    fn notice(&self, text: String) {
        let notices = &mut self.state().notices;
        if notices.len() < MAX_NOTICES && !notices.contains(&text) {
            notices.push(text.clone());
            self.model.events.emit(RunEvent::Notice { text });
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
