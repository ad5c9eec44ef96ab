//! What all tasks have in common.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lisep::{Config, StatementId, Value};
use lisep_io::MessageFormat;

use super::cluster::{Cluster, Topic};
use super::message::Reader;
use crate::args::Kafka;
use crate::rules::Loaded;

pub struct Job<'a> {
    pub args: &'a Kafka,
    pub rules: Loaded,
    pub config: Config,
    pub time_field: Option<String>,
    pub usual_time_fields: Vec<String>,
    /// `None` for one JSON object a message.
    pub format: Option<MessageFormat>,
    pub reader: Reader,
    pub shown: Vec<StatementId>,
    pub inputs: Vec<Topic>,
    pub tables: Vec<Topic>,
    /// For events that name no type.
    pub only_type: Option<String>,
    /// The types that adapters read, and whether nothing else does.
    pub adapted: Vec<(String, bool)>,
    pub cluster: Cluster,
    pub stop: Arc<AtomicBool>,
}

impl Job<'_> {
    pub fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// `None` if no adapter reads the type, and else whether only they do.
    pub fn is_only_adapted(&self, name: &str) -> Option<bool> {
        self.adapted.iter().find(|(own, _)| epl::same_name(own, name)).map(|(_, is_alone)| *is_alone)
    }

    /// Of an event of the input with that number.
    pub fn type_of<'a>(&'a self, topic: usize, named: &'a Value) -> &'a str {
        let topic = &self.inputs[topic];
        topic.event_type.as_deref().or(named.as_str()).or(self.only_type.as_deref()).unwrap_or(&topic.name)
    }

    pub fn is_table(&self, name: &str) -> bool {
        self.rules.engine.declared_type(name).is_some_and(|declared| declared.is_table())
    }
}
