//! Telling what a request is for, without reading its history.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::client::Client;
use super::request::text_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Agent,
    /// The request offers the tool `reportReview`.
    Review,
    /// It does not, and its system prompt starts with "You summarise". Or a program asks for its summary.
    Compaction,
}

#[derive(Default)]
pub(super) struct Head {
    pub system: Option<String>,
    pub tools: Option<Vec<String>>,
}

impl Head {
    pub fn of(body: &[u8]) -> Self {
        let mut head = Self::default();
        // An error is also how the visitors stop early, so what was read by then stands.
        let _ = serde_json::Deserializer::from_slice(body).deserialize_map(&mut head);
        head
    }

    pub fn client(&self) -> Client {
        Client::of(self.system.as_deref().unwrap_or_default())
    }

    pub fn purpose(&self) -> Purpose {
        if self.tools.iter().flatten().any(|tool| tool == "reportReview") {
            Purpose::Review
        } else if self.system.as_ref().is_some_and(|system| system.starts_with("You summarise")) {
            Purpose::Compaction
        } else {
            Purpose::Agent
        }
    }

    fn stop_if_complete<E: de::Error>(&self) -> Result<(), E> {
        if self.system.is_some() && self.tools.is_some() { Err(E::custom("done")) } else { Ok(()) }
    }
}

pub(super) fn is_system(message: &Value) -> bool {
    message["role"] == "system" || message["role"] == "developer"
}

#[derive(Deserialize)]
struct Tool {
    name: Option<String>,
    function: Option<Box<Tool>>,
    description: Option<String>,
    /// The model is not shown it.
    defer_loading: Option<bool>,
    /// Those of a namespace.
    tools: Option<Vec<Tool>>,
}

impl Tool {
    fn names(self) -> Vec<String> {
        if self.defer_loading == Some(true) {
            return Vec::new();
        }
        if let Some(tools) = self.tools {
            return tools.into_iter().flat_map(Self::names).collect();
        }
        // Codex's `exec` has a heading for each tool that a script can call, ending in its real name.
        let scripted = self.description.filter(|_| self.name.as_deref() == Some("exec"));
        let headings =
            scripted.iter().flat_map(|it| it.lines()).filter(|it| it.starts_with("### `"));
        let inner = headings.filter_map(|it| it.rsplit('`').nth(1)).map(str::to_owned);
        self.name.or_else(|| self.function?.name).into_iter().chain(inner).collect()
    }
}

impl<'de> Visitor<'de> for &mut Head {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a request, or its messages")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(field) = fields.next_key::<&str>()? {
            match field {
                "system" | "instructions" => self.system = Some(text_of(&fields.next_value()?)),
                "tools" => {
                    let tools: Vec<Tool> = fields.next_value()?;
                    self.tools = Some(tools.into_iter().flat_map(Tool::names).collect());
                }
                "messages" | "input" => fields.next_value_seed(&mut *self)?,
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
            self.stop_if_complete()?;
        }
        Ok(())
    }

    /// Chat has its system prompt as the first message, and Codex may put its tools before that.
    fn visit_seq<A: SeqAccess<'de>>(self, mut messages: A) -> Result<(), A::Error> {
        let mut first = messages.next_element::<Value>()?.unwrap_or_default();
        if first["type"] == "additional_tools" {
            let tools = Vec::<Tool>::deserialize(&first["tools"]).map_err(de::Error::custom)?;
            self.tools = Some(tools.into_iter().flat_map(Tool::names).collect());
            first = messages.next_element()?.unwrap_or_default();
        }
        if self.system.is_none() && is_system(&first) {
            self.system = Some(text_of(&first["content"]));
        }
        self.stop_if_complete()?;
        while messages.next_element::<IgnoredAny>()?.is_some() {}
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Head {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, messages: D) -> Result<(), D::Error> {
        messages.deserialize_seq(self)
    }
}
