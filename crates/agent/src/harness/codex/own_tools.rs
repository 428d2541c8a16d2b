//! Codex's commands and patches: how they are logged, and what the scanners are shown.

use std::iter::repeat;

use lockwork_core::{Result, shell_quoted};
use lockwork_guest::WORKSPACE;
use serde_json::Value;

use crate::harness::talk::{Talk, Verdict, list, relative, text};
use crate::tools::Tool;

const MAX_LINE_NUMBER: usize = 1 << 20;

/// The tool of ours that an item stands for, and its subject.
pub(super) fn in_our_words(item: &Value) -> Option<(Tool, String)> {
    let changes = list(&item["changes"]);
    Some(match text(&item["type"]) {
        "commandExecution" => (Tool::Bash, source(item)),
        "imageView" => (Tool::ReadFile, text(&item["path"]).to_owned()),
        "fileChange" => {
            let only_adds = changes.iter().all(|it| it["kind"]["type"] == "add");
            let tool = if only_adds { Tool::WriteFile } else { Tool::EditFile };
            (tool, Vec::from_iter(changes.iter().flat_map(paths).map(relative)).join(", "))
        }
        _ => return None,
    })
}

/// Whether a finished item went well, and its output.
pub(super) fn outcome(item: &Value) -> (bool, String) {
    let status = item["status"].as_str().unwrap_or("completed");
    let last_line = match item["exitCode"].as_i64() {
        Some(code) => format!("[exit status {code}]"),
        None => format!("[{status}]"),
    };
    let output = format!("{}\n{last_line}", text(&item["aggregatedOutput"]).trim_end());
    (status == "completed", output.trim_start_matches('\n').to_owned())
}

pub(super) async fn vet_command(request: &Value, talk: &mut Talk) -> Result<Verdict> {
    match text(&request["cwd"]) {
        "" | WORKSPACE => talk.vet_command(&source(request)).await,
        folder => {
            talk.vet_command(&format!("cd {}\n{}", shell_quoted(folder), source(request))).await
        }
    }
}

/// A patch is applied whole or not at all, so one refused file refuses it.
pub(super) async fn vet_patch(changes: &Value, talk: &mut Talk) -> Result<Verdict> {
    let mut warnings = Vec::new();
    for change in list(changes) {
        let diff = text(&change["diff"]);
        let changed = |old: &str| match text(&change["kind"]["type"]) {
            "delete" => String::new(),
            "update" => patched(old, diff),
            _ => diff.to_owned(),
        };
        for path in paths(change) {
            match talk.vet_write(path, changed).await? {
                Verdict::Allowed(more) => {
                    warnings.extend(more.iter().map(|it| format!("{}: {it}", relative(path))))
                }
                Verdict::Refused(why) => {
                    return Ok(Verdict::Refused(format!("{}: {why}", relative(path))));
                }
            }
        }
    }
    Ok(Verdict::Allowed(warnings))
}

/// What the model wrote, which Codex shows inside the call of a shell.
fn source(item: &Value) -> String {
    let command = text(&item["command"]);
    match shlex::split(command).as_deref() {
        Some([_, flag, source]) if flag == "-c" => source.clone(),
        _ => command.to_owned(),
    }
}

/// A move has two.
fn paths(change: &Value) -> Vec<&str> {
    [&change["path"], &change["kind"]["move_path"]].into_iter().filter_map(Value::as_str).collect()
}

/// `old` with a unified diff applied. Blank lines stand in for those that `old` lacks, as the target
/// of a move does, so every added line is there, under its own number.
fn patched(old: &str, diff: &str) -> String {
    let (mut old, mut passed) = (old.lines(), 0);
    let mut new = Vec::new();
    for line in diff.lines() {
        let (kept, dropped) = match line.split_at_checked(1) {
            Some(("@", header)) => {
                let start = header.split(['-', ',', ' ']).find_map(|it| it.parse().ok());
                (start.unwrap_or(0).min(MAX_LINE_NUMBER).saturating_sub(passed + 1), 0)
            }
            Some((" ", _)) => (1, 0),
            Some(("-", _)) => (0, 1),
            Some(("+", added)) => {
                new.push(added);
                continue;
            }
            _ => continue,
        };
        new.extend(old.by_ref().chain(repeat("")).take(kept));
        old.by_ref().take(dropped).for_each(drop);
        passed += kept + dropped;
    }
    new.extend(old);
    new.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_gives_the_new_text_and_never_hides_an_added_line() {
        let diff = "@@ -2,2 +2,3 @@\n b\n-c\n+C\n++C\n@@ -5 +6 @@\n-e\n+E\n\n\nMoved to: elsewhere";
        assert_eq!(patched("a\r\nb\r\nc\r\nd\r\ne\r\nf\r\n", diff), "a\nb\nC\n+C\nd\nE\nf");
        assert_eq!(patched("", diff), "\n\nC\n+C\n\nE");
        assert_eq!(patched("a", "@@ -99999999999999999999999 @@\né\n+b"), "b\na");
    }
}
