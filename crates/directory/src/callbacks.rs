//! Callback endpoints: the places that a team has agreed to be called at.

mod address;
mod signing;
mod slack;

use std::collections::BTreeSet;

use jiff::Timestamp;
use lockwork_core::{Code, EndpointId, Error, Result, TeamId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::address::CallbackUrl;
pub use self::signing::EndpointWithSecret;
pub use self::slack::NewSlackWebhook;
use crate::access::Permit;
use crate::names::{self, Named, find};
use crate::{Caller, Directory, Editor, Identity, SecretKey};

const MAX_ENDPOINTS_OF_A_TEAM: usize = 100;

/// Fails if the network's rules refuse an endpoint's origin, which this crate does not know.
pub type CheckOrigin = fn(&Endpoint) -> Result<()>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub enum CallbackEvent {
    #[serde(rename = "run.completed")]
    Completed,
    #[serde(rename = "run.waiting_for_human")]
    WaitingForHuman,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Endpoint {
    pub id: EndpointId,
    pub team_id: TeamId,
    pub name: String,
    pub origin: String,
    pub path_prefix: String,
    pub events: BTreeSet<CallbackEvent>,
    pub allow_private_network: bool,
    pub disabled: bool,
    /// It is sent the team's notes, and no launch can name it.
    pub is_slack: bool,
    /// Until then the secret before the last rotation signs too.
    pub previous_secret_expires_at: Option<Timestamp>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewEndpoint {
    pub name: String,
    /// Such as `https://ci.example.com`.
    pub origin: String,
    /// `/` unless given.
    pub path_prefix: Option<String>,
    /// All unless given.
    pub events: Option<BTreeSet<CallbackEvent>>,
    /// Admits http, and private and loopback addresses. It takes an ADMIN.
    pub allow_private_network: Option<bool>,
    pub disabled: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EndpointChange {
    pub name: Option<String>,
    pub origin: Option<String>,
    pub path_prefix: Option<String>,
    pub events: Option<BTreeSet<CallbackEvent>>,
    /// It takes an ADMIN to set it, or to keep it for another origin.
    pub allow_private_network: Option<bool>,
    pub disabled: Option<bool>,
}

impl Named for Endpoint {
    type Id = EndpointId;
    const KIND: &'static str = "callback endpoint";

    fn id(&self) -> EndpointId {
        self.id
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl Directory {
    pub fn endpoint(&self, id: EndpointId) -> Option<&Endpoint> {
        self.callback_endpoints.get(&id)
    }
}

impl Caller {
    pub fn endpoints(&self, team: &str) -> Result<impl Iterator<Item = &Endpoint>> {
        self.as_lead_of(team).map(|(_, team)| self.endpoints_of(team.id))
    }

    pub fn endpoint(&self, team: &str, typed: &str) -> Result<&Endpoint> {
        self.managed_endpoint(team, typed).map(|(_, endpoint)| endpoint)
    }

    pub fn create_endpoint(
        &self,
        editor: &mut Editor,
        team: &str,
        new: NewEndpoint,
        key: &SecretKey,
        check: CheckOrigin,
    ) -> Result<EndpointWithSecret> {
        let (permit, it) = self.new_endpoint(team, new, check)?;
        editor.change(permit, "callback.create", it.id, &it).give_new_secret(it, key)
    }

    fn new_endpoint(
        &self,
        team: &str,
        new: NewEndpoint,
        check: CheckOrigin,
    ) -> Result<(Permit, Endpoint)> {
        let (permit, team) = self.as_lead_of(team)?;
        if self.endpoints_of(team.id).count() >= MAX_ENDPOINTS_OF_A_TEAM {
            let message = format!("the team has {MAX_ENDPOINTS_OF_A_TEAM} callback endpoints");
            return Err(Error::new(Code::InvalidRequest, message, "remove one first"));
        }
        let blank = Endpoint {
            id: EndpointId::random(),
            team_id: team.id,
            name: String::new(),
            origin: String::new(),
            path_prefix: "/".to_owned(),
            events: [CallbackEvent::Completed, CallbackEvent::WaitingForHuman].into(),
            allow_private_network: false,
            disabled: false,
            is_slack: false,
            previous_secret_expires_at: None,
        };
        let change = EndpointChange {
            name: Some(new.name),
            origin: Some(new.origin),
            path_prefix: new.path_prefix,
            events: new.events,
            allow_private_network: new.allow_private_network,
            disabled: new.disabled,
        };
        Ok((permit, self.changed_endpoint(&blank, change, check)?))
    }

    pub fn change_endpoint(
        &self,
        editor: &mut Editor,
        team: &str,
        typed: &str,
        change: EndpointChange,
        check: CheckOrigin,
    ) -> Result<Endpoint> {
        let (permit, old) = self.managed_endpoint(team, typed)?;
        let it = self.changed_endpoint(old, change, check)?;
        Ok(editor.change(permit, "callback.change", it.id, &it).callback_endpoints.put(it.id, it))
    }

    pub fn rotate_endpoint_secret(
        &self,
        editor: &mut Editor,
        team: &str,
        typed: &str,
        key: &SecretKey,
    ) -> Result<EndpointWithSecret> {
        let (permit, it) = self.managed_endpoint(team, typed)?;
        it.require_plain()?;
        editor.change(permit, "callback.rotate", it.id, &()).give_new_secret(it.clone(), key)
    }

    pub fn remove_endpoint(
        &self,
        editor: &mut Editor,
        team: &str,
        typed: &str,
    ) -> Result<Endpoint> {
        let (permit, it) = self.managed_endpoint(team, typed)?;
        let draft = editor.change(permit, "callback.remove", it.id, it);
        draft.callback_endpoints.remove(it.id);
        draft.forget_secrets_of(it.id);
        Ok(it.clone())
    }

    /// The endpoint that a launch names.
    pub fn may_call_back(&self, typed: &str) -> Result<&Endpoint> {
        find(self.usable_endpoints(), typed).map_err(|error| match error.code {
            Code::NotFound => names::missing(Code::CallbackEndpointNotFound, Endpoint::KIND, typed),
            _ => error,
        })
    }

    /// The endpoint that covers most of a launch's URL.
    pub fn may_call_back_at(&self, url: &CallbackUrl) -> Result<&Endpoint> {
        let longest = self.usable_endpoints().filter_map(|it| it.covered_length(url)).max();
        let is_best = |it: &&Endpoint| longest.is_some() && it.covered_length(url) == longest;
        let mut best = self.usable_endpoints().filter(is_best);
        match (best.next(), best.next()) {
            (Some(only), None) => Ok(only),
            (None, _) => Err(Error::new(
                Code::CallbackUrlNotRegistered,
                "no callback endpoint of your teams covers that URL",
                "ask a LEAD of your team to register its origin",
            )),
            (Some(one), Some(other)) => Err(Error::new(
                Code::CallbackUrlAmbiguous,
                format!("the endpoints {} and {} cover that URL equally", one.id, other.id),
                "give `endpointId` instead, or have one of them changed",
            )),
        }
    }

    fn usable_endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        let belongs_to = |team| match &self.identity {
            Identity::ServicePrincipal(principal) => principal.team_id == team,
            Identity::User(_) => {
                self.directory.teams.get(&team).is_some_and(|it| self.role_in(it).is_some())
            }
        };
        let all = self.directory.callback_endpoints.values();
        all.filter(move |it| !it.disabled && !it.is_slack && belongs_to(it.team_id))
    }

    fn managed_endpoint(&self, team: &str, typed: &str) -> Result<(Permit, &Endpoint)> {
        let (permit, team) = self.as_lead_of(team)?;
        Ok((permit, find(self.endpoints_of(team.id), typed)?))
    }

    fn endpoints_of(&self, team: TeamId) -> impl Iterator<Item = &Endpoint> {
        self.directory.callback_endpoints.values().filter(move |it| it.team_id == team)
    }

    fn changed_endpoint(
        &self,
        old: &Endpoint,
        change: EndpointChange,
        check: CheckOrigin,
    ) -> Result<Endpoint> {
        let mut it = old.clone();
        if change.origin.is_some() || change.path_prefix.is_some() || change.events.is_some() {
            old.require_plain()?;
        }
        if let Some(name) = change.name {
            let others = self.endpoints_of(old.team_id).filter(|other| other.id != old.id);
            it.name = names::unique(&name, others)?;
        }
        if let Some(origin) = change.origin {
            it.origin = address::origin(&origin)?;
        }
        if let Some(prefix) = change.path_prefix {
            it.path_prefix = address::path_prefix(&it.origin, &prefix)?;
        }
        it.events = change.events.unwrap_or(it.events);
        if it.events.is_empty() {
            return Err(names::invalid("events", "must name at least one"));
        }
        it.disabled = change.disabled.unwrap_or(it.disabled);
        it.allow_private_network = change.allow_private_network.unwrap_or(it.allow_private_network);
        let was_allowed = old.allow_private_network && old.origin == it.origin;
        self.check_private_network(it.allow_private_network, was_allowed)?;
        check(&it).map(|()| it)
    }
}
