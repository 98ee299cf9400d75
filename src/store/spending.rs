//! The tokens in the transcripts, summed so that a budget is quick to check.

use super::{Tx, Value};
use crate::error::Result;
use crate::protocol::{AgentId, Event, LaneId, Slug, Timestamp, Usage};

/// More in one reply is no real count, and would overflow a sum.
const MAX_TOKENS: u64 = 1 << 32;

fn day_of(time: Timestamp) -> Value {
    time.as_second().div_euclid(86_400).into()
}

impl Tx<'_> {
    pub(super) fn count_usage(
        &self,
        repo: &Slug,
        lane: &LaneId,
        agent: &AgentId,
        at: Timestamp,
        event: &Event,
    ) -> Result<()> {
        let Event::Usage { input, output, cached, model } = event else { return Ok(()) };
        let [input, output, cached] = [input, output, cached].map(|tokens| MAX_TOKENS.min(*tokens).into());
        let model = crate::text::headline(model, 200);
        self.sql.execute(
            "INSERT INTO spending (repo, lane, agent, model, day, input, output, cached)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
             ON CONFLICT (repo, lane, agent, model, day) DO UPDATE
             SET input = spending.input + ?6, output = spending.output + ?7, cached = spending.cached + ?8",
            &[
                (**repo).into(),
                (**lane).into(),
                (**agent).into(),
                model.as_str().into(),
                day_of(at),
                input,
                output,
                cached,
            ],
        )
    }

    fn usage_where(&self, condition: &str, params: &[Value]) -> Result<Vec<Usage>> {
        let sql = format!(
            "SELECT agent, model, CAST(SUM(input) AS BIGINT), CAST(SUM(output) AS BIGINT), CAST(SUM(cached) AS BIGINT)
             FROM spending WHERE repo = ?1 {condition} GROUP BY agent, model"
        );
        self.rows(&sql, params, |row| {
            Ok(Usage {
                agent: row.text()?,
                model: row.text()?,
                input: row.take()?,
                output: row.take()?,
                cached: row.take()?,
            })
        })
    }

    pub fn usage(&self, repo: &Slug) -> Result<Vec<Usage>> {
        self.usage_where("", &[(**repo).into()])
    }

    pub fn usage_in_lane(&self, repo: &Slug, lane: &LaneId) -> Result<Vec<Usage>> {
        self.usage_where("AND lane = ?2", &[(**repo).into(), (**lane).into()])
    }

    pub fn usage_on_day(&self, repo: &Slug, time: Timestamp) -> Result<Vec<Usage>> {
        self.usage_where("AND day = ?2", &[(**repo).into(), day_of(time)])
    }
}
