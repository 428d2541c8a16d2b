//! Claude Code, over its stream of JSON lines.

mod host_tools;
mod own_tools;

use async_trait::async_trait;
use lockwork_core::Result;
use serde_json::{Value, json};

use self::own_tools::OWN_TOOLS;
use super::driver::{Brief, Driver, Flow, Launch};
use super::talk::{Talk, Verdict, gave_up, list, text};
use crate::Grant;
use crate::tools::Tool;

/// Without the first three, the repository's hooks, MCP servers and commands would run.
const ARGS: [&str; 15] = [
    "--setting-sources=",
    "--strict-mcp-config",
    "--disable-slash-commands",
    "--print",
    "--verbose",
    "--input-format",
    "stream-json",
    "--output-format",
    "stream-json",
    "--permission-mode",
    "manual",
    "--permission-prompt-tool",
    "stdio",
    "--no-chrome",
    "--model",
];
const AN_HOUR: &str = "3600000";
const ENV: [(&str, &str); 9] = [
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    // A finished one would start a turn that nobody asked for.
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    // For a stream that is cut. The proxy tries all else again.
    ("CLAUDE_CODE_MAX_RETRIES", "2"),
    ("ENABLE_TOOL_SEARCH", "false"),
    // The proxy times a call, and is silent while it waits to try again.
    ("API_TIMEOUT_MS", AN_HOUR),
    ("API_FORCE_IDLE_TIMEOUT", "0"),
    ("CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS", AN_HOUR),
    ("CLAUDE_STREAM_IDLE_TIMEOUT_MS", AN_HOUR),
];
const HOOKS: [&str; 3] = ["PreToolUse", "PostToolUse", "PostToolUseFailure"];
/// Its events that say nothing that the log lacks.
const QUIET: [&str; 5] =
    ["keep_alive", "rate_limit_event", "stream_event", "tool_progress", "control_cancel_request"];

#[derive(Default)]
pub(super) struct ClaudeCode {
    session: Option<String>,
}

#[async_trait]
impl Driver for ClaudeCode {
    fn has_its_own(&self, tool: Tool, grant: &Grant) -> bool {
        own_tools::fits(tool, grant)
    }

    fn launch(&mut self, brief: &Brief) -> Launch {
        let Brief { model, grant, folder, proxy_url, token, .. } = brief;
        let own =
            OWN_TOOLS.iter().filter(|it| grant.allows(it.ours) && own_tools::fits(it.ours, grant));
        let tools = format!("--tools={}", Vec::from_iter(own.map(|it| it.name)).join(","));
        let resume = self.session.iter().map(|session| format!("--resume={session}"));
        let given = [
            ("ANTHROPIC_BASE_URL", proxy_url),
            ("ANTHROPIC_API_KEY", token),
            // For its side calls.
            ("ANTHROPIC_DEFAULT_HAIKU_MODEL", &model.id),
            ("CLAUDE_CONFIG_DIR", folder),
            // It heeds this for a model that it does not know.
            ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", &brief.info.context_window.to_string()),
        ];
        let env = ENV.into_iter().chain(given.map(|(name, value)| (name, value.as_str())));
        Launch {
            args: ARGS
                .map(str::to_owned)
                .into_iter()
                .chain([model.id.clone(), tools])
                .chain(resume)
                .collect(),
            env: env.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            files: Vec::new(),
        }
    }

    fn open(&mut self, prompt: &str, brief: &Brief, talk: &mut Talk) {
        let hook = |event: &str| {
            (event.to_owned(), json!([{"hookCallbackIds": [event], "onFailure": "block"}]))
        };
        let request = json!({
            "subtype": "initialize",
            "appendSystemPrompt": brief.system,
            "sdkMcpServers": Vec::from_iter((!brief.offered.is_empty()).then_some(host_tools::SERVER)),
            "hooks": serde_json::Map::from_iter(HOOKS.map(hook)),
        });
        talk.send(json!({"type": "control_request", "request_id": "open", "request": request}));
        self.prompt(prompt, talk);
    }

    fn prompt(&mut self, prompt: &str, talk: &mut Talk) {
        // Without the last field, `@path` would read a file past the grant.
        let message = json!({"role": "user", "content": prompt});
        talk.send(json!({"type": "user", "message": message, "client_composed": true}));
    }

