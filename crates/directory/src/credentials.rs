//! People's own tokens for a repository, which stand in for the platform's in their runs.

use jiff::Timestamp;
use lockwork_core::{Code, Deliver, Error, RepoId, Result, UserId, is_loopback};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use crate::{Caller, Directory, Editor, Repository, SecretKey, SettingsScope};

/// The token itself is sealed, and never returned.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PersonalCredential {
    pub user_id: UserId,
    pub repo_id: RepoId,
    pub saved_at: Timestamp,
}

/// Of its row, and of its secret.
fn key_of(user: UserId, repository: RepoId) -> String {
    format!("{user}/{repository}")
}

impl Directory {
    /// `None` too while the settings forbid its use.
    pub fn personal_token(
        &self,
        user: UserId,
        repository: &Repository,
        key: impl FnOnce() -> Result<SecretKey>,
    ) -> Result<Option<SecretString>> {
        let owner = key_of(user, repository.id);
        match self.has_secret(&owner) && self.check_takes_credentials(repository).is_ok() {
            true => self.secret(&key()?, &owner),
            false => Ok(None),
        }
    }

    pub(crate) fn remove_credential(&mut self, owner: String) {
        self.secrets.remove(owner.clone());
        self.credentials.remove(owner);
    }

    fn check_takes_credentials(&self, repository: &Repository) -> Result<()> {
        let settings = self.settings_at(SettingsScope::Team(repository.team_id));
        if !settings.takes_user_credentials {
            let hint = "ask an ADMIN to set github.userCredentialsEnabled";
            return Err(Error::new(Code::NotAllowedHere, "personal credentials are off", hint));
        }
        let is_private =
            |url: &Url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url));
        let is_listed = |url: Url| {
            // Exactly as it is typed, so that git cannot read another host in it than we do.
            let start = |host: &String| format!("{}://{}/", url.scheme(), host.to_lowercase());
            let mut starts = settings.user_credential_hosts.iter().map(start);
            starts.any(|start| repository.url.to_lowercase().starts_with(&start))
        };
        if Url::parse(&repository.url).ok().filter(is_private).is_some_and(is_listed) {
            return Ok(());
        }
        Err(Error::new(
            Code::RepoHostNotAllowed,
            "the repository is not at an https:// URL on a host that personal tokens may go to",
            "ask an ADMIN to add its host to github.userCredentialHosts",
        ))
    }
}

impl Caller {
    /// Without a user, the caller's own.
    pub fn credentials(
        &self,
        user: Option<&str>,
    ) -> Result<impl Iterator<Item = PersonalCredential>> {
        let user = self.as_themselves_or_admin(user)?.1.id;
        let all = self.directory.credentials.values().filter(|it| it.user_id == user);
        Ok(Vec::from_iter(all.cloned()).into_iter())
    }

    /// Before a token is sent anywhere.
    pub fn may_save_credential(&self, typed: &str) -> Result<&Repository> {
        let (repository, _) = self.person().and_then(|_| self.may_launch(typed, Deliver::None))?;
        self.directory.check_takes_credentials(repository).map(|()| repository)
    }

    /// `tried` is the repository as it was when the token proved to work there.
    pub fn save_credential(
        &self,
        editor: &mut Editor,
        tried: &Repository,
        token: &SecretString,
        key: &SecretKey,
    ) -> Result<PersonalCredential> {
        if self.may_save_credential(&tried.id.to_string())?.url != tried.url {
            let message = "the repository's URL has just changed";
            return Err(Error::new(Code::InvalidRequest, message, "look at it, and save again"));
        }
        let (permit, user) = self.as_themselves_or_admin(None)?;
        let it =
            PersonalCredential { user_id: user.id, repo_id: tried.id, saved_at: Timestamp::now() };
        let owner = key_of(it.user_id, it.repo_id);
        let draft = editor.change(permit, "credential.save", it.repo_id, &it);
        draft.secrets.put(owner.clone(), key.seal(&owner, token)?);
        Ok(draft.credentials.put(owner, it))
    }

    pub fn remove_credential(
        &self,
        editor: &mut Editor,
        user: Option<&str>,
        typed: &str,
    ) -> Result<PersonalCredential> {
        let (permit, user) = self.as_themselves_or_admin(user)?;
        // Nothing that the access gate hides may keep someone from taking their token back.
        let owner = key_of(user.id, Repository::find(self.reachable_by_teams(), typed)?.id);
        let it = self.directory.credentials.get(&owner).cloned().ok_or_else(|| {
            let hint = "see which there are: lockwork credentials list";
            Error::new(Code::NotFound, "no credential is saved for that repository", hint)
        })?;
        editor.change(permit, "credential.remove", it.repo_id, &it).remove_credential(owner);
        Ok(it)
    }
}
