//! zz: a queue of work on a git repo, shared by people and coding agents.
//!
//! Each group below is a layer. A module imports only from the layers above its own.

pub mod error;
pub mod secrets;
pub mod text;

pub mod config;
pub mod memory;
pub mod net;
pub mod protocol;
pub mod threads;

pub mod connector;
pub mod git;
pub mod provider;
pub mod store;
pub mod syntax;

pub mod ladder;
pub mod workspace;

pub mod forge;

pub mod agent;

pub mod work;

pub mod assist;
pub mod bridge;
pub mod demo;
pub mod hub;
pub mod runtime;

pub mod tui;

pub mod cli;
