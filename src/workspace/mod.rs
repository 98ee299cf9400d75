//! Checkouts outside the user's clone, and the one place from which commands are started in them.

mod checkout;
mod command;
mod detect;
mod environment;
mod pool;

pub use checkout::{Checkout, unsaved_diff};
pub use command::{Ending, Finished, Run, Shell};
pub use detect::{Detected, detect};
pub use pool::{Pool, Purpose};
