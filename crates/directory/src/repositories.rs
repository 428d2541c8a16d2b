use std::collections::BTreeMap;

use lockwork_core::{Code, Error, RepoId, Result, TeamId, UserId};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;
use utoipa::ToSchema;

use crate::access::Permit;
use crate::names::{self, Named, find};
use crate::{Caller, Directory, Editor, SecretKey, SettingsScope};

/// Open to every LEAD, besides those in the settings.
const PUBLIC_FORGES: [&str; 2] = ["github.com", "gitlab.com"];

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Repository {
    pub id: RepoId,
    /// Such as `acme/shop`.
    pub name: String,
    /// Without its credential.
    pub url: String,
    pub has_credential: bool,
    /// An ADMIN gave the URL, so it may be any host or a path, and the server's own git
    /// credentials may be used for it.
    pub is_vouched_for: bool,
    /// Who gave the URL. A run that an issue starts is theirs, unless its asker is known here.
    pub registered_by: UserId,
    pub team_id: TeamId,
    pub image: Option<String>,
    /// Nothing can be launched on one that is not, and its runs can still be read.
    pub is_active: bool,
    #[schema(value_type = BTreeMap<String, Share>)]
    pub shares: BTreeMap<TeamId, Share>,
}

/// What another team may do besides viewing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Share {
    pub can_launch: bool,
    /// On the same terms as the owning team's members: with push permission, or a grant.
    pub can_deliver: bool,
    /// Use the owning team's MCP connections.
    pub can_use_mcp: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewRepository {
    pub name: String,
    /// A credential in it is stored encrypted, and never returned.
    pub url: String,
    /// Its id or name. Without it, the default team.
    pub team_id: Option<String>,
    pub image: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RepositoryChange {
    pub name: Option<String>,
    /// It replaces the credential too.
    pub url: Option<String>,
    #[serde(default, with = "serde_with::rust::double_option")]
    pub image: Option<Option<String>>,
    pub is_active: Option<bool>,
}

/// A URL that was typed, taken apart.
pub struct Address {
    pub url: String,
    pub credential: Option<SecretString>,
}

impl Share {
    pub(crate) const OWNERS: Self = Self { can_launch: true, can_deliver: true, can_use_mcp: true };

    pub(crate) fn union(self, other: Self) -> Self {
        Self {
            can_launch: self.can_launch || other.can_launch,
            can_deliver: self.can_deliver || other.can_deliver,
            can_use_mcp: self.can_use_mcp || other.can_use_mcp,
        }
    }
}

impl Repository {
    pub(crate) fn share_of(&self, team: TeamId) -> Option<Share> {
        if team == self.team_id { Some(Share::OWNERS) } else { self.shares.get(&team).copied() }
    }

    pub(crate) fn is_a_path(&self) -> bool {
        self.url.starts_with('/')
    }

    /// By its id, its name, or any spelling of its URL.
    pub(crate) fn find<'a>(
        candidates: impl Iterator<Item = &'a Self>,
        typed: &str,
    ) -> Result<&'a Self> {
        if !typed.contains(':') && !typed.starts_with('/') {
            return find(candidates, typed);
        }
        let (wanted, candidates) = (place(typed), Vec::from_iter(candidates));
        match candidates.iter().filter(|it| place(&it.url) == wanted).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            // A URL may hold a credential, so only its place is repeated.
            [] => find(candidates, typed)
                .map_err(|_| names::missing(Self::MISSING, Self::KIND, &wanted)),
            _ => Err(Error::new(
                Code::AmbiguousId,
                "several repositories have that URL",
                "give a name",
            )),
        }
    }
}

/// What the HTTPS and SSH URLs of one repository have in common.
fn place(url: &str) -> String {
    let rest = url.trim().split_once("://").map_or(url.trim(), |(_, rest)| rest);
    let rest =
        rest.rsplit_once('@').filter(|_| !url.starts_with('/')).map_or(rest, |(_, rest)| rest);
    rest.trim_end_matches('/').trim_end_matches(".git").replacen(':', "/", 1).to_lowercase()
}

/// Empty for a path.
pub(crate) fn host_of(url: &str) -> String {
    place(url).split('/').next().unwrap_or_default().to_owned()
}

impl Named for Repository {
    type Id = RepoId;
    const KIND: &'static str = "repository";
    const MISSING: Code = Code::ConnectionNotFound;

