//! `zz review`: the full-screen review tab, or a prompt for each change.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio_util::sync::CancellationToken;

use super::context::{Context, Watch, stop_on_signal};
use super::output::{fields, has_terminal, remark};
use super::top;
use super::work::land_approved;
use crate::error::{Error, ErrorKind, Result};
use crate::forge::ops::{AskAnswer, AskClaim, AskQueryClaimable, AskRelease, GitDiff, GitShowFile, Release};
use crate::forge::{Client, Interest};
use crate::protocol::{Ask, AskId, Claim, Class, FileStatus, Proposal, Repo, Verdict, diff_text};
use crate::tui::{App, Tab};
use crate::work::keep_claim;

/// A longer file is shown by its diff alone.
const MAX_LISTED_BYTES: usize = 200_000;

#[derive(clap::Args)]
pub struct ReviewArgs {
    #[command(flatten)]
    watch: Watch,
    /// Print each change and prompt, in place of the full-screen view
    #[arg(long)]
    plain: bool,
}

pub async fn run(context: &Context, args: ReviewArgs) -> Result<()> {
    let repos = context.repos_to_serve(&args.watch, crate::protocol::Role::Maintainer).await?;
    if !args.plain && !context.out.json && has_terminal() {
        let app = top::app(context, &[Tab::Review], &repos);
        return top::open(context.surroundings()?, App { landing: repos, ..app }).await;
    }
    let (lines, typed) = mpsc::unbounded_channel();
    std::thread::spawn(move || io::stdin().lines().map_while(Result::ok).try_for_each(|line| lines.send(line)));
    let (client, stop) = (context.client()?, stop_on_signal()?);
    let mut desk = Desk { context, client, repos, typed, stop, seen: HashSet::new(), answered: Vec::new() };
    desk.run().await?;
    context.out.result(&desk.answered, |_| String::new())
}

struct Desk<'a> {
    context: &'a Context,
    client: &'a Client,
    repos: Vec<Repo>,
    typed: UnboundedReceiver<String>,
    stop: CancellationToken,
    seen: HashSet<AskId>,
    answered: Vec<Ask>,
}

enum Decision {
    Answer(Verdict, String),
    Skip,
    Leave,
}

