//! Connections, opened when first needed, and the one way to write.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use lockwork_core::Result;

use super::lane::Lane;
use super::postgres::Postgres;
use super::sqlite::Sqlite;
use super::{Connection, Durability, Lock};
use crate::Database;

const MAX_READERS: usize = 6;
const MAX_POSTGRES_WRITERS: usize = 6;
/// Each connection has caches of its own, which a quiet server should not hold on to.
const SPARE_LIFE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Pool {
    connections: Arc<Connections>,
    readers: Arc<Lane>,
    /// Apart, so that writers waiting for a lock never keep readers out.
    writers: Arc<Lane>,
}

impl Pool {
    pub fn new(database: Database) -> Self {
        let writers = match database {
            // This process's writers queue here in order, instead of polling SQLite's lock.
            Database::Sqlite(_) => 1,
            Database::Postgres(_) => MAX_POSTGRES_WRITERS,
        };
        Self {
            connections: Arc::new(Connections { database, idle: Mutex::default() }),
            readers: Lane::new(MAX_READERS),
            writers: Lane::new(writers),
        }
    }

    /// Each statement of `work` sees the latest commit.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let connections = self.connections.clone();
        self.readers.run(move || connections.lend(work)).await
    }

    /// Runs `work` in a transaction that holds `lock` from its start, so that what it reads stays
    /// true. Once begun it runs to its end, even if this future is dropped.
    pub async fn write<T: Send + 'static>(
        &self,
        lock: Lock,
        durability: Durability,
        work: impl FnOnce(&mut dyn Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let transact = move |db: &mut dyn Connection| {
            let outcome = db.begin(lock, durability).and_then(|()| {
                let value = work(db)?;
                db.commit().map(|()| value)
            });
            if outcome.is_err() {
                // The first failure is the one to tell. A connection that cannot roll back is not
                // used again.
                let _ = db.rollback();
            }
            outcome
        };
        let connections = self.connections.clone();
        self.writers.run(move || connections.lend(transact)).await
    }
}

struct Connections {
    database: Database,
    /// Each with the time since when.
    idle: Mutex<Vec<(Box<dyn Connection>, Instant)>>,
}

impl Connections {
    fn lend<T>(&self, work: impl FnOnce(&mut dyn Connection) -> Result<T>) -> Result<T> {
        let mut connection = self.take()?;
        let outcome = work(&mut *connection);
        self.idle().push((connection, Instant::now()));
        outcome
    }

    fn take(&self) -> Result<Box<dyn Connection>> {
        let mut idle = self.idle();
        idle.retain(|(connection, _)| connection.is_reusable());
        // The one used last has the warmest caches.
        if let Some((connection, _)) = idle.pop() {
            idle.retain(|(_, since)| since.elapsed() < SPARE_LIFE);
            return Ok(connection);
        }
        drop(idle);
        Ok(match &self.database {
            Database::Sqlite(path) => Box::new(Sqlite::open(path)?),
            Database::Postgres(url) => Box::new(Postgres::connect(url)?),
        })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Box<dyn Connection>, Instant)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
