//! A repository's variables that are for the agent's commands, and not for a runtime's program.

use lockwork_core::Result;
use lockwork_guest::Guest;
use lockwork_sandbox::Env;

/// Each would load code into one of the programs, or give it settings.
const STARTS: [&str; 18] = [
    "ANTHROPIC_",
    "BASH_ENV",
    "BUN_",
    "CLAUDE",
    "CODEX_",
    "GCONV_PATH",
    "GLIBC_TUNABLES",
    "JITI_",
    "LD_",
    "LOCKWORK_",
    "MCP_",
    "NODE_COMPILE_CACHE",
    "NODE_OPTIONS",
    "NODE_PATH",
    "OPENAI_",
    "OPENSSL_",
    "PI_",
    "XDG_",
];
const NAMES: [&str; 2] = ["HOME", "SHELL"];
const FILE: &str = "/tmp/lockwork-env.sh";
/// Each has it read before a command. Claude Code's shell passes over the first.
const READERS: [&str; 2] = ["BASH_ENV", "CLAUDE_ENV_FILE"];

#[derive(Default)]
pub(super) struct Withheld(Env);

impl Withheld {
    pub fn taken_from(env: &mut Env) -> Self {
        let is_withheld = |name: &String, _: &mut String| {
            NAMES.contains(&name.as_str()) || STARTS.iter().any(|start| name.starts_with(start))
        };
        let withheld = Env::from_iter(env.extract_if(.., is_withheld));
        if !withheld.is_empty() {
            env.extend(READERS.map(|name| (name.into(), FILE.into())));
        }
        Self(withheld)
    }

    pub async fn give_to_commands(&self, guest: &Guest) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let export = |(name, value): (&String, &String)| {
            format!("export {name}='{}'\n", value.replace('\'', r"'\''"))
        };
        // Once only, so that a script keeps what its caller has changed.
        let script = format!(
            "unset {}\n{}",
            READERS.join(" "),
            String::from_iter(self.0.iter().map(export))
        );
        Ok(guest.write_file(FILE, script).await?)
    }
}
