use std::collections::HashSet;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use super::lanes::{BRAKED, family};
use super::{Row, Tx, Value, prefix_range};
use crate::error::Result;
use crate::protocol::{AgentId, Ask, AskId, AskKind, AskStatus, Class, CommitId, LaneId, Slug, Timestamp};

/// An Ask with the bookkeeping that clients do not see.
#[derive(Debug, Clone)]
pub struct AskRecord {
    pub ask: Ask,
    pub process: Option<String>,
    pub lost_workers: u32,
    pub wait: Option<Wait>,
    pub candidate: Option<CommitId>,
    pub due: Option<Timestamp>,
}

/// Something outside the queue that has to change before an Ask is worth another try.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// Files of the user's checkout that are in the way, if that is what it waits for.
    pub paths: Option<Vec<String>>,
    /// How things stood when the wait began.
    pub fingerprint: String,
}

impl From<Ask> for AskRecord {
    fn from(ask: Ask) -> Self {
        Self { ask, process: None, lost_workers: 0, wait: None, candidate: None, due: None }
    }
}

impl Deref for AskRecord {
    type Target = Ask;
    fn deref(&self) -> &Ask {
        &self.ask
    }
}

impl DerefMut for AskRecord {
    fn deref_mut(&mut self) -> &mut Ask {
        &mut self.ask
    }
}

/// The Asks that match, the highest priority first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[schemars(rename = "AskList")]
pub struct AskFilter {
    pub repo: Option<Slug>,
    pub status: Option<AskStatus>,
    pub kind: Option<AskKind>,
    pub limit: Option<u64>,
}

impl AskFilter {
    /// The lists of several repos as one.
    pub fn in_order(&self, mut asks: Vec<Ask>) -> Vec<Ask> {
        asks.sort_by_key(|ask| (std::cmp::Reverse(ask.priority), ask.created_at));
        asks.truncate(self.limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX));
        asks
    }
}

fn select(condition: &str) -> String {
    format!(
        "SELECT id, repo, lane, kind, status, sender, holder, priority, depends_on, attempts, payload, reason, answer,
                outcome, work_lane, created_at, claimed_at, lease_until, fence, process, lost_workers, wait, candidate, due
         FROM asks WHERE {condition}"
    )
}

/// A review or a landing in a Lane that `is_summed_up` gets no payload or answer.
fn read_ask(row: &mut Row, is_summed_up: impl Fn(&LaneId) -> bool) -> Result<Ask> {
    let (id, repo, lane, kind) = (row.text()?, row.text()?, row.text()?, row.text::<AskKind>()?);
    let is_brief = matches!(kind.class(), Class::Review | Class::Land) && is_summed_up(&lane);
    Ok(Ask {
        id,
        repo,
        lane,
        kind,
        status: row.name()?,
        from: row.text()?,
        holder: row.optional_text()?,
        priority: row.take()?,
        depends_on: row.json()?,
        attempts: row.take()?,
        payload: row.json_unless(is_brief)?,
        reason: row.optional_text()?,
        answer: row.json_unless(is_brief)?,
        outcome: row.optional_name()?,
        work_lane: row.optional_text()?,
        created_at: row.time()?,
        claimed_at: row.optional_time()?,
        lease_until: row.optional_time()?,
        fence: row.take()?,
    })
}

fn read(row: &mut Row) -> Result<AskRecord> {
    Ok(AskRecord {
        ask: read_ask(row, |_| false)?,
        process: row.optional_text()?,
        lost_workers: row.take()?,
        wait: row.json()?,
        candidate: row.optional_text()?,
        due: row.optional_time()?,
    })
}

