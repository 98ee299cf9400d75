//! What goes on beside the work on any claimed Ask: its lease is renewed, and its transcript is written.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::error::ErrorKind;
use crate::forge::Client;
use crate::forge::ops::{AskCheck, AskRenew, Bar, TranscriptAppend};
use crate::protocol::{Claim, Event, LaneId, Level, Ticket, Timestamp};
use crate::threads::Locked;

const CHECK_INTERVAL: Duration = Duration::from_millis(400);
const TRANSCRIPT_INTERVAL: Duration = Duration::from_millis(200);

/// Renews a lease for as long as this is polled. Returns when the claim has been lost.
pub async fn keep_claim(client: Client, ticket: Ticket, lease: Duration) {
    loop {
        tokio::time::sleep(lease / 3).await;
        let renewed = client.call(AskRenew { ticket: ticket.clone(), lease_ms: lease.as_millis() as u64 }).await;
        if renewed.is_err_and(|error| error.kind == ErrorKind::LostClaim) {
            return;
        }
    }
}

/// The same, but it also returns soon after the work has been stopped, vetoed or closed. Then it may say why.
pub async fn keep_working(client: Client, ticket: Ticket, lease: Duration) -> Option<String> {
    let watching = async {
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            match client.call(AskCheck { ticket: ticket.clone(), model: None }).await {
                Ok(Some(Bar::ForNow(reason))) => return Some(reason),
                Err(error) if error.kind == ErrorKind::LostClaim => return None,
                _ => {}
            }
        }
    };
    tokio::select! {
        reason = watching => reason,
        () = keep_claim(client.clone(), ticket.clone(), lease) => None,
    }
}

#[derive(Clone)]
pub struct Holding {
    client: Client,
    ticket: Ticket,
    lane: LaneId,
    unsent: Arc<Mutex<Vec<(Timestamp, Event)>>>,
    /// Held while some are on their way.
    sending: Arc<tokio::sync::Mutex<()>>,
}

impl Holding {
    pub fn new(client: Client, claim: &Claim) -> Self {
        Self {
            client,
            ticket: claim.ticket(),
            lane: claim.lane.id.clone(),
            unsent: Arc::default(),
            sending: Arc::default(),
        }
    }

    /// Does `work` under the claim, and cancels `lost` if that ends first.
    pub async fn during<T>(&self, lease: Duration, lost: CancellationToken, work: impl Future<Output = T>) -> T {
        let ended = CancellationToken::new();
        let end = ended.clone().drop_guard();
        let scribe = tokio::spawn(self.clone().write_transcript(ended.clone()));
        let (lease, holding) = (keep_working(self.client.clone(), self.ticket.clone(), lease), self.clone());
        tokio::spawn(ended.run_until_cancelled_owned(async move {
            lease.await.into_iter().for_each(|reason| holding.record(&Event::note(Level::Warning, reason)));
            lost.cancel();
        }));
        let outcome = work.await;
        drop(end);
        let _ = scribe.await;
        outcome
    }

    /// Adds an event to the transcript, if that keeps its kind.
    pub fn record(&self, event: &Event) {
        if !event.is_detail() && !matches!(event, Event::Delta { .. }) {
            self.unsent.locked().push((Timestamp::now(), event.clone()));
        }
    }

    /// Sends events to the forge in batches, so that a talkative model does not cost a write each.
    pub async fn write_transcript(self, ended: CancellationToken) {
        loop {
            let has_ended = tokio::time::timeout(TRANSCRIPT_INTERVAL, ended.cancelled()).await.is_ok();
            self.flush().await;
            if has_ended {
                return;
            }
        }
    }

    pub async fn flush(&self) {
        let _turn = self.sending.lock().await;
        let events = std::mem::take(&mut *self.unsent.locked());
        if !events.is_empty() {
            let (repo, lane) = (self.ticket.repo.clone(), self.lane.clone());
            // If the forge cannot be written, the job's own next request says so.
            let sent = self.client.call(TranscriptAppend { repo, lane, events: events.clone() }).await;
            if sent.is_err_and(|error| error.kind == ErrorKind::Unreachable) {
                self.unsent.locked().splice(..0, events);
            }
        }
    }
}
