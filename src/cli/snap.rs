//! `zz snap`, and `zz checkout`.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::BString;
use serde_json::json;

use super::clone::{CloneArgs, inside};
use super::context::Context;
use super::output::{fields, local_time, remark, table};
use crate::error::{Context as _, Error, Result};
use crate::git::{Extent, Git, Working};
use crate::protocol::limits;
use crate::text;
use crate::workspace::{Snapshot, SnapshotKind, Snapshots, paths_of};

#[derive(clap::Args)]
pub struct SnapArgs {
    #[command(subcommand)]
    command: SnapCommand,
    #[command(flatten)]
    clone: CloneArgs,
}

#[derive(clap::Subcommand)]
enum SnapCommand {
    /// Save the staged, unstaged and untracked files, and print the hash
    Create {
        #[arg(long, short, default_value = "Manual snapshot", value_name = "TEXT", allow_hyphen_values = true)]
        message: String,
        /// Ignored files or folders to save too
        #[arg(long, num_args = 1.., value_name = "PATH")]
        include: Vec<PathBuf>,
    },
    /// List the snapshots, newest first
    #[command(visible_alias = "ls")]
    List,
    /// Say what was staged, unstaged and untracked
    Show {
        hash: String,
        /// List every file too
        #[arg(long)]
        files: bool,
    },
    /// Compare a snapshot with the files as they are, or with another
    Diff {
        hash: String,
        other: Option<String>,
        /// Print the patch, rather than a line for each file
        #[arg(long)]
        code: bool,
    },
    /// Print a file's bytes
    Cat { hash: String, path: PathBuf },
    /// Write all the files into a new or empty folder
    Export { hash: String, folder: PathBuf },
    /// Put back the files and the index. What is there is saved first, and HEAD stays
    #[command(visible_alias = "checkout")]
    Restore(RestoreArgs),
    /// Remove a snapshot
    #[command(visible_alias = "rm")]
    Delete { hash: String },
    /// Remove every snapshot
    Clear {
        /// Without this, only say how many there are
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
struct RestoreArgs {
    hash: String,
    /// Also when there are uncommitted changes
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
pub struct CheckoutArgs {
    #[command(flatten)]
    restore: RestoreArgs,
    #[command(flatten)]
    clone: CloneArgs,
}

impl From<CheckoutArgs> for SnapArgs {
    fn from(args: CheckoutArgs) -> Self {
        Self { command: SnapCommand::Restore(args.restore), clone: args.clone }
    }
}

pub fn run(context: &Context, args: SnapArgs) -> Result<()> {
    let (git, out) = (&args.clone.open(context)?, &context.out);
    let snapshots = Snapshots(git);
    match args.command {
        SnapCommand::Create { message, include } => create(context, git, &message, &include),
        SnapCommand::List => out.result(&snapshots.all()?, |all| {
            let row = |it: &Snapshot| {
                [
                    it.hash.short().to_owned(),
                    local_time(it.at, "%Y-%m-%d %H:%M:%S"),
                    it.kind.to_string(),
                    text::headline(&it.message, 100),
                ]
            };
            table(["HASH", "TIME", "KIND", "MESSAGE"], all.iter().map(row), "No snapshots. `zz snap create` makes one.")
        }),
        SnapCommand::Show { hash, files } => show(context, git, &snapshots.find(&hash)?, files),
        SnapCommand::Diff { hash, other, code } => {
            let old = snapshots.find(&hash)?.state;
            let new = other.map_or_else(|| snapshots.now_beside(&old), |other| Ok(snapshots.find(&other)?.state))?;
            diff(context, git, &old, &new, code)
        }
        SnapCommand::Cat { hash, path } => {
            let (Snapshot { state, hash, .. }, path) = (snapshots.find(&hash)?, inside(context, git, &path)?);
            let found = git.entry(state.files, path.as_os_str().as_bytes())?.filter(|it| !it.is_tree());
            let version = found.ok_or_else(|| {
                Error::not_found(format!("That snapshot has no file `{}`.", path.display()))
                    .hint(format!("See `zz snap show {} --files`.", hash.short()))
            })?;
            let bytes = git.bytes_in(&state, path.as_os_str().as_bytes(), version)?;
            let encoded =
                base64::Engine::encode(&base64::prelude::BASE64_STANDARD, if out.json { &bytes[..] } else { &[] });
            out.verbatim(&json!({ "path": path.to_string_lossy(), "base64": encoded }), &bytes, "")
        }
        SnapCommand::Export { hash, folder } => export(context, git, &snapshots.find(&hash)?, &folder),
        SnapCommand::Restore(args) => restore(context, git, &snapshots.find(&args.hash)?, args.force),
        SnapCommand::Delete { hash } => {
            let snapshot = snapshots.find(&hash)?;
            snapshots.remove(|hash| *hash == snapshot.hash)?;
            out.result(&snapshot, |snapshot| format!("Removed snapshot {}.", snapshot.hash.short()))
        }
        SnapCommand::Clear { force } => {
            let (all, removed) = (text::count(snapshots.all()?.len(), "snapshot"), snapshots.remove(|_| force)?);
            let said = if force {
                format!("Removed {all}.")
            } else {
                format!("Nothing was removed. Add `--force` to remove {all}.")
            };
            out.result(&json!({ "removed": removed }), |_| said)
        }
    }
}

fn not_covered(git: &Git, state: &Working) -> Result<Vec<String>> {
    Ok(git.not_covered(state)?.iter().map(BString::to_string).collect())
}

fn create(context: &Context, git: &Git, message: &str, include: &[PathBuf]) -> Result<()> {
    limits::check_text("message", message)?;
    let find = |path: &PathBuf| -> Result<BString> {
        let inside = inside(context, git, path)?;
        let found = git.top()?.join(&inside).symlink_metadata().context(format_args!("include {}", path.display()));
        found.map(|_| inside.as_os_str().as_bytes().into()).map_err(|error| error.hint("Check the path."))
    };
    let state = git.capture(&include.iter().map(find).collect::<Result<Vec<_>>>()?)?;
    let (left_out, snapshot) = (not_covered(git, &state)?, Snapshots(git).save(state, SnapshotKind::Manual, message)?);
    if !left_out.is_empty() {
        let why = "a repository, a file over 100 MiB, or unreadable";
        remark(&format!("warning: not covered, and left alone by a restore ({why}): {}", text::some_of(&left_out)));
    }
    let mut result = json!(snapshot);
    result["not_covered"] = json!(left_out);
    context.out.result(&result, |_| snapshot.hash.to_string())
}

fn show(context: &Context, git: &Git, snapshot: &Snapshot, with_files: bool) -> Result<()> {
    let state = &snapshot.state;
    let (unstaged, untracked): (Vec<_>, Vec<_>) =
        git.unstaged_changes(state)?.into_iter().partition(|change| git.is_tracked_in(state, &change.path));
    let mut lists = vec![
        ("staged", paths_of(&git.staged_changes(state)?)),
        ("unstaged", paths_of(&unstaged)),
        ("untracked", paths_of(&untracked)),
        ("not_covered", not_covered(git, state)?),
    ];
    if with_files {
        lists.push(("files", paths_of(&git.files_in(state.files)?)));
    }
    let mut result = json!(snapshot);
    result["head"] = json!(state.head);
    lists.iter().for_each(|(name, paths)| result[name] = json!(paths));
    context.out.result(&result, |_| {
        let about = [
            ("snapshot", format!("{} ({})", snapshot.hash, snapshot.kind)),
            ("taken", local_time(snapshot.at, "%Y-%m-%d %H:%M:%S")),
            ("on", state.head.as_ref().map_or("no commit", |head| head.short()).to_owned()),
            ("message", snapshot.message.clone()),
        ];
        let lines = |paths: &[String]| paths.iter().map(|path| path.replace('\n', "␊") + "\n").collect();
        fields(&about.into_iter().chain(lists.iter().map(|(name, paths)| (*name, lines(paths)))).collect::<Vec<_>>())
    })
}

fn diff(context: &Context, git: &Git, old: &Working, new: &Working, is_patch: bool) -> Result<()> {
    let files = git.diff(old.files, new.files, Extent::Hunks)?;
    if is_patch && !files.is_empty() {
        return context.out.verbatim(&files, &git.patch(&git.changes(old.files, new.files)?)?, "");
    }
    context.out.result(&files, |files| {
        let (added, removed) = files.iter().fold((0, 0), |sum, file| (sum.0 + file.added, sum.1 + file.removed));
        let total = format!("{} changed, +{added} −{removed}", text::count(files.len(), "file"));
        let lines = files.iter().map(|file| file.title() + "\n").chain([total]);
        if files.is_empty() { "No differences.".to_owned() } else { lines.collect() }
    })
}

fn export(context: &Context, git: &Git, snapshot: &Snapshot, folder: &Path) -> Result<()> {
    let entries = std::fs::create_dir_all(folder).and_then(|()| std::fs::read_dir(folder));
    let entries = entries.context(format_args!("make {}", folder.display()));
    if entries.map_err(|error| error.hint("Name a folder that you can write to."))?.next().is_some() {
        let error = Error::conflict(format!("{} is not empty.", folder.display()));
        return Err(error.hint("Name a new folder, so that nothing is overwritten."));
    }
    let files = git.files_in(snapshot.state.files)?;
    git.write_files(folder, &files, &snapshot.state)?;
    context.out.result(&json!({ "path": folder.to_string_lossy(), "files": files.len() }), |_| {
        format!("Wrote {} to {}.", text::count(files.len(), "file"), folder.display())
    })
}

fn restore(context: &Context, git: &Git, snapshot: &Snapshot, force: bool) -> Result<()> {
    if let Some(dirty @ 1..) = (!force).then(|| git.uncommitted_files()) {
        let error = Error::conflict(format!("Your clone has {}.", text::count(dirty, "uncommitted file")));
        return Err(error.hint("Add `--force`. What it replaces is saved as a snapshot first."));
    }
    let restored = Snapshots(git).restore(snapshot)?;
    if !restored.left_alone.is_empty() {
        remark(&format!("warning: not covered, so left alone: {}", text::some_of(&restored.left_alone)));
    }
    if !restored.kept.is_empty() {
        remark(&format!("These untracked files are not in that snapshot, and stay: {}", text::some_of(&restored.kept)));
    }
    if snapshot.state.head != git.head() {
        remark(
            "warning: HEAD has moved since that snapshot, and stays. The commits since now show as staged changes, reversed.",
        );
    }
    let (saved, changed) = (&restored.saved.hash, &restored.changed);
    let result =
        json!({ "hash": snapshot.hash, "saved": saved, "changed_files": changed, "not_covered": restored.left_alone });
    context.out.result(&result, |_| {
        let (files, saved) = (text::count(changed.len(), "file"), saved.short());
        format!(
            "Restored {}, changing {files}. `zz checkout {saved} --force` brings back what was there.",
            snapshot.hash.short()
        )
    })
}
