//! Backups. PostgreSQL has its own tools for them.

use std::path::Path;

use lockwork_core::Result;

use crate::Store;
use crate::db::Value;

impl Store {
    /// Writes SQLite's file, as it is at one moment, into the empty file at the absolute `path`.
    /// No writer waits for it, and deleted rows are left behind.
    pub async fn copy_into(&self, path: &Path) -> Result<()> {
        let path = path.as_os_str().as_encoded_bytes().to_vec();
        let sql = "VACUUM INTO CAST(?1 AS TEXT)";
        self.db.read(move |db| db.execute(sql, &[Value::Bytes(&path)])).await
    }
}
