//! The ways to start a run. All end in one operation, and what that refuses leaves no run behind.

mod source;

use std::fs::File;

use lockwork_broker::HostRule;
use lockwork_core::{
    AgentPin, Asked, AuditEntry, Code, Deliver, Error, Limits, ModelName, RequestId, Result, RunId,
    RunSpec, RuntimeName, Tenancy, Tier, Usd, cleaned, shortened,
};
use lockwork_directory::Caller;
use lockwork_gate::BRANCH_PREFIX;
use lockwork_sandbox::BackendName;
use lockwork_store::{Errand, Lane, NewRun};
use lockwork_workspace::{Login, Origin, check_branch_name};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::source::Source;
pub(crate) use self::source::no_work_tree;
use crate::home::OwnerLock;
use crate::programs::default_model_for;
use crate::{Callback, Engine, Means};

pub const MAX_PROMPT_CHARS: usize = 20_000;
const MAX_TITLE_CHARS: usize = 72;
const MAX_KEY_BYTES: usize = 255;
const MAX_HOSTS: usize = 100;

/// What someone asks for.
pub struct Launch {
    /// `key` or `key@version`.
    pub agent: String,
    pub prompt: String,
    pub source: Source,
    pub base_branch: Option<String>,
    pub choices: Choices,
    pub manner: Manner,
}

/// What concerns one call, and no re-run inherits.
#[derive(Clone, Default)]
pub struct Manner {
    /// Wait for a slot, rather than be refused.
    pub queue: bool,
    /// The same caller cannot use it twice on one repository.
    pub idempotency_key: Option<String>,
    pub callback: Option<Callback>,
}

/// What is left out comes from the defaults, or for a re-run from the run before it.
#[derive(Clone, Default)]
pub struct Choices {
    pub deliver: Option<Deliver>,
    pub model: Option<ModelName>,
    pub runtime: Option<RuntimeName>,
    /// An MCP connection's id or name, in place of the agent's.
    pub mcp: Option<String>,
    pub max_steps: Option<u32>,
    pub timeout: Option<u32>,
    pub budget: Option<Tier>,
    pub max_cost: Option<Usd>,
    /// A re-run adds these to those of the run before.
    pub allow_hosts: Vec<HostRule>,
    pub sandbox: Option<BackendName>,
    pub image: Option<String>,
}

/// The answer to a launch.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub work_request_id: RequestId,
    pub run_id: RunId,
    /// Temporal's, in a fleet.
    pub workflow_id: Option<String>,
    /// The limits that the run will have.
    pub effective: Limits,
    /// How many runs must end before it starts, if no other team is served first.
    pub runs_ahead: usize,
}

/// A queued run that this process owns. Dropped unexecuted, the run is closed as a dead one.
pub struct Launched {
    pub receipt: Receipt,
    pub(crate) lock: OwnerLock,
    /// The store never holds it.
    pub(crate) login: Option<Login>,
}

/// A run's ownership on its way to another process, which inherits `lock`. It is never unowned.
pub struct Handover {
    pub run: RunId,
    pub lock: File,
    pub login: Option<Login>,
}

impl Launched {
    fn new(
        run_id: RunId,
        request: RequestId,
        effective: Limits,
        lock: OwnerLock,
        login: Option<Login>,
    ) -> Self {
        Self {
            receipt: Receipt {
                work_request_id: request,
                run_id,
                workflow_id: None,
                effective,
                runs_ahead: 0,
            },
            lock,
            login,
        }
    }

    pub fn hand_over(self) -> Handover {
        Handover { run: self.receipt.run_id, lock: self.lock.into_file(), login: self.login }
    }
}

/// A run that has passed all but the last checks.
pub(crate) struct Draft {
    pub request: RequestId,
    pub spec: RunSpec,
    /// The record of the working tree that it starts from.
    pub dirty: Option<Vec<u8>>,
    pub login: Option<Login>,
    pub entry: Entry,
    /// For the audit log.
    pub action: &'static str,
    pub errand: Option<Errand>,
}

impl Draft {
    pub fn new(request: RequestId, spec: RunSpec, entry: Entry, action: &'static str) -> Self {
        Self { request, spec, dirty: None, login: None, entry, action, errand: None }
    }
}

/// A [`Manner`] whose key has started no run yet.
pub(crate) struct Entry {
    may_wait: bool,
    once: Option<String>,
    callback: Option<Callback>,
}

/// Who works on a run, and under which caps.
pub(crate) struct Cast {
    pub agent: String,
    pub agent_pin: AgentPin,
    pub model: ModelName,
    pub runtime: RuntimeName,
    pub limits: Limits,
    pub asked: Asked,
}

impl Engine {
    pub async fn launch(&self, caller: &Caller, launch: Launch, means: &Means) -> Result<Launched> {
        self.enqueue(caller, self.draft(caller, launch, means).await?, means).await
    }

