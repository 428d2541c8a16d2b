//! Why a request was denied, and how the run hears of it.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::target::Target;

const MAX_REPORTS: usize = 200;
/// So that one program's retries do not hide the next host.
const MAX_REPORTS_OF_A_HOST: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    /// As `--allow-host` would take it: with `:port`, unless that is 80 or 443.
    pub host: String,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error("the network mode is none")]
    NoNetwork,
    #[error("it is not an allowed host")]
    NotListed,
    #[error(
        "it is a loopback or private address, which --allow-host must name exactly, or for set-up the setting network.registries"
    )]
    PrivateAddress,
    #[error("it is a link-local, metadata or special address, which --allow-host must give as one")]
    GuardedAddress,
    #[error("it was named in the TLS handshake of a connection to {0}")]
    OtherTlsName(Target),
    #[error("its TLS handshake did not name it")]
    NoTlsName,
    #[error("it was named in a request to {0}")]
    OtherHost(Target),
    #[error("it is read-only, and this request is an upload")]
    Upload,
    #[error("this git fetch sends so much that it counts as an upload")]
    LargeFetch,
}

pub struct Denials {
    counts: Mutex<HashMap<String, usize>>,
    on_denial: Box<dyn Fn(Denial) + Send + Sync>,
}

impl Denials {
    pub fn new(on_denial: impl Fn(Denial) + Send + Sync + 'static) -> Self {
        Self { counts: Mutex::default(), on_denial: Box::new(on_denial) }
    }

    pub fn report(&self, target: &Target, reason: &Reason) {
        let host = target.to_string();
        if self.has_room_for(&host) {
            (self.on_denial)(Denial { host, reason: reason.to_string() });
        }
    }

    fn has_room_for(&self, host: &str) -> bool {
        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        let has_room = counts.values().sum::<usize>() < MAX_REPORTS
            && counts.get(host).is_none_or(|&count| count < MAX_REPORTS_OF_A_HOST);
        if has_room {
            *counts.entry(host.to_owned()).or_default() += 1;
        }
        has_room
    }
}
