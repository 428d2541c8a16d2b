//! What a launch asked to be told, and how the run's end puts that in the outbox.

use jiff::Timestamp;
use lockwork_core::{DeliveryId, EndpointId, Result, RunId};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::db::{Connection, Row, Value};
use crate::{lookup, outbox};

const COMPLETED: &str = "run.completed";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Callback {
    pub endpoint: EndpointId,
    /// Without one, the endpoint's own.
    pub url: Option<SealedUrl>,
    pub context: serde_json::Value,
    pub dashboard_url: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SealedUrl {
    pub without_query: String,
    pub sealed: String,
}

pub(crate) fn register(db: &mut dyn Connection, run: RunId, callback: &Callback) -> Result<()> {
    let sql = "INSERT INTO callbacks (run_id, callback) VALUES (?1, ?2)";
    db.execute(sql, &[run.into(), Value::json(callback)?])
}

/// For the write that ends the run. Returns whether there is anything to send.
pub(crate) fn run_ended(db: &mut dyn Connection, id: RunId, now: Timestamp) -> Result<bool> {
    let sql = "DELETE FROM callbacks WHERE run_id = ?1 RETURNING callback";
    let Some(callback) = db.first(sql, &[id.into()], |row| row.json::<Callback>())? else {
        return Ok(false);
    };
    let sql = "SELECT admitted_at FROM runs WHERE id = ?1";
    let started_at = db.first(sql, &[id.into()], |row| row.nullable(Row::time))?.flatten();
    let (run, delivery) = (lookup::without_diff(db, id)?, DeliveryId::random());
    // Nothing that a prompt or an agent said: the receiver may have no right to read the run.
    let mut body = json!({
        "id": delivery,
        "type": COMPLETED,
        "createdAt": run.ended_at,
        "context": callback.context,
        "launchedBy": run.spec.tenancy.launched_by,
        "run": {
            "workRequestId": run.work_request_id,
            "workflowRunId": id,
            "temporalWorkflowId": null,
            "status": run.status,
            "startedAt": started_at,
            "endedAt": run.ended_at,
            "costUsd": run.usage.cost_usd,
            "dashboardUrl": callback.dashboard_url,
        },
    });
    if let Some(url) = run.result.and_then(|result| result.pr_url) {
        body["run"]["pullRequestUrl"] = url.into();
    }
    let to = (callback.endpoint, callback.url.as_ref());
    outbox::add(db, (delivery, COMPLETED), id, to, &body.to_string(), now).map(|()| true)
}
