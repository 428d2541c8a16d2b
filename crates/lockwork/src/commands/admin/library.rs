//! Agents and skills.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use lockwork_core::Result;
use serde_json::Value;

use super::Desk;
use super::flags::{ACTIVE, CREATED, NAME, ORG};
use crate::agent_file::AgentFile;
use crate::api::Call;
use crate::input;
use crate::terminal::Format;
use crate::terminal::table::{Cell, Column};

const KEY: Column = Column("key", "/key", Cell::Plain);
const VERSION: Column = Column("version", "/version", Cell::Plain);
const MODEL: Column = Column("model", "/modelSpec", Cell::Plain);
const VERSIONS: &[Column] = &[KEY, VERSION, ORG, ACTIVE, MODEL, CREATED];
const AGENT: &[Column] = &[
    KEY,
    VERSION,
    ORG,
    ACTIVE,
    NAME,
    Column("description", "/description", Cell::Plain),
    MODEL,
    Column("tools", "/toolKeys", Cell::Plain),
    Column("skills", "/skillRefs", Cell::Plain),
    Column("runtime", "/runtime", Cell::Plain),
    Column("mcp", "/mcpConnectionId", Cell::Plain),
    Column("launchable", "/launchable", Cell::Plain),
];
const SKILL: &[Column] = &[NAME, Column("revision", "/revision", Cell::Plain), CREATED];

#[derive(Subcommand)]
pub enum LibraryCommand {
    /// Add a version of an agent from a Markdown file, unless the latest is the same
    Load {
        /// YAML front matter, then the system prompt; - is standard input
        file: PathBuf,
        /// Make it this organization's own
        #[arg(long)]
        org: Option<String>,
    },
    /// Show an agent's latest version, or key@version, with its prompt
    Show(AgentArgs),
    /// List an agent's versions, or those of all agents
    Versions {
        agent: Option<String>,
        /// This organization's own agent
        #[arg(long, requires = "agent")]
        org: Option<String>,
    },
    /// Let all versions of an agent be used, or key@version
    Activate(AgentArgs),
    /// Keep all versions of an agent from being used, or key@version
    Deactivate(AgentArgs),
}

#[derive(Args)]
pub struct AgentArgs {
    /// A key, with an optional @version
    agent: String,
    /// This organization's own agent
    #[arg(long)]
    org: Option<String>,
}

#[derive(Subcommand)]
pub enum SkillsCommand {
    /// List every revision of every skill
    List,
    /// Add a revision of a skill from a text file, unless the latest is the same
    Load {
        /// - is standard input
        file: PathBuf,
        /// [default: the file's name]
        #[arg(long, required_if_eq("file", "-"))]
        name: Option<String>,
    },
    /// Show a skill's latest revision, or name@revision
    Show { skill: String },
}

impl AgentArgs {
    fn call(self, method: fn(&[&str]) -> Call) -> Call {
        method(&["admin", "agents", &self.agent]).query("organizationId", self.org)
    }
}

pub async fn run(command: LibraryCommand, format: Format) -> Result<()> {
    use LibraryCommand::*;
    let desk = Desk::open(format).await?;
    match command {
        Load { file, org } => {
            let file = AgentFile::read(&file)?;
            let call =
                Call::post(&["admin", "agents"]).sending(&file.agent).maybe("organizationId", org);
            desk.show(call, AGENT).await.map_err(|error| file.placed(error))
        }
        Show(agent) => {
            let latest: Vec<Value> = desk.api.list(&agent.call(Call::get), 1).await?;
            desk.print_with_text(latest.first().unwrap_or_default(), AGENT, "systemPrompt").await
        }
        Versions { agent: None, .. } => desk.list(Call::get(&["admin", "agents"]), VERSIONS).await,
        Versions { agent: Some(agent), org } => {
            desk.list(AgentArgs { agent, org }.call(Call::get), VERSIONS).await
        }
        Activate(agent) => {
            desk.show(agent.call(Call::patch).with("isActive", true), VERSIONS).await
        }
        Deactivate(agent) => {
            desk.show(agent.call(Call::patch).with("isActive", false), VERSIONS).await
        }
    }
}

pub(super) async fn skills(desk: &Desk, command: SkillsCommand) -> Result<()> {
    match command {
        SkillsCommand::List => desk.list(Call::get(&["admin", "skills"]), SKILL).await,
        SkillsCommand::Load { file, name } => {
            let name = name.unwrap_or_else(|| {
                file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
            });
            let call = Call::post(&["admin", "skills"]).with("name", name);
            desk.show(call.with("text", input::file(&file)?), SKILL).await
        }
        SkillsCommand::Show { skill } => {
            let skill = desk.api.ask(&Call::get(&["admin", "skills", &skill])).await?;
            desk.print_with_text(&skill, SKILL, "text").await
        }
    }
}
