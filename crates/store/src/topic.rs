//! Where on a forge something is.

use lockwork_core::RepoId;
use serde::{Deserialize, Serialize};

/// A repository on a forge. Two registrations of one URL are two, since their owners differ.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Watched {
    pub repo_id: Option<RepoId>,
    /// Its web address.
    pub place: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Topic {
    pub repository: Watched,
    pub kind: TopicKind,
    pub number: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TopicKind {
    Pull,
    Issue,
}

impl Watched {
    pub(crate) fn key(&self) -> String {
        format!("{} {}", self.repo_id.map(String::from).unwrap_or_default(), self.place)
    }
}

impl Topic {
    pub(crate) fn key(&self) -> String {
        format!("{} {} {}", self.repository.key(), self.kind, self.number)
    }
}
