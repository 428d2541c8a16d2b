//! `lockwork serve`, measured through its API on loopback.

mod company;
pub mod crowd;
pub mod following;
mod history;
pub mod lists;
mod pace;
pub mod quiet;

use std::fs::File;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use lockwork_testkit::{Client, Request, Script, ScriptedModel, Server, Step, Wire};
use serde_json::json;

use super::memory;
use super::report::{Figure, Row};
use super::sitting::Sitting;

/// The name that the sitting's checkout is registered under.
const REPOSITORY: &str = "bench/generated";
const IDLE_BYTES: u64 = 40_000_000;
/// After this long without a call, a server that has worked counts as idle.
const REST: Duration = Duration::from_secs(20);

/// A server on an empty home, with one repository and no limit that a benchmark would meet.
struct Serving {
    server: Server,
    model: ScriptedModel,
}

impl Serving {
    /// `answer` is given how many tool calls the run has made so far.
    fn start(
        sitting: &Sitting,
        answer: impl Fn(usize) -> Step + Send + Sync + 'static,
    ) -> Result<Self> {
        sitting.empty_home()?;
        let script = Script::new().otherwise(move |request| answer(calls_made(request)));
        let model = ScriptedModel::start(script.accepting_any_history());
        let mut serve = sitting.lockwork();
        serve.envs(model.env(Wire::Messages));
        serve.args(["serve", "--json", "--port", "0", "--drain", "0"]);
        let log = sitting.home.join("server.log");
        let server = Server::start(serve.stderr(File::create(&log)?), &log);

        let admin = server.admin();
        admin.post("repositories", json!({"name": REPOSITORY, "url": sitting.checkout})).data();
        let limits = json!({
            "workspace.agentRunMaxConcurrentGlobal": 1000,
            "workspace.agentRunMaxConcurrentPerTeam": 1000,
        });
        admin.put("admin/platform-settings", limits).data();
        Ok(Self { server, model })
    }

    fn pid(&self) -> u32 {
        self.server.pid().as_raw_pid().unsigned_abs()
    }

    fn idle_memory(&self, when: &str) -> Result<Row> {
        let held = |kind| memory::held_now(self.pid(), kind).map(Figure::Bytes);
        let what = format!("Idle server, resident, {when}");
        Ok(Row {
            peer: Some(("not mapped files", held("Anonymous")?)),
            ..Row::under(what, held("Rss")?, Figure::Bytes(IDLE_BYTES))
        })
    }

    fn memory_at_rest(&self, after: &str) -> Result<Row> {
        thread::sleep(REST);
        self.idle_memory(&format!("{} s after {after}", REST.as_secs()))
    }
}

/// Without parsing, since the model shares the machine with what is measured.
fn calls_made(request: &Request) -> usize {
    String::from_utf8_lossy(&request.body).matches(r#""tool_use_id""#).count()
}

/// Each call differs, because an agent that repeats itself is stopped.
fn note_taking(call: usize) -> Step {
    Step::bash(format!("echo {call} >> note.txt"))
}

fn launch(client: &Client) -> String {
    client.launch(REPOSITORY, json!({})).run_id()
}

/// Waits for a run, which must succeed, with a change that proves that all its `calls` ran.
fn check_notes(client: &Client, run: &str, calls: usize) -> Result<()> {
    let run = client.wait(run).0;
    let lines = &run["result"]["filesChanged"][0]["linesAdded"];
    ensure!(run["status"] == "succeeded" && lines == calls, "a run went wrong: {run}");
    Ok(())
}
