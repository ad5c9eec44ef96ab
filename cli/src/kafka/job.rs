//! What all tasks have in common.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lisep::{Config, StatementId};

use super::cluster::{Cluster, Topic};
use crate::args::Kafka;
use crate::rules::Loaded;

pub struct Job<'a> {
    pub args: &'a Kafka,
    pub rules: Loaded,
    pub config: Config,
    pub time_field: Option<String>,
    pub shown: Vec<StatementId>,
    pub inputs: Vec<Topic>,
    pub tables: Vec<Topic>,
    /// For events that name no type.
    pub only_type: Option<String>,
    pub cluster: Cluster,
    pub stop: Arc<AtomicBool>,
}

impl Job<'_> {
    pub fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    pub fn is_table(&self, name: &str) -> bool {
        self.rules.engine.declared_type(name).is_some_and(|declared| declared.is_table())
    }
}

/// Trouble that trying again cannot mend.
#[derive(Debug)]
pub struct Fatal(pub &'static str);

impl fmt::Display for Fatal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}
