//! Drives the real binary, sandbox and git. Only the model is scripted.

mod agent;
mod apply;
mod background;
mod cleanup;
mod config;
mod containers;
mod continuing;
mod delivery;
mod doctor;
mod endings;
mod following;
mod forges;
mod gate;
mod gate_departures;
mod hostile;
mod identity;
mod mcp;
mod meter;
mod models;
mod network;
mod programs;
mod publishing;
mod pull_requests;
mod registries;
mod repositories;
mod rounds;
mod runtimes;
mod server;
mod set_up;
mod steering;
mod terminal;
mod tools;
mod verification;
mod working_tree;

use std::process::Command;

use lockwork_testkit::{Ran, Script, World};

const BINARY: &str = env!("CARGO_BIN_EXE_lockwork");

fn world(script: Script) -> World {
    World::new(BINARY, script)
}

/// With these settings, and `*.out` ignored.
fn configured(settings: &str, script: Script) -> World {
    let world = world(script);
    world.origin().write(".lockwork.yml", settings).write(".gitignore", "*.out\n").commit("Add");
    world
}

/// An agent that runs one command and is done, and a reviewer who finds nothing.
fn doing(command: &str) -> Script {
    Script::new().bash(command).says("Done.").approves_review()
}

/// Types the command that `stderr` offers for `purpose`, as a user would.
fn follow_advice(world: &World, stderr: &str, purpose: &str) -> Ran {
    let command = stderr.lines().find_map(|line| line.strip_prefix(&format!("To {purpose}: ")));
    let mut shell = Command::new("bash");
    shell.args([
        "-c",
        &format!("lockwork() {{ {BINARY} \"$@\" --json; }}; {}", command.expect(stderr)),
    ]);
    shell.current_dir(world.origin().path()).env_clear().envs(world.environment());
    shell.output().unwrap().into()
}
