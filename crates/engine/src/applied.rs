//! Which runs were applied to one working tree. A run's own `appliedAt` may be anyone's.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use lockwork_core::RunId;
use sha2::{Digest, Sha256};

use crate::Home;

/// A folder with an empty file for each.
pub(crate) struct Applied(PathBuf);

impl Applied {
    pub fn to(tree: &Path, home: &Home) -> Self {
        let name = hex::encode(Sha256::digest(tree.as_os_str().as_bytes()));
        Self(home.path().join("applied").join(name))
    }

    pub fn holds(&self, run: RunId) -> bool {
        self.0.join(run.to_string()).exists()
    }

    /// Without a record, a later attempt at worst meets a conflict, so a failure is let pass.
    pub fn record(&self, runs: &[RunId]) {
        let note = |run: &RunId| fs::write(self.0.join(run.to_string()), "");
        fs::create_dir_all(&self.0).and_then(|()| runs.iter().try_for_each(note)).ok();
    }
}
