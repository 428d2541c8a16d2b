//! Forges: a real Gitea, and a stand-in for GitHub.

mod gitea;
mod github;

pub use self::gitea::Gitea;
pub use self::github::{GitHubStandIn, Mishap};
