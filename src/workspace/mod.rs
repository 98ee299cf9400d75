//! Snapshots of the user's clone, checkouts outside it, and the one place from which commands are started in either.

mod checkout;
mod command;
mod detect;
mod environment;
mod fetch;
mod journal;
mod merge;
mod pool;
mod reclaim;
pub mod sandbox;
mod site;
mod snapshots;

pub use checkout::{Checkout, unsaved_diff};
pub use command::{Ending, Finished, Run, Shell};
pub use detect::{Detected, detect, is_prepare_input, package_script};
pub use fetch::script as fetch_script;
pub use journal::Journal;
pub use merge::merge;
pub use pool::{Pool, Purpose};
pub use reclaim::{Freed, reclaim_other_pools};
pub use sandbox::{Access, Limits, Sandbox};
pub use site::Site;
use site::submodule_paths;
pub use snapshots::{Restored, Snapshot, SnapshotKind, Snapshots, paths_of};
