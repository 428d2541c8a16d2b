//! Forges: a real Gitea, and a stand-in for GitHub.

mod gitea;
mod github;
mod stage;

pub use self::gitea::Gitea;
pub use self::github::{GitHubStandIn, Mishap};
pub use self::stage::{On, SeenPull, Stage, Who};
