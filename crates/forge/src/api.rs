//! Calls to a forge. The token goes in one header to one site, and never after a redirect.

mod cache;
mod clients;
mod limit;
mod log;
mod paging;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use url::Url;

use self::cache::Cache;
pub(crate) use self::cache::Keep;
pub(crate) use self::clients::Clients;
use self::limit::{Hold, MAX_WAITS, wait_for_limit};
pub(crate) use self::log::MAX_LOG_BYTES;
pub(crate) use self::paging::Page;
use crate::failure::{Failure, complaint};
use crate::github::{App, Installation};
use crate::place::{Kind, Place};

const MAX_ANSWER_BYTES: usize = 16 << 20;

pub(crate) enum Credential {
    Token(SecretString),
    App(Arc<App>),
    Installation(Installation),
}

/// One address in a forge's API.
#[derive(Clone)]
pub(crate) struct Api {
    session: Arc<Session>,
    url: Url,
}

/// What all the calls with one credential share.
struct Session {
    client: Client,
    credential: Credential,
    page_size_name: &'static str,
    cache: Cache,
    hold: Hold,
}

impl Api {
    pub fn new(client: Client, place: &Place, credential: Credential) -> Self {
        let page_size_name = if place.kind == Kind::Gitea { "limit" } else { "per_page" };
        let (cache, hold) = (Cache::new(), Hold::default());
        let session = Session { client, credential, page_size_name, cache, hold };
        Self { session: Arc::new(session), url: place.api_root() }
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

    /// In whole seconds, rounded down.
    pub fn asking_from(self, name: &str, time: Timestamp) -> Self {
        self.asking(name, &time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string())
    }

    pub fn installation(&self) -> Option<&Installation> {
        match &self.session.credential {
            Credential::Installation(it) => Some(it),
            Credential::Token(_) | Credential::App(_) => None,
        }
    }

    pub async fn token(&self) -> Result<SecretString, Failure> {
        match &self.session.credential {
            Credential::Token(token) => Ok(token.clone()),
            Credential::App(app) => app.proof(),
            Credential::Installation(it) => it.token().await,
        }
    }

    pub async fn get<T: Keep>(&self) -> Result<T, Failure> {
        Ok(self.get_if_changed(|_: &T, _| Ok(None), |_| true).await?.0)
    }

    pub async fn post<T: DeserializeOwned>(&self, body: Value) -> Result<T, Failure> {
        self.write(Method::POST, body).await
    }

    /// For a request whose answer is of no interest.
    pub async fn tell(&self, method: Method, body: Value) -> Result<(), Failure> {
        self.write::<IgnoredAny>(method, body).await.map(drop)
    }

    async fn write<T: DeserializeOwned>(&self, method: Method, body: Value) -> Result<T, Failure> {
        let with_body = |request: RequestBuilder| {
            request.header(CONTENT_TYPE, "application/json").body(body.to_string())
        };
        read(self.send(method, &with_body).await?).await
    }

    /// Gives a success or a redirect, with its body unread.
    async fn send(
        &self,
        method: Method,
        finish: &(dyn Fn(RequestBuilder) -> RequestBuilder + Sync),
    ) -> Result<Response, Failure> {
        let Session { client, hold, .. } = &*self.session;
        let (mut waits, mut renewable) = (0, self.installation());
        loop {
            hold.wait_out().await?;
            let request = client.request(method.clone(), self.url.clone());
            let request = request.bearer_auth(self.token().await?.expose_secret());
            let request = finish(request.header(ACCEPT, "application/json"));
            let response = request.send().await.map_err(Failure::unreached)?;
            let (status, headers) = (response.status(), response.headers().clone());
            if status.is_success() || status.is_redirection() {
                return Ok(response);
            }
            let said = complaint(status, &body(response).await?);
            if let Some(installation) = renewable.take_if(|_| status == StatusCode::UNAUTHORIZED) {
                installation.forget_token().await;
                continue;
            }
            let Some(wait) = wait_for_limit(status, &headers, &said, waits) else {
                return Err(Failure::of(status, said));
            };
            hold.extend(wait);
            if waits == MAX_WAITS {
                return Err(Failure::Limited(wait));
            }
            waits += 1;
        }
    }
}

async fn read<T: DeserializeOwned>(response: Response) -> Result<T, Failure> {
    let status = response.status();
    if !status.is_success() {
        return Err(Failure::of(status, complaint(status, &[])));
    }
    parsed(&body(response).await?)
}

fn parsed<T: DeserializeOwned>(json: &[u8]) -> Result<T, Failure> {
    let garbled = |_| Failure::Passing("the forge's answer cannot be read".to_owned());
    serde_json::from_slice(json).map_err(garbled)
}

async fn body(mut response: Response) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(Failure::unreached)? {
        body.extend(chunk);
        if body.len() > MAX_ANSWER_BYTES {
            return Err(Failure::Unsupported("the forge's answer is over 16 MiB".to_owned()));
        }
    }
    Ok(body)
}

fn number(headers: &HeaderMap, name: &str) -> Option<u64> {
    headers.get(name)?.to_str().ok()?.trim().parse().ok()
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
