//! What model calls hold while they are in flight, and what they cost in the end.

use jiff::Timestamp;
use lockwork_core::{
    Account, Ask, Budget, Charge, Code, Error, Fit, Grant, ModelName, MonthlyCap, ReservationId,
    Result, RunEvent, RunId, Spend, Usage, Usd,
};

use crate::db::{Connection, Durability, Lock, Row, Value};
use crate::{Owner, Store, events, months};

/// What a call draws on.
#[derive(Clone, Debug)]
pub struct Purse {
    pub account: Account,
    pub model: ModelName,
    pub budget: Budget,
    pub caps: Vec<MonthlyCap>,
}

impl Store {
    /// Holds the worst case of a call, if all of the purse's limits have room for it. A monthly cap
    /// that has none is an error.
    pub async fn reserve(&self, owner: &Owner, purse: Purse, ask: &Ask) -> Result<Fit<Grant>> {
        let (Purse { account, model, budget, caps }, ask) = (purse, *ask);
        self.write_as(owner, Durability::Lazy, move |db, run| {
            let held = open_reservations(db, run)?
                .iter()
                .filter(|open| open.account == account)
                .fold(Spend::default(), |held, open| held + open.worst_case.into());
            let output_tokens = match budget.fit(used(db, run, account)?.into(), held, &ask) {
                Fit::Fits(tokens) => tokens,
                Fit::Wait => return Ok(Fit::Wait),
                Fit::Exceeded => return Ok(Fit::Exceeded),
            };
            let Some(output_tokens) =
                under_caps(db, &caps, Ask { wanted_output_tokens: output_tokens, ..ask })?
            else {
                return Ok(Fit::Wait);
            };
            let (reservation, model) = (ReservationId::random(), model.to_string());
            db.execute(
                "INSERT INTO reservations (run_id, id, account, model, state,
                    input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost)
                 VALUES (?1, ?2, ?3, ?4, 'open', ?5, ?6, ?7, ?8, ?9)",
                &with_usage(
                    [run.into(), reservation.into(), account.into(), model.as_bytes().into()],
                    ask.worst_case(output_tokens),
                ),
            )?;
            Ok(Fit::Fits(Grant { reservation, output_tokens }))
        })
        .await
    }

    /// Replaces a reservation with what its call used, and gives its account's spend afterwards.
    /// Only the first charge for a reservation counts.
    pub async fn settle(
        &self,
        owner: &Owner,
        reservation: ReservationId,
        charge: Charge,
    ) -> Result<Spend> {
        self.write_as(owner, Durability::Lazy, move |db, run| {
            let (account, state) = db
                .first(
                    "SELECT account, state FROM reservations WHERE run_id = ?1 AND id = ?2",
                    &[run.into(), reservation.into()],
                    |row| Ok((row.parsed()?, row.parsed()?)),
                )?
                .ok_or_else(|| {
                    Error::internal(format!("run {run} never reserved {reservation}"))
                })?;
            let total = match state {
                State::Open => close(db, run, reservation, account, charge)?,
                State::Reported | State::Estimated => used(db, run, account)?,
            };
            Ok(total.into())
        })
        .await
    }
}

/// The output limit under which `ask` passes no cap. `None` if only calls in flight stand in the way.
fn under_caps(db: &mut dyn Connection, caps: &[MonthlyCap], ask: Ask) -> Result<Option<u64>> {
    let mut limit = Some(ask.wanted_output_tokens);
    if !caps.is_empty() {
        db.lock(Lock::Months)?;
    }
    for cap in caps {
        let costing = |cost| Spend { cost, ..Spend::default() };
        // In this order, a call that is settled meanwhile counts twice rather than not at all.
        let (held, spent) = (months::held(db, cap.payer)?, months::spent(db, cap.payer)?);
        let budget =
            Budget { input_tokens: u64::MAX, output_tokens: u64::MAX, cost: Some(cap.limit_usd) };
        match budget.fit(costing(spent), costing(held), &ask) {
            Fit::Fits(tokens) => limit = limit.min(Some(tokens)),
            Fit::Wait => limit = None,
            Fit::Exceeded => {
                let message = format!("another model call could pass {cap}");
                return Err(Error::new(Code::BudgetExceeded, message, MonthlyCap::ADVICE));
            }
        }
    }
    Ok(limit)
}

#[derive(Clone, Copy, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum State {
    Open,
    Reported,
    Estimated,
}

struct OpenReservation {
    id: ReservationId,
    account: Account,
    worst_case: Usage,
}

/// Charges the worst case of each call that nobody is left to settle, and logs it as an estimate.
pub(crate) fn charge_open(db: &mut dyn Connection, run: RunId) -> Result<()> {
    for OpenReservation { id, account, worst_case: usage } in open_reservations(db, run)? {
        close(db, run, id, account, Charge { usage, estimated: true })?;
        let event = RunEvent::Usage { account, usage, estimated: true };
        events::append(db, run, &[(Timestamp::now(), event)])?;
    }
    Ok(())
}

fn open_reservations(db: &mut dyn Connection, run: RunId) -> Result<Vec<OpenReservation>> {
    db.all(
        "SELECT id, account, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost
         FROM reservations WHERE run_id = ?1 AND state = 'open'",
        &[run.into()],
        |row| {
            Ok(OpenReservation { id: row.parsed()?, account: row.parsed()?, worst_case: usage(row)? })
        },
    )
}

/// Gives the account's new total.
fn close(
    db: &mut dyn Connection,
    run: RunId,
    reservation: ReservationId,
    account: Account,
    charge: Charge,
) -> Result<Usage> {
    let state: &str = if charge.estimated { State::Estimated } else { State::Reported }.into();
    let model = db.first(
        "UPDATE reservations SET state = ?3, input_tokens = ?4, output_tokens = ?5,
            cache_read_tokens = ?6, cache_write_tokens = ?7, cost = ?8
         WHERE run_id = ?1 AND id = ?2 RETURNING model",
        &with_usage([run.into(), reservation.into(), Value::Text(state.into())], charge.usage),
        |row| row.string(),
    )?;
    months::add(db, run, &model.unwrap_or_default(), charge.usage)?;
    // Added here, where it saturates: in SQL an overflow is an error or a float.
    let total = used(db, run, account)? + charge.usage;
    db.execute(
        "INSERT INTO accounts (run_id, account,
            input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
         ON CONFLICT (run_id, account) DO UPDATE SET input_tokens = ?3, output_tokens = ?4,
            cache_read_tokens = ?5, cache_write_tokens = ?6, cost = ?7",
        &with_usage([run.into(), account.into()], total),
    )?;
    Ok(total)
}

fn used(db: &mut dyn Connection, run: RunId, account: Account) -> Result<Usage> {
    let total = db.first(
        "SELECT input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost
         FROM accounts WHERE run_id = ?1 AND account = ?2",
        &[run.into(), account.into()],
        usage,
    )?;
    Ok(total.unwrap_or_default())
}

/// Reads the five columns of usage.
pub(crate) fn usage(row: &mut Row) -> Result<Usage> {
    Ok(Usage {
        input_tokens: row.count()?,
        output_tokens: row.count()?,
        cache_read_tokens: row.count()?,
        cache_write_tokens: row.count()?,
        cost_usd: Usd::from_nanos(row.count()?),
    })
}

/// `first`, then the five columns of usage.
pub(crate) fn with_usage<const N: usize>(first: [Value<'_>; N], usage: Usage) -> Vec<Value<'_>> {
    let Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost_usd } =
        usage;
    let counts =
        [input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost_usd.nanos()];
    first.into_iter().chain(counts.map(Value::from)).collect()
}
