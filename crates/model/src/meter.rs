//! Reserve, call, settle, and try again where that can help.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use lockwork_core::{
    Ask, Charge, Error, Events, Grant, ModelName, ReservationId, Result, RunEvent, Usage,
};
use tokio_util::sync::CancellationToken;

use crate::catalog::WEB_SEARCH;
use crate::conversation::tokens_in;
use crate::provider::Progress;
use crate::retry::Retries;
use crate::{Call, Conversation, Failure, ModelInfo, Provider, Reply, Trouble, Wire};

/// Room for long reasoning and a large file, without holding a model's whole limit at each step.
const WANTED_OUTPUT_TOKENS: u64 = 32_000;
pub(crate) const LEAST_OUTPUT_TOKENS: u64 = 1024;

/// The budgets that a model's calls draw on.
#[async_trait]
pub trait Ledger: Send + Sync {
    /// May wait for other calls to settle. An interrupt drops this future, wherever it stands.
    async fn reserve(&self, ask: &Ask) -> Result<Grant>;

    async fn settle(&self, reservation: ReservationId, charge: Charge) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AskError {
    /// Shorten the conversation. [`Model::info`] now has the window, if the provider named it.
    ContextOverflow,
    Interrupted,
    Failed(Error),
}

impl From<Error> for AskError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The size of a request, in tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PromptSize {
    pub most: u64,
    pub likely: u64,
    /// What earlier calls will have left in the provider's cache.
    pub cached: u64,
}

/// How an attempt ended, as far as its charge depends on that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Whole,
    /// The request was sent, and either side hung up.
    Cut,
    Refused,
}

impl Ending {
    /// `None` is an attempt that was abandoned.
    pub fn of<T>(outcome: Option<&Result<T, Failure>>) -> Self {
        match outcome {
            Some(Ok(_)) => Self::Whole,
            None | Some(Err(Failure::Passing { trouble: Trouble::Cut, .. })) => Self::Cut,
            Some(Err(_)) => Self::Refused,
        }
    }
}

/// A provider behind the meter.
pub struct Model {
    name: ModelName,
    listed: ModelInfo,
    context_window: AtomicU64,
    pub(crate) provider: Arc<dyn Provider>,
    ledger: Arc<dyn Ledger>,
    pub(crate) events: Events,
}

impl Model {
    pub fn new(
        name: ModelName,
        provider: Arc<dyn Provider>,
        ledger: Arc<dyn Ledger>,
        events: Events,
    ) -> Self {
        let listed = provider.info();
        let context_window = listed.context_window.into();
        Self { name, listed, context_window, provider, ledger, events }
    }

    pub fn name(&self) -> &ModelName {
        &self.name
    }

    pub fn wire(&self) -> Wire {
        self.provider.wire()
    }

    /// What the provider says, corrected by what overflows have revealed.
    pub fn info(&self) -> ModelInfo {
        self.listed.within(self.context_window.load(Ordering::Relaxed))
    }

    /// Asks for the next reply to a conversation that ends in user text or tool results.
    ///
    /// Stop it through `interrupt`: dropping the future leaves its reservation open.
    pub async fn ask(
        &self,
        conversation: &Conversation,
        interrupt: &CancellationToken,
    ) -> Result<Reply, AskError> {
        let mut retries = Retries::default();
        loop {
            let wanted = self.output_limit(conversation);
            let reserving = self.reserve(conversation.size(), wanted, LEAST_OUTPUT_TOKENS);
            let reserving = interrupt.run_until_cancelled(reserving);
            let grant = reserving.await.ok_or(AskError::Interrupted)??;
            match self.attempt(conversation, grant, interrupt).await? {
                Ok(reply) => return Ok(reply),
                Err(Failure::Fatal(error)) => return Err(error.into()),
                Err(Failure::Overflow { window, counts_output }) => {
                    let smaller = window.is_some_and(|window| self.narrow_window(window));
                    let now_lower = self.output_limit(conversation) < grant.output_tokens;
                    if !(counts_output && smaller && now_lower) {
                        return Err(AskError::ContextOverflow);
                    }
                }
                Err(Failure::Passing { trouble, wait, error }) => {
                    let Some(wait) = retries.next_wait(trouble, wait) else {
                        return Err(error.into());
                    };
                    self.announce_retry(error, wait);
                    let waiting = interrupt.run_until_cancelled(tokio::time::sleep(wait));
                    waiting.await.ok_or(AskError::Interrupted)?;
                }
            }
        }
    }

