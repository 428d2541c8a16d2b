//! Which commands set a repository up.

use lockwork_workspace::Files;

use crate::detect::{self, Tool};
use crate::repo_config::RepoConfig;

pub struct SetUpPlan {
    pub commands: Vec<String>,
    /// Nobody wrote them down, so their failure does not stop a run.
    pub detected: bool,
    pub(crate) tools: Vec<Tool>,
}

impl SetUpPlan {
    pub fn new(config: &RepoConfig, files: &Files) -> Self {
        let detect = || detect::projects(files).into_iter().filter_map(|it| it.set_up).collect();
        let commands: Vec<String> = config.setup.clone().unwrap_or_else(detect);
        let tools = detect::needed_tools(&commands, files);
        Self { commands, detected: config.setup.is_none(), tools }
    }
}
