//! Standing agents: Markdown files that wake on a schedule or an event. A run is an Ask in a queue of the project's own.

mod control;
mod host;
mod overview;
mod place;
mod powers;
mod reload;
mod retrying;
mod routing;
mod schedule;
mod source;
mod state;
mod status;
mod template;

pub use control::{GRACE, detach, stop};
pub use host::{Host, Log};
pub use overview::{Change, Listed, Overview, Row, Run};
pub use place::Place;
pub use powers::powers;
pub use reload::Reloaded;
pub use routing::{Publication, scheduled_type};
pub use source::{Agent, Draft, Problem, Severity};
pub use state::{Member, State, short_revision};
pub use status::{ActiveProject, Counts, Health, Status};
