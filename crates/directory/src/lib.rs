//! Everything that administrators set up, and the rules on who may do what.
//!
//! A [`Directory`] is small, so it is held whole in memory and its rules are plain functions. All
//! reading is done as a [`Caller`], and all writing through an [`Editor`]. This crate does no I/O.

mod access;
mod access_gate;
mod agents;
mod callbacks;
mod caller;
mod credentials;
mod credit;
mod editor;
mod grants;
mod lapse;
mod links;
mod mcp;
mod names;
mod organizations;
mod principals;
mod repositories;
mod secrets;
mod settings;
mod skills;
mod table;
mod teams;
mod terms;
mod tokens;
mod users;
mod webhooks;

use lockwork_core::{
    EndpointId, McpId, OrgId, PrincipalId, Record, RepoId, Result, TeamId, UserId,
};

pub use crate::access::{Act, Administer, Cancel, Control, Permitted, Read, Role, Trace};
pub use crate::access_gate::GateMode;
pub use crate::agents::{AgentSummary, AgentVersion, NewAgent, ResolvedAgent};
pub use crate::callbacks::{
    CallbackEvent, CallbackUrl, Endpoint, EndpointChange, EndpointWithSecret, NewEndpoint,
    NewSlackWebhook,
};
pub use crate::caller::{Caller, Identity};
pub use crate::credentials::PersonalCredential;
pub use crate::credit::Attribution;
pub use crate::editor::Editor;
pub use crate::grants::{Grant, Grantee, NamedGrant, how_to_link};
pub use crate::links::{Claim, ForgeAccount};
pub use crate::mcp::{McpAccess, McpConnection, McpRefusal, McpSettings, McpTransport};
pub use crate::organizations::{NewOrganization, OrgRole, Organization, OrganizationChange};
pub use crate::principals::{NewPrincipal, Principal, PrincipalChange, Scope};
pub use crate::repositories::{Address, NewRepository, Repository, RepositoryChange, Share};
pub use crate::secrets::SecretKey;
pub use crate::settings::{NetworkBound, Overrides, Settings, SettingsScope};
pub use crate::skills::{NewSkill, Skill};
use crate::table::Table;
pub use crate::teams::{Member, NewTeam, Team, TeamChange};
pub use crate::terms::{LaunchLimits, Terms};
pub use crate::tokens::{IssuedToken, NewToken, Token};
pub use crate::users::{NewUser, User, UserChange};

macro_rules! directory {
    ($($(#[$doc:meta])* $table:ident: $key:ty => $value:ty,)*) => {
        #[derive(Clone)]
        pub struct Directory {
            $($(#[$doc])* $table: Table<$key, $value>,)*
        }

        impl Directory {
            fn empty() -> Self {
                Self { $($table: Table::default(),)* }
            }

            /// Takes in a record from the store.
            pub fn load(&mut self, record: &Record) -> Result<()> {
                match record.kind.as_str() {
                    $(stringify!($table) => self.$table.load(record),)*
                    _ => Err(table::unreadable(record, "its kind is unknown")),
                }
            }

            fn take_changes(&mut self) -> Result<Vec<Record>> {
                Ok([$(self.$table.take_changes(stringify!($table))?,)*].concat())
            }
        }
    };
}

// The names are stored.
directory! {
    organizations: OrgId => Organization,
    teams: TeamId => Team,
    users: UserId => User,
    principals: PrincipalId => Principal,
    /// By their hash.
    tokens: String => Token,
    repositories: RepoId => Repository,
    /// By their repository and holder.
    grants: String => Grant,
    /// By their user and repository.
    credentials: String => PersonalCredential,
    callback_endpoints: EndpointId => Endpoint,
    mcp_connections: McpId => McpConnection,
    agents: String => AgentVersion,
    skills: String => Skill,
    /// By the id of what they are for.
    settings: String => Overrides,
    /// Sealed, and by the id of what they belong to.
    secrets: String => String,
}

impl Default for Directory {
    /// What every home has before anything is stored. A stored record replaces its namesake.
    fn default() -> Self {
        let mut directory = Self::empty();
        directory.organizations.preset(OrgId::DEFAULT, Organization::first());
        directory.teams.preset(TeamId::DEFAULT, Team::first());
        directory.users.preset(UserId::FIRST, User::first());
        for agent in agents::built_in() {
            directory.agents.preset(agent.place(), agent);
        }
        directory
    }
}
