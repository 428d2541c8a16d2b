//! Which version a launch gets.

use std::collections::BTreeSet;

use lockwork_core::{AgentPin, AgentScope, Code, Error, OrgId, Result, listed};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{AgentVersion, built_in};
use crate::{Caller, Directory, Skill, names};

const MAX_SUGGESTED: usize = 20;

#[derive(Clone)]
pub struct ResolvedAgent {
    pub version: AgentVersion,
    skills: Vec<Skill>,
    is_pinned: bool,
}

/// What may be launched, and never how it works.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentSummary {
    pub key: String,
    pub name: String,
    pub description: String,
    pub scope: AgentScope,
    pub version: u32,
    /// Empty while an organization's own agent has the key.
    pub pinnable_versions: Vec<u32>,
}

impl ResolvedAgent {
    /// As a re-run should ask for it.
    pub fn name(&self) -> String {
        let AgentVersion { key, version, .. } = &self.version;
        if self.is_pinned { format!("{key}@{version}") } else { key.clone() }
    }

    pub fn pin(&self) -> AgentPin {
        let skills = self.skills.iter().map(|skill| skill.revision).collect();
        AgentPin { scope: self.version.scope, version: self.version.version, skills }
    }

    /// Its system prompt, with its skills.
    pub fn role(&self) -> String {
        let skills = self
            .skills
            .iter()
            .map(|skill| format!("\n\n# Skill: {}\n\n{}", skill.name, skill.text));
        self.version.system_prompt.clone() + &String::from_iter(skills)
    }
}

impl Directory {
    /// `typed` is `key`, or `key@version` for a GLOBAL version.
    pub fn resolve_agent(&self, typed: &str, organization: OrgId) -> Result<ResolvedAgent> {
        let (key, number) = names::versioned(typed);
        let version = match (self.latest(Some(organization), key), number) {
            (Some(_), Some(_)) => {
                let message = format!(
                    "the organization has its own `{key}`, so a GLOBAL version cannot be pinned"
                );
                return Err(Error::new(Code::AgentPinShadowed, message, "leave out the @version"));
            }
            (own, None) => own.or_else(|| self.latest(None, key)),
            (None, Some(number)) => self.versions(None, key).find(|it| it.version == number),
        };
        let version = self.launchable(typed, version, organization)?;
        let skills = version.skill_refs.iter().map(|typed| self.skill(typed).cloned());
        Ok(ResolvedAgent {
            version: version.clone(),
            skills: skills.collect::<Result<_>>()?,
            is_pinned: number.is_some(),
        })
    }

    /// What a launch resolved, unless that has been deactivated since.
    pub fn pinned_agent(
        &self,
        typed: &str,
        pin: &AgentPin,
        organization: OrgId,
    ) -> Result<ResolvedAgent> {
        let (key, number) = names::versioned(typed);
        let owner = (pin.scope == AgentScope::Organization).then_some(organization);
        let version = self.versions(owner, key).find(|it| it.version == pin.version);
        let version = self.launchable(typed, version, organization)?;
        let skills = version.skill_refs.iter().zip(&pin.skills).map(|(typed, revision)| {
            self.skill(&format!("{}@{revision}", names::versioned(typed).0)).cloned()
        });
        Ok(ResolvedAgent {
            version: version.clone(),
            skills: skills.collect::<Result<_>>()?,
            is_pinned: number.is_some(),
        })
    }

    fn launchable<'a>(
        &self,
        typed: &str,
        found: Option<&'a AgentVersion>,
        organization: OrgId,
    ) -> Result<&'a AgentVersion> {
        let (name, is_reserved) =
            (names::quoted(typed.trim()), built_in::is_reserved(names::versioned(typed).0));
        let (code, message) = match found.filter(|it| it.is_active) {
            Some(version) if version.launchable => return Ok(version),
            None if !is_reserved => {
                (Code::AgentNotFound, format!("there is no active agent `{name}`"))
            }
            _ => (Code::AgentNotLaunchable, format!("`{name}` cannot be launched")),
        };
        let keys = self.summaries(Some(organization)).into_iter().map(|it| it.key);
        Err(Error::new(code, message, format!("use one of: {}", listed(keys, MAX_SUGGESTED))))
    }

    fn latest(&self, organization: Option<OrgId>, key: &str) -> Option<&AgentVersion> {
        self.versions(organization, key).rfind(|it| it.is_active)
    }

    fn summaries(&self, organization: Option<OrgId>) -> Vec<AgentSummary> {
        let keys: BTreeSet<String> =
            self.agents.values().map(|it| it.key.to_ascii_lowercase()).collect();
        let summary = |key: &String| {
            let own = organization.and_then(|_| self.latest(organization, key));
            let it = own.or_else(|| self.latest(None, key)).filter(|it| it.launchable)?;
            let pinnable = self
                .versions(None, key)
                .filter(|it| own.is_none() && it.is_active && it.launchable);
            Some(AgentSummary {
                key: it.key.clone(),
                name: it.name.clone(),
                description: it.description.clone(),
                scope: it.scope,
                version: it.version,
                pinnable_versions: pinnable.map(|it| it.version).collect(),
            })
        };
        keys.iter().filter_map(summary).collect()
    }
}

impl Caller {
    /// GLOBAL ones, and with a repository those of its organization.
    pub fn launchable_agents(&self, repository: Option<&str>) -> Result<Vec<AgentSummary>> {
        self.person()?;
        let repository = repository.map(|typed| self.active_repository(typed)).transpose()?;
        let team = repository.and_then(|it| self.directory.teams.get(&it.team_id));
        // Without a server, every run is the default organization's.
        let local = self.is_operator().then_some(OrgId::DEFAULT);
        Ok(self.directory.summaries(team.map(|it| it.organization_id).or(local)))
    }
}
