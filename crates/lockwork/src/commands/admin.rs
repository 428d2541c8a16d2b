//! The commands for what administrators set up. Each is a call of the API and a way to show its
//! answer, so it is the same with a server and without.

mod callbacks;
mod flags;
pub mod library;
mod mcp;
mod people;
mod personal;
mod pull_requests;
mod reports;
mod repos;
mod tokens;

use clap::Subcommand;
use lockwork_core::{Result, inert, inert_line};
use serde_json::Value;

pub use self::library::LibraryCommand;
use crate::api::{Api, Call};
use crate::host::Host;
use crate::terminal::table::{self, Cell, Column, Names};
use crate::terminal::{self, Format};

#[derive(Subcommand)]
pub enum AdminCommand {
    /// List requests, each with its latest run
    #[command(subcommand)]
    Requests(reports::RequestsCommand),
    /// List the pull requests that runs opened, and how they ended
    #[command(subcommand)]
    Prs(pull_requests::PrsCommand),
    /// Register repositories, and share them with teams
    #[command(subcommand)]
    Repos(repos::ReposCommand),
    /// Manage organizations
    #[command(subcommand)]
    Orgs(people::OrgsCommand),
    /// Manage teams and their members
    #[command(subcommand)]
    Teams(people::TeamsCommand),
    /// Manage people
    #[command(subcommand)]
    Users(people::UsersCommand),
    /// Issue and revoke personal tokens
    Tokens(tokens::TokensArgs),
    /// Link your accounts on forges
    #[command(subcommand)]
    Accounts(personal::AccountsCommand),
    /// Save your own forge tokens, so that your runs act as you
    #[command(subcommand)]
    Credentials(personal::CredentialsCommand),
    /// Manage a team's service principals and their tokens
    Principals(tokens::PrincipalsArgs),
    /// Manage the endpoints at which a team is told that a run has ended
    Callbacks(callbacks::CallbacksArgs),
    /// Manage the MCP servers whose tools agents may use
    Mcp(mcp::McpArgs),
    /// Manage the texts that agents' prompts take in
    #[command(subcommand)]
    Skills(library::SkillsCommand),
    /// Show a month's spend, and the monthly caps
    Usage(reports::UsageArgs),
    /// Show who did what, newest first
    Audit(reports::AuditArgs),
    /// Show whom the token stands for
    Whoami,
}

pub async fn run(command: AdminCommand, format: Format) -> Result<()> {
    let desk = Desk::open(format).await?;
    match command {
        AdminCommand::Requests(command) => reports::requests(&desk, command).await,
        AdminCommand::Prs(command) => pull_requests::run(&desk, command).await,
        AdminCommand::Repos(command) => repos::run(&desk, command).await,
        AdminCommand::Orgs(command) => people::orgs(&desk, command).await,
        AdminCommand::Teams(command) => people::teams(&desk, command).await,
        AdminCommand::Users(command) => people::users(&desk, command).await,
        AdminCommand::Tokens(args) => tokens::personal(&desk, args).await,
        AdminCommand::Accounts(command) => personal::accounts(&desk, command).await,
        AdminCommand::Credentials(command) => personal::credentials(&desk, command).await,
        AdminCommand::Principals(args) => tokens::principals(&desk, args).await,
        AdminCommand::Callbacks(args) => callbacks::run(&desk, args).await,
        AdminCommand::Mcp(args) => mcp::run(&desk, args).await,
        AdminCommand::Skills(command) => library::skills(&desk, command).await,
        AdminCommand::Usage(args) => reports::usage(&desk, args).await,
        AdminCommand::Audit(args) => reports::audit(&desk, args).await,
        AdminCommand::Whoami => {
            let me: Value = desk.api.ask(&Call::get(&["me"])).await?;
            desk.print(&me, if me["kind"] == "user" { people::USER } else { tokens::PRINCIPAL })
                .await
        }
    }
}

/// Makes calls and prints their answers.
struct Desk {
    api: Api,
    format: Format,
}

impl Desk {
    async fn open(format: Format) -> Result<Self> {
        Ok(Self { api: Api::open(&Host::new()?).await?, format })
    }

    async fn show(&self, call: Call, columns: &[Column]) -> Result<()> {
        self.print(&self.api.ask(&call).await?, columns).await
    }

    /// Only the secret in `field`, so that a shell can capture it.
    async fn show_once(&self, call: Call, field: &str) -> Result<()> {
        let issued: Value = self.api.ask(&call).await?;
        if self.format == Format::Json {
            return terminal::print_json(&issued);
        }
        terminal::tell(format!("This {field} is shown only this once:"));
        terminal::print_lines(issued[field].as_str().map(|it| inert_line(it).into_owned()))
    }

    /// Every page.
    async fn list(&self, call: Call, columns: &[Column]) -> Result<()> {
        self.list_first(usize::MAX, call, columns).await
    }

    async fn list_first(&self, most: usize, call: Call, columns: &[Column]) -> Result<()> {
        self.print(&self.api.list::<Value>(&call, most).await?.into(), columns).await
    }

    async fn print(&self, data: &Value, columns: &[Column]) -> Result<()> {
        match (self.format, data) {
            (Format::Json, _) => terminal::print_json(data),
            (_, Value::Array(items)) => {
                table::print_rows(columns, items, &self.names(columns).await)
            }
            _ => table::print_fields(columns, data, &self.names(columns).await),
        }
    }

    /// With the long text in `field` below the rest.
    async fn print_with_text(&self, data: &Value, columns: &[Column], field: &str) -> Result<()> {
        self.print(data, columns).await?;
        let text = data[field].as_str().filter(|_| self.format == Format::Text);
        terminal::print_lines(text.map(|text| format!("\n{}", inert(text))))
    }

    /// An id stays an id where the caller may not read the list that names it.
    async fn names(&self, columns: &[Column]) -> Names {
        let lists = columns.iter().flat_map(|column| match column.2 {
            Cell::Named(lists) => lists,
            _ => &[],
        });
        let mut names = Names::new();
        for list in std::collections::BTreeSet::from_iter(lists) {
            let items: Vec<Value> =
                self.api.list(&Call::get(&[list]), usize::MAX).await.unwrap_or_default();
            let named =
                |it: &Value| Some((it["id"].as_str()?.to_owned(), it["name"].as_str()?.to_owned()));
            names.extend(items.iter().filter_map(named));
        }
        names
    }
}
