//! Personal tokens, and service principals with theirs.

use clap::builder::BoolishValueParser;
use clap::{Args, Subcommand};
use lockwork_core::{Code, Error, Result, TeamId};
use serde_json::Value;

use super::Desk;
use super::flags::{CREATED, ID, NAME, OrNone, TEAM};
use crate::api::Call;
use crate::terminal::table::{Cell, Column};

const SCOPES: [&str; 3] = ["runs:agent", "runs:read", "runs:cancel"];
const TOKEN: &[Column] = &[
    NAME,
    CREATED,
    Column("expires", "/expiresAt", Cell::Time),
    Column("revoked", "/revokedAt", Cell::Time),
    ID,
];
pub const PRINCIPAL: &[Column] = &[
    NAME,
    TEAM,
    Column("scopes", "/scopes", Cell::Plain),
    Column("repositories", "/connectionIds", Cell::Named(&["repositories"])),
    Column("per day", "/maxRunsPerDay", Cell::Plain),
    Column("in flight", "/maxInFlight", Cell::Plain),
    Column("disabled", "/disabled", Cell::Plain),
    ID,
];

#[derive(Args)]
pub struct TokensArgs {
    /// Another person's, which takes an ADMIN
    #[arg(long, global = true)]
    user: Option<String>,
    #[command(subcommand)]
    command: TokenCommand,
}

#[derive(Subcommand)]
enum TokenCommand {
    /// List tokens
    List,
    /// Issue a token, and print it this once
    Add {
        /// What it is for
        name: Option<String>,
        /// When it expires; only a person's may never [default: 90]
        #[arg(long, value_name = "N|never")]
        days: Option<OrNone<u32>>,
    },
    /// Stop a token from working
    Revoke {
        /// Its name, its id, or the start of that
        token: String,
    },
}

#[derive(Args)]
pub struct PrincipalsArgs {
    /// The team that owns them [default: the one that every home has]
    #[arg(long, global = true)]
    team: Option<String>,
    #[command(subcommand)]
    command: PrincipalCommand,
}

#[derive(Subcommand)]
enum PrincipalCommand {
    /// List a team's service principals
    List,
    /// Add a service principal
    #[command(mut_arg("scope", |scope| scope.required(true)))]
    Add {
        name: String,
        #[command(flatten)]
        rights: Rights,
    },
    /// Show a service principal
    Show { principal: String },
    /// Change a service principal; a list that is given replaces the old one
    Change {
        principal: String,
        /// A new name
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        rights: Rights,
        /// yes stops all its tokens
        #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        disabled: Option<bool>,
    },
    /// List, issue and revoke a service principal's tokens
    Tokens {
        principal: String,
        #[command(subcommand)]
        command: TokenCommand,
    },
}

#[derive(Args)]
struct Rights {
    /// What it may do
    #[arg(long, value_delimiter = ',', value_parser = SCOPES)]
    scope: Option<Vec<String>>,
    /// A repository that it may launch on
    #[arg(long)]
    repo: Option<Vec<String>>,
    /// In any 24 hours [default: 50]
    #[arg(long, value_name = "N")]
    max_runs_per_day: Option<u32>,
    /// Queued or running at once [default: 5]
    #[arg(long, value_name = "N")]
    max_in_flight: Option<u32>,
}

impl Rights {
    fn added_to(self, call: Call) -> Call {
        call.maybe("scopes", self.scope)
            .maybe("connectionIds", self.repo)
            .maybe("maxRunsPerDay", self.max_runs_per_day)
            .maybe("maxInFlight", self.max_in_flight)
    }
}

pub(super) async fn personal(desk: &Desk, TokensArgs { user, command }: TokensArgs) -> Result<()> {
    tokens(desk, &["tokens"], user.as_deref(), command).await
}

pub(super) async fn principals(desk: &Desk, args: PrincipalsArgs) -> Result<()> {
    use PrincipalCommand::*;
    const ALL: &str = "service-principals";
    let team = &args.team.unwrap_or_else(|| TeamId::DEFAULT.to_string());
    let call = match args.command {
        List => return desk.list(Call::get(&["teams", team, ALL]), PRINCIPAL).await,
        Tokens { principal, command } => {
            return tokens(desk, &["teams", team, ALL, &principal, "tokens"], None, command).await;
        }
        Add { name, rights } => {
            rights.added_to(Call::post(&["teams", team, ALL]).with("name", name))
        }
        Show { principal } => Call::get(&["teams", team, ALL, &principal]),
        Change { principal, name, rights, disabled } => {
            let call = Call::patch(&["teams", team, ALL, &principal]);
            rights.added_to(call.maybe("name", name).maybe("disabled", disabled))
        }
    };
    desk.show(call, PRINCIPAL).await
}

async fn tokens(
    desk: &Desk,
    path: &[&str],
    user: Option<&str>,
    command: TokenCommand,
) -> Result<()> {
    let all = Call::get(path).query("userId", user);
    match command {
        TokenCommand::List => desk.list(all, TOKEN).await,
        TokenCommand::Add { name, days } => {
            let call = Call::post(path).query("userId", user).maybe("name", name);
            desk.show_once(call.maybe("expiresInDays", days), "token").await
        }
        TokenCommand::Revoke { token } => {
            let id = id_of(token.trim(), &desk.api.list(&all, usize::MAX).await?)?;
            desk.show(Call::delete(&[path, &[&id]].concat()).query("userId", user), TOKEN).await
        }
    }
}

/// `typed` is not repeated: it may be the token itself.
fn id_of(typed: &str, tokens: &[Value]) -> Result<String> {
    let text = |token: &Value, field: &str| token[field].as_str().unwrap_or_default().to_owned();
    let is_named = |it: &&Value| {
        it["revokedAt"].is_null() && text(it, "name").to_lowercase() == typed.to_lowercase()
    };
    let mut found = Vec::from_iter(tokens.iter().filter(is_named));
    if found.is_empty() && !typed.is_empty() {
        found.extend(tokens.iter().filter(|it| text(it, "id").starts_with(typed)));
    }
    let hint = "give its id, which the list of tokens shows";
    match found[..] {
        [only] => Ok(text(only, "id")),
        [] => Err(Error::new(Code::NotFound, "no token has that name or id", hint)),
        _ => Err(Error::new(Code::AmbiguousId, "several tokens match", hint)),
    }
}