    fn id(&self) -> RepoId {
        self.id
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl Directory {
    pub fn repository(&self, id: RepoId) -> Option<&Repository> {
        self.repositories.get(&id)
    }

    pub fn active_repositories(&self) -> impl Iterator<Item = &Repository> {
        self.repositories.values().filter(|it| it.is_active && self.check_host(it).is_ok())
    }

    /// Else a LEAD could have the server fetch from its own network or disk.
    pub(crate) fn check_host(&self, repository: &Repository) -> Result<()> {
        if repository.is_vouched_for { Ok(()) } else { self.check_url(&repository.url) }
    }

    fn check_url(&self, url: &str) -> Result<()> {
        let listed = self.settings_at(SettingsScope::Global).repository_hosts;
        // Exactly as it is typed, so that git cannot read another host in it than we do.
        let is_on = |host: &str| {
            url.to_lowercase().starts_with(&format!("https://{}/", host.to_lowercase()))
        };
        if Url::parse(url).is_ok()
            && PUBLIC_FORGES.into_iter().chain(listed.iter().map(String::as_str)).any(is_on)
        {
            return Ok(());
        }
        Err(Error::new(
            Code::RepoHostNotAllowed,
            "the repository is not at an https:// URL on an allowed host",
            "ask an ADMIN to register it, or to add its host to github.repositoryHosts",
        ))
    }
}

impl Caller {
    pub fn repositories(&self) -> Result<impl Iterator<Item = &Repository>> {
        self.person().map(|_| self.reachable())
    }

    pub fn repository(&self, typed: &str) -> Result<&Repository> {
        Repository::find(self.repositories()?, typed)
    }

    /// For a filter, which a service principal may use too.
    pub fn repository_id(&self, typed: &str) -> Result<RepoId> {
        Repository::find(self.reachable(), typed).map(|it| it.id)
    }

    pub(crate) fn active_repository(&self, typed: &str) -> Result<&Repository> {
        Repository::find(self.repositories()?.filter(|it| it.is_active), typed)
    }

    /// `locate` takes a URL apart, and is called only for someone who may register it.
    pub fn create_repository(
        &self,
        editor: &mut Editor,
        new: NewRepository,
        key: &SecretKey,
        locate: impl FnOnce(&str) -> Result<Address>,
    ) -> Result<Repository> {
        let (permit, team) =
            self.as_lead_of(&new.team_id.unwrap_or(TeamId::DEFAULT.to_string()))?;
        let blank = Repository {
            id: RepoId::random(),
            name: String::new(),
            url: String::new(),
            has_credential: false,
            is_vouched_for: false,
            registered_by: self.person()?.id,
            team_id: team.id,
            image: None,
            is_active: true,
            shares: BTreeMap::new(),
        };
        let (name, url, image) = (Some(new.name), Some(new.url), Some(new.image));
        let change = RepositoryChange { name, url, image, is_active: None };
        self.save_repository(editor, (permit, "repository.create"), blank, change, key, locate)
    }

    pub fn change_repository(
        &self,
        editor: &mut Editor,
        typed: &str,
        change: RepositoryChange,
        key: &SecretKey,
        locate: impl FnOnce(&str) -> Result<Address>,
    ) -> Result<Repository> {
        let (permit, it) = self.owned(typed)?;
        self.save_repository(editor, (permit, "repository.change"), it, change, key, locate)
    }

    /// Without a share, the team loses its access.
    pub fn set_share(
        &self,
        editor: &mut Editor,
        typed: &str,
        team: &str,
        share: Option<Share>,
    ) -> Result<Repository> {
        let ((permit, mut it), team) = (self.owned(typed)?, self.team(team)?.id);
        if team == it.team_id {
            return Err(names::invalid("team", "owns the repository, and needs no share"));
        }
        it.shares.remove(&team);
        it.shares.extend(share.map(|share| (team, share)));
        let detail = json!({"teamId": team, "share": share});
        Ok(editor.change(permit, "repository.share", it.id, &detail).repositories.put(it.id, it))
    }

    pub(crate) fn owned(&self, typed: &str) -> Result<(Permit, Repository)> {
        let repository = self.repository(typed)?;
        Ok((self.as_lead_of(&repository.team_id.to_string())?.0, repository.clone()))
    }

    fn save_repository(
        &self,
        editor: &mut Editor,
        (permit, action): (Permit, &str),
        mut it: Repository,
        change: RepositoryChange,
        key: &SecretKey,
        locate: impl FnOnce(&str) -> Result<Address>,
    ) -> Result<Repository> {
        if let Some(name) = change.name {
            let organization = |it: &Repository| {
                self.directory.teams.get(&it.team_id).map(|team| team.organization_id)
            };
            let rivals = self.directory.repositories.values();
            let name = names::unique(
                &name,
                rivals
                    .filter(|other| other.id != it.id && organization(other) == organization(&it)),
            )?;
            it.name = name;
        }
        if let Some(image) = change.image {
            it.image = image.map(|image| names::text("image", &image, 1..=300)).transpose()?;
        }
        it.is_active = change.is_active.unwrap_or(it.is_active);
        let mut credential = None;
        if let Some(url) = change.url {
            let url = names::text("url", &url, 1..=2000)?;
            (it.is_vouched_for, it.registered_by) = (self.is_admin(), self.person()?.id);
            // Before any path is looked at, which would tell what is on the server's disk.
            if !it.is_vouched_for && !url.to_lowercase().starts_with("https://") {
                self.directory.check_url(&url)?;
            }
            let address = locate(&url)?;
            (it.url, it.has_credential) = (address.url, address.credential.is_some());
            self.directory.check_host(&it)?;
            credential = Some(address.credential);
        }
        let (draft, owner) = (editor.change(permit, action, it.id, &it), it.id.to_string());
        match credential {
            Some(Some(secret)) => {
                drop(draft.secrets.put(owner.clone(), key.seal(&owner, &secret)?))
            }
            Some(None) if draft.has_secret(&owner) => draft.secrets.remove(owner),
            _ => {}
        }
        Ok(draft.repositories.put(it.id, it))
    }
}
