use clap::{Args, Parser, Subcommand, value_parser};
use lockwork_broker::HostRule;
use lockwork_core::{Deliver, ModelName, RunId, RuntimeName, Tier, Usd};
use lockwork_engine::Choices;
use lockwork_sandbox::BackendName;

use crate::commands::admin::{AdminCommand, LibraryCommand};
use crate::commands::backup::BackupArgs;
use crate::commands::config::ConfigCommand;
use crate::commands::doctor::DoctorArgs;
use crate::commands::serve::ServeArgs;
use crate::terminal::Format;

/// Runs coding agents on repositories, and lets only checked changes out.
#[derive(Parser)]
#[command(name = "lockwork", version, max_term_width = 100)]
#[command(after_help = "Start with `lockwork demo`, which needs no model key.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print data as JSON
    #[arg(long, global = true)]
    json: bool,
}

impl Cli {
    pub fn format(&self) -> Format {
        if self.json { Format::Json } else { Format::Text }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Have the implementer work on a repository, and wait for its answer and diff
    Run {
        #[command(flatten)]
        run: RunArgs,
        /// Return at once, and let the run go on in the background
        #[arg(long, short)]
        detach: bool,
    },
    /// List and launch agents, try a request again, or keep the library of agents
    #[command(subcommand)]
    Agent(AgentCommand),
    /// Watch runs, and take or publish the changes that they kept
    #[command(subcommand)]
    Runs(RunsCommand),
    /// Serve the API, and execute the runs that it is asked for
    Serve(ServeArgs),
    #[command(flatten)]
    Admin(AdminCommand),
    /// Copy the store and the settings into a new folder, even while a server runs
    Backup(BackupArgs),
    /// Read and change settings
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Write a .lockwork.yml for this repository, from what its files say
    Init,
    /// Check this repository's .lockwork.yml
    Check,
    /// Check that this machine can run agents, or that the server and the token work
    Doctor(DoctorArgs),
    /// Show a run that passes the gate and one that is refused, with a scripted model
    Demo,
    /// What a detached run's own process is started with
    #[command(hide = true)]
    Execute { run: RunId },
}

#[derive(Subcommand)]
pub enum AgentCommand {
    /// List the agents that can be launched
    List {
        /// As they are on this registered repository, with its organization's own
        #[arg(long, value_name = "NAME")]
        repo: Option<String>,
    },
    /// Have an agent work on a repository, in the background
    Run {
        /// A key from `agent list`, with an optional @version
        agent: String,
        #[command(flatten)]
        run: RunArgs,
        /// Wait for the run, and print its result
        #[arg(long)]
        wait: bool,
    },
    /// Try a request again in the background, with the same flags unless others are given
    #[command(after_help = "A flag that is left out keeps the value of the run before.")]
    Rerun {
        /// The id of a request or of one of its runs, or the start of it
        request: String,
        /// What to add to the prompt, for this attempt
        #[arg(long, value_name = "TEXT")]
        instructions: Option<String>,
        /// Start from the kept change, knowing what was said and done
        #[arg(long = "continue")]
        continuing: bool,
        /// The repository, if it has moved or its URL needs a token
        #[arg(long, value_name = "PATH|URL")]
        repo: Option<String>,
        /// Another branch to start from
        #[arg(long, value_name = "BRANCH", conflicts_with = "continuing")]
        base: Option<String>,
        #[command(flatten)]
        choices: ChoiceArgs,
        /// Wait for the run, and print its result
        #[arg(long)]
        wait: bool,
    },
    #[command(flatten)]
    Library(LibraryCommand),
}

#[derive(Args)]
pub struct RunArgs {
    /// What to do; - reads it from standard input
    pub prompt: String,
    /// The repository: a registered one's name, a folder or a git URL
    #[arg(long, value_name = "NAME|PATH|URL", default_value = ".")]
    pub repo: String,
    /// The branch to start from [default: the one checked out, else the default branch]
    #[arg(long, value_name = "BRANCH")]
    pub base: Option<String>,
    /// Start from the working tree, with its uncommitted edits and new files
    #[arg(long)]
    pub dirty: bool,
    /// Bring in an ignored file, such as .env; its values are masked and never published
    #[arg(long, value_name = "PATH")]
    pub copy: Vec<String>,
    #[command(flatten)]
    pub choices: ChoiceArgs,
}

/// `lockwork config` can change each default.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct ChoiceArgs {
    /// none keeps the change here; branch sends it through the gate, and draft_pr also opens a pull request [default: none]
    #[arg(long, value_name = "none|branch|draft_pr", value_parser = deliver)]
    deliver: Option<Deliver>,
    /// The model [default: LOCKWORK_MODEL, else chosen from the keys that are set]
    #[arg(long, value_name = "PROVIDER/ID")]
    model: Option<ModelName>,
    /// What drives the agent: native, claude-code, codex or pi [default: the agent's, else run.runtime]
    #[arg(long, value_name = "NAME")]
    runtime: Option<RuntimeName>,
    /// Give the agent the tools of this connection from `mcp list` [default: the agent's]
    #[arg(long, value_name = "NAME")]
    mcp: Option<String>,
    /// Stop the agent after this many model calls [default: 200]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    max_steps: Option<u32>,
    /// Stop the agent after this many seconds [default: 7200]
    #[arg(long, value_name = "S", value_parser = value_parser!(u32).range(1..=604_800))]
    timeout: Option<u32>,
    /// The token budget: STANDARD, LARGE or EPIC [default: STANDARD]
    #[arg(long, value_name = "TIER", value_parser = tier)]
    budget: Option<Tier>,
    /// The most that the agent may spend; the gate's review comes on top
    #[arg(long, value_name = "USD")]
    max_cost: Option<Usd>,
    /// Let commands reach this host, such as docs.example.com or *.example.com
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<HostRule>,
    /// namespaces, docker or podman [default: namespaces, where they can start]
    #[arg(long, value_name = "NAME")]
    sandbox: Option<BackendName>,
    /// The image for a container sandbox [default: image in .lockwork.yml]
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,
}

