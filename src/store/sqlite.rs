//! The only place that opens SQLite.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rusqlite::types::{Assign, Null, ValueRef};
use rusqlite::{Connection, ErrorCode, ToSql, params_from_iter};

use super::{Access, Database, Row, Transaction, Value};
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Holds {
    Queue,
    /// What can be made again, so its last commits need not survive a power cut.
    Cache,
}

pub struct Sqlite {
    path: PathBuf,
    holds: Holds,
    idle: Mutex<Vec<Connection>>,
}

impl Sqlite {
    pub fn new(path: &Path, holds: Holds) -> Self {
        Self { path: path.to_owned(), holds, idle: Mutex::default() }
    }

    fn connect(&self) -> rusqlite::Result<Connection> {
        let mut connection = Connection::open(&self.path)?;
        connection.busy_handler(Some(wait_for_writer))?;
        connection.set_prepared_statement_cache_capacity(64);
        let setup = match self.holds {
            Holds::Queue => "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL",
            Holds::Cache => "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL",
        };
        // Switching a new file to WAL skips the busy handler, so first users that race retry here.
        let mut tries = 0;
        loop {
            match connection.execute_batch(setup) {
                Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && wait_for_writer(tries) => {
                    tries += 1
                }
                result => return result.map(|()| connection),
            }
        }
    }

    fn explain(&self, cause: &rusqlite::Error) -> Error {
        let hint = match cause.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => "Another zz has held it for a minute. Resume or end that process.",
            Some(ErrorCode::DiskFull) => "Free some disk space and try again.",
            _ if self.holds == Holds::Cache => "Delete that file, and zz makes it again.",
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
                "Restore it from a backup, or move it away to start an empty queue. Shards stay in each repo's refs/zz/."
            }
            _ => "Check that the file and its folder can be written.",
        };
        Error::failed(format!("Could not use the {} at {}: {cause}.", self.holds, self.path.display())).hint(hint)
    }
}

/// SQLite's own handler backs off to 100 ms, which is longer than a claim may take. This one gives up after a minute.
fn wait_for_writer(tries: i32) -> bool {
    std::thread::sleep(Duration::from_micros(if tries < 1000 { 500 } else { 10_000 }));
    tries < 7000
}

impl Database for Sqlite {
    fn begin(&self, access: Access) -> Result<Box<dyn Transaction + '_>> {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let connection = idle.map_or_else(|| self.connect(), Ok).map_err(|cause| self.explain(&cause))?;
        let open = Open { database: self, connection: Some(connection) };
        open.execute(if access == Access::Read { "BEGIN" } else { "BEGIN IMMEDIATE" }, &[])?;
        Ok(Box::new(open))
    }
}

struct Open<'a> {
    database: &'a Sqlite,
    /// Taken only by `drop`.
    connection: Option<Connection>,
}

impl Open<'_> {
    fn with<T>(&self, action: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let connection = self.connection.as_ref().ok_or(rusqlite::Error::InvalidQuery);
        connection.and_then(action).map_err(|cause| self.database.explain(&cause))
    }
}

impl Transaction for Open<'_> {
    fn execute(&self, sql: &str, params: &[Value]) -> Result<()> {
        self.with(|connection| connection.prepare_cached(sql)?.execute(params_from_iter(params)).map(drop))
    }

    fn each(&self, sql: &str, params: &[Value], visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        self.with(|connection| {
            let mut statement = connection.prepare_cached(sql)?;
            let columns = statement.column_count();
            let mut rows = statement.query(params_from_iter(params))?;
            while let Some(row) = rows.next()? {
                let values = (0..columns).map(|column| row.get_ref(column).map(value_of));
                if let Err(error) = visit(values.collect::<Result<Vec<_>, _>>()?.into()) {
                    return Ok(Err(error));
                }
            }
            Ok(Ok(()))
        })?
    }

    fn version(&self) -> Result<usize> {
        self.query("PRAGMA user_version", &[])?.first_mut().map_or(Ok(0), Row::take)
    }

    fn migrate(&self, script: &str, version: usize) -> Result<()> {
        self.with(|connection| connection.execute_batch(&format!("{script}; PRAGMA user_version = {version}")))
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.execute("COMMIT", &[])
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let reusable =
            self.connection.take().filter(|open| open.is_autocommit() || open.execute_batch("ROLLBACK").is_ok());
        self.database.idle.lock().unwrap_or_else(PoisonError::into_inner).extend(reusable);
    }
}

fn value_of(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Integer(number) => Value::Int(number),
        ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into_owned()),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.to_vec()),
        _ => Value::Null,
    }
}

impl ToSql for Value {
    fn to_sql(&self, parameter: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Self::Null => Null.to_sql(parameter),
            Self::Int(number) => number.to_sql(parameter),
            Self::Text(text) => text.to_sql(parameter),
            Self::Bytes(bytes) => bytes.to_sql(parameter),
        }
    }
}
