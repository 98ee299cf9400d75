//! The claim on the review that is on screen. One task does it all in order, so a release never overtakes an answer.

use futures_util::future::OptionFuture;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::task::JoinSet;

use super::Link;
use crate::forge::ops::{AskAnswer, AskClaim, AskRelease, AskRenew, Release};
use crate::protocol::{AskId, Slug, Ticket, Verdict};
use crate::tui::messages::{Loaded, Msg};
use crate::work::keep_claim;

pub enum Errand {
    Hold(Slug, AskId),
    Release,
    Answer(AskAnswer),
}

/// The desk releases what it holds when the sender is dropped.
pub fn open(link: Link, tasks: &mut JoinSet<()>) -> UnboundedSender<Errand> {
    let (sender, mut errands) = mpsc::unbounded_channel();
    tasks.spawn(async move {
        let mut desk = Desk { link, held: None };
        loop {
            let at = &desk.link.at;
            let renewing =
                OptionFuture::from(desk.held.clone().map(|held| keep_claim(at.client.clone(), held, at.lease)));
            let errand = tokio::select! {
                errand = errands.recv() => errand,
                // The feed shows the review as free again, and the screen then asks for it.
                Some(()) = renewing => Some(Errand::Release),
            };
            match errand {
                Some(Errand::Hold(repo, id)) => desk.hold(repo, id).await,
                Some(Errand::Release) => desk.release().await,
                Some(Errand::Answer(answer)) => desk.answer(answer).await,
                None => return desk.release().await,
            }
        }
    });
    sender
}

struct Desk {
    link: Link,
    held: Option<Ticket>,
}

impl Desk {
    async fn hold(&mut self, repo: Slug, id: AskId) {
        let (client, lease_ms) = (self.link.at.client.clone(), self.link.at.lease.as_millis() as u64);
        let claimed = match self.held.clone().filter(|ticket| ticket.id == id) {
            Some(ticket) if client.call(AskRenew { ticket: ticket.clone(), lease_ms }).await.is_ok() => Ok(ticket),
            _ => {
                self.release().await;
                client
                    .call(AskClaim { repo, id: id.clone(), lane: None, lease_ms: Some(lease_ms) })
                    .await
                    .map(|claim| claim.ticket())
            }
        };
        self.held = claimed.clone().ok();
        self.link.send(Msg::Loaded(Loaded::Hold(id, claimed)));
    }

    async fn release(&mut self) {
        if let Some(ticket) = self.held.take() {
            // Whoever took the claim away has released it already.
            let _ = self.link.at.client.call(AskRelease { ticket, why: Release::Freely }).await;
        }
    }

    async fn answer(&mut self, answer: AskAnswer) {
        let done = match (answer.verdict, answer.follow_up) {
            (Verdict::Grant, _) => "Approved. It lands once verify passes on the merged tree.",
            (_, true) => "Sent back to an agent.",
            _ => "Turned down. Its Lane is closed, and its work is kept.",
        };
        // The review may have been claimed afresh while its answer was being typed.
        let ticket = self.held.clone().filter(|held| held.id == answer.ticket.id).unwrap_or(answer.ticket);
        let answered = self.link.at.client.call(AskAnswer { ticket, ..answer }).await;
        self.held.take_if(|held| answered.as_ref().is_ok_and(|ask| ask.id == held.id));
        self.link.send(Msg::Done(answered.map(|_| done.to_owned())));
    }
}
