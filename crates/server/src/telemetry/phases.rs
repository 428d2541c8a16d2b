//! Where a run's time went, read from its log.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use lockwork_core::{Code, LoggedEvent, RunEvent, Severity, Usage, shortened};
use opentelemetry::KeyValue;

/// The model chose the name.
const MAX_TOOL_CHARS: usize = 64;

pub struct Phase {
    pub name: &'static str,
    pub time: Range<Timestamp>,
    pub passed: bool,
    pub attributes: Vec<KeyValue>,
}

pub struct Phases {
    /// When the last thing ended, and so when the next began.
    mark: Timestamp,
    tools: HashMap<String, String>,
    gate_began: Option<Timestamp>,
}

impl Phases {
    pub fn after_queue(launched_at: Timestamp, started_at: Timestamp) -> (Self, Phase) {
        let phases = Self { mark: started_at, tools: HashMap::new(), gate_began: None };
        (phases, phase("queue", launched_at..started_at, true))
    }

    /// It takes a run's events in order.
    pub fn ended_by(&mut self, &LoggedEvent { at, ref event, .. }: &LoggedEvent) -> Option<Phase> {
        let since_mark = self.mark..at;
        let lasting = |millis| at.checked_sub(Duration::from_millis(millis)).unwrap_or(at)..at;
        let ended = match event {
            RunEvent::WorkspaceReady { .. } => Some(phase("fetch", since_mark, true)),
            RunEvent::SetUpEnded { passed, millis, .. } => {
                Some(phase("set-up", lasting(*millis), *passed))
            }
            RunEvent::Usage { account, usage, estimated } => {
                let mut attributes = attributes_of(usage);
                attributes.push(KeyValue::new("lockwork.account", <&str>::from(account)));
                Some(Phase { attributes, ..phase("model call", since_mark, !estimated) })
            }
            RunEvent::ToolCall { call_id, tool, .. } => {
                self.tools.insert(call_id.clone(), shortened(tool, MAX_TOOL_CHARS).into_owned());
                None
            }
            RunEvent::ToolResult { call_id, ok, millis, .. } => {
                let name =
                    self.tools.remove(call_id).map(|it| KeyValue::new("gen_ai.tool.name", it));
                Some(Phase {
                    attributes: Vec::from_iter(name),
                    ..phase("tool", lasting(*millis), *ok)
                })
            }
            RunEvent::Verified { passed, millis, .. } => {
                Some(phase("verification", lasting(*millis), *passed))
            }
            RunEvent::PushPolicy { .. } => {
                self.gate_began = Some(self.mark);
                None
            }
            RunEvent::Review { findings } => {
                self.gate(at, findings.iter().all(|it| it.severity != Severity::Critical))
            }
            RunEvent::Pushed { .. } => Some(phase("push", since_mark, true)),
            RunEvent::Proposed { .. } => Some(phase("pull request", since_mark, true)),
            RunEvent::Ended { error: Some(error), .. } if error.code == Code::PushFailed => {
                Some(phase("push", since_mark, false))
            }
            RunEvent::Ended { .. } => self.gate(at, false),
            RunEvent::SettingUp { .. }
            | RunEvent::SetUpCached { .. }
            | RunEvent::Runtime { .. }
            | RunEvent::Step { .. }
            | RunEvent::Captured { .. }
            | RunEvent::Verifying { .. }
            | RunEvent::CodeScan { .. } => None,
            // These come in the middle of something else.
            RunEvent::Message { .. }
            | RunEvent::Unknown { .. }
            | RunEvent::Steered { .. }
            | RunEvent::McpBound { .. }
            | RunEvent::McpRefused { .. }
            | RunEvent::Retry { .. }
            | RunEvent::Notice { .. }
            | RunEvent::Denied { .. } => return None,
        };
        self.mark = at;
        ended
    }

    fn gate(&mut self, ended_at: Timestamp, passed: bool) -> Option<Phase> {
        self.gate_began.take().map(|began| phase("gate", began..ended_at, passed))
    }
}

fn phase(name: &'static str, time: Range<Timestamp>, passed: bool) -> Phase {
    Phase { name, time, passed, attributes: Vec::new() }
}

pub fn attributes_of(usage: &Usage) -> Vec<KeyValue> {
    let count = |tokens| i64::try_from(tokens).unwrap_or(i64::MAX);
    vec![
        KeyValue::new("gen_ai.usage.input_tokens", count(usage.input_tokens)),
        KeyValue::new("gen_ai.usage.output_tokens", count(usage.output_tokens)),
        KeyValue::new("lockwork.cost_usd", f64::from(usage.cost_usd)),
    ]
}
