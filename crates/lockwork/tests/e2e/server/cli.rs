//! The command line, with a server and without.

use std::io::Write;
use std::process::{Command, Stdio};

use lockwork_testkit::{Client, Ran, World};
use regex::Regex;

/// Someone at a terminal.
pub struct Shell<'a> {
    pub world: &'a World,
    /// With one, the shell has a home of its own, and no model key.
    pub client: Option<Client>,
}

impl Shell<'_> {
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.world.command(line.split(' '));
        if let Some(Client { url, token, .. }) = &self.client {
            command.env("LOCKWORK_URL", url).env("LOCKWORK_TOKEN", token.as_deref().unwrap_or(""));
            command.env("LOCKWORK_HOME", self.world.path("laptop")).env_remove("ANTHROPIC_API_KEY");
        }
        command
    }

    pub fn types(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }

    pub fn pipes(&self, input: &[u8], line: &str) -> Ran {
        let mut child = self.command(line).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        child.wait_with_output().unwrap().into()
    }

    /// All that the commands print, without what differs from one time to the next. `$run` stands
    /// for the latest run.
    pub fn transcript(&self, lines: &[&str]) -> String {
        let said = |line: &&str| {
            let latest = || self.types("runs list --json").succeeds().text("/0/id").to_owned();
            let typed = if line.contains("$run") {
                line.replace("$run", &latest())
            } else {
                (*line).to_owned()
            };
            let Ran { code, stdout, stderr, .. } = self.types(&typed);
            format!("$ {line}\n{stdout}{stderr}exit {code:?}\n")
        };
        let text = String::from_iter(lines.iter().map(said));
        let text = text.replace(self.world.path("").to_str().unwrap(), "/");
        let varying = r"(lwk|whsec)_[\w+/=-]+|\b[0-9a-f]{7,40}\b|\d{4}-\d\d-\d\dT[\d:.]+Z| *\b[\d.]+s\b|millis.:\d+";
        Regex::new(varying).unwrap().replace_all(&text, "…").into_owned()
    }
}
