//! Who may push. Gitea answers that only to a repository's administrators, and even then leaves out
//! what a team grants unit by unit. So it is pieced together, and what cannot be shown is not given.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Gitea;
use crate::api::Api;
use crate::failure::Optional;
use crate::github::wire::{Repository, User};
use crate::{Access, Failure, Forge};

#[derive(Deserialize, Serialize)]
struct Team {
    id: u64,
    units_map: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize, Serialize)]
struct Standing {
    is_owner: bool,
}

#[derive(Deserialize, Serialize)]
struct AsSeen {
    #[serde(flatten)]
    repository: Repository,
    permissions: Permissions,
}

#[derive(Deserialize, Serialize)]
struct Permissions {
    push: bool,
}

impl Team {
    fn may_push(&self) -> bool {
        let on_code = self.units_map.as_ref().and_then(|it| it.get("repo.code"));
        on_code.is_some_and(|it| matches!(it.as_str(), "write" | "admin" | "owner"))
    }
}

impl Gitea {
    /// Git cannot tell: Gitea lets any reader begin a push, since one to `refs/for/` is a proposal.
    pub(super) async fn check_own_access(&self) -> Result<(), Failure> {
        let AsSeen { repository, permissions } = self.0.api.get().await?;
        repository.check().and(if permissions.push { Ok(()) } else { Err(Failure::ReadOnly) })
    }

    pub(super) async fn proven_access(&self, login: &str) -> Result<Access, Failure> {
        let told = self.0.access_of(login).await.unless(&[403])?;
        if told == Some(Access::Write) {
            return Ok(Access::Write);
        }
        if has(self.0.api.beneath(&["assignees"]), login).await? {
            return self.access_of_assignee(login).await;
        }
        Ok(match told {
            Some(told) => told,
            None if has(self.0.api.beneath(&["reviewers"]), login).await? => Access::Read,
            None => Access::None,
        })
    }

    /// Assignees are those who may push, and the members of the repository's other teams too.
    async fn access_of_assignee(&self, login: &str) -> Result<Access, Failure> {
        // A person's repository has no teams.
        let teams = self.0.api.beneath(&["teams"]).get::<Vec<Team>>().await.unless(&[405])?;
        let (teams, mut may_only_read, mut is_any_hidden) =
            (teams.unwrap_or_default(), false, false);
        if teams.iter().all(Team::may_push) {
            return Ok(Access::Write);
        }
        for team in teams {
            let members = self.0.root.beneath(&["teams", &team.id.to_string(), "members"]);
            // Only a team's members and the organization's owners may see who is in it.
            let members = members.all::<Vec<User>>().await.unless(&[403, 404])?;
            is_any_hidden |= members.is_none();
            match (team.may_push(), members.map(|it| is_among(&it, login))) {
                (true, Some(true)) => return Ok(Access::Write),
                (false, Some(true) | None) => may_only_read = true,
                _ => {}
            }
        }
        if !may_only_read {
            return Ok(Access::Write);
        }
        let standing = self.0.root.beneath(&["users", login, "orgs", &self.0.owner, "permissions"]);
        Ok(match standing.get().await.unless(&[403, 404])? {
            Some(Standing { is_owner: true }) => Access::Write,
            _ if is_any_hidden => Access::Unproven,
            _ => Access::Read,
        })
    }
}

async fn has(list: Api, login: &str) -> Result<bool, Failure> {
    Ok(is_among(&list.get::<Vec<User>>().await?, login))
}

fn is_among(users: &[User], login: &str) -> bool {
    users.iter().any(|it| it.login.eq_ignore_ascii_case(login))
}
