//! Why a call to a forge came to nothing.

use std::fmt::{self, Display};
use std::time::Duration;

use lockwork_core::{Code, Error, inert_line, shortened};
use reqwest::StatusCode;
use serde_json::Value;
use url::Url;

#[derive(Debug)]
pub enum Failure {
    /// Another attempt may do better. The forge may have acted all the same.
    Passing(String),
    Refused(StatusCode, String),
    /// A rate limit that holds for this much longer.
    Limited(Duration),
    /// It passes a bound of Lockwork's, or is more than the forge can do.
    Unsupported(String),
    /// The GitHub App's installation is suspended or gone, or leaves this repository out.
    NotInstalled(String),
    NoDrafts,
    Archived,
    /// The account may read the repository, and no more.
    ReadOnly,
    Closed(Url),
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passing(why) | Self::Unsupported(why) => f.write_str(why),
            Self::Refused(status, why) => {
                write!(f, "the forge answered {}: {why}", status.as_u16())
            }
            Self::Limited(wait) => {
                write!(f, "the forge's rate limit holds for another {} s", wait.as_secs())
            }
            Self::NotInstalled(why) => {
                write!(f, "the GitHub App has no working installation on it: {why}")
            }
            Self::Archived => f.write_str("it is archived"),
            Self::ReadOnly => f.write_str("the token's account may not push"),
            Self::Closed(url) => write!(f, "the branch's pull request was closed: {url}"),
            Self::NoDrafts => f.write_str("the repository cannot hold drafts"),
        }
    }
}

impl Failure {
    pub fn is_gone(&self) -> bool {
        matches!(
            self,
            Self::Refused(
                StatusCode::NOT_FOUND | StatusCode::GONE | StatusCode::MOVED_PERMANENTLY,
                _
            )
        )
    }

    /// A token that is refused may be replaced, but a locked thread stays locked.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Refused(status, _) if *status != StatusCode::UNAUTHORIZED)
    }

    /// For a run that it keeps from `repository`.
    pub fn reading(&self, repository: impl Display) -> Error {
        let (code, hint) = match self {
            Self::ReadOnly => {
                let message = format!("could not push to {repository}: {self}");
                return Error::new(Code::RepoAccessDenied, message, "ask for write access there");
            }
            Self::NotInstalled(_) => (
                Code::InstallationRetired,
                "install the app on the repository, or lift the installation's suspension",
            ),
            _ => (
                Code::RepoUnreachable,
                "check the URL, and that the token is valid and may read the repository",
            ),
        };
        Error::new(code, format!("could not read {repository}: {self}"), hint)
    }

    /// The URL is left out: that of a stored log is itself a credential.
    pub(crate) fn unreached(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
        Self::Passing(format!("the forge gave no answer: {}", causes.last().unwrap_or(&error)))
    }

    pub(crate) fn of(status: StatusCode, said: String) -> Self {
        let refused = Self::Refused(status, said);
        if status.is_server_error() { Self::Passing(refused.to_string()) } else { refused }
    }
}

/// Only the API's own words: a proxy's page may quote the request.
pub(crate) fn complaint(status: StatusCode, answer: &[u8]) -> String {
    if status.is_redirection() {
        return "the repository has moved; give the remote its new URL".to_owned();
    }
    let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
    let fields = ["message", "errors", "error", "error_description"];
    let words = Vec::from_iter(fields.into_iter().flat_map(|it| words(&answer[it]))).join("; ");
    let words =
        if words.is_empty() { status.canonical_reason().unwrap_or_default() } else { &words };
    inert_line(&shortened(words, 300)).into_owned()
}

fn words(said: &Value) -> Vec<String> {
    match said {
        Value::String(text) => vec![text.clone()],
        Value::Array(all) => all.iter().flat_map(words).collect(),
        Value::Object(fields) if fields.contains_key("message") => words(&said["message"]),
        // GitLab lists what is wrong with each field.
        Value::Object(fields) => (fields.iter().filter(|(_, it)| it.is_array()))
            .map(|(field, it)| format!("{field} {}", words(it).join(", ")))
            .collect(),
        _ => Vec::new(),
    }
}

pub(crate) trait Optional<T> {
    /// `None` where the forge answers with one of these statuses.
    fn unless(self, statuses: &[u16]) -> Result<Option<T>, Failure>;
}

impl<T> Optional<T> for Result<T, Failure> {
    fn unless(self, statuses: &[u16]) -> Result<Option<T>, Failure> {
        match self {
            Err(Failure::Refused(status, _)) if statuses.contains(&status.as_u16()) => Ok(None),
            other => other.map(Some),
        }
    }
}
