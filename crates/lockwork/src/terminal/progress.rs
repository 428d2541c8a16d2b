//! Shows a run's log: a line for each thing that happened and, on a terminal, a live status line.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::{Stream, TryStreamExt};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::{SignedDuration, Timestamp};
use lockwork_core::{Finding, LoggedEvent, Result, Run, RunEvent, Usage, inert_line, shortened};

use super::style::{self, BAD, BOLD, DIM, GOOD, MARK, WARN, paint};
use super::{figures, print_lines, tell};

const MAX_LINE_CHARS: usize = 160;
const MAX_OUTPUT_LINES: usize = 20;
const MAX_FINDINGS: usize = 20;

pub struct Progress {
    /// Hidden unless standard error is a terminal.
    status: ProgressBar,
    lines: Lines,
    doing: String,
    step: u32,
    usage: Usage,
    /// The calls in flight, by id.
    calls: HashMap<String, String>,
    /// Those shown, as host and reason.
    denials: HashSet<(String, String)>,
}

/// Where the lines go.
#[derive(Clone, Copy)]
enum Lines {
    ToStandardError,
    ToStandardOutput,
    Nowhere,
}

impl Progress {
    /// For a command whose data is the run's result.
    pub fn beside(run: &Run) -> Self {
        Self::new(run, Lines::ToStandardError)
    }

    /// For a command whose data is the log.
    pub fn as_data(run: &Run) -> Self {
        Self::new(run, Lines::ToStandardOutput)
    }

    /// Only the status line.
    pub fn quiet(run: &Run) -> Self {
        Self::new(run, Lines::Nowhere)
    }

