//! Between a chat and the queue: handing a task over, and working on an Ask as a pair.

use super::chat::Chat;
use super::commands::{Call, OnAsk};
use super::seat::Seat;
use super::{News, Wish};
use crate::agent::Conversation;
use crate::error::{Error, ErrorKind, Result};
use crate::forge::ops::{AskGet, AskPost, Release, RepoList};
use crate::protocol::{AskId, Event, Level, Repo, Task, Verdict};
use crate::provider::Message;
use crate::text;
use crate::work::Pair;

const GIST_BYTES: usize = 6000;
const GIST_BYTES_PER_MESSAGE: usize = 1500;

/// The end of a conversation, without its tool calls.
fn gist(events: &[Event]) -> String {
    let said = events.iter().rev().filter_map(|event| match event {
        Event::User { text } => Some(("User", text)),
        Event::Said { text } => Some(("Assistant", text)),
        _ => None,
    });
    let mut gist = String::new();
    for (who, text) in said {
        gist.insert_str(0, &format!("{who}: {}\n\n", text::abridge(text.trim(), GIST_BYTES_PER_MESSAGE)));
        if gist.len() > GIST_BYTES {
            break;
        }
    }
    gist.trim_end().replace('\0', "")
}

fn last_reply(seat: &Seat) -> Option<String> {
    let said = |event| {
        if let Event::Said { text } = event { Some(text::abridge(&text, GIST_BYTES).into_owned()) } else { None }
    };
    seat.conversation.past().events.into_iter().rev().find_map(said)
}

impl Chat {
    pub async fn post(&self, description: &str) -> Result<()> {
        let (seat, client) = (self.seat()?, &self.at.client);
        let repo = match &seat.pair {
            Some(pair) => Some(pair.claimed().repo.clone()),
            None => client.repo_at(seat.git.top()?).await?,
        };
        let Some(repo) = repo else {
            self.note(Level::Info, "This clone has no queue yet. Link it, then send that again.");
            self.tell(News::Draft(format!("/ask {description}")));
            self.tell(News::Wish(Wish::Link(seat.git.top()?.to_owned())));
            return Ok(());
        };
        let background = Some(gist(&seat.conversation.past().events)).filter(|gist| !gist.is_empty());
        let ask = client.call(AskPost::task(repo.slug.clone(), &Task { background, ..Task::new(description) })).await?;
        let (title, branch) = (text::headline(description, 60), &repo.settings.branch);
        let caveat = if seat.git.uncommitted_files() > 0 { ", without your uncommitted changes" } else { "" };
        self.record(
            &seat,
            Event::note(Level::Success, format!("Posted {}: {title}\nIt starts from {branch}{caveat}.", ask.id)),
        );
        self.tell(News::Wish(Wish::Work(repo.into())));
        Ok(())
    }

    /// The Ask that `call` names, or else the one that is open.
    async fn meant(&self, call: &Call<'_>) -> Result<(Repo, AskId)> {
        let words: Vec<_> = call.rest.split_whitespace().collect();
        let Some((id, repo)) = words.split_last().filter(|(_, repo)| repo.len() < 2) else {
            let open = self.seat().ok().and_then(|seat| Some(seat.pair.as_ref()?.claimed().clone()));
            return open
                .map(|it| (it.repo, it.ask.id))
                .filter(|_| words.is_empty())
                .ok_or_else(|| call.misused("Which Ask?"));
        };
        let mut repos = self.at.client.call(RepoList::of(crate::forge::ops::Relation::Watched)).await?;
        repos.retain(|it| repo.iter().all(|name| [&*it.slug, it.slug.name()].contains(name)));
        for repo in repos {
            if let Ok(ask) = self.at.client.call(AskGet { repo: repo.slug.clone(), id: (*id).into() }).await {
                return Ok((repo, ask.id));
            }
        }
        Err(Error::not_found(format!("There is no Ask `{id}`.")).hint("The tray lists them after `/claim`."))
    }

    pub async fn claim(&self, call: &Call<'_>) -> Result<()> {
        let (repo, id) = self.meant(call).await?;
        let open = self.seat().ok().filter(|seat| seat.pair.is_some() && seat.conversation.id == *id);
        let (open, folder) = (
            open.map(|seat| seat.conversation.clone()),
            Conversation::folder(&self.at.home, &repo.git_dir.join("asks"))?,
        );
        // First, as a new claim would end that of the zz which has it open.
        let held = || Conversation::open(&folder, id.to_string(), Default::default())?.hold();
        let elsewhere = |error: Error| {
            if error.kind == ErrorKind::Conflict {
                Error::conflict(format!("Ask {id} is open in another zz.")).hint("Pause it there first.")
            } else {
                error
            }
        };
        let (is_open, conversation) = (open.is_some(), open.map_or_else(held, Ok).map_err(elsewhere)?);
        let claim = Pair::claim(&self.at, repo.slug, id).await?;
        if self.put_down_the_ask_unless(is_open).await && !is_open {
            self.tell(News::Wish(Wish::Leave { is_over: false, is_for_another: true }));
        }
        self.note(Level::Info, format!("Claimed {}. Checking it out…", claim.lane.name));
        let sitting = async {
            let pair = Pair::open(&self.at, claim, self.updates.clone(), &self.cancel()).await?;
            self.save_draft();
            self.seat.take();
            self.sit(pair.checkout().own_git()?, Some(pair), folder, conversation)
        };
        let sat = sitting.await;
        self.seat().is_err().then(|| self.begin());
        sat?;
        self.introduce(&*self.seat()?).await
    }

