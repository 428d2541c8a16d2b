//! Keeps web pages away from a server on loopback, which a browser on the same machine can reach.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use lockwork_core::{Code, Error, is_loopback};
use url::Url;

use crate::reply::Reply;

pub struct Guard {
    pub address: SocketAddr,
    pub public_url: Option<Url>,
}

impl Guard {
    /// On any port, since a tunnel may lead here from another.
    fn is_own_host(&self, url: &Url) -> bool {
        is_loopback(url)
            || self.public_url.as_ref().is_some_and(|public| public.host() == url.host())
    }

    fn admits(&self, request: &Request) -> bool {
        let text =
            |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let host = text(header::HOST).and_then(|host| Url::parse(&format!("http://{host}")).ok());
        let Some(host) = host.filter(|host| self.is_own_host(host)) else { return false };
        let is_own = |origin: &str| {
            [Some(&host), self.public_url.as_ref()]
                .into_iter()
                .flatten()
                .any(|own| own.origin().ascii_serialization() == origin)
        };
        text(header::ORIGIN).is_none_or(is_own)
    }
}

pub async fn check(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Reply<Response> {
    if guard.address.ip().to_canonical().is_loopback() && !guard.admits(&request) {
        let hint = "behind a proxy, set LOCKWORK_PUBLIC_URL to the address that people use";
        return Err(Error::new(
            Code::Forbidden,
            "the request's Host or Origin is not this server",
            hint,
        )
        .into());
    }
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}
