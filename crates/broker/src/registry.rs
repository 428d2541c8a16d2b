//! The registries that the operator's settings name, and where each one's credential may go.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::HeaderValue;
use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::target::{Site, Target};

/// A registry keeps its files beside an index with such a name, not beneath it.
const INDEX_FOLDERS: [&str; 3] = ["simple", "+simple", "index"];

#[derive(Debug, Default)]
pub struct Registries(Vec<Registry>);

#[derive(Debug)]
struct Registry {
    site: Site,
    /// With no final slash, so it is empty for a whole site.
    prefix: String,
    credential: Option<Credential>,
}

#[derive(Clone, Debug)]
pub struct Credential {
    authorization: HeaderValue,
    spellings: Vec<SecretString>,
}

impl Registries {
    /// A URL that is not HTTP names no registry.
    pub fn add(&mut self, index: &Url, credential: Option<Credential>) {
        let Some(site) = Site::of(index) else { return };
        let path = index.path().trim_end_matches('/');
        let prefix = match path.rsplit_once('/') {
            Some((parent, last)) if INDEX_FOLDERS.contains(&last) => parent,
            _ => path,
        };
        self.0.push(Registry { site, prefix: prefix.to_owned(), credential });
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.0.iter().map(|registry| &registry.site.target)
    }

    pub fn has_credential_for(&self, site: &Site) -> bool {
        self.with_credential().any(|(registry, _)| registry.site == *site)
    }

    /// That of the registry with the longest prefix, and of the first among equals.
    pub fn credential_for(&self, site: &Site, path: &str) -> Option<&Credential> {
        let holders = self.with_credential().filter(|(it, _)| it.site == *site && it.holds(path));
        holders.rev().max_by_key(|(it, _)| it.prefix.len()).map(|(_, credential)| credential)
    }

    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.with_credential().flat_map(|(_, credential)| credential.spellings())
    }

    fn with_credential(&self) -> impl DoubleEndedIterator<Item = (&Registry, &Credential)> {
        self.0.iter().filter_map(|registry| Some((registry, registry.credential.as_ref()?)))
    }
}

impl Registry {
    fn holds(&self, path: &str) -> bool {
        let rest = path.strip_prefix(&self.prefix);
        rest.is_some_and(|rest| (rest.is_empty() || rest.starts_with('/')) && !may_climb(rest))
    }
}

/// Servers differ in how often they decode a path, in whether `\` divides it, and in what they
/// drop from the end of a segment (`..;x`). This is true if any of them could see a `..`.
fn may_climb(path: &str) -> bool {
    let decode = |text: &str| percent_decode_str(text).decode_utf8().ok().map(String::from);
    // An escape that is left after two rounds hides something.
    let Some(path) = decode(path).and_then(|once| decode(&once)) else { return true };
    path.contains(|it: char| it == '%' || it.is_control())
        || path.split(['/', '\\']).any(|segment| segment.trim_start().starts_with(".."))
}

impl Credential {
    pub fn bearer(token: &str) -> Option<Self> {
        Self::new(&format!("Bearer {token}"), [token])
    }

    pub fn basic(user: &str, password: &str) -> Option<Self> {
        // With no password, the name is a token.
        let secret = if password.is_empty() { user } else { password };
        let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
        Self::new(&format!("Basic {login}"), [secret, &login, &BASE64_STANDARD.encode(secret)])
    }

    /// The whole value of the header, which may or may not start with a scheme.
    pub fn verbatim(value: &str) -> Option<Self> {
        Self::new(value, [value.rsplit(' ').next()?])
    }

    pub fn in_url(url: &Url) -> Option<Self> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        Self::basic(&decode(url.username()), &decode(url.password().unwrap_or_default()))
    }

    fn new<const N: usize>(authorization: &str, spellings: [&str; N]) -> Option<Self> {
        let mut authorization = HeaderValue::try_from(authorization).ok()?;
        authorization.set_sensitive(true);
        (!spellings.contains(&""))
            .then(|| Self { authorization, spellings: spellings.map(SecretString::from).into() })
    }

    pub fn authorization(&self) -> HeaderValue {
        self.authorization.clone()
    }

    /// The ways in which a server might repeat it.
    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        self.spellings.iter().map(ExposeSecret::expose_secret)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token_for(site: &str, path: &str) -> Option<String> {
        let mut registries = Registries::default();
        for (index, token) in [
            ("https://a.test/py/simple/", "python"),
            ("https://a.test/py/team", "team"),
            ("https://a.test/py/team/", "second"),
            ("http://b.test:8080/index/", "whole"),
        ] {
            registries.add(&index.parse().unwrap(), Credential::bearer(token));
        }
        let site = Site::of(&site.parse().unwrap()).unwrap();
        registries.credential_for(&site, path)?.spellings().next().map(str::to_owned)
    }

    #[test]
    fn a_credential_goes_to_its_own_scheme_port_and_folder() {
        for (site, path, token) in [
            ("https://a.test", "/py/simple/a/", Some("python")),
            ("https://a.test", "/py/files/a-1%2Bcpu.whl", Some("python")),
            ("https://a.test", "/py/team/@scope%2fa", Some("team")),
            ("https://a.test", "/py/teams", Some("python")),
            ("http://b.test:8080", "/crates/a", Some("whole")),
            ("https://a.test", "/python", None),
            ("https://a.test", "/", None),
            ("https://a.test:8443", "/py/", None),
            ("http://a.test:443", "/py/", None),
            ("https://b.test:8080", "/", None),
        ] {
            assert_eq!(token_for(site, path).as_deref(), token, "{site}{path}");
        }
    }

    #[test]
    fn no_spelling_of_a_parent_folder_takes_a_credential_along() {
        let climbs =
            r".. %2e%2E .%2e a%2f.. a\.. a%5c.. %252e%252e %25252e%25252e ..;a %c0%ae%c0%ae .%00.";
        for climb in climbs.split(' ') {
            assert_eq!(token_for("https://a.test", &format!("/py/{climb}/admin")), None, "{climb}");
        }
    }
}
