//! The thin layer under the queries: all that differs between the two databases is in here.
//!
//! Queries are blocking code, and a whole transaction crosses to a blocking thread at once. A
//! crossing for each statement would cost more than SQLite does.

mod lane;
mod pool;
mod postgres;
mod query;
mod sqlite;
mod value;

use lockwork_core::{Result, RunId};

pub(crate) use pool::Pool;
pub(crate) use query::{Query, Search};
pub(crate) use value::{Row, Value};

/// What a write keeps to itself. SQLite has only one lock, which covers them all.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Lock {
    Schema,
    Directory,
    Queue,
    Audit,
    Outbox,
    /// Pull requests and errands.
    Forge,
    /// Every monthly cap.
    Months,
    Run(RunId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Durability {
    /// Survives the death of this process, but perhaps not that of the database's machine.
    Lazy,
    /// On disk before the write returns, along with every write before it.
    Synced,
}

pub(crate) trait Connection: Send {
    fn begin(&mut self, lock: Lock, durability: Durability) -> Result<()>;

    /// Takes a further lock, within a write.
    fn lock(&mut self, lock: Lock) -> Result<()>;

    fn commit(&mut self) -> Result<()>;

    fn rollback(&mut self) -> Result<()>;

    /// Runs statements that change the schema.
    fn define(&mut self, script: &str) -> Result<()>;

    /// Runs one statement, with parameters written `?1`, `?2`…, and visits its rows as they come.
    fn each(
        &mut self,
        sql: &str,
        params: &[Value],
        visit: &mut dyn FnMut(&mut Row) -> Result<()>,
    ) -> Result<()>;

    /// False if it has been cut off, or is stuck in a transaction.
    fn is_reusable(&self) -> bool;
}

impl dyn Connection + '_ {
    pub fn execute(&mut self, sql: &'static str, params: &[Value]) -> Result<()> {
        self.each(sql, params, &mut |_| Ok(()))
    }

    pub fn all<T>(
        &mut self,
        sql: &'static str,
        params: &[Value],
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.each(sql, params, &mut |row| read(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    pub fn first<T>(
        &mut self,
        sql: &'static str,
        params: &[Value],
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params, read)?.into_iter().next())
    }
}
