//! `zz completions` and `zz man`.

use std::path::Path;

use clap::CommandFactory;

use super::Cli;
use super::output::Output;
use crate::error::{Context, Result};

/// With every subcommand's arguments, which are otherwise added only when it is run.
fn whole() -> clap::Command {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    command
}

pub fn completions(out: &Output, shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut whole(), "zz", &mut script);
    out.verbatim(&String::from_utf8_lossy(&script), &script, "")
}

pub fn man(out: &Output, folder: &Path) -> Result<()> {
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(whole(), folder));
    written
        .context(format_args!("write in {}", folder.display()))
        .map_err(|it| it.hint("Name a folder of your own."))?;
    out.result(&folder, |folder| format!("The pages are in {}.", folder.display()))
}
