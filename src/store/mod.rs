//! SQL and migrations. Each statement is written once, in the dialect that SQLite and PostgreSQL share, against the
//! small [`Database`] trait. The rules of the queue are not here but in the forge.

mod accounts;
mod asks;
mod history;
mod index;
mod lanes;
mod postgres;
mod repos;
mod spending;
mod sqlite;
mod standing;
mod value;

use std::cell::Cell;
use std::path::{Path, PathBuf};

use tokio::sync::watch;

pub use accounts::{Pass, PassKind, Receipt, Standing};
pub use asks::{AskFilter, AskRecord, Wait};
pub use index::{Doc, Index, IndexTx, Recent};
pub use sqlite::check_file;
pub use standing::Source;
pub use value::{Row, Value};

use crate::error::{Error, Result};

/// Numbered files. A released one is never edited.
const MIGRATIONS: [&str; 1] = [include_str!("../../assets/migrations/001_queue.sql")];
const TABLES: [&str; 16] = [
    "clock",
    "repos",
    "lanes",
    "asks",
    "dependencies",
    "history",
    "transcripts",
    "spending",
    "marks",
    "sources",
    "events",
    "facts",
    "agents",
    "passes",
    "tracking",
    "receipts",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Excludes every other writer from its start.
    Write,
    /// May reserve an Ask first, beside other writers, and excludes them from [`Tx::exclude_writers`] on.
    Claim,
}

pub trait Database: Send + Sync {
    fn begin(&self, access: Access) -> Result<Box<dyn Transaction + '_>>;
    /// Signals after any process has committed news, if the database can tell of that.
    fn listen(&self) -> Option<watch::Receiver<()>> {
        None
    }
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
    /// What ends a `SELECT` that locks its rows, and passes over those that are locked.
    fn skip_locked(&self) -> &'static str {
        ""
    }
    fn exclude_writers(&self) -> Result<()> {
        Ok(())
    }
    /// Tells those who listen, once this is committed.
    fn notify(&self) {}
    /// How many migrations have been applied.
    fn version(&self) -> Result<usize>;
    fn migrate(&self, script: &str, version: usize) -> Result<()>;
    fn commit(self: Box<Self>) -> Result<()>;
}

pub struct Store {
    database: Box<dyn Database>,
    /// The folder of the repos that zz owns. Their paths are stored from there, so that it can be moved or shared.
    repos: PathBuf,
}

impl Store {
    pub fn sqlite(path: &Path, repos: PathBuf) -> Result<Self> {
        Self::open(Box::new(sqlite::Sqlite::new(path, sqlite::Holds::Queue)), repos)
    }

    /// It blocks, and so is to be opened, used and dropped outside any async task.
    pub fn postgres(url: &str, repos: PathBuf) -> Result<Self> {
        Self::open(Box::new(postgres::Postgres::new(url)?), repos)
    }

    fn open(database: Box<dyn Database>, repos: PathBuf) -> Result<Self> {
        let store = Self { database, repos };
        store.migrate().map(|()| store)
    }

    pub fn repos(&self) -> &Path {
        &self.repos
    }

    pub fn listen(&self) -> Option<watch::Receiver<()>> {
        self.database.listen()
    }

    fn migrate(&self) -> Result<()> {
        if self.database.begin(Access::Read)?.version()? == MIGRATIONS.len() {
            return Ok(());
        }
        let sql = self.database.begin(Access::Write)?;
        let version = sql.version()?;
        if version > MIGRATIONS.len() {
            return Err(Error::conflict(format!(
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
        Ok(Tx { sql: self.database.begin(access)?, repos: &self.repos, revision: Cell::new(None) })
    }
}

/// One transaction, with a method per statement.
pub struct Tx<'a> {
    sql: Box<dyn Transaction + 'a>,
    repos: &'a Path,
    revision: Cell<Option<u64>>,
}

impl Tx<'_> {
    /// Commits, and says whether anything changed that a watcher would want to see.
    pub fn commit(self) -> Result<bool> {
        self.sql.commit()?;
        Ok(self.revision.get().is_some())
    }

    pub fn exclude_writers(&self) -> Result<()> {
        self.sql.exclude_writers()
    }

    /// Replaces every row with those of `source`, which may be in another kind of database.
    pub fn copy_from(&self, source: &Tx<'_>) -> Result<()> {
        TABLES.iter().try_for_each(|table| {
            self.sql.execute(&format!("DELETE FROM {table}"), &[])?;
            source.sql.each(&format!("SELECT * FROM {table}"), &[], &mut |row| {
                let values = Vec::from(row);
                let marks = Vec::from_iter((1..=values.len()).map(|at| format!("?{at}"))).join(", ");
                self.sql.execute(&format!("INSERT INTO {table} VALUES ({marks})"), &values)
            })
        })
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
        self.sql.notify();
        Ok(revision)
    }

    fn number(&self, sql: &str, params: &[Value]) -> Result<u64> {
        Ok(self.rows(sql, params, |row| row.take())?.pop().unwrap_or_default())
    }

    fn rows<T>(&self, sql: &str, params: &[Value], read: impl Fn(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.sql.each(sql, params, &mut |mut row| read(&mut row).map(|value| all.push(value)))?;
        Ok(all)
    }
}

/// The rows after revision `?1` in repo `?2`. A watcher wants all of one repo's at first, in the order of `all_by`,
/// and then the latest few.
fn changed_since(revision: u64, all_by: &str) -> String {
    if revision == 0 {
        format!("revision > ?1 AND repo = ?2 ORDER BY {all_by}")
    } else {
        "revision > ?1 AND repo || '' = ?2 ORDER BY revision, seq".to_owned()
    }
}

/// The bounds of the ids that start with `prefix`. Unlike `LIKE`, this uses the index and has no wildcards.
fn prefix_range(prefix: &str) -> [Value; 2] {
    [prefix.into(), format!("{prefix}~").as_str().into()]
}
