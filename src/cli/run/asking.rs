//! Questions for a user who is at the terminal.

use std::io::Write;
use std::path::PathBuf;

use async_trait::async_trait;
use indicatif::{ProgressBar, ProgressDrawTarget};
use tokio_util::sync::CancellationToken;

use crate::agent::{Approval, Approver};
use crate::cli::context::Context;
use crate::cli::output::remark;
use crate::config::{Home, Layer};
use crate::error::Result;

fn answer_to(question: &str) -> String {
    // What was typed before the question is no answer to it.
    let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
    let _ = write!(std::io::stderr(), "{question} ");
    std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default().trim().to_owned()
}

pub fn offer_to_accept(context: &Context, layers: &[Layer]) -> Result<()> {
    for layer in layers {
        let keys = layer.withheld(&context.home, !context.no_sandbox());
        if keys.is_empty() {
            continue;
        }
        remark(&format!("{} sets {}:\n{}", layer.path.display(), keys.join(", "), layer.redacted()));
        if ["y", "yes"].contains(&answer_to("Accept these settings? [y/N]").to_lowercase().as_str()) {
            layer.accept(&context.home)?;
        }
    }
    Ok(())
}

pub struct AtTerminal {
    pub bar: ProgressBar,
    pub home: Home,
    pub root: PathBuf,
    pub cancel: CancellationToken,
}

#[async_trait(?Send)]
impl Approver for AtTerminal {
    async fn ask(&self, command: &str, rule: &str) -> Approval {
        let was_shown = !self.bar.is_hidden();
        self.bar.set_draw_target(ProgressDrawTarget::hidden());
        // The bar's line is left behind.
        let _ = write!(std::io::stderr(), "\r\x1b[2K");
        remark(&format!("The model wants to run:\n    {}", command.trim().replace('\n', "\n    ")));
        let question = "[y] once  [a] this session  [s] this repo  [g] always  [n] no, or type why not:";
        let answer = self.cancel.run_until_cancelled(tokio::task::spawn_blocking(|| answer_to(question))).await;
        let answer = answer.and_then(Result::ok).unwrap_or_default();
        let typed = answer.to_lowercase();
        let key = if typed == "yes" { Some('y') } else { typed.parse().ok() };
        let warn = |warning| remark(&format!("warning: {warning}"));
        let approval = key.and_then(|key| Approval::for_key(key, rule, (&self.home, &self.root), warn));
        let approval =
            approval.unwrap_or(Approval::Refused(if ["n", "no"].contains(&&*typed) { String::new() } else { answer }));
        if was_shown {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        approval
    }
}