    /// Calls the provider once, and settles `grant` however that ends.
    async fn attempt(
        &self,
        conversation: &Conversation,
        grant: Grant,
        interrupt: &CancellationToken,
    ) -> Result<Result<Reply, Failure>, AskError> {
        let call = Call::new(conversation, grant.output_tokens);
        let mut outcome = interrupt.run_until_cancelled(self.provider.complete(&call)).await;
        let mut progress = call.progress();
        if let Some(Ok(reply)) = &outcome {
            progress.usage = reply.usage;
            progress.output_bytes = progress.output_bytes.max(reply.bytes() as u64);
        }
        let ending = Ending::of(outcome.as_ref());
        let charge = self.settle(grant, conversation.size(), ending, progress).await?;
        if let Some(Ok(reply)) = &mut outcome {
            reply.usage = charge.usage;
            conversation.adopt(reply);
        }
        outcome.ok_or(AskError::Interrupted)
    }

    /// Holds a call's worst case. Its grant must be settled.
    pub(crate) async fn reserve(
        &self,
        prompt: PromptSize,
        wanted_output_tokens: u64,
        least_output_tokens: u64,
    ) -> Result<Grant> {
        let mut input_tokens = prompt.most;
        if self.listed.window_is_certain {
            // A longer prompt is refused for free.
            input_tokens = input_tokens.min(self.listed.context_window + self.listed.max_output);
        }
        let rates = self.listed.price.map(|price| price.rates(input_tokens)).unwrap_or_default();
        let ask = Ask {
            input_tokens,
            // The cache may have expired, and then all of the prompt is written to it again.
            input_cost: rates.input.max(rates.cache_write).times(input_tokens),
            cost_per_output_token: rates.output,
            wanted_output_tokens,
            least_output_tokens,
        };
        self.ledger.reserve(&ask).await
    }

    pub(crate) async fn settle(
        &self,
        grant: Grant,
        prompt: PromptSize,
        ending: Ending,
        progress: Progress,
    ) -> Result<Charge> {
        let mut charge = match ending {
            Ending::Whole if progress.usage.input_tokens > 0 => {
                Charge { usage: progress.usage, estimated: false }
            }
            Ending::Refused if progress == Progress::default() => Charge::default(),
            Ending::Whole | Ending::Cut | Ending::Refused => estimate(grant, prompt, progress),
        };
        let fees = WEB_SEARCH.times(progress.web_searches);
        charge.usage.cost_usd =
            self.listed.price.map(|price| price.cost(&charge.usage) + fees).unwrap_or_default();
        self.ledger.settle(grant.reservation, charge).await?;
        Ok(charge)
    }

    /// Takes the window that an overflow named, and says whether it is smaller than the known one.
    pub(crate) fn narrow_window(&self, window: u64) -> bool {
        self.context_window.fetch_min(window, Ordering::Relaxed) > window
    }

    pub(crate) fn announce_retry(&self, error: Error, wait: Duration) {
        let wait_millis = wait.as_millis() as u64;
        self.events.emit(RunEvent::Retry { reason: error.message, wait_millis });
    }

    fn output_limit(&self, conversation: &Conversation) -> u64 {
        let info = self.info();
        let room = info.context_window.saturating_sub(conversation.estimated_tokens());
        room.max(LEAST_OUTPUT_TOKENS).min(info.max_output).min(WANTED_OUTPUT_TOKENS)
    }
}

/// Keeps what the provider did report, and guesses the rest.
fn estimate(grant: Grant, prompt: PromptSize, progress: Progress) -> Charge {
    let mut usage = progress.usage;
    if usage.input_tokens == 0 {
        usage = Usage {
            input_tokens: prompt.likely,
            cache_read_tokens: prompt.cached,
            output_tokens: usage.output_tokens,
            ..Usage::default()
        };
    }
    let streamed = tokens_in(progress.output_bytes).min(grant.output_tokens);
    usage.output_tokens = usage.output_tokens.max(streamed);
    Charge { usage, estimated: true }
}
