//! The engine's settings, from a file and flags.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use lisep::{Config, Stage};
use lisep_io::hosting;

use crate::args::Settings;
use crate::stderr;

const SERVER_SECTIONS: [&str; 6] = ["server", "storage", "table", "mqtt_source", "mqtt_sink", "webhook"];

/// A mistake in the settings or the rules, rendered.
#[derive(Debug)]
pub struct Mistake(pub String);

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Mistake {}

/// The engine's settings, and those of them that reading the input depends on.
#[derive(Clone)]
pub struct Setup {
    pub config: Config,
    /// The command finds each record's time itself, and hands it over as `_time`.
    pub time_field: Option<String>,
    pub has_lateness: bool,
    pub has_idle: bool,
    pub names_a_clock: bool,
    pub needs_event_clock: bool,
    pub names_causes: bool,
    pub names_late: bool,
    pub names_a_zone: bool,
    /// The parts of the settings file that only `serve` reads.
    pub server_sections: toml::Table,
}

impl Setup {
    pub fn new(settings: &Settings) -> Result<Self> {
        let (mut table, mut server_sections) = (toml::Table::new(), toml::Table::new());
        if let Some(path) = &settings.config {
            let text = read_text(path)?;
            let mistake = |error: toml::de::Error| Mistake(format!("error: in {}: {error}", path.display()));
            table = text.parse().map_err(mistake)?;
            server_sections.extend(SERVER_SECTIONS.iter().filter_map(|key| table.remove_entry(*key)));
            // Reading the text itself gives the line of a mistake.
            let _: Config = if server_sections.is_empty() { toml::from_str(&text) } else { table.clone().try_into() }
                .map_err(mistake)?;
        }
        let Settings { times, clock, lateness, late, max_skew, max_ahead, idle, .. } = settings;
        let flags = [
            ("time_field", &times.time),
            ("time_format", &times.time_format),
            ("time_unit", &times.time_unit),
            ("zone", &times.zone),
            ("clock", clock),
            ("lateness", lateness),
            ("late", late),
            ("max_skew", max_skew),
            ("max_ahead", max_ahead),
            ("idle", idle),
        ];
        for (key, value) in flags.into_iter().filter_map(|(key, value)| Some((key, value.as_deref()?))) {
            let alone = toml::Table::from_iter([(key.to_owned(), value.into())]);
            let _ = alone
                .clone()
                .try_into::<Config>()
                .map_err(|error| anyhow!("--{}: {}", key.replace('_', "-"), error.message()))?;
            table.extend(alone);
        }
        let takes_late_as_now = table.get("late").and_then(toml::Value::as_str) == Some("now");
        let names_a_clock = table.contains_key("clock");
        let needs_event_clock =
            ["lateness", "max_skew", "max_ahead", "idle", "time_field"].iter().any(|key| table.contains_key(*key))
                || takes_late_as_now;
        let [names_causes, names_late, names_a_zone] =
            ["track_causes", "late", "zone"].map(|key| table.contains_key(key));
        table.entry("clock").or_insert("event".into());
        let time_field = table.remove("time_field").and_then(|field| field.as_str().map(str::to_owned));
        let (has_lateness, has_idle) = (table.contains_key("lateness"), table.contains_key("idle"));

        let mut config = table.try_into::<Config>()?.accept_any_action(true).senders_time_field(time_field.clone());
        if let Some(bytes) = settings.max_memory.or(config.memory_budget()).or_else(hosting::default_budget) {
            config = config.max_memory(bytes);
        }
        if let Some(chunk) = settings.chunk {
            config = config.chunk(chunk as usize);
        }
        for part in settings.threads.iter().flat_map(|threads| threads.split(',')) {
            let number = |text: &str| {
                text.trim().parse().with_context(|| format!("--threads: `{text}` is not a number of threads"))
            };
            config = match part.split_once('=') {
                Some((stage, threads)) => {
                    config.threads(stage.trim().parse::<Stage>().context("--threads")?, number(threads)?)
                }
                None if part.trim() == "auto" => config.auto_threads(),
                None => config.all_threads(number(part)?),
            };
        }
        Ok(Self {
            config,
            time_field,
            has_lateness,
            has_idle,
            names_a_clock,
            needs_event_clock,
            names_causes,
            names_late,
            names_a_zone,
            server_sections,
        })
    }

    /// For an engine that finds each event's time itself.
    pub fn whole_config(&self) -> Config {
        self.time_field.iter().fold(self.config.clone(), |config, field| config.time_field(field))
    }
}

pub fn read_text(path: &Path) -> Result<String> {
    Ok(lisep_io::read_text(path, stderr::warning)?)
}
