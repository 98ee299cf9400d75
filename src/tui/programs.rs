//! The user's own programs, which borrow the terminal.

use std::path::Path;

use tokio::process::Command;

use crate::config::{self, Env};
use crate::error::{Context, Error, Result};
use crate::protocol::limits;

pub async fn shell(folder: Option<&Path>, env: &Env) -> Result<()> {
    let program = env.get("SHELL").unwrap_or("sh");
    let mut shell = Command::new(program);
    shell.current_dir(folder.unwrap_or(Path::new("."))).status().await.map(drop).context(format_args!("run {program}"))
}

/// `text`, as the user leaves it.
pub async fn editor(text: String, env: &Env) -> Result<String> {
    let program = env.first_of(&["VISUAL", "EDITOR"]).unwrap_or("vi");
    let file = tempfile::Builder::new().suffix(".md").tempfile().context("make a file for the editor")?;
    config::write_file(file.path(), text.as_bytes())?;
    // The variable may have arguments too.
    let mut editor = Command::new("sh");
    let status = editor.args(["-c", &format!("{program} \"$1\""), "sh"]).arg(file.path()).status().await;
    if !status.context(format_args!("run {program}"))?.success() {
        return Err(Error::failed(format!("`{program}` failed, so the draft is as it was.")).hint("Check $EDITOR."));
    }
    config::read_file(file.path(), limits::DRAFT_BYTES as u64)
}
