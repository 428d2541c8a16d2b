//! From a request's bearer token to its caller.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use lockwork_core::{Code, Error, Result};
use lockwork_directory::Caller;

use crate::reply::{Failure, Reply};
use crate::telemetry::SignedIn;
use crate::{App, Operator};

const MAX_FAILURES: u32 = 30;
const WINDOW: Duration = Duration::from_secs(60);
/// Past this many, new addresses share one allowance.
const MAX_ADDRESSES: usize = 100_000;

/// Each of ours is longer, and a preset one must be unless the server is on loopback.
pub(crate) const UNGUESSABLE_CHARS: usize = 16;

pub struct Signed(pub Caller);

/// What a request signed in with, for an answer that lasts and must check it again.
#[derive(Clone)]
pub enum Credential {
    Operator,
    Token(String),
}

/// The wrong tokens that each address has sent lately.
#[derive(Default)]
pub(crate) struct SignIns(Mutex<Tally>);

#[derive(Default)]
struct Tally {
    began: Option<Instant>,
    failures: HashMap<Option<IpAddr>, u32>,
}

impl SignIns {
    fn tally(&self) -> MutexGuard<'_, Tally> {
        let mut tally = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if tally.began.is_none_or(|began| began.elapsed() > WINDOW) {
            (tally.began, tally.failures) = (Some(Instant::now()), HashMap::new());
        }
        tally
    }

    /// One address may be a proxy for many people, so a right token that nobody could have guessed
    /// always passes.
    fn judge(&self, peer: Option<IpAddr>, token: &str, outcome: Result<Caller>) -> Result<Caller> {
        let mut tally = self.tally();
        let peer = peer
            .filter(|_| tally.failures.len() < MAX_ADDRESSES || tally.failures.contains_key(&peer));
        let is_barred = tally.failures.get(&peer).is_some_and(|&count| count >= MAX_FAILURES);
        let is_wrong = outcome.as_ref().is_err_and(|error| error.code == Code::TokenInvalid);
        if is_barred && (is_wrong || token.len() < UNGUESSABLE_CHARS) {
            let message =
                format!("{MAX_FAILURES} wrong tokens came from this address within a minute");
            return Err(Error::new(
                Code::TooManySignIns,
                message,
                "wait a minute, and check the token",
            ));
        }
        if is_wrong {
            *tally.failures.entry(peer).or_default() += 1;
        }
        outcome
    }
}

impl Credential {
    pub async fn caller(&self, app: &App) -> Result<Caller> {
        match self {
            Self::Operator => app.engine.operator().await,
            Self::Token(token) => app.engine.authenticate(token).await,
        }
    }
}

impl FromRequestParts<App> for Credential {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Reply<Self> {
        if parts.extensions.get::<Operator>().is_some() {
            return Ok(Self::Operator);
        }
        let header = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        match header.and_then(|value| value.trim().split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
                Ok(Self::Token(token.trim().to_owned()))
            }
            _ => {
                let hint = "send `Authorization: Bearer <token>`, or set LOCKWORK_TOKEN";
                Err(Error::new(Code::Unauthorized, "the request has no token", hint).into())
            }
        }
    }
}

impl FromRequestParts<App> for Signed {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Reply<Self> {
        let credential = Credential::from_request_parts(parts, app).await?;
        let outcome = credential.caller(app).await;
        let Credential::Token(token) = credential else { return Ok(Self(outcome?)) };
        let peer =
            parts.extensions.get::<ConnectInfo<SocketAddr>>().map(|peer| network_of(peer.ip()));
        let caller = app.sign_ins.judge(peer, &token, outcome)?;
        if let Some(SignedIn(actor)) = parts.extensions.get() {
            actor.get_or_init(|| caller.actor());
        }
        Ok(Self(caller))
    }
}

/// One IPv6 host commonly has a whole /64.
fn network_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) if !address.is_loopback() => {
            Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into()
        }
        other => other,
    }
}
