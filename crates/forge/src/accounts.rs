//! Which forge a git URL is on, and the credential for it.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use lockwork_core::{Code, Error, Result};
use lockwork_trust::{CaFile, Trust};
use secrecy::{ExposeSecret, SecretString};
use tokio::process::Command;
use url::Url;

use crate::api::{Api, Clients, Credential};
use crate::gitea::Gitea;
use crate::github::{App, GitHub, Installation};
use crate::gitlab::GitLab;
use crate::place::Kind;
use crate::{Forge, Place};

const GH_PATIENCE: Duration = Duration::from_secs(10);

/// The forges that the environment names. Nothing is checked until one is needed.
pub struct Accounts {
    env: BTreeMap<String, SecretString>,
    clients: Clients,
}

impl Accounts {
    pub fn from_env(env: &BTreeMap<String, String>) -> Self {
        let is_ours = |name: &str| {
            let is_of =
                |it: &Kind| name.starts_with(it.prefix()) || it.makers_variables().contains(&name);
            Kind::ALL.iter().any(is_of)
        };
        let set = env.iter().filter(|(name, value)| is_ours(name) && !value.trim().is_empty());
        let ca_file = env.get("SSL_CERT_FILE").filter(|path| !path.is_empty());
        let ca_file = ca_file.map(|it| CaFile { setting: "SSL_CERT_FILE".into(), path: it.into() });
        Self {
            env: set.map(|(name, value)| (name.clone(), value.trim().into())).collect(),
            clients: Clients::new(Trust::new(ca_file)),
        }
    }

    /// `remote` holds no credential.
    pub fn locate(&self, remote: &str) -> Result<Place> {
        let found = self.sites()?.into_iter().find_map(|(it, site)| Place::on(it, site, remote));
        found.ok_or_else(|| {
            Error::new(
                Code::ForgeNotConfigured,
                format!("{remote} is not a repository on a known forge"),
                "set GITHUB_URL, GITLAB_URL or GITEA_URL to its site, with that site's token beside it, or deliver a branch",
            )
        })
    }

    /// Serves to ask what concerns no repository, such as whose a token is.
    pub fn anywhere_on(&self, site: &Url) -> Result<Place> {
        let bare = |site: &Url| site.as_str().trim_end_matches('/').to_owned();
        let sites = self.sites()?;
        let names = Vec::from_iter(sites.iter().map(|(_, it)| bare(it))).join(" or ");
        let known = sites.into_iter().find(|(_, it)| bare(it) == bare(site));
        let any = format!("{}/any/any", bare(site));
        known.and_then(|(kind, site)| Place::on(kind, site, &any)).ok_or_else(|| {
            let hint = format!(
                "give {names}, or set GITHUB_URL, GITLAB_URL or GITEA_URL to it on the server"
            );
            Error::new(Code::ForgeNotConfigured, format!("{site} is not a known forge"), hint)
        })
    }

    /// The git URL of `org/name` on the one forge that has a credential set, or else a site, or
    /// else on GitHub. `None` if `typed` is no such name there.
    pub fn url_of(&self, typed: &str) -> Result<Option<String>> {
        let path = typed.trim().trim_end_matches('/').trim_end_matches(".git");
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
        let is_a_name =
            |part: &str| !part.trim_matches('.').is_empty() && part.chars().all(is_plain);
        if !path.contains('/') || path.starts_with('.') || !path.split('/').all(is_a_name) {
            return Ok(None);
        }
        self.check_gitea_has_a_site()?;
        let mut sites = self.sites()?;
        let rank = |kind| match self.has_credential(kind) {
            true => 3,
            false if self.variable(kind, "URL").is_some() => 2,
            false => u8::from(kind == Kind::GitHub),
        };
        let best = sites.iter().map(|(kind, _)| rank(*kind)).max();
        sites.retain(|(kind, _)| Some(rank(*kind)) == best);
        let urls = Vec::from_iter(sites.into_iter().filter_map(|(kind, site)| {
            let url = format!("{}/{path}.git", site.as_str().trim_end_matches('/'));
            Place::on(kind, site, &url).map(|_| url)
        }));
        if urls.len() > 1 {
            let message = format!("`{path}` could be on several forges");
            let hint = format!("give its URL: {}", urls.join(" or "));
            return Err(Error::new(Code::InvalidRequest, message, hint));
        }
        Ok(urls.into_iter().next())
    }

    /// The sites for which there is a token or an app. None of them is asked.
    pub async fn usable_sites(&self) -> Result<Vec<Url>> {
        self.app()?;
        self.check_gitea_has_a_site()?;
        let mut usable = Vec::new();
        for (kind, site) in self.sites()? {
            if self.has_credential(kind) || self.token(kind, &site).await.is_ok() {
                usable.push(site);
            }
        }
        Ok(usable)
    }

