//! Calls to a forge. The token goes in one header to one site, and no redirect is followed.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use lockwork_core::{Code, Error, inert_line, is_loopback, shortened};
use lockwork_trust::Trust;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Method, StatusCode, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

const PATIENCE: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: usize = 16 << 20;
const MAX_WAITS: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_mins(5);
/// What GitHub asks for where it names no time.
const USUAL_WAIT: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub enum Failure {
    /// Another attempt may do better. The forge may have acted all the same.
    Passing(String),
    Refused(StatusCode, String),
    /// A rate limit that holds for this much longer.
    Limited(Duration),
    NoDrafts,
    Archived,
    Closed(Url),
}

impl Failure {
    pub fn is_gone(&self) -> bool {
        matches!(
            self,
            Self::Refused(
                StatusCode::NOT_FOUND | StatusCode::GONE | StatusCode::MOVED_PERMANENTLY,
                _
            )
        )
    }

    /// A token that is refused may be replaced, but a locked thread stays locked.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Refused(status, _) if *status != StatusCode::UNAUTHORIZED)
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passing(why) => f.write_str(why),
            Self::Refused(status, why) => {
                write!(f, "the forge answered {}: {why}", status.as_u16())
            }
            Self::Limited(wait) => {
                write!(f, "the forge's rate limit holds for another {} s", wait.as_secs())
            }
            Self::Archived => f.write_str("it is archived"),
            Self::Closed(url) => write!(f, "the branch's pull request was closed: {url}"),
            Self::NoDrafts => f.write_str("the repository cannot hold drafts"),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Api {
    client: Client,
    url: Url,
}

impl Api {
    pub fn new(url: Url, token: SecretString, trust: Arc<Trust>) -> Result<Self, Error> {
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.expose_secret()))
            .map_err(|_| {
                let message = "the forge's token holds a character that no token has";
                Error::new(Code::ForgeNotConfigured, message, "copy the token again")
            })?;
        bearer.set_sensitive(true);
        let json = HeaderValue::from_static("application/json");
        let mut builder = Client::builder()
            .user_agent(concat!("lockwork/", env!("CARGO_PKG_VERSION")))
            .default_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer), (ACCEPT, json)]))
            .tls_backend_preconfigured(
                trust.client_config(&["h2", "http/1.1"]).map_err(Error::internal)?,
            )
            .redirect(redirect::Policy::none())
            .timeout(PATIENCE);
        if is_loopback(&url) {
            builder = builder.no_proxy();
        }
        Ok(Self { client: builder.build().map_err(Error::internal)?, url })
    }

    /// Each segment is escaped.
    pub fn beneath(&self, segments: &[&str]) -> Self {
        let mut it = self.clone();
        if let Ok(mut path) = it.url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        it
    }

    pub fn asking(mut self, name: &str, value: &str) -> Self {
        self.url.query_pairs_mut().append_pair(name, value);
        self
    }

    pub async fn get<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        self.call(Method::GET, None).await
    }

    pub async fn post<T: DeserializeOwned>(&self, body: Value) -> Result<T, Failure> {
        self.call(Method::POST, Some(body)).await
    }

    pub async fn patch<T: DeserializeOwned>(&self, body: Value) -> Result<T, Failure> {
        self.call(Method::PATCH, Some(body)).await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        body: Option<Value>,
    ) -> Result<T, Failure> {
        let mut waits = 0;
        loop {
            let (status, headers, answer) = self.exchange(method.clone(), body.as_ref()).await?;
            if status.is_success() {
                let garbled = |_| Failure::Passing("the forge's answer cannot be read".to_owned());
                return serde_json::from_slice(&answer).map_err(garbled);
            }
            let said = complaint(status, &answer);
            match wait_for_limit(status, &headers, &said, waits) {
                Some(wait) if wait <= LONGEST_WAIT && waits < MAX_WAITS => {
                    tokio::time::sleep(wait).await
                }
                Some(wait) => return Err(Failure::Limited(wait)),
                None if status.is_server_error() => {
                    return Err(Failure::Passing(Failure::Refused(status, said).to_string()));
                }
                None => return Err(Failure::Refused(status, said)),
            }
            waits += 1;
        }
    }

    async fn exchange(
        &self,
        method: Method,
        body: Option<&Value>,
    ) -> Result<(StatusCode, HeaderMap, Vec<u8>), Failure> {
        let mut request = self.client.request(method, self.url.clone());
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, "application/json").body(body.to_string());
        }
        let (mut response, mut answer) = (request.send().await.map_err(unreached)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(unreached)? {
            answer.extend(chunk);
            if answer.len() > MAX_ANSWER_BYTES {
                return Err(Failure::Refused(response.status(), "over 16 MiB".to_owned()));
            }
        }
        Ok((response.status(), response.headers().clone(), answer))
    }
}

fn unreached(error: reqwest::Error) -> Failure {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
    Failure::Passing(format!("the forge gave no answer: {}", causes.last().unwrap_or(&error)))
}

/// Only the API's own words: a proxy's page may quote the request.
fn complaint(status: StatusCode, answer: &[u8]) -> String {
    if status.is_redirection() {
        return "the repository has moved; give the remote its new URL".to_owned();
    }
    let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
    let details = answer["errors"].as_array().into_iter().flatten();
    let words = [&answer]
        .into_iter()
        .chain(details)
        .filter_map(|it| it["message"].as_str().or(it.as_str()));
    let words = Vec::from_iter(words).join("; ");
    let words =
        if words.is_empty() { status.canonical_reason().unwrap_or_default() } else { &words };
    inert_line(&shortened(words, 300)).into_owned()
}

/// `None` unless the refusal is for a rate limit.
fn wait_for_limit(
    status: StatusCode,
    headers: &HeaderMap,
    said: &str,
    waits: u32,
) -> Option<Duration> {
    if !matches!(status, StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS) {
        return None;
    }
    let number = |name: &str| headers.get(name)?.to_str().ok()?.trim().parse::<u64>().ok();
    let now = jiff::Timestamp::now().as_second().unsigned_abs();
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let named = number("retry-after").or(reset.map(|at| at.saturating_sub(now) + 1));
    let is_a_limit = status == StatusCode::TOO_MANY_REQUESTS || said.contains("rate limit");
    named.map(Duration::from_secs).or(is_a_limit.then(|| USUAL_WAIT * (1 << waits)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_of_rate_limit_are_waited_out_and_no_other_refusal_is() {
        let soon = (jiff::Timestamp::now().as_second() + 100).to_string();
        let wait = |status, headers: &[(&'static str, &str)], said, waits| {
            let headers =
                headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            let status = StatusCode::from_u16(status).unwrap();
            wait_for_limit(status, &headers.collect(), said, waits).map(|it| it.as_secs())
        };
        let used_up = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", &soon)];
        let ample = [("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", &soon)];

        assert!((60..=101).contains(&wait(403, &used_up, "", 0).unwrap()));
        assert_eq!(wait(429, &[("retry-after", "7"), used_up[0], used_up[1]], "", 0), Some(7));
        assert_eq!(wait(403, &ample, "a secondary rate limit", 0), Some(60));
        assert_eq!(wait(429, &[], "", 2), Some(240));
        assert_eq!(wait(403, &ample, "not accessible", 0), None);
        assert_eq!(wait(404, &used_up, "", 0), None);
    }
}
