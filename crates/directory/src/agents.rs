//! The agent library. An edit makes a new version, and only its `isActive` ever changes.

mod built_in;
mod resolve;

use jiff::Timestamp;
use lockwork_core::{AgentScope, Code, McpId, ModelName, OrgId, Result, RuntimeName};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use self::built_in::built_in;
pub use self::resolve::{AgentSummary, ResolvedAgent};
use crate::table::numbered;
use crate::{Caller, Directory, Editor, names};

const MAX_PROMPT_CHARS: usize = 50_000;
const MAX_SKILLS: usize = 50;
const TOOL_KEYS: [&str; 5] = ["readFile", "listDirectory", "writeFile", "bash", "mcp"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentVersion {
    pub key: String,
    pub scope: AgentScope,
    pub organization_id: Option<OrgId>,
    pub version: u32,
    pub is_active: bool,
    /// `null` for a built-in one.
    pub created_at: Option<Timestamp>,
    pub name: String,
    pub description: String,
    pub system_prompt: String,
    pub model_spec: Option<ModelName>,
    /// `null` may only read.
    pub tool_keys: Option<Vec<String>>,
    /// Each is `name`, for the latest revision at a launch, or `name@revision`.
    pub skill_refs: Vec<String>,
    /// `null` leaves it to the default.
    pub runtime: Option<RuntimeName>,
    pub mcp_connection_id: Option<McpId>,
    pub launchable: bool,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewAgent {
    pub key: String,
    /// With its id or name, the agent is that organization's own, and outranks a GLOBAL one there.
    pub organization_id: Option<String>,
    pub name: Option<String>,
    pub description: Option<String>,
    pub system_prompt: String,
    pub model_spec: Option<ModelName>,
    pub tool_keys: Option<Vec<String>>,
    pub skill_refs: Option<Vec<String>>,
    pub runtime: Option<RuntimeName>,
    /// Its id or name.
    pub mcp_connection_id: Option<String>,
    pub launchable: Option<bool>,
}

impl AgentVersion {
    pub(crate) fn place(&self) -> String {
        numbered(&lineage(self.organization_id, &self.key), self.version)
    }
}

fn lineage(organization: Option<OrgId>, key: &str) -> String {
    format!("{}/{key}", organization.map(|id| id.to_string()).unwrap_or_default())
}

impl Directory {
    fn versions(
        &self,
        organization: Option<OrgId>,
        key: &str,
    ) -> impl DoubleEndedIterator<Item = &AgentVersion> + use<'_> {
        self.agents.series(&lineage(organization, key))
    }
}

impl Caller {
    /// Every version, with its prompt.
    pub fn agents(&self) -> Result<impl Iterator<Item = &AgentVersion>> {
        self.as_admin().map(|_| self.directory.agents.values())
    }

    /// `typed` is `key`, for all its versions, or `key@version`. Never empty.
    pub fn agent_versions(
        &self,
        typed: &str,
        organization: Option<&str>,
    ) -> Result<Vec<&AgentVersion>> {
        self.as_admin()?;
        let (key, version) = names::versioned(typed);
        let versions = self.directory.versions(self.organization_id(organization)?, key);
        match Vec::from_iter(
            versions.filter(|it| version.is_none_or(|wanted| wanted == it.version)),
        ) {
            none if none.is_empty() => Err(names::missing(Code::AgentNotFound, "agent", typed)),
            found => Ok(found),
        }
    }

    /// Adds a version, unless the latest is active and the same.
    pub fn save_agent(&self, editor: &mut Editor, new: NewAgent) -> Result<AgentVersion> {
        let permit = self.as_admin()?;
        let mut it = self.checked_agent(new)?;
        if let Some(latest) = self.directory.versions(it.organization_id, &it.key).next_back() {
            it.key.clone_from(&latest.key);
            if *latest
                == (AgentVersion {
                    version: latest.version,
                    created_at: latest.created_at,
                    ..it.clone()
                })
            {
                return Ok(latest.clone());
            }
            it.version = latest.version + 1;
        }
        let target = format!("{}@{}", it.key, it.version);
        let detail = serde_json::json!({"organizationId": it.organization_id});
        Ok(editor.change(permit, "agent.create", target, &detail).agents.put(it.place(), it))
    }

    /// For the versions that [`agent_versions`](Self::agent_versions) gives.
    pub fn set_agent_active(
        &self,
        editor: &mut Editor,
        typed: &str,
        organization: Option<&str>,
        is_active: bool,
    ) -> Result<Vec<AgentVersion>> {
        let versions = self.agent_versions(typed, organization)?;
        let detail = serde_json::json!({"organizationId": versions[0].organization_id, "isActive": is_active});
        let draft = editor.change(self.as_admin()?, "agent.change", typed.trim(), &detail);
        let changed = |it: &AgentVersion| {
            draft.agents.put(it.place(), AgentVersion { is_active, ..it.clone() })
        };
        Ok(versions.into_iter().map(changed).collect())
    }

    fn organization_id(&self, typed: Option<&str>) -> Result<Option<OrgId>> {
        typed.map(|_| self.organization(typed).map(|it| it.id)).transpose()
    }

    fn checked_agent(&self, new: NewAgent) -> Result<AgentVersion> {
        let key = names::key("key", &new.key)?;
        if built_in::is_reserved(&key) {
            return Err(names::invalid("key", "is reserved for a part of Lockwork"));
        }
        let skill_refs = new.skill_refs.unwrap_or_default();
        names::within("the number of skillRefs", skill_refs.len(), 0..=MAX_SKILLS)?;
        skill_refs.iter().try_for_each(|typed| self.directory.skill(typed).map(drop))?;
        let tools =
            |keys: Vec<String>| keys.iter().map(|it| one_of("toolKeys", it, &TOOL_KEYS)).collect();
        let organization_id = self.organization_id(new.organization_id.as_deref())?;
        Ok(AgentVersion {
            scope: organization_id.map_or(AgentScope::Global, |_| AgentScope::Organization),
            organization_id,
            version: 1,
            is_active: true,
            created_at: Some(Timestamp::now()),
            name: names::line("name", new.name.as_deref().unwrap_or(&key))?,
            description: names::text(
                "description",
                &new.description.unwrap_or_default(),
                0..=1000,
            )?,
            system_prompt: names::text("systemPrompt", &new.system_prompt, 1..=MAX_PROMPT_CHARS)?,
            model_spec: new.model_spec,
            tool_keys: new.tool_keys.map(tools).transpose()?,
            skill_refs,
            runtime: new.runtime,
            mcp_connection_id: new
                .mcp_connection_id
                .map(|it| self.mcp_for_agent(&it))
                .transpose()?,
            launchable: new.launchable.unwrap_or(true),
            key,
        })
    }
}

fn one_of(field: &str, typed: &str, known: &[&str]) -> Result<String> {
    let found = known.iter().find(|it| it.eq_ignore_ascii_case(typed.trim()));
    let rule =
        || format!("holds `{}`, and may hold only: {}", names::quoted(typed), known.join(", "));
    found.map(|&it| it.to_owned()).ok_or_else(|| names::invalid(field, rule()))
}
