//! Random requests to the real forge, beside a model of the protocol that says which it has to take.

use std::sync::Arc;

use zz::config::Home;
use zz::forge::ops::*;
use zz::forge::{Client, LocalForge, Login, RemoteForge};
use zz::git::{Change, EntryKind, Git, Version};
use zz::protocol::{AskId, AskStatus, Caller, Check, Slug, Task, Ticket, Verdict};

use crate::support::*;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Stage {
    Work,
    Review,
    Landing,
    Landed,
    Closed,
}

/// What the protocol says of one task.
#[derive(Debug)]
struct Expected {
    first: AskId,
    after: Option<usize>,
    stage: Stage,
    /// The Ask of that stage, and the landing that waits behind a review.
    step: AskId,
    landing: AskId,
    held: Option<Ticket>,
    stale: Vec<Ticket>,
}

struct Trial {
    client: Client,
    repo: Slug,
    git: Git,
    tasks: Vec<Expected>,
    random: fastrand::Rng,
}

impl Trial {
    fn is_free(&self, task: &Expected) -> bool {
        let is_ready = task.stage != Stage::Work || task.after.is_none_or(|at| self.tasks[at].stage == Stage::Landed);
        task.held.is_none() && is_ready && !matches!(task.stage, Stage::Landed | Stage::Closed)
    }

    async fn post(&mut self) {
        let after = self.random.choice(0..self.tasks.len()).filter(|_| self.random.u8(..3) == 0);
        let post = AskPost {
            after: Vec::from_iter(after.map(|at| self.tasks[at].first.clone())),
            ..AskPost::task(self.repo.clone(), &Task::new("A task"))
        };
        let id = self.client.call(post).await.unwrap().id;
        self.tasks.push(Expected {
            first: id.clone(),
            after,
            stage: Stage::Work,
            step: id.clone(),
            landing: id,
            held: None,
            stale: Vec::new(),
        });
    }

    async fn submit(&self, at: usize, ticket: Ticket) -> zz::error::Result<Submitted> {
        let (git, tip) = (&self.git, self.git.tip("main")?);
        let new = Some(Version { kind: EntryKind::Blob, id: git.store_blob(format!("{ticket:?}").as_bytes())? });
        let tree = git.tree_with(
            git.tree_of(&tip)?,
            &[Change { path: format!("task{at}").into(), renamed_from: None, old: None, new }],
        )?;
        let head = git.commit(tree, Some(&tip), &git.person_for(&self.client.caller().agent), "A change")?;
        self.client.call(ChangesetSubmit { ticket, head, remarks: Default::default() }).await
    }

    async fn follow_up(&mut self, at: usize) {
        let open = self.client.call(AskList { status: Some(AskStatus::Open), ..AskList::default() }).await.unwrap();
        let fresh = open.into_iter().find(|ask| self.tasks.iter().all(|task| task.step != ask.id)).unwrap();
        (self.tasks[at].stage, self.tasks[at].step) = (Stage::Work, fresh.id);
    }

    /// Lands a random start of the batch, and fails the change after it.
    async fn land(&mut self, ticket: Ticket) {
        let Landing::Verify { batch, .. } = self.client.call(LandPrepare { ticket: ticket.clone() }).await.unwrap()
        else {
            panic!()
        };
        let (good, check) = (self.random.usize(..=batch.len()), |passed| Check {
            command: "true".into(),
            passed,
            millis: 1,
            output: String::new(),
        });
        let passed = batch[..good].last().map(|it| (it.commit.clone(), Some(check(true))));
        self.client
            .call(LandFinish { ticket, passed, failed: batch.get(good).map(|it| (it.commit.clone(), check(false))) })
            .await
            .unwrap();
        for (place, candidate) in batch.iter().enumerate().take(good + 1) {
            let at = self
                .tasks
                .iter()
                .position(|task| task.step == candidate.ask && task.stage == Stage::Landing && task.held.is_none())
                .unwrap();
            if place < good { self.tasks[at].stage = Stage::Landed } else { self.follow_up(at).await }
        }
    }

