//! The real binary, real git and a real database. Only the model is faked, at the wire.
//!
//! Tests marked `#[ignore]` need outside programs, which `.ci/run` installs.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a test's helper fails by panicking")]

mod support;

mod bad_input;
mod bridges;
mod by_hand;
mod chat;
mod claims;
mod demo;
mod docs;
mod edits;
mod exec;
mod fleet;
mod hosted;
mod hub;
mod install;
mod ladder;
mod landing;
mod nested;
mod order;
mod permissions;
mod project;
mod projects;
mod protocol;
mod providers;
mod real_model;
mod review;
mod run;
mod sandbox;
mod screen;
mod shards;
mod snapshots;
mod standing;
mod steering;
mod stored;
mod torture;
mod user_checkout;
mod work;
