//! What may be launched, and the life of a run from launch to its final status.
//!
//! Every interface calls these same operations. This crate knows no HTTP and no terminal, and does
//! not read the process's environment.

mod accounts;
mod applied;
mod apply;
mod backup;
mod callbacks;
mod destination;
mod detect;
mod directory;
mod execute;
mod following;
mod home;
mod keep;
mod kept_work;
mod launch;
mod live;
mod log;
mod mcp;
mod models;
mod network;
mod permission;
mod personal;
mod programs;
mod pull_requests;
mod queue;
mod read;
mod recap;
mod recover;
mod relaunch;
mod repo_config;
mod reports;
mod sandboxing;
mod set_up_plan;
mod sights;
mod slack;
mod start;
mod starter;
mod steer;
mod tidy;
mod warrant;

use std::sync::Arc;
use std::time::Duration;

use lockwork_broker::{HostRule, Upstream};
use lockwork_core::{Error, ModelName, Result, RunId, RunSpec, RuntimeName};
use lockwork_forge::Accounts;
pub use lockwork_mcp::Dialer as McpDialer;
use lockwork_sandbox::Backends;
pub use lockwork_store::{AuditFilter, Delivery, Grouping, PullGrouping, PullRequest, PullState};
use lockwork_store::{Database, Store};
use lockwork_workspace::{Occupant, Pool, Signer};

pub use crate::apply::{Apply, Concern, Plan};
pub use crate::callbacks::Callback;
pub use crate::following::{Executor, Pace, WEBHOOK_PATH, Webhook};
pub use crate::home::Home;
pub use crate::kept_work::KeptWork;
pub use crate::launch::{
    Choices, Handover, Launch, Launched, MAX_PROMPT_CHARS, Manner, Receipt, Source,
};
pub use crate::mcp::McpTool;
pub use crate::models::Models;
pub use crate::personal::{NewCredential, NewLink};
pub use crate::programs::{OnHost, Programs, check_wire, default_model_for};
pub use crate::pull_requests::OutcomeLine;
pub use crate::read::{Follower, RunQuery, WorkRequest};
pub use crate::relaunch::{Publish, Rerun};
pub use crate::repo_config::{
    FILE_NAME as REPO_CONFIG_FILE, RepoConfig, explained as explain_yaml,
};
pub use crate::reports::{CapStanding, UsageLine};
pub use crate::set_up_plan::SetUpPlan;
pub use crate::start::{left_out, may_be_left_out};
pub use crate::starter::starter_config;

#[derive(Clone)]
pub struct Engine {
    home: Home,
    store: Store,
    bare_sandboxes: BareSandboxes,
    forges: Arc<Accounts>,
    sights: Arc<sights::Sights>,
    known: Arc<directory::Known>,
    admission: Arc<queue::Admission>,
    live: Arc<live::Live>,
    tidied: Arc<tidy::Tidied>,
    inbox: Arc<following::Inbox>,
}

/// Makes backends that show only the system. Any command may need one, to recover a dead run.
pub type BareSandboxes = fn(&Home) -> Result<Backends>;

/// What executing a run takes from the operator. Reading runs needs none of it.
pub struct Means {
    pub models: Arc<dyn Models>,
    /// For every commit but those of this machine's user's own runs.
    pub signer: Option<Signer>,
    pub sandboxes: Backends,
    /// For an agent that names none.
    pub runtime: RuntimeName,
    pub programs: Programs,
    /// The host's own way to the network.
    pub upstream: Upstream,
    pub mcp: McpDialer,
    /// Hosts that set-up may read even at a private address.
    pub registries: Vec<HostRule>,
    pub sandbox_limits: lockwork_sandbox::Limits,
    pub reviewer: Option<ModelName>,
    pub max_running: usize,
    /// For mirrors, set-ups and checkouts together.
    pub cache_bytes: u64,
    pub keep_changes_for: Duration,
    /// Where people find the server.
    pub public_url: Option<String>,
}

impl Means {
    fn link_to(&self, run: RunId) -> Option<String> {
        self.public_url.as_deref().map(|site| page_of(run, site))
    }

    /// On a server, a launcher must not choose who judges their change.
    fn reviewer_for(&self, spec: &RunSpec) -> Result<ModelName> {
        match (&self.reviewer, spec.tenancy.repo_id) {
            (Some(reviewer), _) => Ok(reviewer.clone()),
            (None, Some(_)) => self.models.default_model().map_err(|error| {
                let hint = "ask its operator to set review.model, or LOCKWORK_MODEL";
                Error::new(error.code, "the server has no model for the gate's review", hint)
            }),
            (None, None) => Ok(spec.model.clone()),
        }
    }
}

impl Engine {
    /// Opens `home`, and closes the runs in it whose owner has died.
    pub async fn open(
        home: Home,
        forges: Arc<Accounts>,
        bare_sandboxes: BareSandboxes,
    ) -> Result<Self> {
        home.create()?;
        let store = Store::open(Database::Sqlite(home.database())).await?;
        let (sights, known, admission, live, tidied, inbox) = Default::default();
        let engine = Self {
            home,
            store,
            bare_sandboxes,
            forges,
            sights,
            known,
            admission,
            live,
            tidied,
            inbox,
        };
        engine.recover(&engine.store.unfinished().await?).await?;
        Ok(engine)
    }

    pub fn forges(&self) -> &Accounts {
        &self.forges
    }

    /// What mirrors, set-ups and checkouts take, as their size budget counts it.
    pub fn cached_bytes(&self) -> u64 {
        self.pool().cached_bytes()
    }

    fn pool(&self) -> Pool {
        let occupant = Occupant {
            owner: lockwork_sandbox::sandbox_user(),
            objects_path: lockwork_guest::OBJECTS,
        };
        Pool::new(self.home.checkouts(), self.home.mirrors(), self.home.set_ups(), occupant)
    }
}

fn page_of(run: RunId, site: &str) -> String {
    format!("{}/runs/{run}", site.trim_end_matches('/'))
}

/// Runs work on files away from the tasks that must stay responsive.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}
