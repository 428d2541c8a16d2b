//! SQLite, set up for many short processes that share one file.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lockwork_core::{Code, Context, Error, Result};
use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, ToSql, ValueRef};
use rusqlite::{ErrorCode, ffi, params_from_iter};

use super::value::damaged;
use super::{Connection, Durability, Lock, Row, Value};

/// A process that finds itself alone reads the whole log to open it, while emptying the log costs
/// several syncs. This size keeps both small on average.
const LOG_PAGES: u64 = 400;
const LOG_BYTES: u64 = LOG_PAGES * 4096;

const LONGEST_PAUSE: Duration = Duration::from_millis(2);
/// About two minutes: another process may be keeping a very large change on a slow disk.
const MAX_PAUSES: i32 = 60_000;

pub(super) struct Sqlite {
    connection: rusqlite::Connection,
    path: PathBuf,
    durability: Durability,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let opening = || format!("open the store at {}", path.display());
        let path = std::path::absolute(path).context(Code::StoreUnavailable, opening())?;
        if !path.exists() {
            create(&path).context(Code::StoreUnavailable, opening())?;
        }
        let connection = connect(&path).map_err(|error| explain(&path, error))?;
        Ok(Self { connection, path, durability: Durability::Lazy })
    }

    fn batch(&self, sql: &str) -> Result<()> {
        self.connection.execute_batch(sql).map_err(|error| explain(&self.path, error))
    }
}

impl Connection for Sqlite {
    fn begin(&mut self, _: Lock, durability: Durability) -> Result<()> {
        if self.durability != durability {
            self.batch(match durability {
                Durability::Lazy => "PRAGMA synchronous = NORMAL",
                Durability::Synced => "PRAGMA synchronous = FULL",
            })?;
            self.durability = durability;
        }
        // A deferred transaction that reads and then writes fails as busy, without waiting.
        self.each("BEGIN IMMEDIATE", &[], &mut |_| Ok(()))
    }

    fn lock(&mut self, _: Lock) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.each("COMMIT", &[], &mut |_| Ok(()))
    }

    fn rollback(&mut self) -> Result<()> {
        self.batch("ROLLBACK")
    }

    fn define(&mut self, script: &str) -> Result<()> {
        self.batch(script)
    }

    fn each(
        &mut self,
        sql: &str,
        params: &[Value],
        visit: &mut dyn FnMut(&mut Row) -> Result<()>,
    ) -> Result<()> {
        let failed = |error| explain(&self.path, error);
        let mut statement = self.connection.prepare_cached(sql).map_err(failed)?;
        let width = statement.column_count();
        let mut rows = statement.query(params_from_iter(params)).map_err(failed)?;
        while let Some(row) = rows.next().map_err(failed)? {
            let columns = (0..width).map(|index| column(row.get_ref(index).map_err(failed)?));
            visit(&mut Row::new(columns.collect::<Result<_>>()?))?;
        }
        Ok(())
    }

    fn is_reusable(&self) -> bool {
        self.connection.is_autocommit()
    }
}

/// Makes an empty file that only this user can read, since a kept change may hold a secret.
/// SQLite gives its other files the same mode.
fn create(path: &Path) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    // Closed before it gets its name: closing a file drops all of this process's locks on it.
    match tempfile::NamedTempFile::new_in(folder)?.into_temp_path().persist_noclobber(path) {
        Err(failure) if failure.error.kind() != std::io::ErrorKind::AlreadyExists => {
            Err(failure.error)
        }
        _ => Ok(()),
    }
}

fn connect(path: &Path) -> rusqlite::Result<rusqlite::Connection> {
    let mut connection = rusqlite::Connection::open(path)?;
    connection.set_prepared_statement_cache_capacity(128);
    connection.busy_handler(Some(pause))?;
    // Else every command would pay for a checkpoint and its syncs on the way out.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;

    // Processes that race to switch a new file to WAL are told "busy" without the handler.
    let mut pauses = 0;
    while let Err(error) = connection.execute_batch("PRAGMA journal_mode = WAL") {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || !pause(pauses) {
            return Err(error);
        }
        pauses += 1;
    }
    connection.execute_batch(&format!(
        "PRAGMA synchronous = NORMAL;
         PRAGMA foreign_keys = ON;
         PRAGMA wal_autocheckpoint = {LOG_PAGES};
         PRAGMA journal_size_limit = {LOG_BYTES};"
    ))?;
    empty_long_log(&mut connection, path)?;
    Ok(connection)
}

/// SQLite reuses its log only at a write after a checkpoint, and forgets the checkpoint when the
/// last process exits. Left to that, processes that each write once would grow the log for ever.
fn empty_long_log(connection: &mut rusqlite::Connection, path: &Path) -> rusqlite::Result<()> {
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    if fs::metadata(log).is_ok_and(|log| log.len() > LOG_BYTES) {
        // Neither a busy store nor a full disk may stop a reader: the next process tries again.
        connection.busy_handler(Some(|_| false))?;
        let _ = connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        connection.busy_handler(Some(pause))?;
    }
    Ok(())
}

/// Waits for another process's write, which mostly takes microseconds. SQLite's own handler starts
/// at a millisecond and backs off to a hundred, which starves whoever has waited longest.
fn pause(pauses: i32) -> bool {
    std::thread::sleep(LONGEST_PAUSE.min(Duration::from_micros(50 << pauses.min(6))));
    pauses < MAX_PAUSES
}

fn explain(path: &Path, error: rusqlite::Error) -> Error {
    let store = path.display();
    let hint = match error.sqlite_error().map(|error| (error.code, error.extended_code.get())) {
        Some((ErrorCode::DiskFull, _) | (_, ffi::SQLITE_IOERR_SHMSIZE)) => {
            return Error::disk_full(format!("write to the store at {store}"));
        }
        Some((ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase, _)) => {
            return damaged(format!("{store}: {error}"));
        }
        Some((ErrorCode::DatabaseBusy, _)) => {
            "another process has held it for minutes; resume or end that process, then try again"
        }
        _ => "check that LOCKWORK_HOME is a folder on a local disk that you can write",
    };
    Error::new(Code::StoreUnavailable, format!("could not use the store at {store}: {error}"), hint)
}

fn column(value: ValueRef<'_>) -> Result<Value<'_>> {
    Ok(match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(int) => Value::Int(int),
        ValueRef::Text(text) => Value::Text(str::from_utf8(text).map_err(damaged)?.into()),
        ValueRef::Blob(bytes) => Value::Bytes(bytes),
        ValueRef::Real(_) => return Err(damaged("expected a whole number")),
    })
}

impl ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        let value = match self {
            Self::Null => ValueRef::Null,
            Self::Int(int) => ValueRef::Integer(*int),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(parameter)
    }
}