impl Tx<'_> {
    pub(super) fn asks_where(&self, condition: &str, params: &[Value]) -> Result<Vec<AskRecord>> {
        self.rows(&select(condition), params, read)
    }

    pub fn insert_ask(&self, ask: &Ask) -> Result<()> {
        self.sql.execute(
            "INSERT INTO asks (seq, id, repo, lane, kind, class, status, sender, priority, depends_on, attempts,
                               payload, reason, work_lane, created_at, fence, revision)
             VALUES ((SELECT COALESCE(MAX(seq), 0) + 1 FROM asks),
                     ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, 0, ?15)",
            &[
                (*ask.id).into(),
                (*ask.repo).into(),
                (*ask.lane).into(),
                ask.kind.to_string().as_str().into(),
                Value::name(Some(ask.urgency())),
                Value::name(Some(ask.status)),
                (*ask.from).into(),
                ask.priority.into(),
                Value::json(&ask.depends_on),
                u64::from(ask.attempts).into(),
                Value::json(&ask.payload),
                ask.reason.as_deref().into(),
                ask.work_lane.as_deref().into(),
                ask.created_at.into(),
                self.stamp()?.into(),
            ],
        )?;
        self.index_dependencies(ask)
    }

    /// Makes `ask` findable from what it depends on.
    pub fn index_dependencies(&self, ask: &Ask) -> Result<()> {
        let sql = "INSERT INTO dependencies (needs, ask) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        ask.depends_on.iter().try_for_each(|needs| self.sql.execute(sql, &[(**needs).into(), (*ask.id).into()]))
    }

    pub fn update_ask(&self, record: &AskRecord) -> Result<()> {
        self.sql.execute(
            "UPDATE asks SET status = ?2, holder = ?3, priority = ?4, depends_on = ?5, attempts = ?6, reason = ?7,
                    answer = ?8, outcome = ?9, work_lane = ?10, claimed_at = ?11, lease_until = ?12, fence = ?13,
                    process = ?14, lost_workers = ?15, wait = ?16, candidate = ?17, revision = ?18, due = ?20
             WHERE id = ?1 AND repo = ?19",
            &[
                (*record.id).into(),
                Value::name(Some(record.status)),
                record.holder.as_deref().into(),
                record.priority.into(),
                Value::json(&record.depends_on),
                u64::from(record.attempts).into(),
                record.reason.as_deref().into(),
                Value::json(&record.answer),
                Value::name(record.outcome),
                record.work_lane.as_deref().into(),
                record.claimed_at.into(),
                record.lease_until.into(),
                record.fence.into(),
                record.process.as_deref().into(),
                u64::from(record.lost_workers).into(),
                Value::json(&record.wait),
                record.candidate.as_deref().into(),
                self.stamp()?.into(),
                (*record.repo).into(),
                record.due.into(),
            ],
        )
    }

    /// Takes no revision: a renewal is no news, and wakes nobody.
    pub fn renew_lease(&self, ask: &Ask) -> Result<()> {
        let sql = "UPDATE asks SET lease_until = ?3 WHERE id = ?1 AND repo = ?2";
        self.sql.execute(sql, &[(*ask.id).into(), (*ask.repo).into(), ask.lease_until.into()])
    }

    pub fn extend_leases(&self, until: Timestamp) -> Result<()> {
        self.sql.execute("UPDATE asks SET lease_until = ?1 WHERE lease_until < ?1", &[until.into()])
    }

    /// Sets the Ask aside for this transaction, unless it has gone or another is about to claim it.
    pub fn reserve(&self, ask: &Ask) -> Result<bool> {
        let sql =
            format!("SELECT 1 FROM asks WHERE id = ?1 AND repo = ?2 AND status = 'open' {}", self.sql.skip_locked());
        Ok(self.number(&sql, &[(*ask.id).into(), (*ask.repo).into()])? == 1)
    }

    pub fn ask_exists(&self, id: &str) -> Result<bool> {
        Ok(self.number("SELECT 1 FROM asks WHERE id = ?1", &[id.into()])? == 1)
    }

    /// Enough matches to tell one from several.
    pub fn asks_with_prefix(&self, repo: &Slug, prefix: &str) -> Result<Vec<AskRecord>> {
        let [from, to] = prefix_range(prefix);
        // The `||` keeps the planner on the index of ids, rather than walking the repo's Asks.
        self.asks_where("id >= ?1 AND id < ?2 AND repo || '' = ?3 ORDER BY id LIMIT 6", &[from, to, (**repo).into()])
    }

    /// Highest priority first, then oldest first.
    pub fn asks(&self, filter: &AskFilter) -> Result<Vec<AskRecord>> {
        let kind = filter.kind.as_ref().map(AskKind::to_string);
        let given =
            [("repo", filter.repo.as_deref()), ("status", filter.status.map(Into::into)), ("kind", kind.as_deref())];
        let mut condition = "1 = 1".to_owned();
        let mut params = vec![filter.limit.unwrap_or(u64::MAX).into()];
        for (column, value) in given.into_iter().filter(|(_, value)| value.is_some()) {
            params.push(value.into());
            condition.push_str(&format!(" AND {column} = ?{}", params.len()));
        }
        self.asks_where(&format!("{condition} ORDER BY priority DESC, seq LIMIT ?1"), &params)
    }

    /// Without those in Lanes that are held or stopped.
    pub fn open_asks(
        &self,
        repo: &Slug,
        class: Class,
        not_from: Option<&AgentId>,
        limit: u64,
    ) -> Result<Vec<AskRecord>> {
        let free = match self.braked_lanes(repo)? {
            lanes if lanes.is_empty() => String::new(),
            lanes if lanes.iter().any(|lane| lane.id.is_root()) => return Ok(Vec::new()),
            _ => format!("AND COALESCE(work_lane, lane) NOT IN ({})", family(BRAKED)),
        };
        self.asks_where(&format!("status = 'open' AND repo = ?1 AND class = ?2 AND sender <> ?3 {free} ORDER BY priority DESC, seq LIMIT ?4"),
            &[(**repo).into(), Value::name(Some(class)), not_from.map_or("", |agent| agent).into(), limit.into()],
        )
    }

    /// In `lane` and those that were opened from it, oldest first.
    pub fn live_asks_under(&self, repo: &Slug, lane: &LaneId) -> Result<Vec<AskRecord>> {
        let is_live = "status IN ('open', 'blocked', 'claimed', 'paused', 'stuck')";
        let condition =
            format!("repo = ?1 AND {is_live} AND COALESCE(work_lane, lane) IN ({}) ORDER BY seq", family("id = ?2"));
        self.asks_where(&condition, &[(**repo).into(), (**lane).into()])
    }

    /// Whether `agent` has ever held or posted an Ask there, as far as is kept.
    pub fn has_seen(&self, repo: &Slug, agent: &AgentId) -> Result<bool> {
        let sql = "SELECT 1 FROM asks WHERE repo = ?1 AND ?2 IN (holder, sender)
                   UNION ALL SELECT 1 FROM transcripts WHERE repo = ?1 AND agent = ?2
                   UNION ALL SELECT 1 FROM history WHERE repo = ?1 AND actor = ?2 LIMIT 1";
        Ok(self.number(sql, &[(**repo).into(), (**agent).into()])? == 1)
    }

    pub fn open_reviews(&self, repo: &Slug) -> Result<u64> {
        self.number(
            "SELECT COUNT(*) FROM asks WHERE status = 'open' AND repo = ?1 AND class = 'review'",
            &[(**repo).into()],
        )
    }

    pub fn unanswered_onboarding(&self, repo: &Slug) -> Result<Vec<AskRecord>> {
        self.asks_where("class = 'onboard' AND answer IS NULL AND repo = ?1", &[(**repo).into()])
    }

    /// Those whose lease is over at `now`, or ends with a process on this machine.
    pub fn leases_at_risk(&self, now: Timestamp) -> Result<Vec<AskRecord>> {
        self.asks_where("lease_until IS NOT NULL AND (lease_until + 0 < ?1 OR process IS NOT NULL)", &[now.into()])
    }

    pub fn leased_asks(&self, repo: &Slug, class: Option<Class>) -> Result<Vec<AskRecord>> {
        let condition = "lease_until IS NOT NULL AND repo || '' = ?1 AND class || '' = COALESCE(?2, class)";
        self.asks_where(condition, &[(**repo).into(), Value::name(class)])
    }

    pub fn asks_held_by(&self, repo: &Slug, agent: &AgentId) -> Result<Vec<AskRecord>> {
        self.asks_where("holder = ?1 AND holder IS NOT NULL AND repo || '' = ?2", &[(**agent).into(), (**repo).into()])
    }

    pub fn waiting_asks(&self) -> Result<Vec<AskRecord>> {
        self.asks_where("wait IS NOT NULL", &[])
    }

    /// Every Ask that is a step of the task in `lane`, oldest first.
    pub fn steps_of(&self, repo: &Slug, lane: &LaneId) -> Result<Vec<AskRecord>> {
        self.asks_where("work_lane = ?1 AND repo || '' = ?2 ORDER BY seq", &[(**lane).into(), (**repo).into()])
    }

    pub fn dependants_of(&self, ask: &Ask) -> Result<Vec<AskRecord>> {
        let condition = "id IN (SELECT ask FROM dependencies WHERE needs = ?1) AND repo || '' = ?2";
        self.asks_where(condition, &[(*ask.id).into(), (*ask.repo).into()])
    }

    /// The reviews and landings of `landed` come without their payloads and answers, which are most of a long history.
    pub fn asks_changed_since(&self, repo: &Slug, revision: u64, landed: &HashSet<&LaneId>) -> Result<Vec<Ask>> {
        let params = [revision.into(), (**repo).into()];
        self.rows(&select(&super::changed_since(revision, "priority DESC, seq")), &params, |row| {
            read_ask(row, |lane| landed.contains(lane))
        })
    }

    /// Of each Ask that has changed, its repo and id and whether it is open.
    pub fn ask_news_since(&self, revision: u64) -> Result<Vec<(Slug, AskId, bool)>> {
        self.rows("SELECT repo, id, status FROM asks WHERE revision > ?1", &[revision.into()], |row| {
            Ok((row.text()?, row.text()?, row.name::<AskStatus>()? == AskStatus::Open))
        })
    }

    pub fn count_live_asks(&self) -> Result<Vec<(AskStatus, i64)>> {
        let sql = "SELECT status, COUNT(*) FROM asks WHERE answer IS NULL AND status <> 'dropped' GROUP BY status";
        self.rows(sql, &[], |row| Ok((row.name()?, row.take()?)))
    }
}
