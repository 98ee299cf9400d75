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
mod tools;
mod whole_file;

pub use conversation::{Conversation, Which};
pub use knowledge::Knowledge;
pub use permissions::{Approval, Approver, Kind, Permissions};
pub use project::{Leeway, Project, Setup};
pub use role::{Flow, Role};
pub use session::{Budget, Finish, Halt, MAX_TURNS, Session};
pub use tools::{Judgement, Toolbox};

pub type Emit<'a> = &'a (dyn Fn(crate::protocol::Event) + Sync);
