//! How settings are written in a file.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::Stage;

pub fn threads<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<BTreeMap<Stage, usize>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "\"auto\", a number, or a table of stages and numbers")]
    enum Threads {
        Fixed(#[serde(deserialize_with = "per_stage")] BTreeMap<Stage, usize>),
        Word(String),
    }
    match Threads::deserialize(deserializer)? {
        Threads::Fixed(numbers) => Ok(Some(numbers)),
        Threads::Word(word) if word == "auto" => Ok(None),
        Threads::Word(word) => Err(serde::de::Error::invalid_value(serde::de::Unexpected::Str(&word), &"\"auto\"")),
    }
}

/// One number for all stages, or a table by stage.
pub fn per_stage<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<Stage, usize>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a number, or a table of stages and numbers")]
    enum PerStage {
        All(usize),
        Each(BTreeMap<Stage, usize>),
    }
    Ok(match PerStage::deserialize(deserializer)? {
        PerStage::All(number) => Stage::ALL.into_iter().map(|stage| (stage, number)).collect(),
        PerStage::Each(numbers) => numbers,
    })
}

pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    epl::parse_duration(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

pub fn some_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    duration(deserializer).map(Some)
}

/// A number of bytes, or text such as `500M`.
pub fn some_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<usize>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a size such as \"500M\", or a number of bytes")]
    enum Size {
        Bytes(usize),
        Text(String),
    }
    match Size::deserialize(deserializer)? {
        Size::Bytes(bytes) => Ok(Some(bytes)),
        Size::Text(text) => epl::parse_size(&text).map(Some).map_err(serde::de::Error::custom),
    }
}
