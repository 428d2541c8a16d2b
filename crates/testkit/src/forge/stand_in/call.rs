//! One call to an API, and its reply.

use axum::http::{HeaderMap, Method, Uri};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::form_urlencoded;

use super::ledger::{Ledger, Thread};

pub struct Call {
    pub method: Method,
    /// Beneath the API's root, and still escaped.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub headers: HeaderMap,
    pub body: Value,
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Body,
}

pub enum Body {
    None,
    Json(Value),
    Text(String),
}

/// A part of a list.
pub struct Page {
    pub items: Vec<Value>,
    pub number: usize,
    pub size: usize,
    pub total: usize,
}

impl Call {
    pub fn new(method: Method, path: &str, uri: &Uri, headers: HeaderMap, body: &[u8]) -> Self {
        let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let as_text = |_| Value::from(String::from_utf8_lossy(body));
        let body = match body {
            [] => Value::Null,
            _ => serde_json::from_slice(body).unwrap_or_else(as_text),
        };
        Self { method, path: path.to_owned(), query: query.into_owned().collect(), headers, body }
    }

    pub fn segments(&self) -> Vec<String> {
        let segments = self.path.split('/').skip(1);
        segments.map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned()).collect()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn asks(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(it, _)| it == name).map(|(_, value)| value.as_str())
    }

    /// True also where there is no such filter.
    pub fn allows(&self, filter: &str, value: &str) -> bool {
        self.asks(filter).is_none_or(|it| it == value)
    }

    pub fn time(&self, name: &str) -> Timestamp {
        self.asks(name).and_then(|it| it.parse().ok()).unwrap_or(Timestamp::UNIX_EPOCH)
    }

    /// Of its body.
    pub fn text(&self, field: &str) -> Option<&str> {
        self.body[field].as_str()
    }

    pub fn page(
        &self,
        ledger: &Ledger,
        usual_size: usize,
        all: impl IntoIterator<Item = Value>,
    ) -> Page {
        let number = |name| self.asks(name).and_then(|it| it.parse().ok()).filter(|it| *it > 0);
        let size = number("per_page").unwrap_or(usual_size).min(ledger.longest_page);
        let (number, all) = (number("page").unwrap_or(1), Vec::from_iter(all));
        let total = all.len();
        Page {
            items: all.into_iter().skip((number - 1) * size).take(size).collect(),
            number,
            size,
            total,
        }
    }

    /// A `Link` header for the pages around `page`, at `url`.
    pub fn links(&self, url: &str, page: &Page) -> String {
        let around = [
            ("prev", page.number - 1),
            ("next", page.number + 1),
            ("first", 1),
            ("last", page.last()),
        ];
        let link = |(relation, number): (&str, usize)| {
            let mut query = form_urlencoded::Serializer::new(String::new());
            query.extend_pairs(self.query.iter().filter(|(name, _)| name != "page"));
            query.append_pair("page", &number.to_string());
            format!("<{url}?{}>; rel=\"{relation}\"", query.finish())
        };
        let around = around.into_iter().filter(|(_, number)| (1..=page.last()).contains(number));
        Vec::from_iter(around.map(link)).join(", ")
    }
}

impl Page {
    pub fn last(&self) -> usize {
        self.total.div_ceil(self.size).max(1)
    }
}

impl Reply {
    pub fn json(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body: Body::Json(body) }
    }

    pub fn empty(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Body::None }
    }

    pub fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.push((header, value.to_string()));
        self
    }

    /// A 304 if the caller has it already.
    pub fn unless_known_to(self, call: &Call) -> Self {
        let (Body::Json(body), 200, &Method::GET) = (&self.body, self.status, &call.method) else {
            return self;
        };
        let hash = ring::digest::digest(&ring::digest::SHA256, body.to_string().as_bytes());
        let tag = format!("W/\"{}\"", hex::encode(hash));
        let reply =
            if call.header("if-none-match") == Some(&tag) { Self::empty(304) } else { self };
        reply.with("etag", tag)
    }
}

/// Whichever way it is given: as a bearer, in GitLab's own header, or as git's password.
pub fn token_in(headers: &HeaderMap) -> Option<String> {
    if let Some(token) = headers.get("private-token") {
        return Some(token.to_str().ok()?.to_owned());
    }
    match headers.get("authorization")?.to_str().ok()?.split_once(' ')? {
        ("Basic", login) => {
            let login = String::from_utf8(BASE64_STANDARD.decode(login).ok()?).ok()?;
            Some(login.split_once(':')?.1.to_owned())
        }
        (_, token) => Some(token.to_owned()),
    }
}

/// Oldest first if `is_ascending`.
pub fn sorted<'a>(
    threads: impl Iterator<Item = &'a Thread>,
    by_update: bool,
    is_ascending: bool,
) -> Vec<&'a Thread> {
    let mut threads = Vec::from_iter(threads);
    threads.sort_by_key(|it| if by_update { it.updated } else { it.created });
    if !is_ascending {
        threads.reverse();
    }
    threads
}

pub fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(|it| Some(it.as_str()?.to_owned())).collect()
}

/// Two objects as one.
pub fn joined(mut first: Value, second: Value) -> Value {
    if let (Some(first), Value::Object(second)) = (first.as_object_mut(), second) {
        first.extend(second);
    }
    first
}
