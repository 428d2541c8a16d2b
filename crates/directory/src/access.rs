//! Who may do what. Only this file makes a [`Permit`] or a [`Permitted`], and nothing is changed,
//! and no run is touched, without one.

use std::marker::PhantomData;
use std::ops::Deref;

use lockwork_core::{
    Actor, Code, Deliver, Error, OrgId, Reach, Result, Run, Tenancy, shell_quoted,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::names::{self, find};
use crate::{
    Caller, Directory, Identity, OrgRole, Principal, Repository, Scope, Share, Team, User,
};

/// On the platform, or in a team.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "UPPERCASE")]
pub enum Role {
    #[default]
    Engineer,
    Lead,
    Admin,
}

/// Says that a check was made.
pub(crate) struct Permit(());

/// Something that the caller may do `A` to.
pub struct Permitted<A, T = Run>(T, PhantomData<A>);

impl<A, T> Deref for Permitted<A, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<A, T> Permitted<A, T> {
    pub fn into_inner(self) -> T {
        self.0
    }
}

/// Something done to a run that is within the caller's reach.
pub trait Act {
    #[doc(hidden)]
    fn check(caller: &Caller, run: &Tenancy) -> Result<()>;
}

/// See its status, answer and change.
pub struct Read;
/// See its log.
pub struct Trace;
pub struct Cancel;
/// Publish it, or mark it as dealt with.
pub struct Control;
/// See the whole platform's records.
pub struct Administer;

impl Act for Read {
    fn check(caller: &Caller, _: &Tenancy) -> Result<()> {
        caller.require_scope(Scope::Read)
    }
}

impl Act for Trace {
    fn check(caller: &Caller, _: &Tenancy) -> Result<()> {
        caller.person().map(drop)
    }
}

impl Act for Cancel {
    fn check(caller: &Caller, run: &Tenancy) -> Result<()> {
        caller.require_scope(Scope::Cancel)?;
        let is_theirs = run.launched_by == caller.actor() || caller.owns(run, Role::Engineer);
        allow(is_theirs, "its launcher, or a member of the team that owns its repository").map(drop)
    }
}

impl Act for Control {
    fn check(caller: &Caller, run: &Tenancy) -> Result<()> {
        caller.person().and_then(|_| Cancel::check(caller, run))
    }
}

impl User {
    fn is_in(&self, organization: OrgId) -> bool {
        self.role == Role::Admin || self.organizations.contains_key(&organization)
    }

    fn administers(&self, organization: OrgId) -> bool {
        self.role == Role::Admin
            || self.organizations.get(&organization) == Some(&OrgRole::OrgAdmin)
    }

    fn role_in(&self, team: &Team) -> Option<Role> {
        match self.administers(team.organization_id) {
            true => Some(Role::Admin),
            false => self.teams.get(&team.id).copied().filter(|_| self.is_in(team.organization_id)),
        }
    }

    fn share_in(&self, repository: &Repository, directory: &Directory) -> Option<Share> {
        let owner = directory.teams.get(&repository.team_id)?;
        if self.role_in(owner).is_some() {
            return Some(Share::OWNERS);
        }
        let shares = self.teams.keys().filter_map(|team| repository.share_of(*team));
        shares.reduce(Share::union).filter(|_| self.is_in(owner.organization_id))
    }
}

impl Principal {
    fn share_in(&self, repository: &Repository) -> Option<Share> {
        let is_listed = self.connection_ids.contains(&repository.id);
        is_listed.then(|| repository.share_of(self.team_id).unwrap_or_default())
    }
}

impl Directory {
    pub(crate) fn reaches(&self, actor: Actor, repository: &Repository) -> bool {
        let share = || match actor {
            Actor::User(id) => {
                self.users.get(&id).filter(|it| it.is_active)?.share_in(repository, self)
            }
            Actor::ServicePrincipal(id) => self.principals.get(&id)?.share_in(repository),
        };
        share().is_some()
    }
}

impl Caller {
    pub fn reach(&self) -> Reach {
        match &self.identity {
            Identity::User(_) if self.is_admin() => Reach::Everything,
            Identity::User(_) => Reach::Repositories(self.reachable().map(|it| it.id).collect()),
            Identity::ServicePrincipal(_) => Reach::LaunchedBy(self.actor()),
        }
    }

    /// For lists of runs.
    pub fn reach_to_read(&self) -> Result<Reach> {
        self.require_scope(Scope::Read).map(|()| self.reach())
    }

    pub fn may<A: Act>(&self, run: Run) -> Result<Permitted<A>> {
        let tenancy = &run.spec.tenancy;
        let is_within_reach = match self.reach() {
            Reach::Nothing => false,
            Reach::Everything => true,
            Reach::Repositories(ids) => tenancy.repo_id.is_some_and(|id| ids.contains(&id)),
            Reach::LaunchedBy(actor) => tenancy.launched_by == actor,
        };
        if !is_within_reach {
            return Err(names::missing(Code::AgentRunNotFound, "run", &run.id.short()));
        }
        A::check(self, tenancy).map(|()| Permitted(run, PhantomData))
    }

    pub fn may_administer(&self) -> Result<Permitted<Administer, ()>> {
        self.as_admin().map(|_| Permitted((), PhantomData))
    }

    /// To let a binary file or a link through the gate.
    pub fn may_admit(&self, run: &Tenancy) -> Result<()> {
        allow(self.owns(run, Role::Lead), "a LEAD of the team that owns the repository").map(drop)
    }

    /// A path or a URL that is not registered could be anything that this machine can read.
    pub fn may_launch_unregistered(&self) -> Result<Tenancy> {
        self.as_operator().map(|_| Tenancy::LOCAL)
    }

    /// The connections of the team that owns the run's repository.
    pub(crate) fn may_use_mcp(&self, run: &Tenancy) -> bool {
        match run.repo_id.and_then(|id| self.directory.repository(id)) {
            Some(repository) => self.share_in(repository).is_some_and(|share| share.can_use_mcp),
            None => {
                self.directory.teams.get(&run.team_id).and_then(|it| self.role_in(it)).is_some()
            }
        }
    }

    /// An ADMIN's word is for one origin, and `was_allowed` says that this one has had it.
    pub(crate) fn check_private_network(&self, is_asked: bool, was_allowed: bool) -> Result<()> {
        if !is_asked || was_allowed || self.is_admin() {
            return Ok(());
        }
        Err(Error::new(
            Code::Forbidden,
            "it takes an ADMIN to set `allowPrivateNetwork`, or to keep it for another origin",
            "ask one to do it, or turn it off",
        ))
    }

    /// As far as teams and shares go: a launch also asks the forge, and does so afresh. `typed` is
    /// a repository's id, name or URL.
    pub fn may_launch(&self, typed: &str, deliver: Deliver) -> Result<(&Repository, Tenancy)> {
        self.require_scope(Scope::Agent)?;
        let repository =
            Repository::find(self.reachable_by_teams().filter(|it| it.is_active), typed)?;
        let owner = self.directory.teams.get(&repository.team_id);
        let owner = owner.ok_or_else(|| Error::internal("a repository has no team"))?;
        let (name, ask) =
            (&repository.name, "ask a LEAD of the team that owns it to widen the share");
        let share = self.share_in(repository).unwrap_or_default();
        if !share.can_launch {
            return Err(match self.actor() {
                Actor::User(_) => Error::new(
                    Code::RepositoryViewOnly,
                    format!("{name} is shared with you only to view"),
                    ask,
                ),
                Actor::ServicePrincipal(_) => Error::new(
                    Code::ServiceConnectionNotAllowed,
                    format!("the service principal's team may not launch on {name}"),
                    ask,
                ),
            });
        }
        if deliver != Deliver::None && !share.can_deliver {
            let message = format!("{name} is not shared with you to deliver to");
            let command = format!("lockwork repos share {} <team> --deliver", shell_quoted(name));
            let hint = format!("deliver nothing, or {ask}: {command}");
            return Err(Error::new(Code::Forbidden, message, hint));
        }
        self.directory.check_host(repository)?;
        let tenancy = Tenancy {
            organization_id: owner.organization_id,
            team_id: owner.id,
            repo_id: Some(repository.id),
            launched_by: self.actor(),
        };
        Ok((repository, tenancy))
    }

    /// What all of the caller's teams together may do there. `None` if it is out of their reach.
    fn share_in(&self, repository: &Repository) -> Option<Share> {
        match &self.identity {
            Identity::ServicePrincipal(principal) => principal.share_in(repository),
            Identity::User(user) => user.share_in(repository, &self.directory),
        }
    }

    pub(crate) fn reachable(&self) -> impl Iterator<Item = &Repository> {
        self.reachable_by_teams().filter(|it| !self.hidden.contains(&it.id))
    }

    /// Whatever the access gate says.
    pub(crate) fn reachable_by_teams(&self) -> impl Iterator<Item = &Repository> {
        self.directory.repositories.values().filter(|it| self.share_in(it).is_some())
    }

    /// By who owns the run's repository now.
    fn owns(&self, run: &Tenancy, least: Role) -> bool {
        let repository = run.repo_id.and_then(|id| self.directory.repositories.get(&id));
        let team = repository.and_then(|it| self.directory.teams.get(&it.team_id));
        self.is_admin() || team.is_some_and(|team| self.role_in(team) >= Some(least))
    }

    pub(crate) fn role_in(&self, team: &Team) -> Option<Role> {
        self.person().ok()?.role_in(team)
    }

    pub(crate) fn sees(&self, organization: OrgId) -> bool {
        self.person().is_ok_and(|user| user.is_in(organization))
    }

    fn require_scope(&self, scope: Scope) -> Result<()> {
        match &self.identity {
            Identity::ServicePrincipal(principal) if !principal.scopes.contains(&scope) => {
                Err(Error::new(
                    Code::InsufficientScope,
                    format!("the service principal lacks the scope {scope}"),
                    "ask a LEAD of its team to add it",
                ))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn as_operator(&self) -> Result<Permit> {
        let hint = "run it there without LOCKWORK_URL, or ask whoever can".to_owned();
        allow(self.is_operator(), "the command line on the server's machine")
            .map_err(|error| Error { hint, ..error })
    }

    pub(crate) fn as_admin(&self) -> Result<Permit> {
        allow(self.person()?.role == Role::Admin, "an ADMIN")
    }

    pub(crate) fn as_admin_of(&self, organization: OrgId) -> Result<Permit> {
        allow(self.person()?.administers(organization), "an ORG_ADMIN of the organization")
    }

    pub(crate) fn as_founder_in(&self, organization: OrgId) -> Result<Permit> {
        let user = self.person()?;
        let may =
            user.administers(organization) || (user.role == Role::Lead && user.is_in(organization));
        allow(may, "a LEAD of the platform or an ORG_ADMIN")
    }

    /// Also gives the team, which `typed` names.
    pub(crate) fn as_lead_of(&self, typed: &str) -> Result<(Permit, &Team)> {
        let team = find(self.teams()?, typed)?;
        Ok((allow(self.role_in(team) >= Some(Role::Lead), "a LEAD of the team")?, team))
    }

    /// Nobody gives a role above their own, or takes one away.
    pub(crate) fn as_peer_of(&self, role: Role, team: &Team) -> Result<Permit> {
        allow(self.role_in(team) >= Some(role.max(Role::Lead)), "at least that role in the team")
    }

    /// A grant lends the repository's credential, which only the one who brought it may do.
    pub(crate) fn as_lender_of(&self, repository: &Repository) -> Result<Permit> {
        match repository.is_vouched_for {
            true => self.as_admin(),
            false => allow(
                self.is_admin() || self.person()?.id == repository.registered_by,
                "an ADMIN, or the LEAD who gave the repository its URL",
            ),
        }
    }

    /// Also gives the user whom `typed` names, or else the caller.
    pub(crate) fn as_themselves_or_admin(&self, typed: Option<&str>) -> Result<(Permit, &User)> {
        let user = typed.map_or_else(|| self.person(), |typed| self.known_user(typed))?;
        Ok((allow(self.person()?.id == user.id || self.is_admin(), "an ADMIN")?, user))
    }
}

fn allow(is_allowed: bool, whom: &str) -> Result<Permit> {
    match is_allowed {
        true => Ok(Permit(())),
        false => Err(Error::new(Code::Forbidden, format!("that takes {whom}"), "ask one to do it")),
    }
}
