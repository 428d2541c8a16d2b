use std::fmt::{self, Display};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, Limits, McpId, ModelName, RequestId, RunId, RuntimeName, Tenancy, Usage};

/// A run as scripts and people see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub id: RunId,
    pub work_request_id: RequestId,
    pub is_agent_run: bool,
    pub status: RunStatus,
    /// The start of the prompt, on one line.
    pub title: String,
    #[serde(flatten)]
    pub spec: RunSpec,
    pub created_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// When `runs apply` last wrote its change into a working tree.
    pub applied_at: Option<Timestamp>,
    /// When its change and log were removed for their age.
    pub expired_at: Option<Timestamp>,
    /// It ended with something left to do, and nobody has acted on it since.
    pub needs_user: bool,
    pub error: Option<Error>,
    /// Present once the run has ended, however it ended.
    pub result: Option<RunResult>,
    pub usage: Usage,
}

impl Run {
    /// Whether it left a change undelivered, work unfinished, or a failure to look at.
    pub fn has_loose_end(&self) -> bool {
        self.result.as_ref().is_some_and(|result| {
            (result.branch.is_none()
                && !(result.files_changed.is_empty() && result.side_work.is_empty()))
                || result.stopped_reason.is_some()
                || !matches!(self.status, RunStatus::Succeeded | RunStatus::Canceled)
        })
    }
}

/// Everything that executing a run needs to know. It holds no credential.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunSpec {
    /// `key`, or `key@version` where the launch pinned one.
    pub agent: String,
    pub agent_pin: AgentPin,
    #[serde(flatten)]
    pub tenancy: Tenancy,
    pub prompt: String,
    /// What a re-run or a follow-up adds to the prompt, for this attempt alone.
    pub instructions: Option<String>,
    /// An absolute path, or a git URL without its credentials.
    pub repo: String,
    /// That of a registered repository.
    pub repo_name: Option<String>,
    pub base_branch: Option<String>,
    /// Without it, the run starts from where the branch stands when its turn comes.
    pub base_commit: Option<String>,
    /// It starts from the user's working tree, as that was at the launch.
    pub dirty: bool,
    /// Ignored files of the user's to bring in, from the repository's root.
    pub copy: Vec<String>,
    /// The run whose kept change it starts from.
    pub continues: Option<RunId>,
    /// Set for a run with no agent, which only sends kept work through the gate.
    pub publishes: Option<Publication>,
    /// Set for a follow-up round, which adds to a pull request instead of opening one.
    pub follows: Option<FollowUp>,
    /// The issue that its pull request closes.
    pub issue: Option<u64>,
    /// Set if the forge asked for it, and not its launcher: the logins of those who wrote, or none
    /// for a failed check.
    pub asked_by: Option<Vec<String>>,
    pub deliver: Deliver,
    pub model: ModelName,
    pub runtime: RuntimeName,
    /// Hosts that the operator lets the sandbox reach.
    pub allow_hosts: Vec<String>,
    /// Hosts that anyone else asked for, which must be public.
    pub allow_public_hosts: Vec<String>,
    /// The backend, unless it is to be chosen automatically.
    pub sandbox: Option<String>,
    pub image: Option<String>,
    pub limits: Limits,
    pub asked: Asked,
}

/// The agent as the launch resolved it. No later edit changes what a run does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AgentPin {
    pub scope: AgentScope,
    pub version: u32,
    /// The revision of each of its skills, in the order of the agent's own list.
    pub skills: Vec<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum AgentScope {
    #[default]
    Global,
    Organization,
}

/// What the launcher chose, where a re-run would otherwise take the defaults of its day.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Asked {
    pub max_steps: Option<u32>,
    pub max_wall_clock_seconds: Option<u32>,
    pub model: Option<ModelName>,
    pub runtime: Option<RuntimeName>,
    pub mcp_connection_id: Option<McpId>,
}

impl RunSpec {
    /// In lower case, and without a version.
    pub fn agent_key(&self) -> String {
        self.agent.split('@').next().unwrap_or_default().to_ascii_lowercase()
    }

    /// The run whose kept change this one takes up.
    pub fn parent(&self) -> Option<RunId> {
        self.continues.or(self.publishes.as_ref().map(|publication| publication.run))
    }

