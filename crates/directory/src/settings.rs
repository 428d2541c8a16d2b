//! The platform's settings. A team's outrank its organization's, which outrank the platform's.

use lockwork_core::{Code, Error, OrgId, Result, TeamId, Tier};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::names::{self, within};
use crate::{Attribution, Caller, Directory, Editor, GateMode, credit};

pub(crate) const STEPS: std::ops::RangeInclusive<u32> = 1..=500;
pub(crate) const SECONDS: std::ops::RangeInclusive<u32> = 60..=14_400;
const CONCURRENT: std::ops::RangeInclusive<u32> = 0..=10_000;
const TOKENS: std::ops::RangeInclusive<u32> = 10_000..=1_000_000_000;
/// Any other image on the machine may hold someone's code or secrets.
const PUBLIC_IMAGES: [&str; 8] =
    ["buildpack-deps", "debian", "golang", "node", "python", "ruby", "rust", "ubuntu"];
const SANDBOXES: [&str; 3] = ["namespaces", "docker", "podman"];
const MAX_LISTED: usize = 1000;
/// The starts of their keys.
const ONLY_GLOBAL: [&str; 4] = [
    "workspace.agentRunMaxConcurrentGlobal",
    "workspace.budget",
    "github.repositoryHosts",
    "github.userCredentialHosts",
];

/// The keys that are set at one scope.
pub type Overrides = Map<String, Value>;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(rename = "workspace.agentRunMaxSteps")]
    pub max_steps: u32,
    #[serde(rename = "workspace.agentRunMaxWallClockSeconds")]
    pub max_wall_clock_seconds: u32,
    /// For all of a run but its agent's work.
    #[serde(rename = "workspace.agentRunMaxOverheadSeconds")]
    pub max_overhead_seconds: u32,
    /// 0 stops all runs.
    #[serde(rename = "workspace.agentRunMaxConcurrentGlobal")]
    pub max_concurrent_global: u32,
    /// 0 stops a team's runs.
    #[serde(rename = "workspace.agentRunMaxConcurrentPerTeam")]
    pub max_concurrent_per_team: u32,
    #[serde(rename = "workspace.agentRunMaxQueuedPerTeam")]
    pub max_queued_per_team: u32,
    #[serde(rename = "workspace.budgetStandardInputTokens")]
    pub standard_input_tokens: u32,
    #[serde(rename = "workspace.budgetStandardOutputTokens")]
    pub standard_output_tokens: u32,
    #[serde(rename = "workspace.budgetLargeInputTokens")]
    pub large_input_tokens: u32,
    #[serde(rename = "workspace.budgetLargeOutputTokens")]
    pub large_output_tokens: u32,
    #[serde(rename = "workspace.budgetEpicInputTokens")]
    pub epic_input_tokens: u32,
    #[serde(rename = "workspace.budgetEpicOutputTokens")]
    pub epic_output_tokens: u32,
    #[serde(rename = "workspace.agentRunAllowWorkflowChanges")]
    pub allow_workflow_changes: bool,
    #[serde(rename = "workspace.maxNetworkMode")]
    pub max_network_mode: NetworkBound,
    /// Where that is `restricted`, the hosts that a repository or a launch may open.
    #[serde(rename = "workspace.allowedHosts")]
    pub hosts: Vec<String>,
    /// Whether repositories that no ADMIN registered may use the server's package registries.
    #[serde(rename = "workspace.shareRegistries")]
    pub share_registries: bool,
    /// The first is the default.
    #[serde(rename = "workspace.allowedSandboxes")]
    pub sandboxes: Vec<String>,
    /// Here and below, an empty list allows any, and a final `*` stands for any ending.
    #[serde(rename = "workspace.allowedModels")]
    pub models: Vec<String>,
    #[serde(rename = "workspace.allowedRuntimes")]
    pub runtimes: Vec<String>,
    #[serde(rename = "workspace.allowedImages")]
    pub images: Vec<String>,
    /// Further `host[:port]` on which a LEAD may register repositories.
    #[serde(rename = "github.repositoryHosts")]
    pub repository_hosts: Vec<String>,
    /// Whether people may save a token of their own for a repository.
    #[serde(rename = "github.userCredentialsEnabled")]
    pub takes_user_credentials: bool,
    /// Each `host[:port]` that such a token may go to.
    #[serde(rename = "github.userCredentialHosts")]
    pub user_credential_hosts: Vec<String>,
    #[serde(rename = "repoAccess.mode")]
    pub access_gate: GateMode,
    /// Whether reviews, commands and failed checks on a forge start runs.
    #[serde(rename = "github.prFeedbackAutomationsEnabled")]
    pub follows_up: bool,
    /// Whom commits are by, unless the launcher is credited as their author.
    #[serde(rename = "git.authorName")]
    pub author_name: String,
    #[serde(rename = "git.authorEmail")]
    pub author_email: String,
    #[serde(rename = "git.launcherAttribution")]
    pub launcher_attribution: Attribution,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_steps: 50,
            max_wall_clock_seconds: 1800,
            max_overhead_seconds: 3600,
            max_concurrent_global: 4,
            max_concurrent_per_team: 2,
            max_queued_per_team: 1000,
            standard_input_tokens: 2_000_000,
            standard_output_tokens: 500_000,
            large_input_tokens: 8_000_000,
            large_output_tokens: 2_000_000,
            epic_input_tokens: 20_000_000,
            epic_output_tokens: 5_000_000,
            allow_workflow_changes: false,
            max_network_mode: NetworkBound::Open,
            hosts: Vec::new(),
            share_registries: false,
            sandboxes: Vec::new(),
            models: Vec::new(),
            runtimes: Vec::new(),
            images: PUBLIC_IMAGES.map(|name| format!("{name}:*")).into(),
            repository_hosts: Vec::new(),
            takes_user_credentials: false,
            user_credential_hosts: vec!["github.com".to_owned()],
            access_gate: GateMode::Off,
            follows_up: true,
            author_name: "Lockwork".to_owned(),
            author_email: "lockwork@localhost".to_owned(),
            launcher_attribution: Attribution::None,
        }
    }
}

