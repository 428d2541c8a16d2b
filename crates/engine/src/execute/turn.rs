//! One turn of an agent, in a sandbox that lives no longer.

use std::sync::Arc;
use std::time::Duration;

use lockwork_agent::{self as agent, Briefing, Caps, Grant, Runtime, Setting, Turn};
use lockwork_broker::Mode;
use lockwork_core::{Account, Error, Result, RunEvent, StoppedReason};
use lockwork_model::Model;
use lockwork_sandbox::Sandbox;
use lockwork_workspace::{Change, Checkout, SideWork};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::equipment::Equipment;
use super::{Execution, Ground};
use crate::sandboxing;

const RECENT_SUBJECTS: usize = 8;

/// `Ok` if the change may go on to be judged.
pub(super) type Ending = Result<Option<StoppedReason>>;

/// A run's agent, across its turns.
pub(super) struct Worker {
    role: String,
    pub grant: Grant,
    pub context_window: u64,
    /// For its briefing.
    pub surroundings: String,
    /// Until the first turn starts the runtime with them.
    unstarted: Option<(Model, Caps)>,
    /// With the time at which its last turn must end.
    runtime: Option<(Runtime, Instant)>,
}

pub(super) struct Worked {
    pub text: String,
    pub commit_subject: Option<String>,
    /// `None` if the sandbox did not say.
    pub side_work: Option<Vec<SideWork>>,
    pub ending: Ending,
}

impl From<Error> for Worked {
    fn from(error: Error) -> Self {
        Self { text: String::new(), commit_subject: None, side_work: None, ending: Err(error) }
    }
}

impl Execution<'_> {
    pub(super) fn worker(&self) -> Result<Worker> {
        let spec = &self.run.spec;
        let agent = self.agent.as_ref().ok_or_else(|| Error::internal("a run has no agent"))?;
        let tool_keys = agent
            .version
            .tool_keys
            .as_ref()
            .map(|it| Vec::from_iter(it.iter().map(String::as_str)));
        let caps = Caps {
            max_steps: spec.limits.max_steps,
            wall_clock: Duration::from_secs(spec.limits.max_wall_clock_seconds.into()),
            budget_percent_used: Arc::default(),
        };
        let model = self.model(&spec.model, Account::Agent, caps.budget_percent_used.clone())?;
        Ok(Worker {
            role: agent.role(),
            grant: Grant::from_tool_keys(tool_keys.as_deref()),
            context_window: model.info().context_window,
            surroundings: String::new(),
            unstarted: Some((model, caps)),
            runtime: None,
        })
    }

    /// An agent with no shell has no use for dependencies or a network.
    pub(super) async fn equipment_of<'a>(
        &self,
        worker: &Worker,
        ground: &'a Ground,
    ) -> Result<Option<&'a Equipment>> {
        if worker.grant.has_shell() { self.equipment(ground).await.map(Some) } else { Ok(None) }
    }

    /// When this returns, every process that the agent started is dead.
    pub(super) async fn work(
        &self,
        worker: &mut Worker,
        prompt: &str,
        checkout: &Checkout,
        ground: &Ground,
    ) -> Worked {
        let start = async {
            let access = self.equipment_of(worker, ground).await?.map(Equipment::access);
            self.start_sandbox(checkout, ground, access).await
        };
        let (sandbox, _network) = match start.await {
            Ok(started) => started,
            Err(error) => return error.into(),
        };
        let mut worked = match self.runtime(worker, &sandbox, ground).await {
            Ok((runtime, deadline)) => self.turn(runtime, prompt, &sandbox, *deadline).await,
            Err(error) => error.into(),
        };
        worked.side_work = sandboxing::stop(sandbox, checkout).await;
        if worked.side_work.is_none() {
            self.notice("stashes and other branches could not be read, and are not kept");
        }
        worked
    }

    async fn runtime<'a>(
        &self,
        worker: &'a mut Worker,
        sandbox: &Sandbox,
        ground: &Ground,
    ) -> Result<&'a mut (Runtime, Instant)> {
        if let Some((model, caps)) = worker.unstarted.take() {
            let (events, program) = (self.log.events.clone(), self.program(sandbox).await?);
            events.emit(RunEvent::Runtime {
                runtime: self.run.spec.runtime,
                version: program.as_ref().map(|it| it.version.clone()),
                model: model.name().clone(),
            });
            let briefing = Briefing {
                role: worker.role.clone(),
                recent_subjects: ground
                    .mirror
                    .recent_subjects(ground.base.commit, RECENT_SUBJECTS)?,
                surroundings: worker.surroundings.clone(),
            };
            let (grant, deadline) = (worker.grant.clone(), Instant::now() + caps.wall_clock);
            let (guest, extras) = (sandbox.guest().clone(), self.extras().await?);
            let may_reach_network = ground.config.network_mode == Mode::Open;
            let setting =
                Setting { model, guest, grant, briefing, caps, events, extras, may_reach_network };
            let runtime = Runtime::start(self.run.spec.runtime, program.map(|it| it.argv), setting);
            worker.runtime = Some((runtime.await?, deadline));
        }
        worker.runtime.as_mut().ok_or_else(|| Error::internal("the runtime never started"))
    }

    async fn turn(
        &self,
        runtime: &mut Runtime,
        prompt: &str,
        sandbox: &Sandbox,
        deadline: Instant,
    ) -> Worked {
        let interrupt = CancellationToken::new();
        let mut turn = std::pin::pin!(runtime.turn(sandbox.guest().clone(), prompt, &interrupt));
        let stop = async {
            tokio::select! {
                () = self.cancel.cancelled() => Err(Error::canceled()),
                () = self.log.broken() => Err(Error::canceled()),
                error = sandbox.exceeded() => Err(error),
                () = tokio::time::sleep_until(deadline) => Ok(Some(StoppedReason::WallClock)),
            }
        };
        let (Turn { text, commit_subject, ending }, why_interrupted) = tokio::select! {
            biased;
            why = stop => {
                // Not dropped: the call in flight must be settled.
                interrupt.cancel();
                (turn.await, why)
            }
            turn = &mut turn => (turn, Ok(None)),
        };
        let ending = match ending {
            Ok(agent::Ending::Answered) => Ok(None),
            Ok(agent::Ending::OutOfSteps) => Ok(Some(StoppedReason::MaxSteps)),
            Ok(agent::Ending::Interrupted) => why_interrupted,
            Err(error) => Err(error),
        };
        Worked { text, commit_subject, side_work: None, ending }
    }
}

/// What an agent that starts from `change` is told of its sandbox, and of the checks to come.
pub(super) fn surroundings(
    ground: &Ground,
    equipment: Option<&Equipment>,
    change: Option<&Change>,
) -> Result<String> {
    let commands = &ground.config.verify.commands;
    let checks = (!commands.is_empty()).then(|| {
        let list = commands.join("\n- ");
        format!("When you have finished, these run on your change in a fresh checkout:\n- {list}")
    });
    let off_base = change.map(|change| ground.mirror.paths_between(ground.base.commit, change));
    let off_base = off_base.transpose()?.unwrap_or_default();
    let sandbox = equipment.map(|equipment| equipment.describe(&off_base));
    Ok(Vec::from_iter(sandbox.into_iter().chain(checks)).join("\n\n"))
}