    async fn introduce(&self, seat: &Seat) -> Result<()> {
        let Some(pair) = &seat.pair else { return Ok(()) };
        let feedback = pair.claimed().ask.payload["feedback"].as_str().map(str::to_owned);
        feedback.into_iter().chain(pair.strays()?).for_each(|warning| self.note(Level::Warning, warning));
        if !seat.is_briefed.get() && self.provider(&self.setup()?.config).is_ok() {
            self.converse(&pair.opening.0).await.map_or_else(|error| self.report(error), drop);
        }
        let next = match (pair.is_review(), seat.is_briefed.get()) {
            (true, _) => self.show_diff().await.map(|()| "`/approve` it, `/request-changes`, or ask about it.")?,
            (_, true) => "Ask for changes, or `/submit` it. `/diff` shows the draft.",
            _ => "The model has written no draft. Edit the files in a shell, and `/submit` them.",
        };
        self.note(Level::Info, next);
        Ok(())
    }

    pub async fn put_down_the_ask(&self) {
        self.put_down_the_ask_unless(false).await;
    }

    /// Returns whether there was one. One that `is_retaken` has a new claim, which the old cannot pause.
    async fn put_down_the_ask_unless(&self, is_retaken: bool) -> bool {
        self.save_draft();
        let seat = self.seat.borrow_mut().take_if(|seat| seat.pair.is_some());
        let Some(pair) = seat.as_ref().and_then(|seat| seat.pair.as_ref()) else { return false };
        pair.close(!is_retaken && pair.let_go(Release::Pause).await.is_ok()).await;
        true
    }

    pub async fn on_ask(&self, verb: OnAsk, reason: &str) -> Result<()> {
        let seat = self.seat()?;
        let Some(pair) = &seat.pair else { return Ok(()) };
        let (name, or) = (seat.title(), |usual: &str| if reason.is_empty() { usual } else { reason }.to_owned());
        let result = match verb {
            OnAsk::Commit => {
                let said =
                    if pair.commit().await? { "The draft is saved in its shard." } else { "Nothing is changed yet." };
                self.record(&seat, Event::note(Level::Success, said));
                return Ok(());
            }
            OnAsk::Submit => match pair.submit(&last_reply(&seat).unwrap_or_default(), &self.cancel()).await? {
                None => Ok(format!("Submitted {name} for review.")),
                Some(problem) => {
                    seat.conversation
                        .add(Message::User(format!("[I tried to submit this, and could not.]\n{problem}")))?;
                    let error = Error::failed(format!(
                        "It was not submitted. {}.",
                        text::headline(&problem, 200).trim_end_matches([':', '.'])
                    ));
                    return Err(error.hint("The model has been told. Ask it for a fix, or make one yourself."));
                }
            },
            OnAsk::Deny => pair.answer(Verdict::Deny, &or("Declined.")).await.map(|()| format!("Declined {name}.")),
            OnAsk::Approve => pair.answer(Verdict::Grant, &or("Approved.")).await.map(|()| {
                self.tell(News::Wish(Wish::Land(pair.claimed().repo.clone().into())));
                let own = if seat.git.uncommitted_files() > 0 { ", without your edits here," } else { "" };
                format!("Approved {name}. It lands{own} once verify passes on the merged tree.")
            }),
            OnAsk::RequestChanges if reason.is_empty() => {
                self.note(
                    Level::Info,
                    "Say what should change. The model's last reply is in the composer, to start from.",
                );
                self.tell(News::Draft(format!("/request-changes {}", last_reply(&seat).unwrap_or_default())));
                return Ok(());
            }
            OnAsk::RequestChanges => {
                pair.answer(Verdict::Deny, reason).await.map(|()| format!("Sent {name} back, as a follow-up Ask."))
            }
            OnAsk::Release => {
                pair.let_go(Release::Freely).await.map(|()| format!("Released {name}. Its draft is kept."))
            }
            OnAsk::Pause => pair.let_go(Release::Pause).await.map(|()| format!("Paused {name}. You keep the claim.")),
        };
        let is_over = !matches!(verb, OnAsk::Pause | OnAsk::Release);
        // A lost claim must not keep the user from leaving.
        let result = match result {
            Err(error) if is_over || error.kind != ErrorKind::LostClaim => return Err(error),
            result => result,
        };
        pair.close(result.is_ok()).await;
        self.save_draft();
        self.seat.take();
        drop(seat);
        self.tell(News::Wish(Wish::Leave { is_over, is_for_another: false }));
        self.begin();
        self.tell(News::Farewell(result.unwrap_or_else(|_| {
            format!("Your claim on {name} had ended. Its files are there when it is claimed again.")
        })));
        Ok(())
    }
}
