//! What Lockwork says beneath a pull request or an issue. No line of it can be read as a command.

use std::fmt::{self, Display};

use lockwork_core::{Code, Error, FollowUpKind, GateOutcome, Run, RunId, RunResult, listed};

use crate::Check;
use crate::description::{MAX_ANSWER_CHARS, MAX_LINE_CHARS, gate, signature, unfinished, verified};
use crate::text::{line, quoted};

const MARK: &str = "<!-- lockwork ";
const MAX_CAUSE_CHARS: usize = 1000;
const SHORT_SHA_CHARS: usize = 12;

/// How a run ended.
pub struct Answer<'a> {
    pub run: &'a Run,
    pub link: Option<&'a str>,
}

/// Why none starts.
pub enum Notice<'a> {
    UnknownCommand,
    RoundLimit(usize),
    RepairLimit,
    BaseFails(&'a [&'a Check]),
    Refused(&'a Error),
}

pub fn marked(id: RunId, text: &str) -> String {
    format!("{MARK}{id} -->\n{text}")
}

/// Only at the start: a person's reply may quote it.
pub fn is_own(text: &str) -> bool {
    text.trim_start().starts_with(MARK)
}

pub fn is_answer_to(id: RunId, text: &str) -> bool {
    text.trim_start().starts_with(marked(id, "").trim_end())
}

impl Display for Answer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { run, link }, blank) = (self, RunResult::default());
        let (result, kind) =
            (run.result.as_ref().unwrap_or(&blank), run.spec.follows.as_ref().map(|it| it.kind));
        let pushed =
            result.head_sha.as_deref().map(|sha| sha.get(..SHORT_SHA_CHARS).unwrap_or(sha));
        let headline = match (&run.error, kind, pushed, &result.pr_url) {
            (Some(error), ..) => {
                let left = match (pushed, result.files_changed.is_empty()) {
                    (Some(sha), _) => format!("It pushed {sha}."),
                    (None, true) => "Nothing was pushed.".to_owned(),
                    (None, false) => "Nothing was pushed, and its change is kept.".to_owned(),
                };
                format!("**The run did not succeed:** {}\n\n{left}", cause(error))
            }
            (None, None, _, Some(url)) => format!("Opened {url} as a draft."),
            (None, Some(FollowUpKind::Update), Some(sha), _) => {
                format!("Merged the base, in {sha}.")
            }
            (None, Some(FollowUpKind::Update), None, _) => {
                "It has the newest base already.".to_owned()
            }
            (None, Some(FollowUpKind::Repair), Some(sha), _) => {
                format!("Pushed {sha}, for the checks that failed.")
            }
            (None, _, Some(sha), _) => format!("Pushed {sha}."),
            (None, _, None, _) => "Nothing was changed.".to_owned(),
        };
        // A new pull request says all this itself, and refused work is not for the public.
        let tells_more = run.error.is_none() && (kind.is_some() || result.pr_url.is_none());
        let more = [
            unfinished(result),
            Some(quoted(&result.text, MAX_ANSWER_CHARS)),
            result.verification.as_ref().map(|it| verified(Some(it))),
            (result.gate == GateOutcome::Passed && !result.findings.is_empty())
                .then(|| format!("**Gate:** {}", gate(&result.findings))),
        ];
        let more = more.into_iter().flatten().filter(|it| tells_more && !it.is_empty());
        let parts =
            [headline].into_iter().chain(more).chain([signature(run, *link, run.usage.cost_usd)]);
        f.write_str(&Vec::from_iter(parts).join("\n\n"))
    }
}

impl Display for Notice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownCommand => f.write_str(
                "On a pull request Lockwork knows `/lockwork fix`, with what to change, and \
                 `/lockwork update`, which merges the newer base.",
            ),
            Self::RoundLimit(most) => write!(
                f,
                "No round starts: this pull request has reached its round limit of {most}. Go on by \
                 hand, or raise `pull_request.max_rounds` in `.lockwork.yml` on the base branch."
            ),
            Self::RepairLimit => f.write_str(
                "Checks still fail after two repairs, so this needs a person. For another try, \
                 comment `/lockwork fix` with what you make of it.",
            ),
            Self::BaseFails(checks) => {
                let names =
                    checks.iter().map(|it| format!("`` {} ``", line(&it.name, MAX_LINE_CHARS)));
                write!(f, "No repair starts, since the base fails the same: {}.", listed(names, 10))
            }
            Self::Refused(error) => write!(f, "**No run could start:** {}", cause(error)),
        }
    }
}

/// Anyone may read it, so the message is shown only where it is about the repository. The others
/// can name the server's paths, budgets and people.
fn cause(error: &Error) -> String {
    use Code::*;
    match error.code {
        AgentRunDiffTooLarge | AgentRunPushPolicy | AgentRunsDisabled | BranchMoved
        | DraftPrUnsupported | MergeUnresolved | PullRequestClosed | RunCanceled
        | VerificationFailed => {
            format!("`{}`, {}", error.code, line(&error.message, MAX_CAUSE_CHARS))
        }
        InvalidConfig if error.message.starts_with(".lockwork.yml") => {
            format!("`{}`, in {}", error.code, line(&error.message, MAX_CAUSE_CHARS))
        }
        code => format!("`{code}`"),
    }
}
