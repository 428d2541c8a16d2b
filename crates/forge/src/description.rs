//! What a pull request says.

use lockwork_core::{Finding, Run, RunResult, StoppedReason, Usd, Verification, cleaned};

use crate::text::{line, quoted};

pub const TEMPLATE_FOLDERS: [&str; 4] = [".github", ".gitea", "", "docs"];
/// In any letter case.
pub const TEMPLATE_NAME: &str = "pull_request_template.md";

// Even with a joiner in every second place, all together stay under GitHub's 65,536 characters.
const MAX_TEMPLATE_CHARS: usize = 10_000;
pub(crate) const MAX_ANSWER_CHARS: usize = 8000;
const MAX_TASK_CHARS: usize = 4000;
const MAX_LISTED: usize = 20;
pub(crate) const MAX_LINE_CHARS: usize = 200;

const SUMMARY_WORDS: [&str; 5] = ["summary", "description", "what", "changes", "overview"];
const TEST_WORDS: [&str; 2] = ["test", "verif"];

/// Known secrets are masked in all of it already.
pub struct Description<'a> {
    pub run: &'a Run,
    /// To the run's page.
    pub link: Option<&'a str>,
    pub task: &'a str,
    pub cost: Usd,
    pub result: &'a RunResult,
    /// The base branch's.
    pub template: Option<&'a str>,
}

impl Description<'_> {
    pub fn title(&self, subject: &str) -> String {
        let mark = if self.result.stopped_reason.is_some() { "Unfinished: " } else { "" };
        format!("{mark}{}", line(subject, MAX_LINE_CHARS))
    }

    pub fn body(&self) -> String {
        let Self { run, link, task, cost, result, template } = self;
        let template = template.map(cleaned).filter(|it| it.chars().count() <= MAX_TEMPLATE_CHARS);
        let mut form = template.unwrap_or_default();
        let answer = fill(&mut form, &SUMMARY_WORDS, quoted(&result.text, MAX_ANSWER_CHARS));
        let checks = fill(&mut form, &TEST_WORDS, verified(result.verification.as_ref()));
        let parts = [
            unfinished(result),
            // Before any text that could leave a comment or a code block open.
            run.spec.issue.map(|number| format!("Closes #{number}.")),
            answer,
            Some(form),
            Some(format!("## Task\n\n{}", quoted(task, MAX_TASK_CHARS))),
            checks.map(|checks| format!("## Verification\n\n{checks}")),
            Some(format!("## Gate\n\n{}", gate(&result.findings))),
            Some(signature(run, *link, *cost)),
        ];
        Vec::from_iter(parts.into_iter().flatten().filter(|it| !it.is_empty())).join("\n\n")
    }
}

pub(crate) fn unfinished(result: &RunResult) -> Option<String> {
    let cap = match result.stopped_reason? {
        StoppedReason::MaxSteps => "step",
        StoppedReason::WallClock => "time",
    };
    Some(format!("**Unfinished:** the agent reached its {cap} cap."))
}

pub(crate) fn signature(run: &Run, link: Option<&str>, cost: Usd) -> String {
    let [agent, model] =
        [&run.spec.agent, &run.spec.model.to_string()].map(|it| line(it, MAX_LINE_CHARS));
    let name = format!("Lockwork run `{}`", run.id.short());
    let name = link.map_or_else(|| name.clone(), |link| format!("[{name}](<{link}>)"));
    format!("---\n\n{name} · {agent} on {model} · {cost}")
}

/// Puts `text` beneath the first heading that has one of `words`, or else gives it back.
fn fill(form: &mut String, words: &[&str], text: String) -> Option<String> {
    let is_meant = |line: &str| {
        let line = line.to_lowercase();
        let mut own = line.split(|it: char| !it.is_alphabetic());
        line.starts_with('#') && own.any(|own| words.iter().any(|word| own.starts_with(word)))
    };
    let (mut lines, mut is_hidden) = (Vec::from_iter(form.lines()), false);
    let at = lines.iter().position(|line| {
        let was_hidden = is_hidden;
        is_hidden =
            line.rfind("<!--").max(is_hidden.then_some(0)) > line.rfind("-->").map(|at| at + 1);
        !was_hidden && !is_hidden && is_meant(line)
    });
    let Some(at) = at else { return Some(text) };
    lines.splice(at + 1..at + 1, ["", &text, ""]);
    *form = lines.join("\n");
    None
}

pub(crate) fn verified(verification: Option<&Verification>) -> String {
    let Some(verification) = verification else {
        return "Nothing was run on this change: the repository sets no `verify`.".to_owned();
    };
    list(verification.commands.iter().map(|it| {
        let outcome = if it.passed() { "Passed" } else { "**Failed**" };
        format!("{outcome}: `` {} ``", line(&it.command, MAX_LINE_CHARS))
    }))
}

pub(crate) fn gate(findings: &[Finding]) -> String {
    if findings.is_empty() {
        return "Passed, with no finding.".to_owned();
    }
    let items =
        findings.iter().map(|Finding { severity, file, line: number, description, .. }| {
            let number = number.map(|it| format!(":{it}")).unwrap_or_default();
            let [file, description] = [file, description].map(|it| line(it, MAX_LINE_CHARS));
            let place = if file.is_empty() { file } else { format!(" `` {file}{number} ``") };
            format!("**{severity}**{place}: {description}")
        });
    format!("Passed, with these to look at:\n\n{}", list(items))
}

fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    let rest = items.len().checked_sub(MAX_LISTED).filter(|&it| it > 0);
    let items = items.take(MAX_LISTED).chain(rest.map(|it| format!("and {it} more")));
    Vec::from_iter(items.map(|it| format!("- {it}"))).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_goes_beneath_the_first_heading_that_is_meant_for_it_and_shows() {
        let mut form =
            "<!--\n# Summary\n-->\n# Latest\n## What it does\n<!-- say -->\n- [ ] Tests".to_owned();

        assert_eq!(fill(&mut form, &SUMMARY_WORDS, "A".into()), None);
        assert_eq!(fill(&mut form, &TEST_WORDS, "B".into()), Some("B".into()));

        assert!(
            form.ends_with("# Latest\n## What it does\n\nA\n\n<!-- say -->\n- [ ] Tests"),
            "{form}"
        );
    }
}
