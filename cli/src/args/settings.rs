//! The flags that are the engine's settings.

use std::path::PathBuf;

use clap::Args;

#[derive(Args, Default, Clone)]
#[command(next_help_heading = "Time")]
pub struct Times {
    /// The time field [default: _time, timestamp, @timestamp, time or ts]
    #[arg(long, value_name = "FIELD")]
    pub time: Option<String>,
    /// The strftime format of times, such as '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "FORMAT")]
    pub time_format: Option<String>,
    /// The unit of numeric times [default: by the size of the first]
    #[arg(long, value_name = "UNIT", value_parser = ["s", "ms", "us", "ns"])]
    pub time_unit: Option<String>,
    /// The zone of days, and of times written without one [default: UTC]
    #[arg(long, allow_hyphen_values = true)]
    pub zone: Option<String>,
}

#[derive(Args, Default)]
pub struct Settings {
    #[command(flatten)]
    pub times: Times,
    /// Take each event's time from its time field, or from its arrival [default: event; for serve, only if the rules declare TIME or an adapter selects a time]
    #[arg(long, value_parser = ["event", "system"], help_heading = "Time")]
    pub clock: Option<String>,
    /// Let events wait this long for older ones, instead of sorting files
    #[arg(long, value_name = "DURATION", help_heading = "Time")]
    pub lateness: Option<String>,
    /// Reject a lone event that is further than this beyond the newest
    #[arg(long, value_name = "DURATION", help_heading = "Time")]
    pub max_skew: Option<String>,
    /// Reject every event that is further than this ahead of the system's time
    #[arg(long, value_name = "DURATION", help_heading = "Time")]
    pub max_ahead: Option<String>,
    /// Whether statements that use time skip a late event, or take it as if it had the clock's time [default: skip]
    #[arg(long, value_parser = ["skip", "now"], help_heading = "Time")]
    pub late: Option<String>,
    /// Let the clock run on at wall speed once input has paused this long
    #[arg(long, value_name = "DURATION", help_heading = "Time")]
    pub idle: Option<String>,
    /// Threads for all stages, or by stage, as in from=4,join=2; From splits keyed state over its threads, with 0 a stage runs on its caller's thread, and auto follows the load
    #[arg(long, value_name = "N | STAGE=N,… | auto", help_heading = "Engine")]
    pub threads: Option<String>,
    /// The most that all state may take, as in 500M; beyond it the longest-quiet keys are forgotten [default: about 60% of what the process may use]
    #[arg(long, value_name = "SIZE", value_parser = epl::parse_size, help_heading = "Engine")]
    pub max_memory: Option<usize>,
    /// The most events in a message between stages
    #[arg(long, value_name = "N", help_heading = "Engine")]
    pub chunk: Option<u32>,
    /// The engine's settings, as TOML; flags win
    #[arg(long, value_name = "FILE", help_heading = "Engine")]
    pub config: Option<PathBuf>,
}
