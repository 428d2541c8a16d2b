//! Requests that only read: GET and HEAD with no body, and git's fetches.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, HeaderValue, RANGE,
};
use hyper::{HeaderMap, Method, Request, StatusCode, Uri};
use url::form_urlencoded;

use crate::denial::Reason;
use crate::forward::Outgoing;
use crate::registry::Credential;
use crate::reply::Reply;
use crate::target::Site;

/// Any other could be a credential of the sandbox's, or make the server take a GET for a PUT.
const PASSED_HEADERS: [&str; 12] = [
    "accept",
    "accept-encoding",
    "cache-control",
    "git-protocol",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "if-unmodified-since",
    "pragma",
    "range",
    "user-agent",
];

const FETCH: &str = "git-upload-pack";
const PUSH: &str = "git-receive-pack";
/// Enough to ask for 40,000 refs at once.
const MAX_FETCH_BYTES: usize = 2 << 20;
const MAX_REPOSITORIES: usize = 1000;

/// A request that changes nothing, made anew from the harmless parts of the sandbox's. Nothing
/// else goes to a read-only host, or is given a credential.
pub struct Read(Request<Bytes>);

/// Tells reads from uploads, for one run.
#[derive(Default)]
pub struct Reads {
    /// The paths that answered as git repositories. Elsewhere a POST may mean anything.
    repositories: Mutex<HashSet<(Site, String)>>,
}

impl Reads {
    pub fn is_read(&self, site: &Site, request: &Request<Incoming>) -> bool {
        let uri = request.uri();
        match *request.method() {
            Method::GET | Method::HEAD => {
                request.body().is_end_stream() && repository_asked_for(uri, PUSH).is_none()
            }
            Method::POST => uri.path().rsplit_once('/').is_some_and(|(repository, service)| {
                service == FETCH
                    && uri.query().is_none()
                    && self.repositories().contains(&(site.clone(), repository.to_owned()))
            }),
            _ => false,
        }
    }

    pub async fn accept(&self, site: &Site, request: Request<Incoming>) -> Result<Read, Reason> {
        if !self.is_read(site, &request) {
            return Err(Reason::Upload);
        }
        let (head, body) = request.into_parts();
        let body = Limited::new(body, MAX_FETCH_BYTES).collect().await;
        let mut read = Request::new(body.map_err(|_| Reason::LargeFetch)?.to_bytes());
        *read.headers_mut() = passed(&head.headers, &head.method);
        (*read.method_mut(), *read.uri_mut()) = (head.method, head.uri);
        Ok(Read(read))
    }

    pub fn learn(&self, site: &Site, Read(request): &Read, reply: &Reply) {
        let is_from_git = reply.status() == StatusCode::OK
            && reply.headers().get(CONTENT_TYPE).is_some_and(|kind| {
                kind.as_bytes().starts_with(b"application/x-git-upload-pack-advertisement")
            });
        if is_from_git && let Some(repository) = repository_asked_for(request.uri(), FETCH) {
            let mut repositories = self.repositories();
            // Every fetch starts by asking again.
            if repositories.len() >= MAX_REPOSITORIES {
                repositories.clear();
            }
            repositories.insert((site.clone(), repository.to_owned()));
        }
    }

    fn repositories(&self) -> MutexGuard<'_, HashSet<(Site, String)>> {
        self.repositories.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Read {
    pub fn to_request(&self, credential: Option<&Credential>) -> Outgoing {
        let mut request = self.0.clone().map(|body| Either::Right(Full::new(body)));
        if let Some(credential) = credential {
            let is_wheel = request.uri().path().ends_with(".whl");
            let headers = request.headers_mut();
            headers.insert(AUTHORIZATION, credential.authorization());
            // The reply is searched for the credential, so it must come plain and whole. Only a
            // wheel need not, since installers read its list of files from its end.
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            if !is_wheel {
                headers.remove(RANGE);
            }
        }
        request
    }
}

fn passed(given: &HeaderMap, method: &Method) -> HeaderMap {
    let passed = given.iter().filter(|(name, _)| PASSED_HEADERS.contains(&name.as_str()));
    let mut headers =
        HeaderMap::from_iter(passed.map(|(name, value)| (name.clone(), value.clone())));
    if method == Method::POST {
        let kind = HeaderValue::from_static("application/x-git-upload-pack-request");
        headers.insert(CONTENT_TYPE, kind);
        if let Some(encoding) = given.get(CONTENT_ENCODING).filter(|&it| it == "gzip") {
            headers.insert(CONTENT_ENCODING, encoding.clone());
        }
    }
    headers
}

/// The path of the repository, if this is the request with which git starts `service`.
fn repository_asked_for<'a>(uri: &'a Uri, service: &str) -> Option<&'a str> {
    let mut query = form_urlencoded::parse(uri.query()?.as_bytes());
    let is_asked = query.any(|(name, value)| name == "service" && value == service);
    uri.path().strip_suffix("/info/refs").filter(|_| is_asked)
}
