//! The shapes of answers: `{data}`, with `meta` on lists, or `{error}`.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use lockwork_core::{Code, Error, Page, Paging};
use serde::Serialize;
use utoipa::ToSchema;

pub type Reply<T> = Result<T, Failure>;

#[derive(Serialize, ToSchema)]
pub struct Data<T> {
    pub data: T,
}

pub struct Created<T>(pub T);

#[derive(Serialize, ToSchema)]
pub struct List<T> {
    data: Vec<T>,
    meta: Meta,
}

#[derive(Serialize, ToSchema)]
struct Meta {
    total: u64,
    limit: u64,
    offset: u64,
}

pub struct Failure(pub Error);

#[derive(Serialize, ToSchema)]
pub struct ErrorBody {
    error: Error,
}

pub fn data<T>(data: T) -> Reply<Data<T>> {
    Ok(Data { data })
}

impl<T> List<T> {
    pub fn new(Page { items, total }: Page<T>, Paging { limit, offset }: Paging) -> Self {
        Self { data: items, meta: Meta { total, limit, offset } }
    }

    pub fn of(all: impl IntoIterator<Item = T>, paging: Paging) -> Self {
        Self::new(paging.of(all), paging)
    }

    /// In the order of their names, whatever the letter case.
    pub fn by_name<'a>(
        all: impl Iterator<Item = &'a T>,
        name: fn(&T) -> &str,
        paging: Paging,
    ) -> Self
    where
        T: Clone + 'a,
    {
        let mut all = Vec::from_iter(all);
        all.sort_by_cached_key(|it| name(it).to_lowercase());
        let Page { items, total } = paging.of(all);
        Self::new(Page { items: items.into_iter().cloned().collect(), total }, paging)
    }
}

impl<T: Serialize> IntoResponse for Data<T> {
    fn into_response(self) -> Response {
        Json(self).into_response()
    }
}

impl<T: Serialize> IntoResponse for Created<T> {
    fn into_response(self) -> Response {
        (StatusCode::CREATED, Data { data: self.0 }).into_response()
    }
}

impl<T: Serialize> IntoResponse for List<T> {
    fn into_response(self) -> Response {
        Json(self).into_response()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let (Self(error), mut headers) = (self, header::HeaderMap::new());
        let status = status_of(error.code);
        match status {
            StatusCode::UNAUTHORIZED => {
                drop(headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")))
            }
            StatusCode::INTERNAL_SERVER_ERROR => {
                tracing::error!(code = %error.code, "{}", error.message)
            }
            _ => {}
        }
        // The code is for the log.
        (status, headers, Extension(error.code), Json(ErrorBody { error })).into_response()
    }
}

fn status_of(code: Code) -> StatusCode {
    use Code::*;
    match code {
        AgentNotLaunchable
        | AgentPinShadowed
        | AmbiguousId
        | CallbackEndpointNotFound
        | CallbackUrlAmbiguous
        | CallbackUrlNotRegistered
        | CapExceedsCeiling
        | InvalidBaseBranch
        | InvalidCallbackUrl
        | InvalidRequest
        | NotAGitRepo
        | PromptTooLong => StatusCode::BAD_REQUEST,
        TokenExpired | TokenInvalid | ServiceTokenNotAllowed | Unauthorized => {
            StatusCode::UNAUTHORIZED
        }
        OrgBudgetExceeded | TeamBudgetExceeded | UserBudgetExceeded => StatusCode::PAYMENT_REQUIRED,
        AgentRunsDisabled
        | Forbidden
        | InstallationRetired
        | InsufficientScope
        | RepoAccessDenied
        | NotAllowedHere
        | RepositoryViewOnly
        | ServiceConnectionNotAllowed
        | ServicePrincipalDisabled => StatusCode::FORBIDDEN,
        AgentNotFound | AgentRunNotFound | ConnectionNotFound | NotFound => StatusCode::NOT_FOUND,
        MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        AlreadyExists
        | NoKeptChange
        | RunConflict
        | ServiceTokenLimitReached
        | UseAgentRunRerun => StatusCode::CONFLICT,
        PayloadTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        ForgeNotConfigured | GitFailed | InvalidConfig | McpUnavailable | ModelNotConfigured
        | ModelUnpriced | RepoEmpty | RepoHostNotAllowed | RepoUnreachable | RuntimeUnavailable => {
            StatusCode::UNPROCESSABLE_ENTITY
        }
        AgentRunConcurrencyExceeded
        | ServiceDailyLimitReached
        | ServiceInFlightLimitReached
        | TooManySignIns
        | TooManyStreams => StatusCode::TOO_MANY_REQUESTS,
        DiskFull | ServerUnavailable | StoreUnavailable => StatusCode::SERVICE_UNAVAILABLE,
        // These end a run, or concern a working tree. No route answers with one.
        AgentRunBaseMismatch
        | AgentRunDiffTooLarge
        | AgentRunExportTooLarge
        | AgentRunPushPolicy
        | AgentStuck
        | ApplyConflict
        | ApplyRefused
        | BranchMoved
        | BudgetExceeded
        | DraftPrUnsupported
        | Internal
        | PrCreateFailed
        | ModelAuthFailed
        | ModelQuotaExceeded
        | ModelRequestRejected
        | ModelUnavailable
        | MergeUnresolved
        | PullRequestClosed
        | PushFailed
        | SigningFailed
        | RuntimeFailed
        | RunCanceled
        | RunOwnerLost
        | RunTimedOut
        | SandboxFailed
        | SandboxLimitExceeded
        | SandboxUnavailable
        | SecurityGateFailure
        | SecurityGateUnavailable
        | SetupFailed
        | VerificationFailed
        | WorkspaceFailed => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
