//! What a continuing agent is told of the attempts before it, from their logs.

use std::collections::HashMap;

use lockwork_core::{Result, Run, RunEvent, StoppedReason, shortened};

use crate::Engine;

const MAX_ATTEMPTS: usize = 10;
const MAX_CHARS: usize = 40_000;
const MAX_LINE_CHARS: usize = 400;
const MAX_EVENTS: u64 = 100_000;

impl Engine {
    /// The first message of `run`: its prompt, a round's `situation`, what came before, and its
    /// instructions.
    pub(crate) async fn task_of(
        &self,
        run: &Run,
        situation: Option<String>,
        context_window: u64,
    ) -> Result<String> {
        let mut parts = vec![run.spec.prompt.clone()];
        parts.extend(situation);
        let ancestors = self.ancestors(run).await?;
        // A token is several characters, so this takes a small part of the context.
        let mut room = MAX_CHARS.min(context_window as usize / 2);
        let mut attempts = Vec::new();
        for ancestor in ancestors.iter().take(MAX_ATTEMPTS) {
            let account = self.account_of(ancestor, room * 2 / 3).await?;
            room = room.saturating_sub(account.chars().count());
            attempts.insert(0, format!("<attempt>\n{account}\n</attempt>"));
        }
        if !attempts.is_empty() {
            parts.push(
                "[Lockwork] You worked on this task before. The files are as you left them, so \
                 `git status` and `git diff` show your work so far. Go on from there. This is the \
                 record, oldest first:"
                    .to_owned(),
            );
            parts.extend(attempts);
        } else if run.spec.dirty {
            let own =
                "[Lockwork] The uncommitted edits in the files are the user's own. Build on them.";
            parts.push(own.to_owned());
        }
        // A round's are a brief that says itself whose words it holds.
        let whose = if run.spec.follows.is_some() { "" } else { "The user adds:\n" };
        parts.extend(run.spec.instructions.iter().map(|text| format!("{whose}{text}")));
        Ok(parts.join("\n\n"))
    }

    /// What was asked and how it ended, with as many of the last steps as fit.
    async fn account_of(&self, run: &Run, max_chars: usize) -> Result<String> {
        let part = |label: &str, text: &str| {
            format!("{label}: {}", shortened(text, (max_chars / 4).max(MAX_LINE_CHARS)))
        };
        let whose = if run.spec.follows.is_some() { "You were told" } else { "The user added" };
        let opening = run.spec.instructions.iter().map(|text| format!("{whose}: {text}"));
        let mut closing = Vec::new();
        if let Some(publication) = &run.spec.publishes {
            closing.push(part(
                "The user tried to publish the work, leaving out",
                &format!("{:?}", publication.exclude),
            ));
        } else if let Some(result) = run.result.as_ref().filter(|result| !result.text.is_empty()) {
            closing.push(part("You said last", &result.text));
        }
        closing.extend(run.result.as_ref().and_then(|result| result.stopped_reason).map(
            |reason| {
                let cap = if reason == StoppedReason::MaxSteps { "step" } else { "time" };
                format!("You were stopped at the {cap} cap before you had finished.")
            },
        ));
        closing.extend(run.error.iter().map(|error| part("The run ended with", &error.message)));
        let findings = run.result.iter().flat_map(|result| &result.findings);
        let findings: Vec<String> =
            findings.map(|found| format!("{} {found}", found.severity)).collect();
        closing
            .extend((!findings.is_empty()).then(|| part("The gate found", &findings.join("; "))));

        let failure =
            run.result.as_ref().and_then(|result| result.verification.as_ref()?.failure());
        closing.extend(
            failure.map(|it| part(&format!("The check `{}` failed", it.command), &it.output)),
        );

        let (steps, steers) = self.steps_of(run).await?;
        let mut room = max_chars.saturating_sub(closing.iter().map(String::len).sum());
        let fits = |step: &&String| room.checked_sub(step.len()).map(|left| room = left).is_some();
        let skipped = steps.len() - steps.iter().rev().take_while(fits).count();
        let gap = (skipped > 0).then(|| format!("[{skipped} earlier steps left out]"));
        let lines =
            opening.chain(steers).chain(gap).chain(steps.into_iter().skip(skipped)).chain(closing);
        Ok(lines.collect::<Vec<_>>().join("\n"))
    }

    /// Its steps, and apart from them its steers, which are part of the task and never left out.
    async fn steps_of(&self, run: &Run) -> Result<(Vec<String>, Vec<String>)> {
        let (mut steps, mut steers, mut calls) = (Vec::new(), Vec::new(), HashMap::new());
        let brief = |text: &str| shortened(text, MAX_LINE_CHARS).into_owned();
        for logged in self.store.events(run.id, 0, MAX_EVENTS).await? {
            match logged.event {
                RunEvent::Message { text } => steps.push(format!("You said: {}", brief(&text))),
                RunEvent::Steered { author, text, .. } => {
                    steers.push(format!("While you worked, {author} added: {text}"));
                }
                RunEvent::ToolCall { call_id, tool, subject } => {
                    calls.insert(call_id, (steps.len(), tool == "bash"));
                    steps.push(format!("You called {tool}: {}", brief(&subject)));
                }
                // A file can be read again, but a command's result may be costly to repeat.
                RunEvent::ToolResult { call_id, ok, output, .. } => {
                    if let Some((step, _)) =
                        calls.remove(&call_id).filter(|(_, is_command)| *is_command || !ok)
                    {
                        let end = &output[output
                            .ceil_char_boundary(output.len().saturating_sub(MAX_LINE_CHARS))..];
                        steps[step] += &format!("\nIt ended with: {end}");
                    }
                }
                _ => {}
            }
        }
        Ok((steps, steers))
    }
}
