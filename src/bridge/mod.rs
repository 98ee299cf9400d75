//! zz as other programs see it.

mod audit;
pub mod headless;

pub use audit::Audit;
