//! What every Lockwork crate shares: ids, errors, money, limits, runs and their events.
//!
//! This crate does no I/O and knows no other Lockwork crate.

mod budget;
mod error;
mod event;
mod id;
mod limits;
mod loopback;
mod model;
mod money;
mod path;
mod run;
mod runtime;
mod tenancy;
mod text;
mod usage;

pub use budget::{Account, Ask, Budget, Charge, Fit, Grant, Spend};
pub use error::{Code, Context, Error, Result};
pub use event::{EventSink, Events, LoggedEvent, RunEvent};
pub use id::{
    DeliveryId, EndpointId, McpId, OrgId, PrincipalId, RepoId, RequestId, ReservationId, RunId,
    TeamId, TokenId, UserId,
};
pub use limits::{Limits, Tier};
pub use loopback::is_loopback;
pub use model::ModelName;
pub use money::Usd;
pub use path::RepoPath;
pub use run::{
    AgentPin, AgentScope, Asked, Deliver, FileChange, Finding, FindingSource, FollowUp,
    FollowUpKind, GateOutcome, Operation, Publication, RefusedPath, Run, RunResult, RunSpec,
    RunStatus, SetUpReport, Severity, StoppedReason, Verification, Verified,
};
pub use runtime::RuntimeName;
pub use tenancy::{Actor, AuditEntry, MonthlyCap, Page, Paging, Payer, Reach, Record, Tenancy};
pub use text::{cleaned, inert, inert_line, is_active, listed, path_flag, shell_quoted, shortened};
pub use usage::Usage;
