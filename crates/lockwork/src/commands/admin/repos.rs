//! Registered repositories.

use clap::builder::BoolishValueParser;
use clap::{Args, Subcommand};
use lockwork_core::Result;

use super::Desk;
use super::flags::{ACTIVE, ID, NAME, OrNone, TEAM};
use crate::api::Call;
use crate::terminal::table::{Cell, Column};
use crate::{host, input};

const ALL: &str = "repositories";
const URL: Column = Column("url", "/url", Cell::Plain);
const SHARES: Column = Column("shared with", "/shares", Cell::Named(&["teams"]));
const WEBHOOK: &[Column] = &[URL, Column("secret", "/secret", Cell::Plain)];
const REPOSITORY: &[Column] = &[
    NAME,
    URL,
    Column("credential", "/hasCredential", Cell::Plain),
    TEAM,
    SHARES,
    Column("image", "/image", Cell::Plain),
    ACTIVE,
    ID,
];

const GRANT: &[Column] = &[
    NAME,
    Column("kind", "/holder/kind", Cell::Plain),
    Column("granted by", "/grantedBy", Cell::Named(&["users"])),
    Column("granted", "/grantedAt", Cell::Time),
];

#[derive(Subcommand)]
pub enum ReposCommand {
    /// List the repositories that you can reach
    List,
    /// Register a repository
    Add {
        /// Such as acme/shop
        name: String,
        /// A git URL or a path; - reads it from standard input, which suits one with a credential
        url: String,
        /// The team that owns it [default: the one that every home has]
        #[arg(long)]
        team: Option<String>,
        /// The image for its container sandboxes
        #[arg(long)]
        image: Option<String>,
    },
    /// Show a repository
    Show { repo: String },
    /// Change a repository, or deactivate it
    Change {
        repo: String,
        /// A new name
        #[arg(long)]
        name: Option<String>,
        /// A new URL, which replaces the credential too; - reads it from standard input
        #[arg(long)]
        url: Option<String>,
        /// The image for its container sandboxes
        #[arg(long, value_name = "IMAGE|none")]
        image: Option<OrNone<String>>,
        /// no refuses launches on it
        #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        active: Option<bool>,
    },
    /// Let another team view a repository and its runs; this replaces its earlier share
    Share {
        repo: String,
        team: String,
        /// Let it launch runs
        #[arg(long)]
        launch: bool,
        /// Let it launch runs, and deliver on the same terms as the owning team
        #[arg(long)]
        deliver: bool,
        /// Let it use the owner's MCP connections
        #[arg(long)]
        mcp: bool,
    },
    /// Take a team's share away
    Unshare { repo: String, team: String },
    /// Let a service principal, or a person with no linked account, deliver to a repository
    Grant {
        repo: String,
        #[command(flatten)]
        to: Grantee,
    },
    /// Take a grant away
    Revoke {
        repo: String,
        #[command(flatten)]
        from: Grantee,
    },
    /// List who has a grant
    Grants { repo: String },
    /// Print the URL and a new secret for its forge's webhook; the secret before it stops working
    Webhook { repo: String },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Grantee {
    /// A person
    #[arg(long)]
    user: Option<String>,
    /// A service principal that has the repository in its list
    #[arg(long)]
    principal: Option<String>,
}

impl Grantee {
    fn call(self, method: fn(&[&str]) -> Call, repo: &str) -> Call {
        let kind = if self.user.is_some() { "users" } else { "service-principals" };
        method(&[ALL, repo, "grants", kind, &self.user.or(self.principal).unwrap_or_default()])
    }
}

pub(super) async fn run(desk: &Desk, command: ReposCommand) -> Result<()> {
    use ReposCommand::*;
    let named = host::without_credential;
    let call = match command {
        List => return desk.list(Call::get(&[ALL]), &[NAME, TEAM, ACTIVE, SHARES, URL]).await,
        Add { name, url, team, image } => Call::post(&[ALL])
            .with("name", name)
            .with("url", address(url)?)
            .maybe("teamId", team)
            .maybe("image", image),
        Show { repo } => Call::get(&[ALL, &named(&repo)?]),
        Change { repo, name, url, image, active } => Call::patch(&[ALL, &named(&repo)?])
            .maybe("name", name)
            .maybe("url", url.map(address).transpose()?)
            .maybe("image", image)
            .maybe("isActive", active),
        Share { repo, team, launch, deliver, mcp } => {
            Call::put(&[ALL, &named(&repo)?, "shares", &team])
                .with("canLaunch", launch || deliver)
                .with("canDeliver", deliver)
                .with("canUseMcp", mcp)
        }
        Webhook { repo } => {
            return desk.show(Call::post(&[ALL, &named(&repo)?, "webhook"]), WEBHOOK).await;
        }
        Grants { repo } => {
            return desk.list(Call::get(&[ALL, &named(&repo)?, "grants"]), GRANT).await;
        }
        Grant { repo, to } => return desk.show(to.call(Call::put, &named(&repo)?), GRANT).await,
        Revoke { repo, from } => {
            return desk.show(from.call(Call::delete, &named(&repo)?), GRANT).await;
        }
        Unshare { repo, team } => Call::delete(&[ALL, &named(&repo)?, "shares", &team]),
    };
    desk.show(call, REPOSITORY).await
}

/// A relative path would mean another folder to a server.
fn address(typed: String) -> Result<String> {
    let typed = input::typed_or_piped(typed, "the URL")?.trim().to_owned();
    let folder = host::directory()?.join(&typed).canonicalize().ok().filter(|_| !typed.is_empty());
    Ok(folder.map_or(typed, |folder| folder.to_string_lossy().into_owned()))
}
