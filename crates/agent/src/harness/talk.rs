//! All that a driver can do, in Lockwork's own words. Whatever it passes in is bounded here.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use lockwork_core::{Code, Error, Result, RunEvent, inert_line, shortened};
use lockwork_guest::{GuestError, WORKSPACE};
use lockwork_model::{ToolCall, ToolResult};
use serde_json::Value;
use tokio::sync::watch;

use crate::caps::Watch;
use crate::clip::clipped;
use crate::tools::{MAX_RESULT_BYTES, Tool, ToolError, Tools};
use crate::{Steering, prompt};

const MAX_NAME_CHARS: usize = 100;
const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_FILE_BYTES: usize = 32 << 20;
const MAX_UNKNOWN_KINDS: usize = 20;
/// Far above what a model's reply can hold, so that only a forged stream passes it.
const MAX_ACTS_PER_STEP: usize = 500;

pub(super) struct Talk {
    pub(super) tools: Tools,
    pub(super) outbox: Vec<Value>,
    steering: Steering,
    watch: Watch,
    steps: watch::Receiver<u32>,
    context_window: u64,
    /// It is logged only once it proves not to be the answer.
    last_text: String,
    is_logged: bool,
    open_calls: HashMap<String, Instant>,
    unknown_kinds: HashSet<String>,
    acts: usize,
}

/// What the scanners make of a call.
pub(super) enum Verdict {
    /// With warnings for the agent, which may be none.
    Allowed(Vec<String>),
    /// With what the agent is to be told.
    Refused(String),
}

impl Talk {
    pub(super) fn new(
        tools: Tools,
        steering: Steering,
        watch: Watch,
        steps: watch::Receiver<u32>,
        context_window: u64,
    ) -> Self {
        let (outbox, last_text, is_logged, open_calls, unknown_kinds, acts) = Default::default();
        Self {
            tools,
            outbox,
            steering,
            watch,
            steps,
            context_window,
            last_text,
            is_logged,
            open_calls,
            unknown_kinds,
            acts,
        }
    }

    /// One line to the program, which leaves when the driver returns.
    pub fn send(&mut self, message: Value) {
        self.outbox.push(message);
    }

