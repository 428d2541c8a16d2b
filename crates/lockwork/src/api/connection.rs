//! The way to the server that LOCKWORK_URL names. The token goes to no other place.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use lockwork_core::{Code, Error, Result, is_loopback};
use lockwork_trust::{CaFile, Trust, is_about_certificates};
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Client, Response, StatusCode, redirect};
use serde::de::DeserializeOwned;
use url::Url;

use super::{Call, Failure, Success};
use crate::host::Host;
use crate::terminal;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A quiet event stream still speaks every 15 seconds.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// Room for the largest change.
const MAX_ANSWER_BYTES: usize = 2 << 30;
/// Masking a shorter token would garble every word.
const SHORTEST_MASKED: usize = 8;
const CHECK_THE_URL: &str = "check that LOCKWORK_URL is the address of a running Lockwork server";

pub struct Connection {
    client: Client,
    url: Url,
    token: Option<String>,
}

impl Connection {
    /// `None` without LOCKWORK_URL.
    pub fn of(host: &Host) -> Result<Option<Self>> {
        let Some(url) = host.variable("LOCKWORK_URL").map(server_url).transpose()? else {
            return Ok(None);
        };
        let token = host.variable("LOCKWORK_TOKEN").map(str::to_owned);
        if token.as_ref().is_some_and(|token| !token.bytes().all(|it| matches!(it, b' '..=b'~'))) {
            let message =
                "LOCKWORK_TOKEN holds a line break, or another character that no token has";
            return Err(Error::new(Code::TokenInvalid, message, "copy the token again"));
        }
        let ca_file = host
            .variable("SSL_CERT_FILE")
            .map(|path| CaFile { setting: "SSL_CERT_FILE".into(), path: path.into() });
        let tls = Arc::new(Trust::new(ca_file)).client_config(&["h2", "http/1.1"]);
        let mut builder = Client::builder()
            .user_agent(concat!("lockwork/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(tls.map_err(Error::internal)?)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(IDLE_TIMEOUT);
        // Otherwise the library takes the proxy from the usual variables.
        if is_loopback(&url) {
            builder = builder.no_proxy();
        } else if url.scheme() == "http" {
            terminal::note(
                "LOCKWORK_URL is plain http, so the network can read your token; use https",
            );
        }
        Ok(Some(Self { client: builder.build().map_err(Error::internal)?, url, token }))
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// What the answer has under `data`.
    pub async fn ask<T: DeserializeOwned>(&self, call: &Call) -> Result<T> {
        Ok(self.exchange(call).await?.data)
    }

    pub(super) async fn exchange<T: DeserializeOwned>(&self, call: &Call) -> Result<Success<T>> {
        let bytes = self.read(self.send(call, HeaderMap::new()).await?).await?;
        serde_json::from_slice(&bytes).map_err(|_| self.foreign())
    }

    /// A successful answer, with its body still to be read.
    pub async fn send(&self, call: &Call, headers: HeaderMap) -> Result<Response> {
        let mut request = self.client.request(call.method.clone(), call.url(&self.url)?);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let request =
            request.headers(headers).header(CONTENT_TYPE, "application/json").body(call.body());
        let response = request.send().await.map_err(|cause| self.unreachable(&cause))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        Err(match serde_json::from_slice(&self.read(response).await?) {
            Ok(Failure { error }) => self.masked(error),
            Err(_) => self.refused_by_another(status),
        })
    }

    async fn read(&self, mut response: Response) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|cause| self.unreachable(&cause))? {
            if bytes.len() + chunk.len() > MAX_ANSWER_BYTES {
                return Err(self.foreign());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    fn foreign(&self) -> Error {
        let message = format!("{} gave an answer that this version cannot read", self.url);
        Error::new(Code::InvalidConfig, message, format!("{CHECK_THE_URL}, of the same version"))
    }

    /// Its page is not quoted: it may repeat the request's headers.
    fn refused_by_another(&self, status: StatusCode) -> Error {
        let code =
            if status.is_server_error() { Code::ServerUnavailable } else { Code::InvalidConfig };
        let hint = match status.is_redirection() {
            true => "the token never follows a redirect; set LOCKWORK_URL to the final address",
            false => CHECK_THE_URL,
        };
        Error::new(code, format!("{} answered {status}, and not as Lockwork does", self.url), hint)
    }

    fn unreachable(&self, cause: &reqwest::Error) -> Error {
        let mut root: &(dyn StdError + 'static) = cause;
        // An I/O error's `source` passes over the error that it wraps.
        while let Some(next) = match root.downcast_ref().and_then(std::io::Error::get_ref) {
            Some(wrapped) => Some(wrapped as &(dyn StdError + 'static)),
            None => root.source(),
        } {
            root = next;
        }
        let hint = match is_about_certificates(root) {
            true => "if the server has a private CA, set SSL_CERT_FILE to that CA's certificate",
            false => CHECK_THE_URL,
        };
        self.masked(Error::new(
            Code::ServerUnavailable,
            format!("could not reach {}: {root}", self.url),
            hint,
        ))
    }

    fn masked(&self, mut error: Error) -> Error {
        if let Some(token) = self.token.as_ref().filter(|token| token.len() >= SHORTEST_MASKED) {
            error.texts_mut().into_iter().for_each(|text| *text = text.replace(token, "***"));
        }
        error
    }
}

/// The text is not repeated: it may be the token, in the wrong variable.
fn server_url(text: &str) -> Result<Url> {
    let invalid = |why| {
        let hint = "write it as https://lockwork.example.com, and put the token in LOCKWORK_TOKEN";
        Error::new(Code::InvalidConfig, format!("LOCKWORK_URL {why}"), hint)
    };
    let url = Url::parse(text.trim_end_matches('/').trim_end_matches("/api/v1")).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| invalid("is not an http or https URL"))?;
    match url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none() {
        true => Ok(url),
        false => Err(invalid("holds a credential, a query or a fragment")),
    }
}
