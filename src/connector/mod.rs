//! Clients for services other than models.

mod github;

pub use github::{GitHub, Page};
