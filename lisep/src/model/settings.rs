//! The settings that results depend on, which are stored with the state.

use std::time::Duration;

use super::{Clock, Config, Late};
use crate::codec::stored;
use crate::error::Error;
use crate::time::micros;
use crate::value::TimeUnit;

#[derive(Clone, PartialEq)]
pub struct Settings {
    has_event_clock: bool,
    zone: String,
    track_causes: bool,
    optimise_patterns: bool,
    lateness: i64,
    max_skew: Option<i64>,
    time_field: Option<String>,
    time_format: Option<String>,
    time_unit: Option<TimeUnit>,
    limits: [[usize; 2]; 2],
    max_derived_events: Option<usize>,
    max_memory: Option<usize>,
    takes_late_as_now: bool,
}

stored!(Settings {
    has_event_clock,
    zone,
    track_causes,
    optimise_patterns,
    lateness,
    max_skew,
    time_field,
    time_format,
    time_unit,
    limits;
    since 2: max_derived_events, max_memory, takes_late_as_now
});

#[cfg_attr(not(feature = "store"), allow(dead_code))]
impl Settings {
    pub fn of(config: &Config) -> Self {
        Self {
            has_event_clock: config.clock == Clock::Event,
            zone: config.zone.clone(),
            track_causes: config.track_causes,
            optimise_patterns: config.optimise_patterns,
            lateness: micros(config.lateness),
            max_skew: config.max_skew.map(micros),
            time_field: config.time_field.clone(),
            time_format: config.time_format.clone(),
            time_unit: config.time_unit,
            limits: [[config.max_window_events, config.max_join_rows], [config.max_matches, config.max_instances]],
            max_derived_events: Some(config.max_derived_events),
            max_memory: config.max_memory,
            takes_late_as_now: config.late == Late::Now,
        }
    }

    /// Refuses a change to the settings that shape the state.
    pub fn check(&self, config: &Config) -> Result<(), Error> {
        let clock = |is_event| if is_event { "event" } else { "system" }.to_owned();
        let shaping = |own: &Self| {
            [
                ("clock", clock(own.has_event_clock)),
                ("zone", own.zone.clone()),
                ("track_causes", own.track_causes.to_string()),
                ("optimise_patterns", own.optimise_patterns.to_string()),
            ]
        };
        match shaping(self).into_iter().zip(shaping(&Self::of(config))).find(|(stored, given)| stored != given) {
            Some(((name, stored), (_, given))) => Err(Error::Invalid(format!(
                "the stored state was made with `{name}` set to {stored}, and cannot go on with {given}"
            ))),
            None => Ok(()),
        }
    }

    pub fn clock(&self) -> Clock {
        if self.has_event_clock { Clock::Event } else { Clock::System }
    }

    /// `config` with these settings in place of its own.
    pub fn applied_to(self, mut config: Config) -> Config {
        let duration = |micros: i64| Duration::from_micros(micros.unsigned_abs());
        config.clock = self.clock();
        (config.zone, config.track_causes, config.optimise_patterns) =
            (self.zone, self.track_causes, self.optimise_patterns);
        (config.lateness, config.max_skew) = (duration(self.lateness), self.max_skew.map(duration));
        (config.time_field, config.time_format, config.time_unit) = (self.time_field, self.time_format, self.time_unit);
        [[config.max_window_events, config.max_join_rows], [config.max_matches, config.max_instances]] = self.limits;
        config.max_derived_events = self.max_derived_events.unwrap_or(config.max_derived_events);
        config.max_memory = self.max_memory;
        config.late = if self.takes_late_as_now { Late::Now } else { Late::Skip };
        config
    }
}
