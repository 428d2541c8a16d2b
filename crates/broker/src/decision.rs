//! Whether a sandbox may go somewhere. Nothing here sends a packet but the given resolver.

use std::io;
use std::net::{IpAddr, UdpSocket};

use crate::address::Zone;
use crate::denial::Reason;
use crate::registry::Registries;
use crate::rules::{Mode, Rules, SetUp};
use crate::target::{Host, Target};

/// Endings of names that mean something different on each network.
const LOCAL_DOMAINS: [&str; 6] = ["localhost", "localdomain", "local", "internal", "lan", "arpa"];

pub const UNCHECKED: &str =
    "its address cannot be checked here; the user can name it in --allow-host";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Full,
    ReadOnly,
}

/// A target that the rules allow. Nothing else can be dialled.
#[derive(Debug)]
pub struct Admitted {
    target: Target,
    addresses: io::Result<Vec<IpAddr>>,
    access: Access,
    may_go_unchecked: bool,
}

impl Admitted {
    pub fn target(&self) -> &Target {
        &self.target
    }

    pub fn access(&self) -> Access {
        self.access
    }

    /// The host's proxy resolves names on a network of its own, so one whose addresses could not be
    /// checked here is passed on only at the operator's word, or for installs.
    pub fn for_proxy(&self) -> io::Result<&Target> {
        if self.addresses.is_ok() || self.may_go_unchecked {
            return Ok(&self.target);
        }
        Err(io::Error::other(UNCHECKED))
    }

    /// All were checked.
    pub fn into_addresses(self) -> io::Result<Vec<IpAddr>> {
        self.addresses
    }
}

pub async fn admit<Lookup: Future<Output = io::Result<Vec<IpAddr>>>>(
    rules: &Rules,
    registries: &Registries,
    target: &Target,
    resolve: impl FnOnce(String) -> Lookup,
) -> Result<Admitted, Reason> {
    // First, since a lookup alone carries data out, to whoever serves the name.
    let is_registry = registries.targets().any(|registry| registry == target)
        || rules.registries.iter().any(|rule| rule.covers(target));
    let reach = Reach::of(rules, target, is_registry)?;
    let addresses = match &target.host {
        Host::Address(address) => Ok(vec![*address]),
        Host::Name(name) => resolve(name.clone()).await,
    };
    let zone = match (&addresses, &target.host) {
        (Ok(addresses), _) => addresses.iter().copied().map(zone_of).max(),
        // The host's proxy may still resolve it, on a network of its own.
        (Err(_), Host::Name(name)) if is_local(name) => Some(Zone::Private),
        (Err(_), _) => None,
    };
    let is_covered = rules.operator.iter().any(|rule| rule.covers(target));
    let reads_as_registry = is_registry && reach.reading.is_some();
    let is_learned = reach.reading.is_some() && rules.set_up != SetUp::Running;
    let access = match zone {
        Some(zone) => reach.access_in(zone)?,
        // It may be private, where only the operator allows uploads.
        None if (reads_as_registry || is_learned) && !is_covered => Access::ReadOnly,
        None => reach.access_in(Zone::Public)?,
    };
    // Where only the proxy resolves public names, nothing could be installed otherwise.
    let is_for_installs = reach.reading.is_some() && target.has_web_port();
    let may_go_unchecked = is_covered || reads_as_registry || is_for_installs;
    Ok(Admitted { target: target.clone(), addresses, access, may_go_unchecked })
}

/// The furthest zones that the rules let a target lie in.
struct Reach {
    everything: Option<Zone>,
    reading: Option<Zone>,
}

impl Reach {
    fn of(rules: &Rules, target: &Target, is_registry: bool) -> Result<Self, Reason> {
        let is_set_up = rules.set_up == SetUp::Running;
        let everything = match rules.mode {
            Mode::None => return Err(Reason::NoNetwork),
            _ if rules.operator.iter().any(|rule| rule.names(target)) => Some(match target.host {
                Host::Address(_) => Zone::Guarded,
                Host::Name(_) => Zone::Private,
            }),
            Mode::Open => Some(Zone::Public),
            Mode::Restricted => {
                let is_allowed = rules.allowed().any(|rule| rule.covers(target));
                (is_allowed || is_set_up && !is_registry).then_some(Zone::Public)
            }
        };
        let is_readable = match &rules.set_up {
            SetUp::Running => true,
            SetUp::Reached(hosts) => hosts.iter().any(|host| host.covers(target)),
        };
        let reading = is_readable.then_some(if is_registry { Zone::Private } else { Zone::Public });
        everything.or(reading).map(|_| Self { everything, reading }).ok_or(Reason::NotListed)
    }

    fn access_in(&self, zone: Zone) -> Result<Access, Reason> {
        match zone {
            _ if self.everything >= Some(zone) => Ok(Access::Full),
            _ if self.reading >= Some(zone) => Ok(Access::ReadOnly),
            Zone::Guarded => Err(Reason::GuardedAddress),
            Zone::Public | Zone::Private => Err(Reason::PrivateAddress),
        }
    }
}

/// This machine's own public address leads to its services, from behind its firewall.
fn zone_of(address: IpAddr) -> Zone {
    // Binding sends nothing, and works only for an address of our own.
    let is_own = || UdpSocket::bind((address.to_canonical(), 0)).is_ok();
    match Zone::of(address) {
        Zone::Public if is_own() => Zone::Private,
        zone => zone,
    }
}

fn is_local(name: &str) -> bool {
    name.rsplit_once('.').is_none_or(|(_, last)| LOCAL_DOMAINS.contains(&last))
}

#[cfg(test)]
mod tests;
