//! Stops a run that must not go on, whatever it is doing.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use lockwork_core::Result;

use super::Execution;

const INTERVAL: Duration = Duration::from_secs(2);

impl Execution<'_> {
    /// It cancels rather than returns, so that the run keeps its change.
    pub(super) async fn watch(&self) -> Infallible {
        let began = Instant::now();
        while !self.cancel.is_cancelled() {
            tokio::time::sleep(INTERVAL).await;
            if let Err(error) = self.may_go_on(began.elapsed()).await
                && !self.cancel.is_cancelled()
            {
                self.halted_by.set(error).ok();
                self.cancel.cancel();
            }
        }
        std::future::pending().await
    }

    async fn may_go_on(&self, age: Duration) -> Result<()> {
        // A store that fails for a moment is no reason to stop.
        let Ok(directory) = self.engine.directory().await else { return Ok(()) };
        let terms = directory.terms(&self.run.spec.tenancy);
        terms.check_enabled().and_then(|()| terms.check_age(&self.run.spec.limits, age))
    }
}
