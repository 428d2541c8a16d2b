//! One run's way out: what its sandboxes are told, and what all their connections share.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::authority::Authority;
use crate::decision::{self, Admitted};
use crate::denial::{Denial, Denials};
use crate::proxy::Proxy;
use crate::read::Reads;
use crate::reply::Refusal;
use crate::resolver::Resolver;
use crate::rules::{HostRule, Rules};
use crate::target::Target;
use crate::upstream::{Env, Upstream};
use crate::variables::{self, PORT};
use crate::{conversation, idle, tunnel};

const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(20);
/// Where only the proxy can resolve names, every connection may wait this long.
const LOOKUP_TIMEOUT_BEHIND_PROXY: Duration = Duration::from_secs(2);
const MAX_REACHED: usize = 200;

pub struct Egress {
    rules: Rules,
    resolver: Resolver,
    reached: Mutex<BTreeSet<String>>,
    authority: OnceLock<Result<Authority, rcgen::Error>>,
    pub(crate) upstream: Upstream,
    pub(crate) denials: Denials,
    pub(crate) reads: Reads,
}

/// A port of a sandbox's loopback whose connections come to the broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entrance(Option<Target>);

impl Entrance {
    pub const PROXY: Self = Self(None);

    pub fn port(&self) -> u16 {
        self.0.as_ref().map_or(PORT, |target| target.port)
    }
}

impl Egress {
    /// `on_denial` hears of each denial, up to a bound.
    pub fn new(
        rules: Rules,
        upstream: Upstream,
        on_denial: impl Fn(Denial) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            rules,
            resolver: Resolver::new(),
            reached: Mutex::default(),
            authority: OnceLock::new(),
            upstream,
            denials: Denials::new(on_denial),
            reads: Reads::default(),
        })
    }

    /// For the environment of every command.
    pub fn variables(&self) -> Env {
        let mut all = variables::for_proxy();
        if !self.rules.is_closed() {
            all.extend(variables::for_trust());
            all.extend(self.upstream.settings().variables.clone());
        }
        all
    }

    /// The files that a sandbox needs, unless it can reach nothing.
    pub fn files(&self) -> io::Result<Option<Files<'_>>> {
        if self.rules.is_closed() {
            return Ok(None);
        }
        let roots = self.upstream.roots().iter().chain([self.authority()?.certificate()]);
        Ok(Some(Files {
            ca_bundle: roots.map(pem).collect(),
            in_home: &self.upstream.settings().home_files,
        }))
    }

    /// The ports of the host's loopback that the operator names. Commands take `localhost` for
    /// their own and send it to no proxy, so each needs the same port inside.
    pub fn loopback_entrances(&self) -> Vec<Entrance> {
        if self.rules.is_closed() {
            return Vec::new();
        }
        let allowed = self.rules.operator.iter().filter_map(HostRule::only_target);
        let named = allowed.chain(self.upstream.registries().targets().cloned());
        let mut ports = BTreeSet::from([PORT]);
        let own = named.filter(|it| it.host.is_localhost() && ports.insert(it.port));
        own.map(|target| Entrance(Some(target))).collect()
    }

    /// The hosts that took a connection, sorted and spelled as rules.
    pub fn reached(&self) -> Vec<String> {
        self.reached_so_far().iter().cloned().collect()
    }

    /// Serves a connection to its end. Dropping the future closes all that it opened.
    pub async fn serve(
        &self,
        entrance: &Entrance,
        connection: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) {
        let (client, quiet) = idle::watch(connection, IDLE_TIMEOUT);
        let work = async {
            let tunnel = match &entrance.0 {
                None => conversation::as_proxy(self, Box::new(client)).await?,
                Some(target) => tunnel::Tunnel::from_loopback(self, target, Box::new(client)).await,
            };
            // A broken connection concerns only its two ends, which both see it close.
            tunnel.carry(self).await.ok()
        };
        tokio::select! {
            _ = work => {}
            () = quiet => {}
        }
    }

    /// The rules speak first, even if the host's proxy is unusable.
    pub(crate) async fn admit(
        &self,
        target: &Target,
        proxy: io::Result<Option<Proxy>>,
    ) -> Result<(Admitted, Option<Proxy>), Refusal> {
        let limit = if let Ok(None) = proxy { LOOKUP_TIMEOUT } else { LOOKUP_TIMEOUT_BEHIND_PROXY };
        let resolve = move |name| self.resolver.resolve(name, limit);
        let admitted = decision::admit(&self.rules, self.upstream.registries(), target, resolve)
            .await
            .map_err(|reason| Refusal::Denied(target.clone(), reason))?;
        Ok((admitted, proxy.map_err(|cause| Refusal::unreachable(target, cause))?))
    }

    pub(crate) fn note_reached(&self, target: &Target) {
        let mut reached = self.reached_so_far();
        if reached.len() < MAX_REACHED {
            reached.insert(target.to_string());
        }
    }

    pub(crate) fn authority(&self) -> io::Result<&Authority> {
        let authority = self.authority.get_or_init(Authority::new).as_ref();
        authority.map_err(|error| io::Error::other(error.to_string()))
    }

    fn reached_so_far(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.reached.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Files<'a> {
    /// For [`CA_BUNDLE`](crate::CA_BUNDLE): the host's authorities, and this run's.
    pub ca_bundle: String,
    /// The host's mirror settings, by path in the sandbox's home.
    pub in_home: &'a BTreeMap<&'static str, String>,
}

fn pem(certificate: &CertificateDer) -> String {
    const BYTES_A_LINE: usize = 48;
    let lines = certificate.chunks(BYTES_A_LINE).map(|line| BASE64_STANDARD.encode(line) + "\n");
    format!("-----BEGIN CERTIFICATE-----\n{}-----END CERTIFICATE-----\n", String::from_iter(lines))
}