    /// A whole message of the agent's. The last one is its answer.
    pub fn said(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.log_text();
            (self.last_text, self.is_logged) = (clipped(text, MAX_TEXT_BYTES).into_owned(), false);
        }
    }

    /// The program is about to run a tool of its own, which `tool` names as `native` would.
    pub fn started(&mut self, id: &str, tool: &str, subject: &str) {
        let call_id = name(id);
        if !self.open_calls.contains_key(&call_id) {
            self.log_text();
            self.open_calls.insert(call_id.clone(), Instant::now());
            let subject = if tool == Tool::Bash.to_string() { subject } else { relative(subject) };
            let subject = clipped(subject, MAX_RESULT_BYTES).into_owned();
            self.emit(RunEvent::ToolCall { call_id, tool: name(tool), subject });
        }
    }

    /// It does nothing for a call that was not [`started`](Self::started).
    pub fn ended(&mut self, id: &str, ok: bool, output: &str) {
        if let Some((call_id, began)) = self.open_calls.remove_entry(&name(id)) {
            let output = clipped(output, MAX_RESULT_BYTES).into_owned();
            let millis = began.elapsed().as_millis() as u64;
            self.emit(RunEvent::ToolResult { call_id, ok, output, millis });
        }
    }

    pub fn end_open_calls(&mut self, output: &str) {
        for id in Vec::from_iter(self.open_calls.keys().cloned()) {
            self.ended(&id, true, output);
        }
    }

    pub fn notice(&mut self, text: &str) {
        self.emit(RunEvent::Notice { text: shortened(text, 1000).into_owned() });
    }

    pub fn summarised(&mut self) {
        self.notice("the history was summarised to fit the model's context");
    }

    /// Each kind is logged once.
    pub fn unknown(&mut self, kind: &str) {
        if self.unknown_kinds.len() < MAX_UNKNOWN_KINDS && self.unknown_kinds.insert(name(kind)) {
            self.emit(RunEvent::Unknown { kind: name(kind) });
        }
    }

    /// Runs and logs one of [`Brief::offered`](super::driver::Brief::offered).
    pub async fn call(&mut self, id: &str, tool: &str, arguments: Value) -> Result<ToolResult> {
        self.log_text();
        self.acts += 1;
        let arguments = serde_json::from_value(arguments).map_err(|fault| fault.to_string());
        let call = ToolCall { id: name(id), name: name(tool), arguments };
        let mut results = self.tools.run(&[call], self.context_window).await?;
        results.pop().ok_or_else(|| Error::internal("a call has no result"))
    }

    pub async fn vet_command(&mut self, command: &str) -> Result<Verdict> {
        let checked = async {
            self.require(Tool::Bash)?;
            self.tools.check_command(command).await.map(|()| Vec::new())
        };
        verdict(checked.await)
    }

    /// `change` makes the file's new text of its old one, which is empty if there is no file.
    pub async fn vet_write(
        &mut self,
        path: &str,
        change: impl FnOnce(&str) -> String + Send,
    ) -> Result<Verdict> {
        let checked = async {
            self.require(Tool::WriteFile)?;
            let old = match self.tools.guest.read_file(path, MAX_FILE_BYTES).await {
                Err(GuestError::Failed(_)) => Vec::new(),
                read => read?,
            };
            let old = String::from_utf8_lossy(&old);
            self.tools.check_write(path, old.as_bytes(), change(&old).as_bytes()).await
        };
        verdict(checked.await)
    }

    /// Those that wait, unless no step is left for them.
    pub(super) async fn steers(&mut self) -> Vec<String> {
        if self.has_a_step_left() { self.steering.waiting().await } else { Vec::new() }
    }

    pub(super) fn has_a_step_left(&mut self) -> bool {
        self.watch.reach_step(*self.steps.borrow());
        self.watch.has_a_step_left()
    }

    /// The steers that wait, and the warning near a cap. Take them only where a step will follow.
    pub async fn notes(&mut self) -> Vec<String> {
        // Each asking reads the store, and may leave an answer waiting.
        self.acts += 1;
        let mut notes = self.steers().await;
        if self.watch.is_time_to_wrap_up() {
            self.notice(prompt::WAS_TOLD_TO_WRAP_UP);
            notes.push(prompt::WRAP_UP.to_owned());
        }
        notes
    }

    pub(super) fn steering(&self) -> Steering {
        self.steering.clone()
    }

    pub(super) fn check_pace(&self) -> Result<()> {
        if self.acts <= (*self.steps.borrow() as usize + 1) * MAX_ACTS_PER_STEP {
            return Ok(());
        }
        Err(misbehaved("told of far more than its model's replies could hold"))
    }

    /// Ends the turn.
    pub(super) fn take_answer(&mut self) -> String {
        (self.outbox, self.open_calls) = Default::default();
        std::mem::take(&mut self.last_text)
    }

    fn require(&self, tool: Tool) -> Result<(), ToolError> {
        match self.tools.grant.allows(tool) {
            true => Ok(()),
            false => Err("Refused, and nothing ran: you were not granted that.".to_owned().into()),
        }
    }

    fn log_text(&mut self) {
        if !std::mem::replace(&mut self.is_logged, true) && !self.last_text.is_empty() {
            let text = clipped(&self.last_text, MAX_RESULT_BYTES).into_owned();
            self.emit(RunEvent::Message { text });
        }
    }

    fn emit(&mut self, event: RunEvent) {
        self.acts += 1;
        self.tools.events.emit(event);
    }
}

fn verdict(checked: Result<Vec<String>, ToolError>) -> Result<Verdict> {
    match checked {
        Ok(warnings) => Ok(Verdict::Allowed(warnings)),
        Err(ToolError::Told(why)) => Ok(Verdict::Refused(why)),
        Err(ToolError::Fatal(error)) => Err(error),
    }
}

fn name(text: &str) -> String {
    inert_line(&shortened(text, MAX_NAME_CHARS)).into_owned()
}

pub(super) fn misbehaved(how: &str) -> Error {
    Error::new(Code::RuntimeFailed, format!("the program {how}"), "read its log, and run it again")
}

/// The program said that its turn failed, and why.
pub(super) fn gave_up(cause: &str) -> Error {
    let message = format!("the program gave up: {}", inert_line(&shortened(cause.trim(), 1000)));
    Error::new(Code::RuntimeFailed, message, "go on with `lockwork agent rerun --continue`")
}

/// A program also finds a text that differs in its quotes or line ends. Its new text is then judged
/// by itself.
pub(super) fn edited(file: &str, old: &str, new: &str) -> String {
    match !old.is_empty() && file.contains(old) {
        true => file.replacen(old, new, 1),
        false => format!("{file}\n{new}"),
    }
}

/// From the workspace's top, if it lies there.
pub(super) fn relative(path: &str) -> &str {
    path.strip_prefix(WORKSPACE).and_then(|it| it.strip_prefix('/')).unwrap_or(path)
}

/// A field that may be missing, as text.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
