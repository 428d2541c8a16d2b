//! Codex, over the JSON-RPC of its app server.

mod own_tools;
mod settings;
mod steers;

use std::collections::VecDeque;
use std::mem::{replace, take};

use async_trait::async_trait;
use lockwork_core::{Result, shortened};
use serde_json::{Value, json};

use self::steers::Steers;
use super::driver::{Brief, Driver, Flow, Launch};
use super::talk::{Talk, Verdict, gave_up, misbehaved, text};
use crate::tools::Tool;
use crate::{Grant, prompt};

const MAX_ID_CHARS: usize = 100;
const MAX_REASON_CHARS: usize = 4000;
/// Patches are applied one at a time, so more than one waits only if a script started several.
const MAX_WAITING_PATCHES: usize = 8;
const METHOD_NOT_FOUND: i32 = -32601;
/// The beginnings of its notifications that say nothing that the log lacks.
const QUIET: [&str; 14] = [
    "account/",
    "error",
    "item/agentMessage/",
    "item/commandExecution/",
    "item/fileChange/",
    "item/reasoning/",
    "model/",
    "remoteControl/",
    "serverRequest/",
    "skills/",
    "thread/",
    "turn/diff/",
    "turn/moderationMetadata",
    "warning",
];
const GO_ON: &str = "[Lockwork] The history no longer fitted and was shortened. Go on.";

#[derive(Default)]
pub(super) struct Codex {
    thread: Option<String>,
    process: Process,
}

/// What is forgotten when the program ends.
#[derive(Default)]
struct Process {
    /// These two wait for the thread.
    first_prompt: String,
    host_tools: Value,
    turn: Option<String>,
    steers: Steers,
    /// The request to approve a patch names only its item.
    patches: VecDeque<Value>,
    /// Since the model's last reply.
    has_overflowed: bool,
}

#[async_trait]
impl Driver for Codex {
    /// It reads only through its shell. Whether it has a tool to edit is known once it has started.
    fn has_its_own(&self, tool: Tool, _: &Grant) -> bool {
        tool == Tool::Bash
    }

    fn launch(&mut self, brief: &Brief) -> Launch {
        settings::launch(brief)
    }

    fn open(&mut self, prompt: &str, _: &Brief, talk: &mut Talk) {
        self.process = Process { first_prompt: prompt.to_owned(), ..Process::default() };
        let client = json!({"name": "lockwork", "version": env!("CARGO_PKG_VERSION")});
        ask(
            "initialize",
            json!({"clientInfo": client, "capabilities": {"experimentalApi": true}}),
            talk,
        );
    }

    fn prompt(&mut self, prompt: &str, talk: &mut Talk) {
        let input = json!([{"type": "text", "text": prompt}]);
        ask("turn/start", json!({"threadId": self.thread, "input": input}), talk);
    }

    async fn hear(&mut self, message: Value, brief: &Brief, talk: &mut Talk) -> Result<Flow> {
        match (message["method"].as_str(), message["id"].is_null()) {
            (Some(method), true) => return self.notified(method, &message["params"], talk),
            (Some(method), false) => self.asked(method, &message, talk).await?,
            (None, _) => self.answered(&message, brief, talk)?,
        }
        Ok(Flow::More)
    }

    fn takes_steers(&self) -> bool {
        self.process.turn.is_some()
    }

    fn steer(&mut self, text: &str, talk: &mut Talk) {
        let [thread, turn] =
            [&self.thread, &self.process.turn].map(|it| it.as_deref().unwrap_or_default());
        self.process.steers.send(text, thread, turn, talk);
    }
}

impl Codex {
    /// Each answer of the opening brings the next request.
    fn answered(&mut self, answer: &Value, brief: &Brief, talk: &mut Talk) -> Result<()> {
        let result = &answer["result"];
        match text(&answer["id"]) {
            id if id.starts_with("steer-") => self.process.steers.acknowledged(id, talk),
            _ if !answer["error"].is_null() => {
                let cause = text(&answer["error"]["message"]);
                if !settings::loosen_schema(&mut self.process.host_tools, cause) {
                    return Err(gave_up(cause));
                }
                ask("skills/list", json!({}), talk);
            }
            "initialize" => {
                talk.send(json!({"method": "initialized"}));
                ask("model/list", json!({"includeHidden": true, "limit": 1000}), talk);
            }
            "model/list" => {
                self.process.host_tools = settings::host_tools(brief, &result["data"]);
                ask("skills/list", json!({}), talk);
            }
            "skills/list" => {
                let mut params = settings::thread(brief, &result["data"][0]["skills"]);
                if let Some(thread) = &self.thread {
                    (params["threadId"], params["excludeTurns"]) = (json!(thread), true.into());
                    ask("thread/resume", params, talk);
                } else {
                    params["dynamicTools"] = self.process.host_tools.clone();
                    ask("thread/start", params, talk);
                }
            }
            "thread/start" | "thread/resume" => {
                self.thread = Some(id_of(&result["thread"]));
                let prompt = take(&mut self.process.first_prompt);
                self.prompt(&prompt, talk);
            }
            "turn/start" => {}
            _ => talk.unknown("an answer to nothing"),
        }
        Ok(())
    }