impl From<ChoiceArgs> for Choices {
    fn from(args: ChoiceArgs) -> Self {
        let ChoiceArgs {
            deliver,
            model,
            runtime,
            mcp,
            max_steps,
            timeout,
            budget,
            max_cost,
            allow_host,
            sandbox,
            image,
        } = args;
        Self {
            deliver,
            model,
            runtime,
            mcp,
            max_steps,
            timeout,
            budget,
            max_cost,
            allow_hosts: allow_host,
            sandbox,
            image,
        }
    }
}

#[derive(Args)]
pub struct RunArg {
    /// A run's id, or the start of it
    pub run: String,
}

#[derive(Subcommand)]
pub enum RunsCommand {
    /// List runs, newest first, with what each needs from you
    List {
        /// Only the runs of this request
        #[arg(long, value_name = "ID")]
        work_request_id: Option<String>,
        /// How many to list
        #[arg(long, value_name = "N", default_value_t = 50)]
        #[arg(value_parser = value_parser!(u64).range(1..=100))]
        limit: u64,
        /// How many to skip
        #[arg(long, value_name = "N", default_value_t = 0)]
        offset: u32,
    },
    /// Show how a run ended, its answer and what it changed
    Show(RunArg),
    /// Print a run's log, and follow it to its end
    Tail(RunArg),
    /// Wait for a run and print its result, or for several and list them
    Wait {
        /// Runs' ids, or the start of each
        #[arg(required = true, value_name = "RUN")]
        runs: Vec<String>,
    },
    /// Tell a run's agent something, which it reads at its next step
    Steer {
        /// A run's id, or the start of it
        run: String,
        /// What to tell it; - reads it from standard input
        message: String,
    },
    /// Stop a run, keeping its change
    Cancel(RunArg),
    /// Print a run's whole change; piped, it is a patch for `git apply`
    Diff {
        /// A run's id, or the start of it
        run: String,
        /// Print instead what the agent left in this stash or on this branch
        #[arg(long, value_name = "NAME")]
        side: Option<String>,
    },
    /// Merge the changes of runs into your working tree, all or nothing
    Apply(ApplyArgs),
    /// Send a kept change through the gate again, to a new branch
    Publish {
        /// A run's id, or the start of it
        run: String,
        /// Where it goes
        #[arg(long, value_name = "branch|draft_pr", value_parser = publication, default_value = "branch")]
        deliver: Deliver,
        /// Leave this file or folder out
        #[arg(long, value_name = "PATH")]
        exclude: Vec<String>,
        /// Let this binary file or link through, on the record
        #[arg(long, value_name = "PATH")]
        admit: Vec<String>,
        /// The repository, if it has moved or its URL needs a token
        #[arg(long, value_name = "PATH|URL")]
        repo: Option<String>,
    },
    /// Say that a run needs nothing more from you; its change stays
    Dismiss(RunArg),
}

#[derive(Args)]
pub struct ApplyArgs {
    /// Runs' ids, or the start of each, in the order to merge them
    #[arg(required = true, value_name = "RUN")]
    pub runs: Vec<String>,
    /// Leave this file or folder out
    #[arg(long, value_name = "PATH")]
    pub exclude: Vec<String>,
    /// Write this file or folder without asking, although it is refused or tools would run it
    #[arg(long, value_name = "PATH")]
    pub admit: Vec<String>,
    /// The working tree [default: the current one if it is of the run's repository, else the run's]
    #[arg(long, value_name = "PATH")]
    pub repo: Option<String>,
}

fn deliver(text: &str) -> Result<Deliver, &'static str> {
    text.trim().parse().map_err(|_| "expected none, branch or draft_pr")
}

fn publication(text: &str) -> Result<Deliver, &'static str> {
    deliver(text).ok().filter(|it| *it != Deliver::None).ok_or("expected branch or draft_pr")
}

fn tier(text: &str) -> Result<Tier, &'static str> {
    text.trim().parse().map_err(|_| "expected STANDARD, LARGE or EPIC")
}