impl Desk<'_> {
    async fn run(&mut self) -> Result<()> {
        let mut changes = self.client.changes(Interest::Changes)?;
        let mut has_said_so = false;
        loop {
            changes.mark_unchanged();
            if let Some(claim) = self.claim_next().await? {
                has_said_so = false;
                if !self.review(claim).await? {
                    return Ok(());
                }
                continue;
            }
            // This also lands what was waiting for a clean checkout.
            land_approved(self.context, self.repos.clone(), &self.stop).await?;
            if self.typed.is_closed() && (self.typed.is_empty() || !self.seen.is_empty()) {
                remark("Nothing more waits for your review.");
                return Ok(());
            }
            if !std::mem::replace(&mut has_said_so, true) {
                remark("Waiting for changes to review. Ctrl-C leaves.");
            }
            let nap = tokio::time::timeout(Duration::from_millis(500), changes.changed());
            let _ = self.stop.run_until_cancelled(nap).await.ok_or_else(Error::interrupted)?;
        }
    }

    async fn claim_next(&mut self) -> Result<Option<Claim>> {
        let repos = self.repos.iter().map(|repo| repo.slug.clone()).collect();
        let query = AskQueryClaimable { repos, classes: vec![Class::Review], limit: self.seen.len() + 16 };
        for ask in self.client.call(query).await?.into_iter().filter(|ask| !self.seen.contains(&ask.id)) {
            let lease_ms = Some(self.context.config.lease().as_millis() as u64);
            match self.client.call(AskClaim { repo: ask.repo, id: ask.id, lane: None, lease_ms }).await {
                Err(taken) if taken.kind == ErrorKind::Conflict => {}
                claimed => return claimed.map(Some),
            }
        }
        Ok(None)
    }

    /// False when the person has left.
    async fn review(&mut self, claim: Claim) -> Result<bool> {
        self.seen.insert(claim.ask.id.clone());
        let lease = tokio::spawn(keep_claim(self.client.clone(), claim.ticket(), self.context.config.lease()));
        let decision = match self.present(&claim).await {
            Ok(text) => {
                self.context.out.progress(&text);
                self.decide().await
            }
            Err(error) => {
                remark(&format!("Skipping {}: {}", claim.ask.id, error.with_hint()));
                Decision::Skip
            }
        };
        lease.abort();
        let Decision::Answer(verdict, reason) = decision else {
            // Whoever took the claim away has released it already.
            let _ = self.client.call(AskRelease { ticket: claim.ticket(), why: Release::Freely }).await;
            return if self.stop.is_cancelled() {
                Err(Error::interrupted())
            } else {
                Ok(matches!(decision, Decision::Skip))
            };
        };
        match self.client.call(AskAnswer { ticket: claim.ticket(), verdict, reason, follow_up: false }).await {
            Err(lost) if lost.kind == ErrorKind::LostClaim => remark(&lost.message),
            answered => self.answered.push(answered?),
        }
        if verdict == Verdict::Grant {
            land_approved(self.context, vec![claim.repo], &self.stop).await?;
        } else {
            remark(&format!(
                "Its Lane is closed. To send it back to an agent: `zz ask retry {} {}`.",
                claim.repo.slug.name(),
                claim.ask.id
            ));
        }
        Ok(true)
    }

    async fn present(&self, Claim { ask, lane, .. }: &Claim) -> Result<String> {
        let proposal: Proposal = ask.payload_as()?;
        let files = self.client.call(GitDiff::of(ask.repo.clone(), proposal.head.clone())).await?;
        let mut text =
            format!("\n━━ {} · review {} of {} · by {}\n", lane.name, ask.id, proposal.head.short(), ask.from);
        text += &fields(&[
            ("task", proposal.description.clone()),
            ("message", proposal.message.clone()),
            ("summary", proposal.summary.clone()),
            ("verify", proposal.verify_line()),
        ]);
        // The diff of a new file is all of it already.
        for file in files.iter().filter(|file| matches!(file.status, FileStatus::Modified | FileStatus::Renamed)) {
            let content = self
                .client
                .call(GitShowFile {
                    repo: ask.repo.clone(),
                    commit: Some(proposal.head.clone()),
                    path: file.path.clone(),
                })
                .await?;
            if let Some(content) = content.filter(|content| content.len() <= MAX_LISTED_BYTES) {
                text += &format!("\n=== all of {:?}\n", file.path);
                text.extend(content.lines().enumerate().map(|(index, line)| format!("{:>5}  {line}\n", index + 1)));
            }
        }
        Ok(format!("{text}\n{}", diff_text(&files)))
    }

    async fn decide(&mut self) -> Decision {
        // A key pressed before the change was on screen is no answer to it.
        while io::stdin().is_terminal() && self.typed.try_recv().is_ok() {}
        loop {
            let Some(line) = self.prompt("\napprove (a) / request changes (r) / skip (s): ").await else {
                return Decision::Leave;
            };
            match line.trim().to_lowercase().as_str() {
                "a" | "approve" => return Decision::Answer(Verdict::Grant, String::new()),
                "r" => {
                    return self
                        .prompt("reason: ")
                        .await
                        .map_or(Decision::Leave, |reason| Decision::Answer(Verdict::Deny, reason));
                }
                "s" | "skip" => return Decision::Skip,
                "q" | "quit" => return Decision::Leave,
                _ => remark("Type a, r or s, or q to leave."),
            }
        }
    }

    async fn prompt(&mut self, question: &str) -> Option<String> {
        let mut stream: Box<dyn Write> =
            if self.context.out.json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
        let _ = write!(stream, "{question}").and_then(|()| stream.flush());
        let line = self.stop.run_until_cancelled(self.typed.recv()).await.flatten();
        if line.is_none() || !io::stdin().is_terminal() {
            let _ = writeln!(stream);
        }
        line
    }
}