    /// Every request is answered at once, so that it never waits for a person.
    async fn asked(&mut self, method: &str, request: &Value, talk: &mut Talk) -> Result<()> {
        let (id, params) = (&request["id"], &request["params"]);
        // Its answer may be held for a while.
        if id.to_string().len() > MAX_ID_CHARS {
            return Err(misbehaved("sent a request whose id is too long"));
        }
        let item = text(&params["itemId"]);
        let result = match method {
            "item/commandExecution/requestApproval" => {
                let verdict = own_tools::vet_command(params, talk).await?;
                self.decide(item, verdict, talk)
            }
            "item/fileChange/requestApproval" => {
                let verdict = match self.process.patches.iter().find(|it| it["id"] == item) {
                    Some(patch) => own_tools::vet_patch(&patch["changes"], talk).await?,
                    None => Verdict::Refused(
                        "Nothing was written: apply one patch at a time.".to_owned(),
                    ),
                };
                self.decide(item, verdict, talk)
            }
            "item/tool/call" => {
                let (call, tool) = (text(&params["callId"]), text(&params["tool"]));
                let result = talk.call(call, tool, params["arguments"].clone()).await?;
                json!({"success": !result.is_error, "contentItems": [{"type": "inputText", "text": result.text}]})
            }
            _ => {
                talk.unknown(method);
                talk.send(json!({"id": id, "error": {"code": METHOD_NOT_FOUND, "message": "nobody can answer"}}));
                return Ok(());
            }
        };
        talk.notes().await.iter().for_each(|note| self.steer(note, talk));
        self.process.steers.then_answer(json!({"id": id, "result": result}), talk);
        Ok(())
    }

    /// A decision can carry no words, so they follow the call's result as a message.
    fn decide(&mut self, item: &str, verdict: Verdict, talk: &mut Talk) -> Value {
        let (decision, words) = match verdict {
            Verdict::Allowed(warnings) => ("accept", warnings.join("\n")),
            Verdict::Refused(why) => {
                talk.ended(item, false, &why);
                ("decline", format!("This is why your call was rejected. {why}"))
            }
        };
        if !words.is_empty() {
            self.steer(&format!("[Lockwork] {}", shortened(&words, MAX_REASON_CHARS)), talk);
        }
        json!({"decision": decision})
    }

    fn notified(&mut self, method: &str, params: &Value, talk: &mut Talk) -> Result<Flow> {
        match method {
            "turn/started" => self.process.turn = Some(id_of(&params["turn"])),
            "turn/completed" => return self.turn_ended(&params["turn"], talk),
            "item/started" => self.item_started(&params["item"], talk),
            "item/completed" => item_completed(&params["item"], talk),
            "configWarning" | "deprecationNotice" => {
                talk.notice(&format!("codex: {}", text(&params["summary"])))
            }
            _ if QUIET.iter().any(|it| method.starts_with(it)) => {}
            _ => talk.unknown(method),
        }
        Ok(Flow::More)
    }

    fn item_started(&mut self, item: &Value, talk: &mut Talk) {
        let Process { steers, patches, has_overflowed, .. } = &mut self.process;
        match text(&item["type"]) {
            "userMessage" => return steers.entered_history(text(&item["clientId"])),
            "contextCompaction" => return,
            "fileChange" => {
                patches.truncate(MAX_WAITING_PATCHES - 1);
                patches.push_front(item.clone());
            }
            _ => {}
        }
        *has_overflowed = false;
        steers.model_replied(talk);
        if let Some((tool, subject)) = own_tools::in_our_words(item) {
            talk.started(text(&item["id"]), &tool.to_string(), &subject);
        }
    }

    fn turn_ended(&mut self, turn: &Value, talk: &mut Talk) -> Result<Flow> {
        self.process.turn = None;
        let mut more = self.process.steers.take_unread();
        let (error, cause) = (&turn["error"], text(&turn["error"]["message"]));
        let is_overflow = error["codexErrorInfo"] == "contextWindowExceeded";
        match text(&turn["status"]) {
            "completed" => {}
            _ if cause.contains("max_output_tokens") => more.push(prompt::CUT_OFF.to_owned()),
            // Its next turn begins with a summary.
            _ if is_overflow && !replace(&mut self.process.has_overflowed, true) => {
                more.push(GO_ON.to_owned())
            }
            status if cause.is_empty() => {
                return Err(gave_up(&format!("its turn ended as {status}")));
            }
            _ => return Err(gave_up(&format!("{cause} {}", text(&error["additionalDetails"])))),
        }
        if more.is_empty() {
            talk.end_open_calls("[still running when the agent answered]");
            return Ok(Flow::Answered);
        }
        self.prompt(&more.join("\n\n"), talk);
        Ok(Flow::More)
    }
}

fn item_completed(item: &Value, talk: &mut Talk) {
    match text(&item["type"]) {
        "agentMessage" => talk.said(text(&item["text"])),
        "commandExecution" | "fileChange" | "imageView" => {
            let (ok, output) = own_tools::outcome(item);
            talk.ended(text(&item["id"]), ok, &output);
        }
        "contextCompaction" => talk.summarised(),
        // The host logs its own tools.
        "dynamicToolCall" | "reasoning" | "userMessage" => {}
        kind => talk.unknown(&format!("item/{kind}")),
    }
}

/// No two of a kind are open at once, so the method serves as the id.
fn ask(method: &str, params: Value, talk: &mut Talk) {
    talk.send(json!({"id": method, "method": method, "params": params}));
}

fn id_of(object: &Value) -> String {
    shortened(text(&object["id"]), MAX_ID_CHARS).into_owned()
}
