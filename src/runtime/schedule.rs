//! When a cron line falls due.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::ZonedDateTime;
use jiff::tz::TimeZone;

use crate::protocol::Timestamp;

/// A firing that is later than this was missed.
const TOLERANCE: Duration = Duration::from_secs(60);
const MOST_COUNTED: usize = 10_000;

#[derive(Debug, Clone)]
pub struct Schedule {
    pub cron: String,
    pub timezone: String,
    pub catches_up: bool,
    parsed: Cron,
    zone: TimeZone,
}

/// What to do about the times that have passed.
#[derive(Debug, Default, PartialEq)]
pub struct Due {
    pub fires: Option<Timestamp>,
    /// The first, the last and their number.
    pub missed: Option<(Timestamp, Timestamp, usize)>,
}

pub fn parse_cron(line: &str) -> Result<Cron, String> {
    let fields = line.split_whitespace().count();
    if fields != 5 && !line.trim_start().starts_with('@') {
        return Err(format!("it has {}, not 5", crate::text::count(fields, "field")));
    }
    // As in Vixie cron, `30 1,13 * * *` is about the wall clock too, and so runs once when that is set back.
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
    parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(line).map_err(|cause| cause.to_string())
}

pub fn parse_zone(name: &str) -> Option<TimeZone> {
    // Any other name has the system's list of zones read.
    if name.eq_ignore_ascii_case("UTC") {
        Some(TimeZone::UTC)
    } else {
        TimeZone::get(name).ok().filter(|it| !it.is_unknown())
    }
}

impl Schedule {
    pub fn new(cron: &str, parsed: Cron, zone: TimeZone, catches_up: bool) -> Self {
        let cron = Vec::from_iter(cron.split_whitespace()).join(" ");
        Self { cron, timezone: zone.iana_name().unwrap_or("UTC").to_owned(), catches_up, parsed, zone }
    }

    pub fn local(&self, time: Timestamp) -> ZonedDateTime {
        Timestamp::from_second(time.as_second()).unwrap_or(time).to_zoned_datetime(self.zone.clone())
    }

    /// RFC 3339, with the zone's offset.
    pub fn written(&self, time: Timestamp) -> String {
        self.local(time).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.parsed.find_next_occurrence(&self.local(time), false).ok().map(|next| next.timestamp())
    }

    /// For the times after `since`, up to `now`. At most the latest fires.
    pub fn due(&self, since: Timestamp, now: Timestamp) -> Due {
        let passed = std::iter::successors(self.next_after(since), |time| self.next_after(*time));
        let mut times = Vec::from_iter(passed.take_while(|time| *time <= now).take(MOST_COUNTED));
        if times.len() == MOST_COUNTED {
            let latest = self.parsed.find_previous_occurrence(&self.local(now), true).ok().map(|it| it.timestamp());
            times.extend(latest.filter(|latest| Some(latest) > times.last()));
        }
        let fires = times.pop_if(|latest| self.catches_up || now.duration_since(*latest).unsigned_abs() <= TOLERANCE);
        Due { fires, missed: times.first().zip(times.last()).map(|(first, last)| (*first, *last, times.len())) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(cron: &str, catches_up: bool) -> Schedule {
        Schedule::new(cron, parse_cron(cron).unwrap(), parse_zone("america/new_york").unwrap(), catches_up)
    }

    fn at(time: &str) -> Timestamp {
        time.parse().unwrap()
    }

    /// What fires over two days, for a runtime that looks every half minute.
    fn firings(schedule: &Schedule, from: &str) -> Vec<String> {
        let looks = Vec::from_iter((0..2 * 2880).map(|step| at(from) + Duration::from_millis(step * 30_000 + 250)));
        let dues = Vec::from_iter(looks.windows(2).map(|pair| schedule.due(pair[0], pair[1])));
        assert!(dues.iter().all(|due| due.missed.is_none()));
        dues.iter().filter_map(|due| due.fires).map(|time| schedule.written(time)).collect()
    }

    #[test]
    fn a_daily_time_runs_once_on_the_days_when_the_clocks_change() {
        assert_eq!(
            firings(&schedule("30 2 * * *", false), "2026-03-08T00:00Z"),
            ["2026-03-08T03:00:00-04:00", "2026-03-09T02:30:00-04:00"]
        );
        assert_eq!(
            firings(&schedule("30 1 * * *", false), "2026-11-01T00:00Z"),
            ["2026-11-01T01:30:00-04:00", "2026-11-02T01:30:00-05:00"]
        );
        assert_eq!(firings(&schedule("30 1,13 * * *", false), "2026-11-01T00:00Z").len(), 4);
        assert_eq!(firings(&schedule("30 * * * *", false), "2026-11-01T00:00Z").len(), 48);
    }

    #[test]
    fn only_the_latest_of_what_was_missed_catches_up() {
        let (since, now) = (at("2026-06-01T00:00Z"), at("2026-06-05T20:00Z"));
        let day = |day: u32| at(&format!("2026-06-0{day}T13:00Z"));
        assert_eq!(
            schedule("0 9 * * *", false).due(since, now),
            Due { fires: None, missed: Some((day(1), day(5), 5)) }
        );
        assert_eq!(
            schedule("0 9 * * *", true).due(since, now),
            Due { fires: Some(day(5)), missed: Some((day(1), day(4), 4)) }
        );
        assert_eq!(schedule("* * * * *", true).due(at("2020-01-01T00:00Z"), now).fires, Some(now));
    }
}
