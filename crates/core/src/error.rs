use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What scripts match on. The spellings are public and fixed.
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
    strum::EnumIter,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    AgentNotFound,
    AgentNotLaunchable,
    AgentPinShadowed,
    AgentRunsDisabled,
    AgentRunBaseMismatch,
    AgentRunConcurrencyExceeded,
    AgentRunDiffTooLarge,
    AgentRunExportTooLarge,
    AgentRunNotFound,
    AgentRunPushPolicy,
    AgentStuck,
    AlreadyExists,
    AmbiguousId,
    ApplyConflict,
    ApplyRefused,
    BranchMoved,
    BudgetExceeded,
    CallbackEndpointNotFound,
    CallbackUrlAmbiguous,
    CallbackUrlNotRegistered,
    CapExceedsCeiling,
    ConnectionNotFound,
    DiskFull,
    DraftPrUnsupported,
    Forbidden,
    ForgeNotConfigured,
    GitFailed,
    InstallationRetired,
    InsufficientScope,
    Internal,
    InvalidBaseBranch,
    InvalidCallbackUrl,
    InvalidConfig,
    InvalidRequest,
    McpUnavailable,
    MergeUnresolved,
    MethodNotAllowed,
    ModelAuthFailed,
    ModelNotConfigured,
    ModelQuotaExceeded,
    ModelRequestRejected,
    ModelUnavailable,
    ModelUnpriced,
    NotAllowedHere,
    NotAGitRepo,
    NotFound,
    NoKeptChange,
    OrgBudgetExceeded,
    PayloadTooLarge,
    PrCreateFailed,
    PromptTooLong,
    PullRequestClosed,
    PushFailed,
    RepositoryViewOnly,
    RepoAccessDenied,
    RepoEmpty,
    RepoHostNotAllowed,
    RepoUnreachable,
    RuntimeFailed,
    RuntimeUnavailable,
    RunCanceled,
    RunConflict,
    RunOwnerLost,
    RunTimedOut,
    SandboxFailed,
    SandboxLimitExceeded,
    SandboxUnavailable,
    SecurityGateFailure,
    SecurityGateUnavailable,
    ServerUnavailable,
    ServiceConnectionNotAllowed,
    ServiceDailyLimitReached,
    ServiceInFlightLimitReached,
    ServicePrincipalDisabled,
    ServiceTokenLimitReached,
    ServiceTokenNotAllowed,
    SetupFailed,
    SigningFailed,
    StoreUnavailable,
    TeamBudgetExceeded,
    TokenExpired,
    TokenInvalid,
    TooManySignIns,
    TooManyStreams,
    Unauthorized,
    UserBudgetExceeded,
    UseAgentRunRerun,
    VerificationFailed,
    WorkspaceFailed,
}

/// The code is for scripts, the message says what happened, and the hint what to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub hint: String,
}

impl Error {
    /// There is no way to leave the hint out: every error says what to do.
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into() }
    }

    /// A broken invariant of Lockwork's own.
    pub fn internal(message: impl Display) -> Self {
        Self::new(
            Code::Internal,
            message.to_string(),
            "this is a bug in Lockwork; please report it",
        )
    }

    /// See [`Context::context`].
    pub fn caused(
        code: Code,
        doing: impl Display,
        cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        let cause = cause.into();
        let first: &(dyn std::error::Error + 'static) = &*cause;
        let causes = || std::iter::successors(Some(first), |cause| cause.source());
        if causes().any(is_disk_full) {
            return Self::disk_full(doing);
        }
        let causes: Vec<String> = causes().map(ToString::to_string).collect();
        Self::new(
            code,
            format!("could not {doing}: {}", causes.join(": ")),
            "check that LOCKWORK_HOME is a folder that you can write, then try again",
        )
    }

    pub fn disk_full(doing: impl Display) -> Self {
        Self::new(
            Code::DiskFull,
            format!("the disk is full: could not {doing}"),
            "free some space, or set LOCKWORK_HOME to a folder on a larger disk",
        )
    }

    pub fn texts_mut(&mut self) -> [&mut String; 2] {
        [&mut self.message, &mut self.hint]
    }

    pub fn canceled() -> Self {
        Self::new(Code::RunCanceled, "the run was canceled", "start it again when you are ready")
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl std::error::Error for Error {}

/// Turns a failure of the host's files into an [`Error`].
pub trait Context<T> {
    /// `doing` completes "could not …". A full disk gets its own code, wherever it is met.
    fn context(self, code: Code, doing: impl Display) -> Result<T>;
}

impl<T, E: Into<Box<dyn std::error::Error + Send + Sync>>> Context<T> for Result<T, E> {
    fn context(self, code: Code, doing: impl Display) -> Result<T> {
        self.map_err(|cause| Error::caused(code, doing, cause))
    }
}

fn is_disk_full(cause: &(dyn std::error::Error + 'static)) -> bool {
    use std::io::ErrorKind::{QuotaExceeded, StorageFull};
    cause
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| matches!(error.kind(), StorageFull | QuotaExceeded))
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn the_docs_list_every_code_and_no_other() {
        let rows = include_str!("../../../docs/errors.md").lines();
        let listed: Vec<&str> =
            rows.filter_map(|row| row.split('`').nth(1).filter(|_| row.starts_with('|'))).collect();
        assert_eq!(listed, Vec::from_iter(Code::iter().map(|code| code.to_string())));
    }
}
