//! What each runtime but `native` takes: a program, and a model that it can speak to.

use lockwork_core::RuntimeName;
use lockwork_model::Wire;

pub struct Needs {
    pub command: &'static str,
    /// Its name in npm.
    pub package: &'static str,
    /// The version that the driver was written against. An older one may ignore a safeguard.
    pub oldest: &'static str,
    pub wires: &'static [Wire],
}

pub fn needs_of(runtime: RuntimeName) -> Option<&'static Needs> {
    match runtime {
        RuntimeName::Native => None,
        RuntimeName::ClaudeCode => Some(&Needs {
            command: "claude",
            package: "@anthropic-ai/claude-code",
            oldest: "2.1.358",
            wires: &[Wire::Messages],
        }),
        RuntimeName::Codex => Some(&Needs {
            command: "codex",
            package: "@openai/codex",
            oldest: "0.177.4",
            wires: &[Wire::Responses],
        }),
        RuntimeName::Pi => Some(&Needs {
            command: "pi",
            package: "@earendil-works/pi-coding-agent",
            oldest: "1.11.0",
            wires: &[Wire::Messages, Wire::Responses, Wire::Chat],
        }),
    }
}
