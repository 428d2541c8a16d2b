//! Callback endpoints and their deliveries.

use std::num::NonZero;

use clap::builder::BoolishValueParser;
use clap::{Args, Subcommand};
use lockwork_core::{Result, TeamId};

use super::Desk;
use super::flags::{CREATED, ID, NAME};
use crate::api::Call;
use crate::terminal::table::{Cell, Column};

const EVENTS: [&str; 2] = ["run.completed", "run.waiting_for_human"];
const ENDPOINT: &[Column] = &[
    NAME,
    Column("origin", "/origin", Cell::Plain),
    Column("prefix", "/pathPrefix", Cell::Plain),
    Column("events", "/events", Cell::Plain),
    Column("slack", "/isSlack", Cell::Plain),
    Column("private", "/allowPrivateNetwork", Cell::Plain),
    Column("disabled", "/disabled", Cell::Plain),
    ID,
];
const DELIVERY: &[Column] = &[
    ID,
    Column("run", "/runId", Cell::Short),
    CREATED,
    Column("status", "/status", Cell::Plain),
    Column("attempts", "/attempts", Cell::Plain),
    Column("next", "/nextAttemptAt", Cell::Time),
    Column("error", "/lastError", Cell::Plain),
];

#[derive(Args)]
pub struct CallbacksArgs {
    /// The team that owns them [default: the one that every home has]
    #[arg(long, global = true)]
    team: Option<String>,
    #[command(subcommand)]
    command: CallbackCommand,
}

#[derive(Subcommand)]
enum CallbackCommand {
    /// List a team's endpoints
    List,
    /// Register an endpoint, and print its secret this once
    Add {
        name: String,
        /// Such as https://ci.example.com
        origin: String,
        #[command(flatten)]
        terms: Terms,
    },
    /// Have a team's notes sent to one of Slack's incoming webhooks
    AddSlack {
        name: String,
        /// Its URL, which is a secret; - reads it from standard input
        url: String,
        /// Admit http, and private and loopback addresses; it takes an ADMIN
        #[arg(long)]
        allow_private_network: bool,
    },
    /// Show an endpoint
    Show { endpoint: String },
    /// Change an endpoint
    Change {
        endpoint: String,
        /// A new name
        #[arg(long)]
        name: Option<String>,
        /// A new origin
        #[arg(long)]
        origin: Option<String>,
        #[command(flatten)]
        terms: Terms,
        /// yes stops all callbacks to it
        #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        disabled: Option<bool>,
    },
    /// Remove an endpoint
    Remove { endpoint: String },
    /// Print a new secret; the one before it signs too, for 24 hours
    RotateSecret { endpoint: String },
    /// List what was sent to an endpoint, newest first
    Deliveries {
        endpoint: String,
        /// How many to list
        #[arg(long, value_name = "N", default_value = "50")]
        limit: NonZero<usize>,
    },
    /// Have a server send a dead delivery again
    Redeliver {
        endpoint: String,
        /// Its whole id
        delivery: String,
    },
}

#[derive(Args)]
struct Terms {
    /// The paths that may be called [default: /]
    #[arg(long, value_name = "PATH")]
    path_prefix: Option<String>,
    /// What it is told of [default: all]
    #[arg(long, value_delimiter = ',', value_parser = EVENTS)]
    event: Option<Vec<String>>,
    /// yes admits http, and private and loopback addresses; it takes an ADMIN
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    #[arg(num_args = 0..=1, default_missing_value = "yes")]
    allow_private_network: Option<bool>,
}

impl Terms {
    fn added_to(self, call: Call) -> Call {
        call.maybe("pathPrefix", self.path_prefix)
            .maybe("events", self.event)
            .maybe("allowPrivateNetwork", self.allow_private_network)
    }
}

pub(super) async fn run(desk: &Desk, args: CallbacksArgs) -> Result<()> {
    use CallbackCommand::*;
    const ALL: &str = "callback-endpoints";
    let team = &args.team.unwrap_or_else(|| TeamId::DEFAULT.to_string());
    match args.command {
        List => desk.list(Call::get(&["teams", team, ALL]), ENDPOINT).await,
        Add { name, origin, terms } => {
            let call = Call::post(&["teams", team, ALL]).with("name", name).with("origin", origin);
            desk.show_once(terms.added_to(call), "secret").await
        }
        AddSlack { name, url, allow_private_network } => {
            let call = (Call::post(&["teams", team, "slack-webhooks"]).with("name", name))
                .with("url", crate::input::typed_or_piped(url, "the URL")?)
                .with("allowPrivateNetwork", allow_private_network);
            desk.show(call, ENDPOINT).await
        }
        Show { endpoint } => desk.show(Call::get(&["teams", team, ALL, &endpoint]), ENDPOINT).await,
        Change { endpoint, name, origin, terms, disabled } => {
            let call = terms.added_to(Call::patch(&["teams", team, ALL, &endpoint]));
            let call = call.maybe("name", name).maybe("origin", origin).maybe("disabled", disabled);
            desk.show(call, ENDPOINT).await
        }
        Remove { endpoint } => {
            desk.show(Call::delete(&["teams", team, ALL, &endpoint]), ENDPOINT).await
        }
        RotateSecret { endpoint } => {
            let call = Call::post(&["teams", team, ALL, &endpoint, "rotate-secret"]);
            desk.show_once(call, "secret").await
        }
        Deliveries { endpoint, limit } => {
            let call = Call::get(&["teams", team, ALL, &endpoint, "deliveries"]);
            desk.list_first(limit.get(), call, DELIVERY).await
        }
        Redeliver { endpoint, delivery } => {
            let path = ["teams", team, ALL, &endpoint, "deliveries", &delivery, "redeliver"];
            desk.show(Call::post(&path), DELIVERY).await
        }
    }
}
