//! What has been learned about a repo, for the tasks that come later.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AgentId, AskId, Glob, LaneId, Timestamp};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum InsightKind {
    /// How things are done here.
    Norm,
    /// What looks right, and is not.
    Trap,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lesson {
    pub kind: InsightKind,
    pub note: String,
    /// A glob, as in .gitignore. Without one, it is about the whole repo.
    pub path: Option<String>,
}

impl std::fmt::Display for Lesson {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place = self.path.as_ref().map(|path| format!(" for {path}")).unwrap_or_default();
        write!(f, "{}{place}: {}", self.kind, self.note)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Insight {
    pub id: AskId,
    #[serde(flatten)]
    pub lesson: Lesson,
    pub by: AgentId,
    pub lane: LaneId,
    #[schemars(with = "super::Time")]
    pub at: Timestamp,
    /// A maintainer wrote or accepted it, or its change has landed.
    pub counts: bool,
}

impl Insight {
    pub fn table(insights: &[Self]) -> String {
        let row = |Self { id, lesson, by, counts, .. }: &Self| {
            [
                id.to_string(),
                if *counts { "counts" } else { "pending" }.to_owned(),
                by.short().to_owned(),
                lesson.to_string(),
            ]
        };
        let rows = Vec::from_iter(insights.iter().map(row));
        if rows.is_empty() {
            "There are none yet. Keep one with `zz insight --norm <note>`.".to_owned()
        } else {
            crate::text::table(["ID", "STATE", "BY", "INSIGHT"], &rows)
        }
    }

    /// For whoever has just added it.
    pub fn fate(&self) -> String {
        let fate = if self.counts {
            "Later tasks are told of it."
        } else {
            "It counts once a maintainer accepts it, or its change lands."
        };
        format!("Kept as {} {}. {fate}", self.lesson.kind, self.id)
    }

    /// Takes from `all` those that count and are about one of `paths`, and words them for a model.
    pub fn take_for(all: &mut Vec<Self>, paths: &[String]) -> Option<String> {
        let covers = |glob: &String| Glob::new(glob).is_ok_and(|glob| paths.iter().any(|path| glob.covers(path)));
        let taken = all.extract_if(.., |it| it.counts && it.lesson.path.as_ref().is_none_or(covers));
        let lines: String = taken.map(|it| format!("\n- {}", it.lesson)).collect();
        (!lines.is_empty()).then(|| format!("Keep to this repository's norms, and avoid its traps:{lines}"))
    }
}
