//! The secrets with which forges sign what they send about a repository.

use lockwork_core::{RepoId, Result};
use secrecy::SecretString;

use crate::{Caller, Directory, Editor, SecretKey};

impl Directory {
    pub fn webhook_secret(&self, key: &SecretKey, of: RepoId) -> Result<Option<SecretString>> {
        self.secret(key, &owner(of))
    }
}

impl Caller {
    /// The one before it stops working.
    pub fn renew_webhook_secret(
        &self,
        editor: &mut Editor,
        repository: &str,
        key: &SecretKey,
    ) -> Result<SecretString> {
        let ((permit, it), secret) = (self.owned(repository)?, SecretKey::generate()?);
        let draft = editor.change(permit, "repository.webhook", it.id, &());
        draft.secrets.put(owner(it.id), key.seal(&owner(it.id), &secret)?);
        Ok(secret)
    }
}

fn owner(repository: RepoId) -> String {
    format!("{repository} webhook")
}
