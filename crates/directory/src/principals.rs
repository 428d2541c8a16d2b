//! Service principals: a team's programs, which have scopes instead of a role.

use std::collections::BTreeSet;

use lockwork_core::{Actor, Code, Deliver, Error, PrincipalId, RepoId, Result, TeamId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::access::Permit;
use crate::names::{self, Named, find};
use crate::{Caller, Editor, IssuedToken, NewToken, Token};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
)]
pub enum Scope {
    #[serde(rename = "runs:agent")]
    #[strum(to_string = "runs:agent")]
    Agent,
    #[serde(rename = "runs:read")]
    #[strum(to_string = "runs:read")]
    Read,
    #[serde(rename = "runs:cancel")]
    #[strum(to_string = "runs:cancel")]
    Cancel,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Principal {
    pub id: PrincipalId,
    pub team_id: TeamId,
    pub name: String,
    pub scopes: BTreeSet<Scope>,
    /// The repositories that it may launch on. An empty list allows none.
    pub connection_ids: BTreeSet<RepoId>,
    /// In any 24 hours.
    pub max_runs_per_day: u32,
    pub max_in_flight: u32,
    pub disabled: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewPrincipal {
    pub name: String,
    pub scopes: BTreeSet<Scope>,
    /// Repositories' ids or names.
    pub connection_ids: Option<Vec<String>>,
    /// 1 to 10,000; 50 unless given.
    pub max_runs_per_day: Option<u32>,
    /// 1 to 100; 5 unless given.
    pub max_in_flight: Option<u32>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PrincipalChange {
    pub name: Option<String>,
    pub scopes: Option<BTreeSet<Scope>>,
    pub connection_ids: Option<Vec<String>>,
    pub max_runs_per_day: Option<u32>,
    pub max_in_flight: Option<u32>,
    pub disabled: Option<bool>,
}

impl Principal {
    pub(crate) fn is_disabled(&self) -> Error {
        let message = format!("the service principal `{}` is disabled", self.name);
        Error::new(Code::ServicePrincipalDisabled, message, "ask a LEAD of its team to enable it")
    }

    /// Whether it may launch one more, having made these.
    pub fn check_limits(&self, in_the_last_day: u64, in_flight: u64) -> Result<()> {
        let (code, message) = if in_the_last_day >= self.max_runs_per_day.into() {
            (
                Code::ServiceDailyLimitReached,
                format!("has launched {in_the_last_day} runs in 24 hours"),
            )
        } else if in_flight >= self.max_in_flight.into() {
            (Code::ServiceInFlightLimitReached, format!("has {in_flight} runs in flight"))
        } else {
            return Ok(());
        };
        let hint = "try again later, or ask a LEAD of its team to raise the limit";
        Err(Error::new(code, format!("the service principal {message}"), hint))
    }
}

impl Named for Principal {
    type Id = PrincipalId;
    const KIND: &'static str = "service principal";

    fn id(&self) -> PrincipalId {
        self.id
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl Caller {
    pub fn principals(&self, team: &str) -> Result<impl Iterator<Item = &Principal>> {
        self.as_lead_of(team).map(|(_, team)| self.principals_of(team.id))
    }

    pub fn principal(&self, team: &str, typed: &str) -> Result<&Principal> {
        self.managed(team, typed).map(|(_, principal)| principal)
    }

    pub fn create_principal(
        &self,
        editor: &mut Editor,
        team: &str,
        new: NewPrincipal,
    ) -> Result<Principal> {
        let (permit, team) = self.as_lead_of(team)?;
        let NewPrincipal { name, scopes, connection_ids, max_runs_per_day, max_in_flight } = new;
        let blank = Principal {
            id: PrincipalId::random(),
            team_id: team.id,
            name: String::new(),
            scopes,
            connection_ids: BTreeSet::new(),
            max_runs_per_day: 50,
            max_in_flight: 5,
            disabled: false,
        };
        let (name, scopes, disabled) = (Some(name), None, None);
        let change = PrincipalChange {
            name,
            scopes,
            connection_ids,
            max_runs_per_day,
            max_in_flight,
            disabled,
        };
        let it = self.changed_principal(blank, change)?;
        Ok(editor.change(permit, "principal.create", it.id, &it).principals.put(it.id, it))
    }

    pub fn change_principal(
        &self,
        editor: &mut Editor,
        team: &str,
        typed: &str,
        change: PrincipalChange,
    ) -> Result<Principal> {
        let (permit, principal) = self.managed(team, typed)?;
        let it = self.changed_principal(principal.clone(), change)?;
        Ok(editor.change(permit, "principal.change", it.id, &it).principals.put(it.id, it))
    }

    pub fn principal_tokens(
        &self,
        team: &str,
        typed: &str,
    ) -> Result<impl Iterator<Item = &Token>> {
        Ok(self.directory.tokens_of(Actor::ServicePrincipal(self.principal(team, typed)?.id)))
    }

    pub fn create_principal_token(
        &self,
        editor: &mut Editor,
        team: &str,
        typed: &str,
        new: NewToken,
    ) -> Result<IssuedToken> {
        let (permit, principal) = self.managed(team, typed)?;
        self.issue(editor, permit, Actor::ServicePrincipal(principal.id), new)
    }

    pub fn revoke_principal_token(
        &self,
        editor: &mut Editor,
        team: &str,
        typed: &str,
        id: &str,
    ) -> Result<Token> {
        let (permit, principal) = self.managed(team, typed)?;
        self.revoke(editor, permit, Actor::ServicePrincipal(principal.id), id)
    }

    fn managed(&self, team: &str, typed: &str) -> Result<(Permit, &Principal)> {
        let (permit, team) = self.as_lead_of(team)?;
        Ok((permit, find(self.principals_of(team.id), typed)?))
    }

    fn principals_of(&self, team: TeamId) -> impl Iterator<Item = &Principal> {
        self.directory.principals.values().filter(move |it| it.team_id == team)
    }

    fn changed_principal(&self, mut it: Principal, change: PrincipalChange) -> Result<Principal> {
        if let Some(name) = change.name {
            it.name = names::unique(
                &name,
                self.principals_of(it.team_id).filter(|other| other.id != it.id),
            )?;
        }
        if let Some(repositories) = change.connection_ids {
            let allowed = |typed: &String| match typed
                .parse()
                .ok()
                .filter(|id| it.connection_ids.contains(id))
            {
                Some(kept) => Ok(kept),
                None => self.may_launch(typed, Deliver::None).map(|(repository, _)| repository.id),
            };
            it.connection_ids = repositories.iter().map(allowed).collect::<Result<_>>()?;
        }
        let per_day = change.max_runs_per_day.unwrap_or(it.max_runs_per_day);
        let in_flight = change.max_in_flight.unwrap_or(it.max_in_flight);
        Ok(Principal {
            scopes: change.scopes.unwrap_or(it.scopes),
            max_runs_per_day: names::within("maxRunsPerDay", per_day, 1..=10_000)?,
            max_in_flight: names::within("maxInFlight", in_flight, 1..=100)?,
            disabled: change.disabled.unwrap_or(it.disabled),
            ..it
        })
    }
}