    async fn finish(&mut self, at: usize, ticket: Ticket) {
        let answer =
            |verdict, follow_up| AskAnswer { ticket: ticket.clone(), verdict, reason: "Because".into(), follow_up };
        match (self.tasks[at].stage, self.random.u8(..10)) {
            (_, 0 | 1) => drop(self.client.call(AskRelease { ticket, why: Release::Freely }).await.unwrap()),
            (_, 2) => {
                self.tasks[at].stage =
                    self.client.call(answer(Verdict::Deny, false)).await.map(|_| Stage::Closed).unwrap()
            }
            (Stage::Work, _) => {
                let (submitted, task) = (self.submit(at, ticket).await.unwrap(), &mut self.tasks[at]);
                (task.stage, task.step, task.landing) = (Stage::Review, submitted.review, submitted.submit);
            }
            (Stage::Review, 3 | 4) => {
                self.client.call(answer(Verdict::Deny, true)).await.unwrap();
                self.follow_up(at).await;
            }
            (Stage::Review, _) => {
                self.client.call(answer(Verdict::Grant, false)).await.unwrap();
                (self.tasks[at].stage, self.tasks[at].step) = (Stage::Landing, self.tasks[at].landing.clone());
            }
            _ => self.land(ticket).await,
        }
    }

    async fn step(&mut self) {
        let Some(at) = self.random.choice(0..self.tasks.len()).filter(|_| self.random.u8(..14) > 0) else {
            return self.post().await;
        };
        let (task, repo) = (&self.tasks[at], self.repo.clone());
        match (self.random.u8(..8), task.held.clone(), task.stale.last().cloned()) {
            (0, _, Some(ticket)) => {
                assert!(
                    self.submit(at, ticket.clone()).await.is_err()
                        && self.client.call(LandPrepare { ticket: ticket.clone() }).await.is_err()
                );
                assert!(
                    self.client
                        .call(AskAnswer { ticket, verdict: Verdict::Deny, reason: String::new(), follow_up: false })
                        .await
                        .is_err()
                );
            }
            (1, ..) if task.stage == Stage::Review => {
                assert!(
                    self.client
                        .call(AskClaim { repo, id: task.landing.clone(), lane: None, lease_ms: None })
                        .await
                        .is_err()
                );
            }
            (2.., Some(ticket), _) if self.random.u8(..5) > 0 => {
                self.tasks[at].held = None;
                self.tasks[at].stale.push(ticket.clone());
                self.finish(at, ticket).await;
            }
            _ => {
                let claim =
                    self.client.call(AskClaim { repo, id: task.step.clone(), lane: None, lease_ms: None }).await;
                assert_eq!(claim.is_ok(), self.is_free(task), "{task:?}");
                claim.into_iter().for_each(|claim| self.tasks[at].held = Some(claim.ticket()));
            }
        }
    }

    async fn check(&self) {
        let with = async |status| {
            self.client.call(AskList { status: Some(status), ..AskList::default() }).await.unwrap().len()
        };
        assert_eq!(with(AskStatus::Open).await, self.tasks.iter().filter(|task| self.is_free(task)).count());
        assert_eq!(with(AskStatus::Claimed).await, self.tasks.iter().filter(|task| task.held.is_some()).count());
    }
}

#[tokio::test]
async fn the_forge_takes_exactly_the_requests_that_the_protocol_allows() {
    for seed in 0..4 {
        let world = World::small();
        let is_on_a_hub = world.join_the_chosen_forge().is_some();
        let repo = text(&world.json(&["repo", "create", "trial", "--verify", "true"])["slug"]);
        let home = Home::at(world.root.join("home/.zz"));
        let forge = LocalForge::open(&home).unwrap();
        let client = Client::new(Arc::new(forge), Caller { agent: "you@example.com".into(), autonomous: false });
        client.connect(Login::load(&home).unwrap().map(|login| RemoteForge::new(login.into(), &home)));
        let found = client.call(RepoGet { name: repo.clone() }).await.unwrap();
        assert_eq!(found.hub.is_some(), is_on_a_hub);
        client.fetch(&found, &[]).await.unwrap();
        let git = Git::open(&found.git_dir).unwrap();
        let mut trial =
            Trial { client, repo: repo.into(), git, tasks: Vec::new(), random: fastrand::Rng::with_seed(seed) };
        for _ in 0..300 {
            trial.step().await;
            trial.check().await;
        }
        trial.client.fetch(&found, &[]).await.unwrap();
        let log = trial
            .git
            .log(None, &trial.git.tip("main").unwrap())
            .unwrap()
            .map(|commit| commit.unwrap().message)
            .collect::<String>();
        assert!(trial.tasks.iter().any(|task| task.stage == Stage::Landed));
        for task in &trial.tasks {
            assert_eq!(
                log.matches(&format!("Zz-Ask: {}", task.first)).count(),
                usize::from(task.stage == Stage::Landed)
            );
        }
    }
}
