//! Watching and steering a project's standing agents. Every call here blocks.

use serde_json::json;

use crate::error::{Error, Result};
use crate::protocol::LaneId;
use crate::runtime::{self, Draft, GRACE, Overview, Place, Publication, State, scheduled_type, short_revision};
use crate::tui::tabs::{Command, Seen, Transcribed};
use crate::work::Surroundings;

/// The state is opened each time, as it may be made or removed meanwhile.
pub fn look(place: &Place, agent: Option<&str>, lane: Option<LaneId>) -> Result<Seen> {
    let state = State::open(place)?;
    let transcript = |(state, lane): (&State, LaneId)| {
        state.transcript(&lane).map(|events| (lane, Transcribed::of(0, &events).lines))
    };
    let transcript = state.as_ref().zip(lane).map(transcript).transpose()?;
    Ok(Seen { overview: Overview::of(place, state.as_ref(), agent)?.into(), transcript })
}

pub fn carry_out(at: &Surroundings, place: &Place, command: Command) -> Result<String> {
    match command {
        Command::Run(slug) => {
            let state = State::need(place)?;
            state.publish(Publication::new(&scheduled_type(&slug), "cli", json!({})))?;
            Ok(format!("{slug} {}", if state.is_up()? { "is queued to run" } else { "runs once the runtime is up" }))
        }
        Command::Retry(target) => {
            State::need(place)?.retry(Some(&target)).map(|ids| format!("Queued {} again", ids.len()))
        }
        Command::Reload(seen) => {
            let draft = Draft::read(place)?;
            if draft.revision() != seen {
                return Err(Error::conflict("The drafts have just changed.").hint("Look at them, and reload again."));
            }
            draft
                .activate(place, &at.home, &at.env)
                .map(|it| format!("Revision {} is active", short_revision(&it.revision_id)))
        }
        Command::Up => {
            let flags = ["up", "--detached"].into_iter().chain(at.leeway.no_sandbox.then_some("--no-sandbox"));
            let arguments = flags.chain(["--state-dir"]).map(Into::into).chain([place.state.clone().into()]);
            runtime::detach(&State::need(place)?, arguments.collect())
                .map(|()| "The runtime is up, and outlasts this app".into())
        }
        Command::Down => runtime::stop(place, GRACE, |_| ()).map(|_| "The runtime has stopped".into()),
    }
}
