//! SQL and migrations. Each statement is written once, in the dialect that SQLite and PostgreSQL share, against the
//! small [`Database`] trait. The rules of the queue are not here but in the forge.

mod asks;
mod history;
mod index;
mod lanes;
mod repos;
mod sqlite;
mod value;

use std::cell::Cell;
use std::path::Path;

pub use asks::{AskFilter, AskRecord, Wait};
pub use index::{Doc, Index, IndexTx, Recent};
pub use value::{Row, Value};

use crate::error::{Error, Result};

/// Numbered files. A released one is never edited.
const MIGRATIONS: [&str; 1] = [include_str!("../../assets/migrations/001_queue.sql")];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Excludes every other writer from its start.
    Write,
}

pub trait Database: Send + Sync {
    fn begin(&self, access: Access) -> Result<Box<dyn Transaction + '_>>;
}

/// Rolls back when dropped. Parameters are written `?1`, `?2`.
pub trait Transaction {
    fn execute(&self, sql: &str, params: &[Value]) -> Result<()>;
    fn each(&self, sql: &str, params: &[Value], visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()>;
    fn query(&self, sql: &str, params: &[Value]) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.each(sql, params, &mut |row| {
            rows.push(row);
            Ok(())
        })?;
        Ok(rows)
    }
    /// How many migrations have been applied.
    fn version(&self) -> Result<usize>;
    fn migrate(&self, script: &str, version: usize) -> Result<()>;
    fn commit(self: Box<Self>) -> Result<()>;
}

pub struct Store(Box<dyn Database>);

impl Store {
    pub fn sqlite(path: &Path) -> Result<Self> {
        let store = Self(Box::new(sqlite::Sqlite::new(path, sqlite::Holds::Queue)));
        store.migrate()?;
        Ok(store)
    }

    fn migrate(&self) -> Result<()> {
        if self.0.begin(Access::Read)?.version()? == MIGRATIONS.len() {
            return Ok(());
        }
        let sql = self.0.begin(Access::Write)?;
        let version = sql.version()?;
        if version > MIGRATIONS.len() {
            return Err(Error::failed(format!(
                "The queue is stored in format {version}, which is newer than this zz."
            ))
            .hint("Upgrade zz. Nothing was changed."));
        }
        for (index, script) in MIGRATIONS.iter().enumerate().skip(version) {
            sql.migrate(script, index + 1)?;
        }
        sql.commit()
    }

    pub fn begin(&self, access: Access) -> Result<Tx<'_>> {
        Ok(Tx { sql: self.0.begin(access)?, revision: Cell::new(None) })
    }
}

/// One transaction, with a method per statement.
pub struct Tx<'a> {
    sql: Box<dyn Transaction + 'a>,
    revision: Cell<Option<u64>>,
}

impl Tx<'_> {
    /// Commits, and says whether anything changed that a watcher would want to see.
    pub fn commit(self) -> Result<bool> {
        self.sql.commit()?;
        Ok(self.revision.get().is_some())
    }

    pub fn latest_revision(&self) -> Result<u64> {
        self.number("SELECT revision FROM clock", &[])
    }

    /// The revision that this transaction stamps on what it changes.
    fn stamp(&self) -> Result<u64> {
        if let Some(revision) = self.revision.get() {
            return Ok(revision);
        }
        let revision = self.number("UPDATE clock SET revision = revision + 1 RETURNING revision", &[])?;
        self.revision.set(Some(revision));
        Ok(revision)
    }

    fn number(&self, sql: &str, params: &[Value]) -> Result<u64> {
        Ok(self.rows(sql, params, |row| row.take())?.pop().unwrap_or_default())
    }

    fn rows<T>(&self, sql: &str, params: &[Value], read: impl Fn(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        self.sql.query(sql, params)?.iter_mut().map(read).collect()
    }
}

/// The bounds of the ids that start with `prefix`. Unlike `LIKE`, this uses the index and has no wildcards.
fn prefix_range(prefix: &str) -> [Value; 2] {
    [prefix.into(), format!("{prefix}~").as_str().into()]
}
