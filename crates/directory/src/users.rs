use std::collections::BTreeMap;

use lockwork_core::{OrgId, Result, TeamId, UserId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::names::{self, Named, find};
use crate::{Caller, Editor, OrgRole, Role, credit};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct User {
    pub id: UserId,
    /// A login or an email address.
    pub name: String,
    /// An ADMIN vouches for it, and commits may credit it.
    pub verified_email: Option<String>,
    pub role: Role,
    pub is_active: bool,
    pub monthly_budget_usd_cents: Option<u64>,
    #[schema(value_type = BTreeMap<String, OrgRole>)]
    pub organizations: BTreeMap<OrgId, OrgRole>,
    #[schema(value_type = BTreeMap<String, Role>)]
    pub teams: BTreeMap<TeamId, Role>,
    /// Their linked accounts, by site.
    pub forge_logins: BTreeMap<String, String>,
}

/// They start in no team, and so can reach nothing.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewUser {
    pub name: String,
    pub verified_email: Option<String>,
    #[serde(default)]
    pub role: Role,
    pub monthly_budget_usd_cents: Option<u64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UserChange {
    pub name: Option<String>,
    /// `null` removes it.
    #[serde(default, with = "serde_with::rust::double_option")]
    pub verified_email: Option<Option<String>>,
    pub role: Option<Role>,
    pub is_active: Option<bool>,
    /// `null` removes the cap.
    #[serde(default, with = "serde_with::rust::double_option")]
    pub monthly_budget_usd_cents: Option<Option<u64>>,
}

impl User {
    pub(crate) fn first() -> Self {
        Self {
            id: UserId::FIRST,
            name: "admin".to_owned(),
            verified_email: None,
            role: Role::Admin,
            is_active: true,
            monthly_budget_usd_cents: None,
            organizations: [(OrgId::DEFAULT, OrgRole::OrgAdmin)].into(),
            teams: [(TeamId::DEFAULT, Role::Admin)].into(),
            forge_logins: BTreeMap::new(),
        }
    }
}

impl Named for User {
    type Id = UserId;
    const KIND: &'static str = "user";

    fn id(&self) -> UserId {
        self.id
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl Caller {
    /// The caller, and those who share an organization with them.
    pub fn users(&self) -> Result<impl Iterator<Item = User>> {
        Ok(self.known_users()?.map(|user| self.as_shown(user)))
    }

    pub fn user(&self, typed: &str) -> Result<User> {
        self.known_user(typed).map(|user| self.as_shown(user))
    }

    pub(crate) fn known_user(&self, typed: &str) -> Result<&User> {
        find(self.known_users()?, typed)
    }

    fn known_users(&self) -> Result<impl Iterator<Item = &User>> {
        let own = self.person()?.id;
        Ok(self.directory.users.values().filter(move |user| {
            self.is_admin() || user.id == own || user.organizations.keys().any(|id| self.sees(*id))
        }))
    }

    /// Without the memberships that are out of the caller's sight.
    pub(crate) fn as_shown(&self, user: &User) -> User {
        let mut user = user.clone();
        user.organizations.retain(|id, _| self.sees(*id));
        let teams = &self.directory.teams;
        user.teams
            .retain(|id, _| teams.get(id).is_some_and(|team| self.sees(team.organization_id)));
        user
    }

    pub fn create_user(&self, editor: &mut Editor, new: NewUser) -> Result<User> {
        let permit = self.as_admin()?;
        let it = User {
            id: UserId::random(),
            name: names::unique(&new.name, self.directory.users.values())?,
            verified_email: verified(new.verified_email)?,
            role: new.role,
            is_active: true,
            monthly_budget_usd_cents: names::cap(new.monthly_budget_usd_cents)?,
            organizations: BTreeMap::new(),
            teams: BTreeMap::new(),
            forge_logins: BTreeMap::new(),
        };
        Ok(editor.change(permit, "user.create", it.id, &it).users.put(it.id, it))
    }

    pub fn change_user(
        &self,
        editor: &mut Editor,
        typed: &str,
        change: UserChange,
    ) -> Result<User> {
        let (mut it, permit) = (self.known_user(typed)?.clone(), self.as_admin()?);
        let id = it.id;
        let others = || self.directory.users.values().filter(|other| other.id != id);
        if let Some(name) = change.name {
            it.name = names::unique(&name, others())?;
        }
        it.verified_email = verified(change.verified_email.unwrap_or(it.verified_email))?;
        it.role = change.role.unwrap_or(it.role);
        it.is_active = change.is_active.unwrap_or(it.is_active);
        it.monthly_budget_usd_cents =
            names::cap(change.monthly_budget_usd_cents.unwrap_or(it.monthly_budget_usd_cents))?;
        if !others().chain([&it]).any(|user| user.is_active && user.role == Role::Admin) {
            return Err(names::invalid("role", "and `isActive` must leave one active ADMIN"));
        }
        Ok(editor.change(permit, "user.change", id, &it).users.put(id, it))
    }
}

fn verified(typed: Option<String>) -> Result<Option<String>> {
    typed.map(|it| credit::address("verifiedEmail", &it)).transpose()
}