    /// What the site's webhooks may be signed with, for any of its repositories.
    pub fn webhook_secret(&self, place: &Place) -> Option<&SecretString> {
        self.variable(place.kind, "WEBHOOK_SECRET")
    }

    pub fn connect(&self, place: &Place, token: SecretString) -> Result<Box<dyn Forge>> {
        if !token.expose_secret().bytes().all(|it| it.is_ascii_graphic()) {
            let message = "the forge's token holds a character that no token has";
            return Err(Error::new(Code::ForgeNotConfigured, message, "copy the token again"));
        }
        let api = self.api(place, Credential::Token(token))?;
        Ok(match place.kind {
            Kind::GitHub => Box::new(GitHub::new(api, place)),
            Kind::Gitea => Box::new(Gitea(GitHub::new(api, place))),
            Kind::GitLab => Box::new(GitLab::new(api, place)),
        })
    }

    /// With the environment's credential: its GitHub App, or else its token.
    pub async fn connect_as_host(&self, place: &Place) -> Result<Box<dyn Forge>> {
        let app = if place.kind == Kind::GitHub { self.app()? } else { None };
        let Some(app) = app else {
            return self.connect(place, self.token(place.kind, place.site()).await?);
        };
        let installation = Installation::new(self.api(place, Credential::App(app))?, place);
        let api = self.api(place, Credential::Installation(installation))?;
        Ok(Box::new(GitHub::new(api, place)))
    }

    fn api(&self, place: &Place, credential: Credential) -> Result<Api> {
        Ok(Api::new(self.clients.for_site(place.site())?, place, credential))
    }

    async fn token(&self, kind: Kind, site: &Url) -> Result<SecretString> {
        let token = match self.variable(kind, "TOKEN") {
            None if kind == Kind::GitHub => from_gh(site).await,
            set => set.cloned(),
        };
        token.ok_or_else(|| {
            let hint = kind.how_to_set_a_token();
            Error::new(Code::ForgeNotConfigured, format!("there is no token for {site}"), hint)
        })
    }

    fn app(&self) -> Result<Option<Arc<App>>> {
        let set = |name| self.variable(Kind::GitHub, name).map(ExposeSecret::expose_secret);
        let (key, file) = (set("APP_PRIVATE_KEY"), set("APP_PRIVATE_KEY_FILE"));
        Ok(App::from_settings(set("APP_ID"), key, file)?.map(Arc::new))
    }

    fn has_credential(&self, kind: Kind) -> bool {
        self.variable(kind, "TOKEN").is_some()
            || kind == Kind::GitHub && self.variable(kind, "APP_ID").is_some()
    }

    /// It has no usual one, and a name must not be looked for on another forge instead.
    fn check_gitea_has_a_site(&self) -> Result<()> {
        if self.has_credential(Kind::Gitea) && self.variable(Kind::Gitea, "URL").is_none() {
            let (message, hint) = (
                "GITEA_TOKEN is set, but not its site",
                "set GITEA_URL, as https://git.example.com",
            );
            return Err(Error::new(Code::ForgeNotConfigured, message, hint));
        }
        Ok(())
    }

    fn variable(&self, kind: Kind, name: &str) -> Option<&SecretString> {
        self.env.get(&format!("{}_{name}", kind.prefix()))
    }

    fn sites(&self) -> Result<Vec<(Kind, Url)>> {
        let site = |kind| Some(self.site(kind)?.map(|site| (kind, site)));
        let mut sites: Vec<_> = Kind::ALL.into_iter().filter_map(site).collect::<Result<_>>()?;
        // Gitea's Actions pose as GitHub's.
        let of_gitea = sites.iter().find(|(kind, _)| *kind == Kind::Gitea).cloned();
        sites.retain(|(kind, site)| {
            of_gitea.as_ref().is_none_or(|it| it.0 == *kind || it.1 != *site)
        });
        Ok(sites)
    }

    fn site(&self, kind: Kind) -> Option<Result<Url>> {
        let own = format!("{}_URL", kind.prefix());
        let mut names = [own.as_str()].into_iter().chain(kind.makers_variables().iter().copied());
        let set = names.find_map(|name| Some((name, self.env.get(name)?.expose_secret())));
        let (name, typed) = set.or(kind.usual_site().map(|it| (own.as_str(), it)))?;
        let typed =
            if typed.contains("://") { typed.to_owned() } else { format!("https://{typed}") };
        let is_a_site = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && (url.username(), url.password(), url.query()) == ("", None, None)
        };
        Some(Url::parse(&typed).ok().filter(is_a_site).ok_or_else(|| {
            let message = format!("{name} is not the URL of a site");
            let hint = "write it as https://git.example.com, with no credential";
            Error::new(Code::InvalidConfig, message, hint)
        }))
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

    fn accounts(env: &[(&str, &str)]) -> Accounts {
        Accounts::from_env(&env.iter().map(|&(name, it)| (name.into(), it.into())).collect())
    }