    fn new(run: &Run, lines: Lines) -> Self {
        let template = ProgressStyle::with_template("{spinner:>8.cyan} {elapsed:.dim} {wide_msg}");
        let age = Timestamp::now().duration_since(run.created_at).unsigned_abs();
        let status = ProgressBar::new_spinner().with_elapsed(age);
        status.set_style(template.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        if !status.is_hidden() {
            status.enable_steady_tick(Duration::from_millis(100));
        }
        let doing = "waiting to start".to_owned();
        status.set_message(doing.clone());
        let progress = Self {
            status,
            lines,
            doing,
            step: 0,
            usage: Usage::default(),
            calls: HashMap::new(),
            denials: HashSet::new(),
        };
        progress.write(vec![labelled("run", &paint(BOLD, &run.id.short()))]);
        progress
    }

    pub fn waiting_for(self, runs_ahead: usize) -> Self {
        if runs_ahead > 0 {
            self.write(vec![queued(runs_ahead)]);
        } else {
            self.status.set_message("preparing the workspace");
        }
        self
    }

    pub fn noting(self, notes: &[String]) -> Self {
        self.write(notes.iter().map(|note| labelled("note", &inert_line(note))).collect());
        self
    }

    /// Returns when the run has ended.
    pub async fn follow(
        mut self,
        mut log: impl Stream<Item = Result<LoggedEvent>> + Unpin,
    ) -> Result<()> {
        while let Some(logged) = log.try_next().await? {
            self.show(logged.event);
        }
        Ok(())
    }

    fn write(&self, lines: Vec<String>) {
        match self.lines {
            _ if lines.is_empty() => {}
            Lines::ToStandardError => self.status.suspend(|| tell(lines.join("\n"))),
            Lines::ToStandardOutput => self.status.suspend(|| drop(print_lines(lines))),
            Lines::Nowhere => {}
        }
    }

    fn show(&mut self, event: RunEvent) {
        let lines = self.lines_for(event);
        self.write(lines);
        let spend = figures::spend(self.usage);
        self.status.set_message(format!("· step {} · {spend} · {}", self.step, self.doing));
    }

    fn lines_for(&mut self, event: RunEvent) -> Vec<String> {
        let line = |label: &str, text: &str| vec![labelled(label, text)];
        match event {
            RunEvent::WorkspaceReady { base_branch, base_sha } => {
                self.doing = "preparing the workspace".to_owned();
                let branch = base_branch.as_deref().unwrap_or("HEAD");
                line("base", &one_line(&format!("{branch} at {base_sha:.10}")))
            }
            RunEvent::SettingUp { command } => {
                self.doing = one_line(&format!("set-up {command}"));
                Vec::new()
            }
            RunEvent::SetUpEnded { command, passed, millis, output } => {
                let shown =
                    output.lines().skip(output.lines().count().saturating_sub(MAX_OUTPUT_LINES));
                let shown = shown.map(|text| labelled("", &paint(DIM, &one_line(text))));
                line("set-up", &ending(&command, passed, millis)).into_iter().chain(shown).collect()
            }
            RunEvent::SetUpCached { commands } => line(
                "set-up",
                &format!("{}: {}", one_line(&commands.join("; ")), paint(GOOD, "cached")),
            ),
            RunEvent::Runtime { runtime, version, model } => {
                let program = version.map(|version| format!(", in {runtime} {version}"));
                line("model", &one_line(&format!("{model}{}", program.unwrap_or_default())))
            }
            RunEvent::Unknown { .. } => Vec::new(),
            RunEvent::Steered { author, text, .. } => {
                line("steer", &one_line(&format!("{author}: {text}")))
            }
            RunEvent::McpBound { connection, tools } => {
                let tools = figures::counted(tools.len(), "tool");
                line("mcp", &one_line(&format!("{connection}: {tools}")))
            }
            RunEvent::McpRefused { connection, reason } => line(
                "mcp",
                &paint(WARN, &one_line(&format!("going on without {connection}: {reason}"))),
            ),
            RunEvent::Step { number } => {
                (self.step, self.doing) = (number, "thinking".to_owned());
                Vec::new()
            }
            RunEvent::Message { text } => line("", &paint(DIM, &one_line(&text))),
            RunEvent::ToolCall { call_id, tool, subject } => {
                self.doing = one_line(&format!("{tool} {subject}"));
                self.calls.insert(call_id, self.doing.clone());
                Vec::new()
            }
            RunEvent::ToolResult { call_id, ok, output, millis } => {
                let mut text = self.calls.remove(&call_id).unwrap_or_default();
                if millis >= 1000 {
                    let took = SignedDuration::from_millis(millis as i64);
                    text += &paint(DIM, &format!(" ({})", figures::duration(took)));
                }
                let mut lines = line(&format!("step {}", self.step), &text);
                if !ok {
                    let last: Vec<&str> = output.lines().rev().take(2).collect();
                    let last = Vec::from_iter(last.into_iter().rev()).join(" ");
                    lines.push(labelled("", &paint(WARN, &one_line(&last))));
                }
                lines
            }
            RunEvent::Usage { usage, .. } => {
                self.usage = self.usage + usage;
                Vec::new()
            }
            RunEvent::Retry { reason, wait_millis } => {
                let wait = figures::duration(SignedDuration::from_millis(wait_millis as i64));
                line("retry", &paint(WARN, &format!("in {wait}: {}", one_line(&reason))))
            }
            RunEvent::Notice { text } => line("note", &one_line(&text)),
            RunEvent::Captured { files: 0, .. } => line("change", "none"),
            RunEvent::Captured { files, lines_added, lines_removed } => {
                self.doing = "checking the change".to_owned();
                let added = paint(GOOD, &format!("+{lines_added}"));
                let removed = paint(BAD, &format!("-{lines_removed}"));
                line("change", &format!("{}, {added} {removed}", figures::counted(files, "file")))
            }
            // Programs retry.
            RunEvent::Denied { host, reason }
                if !self.denials.insert((host.clone(), reason.clone())) =>
            {
                Vec::new()
            }
            RunEvent::Denied { host, reason } => {
                line("denied", &paint(WARN, &one_line(&format!("{host}: {reason}"))))
            }
            RunEvent::Verifying { command } => {
                self.doing = one_line(&format!("verify {command}"));
                Vec::new()
            }
            RunEvent::Verified { command, passed, millis } => {
                line("verify", &ending(&command, passed, millis))
            }
            RunEvent::PushPolicy { violations } => {
                check("push policy and secret scan", &violations)
            }
            RunEvent::CodeScan { findings } => {
                self.doing = "security review".to_owned();
                check("code scan", &findings)
            }
            RunEvent::Review { findings } => {
                self.doing = "finishing".to_owned();
                check("security review", &findings)
            }
            RunEvent::Pushed { branch, sha } => {
                line("branch", &one_line(&format!("{branch} at {sha:.10}")))
            }
            RunEvent::Proposed { url } => line("draft", &one_line(&url)),
            RunEvent::Ended { .. } => Vec::new(),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.status.finish_and_clear();
    }
}

pub(super) fn labelled(label: &str, text: &str) -> String {
    format!("{} {text}", paint(MARK, &format!("{label:>8}")))
}

pub(super) fn queued(runs_ahead: usize) -> String {
    let ends = if runs_ahead == 1 { "ends" } else { "end" };
    labelled(
        "queued",
        &format!("it starts when {} {ends}", figures::counted(runs_ahead, "other run")),
    )
}

pub(super) fn finding_lines(findings: &[Finding]) -> Vec<String> {
    let mut lines = Vec::from_iter(findings.iter().take(MAX_FINDINGS).map(|finding| {
        let severity = paint(style::of_severity(finding.severity), &finding.severity.to_string());
        labelled("", &format!("{severity} {}", inert_line(&finding.to_string())))
    }));
    if findings.len() > MAX_FINDINGS {
        lines.push(labelled(
            "",
            &format!("and {} more; --json has all", findings.len() - MAX_FINDINGS),
        ));
    }
    lines
}

fn ending(command: &str, passed: bool, millis: u64) -> String {
    let took = figures::duration(SignedDuration::from_millis(millis as i64));
    let verdict = if passed { paint(GOOD, "passed") } else { paint(BAD, "failed") };
    format!("{}: {verdict} in {took}", one_line(command))
}

fn check(name: &str, findings: &[Finding]) -> Vec<String> {
    let verdict = match findings.len() {
        0 => paint(GOOD, "clean"),
        count => figures::counted(count, "finding"),
    };
    [vec![labelled("gate", &format!("{name}: {verdict}"))], finding_lines(findings)].concat()
}

fn one_line(text: &str) -> String {
    let words: Vec<&str> = text.split_whitespace().take(MAX_LINE_CHARS).collect();
    inert_line(&shortened(&words.join(" "), MAX_LINE_CHARS)).into_owned()
}
