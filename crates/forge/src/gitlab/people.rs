//! Users: which are bots, and what each may do in the project.

use serde::{Deserialize, Serialize};

use super::GitLab;
use super::wire::User;
use crate::api::locked;
use crate::failure::Optional;
use crate::{Access, Author, Failure};

const DEVELOPER: u32 = 30;
const GUEST: u32 = 10;
const MAX_REMEMBERED: usize = 1000;

#[derive(Deserialize, Serialize)]
struct Member {
    access_level: u32,
    state: Option<String>,
    membership_state: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Profile {
    #[serde(default)]
    bot: bool,
}

impl GitLab {
    pub(super) async fn user_id(&self, login: &str) -> Result<Option<u64>, Failure> {
        let found: Vec<User> =
            self.root.beneath(&["users"]).asking("username", login).get().await?;
        Ok(found.into_iter().find(|it| it.username.eq_ignore_ascii_case(login)).map(|it| it.id))
    }

    pub(super) async fn membership(&self, login: &str) -> Result<Access, Failure> {
        let Some(id) = self.user_id(login).await? else { return Ok(Access::None) };
        let member = self.api.beneath(&["members", "all", &id.to_string()]);
        let is_active = |it: &Member| {
            [&it.state, &it.membership_state].into_iter().flatten().all(|it| it == "active")
        };
        Ok(match member.get().await.unless(&[404])?.filter(is_active).map(|it| it.access_level) {
            Some(DEVELOPER..) => Access::Write,
            Some(GUEST..) => Access::Read,
            _ => Access::None,
        })
    }

    /// Only a user's own page says that it is a bot, and GitLab limits those tightly.
    pub(super) async fn author(&self, User { id, username }: User) -> Result<Author, Failure> {
        let known = locked(&self.is_bot).get(&id).copied();
        if let Some(is_bot) = known.or(is_a_tokens_name(&username).then_some(true)) {
            return Ok(Author { login: username, is_bot });
        }
        let profile = self.root.beneath(&["users", &id.to_string()]).get::<Profile>().await;
        let is_bot = profile.unless(&[403, 404])?.is_some_and(|it| it.bot);
        let mut remembered = locked(&self.is_bot);
        if remembered.len() == MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(id, is_bot);
        Ok(Author { login: username, is_bot })
    }
}

/// That of the user behind a project's or a group's access token.
fn is_a_tokens_name(username: &str) -> bool {
    matches!(
        Vec::from_iter(username.split('_'))[..],
        ["project" | "group", id, bot, ..] if id.parse::<u64>().is_ok() && bot.starts_with("bot")
    )
}
