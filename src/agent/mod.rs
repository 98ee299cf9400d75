//! The one agent engine: a conversation in which a model works on a checkout, reported as a stream of events.

pub mod context;
mod conversation;
pub mod flow;
mod history;
mod knowledge;
mod permissions;
mod project;
mod role;
mod session;
pub mod smallfry;
mod sources;
mod tools;
mod whole_file;

pub use conversation::{Conversation, Past, Which};
pub use knowledge::Knowledge;
pub use permissions::{Approval, Approver, Kind, Permissions, Vantage, exact_rule};
pub use project::Project;
pub use role::{Flow, Role};
pub use session::{Budget, Finish, Halt, MAX_TURNS, Meter, Session, USUAL_WINDOW, VERDICT_IN_WORDS};
pub use sources::{Leeway, Setup, Sources, hub_layer, settings_folder};
pub use tools::{Charter, Judgement, Seen, Staged, Tool, Toolbox, hides_by_name};
pub use whole_file::parse_verdict;

pub type Emit<'a> = &'a (dyn Fn(crate::protocol::Event) + Sync);
