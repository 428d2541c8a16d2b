//! One scripted answer.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Fault, Request};

/// Start from [`says`](Self::says), [`calls`](Self::calls) or their kin, then add to it. The
/// default is a reply with nothing in it.
#[derive(Clone, Default)]
pub struct Step {
    pub(super) reasoning: Option<String>,
    pub(super) text: Option<String>,
    pub(super) calls: Vec<Call>,
    pub(super) all_at_index_zero: bool,
    pub(super) stop: Stop,
    pub(super) tokens: Option<Tokens>,
    pub(super) uses_whole_limit: bool,
    pub(super) delivery: Delivery,
    pub(super) when_requested: Option<Hook>,
}

type Hook = Arc<dyn Fn(&Request) + Send + Sync>;

#[derive(Clone)]
pub(super) struct Call {
    pub id: Option<String>,
    pub tool: String,
    pub arguments: String,
    /// The arguments are plain text, as Responses allows for a custom tool.
    pub is_freeform: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stop {
    #[default]
    Finished,
    OutputLimit,
    Refusal,
}

#[derive(Clone, Default)]
pub(super) enum Delivery {
    #[default]
    Whole,
    Rejected(Fault),
    // These three part the stream in the middle of its last text or call.
    Cut,
    BrokenBy(Fault),
    Held(Release),
}

/// The usage that a reply reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tokens {
    /// All input, cached or not.
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

/// Lets a held reply go on.
#[derive(Clone, Default)]
pub struct Release(watch::Sender<bool>);

impl Release {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn release(&self) {
        self.0.send_replace(true);
    }

    pub(super) async fn released(&self) {
        // Cannot fail while `self` holds the sender.
        let _ = self.0.subscribe().wait_for(|released| *released).await;
    }
}

impl Step {
    pub fn says(text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..Self::default() }
    }

    pub fn calls(tool: &str, arguments: Value) -> Self {
        Self::default().and_calls(tool, arguments)
    }

    /// A call whose arguments need not be JSON.
    pub fn calls_raw(tool: &str, arguments: &str) -> Self {
        Self::default().and_calls_raw(tool, arguments)
    }

    pub fn bash(command: impl Into<String>) -> Self {
        Self::calls("bash", json!({"command": command.into()}))
    }

    pub fn writes(path: impl Into<String>, content: impl Into<String>) -> Self {
        Self::calls("writeFile", json!({"path": path.into(), "content": content.into()}))
    }

    /// An HTTP error in place of a reply.
    pub fn fails(fault: Fault) -> Self {
        Self { delivery: Delivery::Rejected(fault), ..Self::default() }
    }

    /// A reply that starts, and goes on until its client leaves.
    pub fn hangs() -> Self {
        Self::says("Let me think about this.").held_until(&Release::new())
    }

    pub fn and_calls(self, tool: &str, arguments: Value) -> Self {
        self.and_calls_raw(tool, &arguments.to_string())
    }

    pub fn and_calls_raw(mut self, tool: &str, arguments: &str) -> Self {
        let (tool, arguments) = (tool.to_owned(), arguments.to_owned());
        self.calls.push(Call { id: None, tool, arguments, is_freeform: false });
        self
    }

    /// Sets the id of the last call.
    pub fn with_call_id(mut self, id: &str) -> Self {
        self.calls.last_mut().expect("a call to give the id to").id = Some(id.to_owned());
        self
    }

    /// Chat only: every call claims index 0, as with some real servers.
    pub fn all_at_index_zero(self) -> Self {
        Self { all_at_index_zero: true, ..self }
    }

    pub fn after_reasoning(self, reasoning: impl Into<String>) -> Self {
        Self { reasoning: Some(reasoning.into()), ..self }
    }

    pub fn stopped_by_output_limit(self) -> Self {
        Self { stop: Stop::OutputLimit, ..self }
    }

    pub fn stopped_by_refusal(self) -> Self {
        Self { stop: Stop::Refusal, ..self }
    }

    /// Without this, four bytes count as a token, and what the last request held counts as cached.
    pub fn using(self, tokens: Tokens) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    /// It reports as much output as the request allowed, which is the most that a call can cost.
    pub fn using_its_whole_limit(self) -> Self {
        Self { uses_whole_limit: true, ..self }
    }

    /// The stream closes partway, without a final event.
    pub fn cut(self) -> Self {
        Self { delivery: Delivery::Cut, ..self }
    }

    /// The stream ends partway, with an error event.
    pub fn broken_by(self, fault: Fault) -> Self {
        Self { delivery: Delivery::BrokenBy(fault), ..self }
    }

    /// The stream stalls partway.
    pub fn held_until(self, release: &Release) -> Self {
        Self { delivery: Delivery::Held(release.clone()), ..self }
    }

    /// Runs `hook` on the server before this step is answered. It may block.
    pub fn when_requested(self, hook: impl Fn(&Request) + Send + Sync + 'static) -> Self {
        Self { when_requested: Some(Arc::new(hook)), ..self }
    }

    pub(super) fn bytes(&self) -> usize {
        let calls = self.calls.iter().map(|call| &call.arguments);
        self.reasoning.iter().chain(&self.text).chain(calls).map(String::len).sum()
    }
}