    pub(crate) async fn draft(
        &self,
        caller: &Caller,
        launch: Launch,
        means: &Means,
    ) -> Result<Draft> {
        let Launch { agent, prompt, source, base_branch, choices, manner } = launch;
        let deliver = choices.deliver.unwrap_or_default();
        let (tenancy, registered) = source.tenancy(caller, deliver)?;
        let entry = self.entry(manner, &tenancy).await?;
        let prompt = checked_prompt(&prompt)?;
        base_branch.as_deref().map(check_base).transpose()?;
        let cast = self.cast(caller, &agent, &tenancy, &choices, None, means).await;
        // A wrong agent or repository is told before a model that is not set up.
        if let Some(error) =
            cast.as_ref().err().filter(|error| error.code != Code::ModelNotConfigured)
        {
            return Err(error.clone());
        }
        let found = source.examine(registered, base_branch, deliver, &self.home).await?;
        let Cast { agent, agent_pin, model, runtime, limits, asked } = cast?;
        let (repo, login) = Origin::into_parts(found.origin)?;
        let mut spec = RunSpec {
            agent,
            agent_pin,
            tenancy,
            prompt,
            instructions: None,
            repo,
            repo_name: registered.map(|it| it.name.clone()),
            base_commit: found.base_commit,
            base_branch: found.base_branch,
            dirty: found.snapshot.is_some(),
            copy: found.copied,
            continues: None,
            publishes: None,
            follows: None,
            issue: None,
            asked_by: None,
            deliver,
            model,
            runtime,
            limits,
            asked,
            allow_hosts: Vec::new(),
            allow_public_hosts: Vec::new(),
            sandbox: choices.sandbox.map(|name| name.to_string()),
            image: choices.image.or_else(|| registered?.image.clone()),
        };
        allow_hosts(&mut spec, caller, &choices.allow_hosts)?;
        let draft = Draft::new(RequestId::random(), spec, entry, "run.launch");
        Ok(Draft { dirty: found.snapshot, login, ..draft })
    }

    /// A retry must learn that its run has started, whatever would refuse a new one by now.
    pub(crate) async fn entry(&self, manner: Manner, tenancy: &Tenancy) -> Result<Entry> {
        let once = manner.idempotency_key.map(|key| scoped_key(&key, tenancy)).transpose()?;
        if let Some(key) = &once {
            self.store.require_unused(key.clone()).await?;
        }
        Ok(Entry { may_wait: manner.queue, once, callback: manner.callback })
    }

    /// `before` is the attempt that this one follows.
    pub(crate) async fn cast(
        &self,
        caller: &Caller,
        agent: &str,
        tenancy: &Tenancy,
        choices: &Choices,
        before: Option<&RunSpec>,
        means: &Means,
    ) -> Result<Cast> {
        let directory = self.directory().await?;
        let agent = directory.resolve_agent(agent, tenancy.organization_id)?;
        let (asked, limits) = before.map(|it| (it.asked.clone(), it.limits)).unwrap_or_default();
        let mcp = choices.mcp.as_ref().map(|it| caller.mcp_to_launch(it, &agent.version, tenancy));
        let asked = Asked {
            max_steps: choices.max_steps.or(asked.max_steps),
            max_wall_clock_seconds: choices.timeout.or(asked.max_wall_clock_seconds),
            model: choices.model.clone().or(asked.model),
            runtime: choices.runtime.or(asked.runtime),
            mcp_connection_id: mcp.transpose()?.or(asked.mcp_connection_id),
        };
        let limits = Limits {
            budget_tier: choices.budget.unwrap_or(limits.budget_tier),
            max_cost_usd: choices.max_cost.or(limits.max_cost_usd),
            ..limits
        };
        let terms = directory.terms(tenancy);
        let limits = terms.grant(&asked, limits)?;
        choices.image.iter().try_for_each(|image| terms.check_image(image))?;
        // What an earlier attempt chose is dropped as the run starts, so that it cannot block this.
        let mut hosts = choices.allow_hosts.iter().filter(|_| !caller.is_admin());
        hosts.try_for_each(|host| terms.check_host(&host.to_string()))?;
        let runtime = asked.runtime.or(agent.version.runtime).or(before.map(|it| it.runtime));
        let runtime = runtime.unwrap_or(means.runtime);
        let model = asked
            .model
            .as_ref()
            .or(agent.version.model_spec.as_ref())
            .or(before.filter(|it| it.runtime == runtime).map(|it| &it.model));
        let model =
            model.cloned().map_or_else(|| default_model_for(runtime, &*means.models), Ok)?;
        Ok(Cast { agent: agent.name(), agent_pin: agent.pin(), model, runtime, limits, asked })
    }

