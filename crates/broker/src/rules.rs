//! What the user has allowed.

use std::fmt::{self, Display};
use std::net::Ipv6Addr;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::target::{HTTPS_PORT, Host, Target, split_port};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    pub mode: Mode,
    /// These alone open a private address, and only by naming its host exactly.
    pub operator: Vec<HostRule>,
    pub repository: Vec<HostRule>,
    /// The operator's too, beside those in the mirror settings. They may be private, and are only read.
    pub registries: Vec<HostRule>,
    pub set_up: SetUp,
}

/// Set-up, on the base branch, decides which hosts an agent can read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SetUp {
    /// It may reach any public host, and read the registries in the operator's settings.
    Running,
    Reached(Vec<HostRule>),
}

impl Default for SetUp {
    fn default() -> Self {
        Self::Reached(Vec::new())
    }
}

impl Rules {
    /// Whether nothing at all can be reached.
    pub fn is_closed(&self) -> bool {
        match self.mode {
            Mode::None => true,
            Mode::Open => false,
            Mode::Restricted => self.allowed().next().is_none() && self.set_up == SetUp::default(),
        }
    }

    /// The rules that allow uploads too.
    pub fn allowed(&self) -> impl Iterator<Item = &HostRule> {
        self.operator.iter().chain(&self.repository)
    }

    /// The hosts that set-up reached and no rule allows.
    pub fn read_only(&self) -> impl Iterator<Item = &HostRule> {
        let reached = match &self.set_up {
            SetUp::Running => &[][..],
            SetUp::Reached(hosts) => hosts,
        };
        reached.iter().filter(|host| !self.allowed().any(|rule| rule.includes(host)))
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Mode {
    /// The hosts that a rule allows.
    #[default]
    Restricted,
    /// Every public host too.
    Open,
    /// Nothing, whatever the rules say.
    None,
}

impl<'de> Deserialize<'de> for Mode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(|_| de::Error::unknown_variant(&text, &["restricted", "open", "none"]))
    }
}

/// `example.com`, `*.example.com` or an address, on one port or else on 80 and 443.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostRule {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    Exactly(Host),
    Beneath(String),
}

impl HostRule {
    pub(crate) fn exactly(target: &Target) -> Self {
        Self { hosts: Hosts::Exactly(target.host.clone()), port: Some(target.port) }
    }

    pub(crate) fn covers(&self, target: &Target) -> bool {
        let covers_host = match (&self.hosts, &target.host) {
            (Hosts::Exactly(host), asked) => host == asked,
            (Hosts::Beneath(parent), Host::Name(name)) => {
                name.strip_suffix(parent).is_some_and(|front| front.ends_with('.'))
            }
            (Hosts::Beneath(_), Host::Address(_)) => false,
        };
        covers_host && self.port.map_or(target.has_web_port(), |port| port == target.port)
    }

    /// The host and port, if it names just one of each.
    pub(crate) fn only_target(&self) -> Option<Target> {
        let Hosts::Exactly(host) = &self.hosts else { return None };
        Some(Target { host: host.clone(), port: self.port? })
    }

    fn includes(&self, other: &Self) -> bool {
        let Hosts::Exactly(host) = &other.hosts else { return false };
        self.covers(&Target { host: host.clone(), port: other.port.unwrap_or(HTTPS_PORT) })
    }

    pub(crate) fn names(&self, target: &Target) -> bool {
        matches!(self.hosts, Hosts::Exactly(_)) && self.covers(target)
    }
}

/// It does not repeat the text, since a pasted URL may hold a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidHostRule {
    #[error("expected a host such as example.com, *.example.com or example.com:8443")]
    Host,
    #[error("the port must be a number from 1 to 65535")]
    Port,
    #[error("`*` stands only before a name, as in *.example.com; the mode `open` allows any host")]
    Wildcard,
}

impl FromStr for HostRule {
    type Err = InvalidHostRule;

    fn from_str(text: &str) -> Result<Self, InvalidHostRule> {
        let authority = authority_in(text.trim());
        if let Ok(address) = authority.parse::<Ipv6Addr>() {
            return Ok(Self {
                hosts: Hosts::Exactly(Host::Address(address.to_canonical())),
                port: None,
            });
        }
        let (host, port) = split_port(authority).ok_or(InvalidHostRule::Port)?;
        let hosts = match host.strip_prefix("*.").map(Host::parse) {
            Some(Some(Host::Name(parent))) => Hosts::Beneath(parent),
            _ if host.contains('*') => return Err(InvalidHostRule::Wildcard),
            _ => Hosts::Exactly(Host::parse(host).ok_or(InvalidHostRule::Host)?),
        };
        Ok(Self { hosts, port })
    }
}

/// Only a URL loses its path: `10.0.0.0/8` must not quietly become one address.
fn authority_in(text: &str) -> &str {
    let Some((_scheme, rest)) = text.split_once("://") else { return text.trim_end_matches('/') };
    let authority = rest.split(['/', '\\', '?', '#']).next().unwrap_or(rest);
    authority.rsplit_once('@').map_or(authority, |(_user, host)| host)
}

impl Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            Hosts::Exactly(host) => write!(f, "{host}")?,
            Hosts::Beneath(parent) => write!(f, "*.{parent}")?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl Serialize for HostRule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for HostRule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_has_one_spelling() {
        for (text, rule) in [
            (" Example.COM. ", "example.com"),
            ("example.com/", "example.com"),
            ("HTTPS://me:secret@Example.com/a/b?c=d@e", "example.com"),
            ("http://example.com:8080/", "example.com:8080"),
            ("*.Example.com.:8443", "*.example.com:8443"),
            ("bücher.example", "xn--bcher-kva.example"),
            ("0x7f.1:3000", "127.0.0.1:3000"),
            ("::1", "[::1]"),
            ("[0::1]:3000", "[::1]:3000"),
            ("[::ffff:10.0.0.1]", "10.0.0.1"),
        ] {
            assert_eq!(text.parse::<HostRule>().unwrap().to_string(), rule);
            assert_eq!(rule.parse::<HostRule>(), text.parse());
        }
    }

    #[test]
    fn what_is_no_rule_is_told_why() {
        for (texts, error) in [
            (&["", "a b", "a..b", "a,b", "$(id)", "-a", "10.0.0.0/8"][..], InvalidHostRule::Host),
            (&["a:", "a:0", "a:65536", "a:http"], InvalidHostRule::Port),
            (&["*", "*.", "*example.com", "a.*.com", "*.10.0.0.1"], InvalidHostRule::Wildcard),
        ] {
            for text in texts {
                assert_eq!(text.parse::<HostRule>(), Err(error), "{text}");
            }
        }
    }

    #[test]
    fn a_mode_is_read_in_any_case_and_written_in_lower_case() {
        assert_eq!(serde_json::from_str::<Mode>(r#""Open""#).unwrap(), Mode::Open);
        assert_eq!(serde_json::to_string(&Mode::None).unwrap(), r#""none""#);
        let error = serde_json::from_str::<Mode>(r#""off""#).unwrap_err().to_string();
        assert!(error.contains("`restricted`, `open`, `none`"), "{error}");
    }
}
