//! The Asks that an MCP client holds. Each has a lease of this process's, and a thread for its checkout.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::{Error, ErrorKind, Result};
use crate::forge::ops::{AskAnswer, AskGet, AskRelease, Release};
use crate::protocol::{AskId, Claim, Class, Slug, Verdict};
use crate::threads::Locked;
use crate::work::{Pair, Surroundings, keep_working};

const MAX_CLAIMS: usize = 32;

pub enum Step {
    Submit { summary: String },
    Answer { verdict: Verdict, reason: String },
    Release,
}

type Order = (Step, oneshot::Sender<Result<Value>>);

pub struct Claims {
    at: Surroundings,
    held: Mutex<HashMap<(Slug, AskId), mpsc::UnboundedSender<Order>>>,
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Claims {
    pub fn new(at: Surroundings, stop: CancellationToken, tasks: TaskTracker) -> Self {
        Self { at, held: Mutex::default(), stop, tasks }
    }

    fn held(&self) -> MutexGuard<'_, HashMap<(Slug, AskId), mpsc::UnboundedSender<Order>>> {
        let mut held = self.held.locked();
        held.retain(|_, orders| !orders.is_closed());
        held
    }

    pub fn check_has_room(&self) -> Result<()> {
        if self.held().len() < MAX_CLAIMS {
            return Ok(());
        }
        Err(Error::conflict(format!("You hold {MAX_CLAIMS} Asks, which is the limit.")).hint("Submit or release one."))
    }

    /// Checks it out, and returns what its holder has to know.
    pub async fn take(&self, claim: Claim) -> Result<Value> {
        let ((orders, heard), (opened, opening)) = (mpsc::unbounded_channel(), oneshot::channel());
        self.held().insert((claim.ask.repo.clone(), claim.ask.id.clone()), orders);
        let (holder, runtime) =
            (Holder { at: self.at.clone(), claim, stop: self.stop.clone() }, tokio::runtime::Handle::current());
        self.tasks.spawn_blocking(move || runtime.block_on(holder.hold(opened, heard)));
        opening.await.unwrap_or_else(|_| Err(Error::interrupted()))
    }

    /// Nothing, if it is not held here.
    pub async fn order(&self, repo: Slug, id: AskId, step: Step) -> Option<Result<Value>> {
        let (done, outcome) = oneshot::channel();
        self.held().get(&(repo, id))?.send((step, done)).ok()?;
        outcome.await.ok()
    }
}

struct Holder {
    at: Surroundings,
    claim: Claim,
    stop: CancellationToken,
}

impl Holder {
    async fn hold(self, opened: oneshot::Sender<Result<Value>>, mut orders: mpsc::UnboundedReceiver<Order>) {
        let (ended, Claim { ask, lane, repo }) = (self.stop.child_token(), &self.claim);
        let (lease, lost) = (keep_working(self.at.client.clone(), self.claim.ticket(), self.at.lease), ended.clone());
        tokio::spawn(ended.clone().run_until_cancelled_owned(async move {
            lease.await;
            lost.cancel();
        }));
        let _end = ended.clone().drop_guard();
        let has_files = matches!(ask.kind.class(), Class::Work | Class::Resolve | Class::Review);
        let opening = has_files.then(|| Pair::open(&self.at, self.claim.clone(), mpsc::unbounded_channel().0, &ended));
        let pair = match futures_util::future::OptionFuture::from(opening).await.transpose() {
            Ok(pair) => pair,
            Err(error) => return drop(opened.send(Err(error))),
        };
        let notes = pair.as_ref().map(|pair| pair.opening.1.join("\n\n"));
        let path = pair.as_ref().map(|pair| pair.checkout().root().to_string_lossy());
        let about = json!({
            "id": ask.id, "repo": ask.repo, "kind": ask.kind, "lane": lane.id, "path": path, "description": ask.description(),
            "verify": repo.settings.verify, "notes": notes, "payload": (!has_files).then_some(&ask.payload),
        });
        let mut last = None;
        let is_wanted = opened.send(Ok(about)).is_ok();
        while let Some((step, done)) = ended.run_until_cancelled(orders.recv()).await.flatten().filter(|_| is_wanted) {
            match self.carry_out(pair.as_ref(), step, &ended).await {
                Err(error) if error.kind != ErrorKind::LostClaim => drop(done.send(Err(error))),
                outcome => {
                    last = Some((done, outcome));
                    break;
                }
            }
        }
        orders.close();
        let is_saved = match &last {
            Some((_, outcome)) => outcome.is_ok(),
            None => self.carry_out(pair.as_ref(), Step::Release, &ended).await.is_ok(),
        };
        futures_util::future::OptionFuture::from(pair.as_ref().map(|pair| pair.close(is_saved))).await;
        drop(pair);
        last.into_iter().for_each(|(done, outcome)| drop(done.send(outcome)));
    }

    /// An error leaves the claim as it is.
    async fn carry_out(&self, pair: Option<&Pair>, step: Step, cancel: &CancellationToken) -> Result<Value> {
        let (client, ticket) = (&self.at.client, self.claim.ticket());
        match (step, pair) {
            (Step::Submit { summary }, Some(pair)) if !pair.is_review() => {
                if let Some(problem) = pair.submit(&summary, cancel).await? {
                    return Err(Error::conflict(format!("It was not submitted. {problem}"))
                        .hint("Mend that, and submit again."));
                }
            }
            (Step::Submit { .. }, _) => {
                return Err(Error::invalid("Only a task is submitted.").hint("Use `ask_answer`."));
            }
            (Step::Answer { verdict, reason }, Some(pair)) => pair.answer(verdict, &reason).await?,
            (Step::Answer { verdict, reason }, None) => {
                drop(client.call(AskAnswer { ticket: ticket.clone(), verdict, reason, follow_up: true }).await?)
            }
            (Step::Release, Some(pair)) => pair.let_go(Release::Freely).await?,
            (Step::Release, None) => {
                drop(client.call(AskRelease { ticket: ticket.clone(), why: Release::Freely }).await?)
            }
        }
        Ok(json!(client.call(AskGet { repo: ticket.repo, id: ticket.id }).await?))
    }
}
