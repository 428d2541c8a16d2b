//! What tests and benchmarks put around Lockwork: a scripted model server, package registries,
//! repositories, and a world in which the real binary runs.
//!
//! It knows no other Lockwork crate, so that it cannot share a mistake with the code under test.

mod docker;
mod forge;
mod git_host;
mod model;
mod program;
mod ran;
mod registry;
mod repo;
mod runtimes;
mod server;
mod world;

pub use docker::{DockerDaemon, ImageRoot, Product};
pub use forge::wait_until;
pub use forge::{
    GitHubApp, Gitea, Held, Mishap, Moment, On, Relay, SeenCall, SeenPull, Stage, StandIn, Webhook,
    Who,
};
pub use git_host::GitHost;
pub use model::{
    Fault, Purpose, Release, Request, Script, ScriptedModel, Step, Tokens, ToolResult, Wire,
};
pub use program::{or_skip, rust_toolchain, which};
pub use ran::{Ran, RunView};
pub use registry::{HostProxy, PrivateCa, Registry, Seen};
pub use repo::Repo;
pub use runtimes::InstalledRuntime;
pub use server::{Answer, Client, Server};
pub use world::World;

/// Shaped like a GitHub token. It is made at run time, so that no file here looks like a leak.
pub fn fake_token() -> String {
    let mut random = fastrand::Rng::with_seed(7);
    format!("ghp_{}", String::from_iter((0..36).map(|_| random.alphanumeric())))
}
