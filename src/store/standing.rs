//! The tables of a standing agents' runtime, and its ways into the queue.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{AskRecord, Tx, Value};
use crate::error::Result;
use crate::protocol::{AskId, AskStatus, Class, ProjectEvent, Timestamp};

/// Spelt as the index has it, which is how the planner knows that it applies.
const STANDING: &str = "class IN ('run', 'delivery')";

/// One file of a revision.
#[derive(Debug, Clone, PartialEq)]
pub struct Source {
    /// From the project's root.
    pub path: String,
    /// The hash of its bytes.
    pub address: String,
    pub text: String,
}

impl Tx<'_> {
    pub fn mark<T: DeserializeOwned>(&self, scope: &str, name: &str) -> Result<Option<T>> {
        let sql = "SELECT value FROM marks WHERE scope = ?1 AND name = ?2";
        Ok(self.rows(sql, &[scope.into(), name.into()], |row| row.json())?.pop())
    }

    pub fn marks<T: DeserializeOwned>(&self, scope: &str) -> Result<Vec<(String, T)>> {
        let sql = "SELECT name, value FROM marks WHERE scope = ?1 ORDER BY name";
        self.rows(sql, &[scope.into()], |row| Ok((row.text()?, row.json()?)))
    }

    pub fn set_mark(&self, scope: &str, name: &str, value: &impl Serialize) -> Result<()> {
        self.stamp()?;
        let sql = "INSERT INTO marks VALUES (?1, ?2, ?3) ON CONFLICT (scope, name) DO UPDATE SET value = ?3";
        self.sql.execute(sql, &[scope.into(), name.into(), Value::json(value)])
    }

    pub fn remove_mark(&self, scope: &str, name: &str) -> Result<()> {
        self.sql.execute("DELETE FROM marks WHERE scope = ?1 AND name = ?2", &[scope.into(), name.into()])
    }

    pub fn remove_marks(&self, scope: &str) -> Result<()> {
        self.sql.execute("DELETE FROM marks WHERE scope = ?1", &[scope.into()])
    }

    pub fn save_source(&self, revision: &str, Source { path, address, text }: &Source) -> Result<()> {
        let values = [revision, path, address, text].map(Value::from);
        self.sql.execute("INSERT INTO sources VALUES (?1, ?2, ?3, ?4)", &values)
    }

    /// Those whose path starts with `prefix`, in order.
    pub fn sources(&self, revision: &str, prefix: &str) -> Result<Vec<Source>> {
        let sql =
            "SELECT path, address, text FROM sources WHERE revision = ?1 AND path >= ?2 AND path < ?3 ORDER BY path";
        let bounds = [revision, prefix, &format!("{prefix}{}", char::MAX)].map(Value::from);
        self.rows(sql, &bounds, |row| Ok(Source { path: row.text()?, address: row.text()?, text: row.text()? }))
    }

    pub fn stored_revisions(&self) -> Result<Vec<String>> {
        self.rows("SELECT DISTINCT revision FROM sources", &[], |row| row.text())
    }

    pub fn remove_revision(&self, revision: &str) -> Result<()> {
        self.sql.execute("DELETE FROM sources WHERE revision = ?1", &[revision.into()])
    }

    pub fn insert_project_event(&self, event: &ProjectEvent) -> Result<()> {
        self.stamp()?;
        self.sql.execute(
            "INSERT INTO events (seq, id, type, source, at, key, cause, payload, asks)
             VALUES ((SELECT COALESCE(MAX(seq), 0) + 1 FROM events), ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
            &[
                event.id.as_str().into(),
                event.event_type.as_str().into(),
                event.source.as_str().into(),
                event.at.into(),
                event.idempotency_key.as_deref().into(),
                Value::json(&event.cause),
                Value::json(&event.payload),
                Value::json(&event.asks),
            ],
        )
    }

    pub fn set_asks_of_event(&self, id: &str, asks: &[AskId]) -> Result<()> {
        self.sql.execute("UPDATE events SET asks = ?2 WHERE id = ?1", &[id.into(), Value::json(&asks)])
    }

    fn project_events_where(&self, condition: &str, params: &[Value]) -> Result<Vec<ProjectEvent>> {
        let sql = format!("SELECT id, type, source, at, key, cause, payload, asks FROM events WHERE {condition}");
        self.rows(&sql, params, |row| {
            Ok(ProjectEvent {
                id: row.text()?,
                event_type: row.text()?,
                source: row.text()?,
                at: row.time()?,
                idempotency_key: row.optional_text()?,
                cause: row.json()?,
                payload: row.json()?,
                asks: row.json()?,
            })
        })
    }

    pub fn project_event(&self, id: &str) -> Result<Option<ProjectEvent>> {
        Ok(self.project_events_where("id = ?1", &[id.into()])?.pop())
    }

    pub fn project_event_with_key(&self, event_type: &str, key: &str) -> Result<Option<ProjectEvent>> {
        Ok(self.project_events_where("key = ?1 AND type = ?2", &[key.into(), event_type.into()])?.pop())
    }

    /// The newest first.
    pub fn project_events(&self, event_type: Option<&str>, limit: u64) -> Result<Vec<ProjectEvent>> {
        let condition = "type = COALESCE(?1, type) ORDER BY seq DESC LIMIT ?2";
        self.project_events_where(condition, &[event_type.into(), limit.into()])
    }

    /// The oldest open Ask of the first Lane after `lane` that has one.
    pub fn first_open_after(&self, class: Class, lane: &str) -> Result<Option<AskRecord>> {
        let condition =
            format!("{STANDING} AND class = ?1 AND status = 'open' AND lane > ?2 ORDER BY lane, seq LIMIT 1");
        Ok(self.asks_where(&condition, &[Value::name(Some(class)), lane.into()])?.pop())
    }

    /// Oldest first.
    pub fn standing_asks(&self, class: Class, status: AskStatus) -> Result<Vec<AskRecord>> {
        let condition = format!("{STANDING} AND class = ?1 AND status = ?2 ORDER BY seq + 0");
        self.asks_where(&condition, &[Value::name(Some(class)), Value::name(Some(status))])
    }

    /// Newest first.
    pub fn latest_in_lane(&self, class: Class, status: AskStatus, lane: &str, limit: u64) -> Result<Vec<AskRecord>> {
        let condition = format!("{STANDING} AND class = ?1 AND status = ?2 AND lane = ?3 ORDER BY seq DESC LIMIT ?4");
        self.asks_where(&condition, &[Value::name(Some(class)), Value::name(Some(status)), lane.into(), limit.into()])
    }

    /// How many each Lane has.
    pub fn count_standing(&self, class: Class, status: AskStatus) -> Result<Vec<(String, u64)>> {
        let sql =
            format!("SELECT lane, COUNT(*) FROM asks WHERE {STANDING} AND class = ?1 AND status = ?2 GROUP BY lane");
        self.rows(&sql, &[Value::name(Some(class)), Value::name(Some(status))], |row| Ok((row.text()?, row.take()?)))
    }

    /// Those that were put off, the soonest first.
    pub fn asks_due_by(&self, time: Timestamp, limit: u64) -> Result<Vec<AskRecord>> {
        self.asks_where("due IS NOT NULL AND due <= ?1 ORDER BY due LIMIT ?2", &[time.into(), limit.into()])
    }
}
