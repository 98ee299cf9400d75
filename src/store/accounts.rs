//! A hub's own tables: who is known, the secrets given out, what each person tracks, and receipts.

use strum::{EnumString, IntoStaticStr};

use super::{Tx, Value, prefix_range};
use crate::error::Result;
use crate::protocol::{AgentId, Slug, Timestamp};

#[derive(Debug, Clone, Copy, PartialEq, EnumString, IntoStaticStr, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Standing {
    Invited,
    /// Came in by the allow-list, which decides each sign-in anew.
    Allowed,
    Removed,
    Managed,
}

#[derive(Debug, Clone, Copy, PartialEq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum PassKind {
    /// For the API and git.
    Token,
    /// A browser's cookie.
    Session,
    Invite,
    /// A person's consent, which a waiting `zz login` trades for a token.
    Approval,
}

/// What a secret is good for.
#[derive(Debug, Clone)]
pub struct Pass {
    pub hash: String,
    pub kind: PassKind,
    /// The first invite is for whoever opens it.
    pub agent: Option<AgentId>,
    pub autonomous: bool,
    pub parent: Option<String>,
    pub expires_at: Option<Timestamp>,
}

pub struct Receipt {
    /// A digest, which tells a retry from another request with the same key.
    pub request: String,
    /// JSON.
    pub result: String,
}

impl Tx<'_> {
    pub fn fact(&self, name: &str) -> Result<Option<String>> {
        Ok(self.rows("SELECT value FROM facts WHERE name = ?1", &[name.into()], |row| row.text())?.pop())
    }

    pub fn set_fact(&self, name: &str, value: &str) -> Result<()> {
        let sql = "INSERT INTO facts (name, value) VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET value = ?2";
        self.sql.execute(sql, &[name.into(), value.into()])
    }

    pub fn standing(&self, agent: &str) -> Result<Option<Standing>> {
        Ok(self.rows("SELECT standing FROM agents WHERE name = ?1", &[agent.into()], |row| row.name())?.pop())
    }

    pub fn save_agent(&self, agent: &AgentId, standing: Standing, now: Timestamp) -> Result<()> {
        self.sql.execute(
            "INSERT INTO agents (name, standing, created_at) VALUES (?1, ?2, ?3)
             ON CONFLICT (name) DO UPDATE SET standing = ?2",
            &[(**agent).into(), Value::name(Some(standing)), now.into()],
        )
    }

    /// `person` and their managed agents, each with the time it was made and how many tokens it has.
    pub fn agents_of(&self, person: &str) -> Result<Vec<(AgentId, Timestamp, u64)>> {
        let [from, to] = prefix_range(&format!("{person}["));
        self.rows(
            "SELECT name, created_at, (SELECT COUNT(*) FROM passes WHERE agent = name AND kind = 'token')
             FROM agents WHERE name = ?1 OR (name >= ?2 AND name < ?3) ORDER BY name",
            &[person.into(), from, to],
            |row| Ok((row.text()?, row.time()?, row.take()?)),
        )
    }

    pub fn people(&self) -> Result<Vec<(AgentId, Standing)>> {
        let sql = "SELECT name, standing FROM agents WHERE standing <> 'managed' ORDER BY name";
        self.rows(sql, &[], |row| Ok((row.text()?, row.name()?)))
    }

    pub fn save_pass(&self, pass: &Pass) -> Result<()> {
        self.sql.execute(
            "INSERT INTO passes (hash, kind, agent, autonomous, parent, expires_at) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT DO NOTHING",
            &[
                pass.hash.as_str().into(),
                Value::name(Some(pass.kind)),
                pass.agent.as_deref().into(),
                i64::from(pass.autonomous).into(),
                pass.parent.as_deref().into(),
                pass.expires_at.into(),
            ],
        )
    }

    pub fn extend_pass(&self, hash: &str, until: Timestamp) -> Result<()> {
        self.sql.execute("UPDATE passes SET expires_at = ?2 WHERE hash = ?1", &[hash.into(), until.into()])
    }

    /// Unless it has expired.
    pub fn pass(&self, hash: &str, kind: PassKind, now: Timestamp) -> Result<Option<Pass>> {
        let found = self.rows(
            "SELECT agent, autonomous, parent, expires_at FROM passes
             WHERE hash = ?1 AND kind = ?2 AND (expires_at IS NULL OR expires_at > ?3)",
            &[hash.into(), Value::name(Some(kind)), now.into()],
            |row| {
                Ok(Pass {
                    hash: hash.to_owned(),
                    kind,
                    agent: row.optional_text()?,
                    autonomous: row.take::<u8>()? != 0,
                    parent: row.optional_text()?,
                    expires_at: row.optional_time()?,
                })
            },
        );
        Ok(found?.pop())
    }

    /// With all that are derived from them.
    fn delete_passes_where(&self, condition: &str, value: Value) -> Result<()> {
        let sql = format!(
            "WITH RECURSIVE ended (hash) AS (
                 SELECT hash FROM passes WHERE {condition}
                 UNION SELECT passes.hash FROM passes JOIN ended ON passes.parent = ended.hash)
             DELETE FROM passes WHERE hash IN (SELECT hash FROM ended)"
        );
        self.sql.execute(&sql, &[value])
    }

    pub fn delete_pass(&self, hash: &str) -> Result<()> {
        self.delete_passes_where("hash = ?1", hash.into())
    }

    pub fn pass_hashes_of(&self, agent: &AgentId) -> Result<Vec<String>> {
        self.rows("SELECT hash FROM passes WHERE agent = ?1", &[(**agent).into()], |row| row.text())
    }

    pub fn delete_open_invites(&self) -> Result<()> {
        self.sql.execute("DELETE FROM passes WHERE agent IS NULL", &[])
    }

    pub fn set_tracking(&self, person: &str, repo: &Slug, is_tracked: bool) -> Result<()> {
        self.sql.execute(
            "INSERT INTO tracking (person, repo, is_tracked) VALUES (?1, ?2, ?3)
             ON CONFLICT (person, repo) DO UPDATE SET is_tracked = ?3",
            &[person.into(), (**repo).into(), i64::from(is_tracked).into()],
        )
    }

    pub fn tracking(&self, person: &str) -> Result<Vec<(Slug, bool)>> {
        let sql = "SELECT repo, is_tracked FROM tracking WHERE person = ?1";
        self.rows(sql, &[person.into()], |row| Ok((row.text()?, row.take::<u8>()? != 0)))
    }

    /// False if the key has one already.
    pub fn add_receipt(
        &self,
        key: &str,
        request: &str,
        result: &impl serde::Serialize,
        now: Timestamp,
    ) -> Result<bool> {
        let added = self.number(
            "INSERT INTO receipts (key, request, at, result) VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING RETURNING 1",
            &[key.into(), request.into(), now.into(), Value::json(result)],
        );
        Ok(added? == 1)
    }

    pub fn receipt(&self, key: &str) -> Result<Option<Receipt>> {
        let sql = "SELECT request, result FROM receipts WHERE key = ?1";
        Ok(self
            .rows(sql, &[key.into()], |row| {
                Ok(Receipt { request: row.text()?, result: row.optional_text()?.unwrap_or_else(|| "null".to_owned()) })
            })?
            .pop())
    }

    pub fn delete_expired(&self, now: Timestamp, receipts_before: Timestamp) -> Result<()> {
        self.delete_passes_where("expires_at < ?1", now.into())?;
        self.sql.execute("DELETE FROM receipts WHERE at < ?1", &[receipts_before.into()])
    }
}
