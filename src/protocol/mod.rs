//! The nouns and their rules. Nothing here does I/O.

mod account;
mod ask;
mod budget;
mod changeset;
mod event;
mod id;
mod insight;
mod kind;
mod lane;
pub mod limits;
pub mod pattern;
mod policy;
mod repo;
mod rung;
mod standing;
mod subtask;
mod task_list;

pub use account::*;
pub use ask::*;
pub use budget::*;
pub use changeset::*;
pub use event::*;
pub use id::*;
pub use insight::*;
pub use kind::*;
pub use lane::*;
pub use policy::{Glob, Policy};
pub use repo::*;
pub use rung::*;
pub use standing::{Cause, ProjectEvent};
pub use subtask::SubTask;
pub use task_list::{TaskList, parse_task_list};

pub use jiff::Timestamp;

/// A time, as RFC 3339 writes it.
#[derive(schemars::JsonSchema)]
#[schemars(extend("format" = "date-time"))]
pub struct Time(pub String);

/// How long ago `then` was, in a few columns.
pub fn age(then: Timestamp, now: Timestamp) -> String {
    crate::text::brief_duration(now.duration_since(then).try_into().unwrap_or_default())
}

/// A date, a time, or a length of time before now.
pub fn time_ago(text: &str) -> Result<Timestamp, &'static str> {
    let zone = jiff::tz::TimeZone::system();
    let ago =
        || Timestamp::now().to_zoned_datetime(zone.clone()).checked_sub(text.parse::<jiff::Span>().ok()?.abs()).ok();
    let parsed = text.parse().ok().or_else(|| zone.to_timestamp(text.parse().ok()?).ok());
    parsed.or_else(|| Some(ago()?.timestamp())).ok_or("use a date, a date and time, or a length such as 2h or 3d")
}
