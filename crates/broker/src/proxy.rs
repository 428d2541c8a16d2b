//! The host's own proxy.

use std::io;

use hyper::Uri;
use hyper::header::HeaderValue;
use hyper::http::uri::Scheme;
use hyper_util::client::proxy::matcher::Matcher;

use crate::target::{HTTP_PORT, Target};
use crate::upstream::Env;

/// The proxies that the host's environment names, and the hosts that `NO_PROXY` exempts.
pub struct Proxies {
    http: Option<Setting>,
    https: Option<Setting>,
}

struct Setting {
    variable: &'static str,
    /// `None` if the value is no URL.
    matcher: Option<Matcher>,
}

pub struct Proxy {
    pub variable: &'static str,
    pub address: Target,
    pub authorization: Option<HeaderValue>,
}

impl Proxies {
    pub fn from_env(env: &Env) -> Self {
        let first_set = |names: &[&'static str]| {
            names.iter().find_map(|&name| {
                Some((name, env.get(name).map(|it| it.trim()).filter(|it| !it.is_empty())?))
            })
        };
        let exempt = first_set(&["NO_PROXY", "no_proxy"]).map_or("", |(_, hosts)| hosts);
        let setting = |upper, lower| {
            let (variable, url) = first_set(&[upper, lower, "ALL_PROXY", "all_proxy"])?;
            let matcher = Matcher::builder().all(url).no(exempt).build_strict();
            // The matcher's `*` covers names only.
            (exempt != "*").then(|| Setting { variable, matcher: matcher.ok() })
        };
        Self {
            http: setting("HTTP_PROXY", "http_proxy"),
            https: setting("HTTPS_PROXY", "https_proxy"),
        }
    }

    pub fn for_request(&self, target: &Target) -> io::Result<Option<Proxy>> {
        self.http.as_ref().map_or(Ok(None), |setting| setting.proxy_for(target))
    }

    pub fn for_tunnel(&self, target: &Target) -> io::Result<Option<Proxy>> {
        self.https.as_ref().map_or(Ok(None), |setting| setting.proxy_for(target))
    }
}

impl Setting {
    /// A proxy that cannot be used is an error, never a reason to go around it.
    fn proxy_for(&self, target: &Target) -> io::Result<Option<Proxy>> {
        let variable = self.variable;
        let unusable = || io::Error::other(format!("the user's {variable} is not an http:// URL"));
        let uri = Uri::try_from(format!("http://{target}/")).map_err(io::Error::other)?;
        let Some(proxy) = self.matcher.as_ref().ok_or_else(unusable)?.intercept(&uri) else {
            return Ok(None);
        };
        let address = (proxy.uri().authority())
            .filter(|_| proxy.uri().scheme() == Some(&Scheme::HTTP))
            .and_then(|authority| Target::parse(authority.as_str(), HTTP_PORT))
            .ok_or_else(unusable)?;
        Ok(Some(Proxy { variable, address, authorization: proxy.basic_auth().cloned() }))
    }
}

impl Proxy {
    pub fn wrong_password(&self) -> io::Error {
        let variable = self.variable;
        io::Error::other(format!("the user's proxy wants another name or password in {variable}"))
    }
}
