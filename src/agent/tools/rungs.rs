//! The Ladder, less what the model may not read.

use super::{Attempt, Done, Toolbox, search};
use crate::agent::permissions::Kind;
use crate::ladder::{describe_hit, describe_rung};
use crate::protocol::{ROOT_RUNG, Rung, RungKind};
use crate::text;

const READ_BYTES: usize = 20_000;
const SUMMARY_COLUMNS: usize = 140;

impl Toolbox {
    fn permitted(&self, mut rung: Rung, hidden: &[String]) -> Option<Rung> {
        let is_folder = matches!(rung.kind, RungKind::Repo | RungKind::Directory);
        let is_of_a_file = !is_folder && (rung.kind <= RungKind::Dependencies || rung.kind == RungKind::FileChange);
        let is_denied =
            |path: &str| self.permissions.denies(Kind::Read, path) || self.permissions.denies(Kind::Ladder, path);
        if rung.path != ROOT_RUNG && is_denied(&rung.path) {
            return None;
        }
        if is_of_a_file && !self.permissions.on_file(Kind::Ladder, &rung.path).is_allowed {
            return None;
        }
        // A folder's summary is made from its files.
        let prefix = if rung.kind == RungKind::Repo { String::new() } else { format!("{}/", rung.path) };
        if is_folder && hidden.iter().any(|path| path.starts_with(&prefix)) {
            rung.summary.clear();
        }
        rung.children = rung.children.into_iter().filter_map(|child| self.permitted(child, hidden)).collect();
        Some(rung)
    }

    fn all_permitted(&self, rungs: Vec<Rung>) -> Vec<Rung> {
        let has_rules = !self.permissions.denied_paths(Kind::Read).is_empty();
        let hidden = if has_rules { self.survey().hidden } else { Vec::new() };
        let hidden: Vec<_> = hidden.iter().map(|path| self.relative(path)).filter(|it| !self.is_secret(it)).collect();
        rungs.into_iter().filter_map(|rung| self.permitted(rung, &hidden)).collect()
    }

    /// A few lines for each.
    pub fn describe_hits(&self, rungs: Vec<Rung>) -> Vec<String> {
        self.all_permitted(rungs).iter().map(|rung| describe_hit(rung, SUMMARY_COLUMNS).trim_end().to_owned()).collect()
    }

    pub(super) async fn ladder_search(&self, query: String) -> Attempt {
        let rungs = self.knowledge.search(query).await.map_err(|error| error.message)?;
        Ok(search::listing(self.describe_hits(rungs), "rung"))
    }

    pub(super) async fn ladder_read(&self, path: String) -> Attempt {
        let rung = self.knowledge.read(path).await.map_err(|error| error.message)?;
        let rung = self.all_permitted(vec![rung]).pop().ok_or("Reading that is denied.")?;
        Ok(Done::new(text::abridge(&describe_rung(&rung), READ_BYTES).into_owned(), ""))
    }
}
