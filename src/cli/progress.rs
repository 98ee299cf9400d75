//! Showing long work on stderr: as a bar on a terminal, and elsewhere as a line now and then.

use std::cell::Cell;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::output::remark;
use crate::work::onboard::Progress;

const LINE_INTERVAL: Duration = Duration::from_secs(5);
/// Work that is done sooner than this shows nothing.
const PATIENCE: Duration = Duration::from_millis(400);

pub struct Meter {
    bar: ProgressBar,
    last_line: Cell<Instant>,
}

impl Meter {
    pub fn new() -> Self {
        Self { bar: ProgressBar::no_length(), last_line: Cell::new(Instant::now()) }
    }

    fn begin(&self, title: &'static str, template: &str) {
        self.bar.reset();
        self.bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
        self.bar.set_message(title);
        self.bar.enable_steady_tick(Duration::from_millis(100));
    }

    pub fn show(&self, progress: Progress) {
        match progress {
            Progress::Began(title, Some(steps)) => {
                self.bar.set_length(steps as u64);
                self.begin(title, "{msg} {wide_bar} {pos}/{len}, {eta} left");
            }
            Progress::Began(title, None) => {
                self.bar.unset_length();
                self.begin(title, "{spinner} {msg} {pos}");
            }
            Progress::Note(text) => self.bar.suspend(|| remark(&text)),
            Progress::Advanced(steps) => {
                self.bar.inc(steps as u64);
                let (done, total) = (self.bar.position(), self.bar.length());
                if self.bar.is_hidden() && (self.last_line.get().elapsed() > LINE_INTERVAL || Some(done) == total) {
                    self.last_line.set(Instant::now());
                    remark(&format!(
                        "{} {done}{}",
                        self.bar.message(),
                        total.map(|total| format!("/{total}")).unwrap_or_default()
                    ));
                }
            }
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// Runs `work`, whose length is not known, and says what it is if it takes a while.
pub async fn patiently<T>(title: &'static str, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(outcome) = tokio::time::timeout(PATIENCE, &mut work).await {
        return outcome;
    }
    let meter = Meter::new();
    meter.begin(title, "{spinner} {msg} {elapsed}");
    if meter.bar.is_hidden() {
        remark(&format!("{title}…"));
    }
    work.await
}
