//! The tables of a Ladder's search index, in a file of its own.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::sqlite::{Holds, Sqlite};
use super::{Access, Database, Row, Transaction, Value};
use crate::error::Result;
use crate::protocol::{CommitId, RungKind};

/// Raised whenever the schema changes, or what goes into `terms`.
const FORMAT: usize = 1;

pub struct Index(Sqlite);

/// A rung, as the index knows it.
#[derive(Debug, Clone)]
pub struct Doc {
    pub path: String,
    pub kind: RungKind,
    pub object: String,
}

pub struct Recent {
    pub paths: Vec<String>,
    pub terms: Vec<u8>,
}

impl Index {
    /// One that is damaged or in another format is started afresh.
    pub fn open(path: &Path) -> Result<Self> {
        Self::connect(path).or_else(|_| {
            for suffix in ["", "-wal", "-shm"] {
                let _ = std::fs::remove_file(format!("{}{suffix}", path.display()));
            }
            Self::connect(path)
        })
    }

    fn connect(path: &Path) -> Result<Self> {
        let database = Sqlite::new(path, Holds::Cache);
        if database.begin(Access::Read)?.version()? != FORMAT {
            let sql = database.begin(Access::Write)?;
            if sql.version()? != FORMAT {
                sql.migrate(include_str!("../../assets/index.sql"), FORMAT)?;
            }
            sql.commit()?;
        }
        Ok(Self(database))
    }

    pub fn begin(&self, access: Access) -> Result<IndexTx<'_>> {
        self.0.begin(access).map(IndexTx)
    }
}

pub struct IndexTx<'a>(Box<dyn Transaction + 'a>);

fn doc(row: &mut Row) -> Result<Doc> {
    Ok(Doc { path: row.text()?, kind: row.name()?, object: row.text()? })
}

impl IndexTx<'_> {
    pub fn state<T: DeserializeOwned + Default>(&self) -> Result<T> {
        self.0.query("SELECT value FROM state", &[])?.first_mut().map_or_else(|| Ok(T::default()), Row::json)
    }

    pub fn commit(self, state: &impl Serialize) -> Result<()> {
        self.0.execute("INSERT OR REPLACE INTO state VALUES (1, ?1)", &[Value::json(state)])?;
        self.0.commit()
    }

    pub fn clear(&self) -> Result<()> {
        self.0.execute("DELETE FROM docs", &[])
    }

    /// `at` orders the rungs of a kind, in seconds.
    pub fn put(&self, doc: &Doc, at: i64, terms: Vec<u8>) -> Result<()> {
        let row = [
            doc.path.as_str().into(),
            Value::name(Some(doc.kind)),
            doc.object.as_str().into(),
            at.into(),
            Value::Bytes(terms),
        ];
        self.0.execute("INSERT OR REPLACE INTO docs VALUES (?1, ?2, ?3, ?4, ?5)", &row)
    }

    pub fn remove(&self, path: &str) -> Result<()> {
        self.0.execute("DELETE FROM docs WHERE path = ?1", &[path.into()])
    }

    fn docs_where(&self, condition: &str, params: &[Value]) -> Result<Vec<Doc>> {
        let sql = format!("SELECT path, kind, object FROM docs WHERE {condition}");
        self.0.query(&sql, params)?.iter_mut().map(doc).collect()
    }

    pub fn on_object(&self, object: &str) -> Result<Vec<Doc>> {
        self.docs_where("object = ?1", &[object.into()])
    }

    /// Newest first.
    pub fn of_kind(&self, kind: RungKind, limit: u64) -> Result<Vec<Doc>> {
        self.docs_where("kind = ?1 ORDER BY at DESC, path DESC LIMIT ?2", &[Value::name(Some(kind)), limit.into()])
    }

    pub fn counts(&self) -> Result<Vec<(RungKind, usize)>> {
        let mut rows = self.0.query("SELECT kind, COUNT(*) FROM docs GROUP BY kind", &[])?;
        rows.iter_mut().map(|row| Ok((row.name()?, row.take()?))).collect()
    }

    pub fn scan(&self, mut visit: impl FnMut(Doc, &[u8])) -> Result<()> {
        self.0.each("SELECT path, kind, object, terms FROM docs", &[], &mut |mut row| {
            visit(doc(&mut row)?, &row.bytes()?);
            Ok(())
        })
    }

    pub fn recent_ids(&self) -> Result<Vec<CommitId>> {
        self.0.query("SELECT id FROM recent", &[])?.iter_mut().map(Row::text).collect()
    }

    /// Newest first.
    pub fn recent(&self) -> Result<Vec<Recent>> {
        let mut rows = self.0.query("SELECT paths, terms FROM recent ORDER BY at DESC, id", &[])?;
        rows.iter_mut().map(|row| Ok(Recent { paths: row.json()?, terms: row.bytes()? })).collect()
    }

    pub fn put_recent(&self, id: &CommitId, at: i64, recent: Recent) -> Result<()> {
        let row = [(**id).into(), at.into(), Value::json(&recent.paths), Value::Bytes(recent.terms)];
        self.0.execute("INSERT OR REPLACE INTO recent VALUES (?1, ?2, ?3, ?4)", &row)
    }

    pub fn remove_recent(&self, id: &CommitId) -> Result<()> {
        self.0.execute("DELETE FROM recent WHERE id = ?1", &[(**id).into()])
    }
}