    async fn hear(&mut self, message: Value, brief: &Brief, talk: &mut Talk) -> Result<Flow> {
        let blocks = list(&message["message"]["content"]);
        match text(&message["type"]) {
            "control_request" => {
                let (id, request) = (&message["request_id"], &message["request"]);
                let response = match self.answer(request, brief, talk).await? {
                    Some(it) => json!({"subtype": "success", "request_id": id, "response": it}),
                    None => json!({"subtype": "error", "request_id": id, "error": "not supported"}),
                };
                talk.send(json!({"type": "control_response", "response": response}));
            }
            // Without its hooks nothing would be vetted.
            "control_response" if message["response"]["subtype"] == "error" => {
                return Err(gave_up(text(&message["response"]["error"])));
            }
            "system" => self.hear_of_system(&message, talk),
            // An error of its own is told as a message too, and again in the result.
            "assistant" if !message["error"].is_null() => {}
            "assistant" => blocks.iter().for_each(|block| hear_of_reply(block, brief, talk)),
            "user" => {
                for block in blocks.iter().filter(|it| it["type"] == "tool_result") {
                    talk.ended(
                        text(&block["tool_use_id"]),
                        block["is_error"] != true,
                        &words(&block["content"]),
                    );
                }
            }
            "result" if message["is_error"] == true => {
                let said = list(&message["errors"]).iter().chain([&message["result"]]).map(text);
                return Err(gave_up(&Vec::from_iter(said).join(" ")));
            }
            "result" => return Ok(Flow::Answered),
            kind if kind == "control_response" || QUIET.contains(&kind) => {}
            kind => talk.unknown(kind),
        }
        Ok(Flow::More)
    }
}

impl ClaudeCode {
    /// `None` for a request that is not known.
    async fn answer(
        &mut self,
        request: &Value,
        brief: &Brief,
        talk: &mut Talk,
    ) -> Result<Option<Value>> {
        Ok(Some(match text(&request["subtype"]) {
            "hook_callback" => {
                let output = match text(&request["callback_id"]) {
                    "PreToolUse" => decision(own_tools::vet(&request["input"], brief, talk).await?),
                    _ => json!({}),
                };
                // A steer that met no step would start a turn of its own, so all wait for a hook.
                talk.notes().await.iter().for_each(|note| self.steer(note, talk));
                output
            }
            // It asks this of some writes, after the hook has allowed them.
            "can_use_tool" => json!({"behavior": "allow", "updatedInput": request["input"]}),
            "mcp_message" => {
                json!({"mcp_response": host_tools::answer(&request["message"], brief, talk).await?})
            }
            kind => {
                talk.unknown(kind);
                return Ok(None);
            }
        }))
    }

    fn hear_of_system(&mut self, message: &Value, talk: &mut Talk) {
        let session = text(&message["session_id"]);
        let is_an_id =
            session.len() == 36 && session.chars().all(|it| it.is_ascii_hexdigit() || it == '-');
        match text(&message["subtype"]) {
            "init" if is_an_id => self.session = Some(session.to_owned()),
            "compact_boundary" => talk.summarised(),
            "init" | "api_retry" | "status" | "hook_started" | "hook_response"
            | "thinking_tokens" => {}
            kind => talk.unknown(&format!("system.{kind}")),
        }
    }
}

fn hear_of_reply(block: &Value, brief: &Brief, talk: &mut Talk) {
    let name = text(&block["name"]);
    match text(&block["type"]) {
        "text" => talk.said(text(&block["text"])),
        // The host logs its own.
        "tool_use" if host_tools::is_offered(name, brief) => {}
        "tool_use" => {
            let (tool, subject) = own_tools::in_our_words(name, &block["input"]);
            talk.started(text(&block["id"]), &tool, subject);
        }
        "thinking" | "redacted_thinking" => {}
        kind => talk.unknown(&format!("assistant.{kind}")),
    }
}

fn decision(verdict: Verdict) -> Value {
    let mut output = json!({"hookEventName": "PreToolUse", "permissionDecision": "allow"});
    match verdict {
        Verdict::Allowed(warnings) if warnings.is_empty() => {}
        Verdict::Allowed(warnings) => output["additionalContext"] = warnings.join("\n").into(),
        Verdict::Refused(why) => {
            (output["permissionDecision"], output["permissionDecisionReason"]) =
                ("deny".into(), why.into());
        }
    }
    json!({"hookSpecificOutput": output})
}

/// Of a text, or of a list of blocks.
fn words(content: &Value) -> String {
    let blocks = list(content).iter().map(|block| text(&block["text"]));
    Vec::from_iter(content.as_str().into_iter().chain(blocks)).join("\n")
}
