//! A copy of all that a home cannot make again.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use lockwork_core::{Code, Context, Result};

use crate::{Engine, Home};

impl Engine {
    /// Makes the empty `folder` a home with this one's store. Like [`operator`](Self::operator), it
    /// is only for someone who can open the home.
    pub async fn back_up_store(&self, folder: &Path) -> Result<()> {
        let path = Home::new(folder.to_owned(), None).database();
        let store = path.with_file_name("");
        let create = || {
            DirBuilder::new().mode(0o700).create(&store)?;
            File::options().write(true).create_new(true).mode(0o600).open(&path)
        };
        let file = create().context(Code::StoreUnavailable, "write the backup")?;
        self.store.copy_into(&path).await?;
        let synced = file.sync_all().and_then(|()| File::open(&store)?.sync_all());
        synced.context(Code::StoreUnavailable, "write the backup")
    }

    /// With it, whoever reads the backup in `folder` can read the stored secrets.
    pub async fn back_up_secret_key(&self, folder: &Path) -> Result<()> {
        // A wrong key would be found out only at the restore.
        self.secret_key().await?;
        self.home.copy_secret_key(&Home::new(folder.to_owned(), None))
    }
}
