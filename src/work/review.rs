//! The Asks that a model answers without changing anything: `changeset_review`, and kinds that zz does not know.

use super::job::{Job, Stop};
use super::outsider::Outsider;
use crate::agent::{Judgement, Role, VERDICT_IN_WORDS, parse_verdict};
use crate::error::Result;
use crate::forge::ops::{AskAnswer, GitDiff, Release};
use crate::protocol::{CommitId, Insight, Level, Phase, Proposal, Verdict, diff_text, limits};
use crate::text;
use crate::workspace::{Checkout, Purpose};

const MAX_DIFF_BYTES: usize = 60_000;

impl Job {
    pub(super) async fn review(&self) -> Result<(), Stop> {
        let proposal: Proposal = self.claim.ask.payload_as()?;
        let checkout = self.checkout_at(Some(&proposal.head)).await?;
        let request = self.review_request(&proposal, &checkout).await?;
        self.enter(Phase::Reviewing);
        let Some(program) = self.worker.options.reviewer() else {
            return self.answer_by_model(Role::Reviewer, &checkout, &request).await;
        };
        let mut outsider = Outsider::new(self, program, Role::Reviewer, &checkout).await?;
        let said = outsider.ask(&format!("{request}\n\nChange nothing. {VERDICT_IN_WORDS}"), None).await?;
        // An agent that has said what it is about to do puts its verdict at the start of a later line.
        let last = ["\nAPPROVE", "\nREQUEST CHANGES"].into_iter().filter_map(|word| said.rfind(word)).max();
        let judgement = parse_verdict(&said).or_else(|| parse_verdict(&said[last?..]));
        let missing =
            || Release::Failed(format!("The reviewer gave no verdict. It said: {}", text::abridge(&said, 1000)));
        self.answer(Some(judgement.ok_or_else(|| Stop::Release(missing()))?), String::new()).await
    }

    pub(super) async fn review_request(&self, proposal: &Proposal, checkout: &Checkout) -> Result<String> {
        let mut files = self.client().call(GitDiff::of(self.claim.repo.slug.clone(), proposal.head.clone())).await?;
        let toolbox = self.toolbox(Role::Reviewer, checkout)?;
        for file in
            files.iter_mut().filter(|file| file.old_path.iter().chain([&file.path]).any(|it| toolbox.is_hidden(it)))
        {
            "[Reading this file is denied.]\n".clone_into(&mut file.hunks);
        }
        let mut diff = toolbox.masked(&diff_text(&files));
        if diff.len() > MAX_DIFF_BYTES {
            let titles: Vec<_> = files.iter().map(|file| file.title()).collect();
            let (shown, all) = (text::abridge(&diff, MAX_DIFF_BYTES), titles.join("\n"));
            diff = format!(
                "{shown}\nThe diff was cut. Read the rest in the files:\n{}",
                text::abridge(&all, MAX_DIFF_BYTES)
            );
        }
        let paths = Vec::from_iter(files.into_iter().flat_map(|file| file.old_path.into_iter().chain([file.path])));
        let insights = Insight::take_for(&mut self.knowledge().insights().await?, &paths)
            .map(|it| it + "\n\n")
            .unwrap_or_default();
        Ok(format!(
            "Review this change.\n\nTask: {}\n\nThe author's summary: {}\n\nVerify: {}\n\n{insights}{diff}",
            proposal.description,
            proposal.summary,
            proposal.verify_line()
        ))
    }

    pub(super) async fn respond(&self) -> Result<(), Stop> {
        let ask = &self.claim.ask;
        let role = if ask.kind.to_string().ends_with("request") { Role::Decider } else { Role::Responder };
        let checkout = self.checkout_at(None).await?;
        self.enter(Phase::Working);
        self.answer_by_model(role, &checkout, &format!("A `{}` from {}:\n\n{:#}", ask.kind, ask.from, ask.payload))
            .await
    }

    /// Without a `commit`, at the branch's tip.
    pub(super) async fn checkout_at(&self, commit: Option<&CommitId>) -> Result<Checkout> {
        let git = self.fetch(commit.as_slice()).await?;
        let commit = &commit.cloned().map_or_else(|| git.tip(&self.claim.repo.settings.branch), Ok)?;
        let checkout = self.checkout(&self.claim.repo, Purpose::Work)?;
        self.fill(&checkout, commit, git.tree_of(commit)?).await.map(|()| checkout)
    }

    async fn answer_by_model(&self, role: Role, checkout: &Checkout, request: &str) -> Result<(), Stop> {
        let emit = |event| self.emit(event);
        let finish = self.session(role, checkout, &emit).await?.run(request).await?;
        self.answer(finish.judgement, finish.text).await
    }

    async fn answer(&self, judgement: Option<Judgement>, said: String) -> Result<(), Stop> {
        let (verdict, reason) = match judgement {
            Some(judgement) => (if judgement.approve { Verdict::Grant } else { Verdict::Deny }, judgement.reason),
            None => (Verdict::Complete, said),
        };
        let reason = text::abridge(&reason.replace('\0', ""), limits::TEXT_BYTES / 2).into_owned();
        let ask = self
            .deliver(AskAnswer { ticket: self.claim.ticket(), verdict, reason: reason.clone(), follow_up: true })
            .await?;
        let level = if verdict == Verdict::Deny { Level::Warning } else { Level::Success };
        self.note(level, format!("{} {}: {}", ask.status, ask.id, text::headline(&reason, 200)));
        Ok(())
    }
}
