//! Replays the merges of a repo's history, and compares zz's structural merge with what their authors committed.
//!
//! `cargo bench --bench merges -- REPO`

use std::collections::BTreeSet;

use zz::error::Result;
use zz::git::{Git, GitCommand};
use zz::protocol::CommitId;

/// The lines of a file, in no order and without the blank ones or a last comma.
fn lines_of(git: &Git, tree: gix::ObjectId, path: &str) -> Result<Vec<String>> {
    let text = String::from_utf8_lossy(&git.file(tree, path)?.unwrap_or_default()).into_owned();
    let mut lines = Vec::from_iter(
        text.lines().map(|line| line.trim_end_matches([' ', ',']).to_owned()).filter(|line| !line.is_empty()),
    );
    lines.sort();
    Ok(lines)
}

fn main() -> Result<()> {
    let folder = std::path::PathBuf::from(std::env::args().nth(1).unwrap_or_default());
    let run =
        |args: &[&str]| GitCommand::new(&folder, args).run().map(|out| String::from_utf8_lossy(&out).into_owned());
    let (git, merges) =
        (Git::discover(&folder)?, run(&["rev-list", "--min-parents=2", "--max-parents=2", "--parents", "HEAD"])?);
    let [mut conflicted, mut whole, mut files, mut resolved, mut differing] = [0; 5];
    for line in merges.lines() {
        let [merge, onto, head] = Vec::from_iter(line.split(' '))[..] else { continue };
        let Ok(base) = run(&["merge-base", onto, head]) else { continue };
        let [merge, base, head, onto] = [merge, base.trim(), head, onto].map(CommitId::from);
        let Ok(by_lines) = git.merge(&base, &head, &onto).map(|merged| BTreeSet::from_iter(merged.conflicts)) else {
            continue;
        };
        if by_lines.is_empty() {
            continue;
        }
        let ours = zz::workspace::merge(&git, &base, &head, &onto)?;
        (conflicted, whole, files) =
            (conflicted + 1, whole + usize::from(ours.conflicts.is_empty()), files + by_lines.len());
        for path in by_lines.iter().filter(|path| !ours.conflicts.contains(path)) {
            resolved += 1;
            if lines_of(&git, ours.tree, path)? != lines_of(&git, git.tree_of(&merge)?, path)? {
                differing += 1;
                println!("differs: git diff {} {} -- {path}", ours.tree, merge.short());
            }
        }
    }
    println!("{} merges, of which {conflicted} conflict, in {files} files.", merges.lines().count());
    println!("zz resolves {whole} merges whole, and {resolved} files. {differing} of those differ from the authors'.");
    Ok(())
}
