//! A sandbox around a checkout.

use std::time::Duration;

use lockwork_core::Result;
use lockwork_sandbox::{Sandbox, Spec};
use lockwork_workspace::{Checkout, SideWork};

/// It also delays a cancel, and the agent could make it hang.
const SIDE_WORK_TIME: Duration = Duration::from_secs(10);

/// With nothing added to it.
pub(crate) fn spec(checkout: &Checkout) -> Result<Spec> {
    Ok(Spec {
        workspace: checkout.tree(),
        home: checkout.home(),
        tmp: checkout.tmp(),
        objects: checkout.mirror().object_folder(),
        programs: Vec::new(),
        limits: Default::default(),
        env: Default::default(),
        image: None,
        held: Some(checkout.share_lock()?),
    })
}

/// Stops the sandbox, after asking it for stashes and other branches: only git can read those, and
/// git never runs on a checkout outside one. `None` if it gave no answer.
pub(crate) async fn stop(sandbox: Sandbox, checkout: &Checkout) -> Option<Vec<SideWork>> {
    let base = checkout.base().to_string();
    let offered = tokio::time::timeout(SIDE_WORK_TIME, sandbox.guest().side_work(&base)).await;
    sandbox.stop().await;
    Some(
        offered
            .ok()?
            .ok()?
            .into_iter()
            .map(|work| SideWork { name: work.name, patch: work.patch })
            .collect(),
    )
}