    #[test]
    fn a_remote_is_on_a_forge_only_at_exactly_its_site() {
        let accounts = accounts(&[("GITEA_URL", " git.example.test:3000/code/ ")]);
        let found = |remote| accounts.locate(remote).ok().map(|it| (it.kind, it.owner, it.name));
        for (remote, kind, owner) in [
            ("https://GitHub.com/acme/shop", Kind::GitHub, "acme"),
            ("git@github.com:acme/shop.git", Kind::GitHub, "acme"),
            ("ssh://git@git.example.test:2222/acme/shop.git", Kind::Gitea, "acme"),
            ("https://git.example.test:3000/code/acme/shop.git/", Kind::Gitea, "acme"),
            ("git@gitlab.com:acme/web/eu/shop.git", Kind::GitLab, "acme/web/eu"),
        ] {
            assert_eq!(found(remote), Some((kind, owner.into(), "shop".into())), "{remote}");
        }
        for remote in [
            "http://github.com/acme/shop",
            "https://github.com.example.test/acme/shop",
            "https://github.com:8443/acme/shop",
            "https://github.com/acme/shop/more",
            "https://gitlab.com/acme/shop/-/issues",
            "https://git.example.test:3000/codes/shop",
            "/srv/github.com/acme/shop",
        ] {
            assert_eq!(found(remote), None, "{remote}");
        }
    }

    #[test]
    fn each_kind_of_site_has_its_api_where_its_maker_puts_it() {
        for (variable, site, api) in [
            ("", "https://github.com", "https://api.github.com/"),
            ("", "https://gitlab.com", "https://gitlab.com/api/v4"),
            ("GITHUB_URL", "https://acme.ghe.com", "https://api.acme.ghe.com/"),
            ("GITHUB_URL", "https://git.example.test", "https://git.example.test/api/v3"),
            ("GITLAB_URL", "https://example.test/git", "https://example.test/git/api/v4"),
            ("GITEA_URL", "http://example.test:3000", "http://example.test:3000/api/v1"),
        ] {
            let place = accounts(&[(variable, site)]).locate(&format!("{site}/acme/shop"));
            assert_eq!(place.unwrap().api_root().as_str(), api);
        }
    }

    #[test]
    fn a_token_that_a_makers_tool_or_ci_has_for_a_private_site_goes_to_no_public_one() {
        let kind = |env: &[_], host| {
            accounts(env).locate(&format!("https://{host}/acme/shop")).ok().map(|it| it.kind)
        };
        for (variable, public, expected) in [
            ("GITHUB_SERVER_URL", "github.com", Kind::GitHub),
            ("GITLAB_HOST", "gitlab.com", Kind::GitLab),
            ("CI_SERVER_URL", "gitlab.com", Kind::GitLab),
        ] {
            let env = [(variable, "own.test")];
            assert_eq!((kind(&env, "own.test"), kind(&env, public)), (Some(expected), None));
        }
        let outranked = [("GITLAB_HOST", "own.test"), ("GITLAB_URL", "gitlab.com")];
        assert_eq!(kind(&outranked, "gitlab.com"), Some(Kind::GitLab));
        let posing = [("GITHUB_SERVER_URL", "own.test"), ("GITEA_URL", "https://own.test/")];
        assert_eq!(
            (kind(&posing, "own.test"), kind(&posing, "github.com")),
            (Some(Kind::Gitea), None)
        );
    }

    #[test]
    fn a_name_is_on_the_one_forge_that_has_a_token() {
        let url = |env: &[_], name| accounts(env).url_of(name).map_err(|it| it.code);
        let at = |url: &str| Ok(Some(url.to_owned()));
        let (hub, lab) = (("GITHUB_APP_ID", "1"), ("GITLAB_TOKEN", "t"));

        assert_eq!(url(&[], "acme/.shop.git"), at("https://github.com/acme/.shop.git"));
        assert_eq!(url(&[lab], "acme/shop"), at("https://gitlab.com/acme/shop.git"));
        assert_eq!(url(&[hub, lab], "acme/web/shop"), at("https://gitlab.com/acme/web/shop.git"));
        assert_eq!(url(&[hub, lab], "acme/shop"), Err(Code::InvalidRequest));
        let (site, token) = (("GITEA_URL", "tea.test"), ("GITEA_TOKEN", "t"));
        assert_eq!(url(&[site], "acme/shop/"), at("https://tea.test/acme/shop.git"));
        assert_eq!(url(&[token], "acme/shop"), Err(Code::ForgeNotConfigured));
        for name in ["shop", "./shop", "../shop", "/srv/shop", "a/b/c", "a/..", "host:a/b", "a/b?"]
        {
            assert_eq!(url(&[], name), Ok(None), "{name}");
        }
    }
}
