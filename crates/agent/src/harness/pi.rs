//! Pi, over its stream of JSON lines, with an extension of ours that asks before it acts.

mod own_tools;
mod settings;

use std::mem::take;

use async_trait::async_trait;
use lockwork_core::{Result, shortened};
use serde_json::{Value, json};

use self::own_tools::OWN_TOOLS;
use super::driver::{Brief, Driver, Flow, Launch};
use super::talk::{Talk, Verdict, gave_up, list, text};
use crate::tools::Tool;
use crate::{Grant, prompt};

const MAX_CAUSE_CHARS: usize = 1000;
const MAX_WARNINGS: usize = 20;
/// The beginnings of its events that say nothing that the log lacks.
const QUIET: [&str; 12] = [
    "agent_",
    "auto_retry_end",
    "compaction_start",
    "entry_appended",
    "message_",
    "model_",
    "queue_update",
    "session_info_changed",
    "summarization_retry_",
    "thinking_level_changed",
    "tool_execution_update",
    "turn_",
];

#[derive(Default)]
pub(super) struct Pi {
    /// It waits for the model to be chosen.
    first_prompt: String,
    /// Of the step's writes. They go with its notes.
    warnings: Vec<String>,
    last_reply: Reply,
}

#[derive(Default)]
enum Reply {
    #[default]
    Whole,
    CutOff,
    Failed(String),
}

#[async_trait]
impl Driver for Pi {
    fn has_its_own(&self, tool: Tool, _: &Grant) -> bool {
        OWN_TOOLS.iter().any(|it| it.1 == tool)
    }

    fn launch(&mut self, brief: &Brief) -> Launch {
        settings::launch(brief)
    }

    fn open(&mut self, prompt: &str, brief: &Brief, talk: &mut Talk) {
        *self = Self::default();
        let Some(maker) = settings::maker(brief.wire) else { return self.prompt(prompt, talk) };
        self.first_prompt = prompt.to_owned();
        talk.send(json!({"type": "set_model", "provider": maker, "modelId": brief.model.id}));
    }

    /// It has no commands, skills or templates, so none can be named.
    fn prompt(&mut self, prompt: &str, talk: &mut Talk) {
        talk.send(json!({"type": "prompt", "message": prompt}));
    }

    async fn hear(&mut self, event: Value, brief: &Brief, talk: &mut Talk) -> Result<Flow> {
        match text(&event["type"]) {
            // If it does not know the model, it stays with what its settings say of it.
            "response" if event["command"] == "set_model" => {
                let prompt = take(&mut self.first_prompt);
                self.prompt(&prompt, talk);
            }
            "response" if event["success"] == false => return Err(gave_up(text(&event["error"]))),
            "response" if event["data"]["disposition"] == "handled" => {
                return Err(gave_up("it took the prompt for a command"));
            }
            "response" => {}
            "extension_ui_request" => self.answer(&event, talk).await?,
            "extension_error" => return Err(gave_up(text(&event["error"]))),
            "message_end" if event["message"]["role"] == "assistant" => {
                self.replied(&event["message"], talk)
            }
            "tool_execution_start" | "tool_execution_end" => log_call(&event, brief, talk),
            // The proxy has logged it.
            "auto_retry_start" => {}
            "compaction_end" if event["result"].is_null() => {
                talk.notice(&format!(
                    "the history could not be summarised: {}",
                    text(&event["errorMessage"])
                ));
            }
            "compaction_end" => talk.summarised(),
            "agent_settled" => match take(&mut self.last_reply) {
                Reply::Whole => return Ok(Flow::Answered),
                Reply::CutOff => self.prompt(prompt::CUT_OFF, talk),
                Reply::Failed(cause) => return Err(gave_up(&cause)),
            },
            kind if QUIET.iter().any(|it| kind.starts_with(it)) => {}
            kind => talk.unknown(kind),
        }
        Ok(Flow::More)
    }
}

impl Pi {
    /// Every dialog is answered at once, so that it never waits for a person.
    async fn answer(&mut self, dialog: &Value, talk: &mut Talk) -> Result<()> {
        let question: Value =
            serde_json::from_str(text(&dialog["placeholder"])).unwrap_or_default();
        let (tool, input) = (text(&question["tool"]), &question["input"]);
        let answer = match text(&dialog["title"]) {
            "vet" => match own_tools::vet(tool, input, talk).await? {
                Verdict::Refused(why) => json!({"block": true, "reason": why}),
                Verdict::Allowed(warnings) => {
                    let path = shortened(text(&input["path"]), MAX_CAUSE_CHARS);
                    self.warnings
                        .extend(warnings.iter().map(|it| format!("[Lockwork] {path}: {it}")));
                    self.warnings.truncate(MAX_WARNINGS);
                    json!({})
                }
            },
            "call" => {
                let result = talk.call(text(&question["id"]), tool, input.clone()).await?;
                json!({"content": [{"type": "text", "text": result.text}], "isError": result.is_error})
            }
            "notes" => [take(&mut self.warnings), talk.notes().await].concat().join("\n\n").into(),
            _ => {
                talk.unknown(&format!("extension_ui_request.{}", text(&dialog["method"])));
                talk.send(
                    json!({"type": "extension_ui_response", "id": dialog["id"], "cancelled": true}),
                );
                return Ok(());
            }
        };
        talk.send(json!({"type": "extension_ui_response", "id": dialog["id"], "value": answer.to_string()}));
        Ok(())
    }

    fn replied(&mut self, message: &Value, talk: &mut Talk) {
        self.last_reply = match text(&message["stopReason"]) {
            "length" => Reply::CutOff,
            reason @ ("error" | "aborted") => {
                let cause = message["errorMessage"].as_str().unwrap_or(reason);
                Reply::Failed(shortened(cause, MAX_CAUSE_CHARS).into_owned())
            }
            _ => Reply::Whole,
        };
        if !matches!(self.last_reply, Reply::Failed(_)) {
            talk.said(&words(&message["content"]));
        }
    }
}

fn log_call(event: &Value, brief: &Brief, talk: &mut Talk) {
    let (id, name) = (text(&event["toolCallId"]), text(&event["toolName"]));
    let has_ended = event["type"] == "tool_execution_end";
    // The host logs its own, but never hears of one whose arguments Pi turned down.
    let is_news = match brief.offered.iter().any(|it| it.name == name) {
        true => has_ended && event["durationMs"].is_null(),
        false => !has_ended,
    };
    if is_news {
        let (tool, subject) = own_tools::in_our_words(name, &event["args"]);
        talk.started(id, &tool, subject);
    }
    if has_ended {
        talk.ended(id, event["isError"] != true, &words(&event["result"]["content"]));
    }
}

fn words(blocks: &Value) -> String {
    Vec::from_iter(list(blocks).iter().filter_map(|block| block["text"].as_str())).join("\n")
}
