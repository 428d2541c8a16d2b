//! How a run ended.

use jiff::Timestamp;
use lockwork_core::{
    GateOutcome, Result, Run, RunResult, StoppedReason, Verified, inert, inert_line,
};

use super::progress::{finding_lines, labelled, queued};
use super::style::{self, DIM, WARN, paint};
use super::{error_text, figures, print_diff, print_lines, tell};

const MAX_FILES: usize = 100;

pub fn answer_and_diff(run: &Run) -> Result<()> {
    let Some(result) = &run.result else { return Ok(()) };
    if !result.text.is_empty() {
        tell("");
        print_lines(paragraph(&result.text))?;
    }
    if !result.diff.is_empty() {
        if result.text.is_empty() {
            tell("")
        } else {
            print_lines([String::new()])?
        }
        print_diff(&result.diff)?;
    }
    if result.diff_truncated {
        tell(paint(WARN, "The diff is cut here, at 100,000 characters."));
    }
    Ok(())
}

pub fn ending(run: &Run) {
    tell(format_args!("\n{}", ending_lines(run).join("\n")));
}

pub fn details(run: &Run) -> Result<()> {
    let spec = &run.spec;
    let facts = [
        ("run", run.id.to_string()),
        ("request", run.work_request_id.to_string()),
        ("started", format!("{:.0}", run.created_at)),
        ("repo", spec.repo_name.as_ref().unwrap_or(&spec.repo).clone()),
        ("agent", format!("{} on {}", spec.agent, spec.model)),
    ];
    let mut lines =
        Vec::from_iter(facts.iter().map(|(label, text)| labelled(label, &inert_line(text))));
    let mut add = |label: &str, texts: Vec<String>| {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        lines.extend(labels.zip(texts).map(|(label, text)| labelled(label, &text)));
    };
    add("prompt", paragraph(&spec.prompt).collect());
    add("added", spec.instructions.iter().flat_map(|text| paragraph(text)).collect());
    add("follows", Vec::from_iter(spec.parent().map(|parent| format!("run {}", parent.short()))));
    if let Some(result) = &run.result {
        let base = spec.base_branch.as_deref().map(|branch| format!("{} at ", inert_line(branch)));
        add(
            "base",
            Vec::from_iter(
                result
                    .base_sha
                    .iter()
                    .map(|sha| base.clone().unwrap_or_default() + &inert_line(sha)),
            ),
        );
        for failure in result.setup.iter().flat_map(|setup| &setup.failures) {
            add("set-up", command_lines(failure));
        }
        add("answer", paragraph(&result.text).collect());
        add("change", file_lines(result));
        for check in result.verification.iter().flat_map(|verified| &verified.commands) {
            add("verify", command_lines(check));
        }
        add(
            "denied",
            result.denied_hosts.iter().map(|host| inert_line(host).into_owned()).collect(),
        );
        add("branch", result.branch.iter().map(|name| inert_line(name).into_owned()).collect());
        add("draft", result.pr_url.iter().map(|url| inert_line(url).into_owned()).collect());
        if result.gate != GateOutcome::NotApplicable {
            add("gate", vec![result.gate.to_string()]);
        }
        lines.extend(finding_lines(&result.findings));
    }
    lines.push(String::new());
    print_lines(lines.into_iter().chain(ending_lines(run)))
}

pub fn detached(runs_ahead: usize, notes: Vec<String>) {
    for note in notes {
        tell(labelled("note", &inert_line(&note)));
    }
    if runs_ahead > 0 {
        tell(queued(runs_ahead));
    }
}

/// A few words on what came of a run.
pub(super) fn outcome(run: &Run) -> String {
    let Some(result) = &run.result else { return String::new() };
    let unfinished = if result.stopped_reason.is_some() { ", unfinished" } else { "" };
    let change = match (result.files_changed.len(), &result.branch) {
        (0, _) => "no change".to_owned(),
        (_, Some(_)) => "delivered".to_owned(),
        _ if run.applied_at.is_some() => "applied".to_owned(),
        _ if run.expired_at.is_some() => "expired".to_owned(),
        _ if result.gate == GateOutcome::Refused => "refused, kept".to_owned(),
        (files, None) => format!("{} kept", figures::counted(files, "file")),
    };
    let failing = result.verification.as_ref().is_some_and(|verified| !verified.passed);
    change + unfinished + if failing { ", failing" } else { "" }
}

fn ending_lines(run: &Run) -> Vec<String> {
    let took = run.ended_at.unwrap_or_else(Timestamp::now).duration_since(run.created_at);
    let status = paint(style::of_status(run.status).bold(), &run.status.to_string());
    let mut parts = vec![status, outcome(run), figures::duration(took), figures::spend(run.usage)];
    parts.retain(|part| !part.is_empty());
    let cap = run.result.as_ref().and_then(|result| result.stopped_reason).map(|reason| {
        let (cap, flag) = match reason {
            StoppedReason::MaxSteps => ("step", "--max-steps"),
            StoppedReason::WallClock => ("time", "--timeout"),
        };
        let bound =
            if run.spec.tenancy.repo_id.is_some() { ", up to the platform's ceiling" } else { "" };
        paint(WARN, &format!("The agent was stopped at its {cap} cap; {flag} raises it{bound}."))
    });
    [parts.join(" · ")].into_iter().chain(cap).chain(run.error.as_ref().map(error_text)).collect()
}

fn command_lines(ran: &Verified) -> Vec<String> {
    let verdict = if ran.passed() { "passed" } else { "failed" };
    let output = paragraph(&ran.output).filter(|_| !ran.passed());
    [format!("{}: {verdict}", inert_line(&ran.command))].into_iter().chain(output).collect()
}

fn file_lines(result: &RunResult) -> Vec<String> {
    let files = result.files_changed.iter().take(MAX_FILES).map(|file| {
        let counts = paint(DIM, &format!("+{} -{}", file.lines_added, file.lines_removed));
        format!("{:8} {} {counts}", file.operation, inert_line(&file.path))
    });
    let more = result.files_changed.len().saturating_sub(MAX_FILES);
    files.chain((more > 0).then(|| format!("and {more} more"))).collect()
}

fn paragraph(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(|line| inert(line).into_owned())
}
