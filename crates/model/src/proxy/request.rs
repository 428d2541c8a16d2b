//! A request that has passed, and the few bytes of it that change on its way.

use std::ops::Range;

use bytes::Bytes;
use hyper::HeaderMap;
use hyper::http::request::Parts;

use super::json::{Json, span};
use super::judge::{Edit, Judge, Verdict, quoted};
use super::size::Outline;
use super::{Proxy, headers};
use crate::Wire;
use crate::http::Forwarded;
use crate::meter::LEAST_OUTPUT_TOKENS;

const LIMITS: [&str; 3] = ["max_tokens", "max_output_tokens", "max_completion_tokens"];
/// Messages accepts no smaller one.
const LEAST_THINKING_BUDGET: u64 = 1024;

pub(super) struct Request {
    pub outline: Outline,
    pub wanted_output: u64,
    headers: HeaderMap,
    is_beta: bool,
    is_streamed: bool,
    edits: Vec<Edit>,
    limits: Vec<Limit>,
    /// Where it stands, and its tokens.
    thinking_budget: Option<(Range<usize>, u64)>,
}

/// Where the output limit is to be written, and what goes before it.
struct Limit {
    bytes: Range<usize>,
    prefix: String,
}

impl Request {
    pub fn judged(proxy: &Proxy, head: &Parts, body: Bytes) -> Verdict<Self> {
        let (wire, may_reach_network) = (proxy.model.wire(), proxy.rules.may_reach_network);
        let text = str::from_utf8(&body).map_err(|_| "the body is not UTF-8 text")?;
        let json = Json::parse(text).map_err(|error| format!("the body is bad JSON: {error}"))?;
        let mut judge = Judge::new(text, may_reach_network);
        judge.request(&json)?;
        require_model(&json, &proxy.model.name().id)?;

        // The request has a field, so what is added before its closing brace follows a comma.
        let end = judge.end();
        let is_streamed = match json.get("stream").map(Json::plain) {
            None | Some(Some("false" | "null")) => false,
            Some(Some("true")) => true,
            Some(_) => return Err("`stream` is neither true nor false".to_owned()),
        };
        if let Some(tier) = json.get("service_tier").filter(|tier| !tier.is_nothing()) {
            let standard = if wire == Wire::Messages { "\"standard_only\"" } else { "\"default\"" };
            judge.pin("service_tier", tier, standard)?;
        }
        match (wire, json.get("store")) {
            (Wire::Responses, None) => judge.edits.push((end..end, r#","store":false"#.into())),
            (Wire::Responses, Some(store)) if store.is_nothing() => {
                judge.pin("store", store, "false")?;
            }
            (Wire::Chat, _) if is_streamed => ask_for_usage(&mut judge, text, &json, end)?,
            _ => {}
        }

        let mut wanted_output = proxy.model.info().max_output;
        let mut limits = Vec::new();
        for (key, limit) in LIMITS.into_iter().filter_map(|key| Some((key, json.get(key)?))) {
            wanted_output = wanted_output.min(tokens(key, limit)?.unwrap_or(u64::MAX));
            limits.push(Limit { bytes: judge.place(key, limit)?, prefix: String::new() });
        }
        let own: &[&str] = match wire {
            Wire::Messages => &["max_tokens"],
            Wire::Responses => &["max_output_tokens"],
            Wire::Chat => &["max_completion_tokens", "max_tokens"],
        };
        if own.iter().all(|key| json.get(key).is_none()) {
            limits.push(Limit { bytes: end..end, prefix: format!(",\"{}\":", own[0]) });
        }
        let thinking_budget = match json.get("thinking").and_then(|it| it.get("budget_tokens")) {
            Some(budget) => {
                let place = judge.place("budget_tokens", budget)?;
                tokens("budget_tokens", budget)?.map(|tokens| (place, tokens))
            }
            None => None,
        };

        let Judge { edits, attachments, is_open_ended, .. } = judge;
        let keys = json.fields().iter().map(|field| span(text, field.key));
        let window = proxy.model.info().context_window;
        Ok(Self {
            outline: Outline::new(body.clone(), keys, attachments, is_open_ended, window),
            wanted_output,
            headers: headers::forwarded(proxy, &head.headers),
            is_beta: wire == Wire::Messages && head.uri.query() == Some("beta=true"),
            is_streamed,
            edits,
            limits,
            thinking_budget,
        })
    }

    pub fn least_output(&self) -> u64 {
        LEAST_OUTPUT_TOKENS + self.thinking_budget.as_ref().map_or(0, |_| LEAST_THINKING_BUDGET)
    }

    /// The request as it is sent, with a reply of at most `output_limit` tokens.
    pub fn within(&self, output_limit: u64) -> Forwarded<'_> {
        let mut edits = self.edits.clone();
        for Limit { bytes, prefix } in &self.limits {
            edits.push((bytes.clone(), format!("{prefix}{output_limit}")));
        }
        // The budget must stay under the limit, and leave room for an answer.
        if let Some((bytes, budget)) = &self.thinking_budget
            && *budget >= output_limit
        {
            edits.push((bytes.clone(), (output_limit / 2).max(LEAST_THINKING_BUDGET).to_string()));
        }
        let Self { headers, is_beta, is_streamed, outline, .. } = self;
        let body = edited(&outline.body, edits);
        Forwarded { headers, is_beta: *is_beta, is_streamed: *is_streamed, body }
    }
}

fn require_model(request: &Json<'_>, id: &str) -> Verdict {
    let named = request.get("model").and_then(Json::plain);
    match named.and_then(|named| serde_json::from_str::<String>(named).ok()) {
        Some(named) if named == id => Ok(()),
        Some(other) => Err(format!("this run may call only `{id}`, not {}", quoted(&other))),
        None => Err("the body names no `model`".to_owned()),
    }
}

fn tokens(key: &str, value: &Json<'_>) -> Verdict<Option<u64>> {
    if value.is_nothing() {
        return Ok(None);
    }
    // To some servers 0 and -1 mean no limit.
    let tokens = value.plain().and_then(|text| text.parse().ok()).filter(|tokens| *tokens > 0);
    tokens.map(Some).ok_or_else(|| format!("`{key}` is not a whole number above 0"))
}

/// A Chat stream reports no usage unless it is asked to.
fn ask_for_usage<'a>(judge: &mut Judge<'a>, text: &str, json: &Json<'a>, end: usize) -> Verdict {
    const OPTIONS: &str = r#"{"include_usage":true}"#;
    let Some(options) = json.fields().iter().find(|field| field.key == "stream_options") else {
        judge.edits.push((end..end, format!(r#","stream_options":{OPTIONS}"#)));
        return Ok(());
    };
    match (&options.value, options.value.get("include_usage")) {
        (_, Some(asked)) => judge.pin("include_usage", asked, "true"),
        (Json::Object(others), None) => {
            let key = span(text, options.key).end;
            let inside = key + text[key..].find('{').unwrap_or_default() + 1;
            let comma = if others.is_empty() { "" } else { "," };
            judge.edits.push((inside..inside, format!(r#""include_usage":true{comma}"#)));
            Ok(())
        }
        (other, None) => judge.pin("stream_options", other, OPTIONS),
    }
}

fn edited(body: &Bytes, mut edits: Vec<Edit>) -> Bytes {
    edits.retain(|(bytes, text)| body[bytes.clone()] != *text.as_bytes());
    if edits.is_empty() {
        return body.clone();
    }
    edits.sort_by_key(|(bytes, _)| (bytes.start, bytes.end));
    // `context_management` is walked twice, and so may be edited twice.
    edits.dedup();
    let added: usize = edits.iter().map(|(_, text)| text.len()).sum();
    let (mut sent, mut copied) = (Vec::with_capacity(body.len() + added), 0);
    for (bytes, text) in edits {
        sent.extend_from_slice(&body[copied..bytes.start]);
        sent.extend_from_slice(text.as_bytes());
        copied = bytes.end;
    }
    sent.extend_from_slice(&body[copied..]);
    sent.into()
}
