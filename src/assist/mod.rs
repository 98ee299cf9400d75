//! Chat: a conversation in the user's clone or about one Ask, and its slash commands. It takes orders and sends news,
//! and knows nothing of a screen.

mod agents;
mod asks;
mod chat;
pub mod commands;
mod files;
mod messages;
mod questions;
mod seat;
mod settings;
mod suggestions;
mod turn;
mod undo;

use std::path::PathBuf;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::sync::watch;

pub use messages::{Answer, Ending, Facts, News, Order, Question, Stance, Suggestion, Wish};
pub use suggestions::ranked;

use crate::agent::{Flow, Sources};
use crate::provider::Choice;
use crate::work::{Surroundings, Update};
use chat::Chat;

/// The most typing that a crash loses.
const DRAFT_PAUSE: Duration = Duration::from_millis(150);

/// What the command line says about a chat.
#[derive(Clone)]
pub struct Launch {
    pub sources: Sources,
    pub choice: Choice,
    /// The clone, and the id of the conversation in it. Without one, there is only work on Asks.
    pub clone: Option<(PathBuf, String)>,
    pub flow: Option<Flow>,
    pub max_turns: u32,
}

/// Runs until `orders` closes, then stops what is under way and pauses the Ask. It blocks on git, so it needs a thread
/// of its own.
pub async fn serve(at: Surroundings, launch: Launch, mut orders: UnboundedReceiver<Order>, tell: chat::Tell) {
    let ((updates, mut heard), (wanted, requests)) = (mpsc::unbounded_channel(), watch::channel(None));
    let chat = Chat::new(at, launch, tell, updates);
    chat.begin();
    let mut running = FuturesUnordered::new();
    let mut aside = std::pin::pin!(async { tokio::join!(chat.suggest(requests), chat.watch_the_model()) });
    let mut save_at = None;
    loop {
        let saving = futures_util::future::OptionFuture::from(save_at.map(tokio::time::sleep_until));
        tokio::select! {
            biased;
            Some(update) = heard.recv() => if let Update::Event { event, .. } = update { chat.tell(News::Event(event)) },
            order = orders.recv() => match order {
                None => break,
                Some(Order::Wake) => {}
                Some(Order::Send(line)) => running.push(chat.obey(line)),
                Some(Order::Interrupt) => chat.cancel().cancel(),
                Some(Order::Answer(answer)) => chat.asker.answer(answer),
                Some(Order::Suggest(values, query)) => drop(wanted.send_replace(Some((values, query)))),
                Some(Order::UseModel(choice)) => chat.use_model(choice),
                Some(Order::Draft(parts)) => {
                    chat.hold_draft(parts);
                    save_at.get_or_insert_with(|| tokio::time::Instant::now() + DRAFT_PAUSE);
                }
            },
            Some(()) = saving => {
                chat.save_draft();
                save_at = None;
            }
            Some(()) = running.next() => {}
            _ = &mut aside => break,
        }
    }
    chat.save_draft();
    chat.cancel().cancel();
    running.count().await;
    chat.put_down_the_ask().await;
}
