//! PostgreSQL, driven from a blocking thread. No error from here quotes the URL.

use std::collections::HashMap;
use std::error::Error as _;
use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use lockwork_core::{Code, Error, Result};
use secrecy::{ExposeSecret, SecretString};
use tokio::runtime::Handle;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSql, ToSql, Type};
use tokio_postgres::{Client, Config, NoTls, Statement};

use super::{Connection, Durability, Lock, Row, Value};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The timeout takes a run's lock away from a client that froze while it held it.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '30s'";

pub(super) struct Postgres {
    client: Client,
    runtime: Handle,
    statements: HashMap<String, Statement>,
    in_transaction: bool,
}

impl Postgres {
    pub fn connect(url: &SecretString) -> Result<Self> {
        // The parser's own message may quote a piece of the password.
        let config: Config = url.expose_secret().parse().map_err(|_| {
            Error::new(
                Code::StoreUnavailable,
                "the PostgreSQL URL is not valid",
                "write it as postgres://user:password@host/database, with any special characters \
                 percent-encoded",
            )
        })?;
        let runtime = Handle::current();
        let patience = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        let (client, connection) = runtime
            .block_on(tokio::time::timeout(patience, config.connect(NoTls)))
            .map_err(|_| unavailable("it did not answer in time"))?
            .map_err(explain)?;
        runtime.spawn(connection);
        let postgres = Self { client, runtime, statements: HashMap::new(), in_transaction: false };
        postgres.batch(SESSION)?;
        Ok(postgres)
    }

    fn batch(&self, sql: &str) -> Result<()> {
        self.runtime.block_on(self.client.batch_execute(sql)).map_err(explain)
    }

    fn end(&mut self, sql: &str) -> Result<()> {
        self.batch(sql)?;
        self.in_transaction = false;
        Ok(())
    }

    fn prepared(&mut self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let numbered = sql.replace('?', "$");
        let statement = self.runtime.block_on(self.client.prepare(&numbered)).map_err(explain)?;
        self.statements.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }
}

impl Connection for Postgres {
    fn begin(&mut self, lock: Lock, durability: Durability) -> Result<()> {
        let commit = match durability {
            Durability::Lazy => "off",
            Durability::Synced => "on",
        };
        self.in_transaction = true;
        // At a stricter level the snapshot would date from before the wait for the lock.
        self.batch(&format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;
             SET LOCAL synchronous_commit = {commit};
             {}",
            locking(lock)
        ))
    }

    fn lock(&mut self, lock: Lock) -> Result<()> {
        self.batch(&locking(lock))
    }

    fn commit(&mut self) -> Result<()> {
        self.end("COMMIT")
    }

    fn rollback(&mut self) -> Result<()> {
        self.end("ROLLBACK")
    }

    fn define(&mut self, script: &str) -> Result<()> {
        // Order text by its bytes, as SQLite does, whatever the server's locale.
        self.batch(&script.replace(" TEXT", r#" TEXT COLLATE "C""#))
    }

    fn each(
        &mut self,
        sql: &str,
        params: &[Value],
        visit: &mut dyn FnMut(&mut Row) -> Result<()>,
    ) -> Result<()> {
        let statement = self.prepared(sql)?;
        self.runtime.block_on(async {
            let params = params.iter().map(parameter);
            let mut rows = pin!(self.client.query_raw(&statement, params).await.map_err(explain)?);
            while let Some(row) = rows.try_next().await.map_err(explain)? {
                let columns = (0..row.len()).map(|index| row.try_get(index).map_err(explain));
                visit(&mut Row::new(columns.collect::<Result<_>>()?))?;
            }
            Ok(())
        })
    }

    fn is_reusable(&self) -> bool {
        !self.in_transaction && !self.client.is_closed()
    }
}

fn locking(lock: Lock) -> String {
    let name = match lock {
        Lock::Run(run) => run.to_string(),
        other => format!("{other:?}").to_lowercase(),
    };
    format!("SELECT pg_advisory_xact_lock(hashtextextended('lockwork {name}', 0))")
}

fn explain(error: tokio_postgres::Error) -> Error {
    if error.code() == Some(&SqlState::DISK_FULL) {
        return Error::new(
            Code::DiskFull,
            "the PostgreSQL server's disk is full",
            "free some space on the database's machine, then try again",
        );
    }
    match (error.as_db_error(), error.source()) {
        // Only the message: the detail may quote a whole row.
        (Some(refusal), _) => unavailable(refusal.message()),
        (None, Some(cause)) => unavailable(&format!("{error}: {cause}")),
        (None, None) => unavailable(&error.to_string()),
    }
}

fn unavailable(cause: &str) -> Error {
    Error::new(
        Code::StoreUnavailable,
        format!("could not use the PostgreSQL store: {cause}"),
        "check LOCKWORK_DATABASE_URL, and that the server is running",
    )
}

fn parameter<'a>(value: &'a Value) -> &'a (dyn ToSql + Sync) {
    match value {
        Value::Null => &None::<&[u8]>,
        Value::Int(int) => int,
        Value::Text(text) => text,
        Value::Bytes(bytes) => bytes,
    }
}

type DecodeError = Box<dyn std::error::Error + Send + Sync>;

impl<'a> FromSql<'a> for Value<'a> {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Result<Self, DecodeError> {
        Ok(match *kind {
            Type::INT8 => Self::Int(i64::from_sql(kind, raw)?),
            Type::TEXT => Self::Text(str::from_utf8(raw)?.into()),
            _ => Self::Bytes(raw),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, DecodeError> {
        Ok(Self::Null)
    }

    fn accepts(kind: &Type) -> bool {
        matches!(*kind, Type::INT8 | Type::TEXT | Type::BYTEA)
    }
}
