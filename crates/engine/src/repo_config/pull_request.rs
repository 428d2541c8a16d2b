//! The section `pull_request`.

use serde::{Deserialize, Deserializer, de};

use super::List;

const MOST_ROUNDS: usize = 20;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PullRequestConfig {
    #[serde(deserialize_with = "names")]
    pub labels: Vec<String>,
    #[serde(deserialize_with = "names")]
    pub reviewers: Vec<String>,
    pub sign_off: bool,
    /// Whether a failed check starts a round.
    pub repair: bool,
    #[serde(deserialize_with = "rounds")]
    pub max_rounds: usize,
}

impl Default for PullRequestConfig {
    fn default() -> Self {
        let (labels, reviewers) = Default::default();
        Self { labels, reviewers, sign_off: false, repair: false, max_rounds: 5 }
    }
}

fn names<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    Ok(Option::<List<String>>::deserialize(from)?.map(|it| it.0).unwrap_or_default())
}

fn rounds<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    let too_many = || de::Error::custom(format!("max_rounds may be at most {MOST_ROUNDS}"));
    Some(usize::deserialize(from)?).filter(|it| *it <= MOST_ROUNDS).ok_or_else(too_many)
}
