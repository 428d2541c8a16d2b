//! Skills: named text for agents' prompts. A revision never changes.

use jiff::Timestamp;
use lockwork_core::{Code, Result};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::names;
use crate::table::numbered;
use crate::{Caller, Directory, Editor};

const MAX_TEXT_CHARS: usize = 50_000;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Skill {
    pub name: String,
    pub revision: u32,
    pub text: String,
    pub created_at: Timestamp,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSkill {
    pub name: String,
    pub text: String,
}

impl Directory {
    /// `typed` is `name`, for its latest revision, or `name@revision`.
    pub(crate) fn skill(&self, typed: &str) -> Result<&Skill> {
        let (name, revision) = names::versioned(typed);
        let found = self
            .skills
            .series(name)
            .rfind(|it| revision.is_none_or(|wanted| wanted == it.revision));
        found.ok_or_else(|| names::missing(Code::NotFound, "skill", typed))
    }
}

impl Caller {
    /// Every revision.
    pub fn skills(&self) -> Result<impl Iterator<Item = &Skill>> {
        self.as_admin().map(|_| self.directory.skills.values())
    }

    pub fn skill(&self, typed: &str) -> Result<&Skill> {
        self.as_admin().and_then(|_| self.directory.skill(typed))
    }

    /// Adds a revision, unless the latest says the same.
    pub fn save_skill(&self, editor: &mut Editor, new: NewSkill) -> Result<Skill> {
        let permit = self.as_admin()?;
        let (name, text) =
            (names::key("name", &new.name)?, names::text("text", &new.text, 1..=MAX_TEXT_CHARS)?);
        let latest = self.directory.skills.series(&name).next_back();
        if let Some(same) = latest.filter(|it| it.text == text) {
            return Ok(same.clone());
        }
        let revision = latest.map_or(1, |it| it.revision + 1);
        let draft = editor.change(permit, "skill.create", format!("{name}@{revision}"), &());
        Ok(draft.skills.put(
            numbered(&name, revision),
            Skill { name, revision, text, created_at: Timestamp::now() },
        ))
    }
}
