//! The one way to change the directory.

use std::sync::Arc;

use lockwork_core::{Actor, AuditEntry, Record, Result};
use serde::Serialize;

use crate::access::Permit;
use crate::{Caller, Directory};

/// One caller's changes to a copy of the directory, each with its line in the audit log.
pub struct Editor {
    before: Arc<Directory>,
    draft: Directory,
    entries: Vec<AuditEntry>,
    actor: Actor,
}

impl Editor {
    /// `caller` must have the directory as it is now, and nobody else may change it meanwhile.
    pub fn new(caller: &Caller) -> Self {
        Self {
            before: caller.directory.clone(),
            draft: Directory::clone(&caller.directory),
            entries: Vec::new(),
            actor: caller.actor(),
        }
    }

    /// What is to be stored, all or nothing.
    pub fn finish(mut self) -> Result<(Vec<Record>, Vec<AuditEntry>)> {
        self.draft.drop_what_lapsed(&self.before);
        Ok((self.draft.take_changes()?, self.entries))
    }

    /// `detail` must hold no secret.
    pub(crate) fn change(
        &mut self,
        _: Permit,
        action: &str,
        target: impl ToString,
        detail: &impl Serialize,
    ) -> &mut Directory {
        self.entries.push(AuditEntry::now(self.actor, action, target, detail));
        &mut self.draft
    }
}
