//! One suite for all four runtimes, with the real programs.

/// Makes four tests of each `fn name(runtime: &'static str)`.
macro_rules! on_every_runtime {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            on_every_runtime!(@each $test: native "native", claude_code "claude-code", codex "codex", pi "pi");
        }
    )+};
    (@each $test:ident: $($name:ident $runtime:literal),+) => {$(
        #[test]
        fn $name() {
            if lockwork_testkit::or_skip(crate::runtimes::installed($runtime)).is_some() {
                super::$test($runtime);
            }
        }
    )+};
}

mod backends;
mod claude_code;
mod codex;
mod credentials;
mod endings;
mod forgery;
mod mcp;
mod pi;
mod repository;
mod steering;
mod work;

use std::io;
use std::process::Child;

use lockwork_testkit::{InstalledRuntime, Purpose, Ran, Request, RunView, Script, World};
use serde_json::Value;

pub struct Driven {
    pub world: World,
    runtime: &'static str,
}

fn installed(runtime: &str) -> io::Result<()> {
    if runtime == "native" { Ok(()) } else { InstalledRuntime::find(runtime).map(drop) }
}

impl Driven {
    pub fn by(runtime: &'static str, script: Script) -> Self {
        Self { world: crate::world(script).with_runtime(runtime).unwrap(), runtime }
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.world.run(args.iter().copied().chain(["--runtime", self.runtime]))
    }

    /// Gives the run's id once its first request has come, and the command that waits for it.
    pub fn start(&self, args: &[&str]) -> (String, Child) {
        let run = ["run", "--json", "--runtime", self.runtime];
        let child = self.world.spawn(run.into_iter().chain(args.iter().copied()));
        self.world.model().wait_for_request(1);
        (self.world.runs(["list"]).succeeds().text("/0/id").to_owned(), child)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.world.model().requests_for(Purpose::Agent)
    }

    pub fn events(&self, run: &RunView, kind: &str) -> Vec<Value> {
        let log = self.world.runs(["tail", run.id()]).stdout;
        let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.filter(|event| event["type"].as_str().unwrap().starts_with(kind)).collect()
    }

    /// The run was charged exactly what the model served.
    #[track_caller]
    pub fn assert_metered(&self, run: &RunView) {
        let served = self.world.model().tokens_served();
        let charged = ["inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens"];
        assert_eq!(
            charged.map(|it| run["usage"][it].as_u64().unwrap()),
            [served.input, served.output, served.cache_read, served.cache_write]
        );
        assert!(served.input > 0);
    }
}
