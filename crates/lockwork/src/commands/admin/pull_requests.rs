//! The pull requests that runs opened.

use std::num::NonZero;

use clap::Subcommand;
use lockwork_core::Result;

use super::Desk;
use super::flags::NAME;
use crate::api::Call;
use crate::host;
use crate::terminal::table::{Cell, Column};

const PULL_REQUEST: &[Column] = &[
    Column("url", "/url", Cell::Plain),
    Column("state", "/state", Cell::Plain),
    Column("checks", "/ciStatus", Cell::Plain),
    Column("rounds", "/rounds", Cell::Plain),
    Column("cost", "/costUsd", Cell::Dollars),
    Column("run", "/runId", Cell::Short),
    Column("title", "/title", Cell::Plain),
];
const OUTCOMES: &[Column] = &[
    NAME,
    Column("open", "/open", Cell::Plain),
    Column("merged as delivered", "/mergedAsDelivered", Cell::Plain),
    Column("merged edited", "/mergedEdited", Cell::Plain),
    Column("closed", "/closed", Cell::Plain),
    Column("merge rate", "/mergeRate", Cell::Percent),
    Column("cost per merge", "/costPerMergedUsd", Cell::Dollars),
];

#[derive(Subcommand)]
pub enum PrsCommand {
    /// List them, newest first, as a server last saw them
    List {
        /// Only those in this state
        #[arg(long, value_parser = ["open", "merged", "closed"], ignore_case = true)]
        state: Option<String>,
        /// A registered repository
        #[arg(long)]
        repo: Option<String>,
        /// How many to list
        #[arg(long, value_name = "N", default_value = "50")]
        limit: NonZero<usize>,
    },
    /// Show the merge rate, and what a merged change cost
    Outcomes {
        /// What to count by
        #[arg(long, default_value = "agent", ignore_case = true)]
        #[arg(value_parser = ["agent", "model", "team", "repository"])]
        by: String,
        /// In which they were opened, such as 2031-04, in UTC [default: any]
        #[arg(long, value_name = "YYYY-MM")]
        month: Option<String>,
    },
}

pub(super) async fn run(desk: &Desk, command: PrsCommand) -> Result<()> {
    match command {
        PrsCommand::List { state, repo, limit } => {
            let call = Call::get(&["pull-requests"])
                .query("state", state.map(|it| it.to_lowercase()))
                .query("repoId", repo.as_deref().map(host::without_credential).transpose()?);
            desk.list_first(limit.get(), call, PULL_REQUEST).await
        }
        PrsCommand::Outcomes { by, month } => {
            let call = Call::get(&["pull-requests", "outcomes"]);
            desk.list(call.query("by", Some(by.to_lowercase())).query("month", month), OUTCOMES)
                .await
        }
    }
}
