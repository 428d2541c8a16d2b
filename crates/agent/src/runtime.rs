//! A conversation with an agent, whatever drives it.

use lockwork_core::{Events, Result, RuntimeName};
use lockwork_guest::Guest;
use lockwork_model::Model;
use tokio_util::sync::CancellationToken;

use crate::harness::Harness;
use crate::native::Native;
use crate::{Briefing, Caps, Extras, Grant, prompt};

pub enum Runtime {
    Native(Box<Native>),
    Program(Box<Harness>),
}

/// What every runtime starts with.
pub struct Setting {
    pub model: Model,
    pub guest: Guest,
    pub grant: Grant,
    pub briefing: Briefing,
    pub caps: Caps,
    pub events: Events,
    pub extras: Extras,
    /// Whether the provider may reach the network on the agent's behalf.
    pub may_reach_network: bool,
}

/// How a turn ended, with what the agent last said.
pub struct Turn {
    pub text: String,
    pub commit_subject: Option<String>,
    pub ending: Result<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Answered,
    OutOfSteps,
    Interrupted,
}

impl Runtime {
    /// `argv` starts the runtime's program in the sandbox, unless it is `native`.
    pub async fn start(
        name: RuntimeName,
        argv: Option<Vec<String>>,
        setting: Setting,
    ) -> Result<Self> {
        Ok(match argv {
            None => Self::Native(Native::start(setting).await?.into()),
            Some(argv) => Self::Program(Harness::start(name, argv, setting).await?.into()),
        })
    }

    /// Each turn may be in a new sandbox around the same files. Stop it through `interrupt`:
    /// dropping it leaves a model call unsettled.
    pub async fn turn(
        &mut self,
        guest: Guest,
        prompt: &str,
        interrupt: &CancellationToken,
    ) -> Turn {
        match self {
            Self::Native(native) => native.turn(guest, prompt, interrupt).await,
            // Boxed, so that a run that does not use it does not carry it.
            Self::Program(harness) => Box::pin(harness.turn(guest, prompt, interrupt)).await,
        }
    }
}

impl Turn {
    pub(crate) fn new(answer: &str, ending: Result<Ending>) -> Self {
        let (text, commit_subject) = prompt::split_answer(answer);
        Self { text, commit_subject, ending }
    }
}
