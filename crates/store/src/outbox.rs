//! Callbacks on their way out, and what became of them.
//!
//! Taking an attempt moves its row to the time of the next one. So no other process takes it too,
//! and one that dies in the middle has simply failed.

use jiff::{SignedDuration, Timestamp};
use lockwork_core::{AuditEntry, Code, DeliveryId, EndpointId, Error, Page, Paging, Result, RunId};
use serde::Serialize;
use utoipa::ToSchema;

use crate::db::{Connection, Durability, Lock, Query, Row, Value};
use crate::{SealedUrl, Store, audit};

/// Far longer than an attempt may take.
const FIRST_WAIT: SignedDuration = SignedDuration::from_mins(1);
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(6);
const PATIENCE: SignedDuration = SignedDuration::from_hours(24);
const HISTORY: SignedDuration = SignedDuration::from_hours(30 * 24);

const SELECT: &str = "SELECT id, endpoint_id, run_id, event, url, status, attempts, created_at,
    last_attempt_at, next_attempt_at, last_status_code, last_error FROM deliveries";

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DeliveryStatus {
    Pending,
    Delivered,
    Dead,
}

/// One callback, through all its attempts.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    pub id: DeliveryId,
    pub endpoint_id: EndpointId,
    pub run_id: RunId,
    pub event: String,
    /// Without its query. `null` if the launch named the endpoint.
    pub url: Option<String>,
    pub status: DeliveryStatus,
    pub attempts: u64,
    pub created_at: Timestamp,
    pub last_attempt_at: Option<Timestamp>,
    pub next_attempt_at: Option<Timestamp>,
    pub last_status_code: Option<u64>,
    pub last_error: Option<String>,
}

/// The right to send a delivery once.
#[derive(Debug)]
pub struct Attempt {
    pub id: DeliveryId,
    pub endpoint: EndpointId,
    pub run: RunId,
    pub url: Option<SealedUrl>,
    pub body: Vec<u8>,
    /// From 1.
    pub number: u64,
    is_last: bool,
}

#[derive(Debug)]
pub enum Outcome {
    /// With this status.
    Answered(u16),
    Failed(String),
    /// It is not to be tried again, for this reason.
    Withheld(String),
}

impl Store {
    /// Resolves when this process has made a delivery due. It only saves a poll.
    pub async fn outbox_grew(&self) {
        self.outbox_grew.notified().await;
    }

