use lockwork_core::{OrgId, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::names::{self, Named, find};
use crate::{Caller, Editor, User};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Organization {
    pub id: OrgId,
    pub name: String,
    pub monthly_budget_usd_cents: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum OrgRole {
    #[default]
    Member,
    OrgAdmin,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewOrganization {
    pub name: String,
    pub monthly_budget_usd_cents: Option<u64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OrganizationChange {
    pub name: Option<String>,
    /// `null` removes the cap.
    #[serde(default, with = "serde_with::rust::double_option")]
    pub monthly_budget_usd_cents: Option<Option<u64>>,
}

impl Organization {
    pub(crate) fn first() -> Self {
        Self { id: OrgId::DEFAULT, name: "default".to_owned(), monthly_budget_usd_cents: None }
    }
}

impl Named for Organization {
    type Id = OrgId;
    const KIND: &'static str = "organization";

    fn id(&self) -> OrgId {
        self.id
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl Caller {
    pub fn organizations(&self) -> Result<impl Iterator<Item = &Organization>> {
        self.person()?;
        Ok(self.directory.organizations.values().filter(|it| self.sees(it.id)))
    }

    /// Without a name, the default one.
    pub fn organization(&self, typed: Option<&str>) -> Result<&Organization> {
        find(self.organizations()?, typed.unwrap_or(&OrgId::DEFAULT.to_string()))
    }

    pub fn create_organization(
        &self,
        editor: &mut Editor,
        new: NewOrganization,
    ) -> Result<Organization> {
        let permit = self.as_admin()?;
        let it = Organization {
            id: OrgId::random(),
            name: names::unique(&new.name, self.directory.organizations.values())?,
            monthly_budget_usd_cents: names::cap(new.monthly_budget_usd_cents)?,
        };
        Ok(editor.change(permit, "organization.create", it.id, &it).organizations.put(it.id, it))
    }

    pub fn change_organization(
        &self,
        editor: &mut Editor,
        typed: &str,
        change: OrganizationChange,
    ) -> Result<Organization> {
        let mut it = self.organization(Some(typed))?.clone();
        let permit = self.as_admin()?;
        if let Some(name) = change.name {
            let others = self.directory.organizations.values().filter(|other| other.id != it.id);
            it.name = names::unique(&name, others)?;
        }
        it.monthly_budget_usd_cents =
            names::cap(change.monthly_budget_usd_cents.unwrap_or(it.monthly_budget_usd_cents))?;
        Ok(editor.change(permit, "organization.change", it.id, &it).organizations.put(it.id, it))
    }

    /// Without a role, the user leaves it and all its teams.
    pub fn set_organization_role(
        &self,
        editor: &mut Editor,
        organization: &str,
        user: &str,
        role: Option<OrgRole>,
    ) -> Result<User> {
        let id = self.organization(Some(organization))?.id;
        let (permit, mut user) = (self.as_admin_of(id)?, self.known_user(user)?.clone());
        match role {
            Some(role) => drop(user.organizations.insert(id, role)),
            None => {
                user.organizations.remove(&id);
                let teams = &self.directory.teams;
                user.teams
                    .retain(|team, _| teams.get(team).is_some_and(|it| it.organization_id != id));
            }
        }
        let detail = json!({"userId": user.id, "role": role});
        Ok(self.as_shown(
            &editor.change(permit, "organization.member", id, &detail).users.put(user.id, user),
        ))
    }
}
