//! `/smallfry` and `/parallel`: the sub-agents, and the batches that they left unfinished.

use super::News;
use super::chat::Chat;
use super::commands::{Call, OnAgents, Values, first_word};
use crate::agent::smallfry::{Activity, Batch, LOG_LINES, Member};
use crate::error::{Context, Error, Result};
use crate::protocol::{Event, Level};
use crate::provider::Message;

const USUAL_TAIL: usize = 20;

impl Chat {
    fn member(&self, id: &str) -> Result<Member> {
        let is_meant = |member: &&Member| [&*member.id, member.id.trim_start_matches("smallfry-")].contains(&id);
        let found = self.roster.members().iter().find(is_meant).cloned();
        found.ok_or_else(|| Error::not_found(format!("There is no sub-agent `{id}`.")).hint("See `/smallfry list`."))
    }

    pub async fn on_agents(&self, verb: OnAgents, call: &Call<'_>) -> Result<()> {
        let (id, option) = first_word(call.rest);
        match verb {
            OnAgents::List => self.list_values(Values::Members, "No sub-agent has been started.")?,
            OnAgents::Batches => self.list_values(Values::Batches, "No batch is unfinished.")?,
            OnAgents::Info => {
                let Member { errand, activity, summary, tokens, stop, .. } = self.member(id)?;
                let rows = [
                    ("Role", errand.role.to_string()),
                    ("Status", activity.to_string()),
                    ("Task", errand.task),
                    ("Tokens", tokens.to_string()),
                    ("Stop requested", if stop.is_cancelled() { "yes" } else { "no" }.to_owned()),
                    ("Summary", summary),
                ];
                self.list(rows.map(|(term, value)| (term.to_owned(), value)), "");
            }
            OnAgents::Log => {
                let tail = option.strip_prefix("tail=").and_then(|count| count.parse().ok()).filter(|count| *count > 0);
                let (log, tail) = (self.member(id)?.log, tail.unwrap_or(USUAL_TAIL).min(LOG_LINES));
                let older = log.len().saturating_sub(tail);
                self.list(log.into_iter().skip(older).map(|line| (String::new(), line)), "It has done nothing yet.");
            }
            OnAgents::Stop => match self.member(id)? {
                Member { id, activity: activity @ (Activity::Done | Activity::Failed | Activity::Stopped), .. } => {
                    self.note(Level::Info, format!("{id} is {activity} already."));
                }
                member => member.stop.cancel(),
            },
            OnAgents::Resume | OnAgents::Delete => self.on_batch(verb, call).await?,
        }
        Ok(())
    }

    async fn on_batch(&self, verb: OnAgents, call: &Call<'_>) -> Result<()> {
        let seat = self.seat()?;
        let mut batches = Batch::unfinished(&seat.folder);
        batches.retain(|batch| batch.id.starts_with(call.rest));
        if batches.len() > 1 {
            // The tray opens on them.
            self.tell(News::Draft(format!("{} ", call.path)));
            return Ok(());
        }
        let batch = batches
            .pop()
            .ok_or_else(|| Error::not_found("There is no such unfinished batch.").hint("See `/parallel`."))?;
        if verb == OnAgents::Delete {
            std::fs::remove_file(batch.path(&seat.folder)).context("remove the batch")?;
            self.note(Level::Success, format!("Removed batch {}.", batch.id));
            return Ok(());
        }
        let ((project, provider), tell) = (self.equip(&seat).await?, &self.teller);
        let reports = self.smallfry(&seat, project, provider).run(batch, &|event| tell(News::Event(event))).await?;
        seat.conversation
            .add(Message::User(format!("[The sub-agents that were interrupted have now reported.]\n{reports}")))?;
        self.record(&seat, Event::Said { text: reports });
        Ok(())
    }
}
