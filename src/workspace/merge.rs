//! Carrying a change onto a newer commit: by lines, and where those conflict, by structure.

use crate::error::Result;
use crate::git::{Change, Git, Merged, Version};
use crate::protocol::CommitId;
use crate::syntax;

/// `onto` with the difference between `base` and `head` applied.
pub fn merge(git: &Git, base: &CommitId, head: &CommitId, onto: &CommitId) -> Result<Merged> {
    let Merged { tree, conflicts } = git.merge(base, head, onto)?;
    if conflicts.is_empty() {
        return Ok(Merged { tree, conflicts });
    }
    let (trees, mut resolved, mut left) =
        ([git.tree_of(base)?, git.tree_of(onto)?, git.tree_of(head)?], Vec::new(), Vec::new());
    for path in conflicts {
        match merge_file(git, &path, trees)? {
            Some(new) => resolved.push(Change { path: path.into(), renamed_from: None, old: None, new: Some(new) }),
            None => left.push(path),
        }
    }
    Ok(Merged { tree: git.tree_with(tree, &resolved)?, conflicts: left })
}

fn merge_file(git: &Git, path: &str, trees: [gix::ObjectId; 3]) -> Result<Option<Version>> {
    let [base, ours, theirs] = trees.map(|tree| {
        let version = git.entry(tree, path.as_bytes()).ok()?.filter(Version::is_plain_file)?;
        Some((version.kind, String::from_utf8(git.content(Some(version)).ok()??).ok()?))
    });
    let (Some(base), Some(ours), Some(theirs)) = (base, ours, theirs) else { return Ok(None) };
    let kind = if base.0 == theirs.0 { ours.0 } else { theirs.0 };
    let merged = syntax::merge_additions(path, &base.1, &ours.1, &theirs.1);
    merged.map(|text| Ok(Version { kind, id: git.store_blob(text.as_bytes())? })).transpose()
}
