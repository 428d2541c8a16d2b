//! A recorded request, and views of it that read the same in every wire format.

use std::time::Instant;

use axum::body::Bytes;
use axum::http::HeaderMap;
use serde_json::Value;

use super::head::{Head, is_system};
use super::history::{Item, items, list};
use super::{Purpose, Tokens, Wire};

#[derive(Clone, Debug)]
pub struct Request {
    pub wire: Wire,
    pub purpose: Purpose,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// When the whole body had been read.
    pub arrived: Instant,
    /// When the last of the reply was handed to the connection, or the client left.
    pub finished: Option<Instant>,
    /// The usage in its reply. A rejection has none.
    pub served: Tokens,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolResult {
    pub id: String,
    pub text: String,
    /// The OpenAI formats have no such flag: there it stands for a leading `Error: `, which is
    /// left out of `text`.
    pub is_error: bool,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).expect("a JSON request")
    }

    /// With every system message, wherever in the history it stands.
    pub fn system_prompt(&self) -> String {
        let json = self.json();
        let messages =
            list(&json["messages"]).chain(list(&json["input"])).filter(|it| is_system(it));
        let parts = [&json["system"], &json["instructions"]].into_iter();
        let parts = parts.chain(messages.map(|it| &it["content"])).map(text_of);
        Vec::from_iter(parts.filter(|it| !it.is_empty())).join("\n")
    }

    /// As the client names them, with those that Codex offers inside its `exec`.
    pub fn tool_names(&self) -> Vec<String> {
        Head::of(&self.body).tools.unwrap_or_default()
    }

    pub fn output_limit(&self) -> Option<u64> {
        let json = self.json();
        ["max_tokens", "max_output_tokens", "max_completion_tokens"]
            .into_iter()
            .find_map(|field| json[field].as_u64())
    }

    pub fn user_texts(&self) -> Vec<String> {
        self.pick(|item| if let Item::User(text) = item { Some(text) } else { None })
    }

    pub fn assistant_texts(&self) -> Vec<String> {
        self.pick(|item| if let Item::Assistant(text) = item { Some(text) } else { None })
    }

    /// The reasoning that was sent back.
    pub fn reasoning(&self) -> Vec<String> {
        self.pick(|item| if let Item::Reasoning { text, .. } = item { Some(text) } else { None })
    }

    /// Those of the whole history, oldest first.
    pub fn tool_results(&self) -> Vec<ToolResult> {
        self.pick(|item| if let Item::Result(result) = item { Some(result) } else { None })
    }

    /// How many bytes at the start of the body are the same as in `earlier`.
    pub fn bytes_shared_with(&self, earlier: &Self) -> usize {
        self.body.iter().zip(&earlier.body).take_while(|(a, b)| a == b).count()
    }

    pub(super) fn wants_a_stream(&self) -> bool {
        let has = |text: &[u8]| self.body.windows(text.len()).any(|it| it == text);
        // The first spares a benchmark the parsing.
        has(br#""stream":true"#)
            || serde_json::from_slice(&self.body).is_ok_and(|it: Value| it["stream"] == true)
    }

    pub(super) fn ends_by_asking(&self, words: &str) -> bool {
        self.user_texts().last().is_some_and(|it| it.contains(words))
    }

    fn pick<T>(&self, wanted: impl Fn(Item) -> Option<T>) -> Vec<T> {
        items(self.wire, &self.json()).into_iter().filter_map(wanted).collect()
    }
}

/// The text of a string, or of a list of content blocks.
pub(super) fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).collect(),
        _ => String::new(),
    }
}
