//! Cleaning up, which every run does once it has ended.

use std::fs;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use lockwork_core::{Code, Context, Result};
use tokio::sync::Mutex;

use crate::{Engine, Means, blocking};

/// No snapshot takes this long, so older scratch is that of a killed launch.
const SCRATCH_AGE: Duration = Duration::from_secs(24 * 3600);

/// When this process last began to tidy. It is locked while that lasts.
pub(crate) type Tidied = Mutex<Option<Instant>>;

impl Engine {
    /// It looks at every checkout, so runs that end together share one round.
    pub(crate) async fn tidy(&self, means: &Means) -> Result<()> {
        let asked = Instant::now();
        let mut began = self.tidied.lock().await;
        if *began > Some(asked) {
            return Ok(());
        }
        *began = Some(Instant::now());
        let (pool, scratch) = (self.pool(), self.home.scratch());
        let (max_bytes, max_age) = (means.cache_bytes, means.keep_changes_for);
        let caches = blocking(move || {
            for entry in fs::read_dir(scratch).into_iter().flatten().flatten() {
                let age =
                    entry.metadata().and_then(|found| found.modified()).map(|time| time.elapsed());
                if matches!(age, Ok(Ok(age)) if age > SCRATCH_AGE) {
                    fs::remove_dir_all(entry.path()).ok();
                }
            }
            pool.tidy(max_bytes, max_age).context(Code::WorkspaceFailed, "trim the caches")
        });
        let cutoff = Timestamp::now().checked_sub(max_age).unwrap_or(Timestamp::MIN);
        let (caches, changes) = tokio::join!(caches, self.store.expire(cutoff));
        caches.and(changes)
    }
}
