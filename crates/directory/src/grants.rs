//! The right to deliver, for those whose push permission no forge can be asked about.

use jiff::Timestamp;
use lockwork_core::{Actor, Code, Error, RepoId, Result, UserId, shell_quoted};
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use crate::names::{self, find};
use crate::{Caller, Editor, Identity, Repository};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub repo_id: RepoId,
    pub holder: Actor,
    pub granted_by: UserId,
    pub granted_at: Timestamp,
}

#[derive(Serialize, ToSchema)]
pub struct NamedGrant {
    /// Its holder's.
    pub name: String,
    #[serde(flatten)]
    pub grant: Grant,
}

/// An id or a name.
pub enum Grantee {
    User(String),
    ServicePrincipal(String),
}

fn key_of(repository: RepoId, holder: Actor) -> String {
    format!("{repository}/{}", holder.id())
}

impl Caller {
    pub fn grants(&self, typed: &str) -> Result<impl Iterator<Item = NamedGrant>> {
        let id = self.owned(typed)?.1.id;
        let all = self.directory.grants.values().filter(|it| it.repo_id == id);
        Ok(Vec::from_iter(all.map(|it| self.named(it.clone()))).into_iter())
    }

    /// `site` is that of the repository's forge, if that is known.
    pub fn require_grant(&self, repository: &Repository, site: Option<&Url>) -> Result<()> {
        if self.directory.grants.get(&key_of(repository.id, self.actor())).is_some() {
            return Ok(());
        }
        let (flag, name, site) = match &self.identity {
            Identity::User(user) => ("user", &user.name, site),
            Identity::ServicePrincipal(principal) => ("principal", &principal.name, None),
        };
        let whom = if repository.is_vouched_for { "an ADMIN" } else { "whoever registered it" };
        let (repo, name) = (shell_quoted(&repository.name), shell_quoted(name));
        let grant = format!("ask {whom} for: lockwork repos grant {repo} --{flag} {name}");
        let hint = match site {
            Some(site) => format!("{}; or {grant}", how_to_link(site)),
            None => grant,
        };
        let message = format!(
            "delivering to {} takes push permission on its forge, or a grant",
            repository.name
        );
        Err(Error::new(Code::Forbidden, message, hint))
    }

    pub fn grant(&self, editor: &mut Editor, typed: &str, to: &Grantee) -> Result<NamedGrant> {
        let repository = self.owned(typed)?.1;
        let (permit, holder) = (self.as_lender_of(&repository)?, self.grantee(&repository, to)?);
        if !self.directory.reaches(holder, &repository) {
            return Err(names::invalid("userId", "must be in a team that has the repository"));
        }
        if let Actor::User(id) = holder
            && self.directory.users.get(&id).is_some_and(|it| it.links_at(&repository) > 0)
        {
            let message = "they have linked an account, so the forge decides whether they deliver";
            return Err(Error::new(Code::InvalidRequest, message, "let them push there"));
        }
        let (repo_id, granted_by) = (repository.id, self.person()?.id);
        let it = Grant { repo_id, holder, granted_by, granted_at: Timestamp::now() };
        let draft = editor.change(permit, "repository.grant", repo_id, &it);
        Ok(self.named(draft.grants.put(key_of(repo_id, holder), it)))
    }

    pub fn revoke_grant(
        &self,
        editor: &mut Editor,
        typed: &str,
        of: &Grantee,
    ) -> Result<NamedGrant> {
        let (permit, repository) = self.owned(typed)?;
        let key = key_of(repository.id, self.grantee(&repository, of)?);
        let it = self.directory.grants.get(&key).cloned().ok_or_else(|| {
            let hint =
                format!("see who has: lockwork repos grants {}", shell_quoted(&repository.name));
            Error::new(Code::NotFound, "they have no grant there", hint)
        })?;
        editor.change(permit, "repository.revoke", repository.id, &it).grants.remove(key);
        Ok(self.named(it))
    }

    fn grantee(&self, repository: &Repository, grantee: &Grantee) -> Result<Actor> {
        let principals = self.directory.principals.values();
        let listing_it = principals.filter(|it| it.connection_ids.contains(&repository.id));
        Ok(match grantee {
            Grantee::User(typed) => Actor::User(self.known_user(typed)?.id),
            Grantee::ServicePrincipal(typed) => {
                Actor::ServicePrincipal(find(listing_it, typed)?.id)
            }
        })
    }

    fn named(&self, grant: Grant) -> NamedGrant {
        let name = self.directory.name_of(&grant.holder.id()).unwrap_or_default().to_owned();
        NamedGrant { name, grant }
    }
}

pub fn how_to_link(site: &Url) -> String {
    let site = shell_quoted(site.as_str().trim_end_matches('/'));
    format!("link your account by piping a token of yours to: lockwork accounts link {site}")
}
