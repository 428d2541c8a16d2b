//! Hosts and ports, each in its one spelling.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::Url;

pub const HTTP_PORT: u16 = 80;
pub const HTTPS_PORT: u16 = 443;
const MAX_NAME_BYTES: usize = 253;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    /// Lower-case letters, digits, `-` and `_` between dots, so it is safe to print and to paste.
    Name(String),
    Address(IpAddr),
}

impl Host {
    /// Reads a host as a browser does, so that `0x7f.1` is an address here as it is to a resolver.
    pub fn parse(text: &str) -> Option<Self> {
        match url::Host::parse(text).ok()? {
            url::Host::Ipv4(address) => Some(Self::Address(address.into())),
            url::Host::Ipv6(address) => Some(Self::Address(address.to_canonical())),
            url::Host::Domain(name) => {
                let name = name.strip_suffix('.').unwrap_or(&name);
                let valid = name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label);
                valid.then(|| Self::Name(name.to_owned()))
            }
        }
    }

    /// Whether commands take it for the sandbox's own, and so send it to no proxy.
    pub fn is_localhost(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost",
            Self::Address(it) => *it == Ipv4Addr::LOCALHOST || *it == Ipv6Addr::LOCALHOST,
        }
    }

    /// With no brackets around an address.
    pub fn in_certificate(&self) -> String {
        match self {
            Self::Name(name) => name.clone(),
            Self::Address(address) => address.to_string(),
        }
    }
}

fn is_label(label: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    !label.is_empty() && !label.starts_with('-') && label.bytes().all(is_plain)
}

impl Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Address(IpAddr::V4(address)) => address.fmt(f),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// Splits `host` or `host:port`. It fails if the port is not one.
pub fn split_port(authority: &str) -> Option<(&str, Option<u16>)> {
    match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => {
            Some((host, Some(port.parse().ok().filter(|&port| port != 0)?)))
        }
        _ => Some((authority, None)),
    }
}

/// Where a sandbox asks to go.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

impl Target {
    pub fn parse(authority: &str, default_port: u16) -> Option<Self> {
        let (host, port) = split_port(authority)?;
        Some(Self { host: Host::parse(host)?, port: port.unwrap_or(default_port) })
    }

    pub fn has_web_port(&self) -> bool {
        matches!(self.port, HTTP_PORT | HTTPS_PORT)
    }

    pub fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

/// The shortest rule that allows it.
impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.has_web_port() { self.host.fmt(f) } else { self.authority().fmt(f) }
    }
}

/// The names by which a client may call the target of its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Names {
    Exact,
    /// It came to a loopback port, where `localhost` and its addresses are one.
    AnyLocalhost,
}

impl Names {
    pub fn agree(self, named: &Target, target: &Target) -> bool {
        let is_alias = self == Self::AnyLocalhost && named.host.is_localhost();
        named.port == target.port && (named.host == target.host || is_alias)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scheme {
    Http,
    Https,
}

/// A target, and how it is spoken to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub scheme: Scheme,
    pub target: Target,
}

impl Site {
    pub fn of(url: &Url) -> Option<Self> {
        let scheme = match url.scheme() {
            "http" => Scheme::Http,
            "https" => Scheme::Https,
            _ => return None,
        };
        let (host, port) = (Host::parse(url.host_str()?)?, url.port_or_known_default()?);
        Some(Self { scheme, target: Target { host, port } })
    }

    /// As it stands in a URL and its `Host` header.
    pub fn authority(&self) -> String {
        match (self.scheme, self.target.port) {
            (Scheme::Http, HTTP_PORT) | (Scheme::Https, HTTPS_PORT) => self.target.host.to_string(),
            _ => self.target.authority(),
        }
    }
}
