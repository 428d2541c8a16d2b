//! Who sent a request, and a script's calls as a model would word them for that client.

use serde_json::{Value, json};

use super::step::Call;

const WORKSPACE: &str = "/workspace";
const CLAUDE_CODE_HOST: &str = "mcp__host__";
/// The longest that Codex waits for a command before it lets the model go on.
const CODEX_WAIT_MILLIS: u64 = 30_000;
const BESIDE_EXEC: [&str; 3] = ["exec", "wait", "send_message_to_user_async"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Client {
    Lockwork,
    ClaudeCode,
    Codex,
    Pi,
}

impl Client {
    /// Each program names itself as its system prompt opens.
    pub fn of(system: &str) -> Self {
        let opening = &system[..system.floor_char_boundary(200)];
        let marks = [
            ("cc_version=", Self::ClaudeCode),
            ("Claude Agent SDK", Self::ClaudeCode),
            ("You are Codex", Self::Codex),
            ("in the Codex CLI", Self::Codex),
            ("inside pi,", Self::Pi),
            ("a context summarization assistant", Self::Pi),
        ];
        marks.iter().find(|(mark, _)| opening.contains(mark)).map_or(Self::Lockwork, |it| it.1)
    }

    /// What only its request for a summary says, in the system prompt or the last user message.
    pub fn compaction_mark(self) -> Option<&'static str> {
        match self {
            Self::Lockwork => None,
            Self::ClaudeCode => Some("Your task is to create a detailed summary"),
            Self::Codex => Some("CONTEXT CHECKPOINT COMPACTION"),
            Self::Pi => Some("a context summarization assistant"),
        }
    }

    /// One of Lockwork's tools becomes the program's own, unless Lockwork's is among the `offered`.
    /// Any other name stays, so a script can also speak to one program.
    pub fn word(self, call: &mut Call, offered: &[String]) {
        let is_offered = |name: &str| offered.iter().any(|it| it == name);
        let given: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
        let hosted = format!("{CLAUDE_CODE_HOST}{}", call.tool);
        let own = match self {
            Self::Lockwork => None,
            Self::ClaudeCode if is_offered(&hosted) || call.tool.starts_with("mcp_") => {
                if !call.tool.starts_with("mcp__") {
                    call.tool = hosted;
                }
                None
            }
            Self::ClaudeCode => for_claude_code(&call.tool, &given),
            Self::Pi if call.tool == "bash" => for_pi(&call.tool, &given),
            _ if is_offered(&call.tool) => None,
            Self::Codex => for_codex(&call.tool, &given),
            Self::Pi => for_pi(&call.tool, &given),
        };
        if let Some((tool, arguments)) = own {
            call.tool = tool.to_owned();
            match arguments {
                // Broken arguments stay broken.
                _ if !given.is_object() => {}
                Value::String(text) => call.arguments = text,
                mut fields => {
                    if let Some(fields) = fields.as_object_mut() {
                        fields.retain(|_, value| !value.is_null());
                    }
                    call.arguments = fields.to_string();
                }
            }
        }
        if self == Self::Codex {
            call.is_freeform = matches!(&*call.tool, "exec" | "apply_patch");
            if is_offered("exec") && !BESIDE_EXEC.contains(&&*call.tool) {
                call_from_javascript(call);
            }
        }
    }
}

type Own = Option<(&'static str, Value)>;

fn for_claude_code(tool: &str, given: &Value) -> Own {
    let path = given["path"].as_str().map(|path| std::path::Path::new(WORKSPACE).join(path));
    Some(match tool {
        "readFile" => {
            ("Read", json!({"file_path": path, "offset": given["offset"], "limit": given["limit"]}))
        }
        "searchFiles" => {
            ("Grep", json!({"pattern": given["pattern"], "path": path, "output_mode": "content"}))
        }
        "listDirectory" => ("Glob", json!({"pattern": "*", "path": path})),
        "writeFile" => ("Write", json!({"file_path": path, "content": given["content"]})),
        "editFile" => {
            let (old, new) = (&given["oldText"], &given["newText"]);
            ("Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
        }
        "bash" => {
            let millis = given["timeoutSeconds"].as_u64().map(|seconds| seconds * 1000);
            ("Bash", json!({"command": given["command"], "timeout": millis}))
        }
        _ => return None,
    })
}

/// A patch holds whole lines, so a written file ends in a line break, and an edit must span lines.
fn for_codex(tool: &str, given: &Value) -> Own {
    let text = |field: &str| given[field].as_str().unwrap_or_default();
    let lines =
        |sign, field| String::from_iter(text(field).lines().map(|it| format!("{sign}{it}\n")));
    let patch = |verb: &str, body: String| {
        let patch =
            format!("*** Begin Patch\n*** {verb} File: {}\n{body}*** End Patch", text("path"));
        ("apply_patch", patch.into())
    };
    Some(match tool {
        "writeFile" => patch("Add", lines('+', "content")),
        "editFile" => {
            patch("Update", format!("@@\n{}{}", lines('-', "oldText"), lines('+', "newText")))
        }
        "bash" => {
            ("exec_command", json!({"cmd": given["command"], "yield_time_ms": CODEX_WAIT_MILLIS}))
        }
        _ => return None,
    })
}

fn for_pi(tool: &str, given: &Value) -> Own {
    Some(match tool {
        "readFile" => ("read", given.clone()),
        "searchFiles" => ("grep", given.clone()),
        "listDirectory" => ("ls", given.clone()),
        "writeFile" => ("write", given.clone()),
        "editFile" => {
            let edit = json!({"oldText": given["oldText"], "newText": given["newText"]});
            ("edit", json!({"path": given["path"], "edits": [edit]}))
        }
        "bash" => {
            ("bash", json!({"command": given["command"], "timeout": given["timeoutSeconds"]}))
        }
        _ => return None,
    })
}

/// Codex's newer models reach every tool through a script.
fn call_from_javascript(call: &mut Call) {
    let name = call.tool.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    let input =
        if call.is_freeform { json!(call.arguments).to_string() } else { call.arguments.clone() };
    call.arguments =
        format!("const result = await tools.{name}({input});\ntext(result?.output ?? result);");
    (call.tool, call.is_freeform) = ("exec".to_owned(), true);
}
