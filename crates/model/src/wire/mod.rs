//! The three wire formats: requests out, stream events in. No I/O.

mod chat;
mod draft;
mod messages;
mod request;
mod responses;

use serde_json::Value;

pub(crate) use chat::Dialect;
pub(crate) use draft::Draft;
pub(crate) use request::{Encoded, Request};

use crate::provider::Progress;

/// The format that a provider speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Wire {
    Messages,
    Responses,
    Chat,
}

/// What an event means for its stream.
pub(crate) enum Flow {
    More,
    Done,
    /// The provider gave up, with this error body.
    Failed(Value),
}

impl Wire {
    pub(crate) fn of_provider(provider: &str) -> Option<Self> {
        [Self::Messages, Self::Responses, Self::Chat]
            .into_iter()
            .find(|wire| wire.provider() == provider)
    }

    pub(crate) fn provider(self) -> &'static str {
        match self {
            Self::Messages => "anthropic",
            Self::Responses => "openai",
            Self::Chat => "openai-compatible",
        }
    }

    pub fn key_variable(self) -> &'static str {
        match self {
            Self::Messages => "ANTHROPIC_API_KEY",
            Self::Responses | Self::Chat => "OPENAI_API_KEY",
        }
    }

    pub(crate) fn url_variable(self) -> &'static str {
        match self {
            Self::Messages => "ANTHROPIC_BASE_URL",
            Self::Responses | Self::Chat => "OPENAI_BASE_URL",
        }
    }

    /// Adds one event's data to `draft`. Unknown events and fields are passed over: providers
    /// add them without notice.
    pub(crate) fn read(self, data: &str, draft: &mut Draft) -> serde_json::Result<Flow> {
        match data.trim() {
            "" => return Ok(Flow::More),
            "[DONE]" if self == Self::Chat => return Ok(Flow::Done),
            _ => {}
        }
        let event: Value = serde_json::from_str(data)?;
        if event["type"] == "error" || !event["error"].is_null() {
            return Ok(Flow::Failed(event));
        }
        Ok(match self {
            Self::Messages => messages::read(&event, draft),
            Self::Responses => responses::read(&event, draft),
            Self::Chat => chat::read(&event, draft),
        })
    }

    /// What a reply that was not streamed has used.
    pub(crate) fn read_whole(self, reply: &Value) -> Progress {
        let mut draft = Draft::default();
        match self {
            Self::Messages => messages::update_usage(&reply["usage"], &mut draft),
            Self::Responses => responses::read_whole(reply, &mut draft),
            Self::Chat => draft.progress.usage = chat::usage(&reply["usage"]),
        }
        draft.progress
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Far above any real call, and low enough that no sum or price of such counts overflows.
fn tokens(value: &Value) -> Option<u64> {
    value.as_u64().map(|count| count.min(u32::MAX.into()))
}

/// The usage object of both OpenAI formats, which differ in two names.
fn openai_usage(usage: &Value, input: &str, output: &str) -> lockwork_core::Usage {
    let details = &usage[format!("{input}_details")];
    lockwork_core::Usage {
        input_tokens: tokens(&usage[input]).unwrap_or(0),
        output_tokens: tokens(&usage[output]).unwrap_or(0),
        cache_read_tokens: tokens(&details["cached_tokens"]).unwrap_or(0),
        cache_write_tokens: tokens(&details["cache_write_tokens"]).unwrap_or(0),
        ..Default::default()
    }
}
