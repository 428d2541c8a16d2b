//! Which forge a git URL is on, and the token for it.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use lockwork_core::{Code, Error, Result};
use lockwork_trust::{CaFile, Trust};
use secrecy::{ExposeSecret, SecretString};
use tokio::process::Command;
use url::Url;

use crate::Forge;
use crate::api::Api;
use crate::gitea::Gitea;
use crate::github::GitHub;

const GH_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    GitHub,
    Gitea,
}

impl Kind {
    /// Its variables start so.
    fn prefix(self) -> &'static str {
        match self {
            Self::GitHub => "GITHUB",
            Self::Gitea => "GITEA",
        }
    }
}

/// The forges that the environment names. Nothing is checked until one is needed.
pub struct Accounts {
    env: BTreeMap<String, SecretString>,
    trust: Arc<Trust>,
}

/// A repository on a known forge.
#[derive(Clone, Debug)]
pub struct Place {
    kind: Kind,
    site: Url,
    owner: String,
    name: String,
}

impl Accounts {
    pub fn from_env(env: &BTreeMap<String, String>) -> Self {
        let is_ours = |name: &str| ["GITHUB_", "GITEA_"].iter().any(|it| name.starts_with(it));
        let set = env.iter().filter(|(name, value)| is_ours(name) && !value.trim().is_empty());
        let ca_file = env.get("SSL_CERT_FILE").filter(|path| !path.is_empty());
        let ca_file = ca_file.map(|it| CaFile { setting: "SSL_CERT_FILE".into(), path: it.into() });
        Self {
            env: set.map(|(name, value)| (name.clone(), value.trim().into())).collect(),
            trust: Arc::new(Trust::new(ca_file)),
        }
    }

    /// `remote` holds no credential.
    pub fn locate(&self, remote: &str) -> Result<Place> {
        let sites =
            [Kind::GitHub, Kind::Gitea].map(|kind| Ok(self.site(kind)?.map(|it| (kind, it))));
        let sites: Vec<_> = sites.into_iter().collect::<Result<_>>()?;
        let found =
            sites.into_iter().flatten().find_map(|(kind, site)| Place::on(kind, site, remote));
        found.ok_or_else(|| {
            Error::new(
                Code::ForgeNotConfigured,
                format!("{remote} is not a repository on a known forge"),
                "set GITEA_URL or GITHUB_URL to its site, with that site's token beside it, or deliver a branch",
            )
        })
    }

    /// That of this machine's user.
    pub async fn token(&self, place: &Place) -> Result<SecretString> {
        let variable = format!("{}_TOKEN", place.kind.prefix());
        let token = match self.env.get(&variable) {
            None if place.kind == Kind::GitHub => from_gh(&place.site).await,
            set => set.cloned(),
        };
        token.ok_or_else(|| {
            let or_gh = if place.kind == Kind::GitHub { ", or run `gh auth login`" } else { "" };
            let message = format!("there is no token for {}", place.site);
            Error::new(Code::ForgeNotConfigured, message, format!("set {variable}{or_gh}"))
        })
    }

    /// What the site's webhooks may be signed with, for any of its repositories.
    pub fn webhook_secret(&self, place: &Place) -> Option<&SecretString> {
        self.env.get(&format!("{}_WEBHOOK_SECRET", place.kind.prefix()))
    }

    pub fn connect(&self, place: &Place, token: SecretString) -> Result<Box<dyn Forge>> {
        let Place { kind, site, owner, name } = place;
        let mut root = site.clone();
        let version: &[&str] = match (kind, site.host_str().unwrap_or_default()) {
            (Kind::Gitea, _) => &["api", "v1"],
            (Kind::GitHub, host) if host == "github.com" || host.ends_with(".ghe.com") => {
                root.set_host(Some(&format!("api.{host}"))).map_err(Error::internal)?;
                &[]
            }
            (Kind::GitHub, _) => &["api", "v3"],
        };
        let api = Api::new(root, token, self.trust.clone())?.beneath(version);
        let github = GitHub { api: api.beneath(&["repos", owner, name]), owner: owner.clone() };
        Ok(match kind {
            Kind::GitHub => Box::new(github),
            Kind::Gitea => Box::new(Gitea(github)),
        })
    }

