//! The HTTP that both faces share: git, the way to the API, and stored logs.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};

use super::call::{Body, Call, Reply, token_in};
use super::ledger::{Access, Actor, Ledger};
use super::webhooks::Outbox;
use super::{Face, SeenCall, github};
use crate::Who;
use crate::forge::contract::{Contract, Request};
use crate::git_host::{is_for_a_push, is_for_git, serve_git};

pub struct Site {
    pub face: &'static dyn Face,
    pub contract: Contract,
    pub ledger: Mutex<Ledger>,
    pub outbox: Mutex<Outbox>,
}

impl Site {
    pub fn new(face: &'static dyn Face, ledger: Ledger) -> Self {
        let (contract, outbox) = (Contract::of(face.maker()), Mutex::new(Outbox::new()));
        Self { face, contract, ledger: Mutex::new(ledger), outbox }
    }

    /// Sends the webhooks for whatever `change` does.
    pub fn act<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let (mut ledger, mut outbox) = (self.ledger.lock().unwrap(), self.outbox.lock().unwrap());
        let outcome = change(&mut ledger);
        for (by, event) in std::mem::take(&mut ledger.events) {
            for (url, secret) in outbox.subscribers.clone() {
                for mut notice in self.face.notices(&ledger, by, &event) {
                    self.contract.webhook(&notice.name(), &mut notice.body);
                    outbox.send(url.clone(), self.face.sign(&notice, &secret, ledger.next_id()));
                }
            }
        }
        outcome
    }

    fn git(&self, uri: &Uri, headers: &HeaderMap, body: &[u8]) -> Response {
        let ledger = self.ledger.lock().unwrap();
        let Some(token) = ledger.token(token_in(headers).as_deref()) else {
            return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Basic realm=\"git\"")])
                .into_response();
        };
        let (access, path) = (token.of.access(), uri.path().to_lowercase());
        if !path.replace(".git/", "/").starts_with("/owner/shop/") {
            return (StatusCode::NOT_FOUND, "Repository not found.").into_response();
        }
        if is_for_a_push(uri) && (access < Access::Write || !token.may_write) {
            return (StatusCode::FORBIDDEN, "You may not push to this repository.").into_response();
        }
        let repo = ledger.repo.clone();
        drop(ledger);
        let response = serve_git(&repo, uri, headers, body);
        if is_for_a_push(uri) {
            self.act(|ledger| ledger.take_in_push(token.of));
        }
        response
    }

    fn api(&self, method: Method, uri: &Uri, headers: HeaderMap, body: &[u8]) -> Response {
        let path = uri.path().strip_prefix(self.face.root()).unwrap_or("/outside-the-api");
        // GitHub's links to further pages name the repository by its id.
        let path = path.replace(github::REPOSITORY_BY_ID, github::REPOSITORY);
        let call = Call::new(method, &path, uri, headers, body);
        let mut reply = self.act(|ledger| {
            if call.method != Method::GET {
                // One over ssh comes unannounced.
                ledger.take_in_push(Actor::Person(Who::Owner));
            }
            let reply = self.face.answer(ledger, &call);
            let (method, body) = (call.method.to_string(), call.body.clone());
            ledger.calls.push(SeenCall {
                method,
                path: uri.to_string(),
                body,
                status: reply.status,
            });
            reply
        });
        let Call { method, query, body, .. } = call;
        let json = if let Body::Json(json) = &mut reply.body { Some(json) } else { None };
        self.contract.exchange(
            Request { method: method.to_string(), path, query, body },
            reply.status,
            json,
        );
        reply.into_response()
    }
}

pub async fn answer(
    State(site): State<Arc<Site>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let answer = move || match is_for_git(&uri) {
        true => site.git(&uri, &headers, &body),
        false => site.api(method, &uri, headers, &body),
    };
    tokio::task::spawn_blocking(answer).await.unwrap()
}

pub async fn download_log(State(site): State<Arc<Site>>, uri: Uri, headers: HeaderMap) -> Response {
    let mut ledger = site.ledger.lock().unwrap();
    if token_in(&headers).is_some() {
        ledger.violations.push(format!("a token came along to the storage of logs, for {uri}"));
    }
    github::stored_log(&ledger, &uri).ok_or(StatusCode::NOT_FOUND).into_response()
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let mut response = match self.body {
            Body::None => ().into_response(),
            Body::Text(text) => text.into_response(),
            Body::Json(json) => {
                ([(CONTENT_TYPE, "application/json")], json.to_string()).into_response()
            }
        };
        *response.status_mut() = StatusCode::from_u16(self.status).unwrap();
        for (name, value) in self.headers {
            response.headers_mut().append(name, value.parse().unwrap());
        }
        response
    }
}

impl Ledger {
    /// For a call that the real forge may well serve.
    pub fn unserved(&mut self, call: &Call) -> Reply {
        self.violations.push(format!("the stand-in does not serve {} {}", call.method, call.path));
        Reply::empty(404)
    }
}
