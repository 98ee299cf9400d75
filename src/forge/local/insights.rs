//! Norms and traps. They are entries of the history, so each has its author, and they move with their repo.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::json;

use super::steering::Helm;
use super::{Op, Server, only};
use crate::error::{Error, Result};
use crate::forge::ops::{InsightAdd, InsightList, Serve};
use crate::protocol::{
    Entry, EntryType, Glob, Insight, Lesson, Outcome, ROOT_RUNG, Role, Rung, RungKind, Slug, Source, SourceKind,
    limits, short_id,
};

impl Serve<InsightAdd> for Server {
    fn serve(&self, InsightAdd { repo, mut lesson, ask }: InsightAdd) -> Result<Insight> {
        lesson.note = Vec::from_iter(lesson.note.split_whitespace()).join(" ");
        if !(1..=limits::INSIGHT_BYTES).contains(&lesson.note.len()) {
            let error = Error::invalid(format!("A note has from 1 to {} bytes.", limits::INSIGHT_BYTES));
            return Err(error.hint("Say one thing, in a sentence or two."));
        }
        lesson.path.as_deref().map(Glob::new).transpose()?;
        self.once(|op| {
            let repo = op.repo(&repo)?;
            op.require(&repo, Role::Contributor, "add an insight")?;
            // After its submit, the reviewer would not have seen it.
            let task = ask.as_ref().map(|id| op.ask(&repo.slug, id)).transpose()?;
            if task.as_ref().is_some_and(|it| it.holder.as_ref() != Some(&op.caller.agent) || !it.kind.makes_a_change())
            {
                return Err(Error::conflict("That is not a task that you hold.").hint("Leave out `ask`."));
            }
            let lane = task.map(|task| op.work_lane(&task)).transpose()?.flatten();
            let (known, id) = (op.insights(&repo.slug)?, short_id());
            let is_rival = |it: &&Insight| it.counts || it.by == op.caller.agent;
            if let Some(same) = known.iter().find(|it| it.counts && it.lesson == lesson) {
                return Ok(same.clone());
            }
            if known.iter().filter(is_rival).count() >= limits::INSIGHTS {
                return Err(Error::conflict(format!("The limit is {} insights.", limits::INSIGHTS))
                    .hint("Run `zz insight remove`."));
            }
            let counts = op.caller.is_person() && op.role(&repo) >= Some(Role::Maintainer);
            let payload = json!({ "description": lesson.to_string(), "id": id, "lesson": lesson, "counts": counts });
            op.record_in(&repo, lane.as_ref(), EntryType::Insight, payload)?;
            op.insights(&repo.slug)?.pop().ok_or_else(|| Error::failed("The insight was not stored."))
        })
    }
}

impl Serve<InsightList> for Server {
    fn serve(&self, request: InsightList) -> Result<Vec<Insight>> {
        self.read(|op| op.insights(&op.repo(&request.repo)?.slug))
    }
}

impl Server {
    /// Lists on `rung`, and on those below it, the insights that are about it.
    pub(super) fn with_insights(&self, repo: Slug, mut rung: Rung) -> Result<Rung> {
        for Insight { id, lesson, by, at, .. } in self.serve(InsightList { repo })?.into_iter().filter(|it| it.counts) {
            let glob = lesson.path.as_deref().map(Glob::new).transpose()?;
            let source = Source {
                author: Some(by.to_string()),
                at: Some(at),
                ..Source::new(SourceKind::Insight, id, lesson.to_string())
            };
            let mut rungs = vec![&mut rung];
            while let Some(rung) = rungs.pop() {
                let is_about_it = match (rung.kind, &glob) {
                    (RungKind::File, Some(glob)) => glob.covers(&rung.path),
                    (RungKind::Directory, Some(glob)) => glob.covers(&format!("{}/", rung.path)),
                    _ => rung.path == ROOT_RUNG,
                };
                is_about_it.then(|| rung.sources.insert(0, source.clone()));
                rungs.extend(&mut rung.children);
            }
        }
        Ok(rung)
    }
}

impl Op<'_> {
    pub(super) fn insights(&self, repo: &Slug) -> Result<Vec<Insight>> {
        let id_of = |entry: &Entry| entry.payload["id"].as_str().unwrap_or_default().to_owned();
        let entries = self.tx.steering_entries(repo, &[EntryType::Insight, EntryType::Accept, EntryType::Forget])?;
        let (fates, mut insights) =
            (HashMap::<_, _>::from_iter(entries.iter().map(|it| (id_of(it), it.entry_type))), Vec::new());
        let reverts = if entries.iter().all(|it| it.lane.is_root()) { HashMap::new() } else { self.reverts(repo)? };
        for entry in entries.into_iter().filter(|entry| entry.entry_type == EntryType::Insight) {
            let (id, lesson) = (id_of(&entry), Lesson::deserialize(&entry.payload["lesson"]));
            let fate = fates.get(&id).copied();
            let Some(lesson) = lesson.ok().filter(|_| fate != Some(EntryType::Forget)) else { continue };
            let counts = entry.payload["counts"] == true
                || fate == Some(EntryType::Accept)
                || (self.lane(repo, &entry.lane)?.landed.is_some()
                    && reverts.get(&*entry.ask).is_none_or(|it| it.outcome != Some(Outcome::Done)));
            insights.push(Insight { id: id.into(), lesson, by: entry.actor, lane: entry.lane, at: entry.at, counts });
        }
        Ok(insights)
    }
}

impl Helm<'_> {
    pub fn judge_insight(&self, typed: &str, verdict: EntryType) -> Result<Vec<String>> {
        let (mut insights, start) = (self.op.insights(&self.repo.slug)?, typed.trim().to_lowercase());
        insights.retain(|it| !start.is_empty() && it.id.starts_with(&start));
        let Insight { id, lesson, .. } = only(insights, "insight", typed, |it| it.id.to_string(), "zz insight list")?;
        let effect = format!("{} the {lesson}", if verdict == EntryType::Accept { "Accepted" } else { "Removed" });
        self.record(verdict, None, &effect, json!({ "id": id })).map(|()| vec![effect])
    }
}