    fn site(&self, kind: Kind) -> Result<Option<Url>> {
        let variable = format!("{}_URL", kind.prefix());
        let usual = (kind == Kind::GitHub).then_some("https://github.com");
        let Some(typed) = self.env.get(&variable).map(ExposeSecret::expose_secret).or(usual) else {
            return Ok(None);
        };
        let typed =
            if typed.contains("://") { typed.to_owned() } else { format!("https://{typed}") };
        let is_a_site =
            |url: &Url| matches!(url.scheme(), "http" | "https") && url.username().is_empty();
        Url::parse(&typed).ok().filter(is_a_site).map(Some).ok_or_else(|| {
            let hint = "write it as https://git.example.com, with no credential";
            Error::new(Code::InvalidConfig, format!("{variable} is not the URL of a site"), hint)
        })
    }
}

/// Its web address, in lower case: the same for every spelling of its URL.
impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let path = format!("{}/{}", self.owner, self.name).to_lowercase();
        write!(f, "{}/{path}", self.site.as_str().trim_end_matches('/'))
    }
}

impl Place {
    pub fn site(&self) -> &Url {
        &self.site
    }

    /// Over HTTP the whole origin must be the site's, since git will be given the site's token.
    fn on(kind: Kind, site: Url, remote: &str) -> Option<Self> {
        let remote = match remote.contains("://") {
            true => Url::parse(remote).ok()?,
            false => Url::parse(&format!("ssh://{}", remote.replacen(':', "/", 1))).ok()?,
        };
        let path = match remote.scheme() {
            "ssh" if remote.host_str()?.eq_ignore_ascii_case(site.host_str()?) => remote.path(),
            _ if remote.origin() == site.origin() => {
                remote.path().strip_prefix(site.path().trim_end_matches('/'))?
            }
            _ => return None,
        };
        let path = path.strip_prefix('/')?.trim_matches('/');
        let (owner, name) = path.strip_suffix(".git").unwrap_or(path).split_once('/')?;
        let (owner, name) = (owner.to_owned(), name.to_owned());
        (!name.contains('/')).then_some(Self { kind, site, owner, name })
    }
}

async fn from_gh(site: &Url) -> Option<SecretString> {
    let mut gh = Command::new("gh");
    gh.args(["auth", "token", "--hostname", site.authority()]);
    let said = gh.stdin(Stdio::null()).kill_on_drop(true).output();
    let said = tokio::time::timeout(GH_PATIENCE, said).await.ok()?.ok()?;
    let token = String::from_utf8(said.stdout).ok()?;
    (said.status.success() && !token.trim().is_empty()).then(|| token.trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_is_on_a_forge_only_at_exactly_its_site() {
        let env = [("GITEA_URL".to_owned(), " git.example.test:3000/code/ ".to_owned())].into();
        let accounts = Accounts::from_env(&env);
        let found = |remote| accounts.locate(remote).ok().map(|it| (it.kind, it.owner, it.name));
        for (remote, kind) in [
            ("https://GitHub.com/acme/shop", Kind::GitHub),
            ("git@github.com:acme/shop.git", Kind::GitHub),
            ("ssh://git@git.example.test:2222/acme/shop.git", Kind::Gitea),
            ("https://git.example.test:3000/code/acme/shop.git/", Kind::Gitea),
        ] {
            assert_eq!(found(remote), Some((kind, "acme".into(), "shop".into())), "{remote}");
        }
        for remote in [
            "http://github.com/acme/shop",
            "https://github.com.example.test/acme/shop",
            "https://github.com:8443/acme/shop",
            "https://github.com/acme/shop/more",
            "https://git.example.test:3000/codes/shop",
            "/srv/github.com/acme/shop",
        ] {
            assert_eq!(found(remote), None, "{remote}");
        }
    }
}
