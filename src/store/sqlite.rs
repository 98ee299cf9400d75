//! The only place that opens SQLite.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use bstr::ByteSlice;
use rusqlite::types::{Assign, Null, ValueRef};
use rusqlite::{Connection, ErrorCode, ToSql, params_from_iter};

use super::{Access, Database, Row, Transaction, Value};
use crate::error::{Error, Result};
use crate::threads::Locked;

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
    /// The last writer's is at the front, for the next: a write empties the cache of every other connection.
    idle: Mutex<VecDeque<Connection>>,
    /// Held by the thread that writes.
    group: Mutex<Option<Group>>,
    waiting: AtomicUsize,
}

/// The writes of threads that queued behind each other, as savepoints of one transaction, so that they share a sync of
/// the disk. None of them hears that it is committed until all are.
struct Group {
    connection: Connection,
    size: usize,
    outcome: Arc<OnceLock<Result<()>>>,
}

const GROUP_SIZE: usize = 64;
const IDLE_CONNECTIONS: usize = 16;

impl Sqlite {
    pub fn new(path: &Path, holds: Holds) -> Self {
        Self { path: path.to_owned(), holds, idle: Mutex::default(), group: Mutex::default(), waiting: 0.into() }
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

fn run(connection: &Connection, sql: &str) -> rusqlite::Result<()> {
    connection.prepare_cached(sql)?.execute([]).map(drop)
}

impl Sqlite {
    fn start(&self, access: Access) -> Result<Connection> {
        let (begin, take): (_, fn(&mut VecDeque<_>) -> _) = match access {
            Access::Read => ("BEGIN", VecDeque::pop_back),
            Access::Write | Access::Claim => ("BEGIN IMMEDIATE", VecDeque::pop_front),
        };
        let idle = take(&mut self.idle.locked());
        let started = idle.map_or_else(|| self.connect(), Ok).and_then(|it| run(&it, begin).map(|()| it));
        started.map_err(|cause| self.explain(&cause))
    }

    fn put_back(&self, connection: Connection, access: Access) {
        if connection.is_autocommit() || run(&connection, "ROLLBACK").is_ok() {
            let mut idle = self.idle.locked();
            if access == Access::Read {
                idle.push_back(connection)
            } else {
                idle.push_front(connection)
            }
            idle.truncate(IDLE_CONNECTIONS);
        }
    }
}

impl Database for Sqlite {
    fn begin(&self, access: Access) -> Result<Box<dyn Transaction + '_>> {
        if access == Access::Read {
            return Ok(Box::new(Open { database: self, reader: Some(self.start(access)?), writer: None }));
        }
        self.waiting.fetch_add(1, Ordering::SeqCst);
        let mut group = self.group.locked();
        self.waiting.fetch_sub(1, Ordering::SeqCst);
        let joins = group.is_some();
        if !joins {
            *group = Some(Group { connection: self.start(access)?, size: 0, outcome: Arc::default() });
        }
        let open = Open { database: self, reader: None, writer: Some(group) };
        joins.then(|| open.execute("SAVEPOINT one", &[])).transpose()?;
        Ok(Box::new(open))
    }
}

/// It has one of the two, until it ends.
struct Open<'a> {
    database: &'a Sqlite,
    reader: Option<Connection>,
    writer: Option<MutexGuard<'a, Option<Group>>>,
}

impl Open<'_> {
    fn with<T>(&self, action: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let of_the_group = || Some(&self.writer.as_ref()?.as_ref()?.connection);
        let connection = self.reader.as_ref().or_else(of_the_group).ok_or(rusqlite::Error::InvalidQuery);
        connection.and_then(action).map_err(|cause| self.database.explain(&cause))
    }

    fn end(&mut self, keeps: bool) -> Result<()> {
        let database = self.database;
        self.reader.take().into_iter().for_each(|connection| database.put_back(connection, Access::Read));
        let Some((mut group, mut turn)) = self.writer.take().and_then(|mut turn| Some((turn.take()?, turn))) else {
            return Ok(());
        };
        let steps: &[&str] = match (group.size > 0, keeps) {
            (true, true) => &["RELEASE one"],
            (true, false) => &["ROLLBACK TO one", "RELEASE one"],
            (false, true) => &[],
            (false, false) => {
                database.put_back(group.connection, Access::Write);
                return Ok(());
            }
        };
        // These fail if an error has rolled back the whole transaction, and with it the others' writes.
        let ended = steps.iter().try_for_each(|sql| run(&group.connection, sql));
        group.size += 1;
        let outcome = group.outcome.clone();
        if ended.is_ok() && group.size < GROUP_SIZE && database.waiting.load(Ordering::SeqCst) > 0 {
            *turn = Some(group);
        } else {
            let committed = ended.and_then(|()| run(&group.connection, "COMMIT"));
            database.put_back(group.connection, Access::Write);
            let _ = outcome.set(committed.map_err(|cause| database.explain(&cause)));
        }
        drop(turn);
        // A refusal waits too, as it may rest on what the others wrote.
        outcome.wait().clone()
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
                let mut values = Vec::with_capacity(columns);
                for column in 0..columns {
                    values.push(value_of(row.get_ref(column)?));
                }
                if let Err(error) = visit(values.into()) {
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

    fn commit(mut self: Box<Self>) -> Result<()> {
        self.end(true)
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let _ = self.end(false);
    }
}

fn value_of(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Integer(number) => Value::Int(number),
        ValueRef::Text(text) => Value::Text(text.to_str_lossy().into_owned()),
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

/// Reads every page of a database.
pub fn check_file(path: &Path) -> Result<()> {
    let checking =
        |database: Connection| database.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0));
    let verdict = Connection::open(path).and_then(checking).unwrap_or_else(|cause| cause.to_string());
    let hint =
        "Restore it from a backup, or move it away and link your repos again. Their commits and shards are in git.";
    if verdict == "ok" {
        Ok(())
    } else {
        Err(Error::failed(format!("{} is damaged: {verdict}.", path.display())).hint(hint))
    }
}
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_that_share_a_commit_are_each_kept_or_undone_by_themselves() {
        let folder = tempfile::tempdir().unwrap();
        let database = Sqlite::new(&folder.path().join("test.db"), Holds::Queue);
        let first = database.begin(Access::Write).unwrap();
        first.migrate("CREATE TABLE numbers (n)", 1).unwrap();
        let count = |sql: &str| database.begin(Access::Read).unwrap().query(sql, &[]).unwrap().len();
        std::thread::scope(|scope| {
            for number in 0..8_i64 {
                let (database, count) = (&database, &count);
                scope.spawn(move || {
                    let write = database.begin(Access::Write).unwrap();
                    write.execute("INSERT INTO numbers VALUES (?1)", &[number.into()]).unwrap();
                    if number % 2 == 0 {
                        write.commit().unwrap();
                        assert_eq!(count(&format!("SELECT n FROM numbers WHERE n = {number}")), 1);
                    }
                });
            }
            while database.waiting.load(Ordering::SeqCst) < 8 {
                std::thread::yield_now();
            }
            first.commit().unwrap();
        });
        assert_eq!(count("SELECT n FROM numbers"), 4);
    }
}
