//! What a provider's error means: wait, shorten the prompt, or stop and tell the user.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use lockwork_core::{Code, Error};
use regex::Regex;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::Endpoint;
use super::endpoint::SHORTEST_SECRET;
use crate::wire::Dialect;
use crate::{Failure, Trouble};

/// Being told to wait longer than this is an empty quota under another name.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// Anything smaller is a misread number, not a context window.
const SMALLEST_WINDOW: u64 = 256;

// Statuses do not tell these cases apart, so each maker's codes and wording must.
const QUOTA: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit",
    "spend_limit",
    "credit_balance",
    "credit balance",
    "api usage limits",
];
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "request_too_large",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "context length",
    "context limit",
    "context size",
    "context window",
];
const OUTPUT_COUNTED: &[&str] =
    &["max_tokens", "max_completion_tokens", "in the completion", "output tokens"];

static WINDOW: LazyLock<Regex> = LazyLock::new(|| {
    let before = r#"tokens > |context (?:length|size|window)(?: is| of)?(?: only)? \(?|"n_ctx": ?"#;
    Regex::new(&format!("(?:{before})([0-9]+)")).expect("the pattern is fixed")
});

pub(super) struct Rejection {
    /// Absent for an error inside a stream.
    status: Option<StatusCode>,
    should_retry: Option<bool>,
    wait: Option<Duration>,
    message: String,
    lowercase_body: String,
    /// Null if the body is not JSON.
    json: Value,
}

impl Rejection {
    pub fn new(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
        let seconds = |text: &str, unit: f64| {
            Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok()
        };
        let until = |date: &str| {
            let then = httpdate::parse_http_date(date).ok()?;
            Some(then.duration_since(SystemTime::now()).unwrap_or_default())
        };
        let wait = header("retry-after-ms").and_then(|text| seconds(text, 0.001)).or_else(|| {
            header("retry-after").and_then(|text| seconds(text, 1.0).or_else(|| until(text)))
        });
        let json = serde_json::from_str(body).unwrap_or_default();
        Self {
            status: Some(status),
            should_retry: header("x-should-retry").and_then(|text| text.parse().ok()),
            wait,
            message: message_in(&json).unwrap_or(body).to_owned(),
            lowercase_body: body.to_lowercase(),
            json,
        }
    }

    pub fn in_stream(body: &Value) -> Self {
        Self {
            status: None,
            should_retry: None,
            wait: None,
            message: message_in(body).unwrap_or("no reason was given").to_owned(),
            lowercase_body: body.to_string().to_lowercase(),
            json: body.clone(),
        }
    }

    /// The body, to be passed on. Written anew, so that no escape hides a secret from the mask.
    pub fn masked_body(&self, endpoint: &Endpoint) -> String {
        if !self.json.is_object() {
            return json!({"error": {"message": endpoint.quote(&self.message)}}).to_string();
        }
        let mut body = self.json.to_string();
        endpoint.secrets.mask(&mut body, SHORTEST_SECRET);
        body
    }

    pub fn wants_classic_chat(&self) -> bool {
        matches!(self.status(), 400 | 422)
            && !self.mentions(OVERFLOW)
            && Dialect::is_asked_to_be_classic(&self.lowercase_body)
    }

    pub fn failure(&self, endpoint: &Endpoint) -> Failure {
        let (key, url) = (&endpoint.key_setting, &endpoint.url_setting);
        let answered = match self.status {
            Some(status) => format!("answered {}", status.as_u16()),
            None => "broke off its reply".to_owned(),
        };
        let said = endpoint.quote(&self.message);
        let colon = if said.is_empty() { "" } else { ": " };
        let message = format!("{} {answered}{colon}{said}", endpoint.host());
        let fatal = |code, hint: &str| Failure::Fatal(Error::new(code, &message, hint));
        let status = self.status();
        if status == 402 || self.mentions(QUOTA) {
            let hint = format!("add credit or raise the spend limit of the account behind {key}");
            return fatal(Code::ModelQuotaExceeded, &hint);
        }
        if matches!(status, 401 | 403) {
            let hint = format!("have {key} give a valid API key that may use this model");
            return fatal(Code::ModelAuthFailed, &hint);
        }
        if status == 413 || (status != 429 && self.mentions(OVERFLOW)) {
            let counts_output = self.mentions(OUTPUT_COUNTED);
            return Failure::Overflow { window: self.window(), counts_output };
        }
        let passing = matches!(status, 408 | 409 | 429 | 500..);
        if self.should_retry.unwrap_or(passing) {
            return self.retry(status, message);
        }
        let (code, hint) = match status {
            _ if passing => (Code::ModelUnavailable, TRY_LATER.to_owned()),
            200..300 => (Code::ModelRequestRejected, format!("point {url} at an API that streams")),
            300..400 => (
                Code::ModelRequestRejected,
                format!("a key never follows a redirect; set {url} to the final address"),
            ),
            404 | 405 => (Code::ModelRequestRejected, format!("check the model's name, and {url}")),
            407 => {
                (Code::ModelUnavailable, "check the user name and password in HTTP_PROXY".into())
            }
            _ => (
                Code::ModelRequestRejected,
                "check that the model can call tools, or choose another with --model".to_owned(),
            ),
        };
        fatal(code, &hint)
    }

    fn retry(&self, status: u16, message: String) -> Failure {
        if let Some(wait) = self.wait.filter(|wait| *wait > LONGEST_WAIT) {
            let code =
                if status == 429 { Code::ModelQuotaExceeded } else { Code::ModelUnavailable };
            let minutes = wait.as_secs().div_ceil(60);
            let hint = format!("try again in {minutes} minutes, as the provider asks");
            return Failure::Fatal(Error::new(code, message, hint));
        }
        let trouble = if matches!(status, 429 | 503 | 529) { Trouble::Busy } else { Trouble::Down };
        let error = Error::new(Code::ModelUnavailable, message, TRY_LATER);
        Failure::Passing { trouble, wait: self.wait, error }
    }

    /// For an error inside a stream, the status that it would have had outside.
    fn status(&self) -> u16 {
        match self.status {
            Some(status) => status.as_u16(),
            None if self.mentions(&["rate_limit", "slow_down"]) => 429,
            None if self.mentions(&["overloaded"]) => 529,
            None if self.mentions(&["authentication_error", "invalid_api_key"]) => 401,
            None if self.mentions(&["invalid_request", "invalid_prompt", "_policy"]) => 400,
            None => 500,
        }
    }

    fn mentions(&self, signs: &[&str]) -> bool {
        signs.iter().any(|sign| self.lowercase_body.contains(sign))
    }

    fn window(&self) -> Option<u64> {
        // The message is unescaped; a server may write `>` in its body as `\u003e`.
        [&self.message.to_lowercase(), &self.lowercase_body]
            .into_iter()
            .find_map(|text| WINDOW.captures(text)?[1].parse().ok())
            .filter(|window| *window >= SMALLEST_WINDOW)
    }
}

const TRY_LATER: &str = "try again later, or choose another model with --model";

fn message_in(body: &Value) -> Option<&str> {
    [&body["error"]["message"], &body["error"], &body["message"], &body["detail"]]
        .into_iter()
        .find_map(Value::as_str)
}
