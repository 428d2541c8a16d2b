//! What to type next.

use std::path::Path;

use lockwork_core::{
    Actor, Code, Deliver, GateOutcome, Run, RunResult, RunSpec, inert_line, path_flag, shell_quoted,
};

use super::style::{BOLD, DIM, paint};
use super::tell;

/// Beyond this a command is too long to be worth pasting.
const MAX_PATHS: usize = 20;

pub fn suggest(run: &Run) {
    for (purpose, command) in commands(run) {
        tell(format_args!("{} {}", paint(DIM, &format!("To {purpose}:")), paint(BOLD, &command)));
    }
}

/// In a word, what a run that needs the user needs.
pub(super) fn need(run: &Run) -> &'static str {
    match run.result.as_ref().filter(|_| run.needs_user) {
        None => "",
        Some(result) if result.gate == GateOutcome::Refused => "review",
        Some(result) if can_continue(run, result) => "continue",
        Some(result) if run.error.is_some() || result.files_changed.is_empty() => "look",
        Some(_) => "apply",
    }
}

fn commands(run: &Run) -> Vec<(&'static str, String)> {
    let id = run.id.short();
    // A service principal may not read a log, publish or re-run.
    let is_a_persons = matches!(run.spec.tenancy.launched_by, Actor::User(_));
    let Some(result) = &run.result else {
        return vec![match is_a_persons {
            true => ("follow it", format!("lockwork runs tail {id}")),
            false => ("wait for it", format!("lockwork runs wait {id}")),
        }];
    };
    if run.expired_at.is_some() {
        return Vec::new();
    }
    let mut commands = match &result.branch {
        Some(_) if run.spec.deliver == Deliver::DraftPr => match &result.pr_url {
            Some(url) => vec![("review it", inert_line(url).into_owned())],
            None if has_code(run, Code::DraftPrUnsupported) => Vec::new(),
            None => vec![("try again", format!("lockwork runs publish {id} --deliver draft_pr"))],
        },
        // A merge would stumble on the user's own edits, or keep what a later attempt undid.
        Some(_)
            if run.spec.repo.starts_with('/')
                && (run.spec.dirty || run.spec.continues.is_some()) =>
        {
            vec![("apply it", format!("lockwork runs apply {id}"))]
        }
        Some(_) if run.spec.repo.starts_with('/') && !is_the_users_folder(&run.spec) => {
            vec![("apply it", format!("lockwork runs apply {id}"))]
        }
        Some(branch) => vec![take_branch(&run.spec.repo, branch)],
        None if result.files_changed.is_empty() || run.applied_at.is_some() => Vec::new(),
        None if run.spec.follows.is_none()
            && (result.gate == GateOutcome::NotApplicable
                || has_code(run, Code::AgentRunBaseMismatch)) =>
        {
            vec![("apply it", format!("lockwork runs apply {id}"))]
        }
        None => [vec![("read it", format!("lockwork runs diff {id}"))], publishing(run, result)]
            .concat(),
    };
    if !is_a_persons {
        commands.retain(|(_, command)| !command.starts_with("lockwork runs publish"));
    }
    if is_a_persons && can_continue(run, result) {
        let request = run.work_request_id.short();
        commands.push(("continue", format!("lockwork agent rerun {request} --continue --wait")));
    }
    if is_a_persons && !result.denied_hosts.is_empty() {
        let hosts = result
            .denied_hosts
            .iter()
            .take(MAX_PATHS)
            .map(|host| format!(" {}", path_flag("allow-host", host)));
        let command =
            format!("lockwork agent rerun {id} --continue --wait{}", String::from_iter(hosts));
        commands.push(("allow the denied hosts, if you trust them", command));
    }
    for name in &result.side_work {
        let side = shell_quoted(name);
        commands
            .push(("read what was left aside", format!("lockwork runs diff {id} --side {side}")));
    }
    commands
}

fn can_continue(run: &Run, result: &RunResult) -> bool {
    let was_cut_short = run.error.as_ref().is_some_and(|error| {
        use Code::*;
        matches!(
            error.code,
            AgentRunsDisabled
                | OrgBudgetExceeded
                | TeamBudgetExceeded
                | UserBudgetExceeded
                | RunTimedOut
                | BudgetExceeded
                | DiskFull
                | MergeUnresolved
                | ModelQuotaExceeded
                | ModelUnavailable
                | RunCanceled
                | RunOwnerLost
                | VerificationFailed
        )
    });
    // Under the same cap, a run that could not afford its first call would fail the same way.
    let is_hopeless = run.usage.input_tokens == 0 && has_code(run, Code::BudgetExceeded);
    result.base_sha.is_some()
        && !is_hopeless
        && (result.stopped_reason.is_some() || (was_cut_short && result.branch.is_none()))
}

fn has_code(run: &Run, code: Code) -> bool {
    run.error.as_ref().is_some_and(|error| error.code == code)
}

/// A registered path is the server's, unless the user stands in it.
fn is_the_users_folder(spec: &RunSpec) -> bool {
    match spec.tenancy.repo_id {
        Some(_) => std::env::current_dir().is_ok_and(|here| here.starts_with(&spec.repo)),
        None => Path::new(&spec.repo).exists(),
    }
}

fn take_branch(repo: &str, branch: &str) -> (&'static str, String) {
    let branch = shell_quoted(branch);
    match std::env::current_dir() {
        _ if !repo.starts_with('/') => {
            ("fetch it", format!("git fetch {} {branch}", shell_quoted(repo)))
        }
        Ok(here) if here.starts_with(Path::new(repo)) => {
            ("merge it", format!("git merge {branch}"))
        }
        _ => ("merge it", format!("git -C {} merge {branch}", shell_quoted(repo))),
    }
}

/// For a change that was to be delivered, and was not.
fn publishing(run: &Run, result: &RunResult) -> Vec<(&'static str, String)> {
    let refused = &result.refused_paths;
    let command = |admitting: bool| {
        let admitted = run.spec.publishes.iter().flat_map(|publication| &publication.admit);
        let admitted = admitted.filter(|name| refused.iter().all(|it| it.path != **name));
        let flags = refused
            .iter()
            .map(|it| (if it.admissible && admitting { "admit" } else { "exclude" }, &it.path));
        let flags = flags.chain(admitted.map(|name| ("admit", name)));
        let flags = flags.map(|(flag, path)| format!(" {}", path_flag(flag, path)));
        format!(
            "lockwork runs publish {} --deliver {}{}",
            run.id.short(),
            run.spec.deliver,
            String::from_iter(flags)
        )
    };
    let may_pass_as_it_is = run.error.as_ref().is_some_and(|error| {
        matches!(
            error.code,
            Code::SecurityGateUnavailable | Code::PushFailed | Code::RepoUnreachable
        )
    });
    let is_short = (1..=MAX_PATHS).contains(&refused.len());
    let offers = [
        ("try again", may_pass_as_it_is, false),
        ("publish the rest", is_short && refused.len() < result.files_changed.len(), false),
        ("let it through", is_short && refused.iter().any(|it| it.admissible), true),
    ];
    offers
        .into_iter()
        .filter(|(_, applies, _)| *applies)
        .map(|(purpose, _, admitting)| (purpose, command(admitting)))
        .collect()
}
