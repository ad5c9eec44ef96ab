//! The server's sections of the settings file.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroUsize};

use std::path::PathBuf;
use std::time::Duration;

use lisep::Storage;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::tls::Tls;

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct ServerSettings {
    pub server: Limits,
    pub storage: Keeping,
    pub table: Vec<TableFile>,
    pub mqtt_source: Vec<MqttSource>,
    pub mqtt_sink: Vec<MqttSink>,
    pub webhook: Vec<Webhook>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(deserialize_with = "size")]
    pub max_body: usize,
    pub max_connections: NonZeroU16,
    pub max_requests: NonZeroU16,
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
    pub max_rows: NonZeroUsize,
    #[serde(deserialize_with = "duration")]
    pub query_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let count = |count| NonZeroU16::new(count).expect("it is not 0");
        let (timeout, query_timeout) = (Duration::from_secs(30), Duration::from_secs(10));
        let max_rows = NonZeroUsize::new(100_000).expect("it is not 0");
        Self {
            max_body: 8 << 20,
            max_connections: count(512),
            max_requests: count(64),
            timeout,
            max_rows,
            query_timeout,
        }
    }
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Keeping {
    checkpoint_every: Option<Lasting>,
    keep_for: Option<Lasting>,
    keep_bytes: Option<Size>,
    remember_ids: Option<usize>,
}

#[derive(Deserialize)]
struct Lasting(#[serde(deserialize_with = "duration")] Duration);

#[derive(Deserialize)]
struct Size(#[serde(deserialize_with = "size")] usize);

impl Keeping {
    pub fn apply(&self, storage: Storage) -> Storage {
        let storage = self.checkpoint_every.iter().fold(storage, |storage, every| storage.checkpoint_every(every.0));
        let storage = self.keep_for.iter().fold(storage, |storage, age| storage.keep_for(age.0));
        let storage = self.keep_bytes.iter().fold(storage, |storage, size| storage.keep_bytes(size.0 as u64));
        self.remember_ids.into_iter().fold(storage, Storage::remember_ids)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableFile {
    pub name: String,
    pub file: PathBuf,
}

#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(try_from = "toml::Value")]
pub enum Protocol {
    V5,
    V3,
}

impl TryFrom<toml::Value> for Protocol {
    type Error = &'static str;

    fn try_from(version: toml::Value) -> Result<Self, Self::Error> {
        match version.to_string().trim_matches('"') {
            "5" | "5.0" => Ok(Self::V5),
            "3.1.1" => Ok(Self::V3),
            _ => Err("expected \"5\" or \"3.1.1\""),
        }
    }
}

#[derive(Deserialize, Default, Clone, Copy, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum OnRefusal {
    #[default]
    Retry,
    SetAside,
}

/// Where a new sink begins.
#[derive(Deserialize, Default, Clone, Copy, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    #[default]
    #[serde(alias = "earliest")]
    Oldest,
    Latest,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected true, false or a column's name")]
pub enum Retain {
    All(bool),
    Column(String),
}

#[derive(Deserialize, serde::Serialize, Clone)]
#[serde(untagged, expecting = "expected a topic filter, or a list of them")]
pub enum Filters {
    One(String),
    Several(Vec<String>),
}

impl Filters {
    pub fn all(&self) -> &[String] {
        match self {
            Self::One(only) => std::slice::from_ref(only),
            Self::Several(all) => all,
        }
    }
}

impl std::fmt::Display for Filters {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.all().join(", "))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MqttSource {
    pub url: String,
    pub topic: Filters,
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    pub topic_field: Option<String>,
    pub input_format: Option<String>,
    pub pattern: Option<String>,
    pub continues: Option<String>,
    pub element: Option<String>,
    pub protocol: Option<Protocol>,
    pub client_id: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
    #[serde(default)]
    pub tls: Tls,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MqttSink {
    pub url: String,
    pub topic: Option<String>,
    pub topic_column: Option<String>,
    pub retain: Option<Retain>,
    pub statement: String,
    pub name: Option<String>,
    pub body: Option<String>,
    #[serde(default)]
    pub start: Start,
    #[serde(default)]
    pub on_refusal: OnRefusal,
    pub protocol: Option<Protocol>,
    pub client_id: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
    #[serde(default)]
    pub tls: Tls,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: String,
    pub statement: String,
    pub name: Option<String>,
    pub body: Option<String>,
    #[serde(default)]
    pub start: Start,
    #[serde(default)]
    pub on_refusal: OnRefusal,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    #[serde(default)]
    pub tls: Tls,
}

fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    };
    epl::parse_size(&text).map_err(D::Error::custom)
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let duration = epl::parse_duration(&String::deserialize(deserializer)?).map_err(D::Error::custom)?;
    Some(duration).filter(|duration| !duration.is_zero()).ok_or_else(|| D::Error::custom("it must be more than zero"))
}
