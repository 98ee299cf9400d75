//! zz as other programs see it.

pub mod a2a;
pub mod acp;
mod audit;
mod desk;
pub mod headless;
pub mod mcp;

pub use audit::Audit;
pub use desk::Office;
