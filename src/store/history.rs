//! The two append-only tables: the protocol's history, and the Lanes' transcripts.

use super::{Tx, Value};
use crate::error::Result;
use crate::protocol::{AgentId, AskKind, Entry, EntryType, Event, LaneId, Recorded, Slug, Timestamp, Verdict};

/// Its Lane, its kind, who gave it, its verdict, and for a submit its payload.
pub type AnswerRow = (String, AskKind, String, Option<Verdict>, Option<String>);

impl Tx<'_> {
    /// Appends `entry` under the next number, whatever its own `seq`.
    pub fn append_entry(&self, entry: &Entry) -> Result<()> {
        self.stamp()?;
        self.sql.execute(
            "INSERT INTO history (seq, at, repo, lane, type, ask, kind, actor, autonomous, verdict, payload)
             VALUES ((SELECT COALESCE(MAX(seq), 0) + 1 FROM history), ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)",
            &[
                entry.at.into(),
                (*entry.repo).into(),
                (*entry.lane).into(),
                Value::name(Some(entry.entry_type)),
                (*entry.ask).into(),
                entry.kind.to_string().as_str().into(),
                (*entry.actor).into(),
                i64::from(entry.autonomous).into(),
                Value::json(&entry.verdict),
                Value::json(&entry.payload),
            ],
        )
    }

    fn entries_where(&self, condition: &str, params: &[Value]) -> Result<Vec<Entry>> {
        let sql = format!(
            "SELECT seq, at, repo, lane, type, ask, kind, actor, autonomous, verdict, payload
             FROM history WHERE {condition}"
        );
        self.rows(&sql, params, |row| {
            Ok(Entry {
                seq: row.take()?,
                at: row.time()?,
                repo: row.text()?,
                lane: row.text()?,
                entry_type: row.name()?,
                ask: row.text()?,
                kind: row.text()?,
                actor: row.text()?,
                autonomous: row.take::<u8>()? != 0,
                verdict: row.json()?,
                payload: row.json()?,
            })
        })
    }

    pub fn entries(&self, repo: &Slug, lane: Option<&LaneId>) -> Result<Vec<Entry>> {
        match lane {
            Some(lane) => {
                self.entries_where("repo = ?1 AND lane = ?2 ORDER BY seq", &[(**repo).into(), (**lane).into()])
            }
            None => self.entries_where("repo = ?1 ORDER BY seq", &[(**repo).into()]),
        }
    }

    /// The first `limit` after number `after`, in any of `repos`. Entries are numbered from 1, across all repos.
    pub fn entries_after<'a>(
        &self,
        repos: impl Iterator<Item = &'a Slug>,
        after: u64,
        limit: u64,
    ) -> Result<Vec<Entry>> {
        let params = Vec::from_iter([after.into(), limit.into()].into_iter().chain(repos.map(|repo| (**repo).into())));
        let marks: String = (3..=params.len()).map(|at| format!(", ?{at}")).collect();
        self.entries_where(&format!("seq > ?1 AND repo || '' IN (''{marks}) ORDER BY seq LIMIT ?2"), &params)
    }

    /// Those of `types`, which are not Asks or answers.
    pub fn steering_entries(&self, repo: &Slug, types: &[EntryType]) -> Result<Vec<Entry>> {
        let types = Vec::from_iter(types.iter().map(|it| format!("'{it}'"))).join(", ");
        let condition = format!("repo = ?1 AND type NOT IN ('ASK', 'ANSWER') AND type IN ({types}) ORDER BY seq");
        self.entries_where(&condition, &[(**repo).into()])
    }

    pub fn lanes_landed_since(&self, repo: &Slug, time: Timestamp) -> Result<Vec<LaneId>> {
        let sql = r#"SELECT lane FROM history
                     WHERE repo = ?1 AND at >= ?2 AND kind = 'submit_changeset' AND verdict = '"grant"'"#;
        self.rows(sql, &[(**repo).into(), time.into()], |row| row.text())
    }

    /// The submits, the reviews and the landings, in order.
    pub fn answers_about_changes(&self, repo: &Slug) -> Result<Vec<AnswerRow>> {
        let sql = "SELECT lane, kind, actor, verdict, CASE WHEN kind IN ('work', 'resolve_conflict') THEN payload END
                   FROM history WHERE repo || '' = ?1 AND type = 'ANSWER' ORDER BY seq";
        self.rows(sql, &[(**repo).into()], |row| {
            Ok((row.text()?, row.text()?, row.text()?, row.json()?, row.optional_text()?))
        })
    }

    pub fn entry(&self, repo: &Slug, seq: u64) -> Result<Option<Entry>> {
        Ok(self.entries_where("seq = ?1 AND repo || '' = ?2", &[seq.into(), (**repo).into()])?.pop())
    }

    pub fn latest_entry(&self) -> Result<u64> {
        self.number("SELECT COALESCE(MAX(seq), 0) FROM history", &[])
    }

    pub fn append_event(
        &self,
        repo: &Slug,
        lane: &LaneId,
        agent: &AgentId,
        at: Timestamp,
        event: &Event,
    ) -> Result<()> {
        self.stamp()?;
        self.count_usage(repo, lane, agent, at, event)?;
        self.sql.execute(
            "INSERT INTO transcripts (seq, at, repo, lane, agent, event)
             VALUES ((SELECT COALESCE(MAX(seq), 0) + 1 FROM transcripts), ?1, ?2, ?3, ?4, ?5)",
            &[at.into(), (**repo).into(), (**lane).into(), (**agent).into(), Value::json(event)],
        )
    }

    pub fn events_after(&self, repo: &Slug, lane: &LaneId, seq: u64, latest: u64) -> Result<Vec<Recorded>> {
        self.rows(
            "SELECT * FROM (SELECT seq, at, agent, event FROM transcripts WHERE repo = ?1 AND lane = ?2 AND seq > ?3
                            ORDER BY seq DESC LIMIT ?4) AS latest ORDER BY seq",
            &[(**repo).into(), (**lane).into(), seq.into(), latest.into()],
            |row| Ok(Recorded { seq: row.take()?, at: row.time()?, agent: row.text()?, event: row.json()? }),
        )
    }
}
