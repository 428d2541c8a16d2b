//! One request, whatever carries it.

use lockwork_core::{Code, Error, Result, is_active};
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

#[derive(Clone)]
pub struct Call {
    pub(super) method: Method,
    path: Vec<String>,
    query: Vec<(&'static str, String)>,
    body: Value,
}

impl Call {
    /// `path` is beneath `/api/v1`. Each part stays one segment, whatever it holds.
    fn new(method: Method, path: &[&str]) -> Self {
        let path = ["api", "v1"].iter().chain(path).map(|&part| part.trim().to_owned()).collect();
        Self { method, path, query: Vec::new(), body: Value::Null }
    }

    pub fn health() -> Self {
        Self { path: vec!["healthz".to_owned()], ..Self::get(&[]) }
    }

    pub fn get(path: &[&str]) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn post(path: &[&str]) -> Self {
        Self::new(Method::POST, path)
    }

    pub fn put(path: &[&str]) -> Self {
        Self::new(Method::PUT, path)
    }

    pub fn patch(path: &[&str]) -> Self {
        Self::new(Method::PATCH, path)
    }

    pub fn delete(path: &[&str]) -> Self {
        Self::new(Method::DELETE, path)
    }

    pub fn query(mut self, name: &'static str, value: Option<impl ToString>) -> Self {
        self.query.extend(value.map(|value| (name, value.to_string())));
        self
    }

    /// The whole body.
    pub fn sending(self, body: impl Serialize) -> Self {
        Self { body: json!(body), ..self }
    }

    /// One field of the body.
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.body[name] = json!(value);
        self
    }

    /// A field that is left out unless it was given.
    pub fn maybe(self, name: &str, value: Option<impl Serialize>) -> Self {
        match value {
            Some(value) => self.with(name, value),
            None => self,
        }
    }

    pub(super) fn body(&self) -> String {
        if self.body.is_null() { String::new() } else { self.body.to_string() }
    }

    pub(super) fn url(&self, base: &Url) -> Result<Url> {
        // A URL drops these, and would then name another route.
        let is_dropped =
            |part: &&String| matches!(part.as_str(), "" | "." | "..") || part.contains(is_active);
        if let Some(part) = self.path.iter().find(is_dropped) {
            let message = format!("`{part}` is not a name or an id");
            return Err(Error::new(Code::InvalidRequest, message, "copy one from a list"));
        }
        let mut url = base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(&self.path);
        }
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        Ok(url)
    }
}
