use std::process::ExitCode;

use lockwork_core::{Result, inert_line};
use lockwork_engine::{Choices, Rerun};
use serde_json::Value;

use super::admin;
use super::launching::{self, Place};
use crate::api::{Api, Call};
use crate::args::{AgentCommand, RunArgs};
use crate::backend::{self, Order, QUEUED, Task};
use crate::host::{self, Host};
use crate::input;
use crate::terminal::{self, Format};

pub async fn run(command: AgentCommand, format: Format) -> Result<ExitCode> {
    let place = |wait| if wait { Place::Foreground } else { Place::Background };
    match command {
        AgentCommand::List { repo } => list(repo, format).await.map(|()| ExitCode::SUCCESS),
        AgentCommand::Library(command) => {
            admin::library::run(command, format).await.map(|()| ExitCode::SUCCESS)
        }
        AgentCommand::Run { agent, run, wait } => launch(agent, run, place(wait), format).await,
        AgentCommand::Rerun { request, instructions, continuing, repo, base, choices, wait } => {
            let rerun = Rerun {
                target: request,
                instructions,
                continuing,
                repo: host::origin(repo)?,
                base_branch: base,
                choices: choices.into(),
                manner: QUEUED,
            };
            launching::start(
                &*backend::open(&Host::new()?).await?,
                Order::Rerun(rerun),
                place(wait),
                format,
            )
            .await
        }
    }
}

pub(super) async fn launch(
    agent: String,
    args: RunArgs,
    place: Place,
    format: Format,
) -> Result<ExitCode> {
    let host = Host::new()?;
    let (flags, defaults) = (Choices::from(args.choices), &host.config()?.run);
    let task = Task {
        agent,
        prompt: input::typed_or_piped(args.prompt, "the prompt")?,
        repo: args.repo,
        base: args.base,
        dirty: args.dirty,
        copy: args.copy,
        choices: Choices {
            deliver: flags.deliver.or(defaults.deliver),
            max_steps: flags.max_steps.or(defaults.max_steps),
            timeout: flags.timeout.or(defaults.timeout),
            budget: flags.budget.or(defaults.budget),
            max_cost: flags.max_cost.or(defaults.max_cost),
            ..flags
        },
    };
    launching::start(&*backend::open(&host).await?, Order::Launch(task), place, format).await
}

async fn list(repo: Option<String>, format: Format) -> Result<()> {
    let repo = repo.as_deref().map(host::without_credential).transpose()?;
    let call = Call::get(&["agent-runs", "agents"]).query("repoId", repo);
    let agents: Vec<Value> = Api::open(&Host::new()?).await?.ask(&call).await?;
    match format {
        Format::Json => terminal::print_json(&agents),
        Format::Text => terminal::print_lines(agents.iter().map(|agent| {
            let text = |field: &str| agent[field].as_str().unwrap_or_default();
            let name = format!("{}@{}", text("key"), agent["version"]);
            inert_line(&format!("{name:20} {}", text("description"))).into_owned()
        })),
    }
}
