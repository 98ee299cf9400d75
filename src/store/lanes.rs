use super::{Row, Tx, Value, prefix_range};
use crate::error::Result;
use crate::protocol::{Lane, LaneId, LaneStatus, Slug};

/// Without its maintainers and coordinators, who are its repo's.
fn read(row: &mut Row) -> Result<Lane> {
    Ok(Lane {
        coordinators: Vec::new(),
        maintainers: Vec::new(),
        repo: row.text()?,
        id: row.text()?,
        name: row.text()?,
        objective: row.text()?,
        status: row.name()?,
        origin: row.optional_text()?,
        related_lanes: row.json()?,
        scope: row.json()?,
        task: row.optional_text()?,
        agent: row.optional_text()?,
        head: row.optional_text()?,
        landed: row.optional_text()?,
        phase: row.optional_name()?,
        tokens: row.take()?,
        token_limit: row.take()?,
        created_at: row.time()?,
    })
}

pub(super) const BRAKED: &str = "brake IS NOT NULL AND status IN ('proposed', 'active')";

/// A query for the ids of the Lanes of repo `?1` that meet `condition`, and of those that were opened from them.
pub(super) fn family(condition: &str) -> String {
    format!(
        "WITH RECURSIVE family (id) AS (
             SELECT id FROM lanes WHERE repo = ?1 AND {condition}
             UNION SELECT lanes.id FROM family JOIN lanes ON lanes.repo = ?1 AND lanes.origin = family.id
         ) SELECT id FROM family"
    )
}

impl Tx<'_> {
    /// `condition` keeps to one repo.
    fn lanes_where(&self, condition: &str, params: &[Value]) -> Result<Vec<Lane>> {
        let sql = format!(
            "SELECT repo, id, name, objective, CASE WHEN {BRAKED} THEN brake ELSE status END, origin,
                    related_lanes, scope, task, agent, head, landed, phase, tokens, token_limit, created_at
             FROM lanes WHERE {condition}"
        );
        let mut lanes = self.rows(&sql, params, read)?;
        let repo = lanes.first().map(|lane| self.repo(&lane.repo)).transpose()?.flatten();
        let maintainers = repo.map(|repo| repo.maintainers()).unwrap_or_default();
        lanes
            .iter_mut()
            .for_each(|lane| (lane.maintainers, lane.coordinators) = (maintainers.clone(), maintainers.clone()));
        Ok(lanes)
    }

    pub fn set_brake(&self, lane: &Lane, brake: Option<LaneStatus>) -> Result<()> {
        let sql = "UPDATE lanes SET brake = ?3, revision = ?4 WHERE repo = ?1 AND id = ?2";
        self.sql.execute(sql, &[(*lane.repo).into(), (*lane.id).into(), Value::name(brake), self.stamp()?.into()])
    }

    /// The brake of one that is stored already stays as it is.
    pub fn save_lane(&self, lane: &Lane) -> Result<()> {
        let brake = Some(lane.status).filter(|status| status.is_braked());
        self.sql.execute(
            "INSERT INTO lanes (seq, repo, id, name, objective, status, origin, related_lanes, scope, task, agent,
                                head, landed, phase, tokens, token_limit, created_at, revision, brake)
             VALUES ((SELECT COALESCE(MAX(seq), 0) + 1 FROM lanes),
                     ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18)
             ON CONFLICT (repo, id) DO UPDATE SET status = ?5, scope = ?8, agent = ?10, head = ?11, landed = ?12,
                     phase = ?13, tokens = ?14, token_limit = ?15, revision = ?17",
            &[
                (*lane.repo).into(),
                (*lane.id).into(),
                lane.name.as_str().into(),
                lane.objective.as_str().into(),
                Value::name(Some(if brake.is_some() { LaneStatus::Active } else { lane.status })),
                lane.origin.as_deref().into(),
                Value::json(&lane.related_lanes),
                Value::json(&lane.scope),
                lane.task.as_deref().into(),
                lane.agent.as_deref().into(),
                lane.head.as_deref().into(),
                lane.landed.as_deref().into(),
                Value::name(lane.phase),
                lane.tokens.into(),
                lane.token_limit.into(),
                lane.created_at.into(),
                self.stamp()?.into(),
                Value::name(brake),
            ],
        )
    }

    /// Enough matches to tell one from several.
    pub fn lanes_with_prefix(&self, repo: &Slug, prefix: &str) -> Result<Vec<Lane>> {
        let [from, to] = prefix_range(prefix);
        self.lanes_where("repo = ?1 AND id >= ?2 AND id < ?3 ORDER BY id LIMIT 6", &[(**repo).into(), from, to])
    }

    pub fn lanes_named(&self, repo: &Slug, name: &str) -> Result<Vec<Lane>> {
        self.lanes_where("repo = ?1 AND name = ?2 LIMIT 6", &[(**repo).into(), name.into()])
    }

    pub fn braked_lanes(&self, repo: &Slug) -> Result<Vec<Lane>> {
        self.lanes_where(&format!("repo = ?1 AND {BRAKED}"), &[(**repo).into()])
    }

    /// `lane` and those that were opened from it.
    pub fn lanes_under(&self, repo: &Slug, lane: &LaneId) -> Result<Vec<LaneId>> {
        self.rows(&family("id = ?2"), &[(**repo).into(), (**lane).into()], |row| row.text())
    }

    /// `lane` and those that it was opened from.
    pub fn lanes_above(&self, repo: &Slug, lane: &LaneId) -> Result<Vec<LaneId>> {
        let sql = "WITH RECURSIVE line (id, origin) AS (
                       SELECT id, origin FROM lanes WHERE repo = ?1 AND id = ?2
                       UNION SELECT lanes.id, lanes.origin FROM line JOIN lanes ON lanes.repo = ?1 AND lanes.id = line.origin
                   ) SELECT id FROM line";
        self.rows(sql, &[(**repo).into(), (**lane).into()], |row| row.text())
    }

    /// Oldest first.
    pub fn lanes(&self, repo: &Slug) -> Result<Vec<Lane>> {
        self.lanes_where("repo = ?1 ORDER BY seq", &[(**repo).into()])
    }

    pub fn lanes_changed_since(&self, repo: &Slug, revision: u64) -> Result<Vec<Lane>> {
        self.lanes_where(&super::changed_since(revision, "seq"), &[revision.into(), (**repo).into()])
    }
}
