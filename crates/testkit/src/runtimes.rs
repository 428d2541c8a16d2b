//! The real Claude Code, Codex and Pi, where this machine has them.

use std::io;
use std::path::PathBuf;

use crate::{Wire, which};

pub struct InstalledRuntime {
    pub command: PathBuf,
    /// What a user would have put on `PATH` for it.
    pub folders: Vec<PathBuf>,
    /// The only one that it speaks, if it is that choosy.
    pub wire: Option<Wire>,
}

impl InstalledRuntime {
    /// `runtime` is as `--runtime` takes it, but for `native`.
    pub fn find(runtime: &str) -> io::Result<Self> {
        let (name, wire) = match runtime {
            "claude-code" => ("claude", Some(Wire::Messages)),
            "codex" => ("codex", Some(Wire::Responses)),
            "pi" => ("pi", None),
            other => panic!("`{other}` is no runtime that has a program"),
        };
        let command = which(name)?;
        let mut folders = vec![command.with_file_name("")];
        if runtime == "pi" {
            // Where `.ci/run` keeps a Node that is new enough.
            let beside = folders[0].with_file_name("node").join("bin/node");
            let node = if beside.exists() { beside } else { which("node")? };
            folders.insert(0, node.with_file_name(""));
        }
        Ok(Self { command, folders, wire })
    }
}
