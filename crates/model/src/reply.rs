//! What a model answered, in no provider's terms.

use lockwork_core::{Code, Error, Usage};
use serde_json::{Map, Value};

use crate::conversation::Position;
use crate::wire::Wire;

pub type Arguments = Map<String, Value>;

/// What [`Stop::Refusal`] means for a run.
pub fn declined() -> Error {
    let hint = "word the task differently, or use another model";
    Error::new(Code::ModelRequestRejected, "the model declined to go on", hint)
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub text: String,
    pub tool_calls: Vec<ToolCall>,
    pub stop: Stop,
    /// A provider reports tokens, or leaves them at zero to have them estimated. The meter adds
    /// the cost.
    pub usage: Usage,
    pub reasoning: Reasoning,
}

impl Reply {
    pub fn new(text: impl Into<String>, tool_calls: Vec<ToolCall>) -> Self {
        let stop = if tool_calls.is_empty() { Stop::EndTurn } else { Stop::ToolUse };
        Self { text: text.into(), tool_calls, stop, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.tool_calls.is_empty()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.text.len() + self.tool_calls.iter().map(ToolCall::bytes).sum::<usize>()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stop {
    #[default]
    EndTurn,
    ToolUse,
    OutputLimit,
    Refusal,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    /// [`Model::ask`](crate::Model::ask) makes it unique in its conversation.
    pub id: String,
    pub name: String,
    /// The error is worded for the model, to be sent back as the call's result.
    pub arguments: Result<Arguments, String>,
}

impl ToolCall {
    /// A call that has no id yet.
    pub fn new(name: impl Into<String>, arguments: Value) -> Self {
        Self { id: String::new(), name: name.into(), arguments: object(arguments) }
    }

    pub(crate) fn parse(id: String, name: String, json: &str) -> Self {
        // Providers stream nothing at all for a call without arguments.
        let arguments = if json.trim().is_empty() {
            Ok(Arguments::new())
        } else {
            serde_json::from_str(json)
                .map_err(|error| format!("the arguments are not valid JSON: {error}"))
                .and_then(object)
        };
        Self { id, name, arguments }
    }

    /// Providers reject a history that holds broken arguments, so those go back as `{}`.
    pub(crate) fn sendable_arguments(&self) -> Value {
        Value::Object(self.arguments.clone().unwrap_or_default())
    }

    /// Providers also reject a name that no tool could have, though their own model made it up.
    pub(crate) fn sendable_name(&self) -> String {
        if self.name.is_empty() {
            return "unnamed".to_owned();
        }
        let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        self.name.chars().take(64).map(legal).collect()
    }

    fn bytes(&self) -> usize {
        self.id.len() + self.name.len() + self.sendable_arguments().to_string().len()
    }
}

fn object(arguments: Value) -> Result<Arguments, String> {
    match arguments {
        Value::Object(arguments) => Ok(arguments),
        _ => Err("the arguments must be a JSON object".to_owned()),
    }
}

/// What the provider wants to see again at the next step. Only its client can read it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reasoning {
    /// Where the reply was asked for.
    pub(crate) position: Option<Position>,
    pub(crate) wire: Option<Wire>,
    pub(crate) parts: Vec<Part>,
}

/// A piece of a reply. Their order is kept, since signed reasoning is valid only in its place.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Part {
    Thought(Value),
    Text {
        text: String,
        phase: Option<String>,
    },
    /// The next of the reply's tool calls.
    Call,
}