    /// A message that no launch asked for. A second with the same id is dropped.
    pub async fn add_note(
        &self,
        message: (DeliveryId, &'static str),
        run: RunId,
        endpoint: EndpointId,
        body: String,
    ) -> Result<()> {
        let write = move |db: &mut dyn Connection| {
            add(db, message, run, (endpoint, None), &body, Timestamp::now())
        };
        let added = self.db.write(Lock::Outbox, Durability::Lazy, write).await;
        added.inspect(|()| self.outbox_grew.notify_one())
    }

    pub async fn endpoints_due(&self, now: Timestamp) -> Result<Vec<EndpointId>> {
        let sql = "SELECT DISTINCT endpoint_id FROM deliveries WHERE next_attempt_at <= ?1";
        self.db.read(move |db| db.all(sql, &[now.into()], |row| row.parsed())).await
    }

    /// Up to `most` of those that are due, the longest waiting first.
    pub async fn take_attempts(
        &self,
        endpoint: EndpointId,
        most: u64,
        now: Timestamp,
    ) -> Result<Vec<Attempt>> {
        let write = move |db: &mut dyn Connection| {
            let due = db.all(
                "SELECT id, run_id, url, body, attempts, tries, give_up_at FROM deliveries
                 WHERE endpoint_id = ?1 AND next_attempt_at <= ?2
                 ORDER BY next_attempt_at LIMIT ?3",
                &[endpoint.into(), now.into(), most.into()],
                |row| {
                    let (id, run, url) = (row.parsed()?, row.parsed()?, row.json()?);
                    let (body, number) = (row.bytes()?.to_vec(), row.count()? + 1);
                    let next = now + wait_after(row.count()?);
                    let end = row.nullable(Row::time)?.unwrap_or(now + PATIENCE);
                    let is_last = next > end;
                    Ok((Attempt { id, endpoint, run, url, body, number, is_last }, next, end))
                },
            )?;
            for (attempt, next, end) in &due {
                db.execute(
                    "UPDATE deliveries SET attempts = attempts + 1, tries = tries + 1,
                        last_attempt_at = ?2, next_attempt_at = ?3, give_up_at = ?4,
                        last_status_code = 0, last_error = 'null'
                     WHERE id = ?1",
                    &[attempt.id.into(), now.into(), (*next).into(), (*end).into()],
                )?;
            }
            Ok(due.into_iter().map(|(attempt, ..)| attempt).collect())
        };
        self.db.write(Lock::Outbox, Durability::Lazy, write).await
    }

    /// A failure is ignored if a later attempt has been taken meanwhile.
    pub async fn end_attempt(&self, attempt: Attempt, outcome: Outcome) -> Result<()> {
        let failed = if attempt.is_last { DeliveryStatus::Dead } else { DeliveryStatus::Pending };
        let (status, code, error) = match outcome {
            Outcome::Answered(code @ 200..300) => (DeliveryStatus::Delivered, Some(code), None),
            Outcome::Answered(code) => (failed, Some(code), Some(format!("it answered {code}"))),
            Outcome::Failed(why) => (failed, None, Some(why)),
            Outcome::Withheld(why) => (DeliveryStatus::Dead, None, Some(why)),
        };
        let write = move |db: &mut dyn Connection| {
            db.execute(
                "UPDATE deliveries SET status = ?3, last_status_code = ?4, last_error = ?5,
                    next_attempt_at = CASE WHEN ?3 = 'pending' THEN next_attempt_at END
                 WHERE id = ?1 AND status <> 'delivered' AND (attempts = ?2 OR ?3 = 'delivered')",
                &[
                    attempt.id.into(),
                    attempt.number.into(),
                    Value::Text(status.to_string().into()),
                    code.map_or(0, u64::from).into(),
                    Value::json(&error)?,
                ],
            )
        };
        self.db.write(Lock::Outbox, Durability::Lazy, write).await
    }

    /// Newest first.
    pub async fn deliveries(&self, endpoint: EndpointId, paging: Paging) -> Result<Page<Delivery>> {
        let read = move |db: &mut dyn Connection| {
            let of_endpoint = |select| Query::new(select).with(" WHERE endpoint_id = ", endpoint);
            let newest = of_endpoint(SELECT).then(" ORDER BY created_at DESC, id DESC");
            Ok(Page {
                items: newest.paged(paging).all(db, read_delivery)?,
                total: of_endpoint("SELECT COUNT(*) FROM deliveries").count(db)?,
            })
        };
        self.db.read(read).await
    }

    /// Starts a dead delivery's schedule anew. `None` if the endpoint has no such delivery.
    pub async fn redeliver(
        &self,
        endpoint: EndpointId,
        id: DeliveryId,
        entry: AuditEntry,
    ) -> Result<Option<Delivery>> {
        let write = move |db: &mut dyn Connection| {
            let query = Query::new(SELECT).with(" WHERE id = ", id);
            let found = query.with(" AND endpoint_id = ", endpoint).all(db, read_delivery)?.pop();
            let Some(found) = found else { return Ok(None) };
            if found.status != DeliveryStatus::Dead {
                let message = format!("the delivery is {}", found.status);
                return Err(Error::new(
                    Code::RunConflict,
                    message,
                    "only a dead one can be resent",
                ));
            }
            db.execute(
                "UPDATE deliveries
                 SET status = 'pending', tries = 0, give_up_at = NULL, next_attempt_at = ?2
                 WHERE id = ?1",
                &[id.into(), entry.at.into()],
            )?;
            audit::add(db, None, &entry)?;
            let (status, next_attempt_at) = (DeliveryStatus::Pending, Some(entry.at));
            Ok(Some(Delivery { status, next_attempt_at, ..found }))
        };
        let delivery = self.db.write(Lock::Outbox, Durability::Lazy, write).await;
        delivery.inspect(|_| self.outbox_grew.notify_one())
    }

    /// Removes those that are over, and more than 30 days old.
    pub async fn prune_deliveries(&self, now: Timestamp) -> Result<()> {
        let sql = "DELETE FROM deliveries WHERE created_at < ?1 AND status <> 'pending'";
        let write = move |db: &mut dyn Connection| db.execute(sql, &[(now - HISTORY).into()]);
        self.db.write(Lock::Outbox, Durability::Lazy, write).await
    }
}

pub(crate) fn add(
    db: &mut dyn Connection,
    (id, event): (DeliveryId, &'static str),
    run: RunId,
    (endpoint, url): (EndpointId, Option<&SealedUrl>),
    body: &str,
    now: Timestamp,
) -> Result<()> {
    db.execute(
        "INSERT INTO deliveries (id, endpoint_id, run_id, event, url, body, status, attempts, tries,
            created_at, next_attempt_at, last_status_code, last_error)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, 'pending', 0, 0, ?7, ?7, 0, 'null')
         ON CONFLICT (id) DO NOTHING",
        &[
            id.into(),
            endpoint.into(),
            run.into(),
            Value::Text(event.into()),
            Value::json(&url)?,
            body.as_bytes().into(),
            now.into(),
        ],
    )
}

fn wait_after(earlier_tries: u64) -> SignedDuration {
    (0..earlier_tries).fold(FIRST_WAIT, |wait, _| (wait * 2).min(LONGEST_WAIT))
}

fn read_delivery(row: &mut Row) -> Result<Delivery> {
    Ok(Delivery {
        id: row.parsed()?,
        endpoint_id: row.parsed()?,
        run_id: row.parsed()?,
        event: row.parsed()?,
        url: row.json::<Option<SealedUrl>>()?.map(|url| url.without_query),
        status: row.parsed()?,
        attempts: row.count()?,
        created_at: row.time()?,
        last_attempt_at: row.nullable(Row::time)?,
        next_attempt_at: row.nullable(Row::time)?,
        last_status_code: Some(row.count()?).filter(|&code| code != 0),
        last_error: row.json()?,
    })
}