    pub(crate) async fn enqueue(
        &self,
        caller: &Caller,
        draft: Draft,
        means: &Means,
    ) -> Result<Launched> {
        let Draft { request, mut spec, dirty, login, entry, action, errand } = draft;
        let Entry { may_wait, once, callback } = entry;
        let terms = self.warrant(&spec, login.clone(), means).await?.terms;
        spec.sandbox = terms.sandbox(spec.sandbox.as_deref())?.map(str::to_owned);
        let lane = match (spec.tenancy.repo_id, &spec.publishes) {
            _ if errand.is_some() && spec.follows.is_some() => Lane::Free,
            (Some(_), _) => Lane::Server,
            (None, Some(_)) => Lane::Free,
            (None, None) => Lane::Local,
        };
        let (id, limits) = (RunId::random(), spec.limits);
        let callback = callback.map(|it| self.checked_callback(caller, id, it));
        let callback = callback.transpose()?.flatten();
        let title =
            shortened(spec.prompt.lines().next().unwrap_or_default().trim(), MAX_TITLE_CHARS)
                .into_owned();
        let mut detail = serde_json::json!({
            "repo": spec.repo_name.as_ref().unwrap_or(&spec.repo),
            "agent": spec.agent,
            "deliver": spec.deliver,
            "publishes": spec.publishes,
        });
        if let Some(callback) = &callback {
            detail["callbackEndpointId"] = callback.endpoint.to_string().into();
        }
        if let Some(logins) = &spec.asked_by {
            detail["askedBy"] = logins.clone().into();
        }
        let audit = Some(AuditEntry::now(caller.actor(), action, id, &detail));
        // Locked first, or another process could find the new run and take it for dead.
        let lock = self.home.lock(id)?.ok_or_else(|| Error::internal("a new run has an owner"))?;
        let new = NewRun { id, request, title, spec, lane, dirty, once, audit, callback, errand };
        let runs_ahead = self.join_queue(new, caller.identity().clone(), may_wait, means).await?;
        let mut launched = Launched::new(id, request, limits, lock, login);
        launched.receipt.runs_ahead = runs_ahead;
        Ok(launched)
    }

    /// Takes up a run that another process launched.
    pub async fn adopt(&self, Handover { run, lock, login }: Handover) -> Result<Launched> {
        self.launched(run, self.home.adopt(run, lock)?, login).await
    }

    pub(crate) async fn launched(
        &self,
        id: RunId,
        lock: OwnerLock,
        login: Option<Login>,
    ) -> Result<Launched> {
        let run = self.store.run(id).await?;
        Ok(Launched::new(id, run.work_request_id, run.spec.limits, lock, login))
    }
}

/// Only an ADMIN's word opens a private address, also where a run follows an ADMIN's.
pub(crate) fn allow_hosts(spec: &mut RunSpec, caller: &Caller, hosts: &[HostRule]) -> Result<()> {
    spec.allow_hosts.extend(hosts.iter().map(ToString::to_string));
    if !caller.is_admin() {
        spec.allow_public_hosts.append(&mut spec.allow_hosts);
    }
    if spec.allow_hosts.len() + spec.allow_public_hosts.len() > MAX_HOSTS {
        let message = format!("more than {MAX_HOSTS} hosts are allowed");
        return Err(Error::new(Code::InvalidRequest, message, "cover several with *.example.com"));
    }
    Ok(())
}

/// So that one caller's key can neither collide with another's nor tell of it.
fn scoped_key(key: &str, tenancy: &Tenancy) -> Result<String> {
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
        let message = format!("an Idempotency-Key must be 1 to {MAX_KEY_BYTES} bytes");
        return Err(Error::new(Code::InvalidRequest, message, "use a random UUID"));
    }
    let repository = tenancy.repo_id.map(String::from).unwrap_or_default();
    Ok(format!("{} {repository} {key}", tenancy.launched_by.id()))
}

fn checked_prompt(prompt: &str) -> Result<String> {
    let prompt = cleaned(prompt);
    if prompt.is_empty() {
        let hint = "say what the agent should do, such as: lockwork run \"fix the failing test\"";
        return Err(Error::new(Code::InvalidRequest, "the prompt is empty", hint));
    }
    if prompt.chars().count() > MAX_PROMPT_CHARS {
        let hint = "commit the long part as a file, and name that file in the prompt";
        return Err(Error::new(Code::PromptTooLong, "the prompt passes 20,000 characters", hint));
    }
    Ok(prompt)
}

pub(crate) fn check_base(branch: &str) -> Result<()> {
    if branch.starts_with(BRANCH_PREFIX) {
        let message = format!("`{branch}` is one of Lockwork's own work branches");
        let hint = "merge it first, or give --base a branch of your own";
        return Err(Error::new(Code::InvalidBaseBranch, message, hint));
    }
    check_branch_name(branch)
}
