//! Organizations, teams and users.

use clap::builder::BoolishValueParser;
use clap::{Subcommand, ValueEnum};
use lockwork_core::Result;
use serde::Serialize;

use super::Desk;
use super::flags::{ACTIVE, CAP, Cap, ID, NAME, NameAndCap, ORG, OrNone, Role};
use crate::api::Call;
use crate::terminal::table::{Cell, Column};

const ROLE: Column = Column("role", "/role", Cell::Plain);
const ORGANIZATION: &[Column] = &[NAME, CAP, ID];
const TEAM: &[Column] = &[NAME, ORG, CAP, ID];
const MEMBER: &[Column] = &[NAME, ROLE];
pub const USER: &[Column] = &[
    NAME,
    Column("email", "/verifiedEmail", Cell::Plain),
    ROLE,
    ACTIVE,
    CAP,
    Column("organizations", "/organizations", Cell::Named(&["organizations"])),
    Column("teams", "/teams", Cell::Named(&["teams"])),
    ID,
];

#[derive(Subcommand)]
pub enum OrgsCommand {
    /// List your organizations
    List,
    /// Add an organization
    Add {
        name: String,
        #[command(flatten)]
        cap: Cap,
    },
    /// Show an organization
    Show { org: String },
    /// Rename an organization, or set its cap
    Change {
        org: String,
        #[command(flatten)]
        change: NameAndCap,
    },
    /// Add a user to an organization, or change their role
    AddMember {
        org: String,
        user: String,
        /// [default: MEMBER]
        #[arg(long, ignore_case = true)]
        role: Option<OrgRole>,
    },
    /// Take a user out of an organization and all its teams
    RemoveMember { org: String, user: String },
}

#[derive(Clone, Serialize, ValueEnum)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum OrgRole {
    Member,
    OrgAdmin,
}

#[derive(Subcommand)]
pub enum TeamsCommand {
    /// List the teams of your organizations
    List,
    /// Add a team
    Add {
        name: String,
        /// Its organization [default: the one that every home has]
        #[arg(long)]
        org: Option<String>,
    },
    /// Show a team
    Show { team: String },
    /// Rename a team, or set its cap
    Change {
        team: String,
        #[command(flatten)]
        change: NameAndCap,
    },
    /// List a team's members
    Members { team: String },
    /// Add a user to a team, or change their role
    AddMember {
        team: String,
        user: String,
        /// [default: ENGINEER]
        #[arg(long, ignore_case = true)]
        role: Option<Role>,
    },
    /// Take a user out of a team
    RemoveMember { team: String, user: String },
}

#[derive(Subcommand)]
pub enum UsersCommand {
    /// List the people in your organizations
    List,
    /// Add a user, who can reach nothing until they are in a team
    Add {
        /// A login or an email address
        name: String,
        /// An address that you know to be theirs, which commits may credit
        #[arg(long, value_name = "ADDRESS")]
        email: Option<String>,
        /// On the whole platform [default: ENGINEER]
        #[arg(long, ignore_case = true)]
        role: Option<Role>,
        #[command(flatten)]
        cap: Cap,
    },
    /// Show a user
    Show { user: String },
    /// Change a user, or deactivate them
    Change {
        user: String,
        #[command(flatten)]
        change: NameAndCap,
        /// An address that you know to be theirs, which commits may credit
        #[arg(long, value_name = "ADDRESS|none")]
        email: Option<OrNone<String>>,
        /// On the whole platform
        #[arg(long, ignore_case = true)]
        role: Option<Role>,
        /// no stops all their tokens
        #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        active: Option<bool>,
    },
}

pub(super) async fn orgs(desk: &Desk, command: OrgsCommand) -> Result<()> {
    use OrgsCommand::*;
    const ALL: &str = "organizations";
    let (call, columns) = match command {
        List => return desk.list(Call::get(&[ALL]), ORGANIZATION).await,
        Add { name, cap } => (cap.added_to(Call::post(&[ALL]).with("name", name)), ORGANIZATION),
        Show { org } => (Call::get(&[ALL, &org]), ORGANIZATION),
        Change { org, change } => (change.added_to(Call::patch(&[ALL, &org])), ORGANIZATION),
        AddMember { org, user, role } => {
            (Call::put(&[ALL, &org, "members", &user]).maybe("role", role), USER)
        }
        RemoveMember { org, user } => (Call::delete(&[ALL, &org, "members", &user]), USER),
    };
    desk.show(call, columns).await
}

pub(super) async fn teams(desk: &Desk, command: TeamsCommand) -> Result<()> {
    use TeamsCommand::*;
    const ALL: &str = "teams";
    let (call, columns) = match command {
        List => return desk.list(Call::get(&[ALL]), TEAM).await,
        Members { team } => return desk.list(Call::get(&[ALL, &team, "members"]), MEMBER).await,
        Add { name, org } => {
            (Call::post(&[ALL]).with("name", name).maybe("organizationId", org), TEAM)
        }
        Show { team } => (Call::get(&[ALL, &team]), TEAM),
        Change { team, change } => (change.added_to(Call::patch(&[ALL, &team])), TEAM),
        AddMember { team, user, role } => {
            (Call::put(&[ALL, &team, "members", &user]).maybe("role", role), MEMBER)
        }
        RemoveMember { team, user } => (Call::delete(&[ALL, &team, "members", &user]), MEMBER),
    };
    desk.show(call, columns).await
}

pub(super) async fn users(desk: &Desk, command: UsersCommand) -> Result<()> {
    use UsersCommand::*;
    const ALL: &str = "users";
    let call = match command {
        List => return desk.list(Call::get(&[ALL]), USER).await,
        Add { name, email, role, cap } => cap
            .added_to(Call::post(&[ALL]).with("name", name).maybe("role", role))
            .maybe("verifiedEmail", email),
        Show { user } => Call::get(&[ALL, &user]),
        Change { user, change, email, role, active } => change
            .added_to(Call::patch(&[ALL, &user]).maybe("role", role).maybe("isActive", active))
            .maybe("verifiedEmail", email),
    };
    desk.show(call, USER).await
}
