//! Where a forge has a say in who reaches a repository. It can only take access away.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lockwork_core::RepoId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Caller, Directory, Repository, SettingsScope};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum GateMode {
    Off,
    /// A launch that it would refuse is only logged.
    Advisory,
    Enforce,
}

impl Caller {
    pub fn gate_at(&self, repository: &Repository) -> GateMode {
        match self.is_gated() && !repository.is_a_path() {
            true => self.directory.settings_at(SettingsScope::Team(repository.team_id)).access_gate,
            false => GateMode::Off,
        }
    }

    /// Those that the caller may see only if their forge lets them read.
    pub fn behind_the_gate(&self) -> Vec<&Repository> {
        // Every request asks, and most platforms have no gate.
        if !self.is_gated() || !self.directory.may_enforce() {
            return Vec::new();
        }
        let mut modes = BTreeMap::new();
        let is_behind = |it: &&Repository| {
            *modes.entry(it.team_id).or_insert_with(|| self.gate_at(it)) == GateMode::Enforce
        };
        self.reachable_by_teams().filter(|it| !it.is_a_path()).filter(is_behind).collect()
    }

    pub fn kept_from(self, hidden: BTreeSet<RepoId>) -> Self {
        Self { hidden: Arc::new(hidden), ..self }
    }

    /// A service principal has no account on a forge, so whoever fills its list is asked about.
    fn is_gated(&self) -> bool {
        self.person().is_ok() && !self.is_admin()
    }
}

impl Directory {
    fn may_enforce(&self) -> bool {
        self.settings
            .values()
            .any(|set| set.get("repoAccess.mode").is_some_and(|it| it == "enforce"))
    }
}
