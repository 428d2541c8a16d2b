//! Where a draft pull request goes: a forge, and the remote that its branch is pushed to.

use lockwork_core::{Code, Error, Result, RunSpec};
use lockwork_forge::{Accounts, Forge};
use lockwork_workspace::{Login, Origin};
use secrecy::{ExposeSecret, SecretString};

/// Forges take any name beside a token, and GitHub's apps need this one.
const TOKEN_USER: &str = "x-access-token";

pub(crate) struct Destination {
    /// With the token of the first half hour. After that, see [`Self::renewed_remote`].
    pub remote: Origin,
    pub forge: Box<dyn Forge>,
    /// For masking.
    pub secrets: Vec<String>,
}

impl Destination {
    pub async fn of(spec: &RunSpec, origin: &Origin, accounts: &Accounts) -> Result<Self> {
        let remote = match origin {
            Origin::Local(_) if spec.tenancy.repo_id.is_none() => origin.cloned_from().await,
            _ => Some(origin.clone()),
        };
        Self::at(remote.unwrap_or_else(|| origin.clone()), accounts).await
    }

    pub async fn at(remote: Origin, accounts: &Accounts) -> Result<Self> {
        let mut secrets = remote.secrets();
        let Origin::Remote { url, login, acts_as_user } = remote else {
            return Err(Error::new(
                Code::ForgeNotConfigured,
                "a pull request needs a repository on a forge, or a clone whose `origin` is one",
                "deliver a branch instead",
            ));
        };
        let place = accounts.locate(&url)?;
        let forge = match login.as_ref().and_then(|login| login.password.clone()) {
            Some(password) => accounts.connect(&place, password)?,
            None if acts_as_user => accounts.connect_as_host(&place).await?,
            None => {
                return Err(Error::new(
                    Code::ForgeNotConfigured,
                    "the repository was registered without a name and a token",
                    "give its URL again as https://name:token@…, with `lockwork repos change`",
                ));
            }
        };
        let token = forge.token().await.map_err(|failure| failure.reading(&url))?;
        secrets.push(token.expose_secret().to_owned());
        let user = login.map_or_else(|| TOKEN_USER.into(), |login| login.user);
        let login = Some(Login { user, password: Some(token) });
        Ok(Self { remote: Origin::Remote { url, login, acts_as_user }, forge, secrets })
    }

    /// A run or a watcher may outlast the token that it began with.
    pub async fn renewed_remote(&self) -> Result<Origin> {
        let mut remote = self.remote.clone();
        if let Origin::Remote { url, login: Some(login), .. } = &mut remote {
            login.password = Some(self.forge.token().await.map_err(|it| it.reading(url))?);
        }
        Ok(remote)
    }

    /// Fails unless the token can read the repository and, over HTTP, push to it.
    pub async fn check(&self) -> Result<()> {
        let (read, pushed) = tokio::join!(self.forge.check(), self.remote.check_push());
        read.map_err(|failure| failure.reading(&self.remote)).and(pushed)
    }
}

/// No credential of this machine's user can then stand in for a person's.
pub(crate) fn with_only_token(url: String, token: SecretString) -> Origin {
    Origin::with_only(url, Some(Login { user: TOKEN_USER.into(), password: Some(token) }))
}

/// Lends the forge's token, if there is one, to git's HTTP URL of a repository that the operator named.
pub(crate) async fn with_any_token(origin: Origin, accounts: &Accounts) -> Origin {
    if !matches!(&origin, Origin::Remote { url, login: None, .. } if url.starts_with("http")) {
        return origin;
    }
    // Without one, the repository may be public, or git may have a credential of its own.
    Destination::at(origin.clone(), accounts).await.map_or(origin, |it| it.remote)
}
