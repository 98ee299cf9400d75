//! A module per tab, each with its own state, actions and view.

pub mod activity;
pub mod lanes;
pub mod protocol;
pub mod review;
