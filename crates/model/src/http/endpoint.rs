//! Where a provider is, how to reach it, and what to say when it cannot be reached.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use lockwork_core::{Code, Error, Result, inert_line, shortened};
use lockwork_trust::{Trust, is_about_certificates};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, NoProxy, redirect};
use url::{Position, Url};

use crate::key::{Key, KeySource};
use crate::secrets::Secrets;
use crate::{Auth, Failure, Trouble, Wire};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Hidden reasoning, or a long prompt on a local CPU, is silent for minutes.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_QUOTED_CHARS: usize = 500;
/// A shorter key is a placeholder for a local server, and masking it would garble every word.
pub(super) const SHORTEST_SECRET: usize = 4;

pub(crate) struct Endpoint {
    pub wire: Wire,
    pub base_url: Url,
    /// The variable or config key that gives `base_url`, for hints.
    pub url_setting: String,
    pub key: KeySource,
    pub key_setting: String,
    pub auth: Auth,
    pub extra_headers: HeaderMap,
    pub proxy: Option<Proxy>,
    pub secrets: Secrets,
}

pub(crate) struct Proxy {
    pub variable: &'static str,
    pub url: Url,
    /// The value of `NO_PROXY`.
    pub exempt: String,
}

impl Endpoint {
    pub(super) fn client(&self, trust: Arc<Trust>) -> Result<Client> {
        let broken = |error: reqwest::Error| Error::internal(self.quote(&root_cause(&error)));
        let mut builder = Client::builder()
            .user_agent(concat!("lockwork/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(
                trust.client_config(&["h2", "http/1.1"]).map_err(Error::internal)?,
            )
            // The key would go along to wherever a redirect points.
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(IDLE_TIMEOUT)
            .no_proxy();
        if let Some(Proxy { url, exempt, .. }) = &self.proxy {
            let proxy = reqwest::Proxy::all(url.clone()).map_err(broken)?;
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(exempt)));
        }
        builder.build().map_err(broken)
    }

    pub(super) fn call_url(&self) -> Url {
        self.url(match self.wire {
            Wire::Messages => "messages",
            Wire::Responses => "responses",
            Wire::Chat => "chat/completions",
        })
    }

    pub(super) fn models_url(&self) -> Url {
        self.url("models")
    }

    fn url(&self, route: &str) -> Url {
        let (mut url, base) = (self.base_url.clone(), self.base_url.path().trim_end_matches('/'));
        url.set_path(&match self.wire {
            Wire::Messages => format!("{}/v1/{route}", base.trim_end_matches("/v1")),
            Wire::Responses | Wire::Chat => format!("{base}/{route}"),
        });
        url
    }

    pub(super) fn headers(&self, key: Option<&Key>) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        if self.wire == Wire::Messages {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        headers.extend(self.extra_headers.clone());
        if let Some(key) = key {
            let (name, scheme) = match (self.auth, self.wire) {
                (Auth::Wire, Wire::Messages) => (HeaderName::from_static("x-api-key"), ""),
                (Auth::Bearer, _) | (_, Wire::Responses | Wire::Chat) => (AUTHORIZATION, "Bearer "),
            };
            let value = HeaderValue::try_from(format!("{scheme}{}", key.expose()));
            let mut value = value.map_err(Error::internal)?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }

    /// The only part of the URL that errors show: the rest may hold a credential.
    pub(super) fn host(&self) -> &str {
        &self.base_url[Position::BeforeHost..Position::AfterPort]
    }

    /// Someone else's words, made fit for an error. Masked first, so that no cut splits a secret.
    pub(super) fn quote(&self, words: &str) -> String {
        let mut masked = words.to_owned();
        self.secrets.mask(&mut masked, SHORTEST_SECRET);
        inert_line(&shortened(masked.trim(), MAX_QUOTED_CHARS)).into_owned()
    }

    pub(super) fn cut(&self, cause: &str) -> Failure {
        let error = Error::new(
            Code::ModelUnavailable,
            format!("the reply from {} was cut off: {}", self.host(), self.quote(cause)),
            "check your connection and the provider's status, then try again",
        );
        Failure::Passing { trouble: Trouble::Cut, wait: None, error }
    }

    pub(super) fn unreachable(&self, error: reqwest::Error) -> Failure {
        let error = error.without_url();
        if !error.is_connect() {
            return self.cut(&root_cause(&error));
        }
        let (host, cause) = (self.host(), self.quote(&root_cause(&error)));
        let unavailable = |message, hint| Error::new(Code::ModelUnavailable, message, hint);
        if causes(&error).any(is_about_certificates) {
            return Failure::Fatal(unavailable(
                format!("could not verify the certificate of {host}: {cause}"),
                format!("if {host} uses a private CA, set SSL_CERT_FILE to that CA's PEM file"),
            ));
        }
        let message = format!("could not reach {host}: {cause}");
        let url_setting = &self.url_setting;
        let hint = match &self.proxy {
            // The tunnel's error type is private, so its words are all there is to go by.
            Some(Proxy { variable, .. }) if cause.contains("proxy authorization required") => {
                let hint = format!("check the user name and password in {variable}");
                return Failure::Fatal(unavailable(message, hint));
            }
            Some(Proxy { variable, .. }) => {
                format!("check {url_setting}, {variable} and NO_PROXY")
            }
            None => format!("check your connection, and {url_setting} if you set it"),
        };
        Failure::Passing { trouble: Trouble::Down, wait: None, error: unavailable(message, hint) }
    }
}

fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<std::io::Error>() {
        // Its `source` skips the error that it wraps.
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

pub(super) fn root_cause(error: &(dyn StdError + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
