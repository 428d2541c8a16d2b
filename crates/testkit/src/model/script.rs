use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Fault, Purpose, Request, Step};

/// What the model will answer: one list of steps for each [`Purpose`]. Every request takes the
/// next step of its list, retries included. A request for which none is left is answered with an
/// error, except that a compaction gets a stock summary.
#[derive(Clone, Default)]
pub struct Script {
    agent: VecDeque<Step>,
    reviews: VecDeque<Step>,
    compactions: VecDeque<Step>,
    otherwise: Option<Responder>,
    pub(super) accepts_any_history: bool,
}

type Responder = Arc<dyn Fn(&Request) -> Step + Send + Sync>;

impl Script {
    pub const STOCK_SUMMARY: &str = "Summary: the work so far went as planned.";

    pub fn new() -> Self {
        Self::default()
    }

    pub fn step(mut self, step: Step) -> Self {
        self.agent.push_back(step);
        self
    }

    pub fn says(self, text: impl Into<String>) -> Self {
        self.step(Step::says(text))
    }

    pub fn calls(self, tool: &str, arguments: Value) -> Self {
        self.step(Step::calls(tool, arguments))
    }

    pub fn bash(self, command: impl Into<String>) -> Self {
        self.step(Step::bash(command))
    }

    pub fn writes(self, path: impl Into<String>, content: impl Into<String>) -> Self {
        self.step(Step::writes(path, content))
    }

    pub fn fails(self, fault: Fault) -> Self {
        self.step(Step::fails(fault))
    }

    /// A reply that starts, and goes on until its client leaves.
    pub fn hangs(self) -> Self {
        self.step(Step::hangs())
    }

    /// Answers a review with any step: text alone is no verdict, and a fault is an error.
    pub fn review(mut self, step: Step) -> Self {
        self.reviews.push_back(step);
        self
    }

    pub fn approves_review(self) -> Self {
        self.review_finds(json!([]))
    }

    /// `findings` is a list of `{severity, file, line?, description}`.
    pub fn review_finds(self, findings: Value) -> Self {
        self.review(Step::calls("reportReview", json!({"findings": findings})))
    }

    pub fn compaction(mut self, step: Step) -> Self {
        self.compactions.push_back(step);
        self
    }

    /// For benchmarks: checking a history means parsing all of it at every step.
    pub fn accepting_any_history(self) -> Self {
        Self { accepts_any_history: true, ..self }
    }

    /// Answers the agent once its list is used up. Runs that interleave cannot share a list.
    pub fn otherwise(self, answer: impl Fn(&Request) -> Step + Send + Sync + 'static) -> Self {
        Self { otherwise: Some(Arc::new(answer)), ..self }
    }

    pub(super) fn next(&mut self, request: &Request) -> Option<Step> {
        match request.purpose {
            Purpose::Agent => {
                self.agent.pop_front().or_else(|| Some(self.otherwise.as_ref()?(request)))
            }
            Purpose::Review => self.reviews.pop_front(),
            Purpose::Compaction => {
                self.compactions.pop_front().or_else(|| Some(Step::says(Self::STOCK_SUMMARY)))
            }
        }
    }
}
