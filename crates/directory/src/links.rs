//! Who each person is on a forge.

use lockwork_core::{Code, Error, Result, UserId};
use serde::Serialize;
use url::Url;
use utoipa::ToSchema;

use crate::repositories::host_of;
use crate::{Caller, Directory, Editor, Repository, User, names};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ForgeAccount {
    /// Such as `https://github.com`.
    pub site: String,
    pub login: String,
}

/// A login, and why it is believed to be someone's.
pub enum Claim {
    /// The forge gave it for a token that the caller holds.
    Proved(String),
    Stated(String),
}

impl User {
    pub fn login_on(&self, site: &Url) -> Option<&str> {
        self.forge_logins.get(key_of(site)).map(String::as_str)
    }

    /// One host may have several sites.
    pub(crate) fn links_at(&self, repository: &Repository) -> usize {
        self.forge_logins.keys().filter(|site| host_of(site) == host_of(&repository.url)).count()
    }
}

impl Directory {
    /// They may be deactivated.
    pub fn user_linked_to(&self, site: &Url, login: &str) -> Option<UserId> {
        let is_theirs = |it: &&User| it.login_on(site).is_some_and(|it| names::is_same(it, login));
        self.users.values().find(is_theirs).map(|it| it.id)
    }
}

impl Caller {
    /// Here and below, without a user it is the caller.
    pub fn forge_accounts(&self, user: Option<&str>) -> Result<impl Iterator<Item = ForgeAccount>> {
        let logins = self.as_themselves_or_admin(user)?.1.forge_logins.clone();
        Ok(logins.into_iter().map(|(site, login)| ForgeAccount { site, login }))
    }

    /// Before a token is sent anywhere.
    pub fn may_link(&self, user: Option<&str>) -> Result<UserId> {
        self.as_themselves_or_admin(user).map(|(_, user)| user.id)
    }

    /// It replaces their earlier account on that site.
    pub fn link(
        &self,
        editor: &mut Editor,
        user: Option<&str>,
        site: &Url,
        claim: Claim,
    ) -> Result<ForgeAccount> {
        let (own, user) = self.as_themselves_or_admin(user)?;
        let (permit, login) = match claim {
            Claim::Proved(login) => (own, login),
            Claim::Stated(typed) => (self.as_admin()?, checked_login(&typed)?),
        };
        if self.directory.user_linked_to(site, &login).is_some_and(|other| other != user.id) {
            let message = format!("`{}` is linked to another user", names::quoted(&login));
            return Err(Error::new(Code::AlreadyExists, message, "ask an ADMIN to unlink it"));
        }
        let (mut user, account) = (user.clone(), ForgeAccount { site: key_of(site).into(), login });
        user.forge_logins.insert(account.site.clone(), account.login.clone());
        editor.change(permit, "user.link", user.id, &account).users.put(user.id, user);
        Ok(account)
    }

    pub fn unlink(
        &self,
        editor: &mut Editor,
        user: Option<&str>,
        site: &Url,
    ) -> Result<ForgeAccount> {
        let (permit, user) = self.as_themselves_or_admin(user)?;
        let mut user = user.clone();
        let (site, login) = user.forge_logins.remove_entry(key_of(site)).ok_or_else(|| {
            let message = format!("no account on {} is linked", names::quoted(key_of(site)));
            Error::new(Code::NotFound, message, "see which are: lockwork accounts list")
        })?;
        let account = ForgeAccount { site, login };
        editor.change(permit, "user.unlink", user.id, &account).users.put(user.id, user);
        Ok(account)
    }
}

fn key_of(site: &Url) -> &str {
    site.as_str().trim_end_matches('/')
}

fn checked_login(typed: &str) -> Result<String> {
    let login = names::line("login", typed.trim().trim_start_matches('@'))?;
    let is_plain = login.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
    match is_plain && login.contains(char::is_alphanumeric) {
        true => Ok(login),
        false => Err(names::invalid("login", "must be letters, digits, -, _ and .")),
    }
}
