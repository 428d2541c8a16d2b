//! A request that the host makes itself, to a URL that a user chose. It takes a sandbox's way out.

use std::io;
use std::time::Duration;

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Bytes;
use hyper::{Method, Request, Response, StatusCode};
use tokio::time::timeout;
use url::{Position, Url};

use crate::address::Zone;
use crate::conversation::connect;
use crate::decision::UNCHECKED;
use crate::denial::Reason;
use crate::reply::Refusal;
use crate::rules::{HostRule, Mode, Rules};
use crate::target::{Host, Scheme, Site};
use crate::{Egress, Upstream};

/// From the lookup to the answer's head.
const TIMEOUT: Duration = Duration::from_secs(10);

pub type AnswerBody = UnsyncBoxBody<Bytes, io::Error>;

/// Where a request may go. Neither opens a link-local or a metadata address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clearance {
    /// Over HTTPS.
    Public,
    /// The operator has named its host.
    Private,
}

/// None repeats the URL, whose query may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PostError {
    #[error("its host is not valid")]
    Host,
    #[error("it is not HTTPS")]
    PlainHttp,
    #[error("it leads to a loopback or private address")]
    PrivateAddress,
    #[error("it leads to a link-local, metadata or special address")]
    GuardedAddress,
    #[error("only the proxy can resolve its name, so its address cannot be checked")]
    Unchecked,
    #[error("it did not answer within {} seconds", TIMEOUT.as_secs())]
    TimedOut,
    #[error("it could not be reached: {0}")]
    Unreachable(String),
}

impl Clearance {
    /// What can be told without a lookup.
    pub fn check(self, url: &Url) -> Result<(), PostError> {
        self.rules_for(url).map(drop)
    }

    fn rules_for(self, url: &Url) -> Result<(Site, Rules), PostError> {
        let site = Site::of(url).filter(|site| site.target.port != 0).ok_or(PostError::Host)?;
        let zone = match &site.target.host {
            Host::Address(address) => Zone::of(*address),
            name if name.is_localhost() => Zone::Private,
            Host::Name(_) => Zone::Public,
        };
        let operator = match (self, zone) {
            // A rule that spelled this address out would open it.
            (_, Zone::Guarded) => return Err(PostError::GuardedAddress),
            (Self::Private, _) => vec![HostRule::exactly(&site.target)],
            (Self::Public, Zone::Private) => return Err(PostError::PrivateAddress),
            (Self::Public, _) if site.scheme == Scheme::Http => return Err(PostError::PlainHttp),
            (Self::Public, Zone::Public) => Vec::new(),
        };
        Ok((site, Rules { mode: Mode::Open, operator, ..Rules::default() }))
    }
}

impl Upstream {
    /// Gives the answer's status. Its body is never read, and no redirect is followed.
    pub async fn post(
        &self,
        url: &Url,
        clearance: Clearance,
        headers: &[(&str, &str)],
        body: Vec<u8>,
    ) -> Result<StatusCode, PostError> {
        let request = Request::builder().method(Method::POST);
        let request = headers.iter().fold(request, |it, &(name, value)| it.header(name, value));
        let exchange = self.send(url, clearance, request.body(body).map_err(unreachable)?);
        Ok(timeout(TIMEOUT, exchange).await.map_err(|_| PostError::TimedOut)??.status())
    }

    /// Sends `request` to `url`, over a connection of its own. No redirect is followed, and the
    /// caller bounds the time and the answer's size.
    pub async fn send(
        &self,
        url: &Url,
        clearance: Clearance,
        request: Request<Vec<u8>>,
    ) -> Result<Response<AnswerBody>, PostError> {
        let (site, rules) = clearance.rules_for(url)?;
        let mut request = request.map(|body| Either::Right(Full::from(body)));
        let target = &url[Position::BeforePath..Position::AfterQuery];
        *request.uri_mut() = target.parse().map_err(unreachable)?;
        let mut origin = connect(&Egress::new(rules, self.clone(), drop), &site).await?;
        let answer = origin.send(request).await.map_err(unreachable)?;
        let keep_open = move |frame| {
            let _held_by_the_body = &origin;
            frame
        };
        Ok(answer.map(|body| body.map_frame(keep_open).boxed_unsync()))
    }
}

