//! What was asked for, what was spent, and who did what.

use std::num::NonZero;

use clap::{Args, Subcommand};
use lockwork_core::Result;
use serde_json::Value;

use super::Desk;
use super::flags::{CREATED, NAME};
use crate::api::Call;
use crate::host;
use crate::terminal::table::{Cell, Column};
use crate::terminal::{self, Format};

const REQUEST: &[Column] = &[
    Column("request", "/id", Cell::Short),
    Column("attempts", "/attempts", Cell::Plain),
    Column("run", "/latestRun/id", Cell::Short),
    Column("status", "/latestRun/status", Cell::Plain),
    Column("repository", "/latestRun/repoName", Cell::Plain),
    Column("by", "/latestRun/launchedBy/id", Cell::Named(&["users"])),
    CREATED,
    Column("title", "/title", Cell::Plain),
];
const USAGE: &[Column] = &[
    NAME,
    Column("cost", "/usage/costUsd", Cell::Dollars),
    Column("input tokens", "/usage/inputTokens", Cell::Plain),
    Column("output tokens", "/usage/outputTokens", Cell::Plain),
];
const CAPS: &[Column] = &[
    Column("cap on", "/payer/kind", Cell::Plain),
    NAME,
    Column("spent", "/spentUsd", Cell::Dollars),
    Column("limit", "/limitUsd", Cell::Dollars),
    Column("near", "/isNear", Cell::Plain),
];
const ANYTHING: Cell = Cell::Named(&["organizations", "teams", "users", "repositories"]);
const AUDIT: &[Column] = &[
    Column("at", "/at", Cell::Time),
    Column("actor", "/actor/id", ANYTHING),
    Column("action", "/action", Cell::Plain),
    Column("target", "/target", ANYTHING),
    Column("detail", "/detail", ANYTHING),
];

#[derive(Subcommand)]
pub enum RequestsCommand {
    /// List requests, newest first; the filters apply to their latest runs
    List {
        /// Such as running or failed
        #[arg(long)]
        status: Option<String>,
        /// A registered repository
        #[arg(long)]
        repo: Option<String>,
        /// The team that owns the repository
        #[arg(long)]
        team: Option<String>,
        /// Who launched it
        #[arg(long)]
        user: Option<String>,
        /// An agent's key
        #[arg(long)]
        agent: Option<String>,
        /// How many to list
        #[arg(long, value_name = "N", default_value = "50")]
        limit: NonZero<usize>,
    },
}

#[derive(Args)]
pub struct UsageArgs {
    /// What to sum by
    #[arg(long, default_value = "team")]
    #[arg(value_parser = ["organization", "team", "person", "repository", "model"])]
    by: String,
    /// Such as 2031-04, in UTC [default: this one]
    #[arg(long, value_name = "YYYY-MM")]
    month: Option<String>,
    /// Only the monthly caps that bind you, with what is used of each
    #[arg(long, conflicts_with_all = ["by", "month"])]
    caps: bool,
}

#[derive(Args)]
pub struct AuditArgs {
    /// A user's name, or anyone's id
    #[arg(long)]
    actor: Option<String>,
    /// Such as run.publish
    #[arg(long)]
    action: Option<String>,
    /// The id of what was acted on
    #[arg(long)]
    target: Option<String>,
    /// How many to list
    #[arg(long, value_name = "N", default_value = "50")]
    limit: NonZero<usize>,
}

pub(super) async fn requests(desk: &Desk, command: RequestsCommand) -> Result<()> {
    let RequestsCommand::List { status, repo, team, user, agent, limit } = command;
    let call = Call::get(&["work-requests"])
        .query("status", status)
        .query("repoId", repo.as_deref().map(host::without_credential).transpose()?)
        .query("teamId", team)
        .query("userId", user)
        .query("agent", agent);
    desk.list_first(limit.get(), call, REQUEST).await
}

pub(super) async fn usage(desk: &Desk, UsageArgs { by, month, caps }: UsageArgs) -> Result<()> {
    let standings = Call::get(&["usage", "caps"]);
    if caps {
        return desk.list(standings, CAPS).await;
    }
    desk.list(Call::get(&["usage"]).query("by", Some(by)).query("month", month.as_ref()), USAGE)
        .await?;
    // The caps are this month's.
    if desk.format == Format::Text && month.is_none() {
        let standings: Vec<Value> = desk.api.list(&standings, usize::MAX).await?;
        if !standings.is_empty() {
            terminal::print_lines([String::new()])?;
            desk.print(&standings.into(), CAPS).await?;
        }
    }
    Ok(())
}

pub(super) async fn audit(desk: &Desk, args: AuditArgs) -> Result<()> {
    let actor = match args.actor {
        Some(name) if name.parse::<lockwork_core::UserId>().is_err() => {
            let user: Value = desk.api.ask(&Call::get(&["users", &name])).await?;
            user["id"].as_str().map(str::to_owned)
        }
        id => id,
    };
    let is_a_short_id = |it: &&String| it.len() == 8 && it.bytes().all(|it| it.is_ascii_hexdigit());
    let mut target = args.target;
    if let Some(short) = target.as_ref().filter(is_a_short_id)
        && let Ok(run) = desk.api.ask::<Value>(&Call::get(&["workflow-runs", short])).await
    {
        target = run["id"].as_str().map(str::to_owned);
    }
    let call = Call::get(&["admin", "audit-log"])
        .query("actorId", actor)
        .query("action", args.action)
        .query("target", target);
    desk.list_first(args.limit.get(), call, AUDIT).await
}
