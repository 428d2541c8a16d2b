use std::process::ExitCode;

use lockwork_core::Result;
use lockwork_engine::{Choices, Launch, Rerun, Source};

use super::{Place, QUEUED, Runner, admin};
use crate::args::{AgentCommand, RunArgs};
use crate::host::{self, Host};
use crate::input;
use crate::terminal::{self, Format};

pub async fn run(command: AgentCommand, format: Format) -> Result<ExitCode> {
    let place = |wait| if wait { Place::Foreground } else { Place::Background };
    match command {
        AgentCommand::List => list(format).await.map(|()| ExitCode::SUCCESS),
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
            let runner = Runner::new(&Host::new()?).await?;
            let launched = runner.engine.rerun(&runner.caller, rerun, &runner.means).await?;
            runner.start(launched, place(wait), format).await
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
    let launch = Launch {
        agent,
        prompt: input::typed_or_piped(args.prompt, "the prompt")?,
        source: Source::Typed {
            repo: args.repo,
            directory: host::directory()?,
            dirty: args.dirty,
            copy: args.copy,
        },
        base_branch: args.base,
        manner: QUEUED,
        choices: Choices {
            deliver: flags.deliver.or(defaults.deliver),
            max_steps: flags.max_steps.or(defaults.max_steps),
            timeout: flags.timeout.or(defaults.timeout),
            budget: flags.budget.or(defaults.budget),
            max_cost: flags.max_cost.or(defaults.max_cost),
            ..flags
        },
    };
    let runner = Runner::new(&host).await?;
    let launched = runner.engine.launch(&runner.caller, launch, &runner.means).await?;
    runner.start(launched, place, format).await
}

async fn list(format: Format) -> Result<()> {
    let agents = Host::new()?.engine().await?.operator().await?.launchable_agents(None)?;
    match format {
        Format::Json => terminal::print_json(&agents),
        Format::Text => terminal::print_lines(agents.iter().map(|agent| {
            format!("{:20} {}", format!("{}@{}", agent.key, agent.version), agent.description)
        })),
    }
}
