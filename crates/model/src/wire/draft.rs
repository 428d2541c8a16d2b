//! A reply while it streams in.

use serde_json::Value;

use super::Wire;
use crate::provider::Progress;
use crate::reply::Part;
use crate::{Reasoning, Reply, Stop, ToolCall};

#[derive(Default)]
pub(crate) struct Draft {
    /// Each with the index that the stream gave it.
    pub(super) blocks: Vec<(u64, Block)>,
    /// How many items of a Responses stream have ended, kept as blocks or not.
    pub(super) items_done: usize,
    pub stop: Option<Stop>,
    pub progress: Progress,
}

pub(super) enum Block {
    Thought(Value),
    Text { text: String, phase: Option<String> },
    Call { id: String, name: String, arguments: String },
}

impl Draft {
    pub(super) fn block(&mut self, index: u64) -> Option<&mut Block> {
        self.blocks.iter_mut().rev().find(|(at, _)| *at == index).map(|(_, block)| block)
    }

    pub(super) fn count_output(&mut self, piece: &str) {
        self.progress.output_bytes += piece.len() as u64;
    }

    /// Some Chat servers give the finish reason and then close without `[DONE]`.
    pub fn is_whole_without_final_event(&self, wire: Wire) -> bool {
        wire == Wire::Chat && self.stop.is_some()
    }

    /// Signed reasoning is left out: it must go back unchanged, and is never shown.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.blocks.iter_mut().filter_map(|(_, block)| match block {
            Block::Thought(_) => None,
            Block::Text { text, .. } | Block::Call { arguments: text, .. } => Some(text),
        })
    }

    pub fn finish(mut self, wire: Wire, output_limit: u64) -> Reply {
        // llama.cpp calls a Responses reply complete even when the limit ended it.
        if self.stop.is_none() && self.progress.usage.output_tokens == output_limit {
            self.stop = Some(Stop::OutputLimit);
        }
        let (mut texts, mut calls, mut parts) = (Vec::new(), Vec::new(), Vec::new());
        for (_, block) in self.blocks {
            match block {
                Block::Thought(thought) => parts.push(Part::Thought(thought)),
                Block::Text { text, .. } if text.trim().is_empty() => {}
                Block::Text { text, phase } => {
                    texts.push(text.clone());
                    parts.push(Part::Text { text, phase });
                }
                // A refusal can break in anywhere, and what came before it must not run.
                Block::Call { .. } if self.stop == Some(Stop::Refusal) => {}
                Block::Call { id, name, arguments } => {
                    calls.push(ToolCall::parse(id, name, &arguments));
                    parts.push(Part::Call);
                }
            }
        }
        let mut reply = Reply::new(texts.join("\n\n"), calls);
        // Servers disagree on the reason that goes with tool calls, so the calls decide.
        if let Some(stop @ (Stop::OutputLimit | Stop::Refusal)) = self.stop {
            reply.stop = stop;
        }
        // Even if the arguments parse: some servers close the brackets of a cut call.
        if let (Stop::OutputLimit, Some(Part::Call), Some(call)) =
            (reply.stop, parts.last(), reply.tool_calls.last_mut())
        {
            call.arguments = Err("the output limit cut the arguments short; \
                                  do the work in several smaller calls"
                .to_owned());
        }
        reply.usage = self.progress.usage;
        reply.reasoning = Reasoning { position: None, wire: Some(wire), parts };
        reply
    }
}