    pub fn excluded(&self) -> &[String] {
        self.publishes.as_ref().map_or(&[], |publication| &publication.exclude)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FollowUp {
    pub kind: FollowUpKind,
    /// The pull request's.
    pub number: u64,
    pub url: String,
    pub branch: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FollowUpKind {
    /// What reviewers asked for.
    Fix,
    /// Merge the newer base.
    Update,
    /// A failed check.
    Repair,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Publication {
    pub run: RunId,
    /// Files and folders to leave out.
    pub exclude: Vec<String>,
    /// Binary files and links that a person lets through.
    pub admit: Vec<String>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Deliver {
    #[default]
    None,
    Branch,
    DraftPr,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum RunStatus {
    Queued,
    Running,
    Succeeded,
    Failed,
    TimedOut,
    Stalled,
    Canceled,
}

impl RunStatus {
    /// A final status never changes.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunResult {
    pub text: String,
    pub diff: String,
    pub diff_truncated: bool,
    /// Always true: every diff is made on the host, from the bytes that it captured.
    pub diff_verified: bool,
    pub files_changed: Vec<FileChange>,
    pub base_sha: Option<String>,
    pub head_sha: Option<String>,
    pub branch: Option<String>,
    pub pr_url: Option<String>,
    pub gate: GateOutcome,
    pub findings: Vec<Finding>,
    pub refused_paths: Vec<RefusedPath>,
    /// What the agent proposed for the commit.
    pub commit_subject: Option<String>,
    pub stopped_reason: Option<StoppedReason>,
    /// What the agent stashed or left on another branch, by name. It is kept and never published.
    pub side_work: Vec<String>,
    /// Of the change as it is kept, where the repository sets `verify`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Verification>,
    /// Where the repository has one, and the run needed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<SetUpReport>,
    pub denied_hosts: Vec<String>,
}

impl Default for RunResult {
    fn default() -> Self {
        Self {
            text: String::new(),
            diff: String::new(),
            diff_truncated: false,
            diff_verified: true,
            files_changed: Vec::new(),
            base_sha: None,
            head_sha: None,
            branch: None,
            pr_url: None,
            gate: GateOutcome::NotApplicable,
            findings: Vec::new(),
            refused_paths: Vec::new(),
            commit_subject: None,
            stopped_reason: None,
            side_work: Vec::new(),
            verification: None,
            setup: None,
            denied_hosts: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Verification {
    pub passed: bool,
    /// In order, up to the first that failed.
    pub commands: Vec<Verified>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verified {
    pub command: String,
    /// `None` if it was killed.
    pub exit_code: Option<i32>,
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SetUpReport {
    pub commands: Vec<String>,
    pub detected: bool,
    /// Another run did the installing.
    pub cached: bool,
    pub failures: Vec<Verified>,
}

impl Verified {
    pub fn passed(&self) -> bool {
        self.exit_code == Some(0)
    }
}

impl Verification {
    pub fn failure(&self) -> Option<&Verified> {
        self.commands.last().filter(|_| !self.passed)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RefusedPath {
    pub path: String,
    /// `--admit` would let it through.
    pub admissible: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileChange {
    pub path: String,
    pub operation: Operation,
    pub lines_added: u32,
    pub lines_removed: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Operation {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum GateOutcome {
    Passed,
    NoChanges,
    Refused,
    NotApplicable,
}

/// The cap at which an agent was stopped before it had finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StoppedReason {
    MaxSteps,
    WallClock,
}

/// Something that the gate noticed. It never quotes a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub source: FindingSource,
    pub severity: Severity,
    /// Empty if it is about the whole change.
    pub file: String,
    pub line: Option<u32>,
    pub description: String,
}

impl Finding {
    pub fn texts_mut(&mut self) -> [&mut String; 2] {
        [&mut self.file, &mut self.description]
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.file.as_str(), self.line) {
            ("", _) => write!(f, "{}", self.description),
            (file, None) => write!(f, "{file}: {}", self.description),
            (file, Some(line)) => write!(f, "{file}:{line}: {}", self.description),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingSource {
    PushPolicy,
    SecretScan,
    CodeScan,
    Review,
}

/// Only `Critical` refuses a change.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum Severity {
    Critical,
    High,
    Medium,
    Low,
}
