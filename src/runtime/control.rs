//! Starting a runtime in the background, and stopping one.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::state::Record;
use super::{Place, State};
use crate::error::{Context, Error, Result};

/// How long runs have to finish when their runtime is stopped.
pub const GRACE: Duration = Duration::from_secs(10);
/// After the runs' time is up, for the runtime to save them and go.
const TIME_TO_LEAVE: Duration = Duration::from_secs(10);
const LOG_BYTES: u64 = 8 << 20;

/// Runs zz with `arguments`, which make it print one line: `null` when it is ready, or else its error.
pub fn detach(state: &State, arguments: Vec<OsString>) -> Result<()> {
    let (log, doing) = (state.place.log(), "start the runtime");
    if state.runtime()?.is_none() && log.metadata().is_ok_and(|found| found.len() > LOG_BYTES) {
        fs::rename(&log, log.with_extension("log.old")).context(doing)?;
    }
    let file = File::options().create(true).append(true).open(&log).context(format_args!("open {}", log.display()))?;
    let mut command = Command::new(std::env::current_exe().context(doing)?);
    let mut child =
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(file).spawn().context(doing)?;
    let line = child.stdout.take().and_then(|stdout| BufReader::new(stdout).lines().next()?.ok());
    let error = match line.and_then(|line| serde_json::from_str::<Option<Error>>(&line).ok()) {
        Some(None) => return Ok(()),
        Some(Some(error)) => error,
        None => Error::failed("The runtime ended before it was ready.").hint(format!("See {}.", log.display())),
    };
    let _ = child.wait();
    Err(error)
}

/// Gives runs `grace` to finish, and returns when the runtime has gone. False if none was up.
pub fn stop(place: &Place, grace: Duration, on_wait: impl FnOnce(u64)) -> Result<bool> {
    let Some(state) = State::open(place)? else { return Ok(false) };
    let asked = state.dispatch.write(|ledger| {
        let Some(mut record) = Record::read(ledger.tx)? else { return Ok(None) };
        let deadline = ledger.now.checked_add(grace).unwrap_or(ledger.now);
        record.stop_by = Some(record.stop_by.map_or(deadline, |earlier| earlier.min(deadline)));
        record.write(ledger.tx).map(|()| Some(record))
    })?;
    let Some(Record { pid, instance_id, .. }) = asked else { return Ok(false) };
    let (started, was_up) = (Instant::now(), !state.dispatch.is_dead(&instance_id));
    on_wait(state.status()?.dispatch.map_or(0, |work| work.runs.active + work.egress.active));
    while !state.dispatch.is_dead(&instance_id) {
        if started.elapsed() > grace.saturating_add(TIME_TO_LEAVE) {
            // It is alive, so the id is still its own.
            let killed = Pid::from_raw(pid as i32).map(|pid| kill_process(pid, Signal::KILL)).transpose();
            killed.context(format_args!("end process {pid}")).map_err(|error| error.hint("End it yourself."))?;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    state.dispatch.write(|ledger| match Record::read(ledger.tx)? {
        Some(record) if record.instance_id == instance_id => Record::remove(ledger.tx).map(|()| was_up),
        _ => Ok(was_up),
    })
}