impl Settings {
    /// Input, then output.
    pub(crate) fn tokens_of(&self, tier: Tier) -> [u32; 2] {
        match tier {
            Tier::Standard => [self.standard_input_tokens, self.standard_output_tokens],
            Tier::Large => [self.large_input_tokens, self.large_output_tokens],
            Tier::Epic => [self.epic_input_tokens, self.epic_output_tokens],
        }
    }
}

/// The widest network mode that a repository may ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum NetworkBound {
    None,
    Restricted,
    Open,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingsScope {
    Global,
    Organization(OrgId),
    Team(TeamId),
}

impl SettingsScope {
    fn key(self) -> String {
        match self {
            Self::Global => "global".to_owned(),
            Self::Organization(id) => id.to_string(),
            Self::Team(id) => id.to_string(),
        }
    }
}

impl Directory {
    pub fn settings_at(&self, scope: SettingsScope) -> Settings {
        let above = |scope: &SettingsScope| match scope {
            SettingsScope::Team(id) => {
                self.teams.get(id).map(|it| SettingsScope::Organization(it.organization_id))
            }
            SettingsScope::Organization(_) => Some(SettingsScope::Global),
            SettingsScope::Global => None,
        };
        let scopes = Vec::from_iter(std::iter::successors(Some(scope), above));
        let set = scopes.iter().rev().filter_map(|scope| self.settings.get(&scope.key()));
        // Each was checked as it was set.
        serde_json::from_value(Value::Object(set.flat_map(Overrides::clone).collect()))
            .unwrap_or_default()
    }
}

impl Caller {
    pub fn settings_scope(
        &self,
        organization: Option<&str>,
        team: Option<&str>,
    ) -> Result<SettingsScope> {
        self.as_admin()?;
        match (organization, team) {
            (None, None) => Ok(SettingsScope::Global),
            (Some(_), None) => Ok(SettingsScope::Organization(self.organization(organization)?.id)),
            (None, Some(team)) => Ok(SettingsScope::Team(self.team(team)?.id)),
            (Some(_), Some(_)) => Err(names::invalid("teamId", "cannot go with `organizationId`")),
        }
    }

