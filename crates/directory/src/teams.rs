use lockwork_core::{OrgId, Result, TeamId, UserId};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::names::{self, Named, find};
use crate::{Caller, Editor, Role};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Team {
    pub id: TeamId,
    pub organization_id: OrgId,
    pub name: String,
    pub monthly_budget_usd_cents: Option<u64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewTeam {
    pub name: String,
    /// Its id or name. Without it, the default one.
    pub organization_id: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TeamChange {
    pub name: Option<String>,
    /// `null` removes the cap. Either takes an ORG_ADMIN.
    #[serde(default, with = "serde_with::rust::double_option")]
    pub monthly_budget_usd_cents: Option<Option<u64>>,
}

#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub user_id: UserId,
    pub name: String,
    /// `null` for someone who has just been removed.
    pub role: Option<Role>,
}

impl Team {
    pub(crate) fn first() -> Self {
        let (id, organization_id) = (TeamId::DEFAULT, OrgId::DEFAULT);
        Self { id, organization_id, name: "default".to_owned(), monthly_budget_usd_cents: None }
    }
}

impl Named for Team {
    type Id = TeamId;
    const KIND: &'static str = "team";

    fn id(&self) -> TeamId {
        self.id
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl Caller {
    /// All those of the caller's organizations, so that a repository can be shared with them.
    pub fn teams(&self) -> Result<impl Iterator<Item = &Team>> {
        self.person()?;
        Ok(self.directory.teams.values().filter(|team| self.sees(team.organization_id)))
    }

    pub fn team(&self, typed: &str) -> Result<&Team> {
        find(self.teams()?, typed)
    }

    pub fn members(&self, team: &str) -> Result<impl Iterator<Item = Member>> {
        let team = self.team(team)?.id;
        Ok(self.directory.users.values().filter_map(move |user| {
            let role = Some(*user.teams.get(&team)?);
            Some(Member { user_id: user.id, name: user.name.clone(), role })
        }))
    }

    pub fn create_team(&self, editor: &mut Editor, new: NewTeam) -> Result<Team> {
        let organization_id = self.organization(new.organization_id.as_deref())?.id;
        let permit = self.as_founder_in(organization_id)?;
        let mut it = Team { id: TeamId::random(), organization_id, ..Team::first() };
        it.name = self.team_name(&new.name, &it)?;
        let draft = editor.change(permit, "team.create", it.id, &it);
        if self.role_in(&it).is_none() {
            let mut founder = self.person()?.clone();
            founder.teams.insert(it.id, Role::Lead);
            draft.users.put(founder.id, founder);
        }
        Ok(draft.teams.put(it.id, it))
    }

    pub fn change_team(
        &self,
        editor: &mut Editor,
        typed: &str,
        change: TeamChange,
    ) -> Result<Team> {
        let (mut permit, team) = self.as_lead_of(typed)?;
        let mut it = team.clone();
        if let Some(name) = change.name {
            it.name = self.team_name(&name, team)?;
        }
        if let Some(cap) = change.monthly_budget_usd_cents {
            permit = self.as_admin_of(it.organization_id)?;
            it.monthly_budget_usd_cents = names::cap(cap)?;
        }
        Ok(editor.change(permit, "team.change", it.id, &it).teams.put(it.id, it))
    }

    /// Without a role, the user leaves the team.
    pub fn set_team_role(
        &self,
        editor: &mut Editor,
        team: &str,
        user: &str,
        role: Option<Role>,
    ) -> Result<Member> {
        let (team, mut user) = (self.team(team)?, self.known_user(user)?.clone());
        let highest = role.max(user.teams.get(&team.id).copied()).unwrap_or_default();
        let mut permit = self.as_peer_of(highest, team)?;
        if role.is_some() && !user.organizations.contains_key(&team.organization_id) {
            permit = self.as_admin_of(team.organization_id)?;
            user.organizations.insert(team.organization_id, Default::default());
        }
        user.teams.remove(&team.id);
        user.teams.extend(role.map(|role| (team.id, role)));
        let detail = json!({"userId": user.id, "role": role});
        let user = editor.change(permit, "team.member", team.id, &detail).users.put(user.id, user);
        Ok(Member { user_id: user.id, name: user.name, role })
    }

    fn team_name(&self, typed: &str, team: &Team) -> Result<String> {
        let is_rival = |it: &&Team| it.organization_id == team.organization_id && it.id != team.id;
        names::unique(typed, self.directory.teams.values().filter(is_rival))
    }
}
