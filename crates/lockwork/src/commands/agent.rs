use std::io::{self, Read};
use std::process::ExitCode;

use lockwork_core::{Code, Error, Result};
use lockwork_engine::{Choices, Launch, MAX_PROMPT_CHARS, Rerun, Source};

use super::{Place, QUEUED, Runner};
use crate::args::{AgentCommand, RunArgs};
use crate::host::{self, Host};
use crate::terminal::{self, Format};

/// Far more than the longest prompt takes, so that the engine is the one to refuse it.
const MAX_PROMPT_BYTES: u64 = 16 * MAX_PROMPT_CHARS as u64;

pub async fn run(command: AgentCommand, format: Format) -> Result<ExitCode> {
    let place = |wait| if wait { Place::Foreground } else { Place::Background };
    match command {
        AgentCommand::List => list(format).await.map(|()| ExitCode::SUCCESS),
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
        prompt: if args.prompt == "-" { read_prompt()? } else { args.prompt },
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

fn read_prompt() -> Result<String> {
    let unreadable = |why: &dyn std::fmt::Display| {
        let message = format!("the prompt on standard input cannot be read: {why}");
        Error::new(Code::InvalidRequest, message, "save it as UTF-8 text")
    };
    let mut bytes = Vec::new();
    io::stdin().take(MAX_PROMPT_BYTES).read_to_end(&mut bytes).map_err(|why| unreadable(&why))?;
    // Decodes UTF-16 too, where a byte-order mark says so.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed && (bytes.len() as u64) < MAX_PROMPT_BYTES {
        return Err(unreadable(&"it is not UTF-8"));
    }
    Ok(text.into_owned())
}
