//! What reaches a run's agent from outside its sandbox.

use lockwork_agent::{Extras, Mcp};
use lockwork_core::Result;

use super::Execution;

impl Execution<'_> {
    /// Once for a run, as its runtime starts.
    pub(super) async fn extras(&self) -> Result<Extras> {
        let steering = self.engine.steering(self.run.id, self.log.events.clone());
        Ok(Extras { steering, mcp: Mcp::default() })
    }
}