fn unreachable(cause: impl ToString) -> PostError {
    PostError::Unreachable(cause.to_string())
}

impl From<Refusal> for PostError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Denied(_, Reason::PrivateAddress) => Self::PrivateAddress,
            Refusal::Denied(_, Reason::GuardedAddress) => Self::GuardedAddress,
            Refusal::Denied(_, reason) => unreachable(reason),
            Refusal::Unreachable(_, cause) if cause == UNCHECKED => Self::Unchecked,
            Refusal::Unreachable(_, cause) => Self::Unreachable(cause),
            Refusal::Malformed(why) => unreachable(why),
        }
    }
}

/// The resolver is a stand-in and nothing is dialled, so no packet leaves.
#[cfg(test)]
mod tests {
    use super::Clearance::{Private, Public};
    use super::PostError::{GuardedAddress, PlainHttp, PrivateAddress, Unchecked};
    use super::*;
    use crate::decision::admit;
    use crate::registry::Registries;

    const PUBLIC: &str = "93.184.216.34";

    /// Any name resolves to `answers`. Without any, only a proxy could resolve it.
    async fn decide(clearance: Clearance, url: &str, answers: &[&str]) -> Result<(), PostError> {
        let url = url.parse().unwrap();
        let (site, rules) = clearance.rules_for(&url)?;
        // That the operator installs from a host is no leave to post to it.
        let mut registries = Registries::default();
        registries.add(&url, None);
        let answers = Vec::from_iter(answers.iter().map(|answer| answer.parse().unwrap()));
        let resolve = |_| async {
            if answers.is_empty() { Err(io::Error::other("unknown")) } else { Ok(answers) }
        };
        let admitted = admit(&rules, &registries, &site.target, resolve).await;
        let admitted = admitted.map_err(|reason| Refusal::Denied(site.target.clone(), reason))?;
        admitted.for_proxy().map_err(|cause| Refusal::unreachable(&site.target, cause))?;
        Ok(())
    }

    #[tokio::test]
    async fn an_address_is_judged_alike_in_the_url_and_behind_a_name() {
        for (addresses, public, private) in [
            ("93.184.216.34 2606:2800::1", Ok(()), Ok(())),
            ("127.0.0.1 10.0.0.1 ::1 fd12::1 ::ffff:192.168.0.1", Err(PrivateAddress), Ok(())),
            (
                "169.254.169.254 100.100.100.200 0.0.0.0 fe80::1 fd00:ec2::254 64:ff9b::a9fe:a9fe",
                Err(GuardedAddress),
                Err(GuardedAddress),
            ),
        ] {
            for address in addresses.split(' ') {
                let host = if address.contains(':') { &format!("[{address}]") } else { address };
                for url in [&format!("https://{host}/"), "https://a.test:8443/"] {
                    let answers = [PUBLIC, address];
                    assert_eq!(decide(Public, url, &answers).await, public, "{url} {address}");
                    assert_eq!(decide(Private, url, &answers).await, private, "{url} {address}");
                }
            }
        }
    }

    #[tokio::test]
    async fn plain_http_and_an_unchecked_name_take_the_operators_word() {
        for (url, answers, refusal) in [
            ("http://a.test/", &[PUBLIC][..], PlainHttp),
            ("https://a.test/", &[], Unchecked),
            ("https://ci.internal/", &[], PrivateAddress),
            ("https://localhost/", &[PUBLIC], PrivateAddress),
        ] {
            assert_eq!(decide(Public, url, answers).await, Err(refusal));
            assert_eq!(decide(Private, url, answers).await, Ok(()));
        }
    }
}
