//! Claude Code's own tools, and which of ours each stands for.

use lockwork_core::Result;
use serde_json::Value;

use super::host_tools;
use crate::Grant;
use crate::harness::driver::Brief;
use crate::harness::talk::{Talk, Verdict, edited, text};
use crate::tools::Tool;

pub(super) struct OwnTool {
    pub name: &'static str,
    pub ours: Tool,
    /// The argument that says what a call is about.
    subject: &'static str,
}

pub(super) const OWN_TOOLS: [OwnTool; 6] = [
    OwnTool { name: "Read", ours: Tool::ReadFile, subject: "file_path" },
    OwnTool { name: "Grep", ours: Tool::SearchFiles, subject: "pattern" },
    OwnTool { name: "Glob", ours: Tool::ListDirectory, subject: "pattern" },
    OwnTool { name: "Write", ours: Tool::WriteFile, subject: "file_path" },
    OwnTool { name: "Edit", ours: Tool::EditFile, subject: "file_path" },
    OwnTool { name: "Bash", ours: Tool::Bash, subject: "command" },
];

/// It changes a file only after it has read it.
pub(super) fn fits(tool: Tool, grant: &Grant) -> bool {
    !matches!(tool, Tool::WriteFile | Tool::EditFile) || grant.allows(Tool::ReadFile)
}

pub(super) fn in_our_words<'a>(name: &str, input: &'a Value) -> (String, &'a str) {
    named(name).map_or((name.to_owned(), ""), |it| (it.ours.to_string(), text(&input[it.subject])))
}

/// `hook` is what it tells of a call before it makes it.
pub(super) async fn vet(hook: &Value, brief: &Brief, talk: &mut Talk) -> Result<Verdict> {
    let (name, input) = (text(&hook["tool_name"]), &hook["tool_input"]);
    let [path, old, new] = ["file_path", "old_string", "new_string"].map(|it| text(&input[it]));
    let edited =
        |file: &str| match input["replace_all"] == true && !old.is_empty() && file.contains(old) {
            true => file.replace(old, new),
            false => edited(file, old, new),
        };
    match named(name).map(|it| it.ours).filter(|it| brief.grant.allows(*it)) {
        Some(Tool::Bash) => talk.vet_command(text(&input["command"])).await,
        Some(Tool::WriteFile) => talk.vet_write(path, |_| text(&input["content"]).to_owned()).await,
        Some(Tool::EditFile) => talk.vet_write(path, edited).await,
        None if !host_tools::is_offered(name, brief) => {
            Ok(Verdict::Refused("You have no such tool.".to_owned()))
        }
        _ => Ok(Verdict::Allowed(Vec::new())),
    }
}

fn named(name: &str) -> Option<&'static OwnTool> {
    OWN_TOOLS.iter().find(|it| it.name == name)
}
