//! Pi's own tools, and which of ours each stands for.

use lockwork_core::Result;
use serde_json::Value;

use crate::harness::talk::{Talk, Verdict, edited, list, text};
use crate::tools::Tool;

/// Its `grep` and `find` need programs that a sandbox may lack.
pub(super) const OWN_TOOLS: [(&str, Tool); 5] = [
    ("read", Tool::ReadFile),
    ("ls", Tool::ListDirectory),
    ("write", Tool::WriteFile),
    ("edit", Tool::EditFile),
    ("bash", Tool::Bash),
];

pub(super) fn in_our_words<'a>(name: &str, input: &'a Value) -> (String, &'a str) {
    let subject = ["command", "pattern", "path"].iter().find_map(|it| input[it].as_str());
    (named(name).map_or(name.to_owned(), |it| it.to_string()), subject.unwrap_or_default())
}

pub(super) async fn vet(name: &str, input: &Value, talk: &mut Talk) -> Result<Verdict> {
    let path = text(&input["path"]);
    let edit =
        |file: String, edit: &Value| edited(&file, text(&edit["oldText"]), text(&edit["newText"]));
    match named(name) {
        Some(Tool::Bash) => talk.vet_command(text(&input["command"])).await,
        Some(Tool::WriteFile) => talk.vet_write(path, |_| text(&input["content"]).to_owned()).await,
        Some(Tool::EditFile) => {
            talk.vet_write(path, |old| list(&input["edits"]).iter().fold(old.to_owned(), edit))
                .await
        }
        _ => Ok(Verdict::Refused("You have no such tool.".to_owned())),
    }
}

fn named(name: &str) -> Option<Tool> {
    OWN_TOOLS.iter().find(|it| it.0 == name).map(|it| it.1)
}
