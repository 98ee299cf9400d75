//! Running what blocks, such as git, beside the async tasks.

use crate::error::{Context, Result};

pub async fn apart<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context("finish a task")?
}
