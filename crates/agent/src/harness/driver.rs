//! What differs between the programs: how each is started, and its protocol.

use std::collections::BTreeMap;

use async_trait::async_trait;
use lockwork_core::{ModelName, Result};
use lockwork_model::{ModelInfo, ToolSpec, Wire};
use serde_json::Value;

use super::talk::Talk;
use crate::Grant;
use crate::tools::Tool;

/// What holds for all of a run's turns.
pub(super) struct Brief {
    /// It adds to the program's own system prompt, and has the repository's instructions and skills.
    pub system: String,
    pub model: ModelName,
    pub info: ModelInfo,
    pub wire: Wire,
    pub grant: Grant,
    /// What the host serves: those of our tools that the program lacks, and those of MCP.
    pub offered: Vec<ToolSpec>,
    /// Without a path.
    pub proxy_url: String,
    pub token: String,
    /// For its settings and history. No set-up could know its name, and it outlasts a turn.
    pub folder: String,
}

#[derive(Default)]
pub(super) struct Launch {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Each is a name in [`Brief::folder`] and a text. They are written anew for every turn.
    pub files: Vec<(&'static str, String)>,
}

#[derive(PartialEq, Eq)]
pub(super) enum Flow {
    More,
    /// The agent has answered, and every steer that it was handed has reached the model.
    Answered,
}

/// It lives as long as the run. The program is started again for each turn, in a new sandbox.
#[async_trait]
pub(super) trait Driver: Send + Sync {
    /// Whether a tool of the program's stands for this granted one.
    fn has_its_own(&self, tool: Tool, grant: &Grant) -> bool;

    /// From the second time on, it takes up the conversation.
    fn launch(&mut self, brief: &Brief) -> Launch;

    /// The first words to a new process.
    fn open(&mut self, prompt: &str, brief: &Brief, talk: &mut Talk);

    /// A further prompt to the same process, after an answer.
    fn prompt(&mut self, prompt: &str, talk: &mut Talk);

    /// One line of its output, which the agent may have forged.
    async fn hear(&mut self, message: Value, brief: &Brief, talk: &mut Talk) -> Result<Flow>;

    /// While this is false, steers wait for [`Talk::notes`] or for the answer.
    fn takes_steers(&self) -> bool {
        false
    }

    fn steer(&mut self, text: &str, talk: &mut Talk) {
        self.prompt(text, talk);
    }
}