    /// As they hold at `scope`.
    pub fn settings(&self, scope: SettingsScope) -> Result<Settings> {
        self.as_admin().map(|_| self.directory.settings_at(scope))
    }

    /// A `null` goes back to what holds above.
    pub fn change_settings(
        &self,
        editor: &mut Editor,
        scope: SettingsScope,
        changes: Overrides,
    ) -> Result<Settings> {
        let permit = self.as_admin()?;
        changes.iter().try_for_each(|(key, value)| check(scope, key, value))?;
        let mut set = self.directory.settings.get(&scope.key()).cloned().unwrap_or_default();
        set.extend(changes.clone());
        set.retain(|_, value| !value.is_null());
        let shown = |(key, value): (String, Value)| {
            (key, if value.is_null() { "unset".into() } else { value })
        };
        let detail = Overrides::from_iter(changes.into_iter().map(shown));
        let draft = editor.change(permit, "settings.change", scope.key(), &detail);
        draft.settings.put(scope.key(), set);
        Ok(draft.settings_at(scope))
    }
}

fn check(scope: SettingsScope, key: &str, value: &Value) -> Result<()> {
    let defaults = serde_json::to_value(Settings::default()).map_err(Error::internal)?;
    let Some(default) = defaults.get(key) else {
        let known =
            Vec::from_iter(defaults.as_object().into_iter().flat_map(|it| it.keys().cloned()));
        let message = format!("there is no setting `{}`", names::quoted(key));
        return Err(Error::new(
            Code::InvalidRequest,
            message,
            format!("there are: {}", known.join(", ")),
        ));
    };
    if scope != SettingsScope::Global && ONLY_GLOBAL.iter().any(|start| key.starts_with(start)) {
        return Err(names::invalid(key, "can be set only for the whole platform"));
    }
    let alone = serde_json::json!({key: if value.is_null() { default } else { value }});
    let it: Settings = serde_json::from_value(alone).map_err(|why| {
        names::invalid(key, format!("is wrong: {}", names::quoted(&why.to_string())))
    })?;
    credit::name(key, &it.author_name)?;
    credit::address(key, &it.author_email)?;
    within(key, it.max_steps, STEPS)?;
    within(key, it.max_wall_clock_seconds, SECONDS)?;
    within(key, it.max_concurrent_global, CONCURRENT)?;
    within(key, it.max_concurrent_per_team, CONCURRENT)?;
    within(key, it.max_overhead_seconds, 1..=86_400)?;
    within(key, it.max_queued_per_team, CONCURRENT)?;
    for tokens in [Tier::Standard, Tier::Large, Tier::Epic].map(|tier| it.tokens_of(tier)).concat()
    {
        within(key, tokens, TOKENS)?;
    }
    if it.sandboxes.iter().any(|name| !SANDBOXES.contains(&name.as_str())) {
        return Err(names::invalid(key, format!("may hold only: {}", SANDBOXES.join(", "))));
    }
    let is_in_host = |it: char| it.is_ascii_alphanumeric() || "-._:[]".contains(it);
    if !it.hosts.iter().all(|host| host.trim_start_matches("*.").chars().all(is_in_host)) {
        return Err(names::invalid(key, "must hold hosts, such as example.com or *.example.com"));
    }
    if !it.user_credential_hosts.iter().all(|host| host.chars().all(is_in_host)) {
        return Err(names::invalid(key, "must hold exact hosts, such as git.example.com:8443"));
    }
    let items = [
        it.hosts,
        it.sandboxes,
        it.models,
        it.runtimes,
        it.images,
        it.repository_hosts,
        it.user_credential_hosts,
    ]
    .concat();
    if items.len() > MAX_LISTED
        || items.iter().any(|item| item.is_empty() || item.contains(char::is_whitespace))
    {
        return Err(names::invalid(
            key,
            format!("must hold at most {MAX_LISTED} names, without blanks"),
        ));
    }
    Ok(())
}
