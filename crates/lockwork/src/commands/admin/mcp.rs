//! Connections to MCP servers.

use std::collections::BTreeMap;

use clap::builder::BoolishValueParser;
use clap::{Args, Subcommand};
use lockwork_core::{Code, Error, Result, TeamId, cleaned, inert_line, shell_quoted, shortened};
use serde_json::Value;

use super::Desk;
use super::flags::{ID, NAME};
use crate::api::Call;
use crate::terminal::table::{Cell, Column};
use crate::terminal::{self, Format};
use crate::{host, input};

const ALL: &str = "mcp-connections";
const MAX_DESCRIPTION_CHARS: usize = 80;
const CONNECTION: &[Column] = &[
    NAME,
    Column("address", "/address", Cell::Plain),
    Column("secrets", "/secretNames", Cell::Plain),
    Column("tools", "/tools", Cell::Plain),
    Column("timeout", "/timeoutSeconds", Cell::Plain),
    Column("private", "/allowPrivateNetwork", Cell::Plain),
    ID,
];
const TOOL: &[Column] = &[
    NAME,
    Column("allowed", "/isAllowed", Cell::Plain),
    Column("description", "/description", Cell::Plain),
];

#[derive(Args)]
pub struct McpArgs {
    /// The team that owns them [default: the one that every home has]
    #[arg(long, global = true)]
    team: Option<String>,
    #[command(subcommand)]
    command: McpCommand,
}

#[derive(Subcommand)]
enum McpCommand {
    /// List a team's connections
    List,
    /// Add a server by its URL, or by the command that starts it on this machine
    Add {
        name: String,
        /// Of a server that speaks streamable HTTP; - reads it from standard input
        #[arg(required_unless_present = "command", conflicts_with = "command")]
        url: Option<String>,
        #[command(flatten)]
        terms: Terms,
    },
    /// Show a connection
    Show { connection: String },
    /// Change a connection; a flag that is given replaces all that it held
    Change {
        connection: String,
        /// A new name
        #[arg(long)]
        name: Option<String>,
        /// A new URL, which needs the headers again; - reads it from standard input
        #[arg(long)]
        url: Option<String>,
        #[command(flatten)]
        terms: Terms,
    },
    /// Remove a connection
    Remove { connection: String },
    /// Ask a connection's server for its tools
    Tools { connection: String },
}

#[derive(Args)]
struct Terms {
    /// A tool that agents may call; * at its end stands for any ending [default: none]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    tool: Option<Vec<String>>,
    /// A header for each request; - reads them from standard input, one a line
    #[arg(long, value_name = "'NAME: VALUE'")]
    header: Option<Vec<String>>,
    /// A variable for the command; a name alone takes the value that it has now
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Option<Vec<String>>,
    /// How many seconds a call may take [default: 60]
    #[arg(long, value_name = "S")]
    timeout: Option<u32>,
    /// yes admits http, and private and loopback addresses; it takes an ADMIN
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    #[arg(num_args = 0..=1, default_missing_value = "yes")]
    allow_private_network: Option<bool>,
    /// The program that is the server, with its arguments
    #[arg(last = true)]
    command: Option<Vec<String>>,
}

impl Terms {
    fn added_to(self, call: Call, url: Option<String>) -> Result<Call> {
        let is_named = |name: &String| !name.trim().is_empty();
        Ok(call
            .maybe("url", url.map(|url| input::typed_or_piped(url, "the URL")).transpose()?)
            .maybe("tools", self.tool.map(|all| Vec::from_iter(all.into_iter().filter(is_named))))
            .maybe("headers", self.header.map(headers).transpose()?)
            .maybe("command", self.command.map(from_anywhere).transpose()?)
            .maybe("env", self.env.map(variables).transpose()?)
            .maybe("timeoutSeconds", self.timeout)
            .maybe("allowPrivateNetwork", self.allow_private_network))
    }
}

pub(super) async fn run(desk: &Desk, args: McpArgs) -> Result<()> {
    use McpCommand::*;
    let of_team = args.team.as_ref().map(|team| format!(" --team {}", shell_quoted(team)));
    let team = &args.team.unwrap_or_else(|| TeamId::DEFAULT.to_string());
    match args.command {
        List => desk.list(Call::get(&["teams", team, ALL]), CONNECTION).await,
        Add { name, url, terms } => {
            let allows_none = terms.tool.is_none();
            let call = Call::post(&["teams", team, ALL]).with("name", &name);
            desk.show(terms.added_to(call, url)?, CONNECTION).await?;
            if allows_none {
                let name = format!("{}{}", shell_quoted(&name), of_team.unwrap_or_default());
                terminal::note(&format!(
                    "it allows no tool yet: `lockwork mcp tools {name}` lists them, and \
                     `lockwork mcp change {name} --tool NAME` allows them"
                ));
            }
            Ok(())
        }
        Show { connection } => {
            desk.show(Call::get(&["teams", team, ALL, &connection]), CONNECTION).await
        }
        Change { connection, name, url, terms } => {
            let call = Call::patch(&["teams", team, ALL, &connection]).maybe("name", name);
            desk.show(terms.added_to(call, url)?, CONNECTION).await
        }
        Remove { connection } => {
            desk.show(Call::delete(&["teams", team, ALL, &connection]), CONNECTION).await
        }
        Tools { connection } => {
            let call = Call::get(&["teams", team, ALL, &connection, "tools"]);
            let mut tools: Vec<Value> = desk.api.ask(&call).await?;
            tools.iter_mut().filter(|_| desk.format == Format::Text).for_each(shorten);
            desk.print(&tools.into(), TOOL).await
        }
    }
}

fn shorten(tool: &mut Value) {
    let text = tool["fault"].as_str().or(tool["description"].as_str()).unwrap_or_default();
    let first = text.trim().lines().next().unwrap_or_default();
    tool["description"] = shortened(first, MAX_DESCRIPTION_CHARS).into_owned().into();
}

fn headers(typed: Vec<String>) -> Result<BTreeMap<String, String>> {
    let mut headers = BTreeMap::new();
    for typed in typed {
        let text = cleaned(&input::typed_or_piped(typed, "the headers")?);
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let (name, value) = line.split_once(':').ok_or_else(|| {
                let hint = "write it as 'Authorization: Bearer …'";
                Error::new(Code::InvalidRequest, "a header has no `:` after its name", hint)
            })?;
            headers.insert(name.to_owned(), value.to_owned());
        }
    }
    Ok(headers)
}

fn variables(typed: Vec<String>) -> Result<BTreeMap<String, String>> {
    let variable = |typed: String| match (typed.split_once('='), std::env::var(&typed)) {
        (Some((name, value)), _) => Ok((name.to_owned(), value.to_owned())),
        (None, Ok(value)) => Ok((typed, value)),
        (None, Err(_)) => {
            let message = format!("the variable {} is not set", inert_line(&typed));
            Err(Error::new(Code::InvalidRequest, message, "export it, or give NAME=VALUE"))
        }
    };
    typed.into_iter().filter(|typed| !typed.is_empty()).map(variable).collect()
}

/// The program starts in a folder of its own, so a relative path to it would lead nowhere.
fn from_anywhere(mut command: Vec<String>) -> Result<Vec<String>> {
    if let Some(program) = command.first_mut().filter(|program| program.contains('/')) {
        *program = host::directory()?.join(&*program).to_string_lossy().into_owned();
    }
    Ok(command)
}
