//! `lisep kafka`: one worker of a job. Kafka does the distributing; each assigned partition has an engine of its own.
//!
//! ```text
//! input ─► worker.rs ─► task.rs (merge.rs, message.rs, an engine) ─► transaction.rs ─► output, dead letters
//! tables ─► tables.rs ─┘      ▲                                           │
//!                             └─────────────── state.rs ◄─ state topic ◄──┘
//! ```
//!
//! A partition's rows, state and offsets are one transaction, which the group's generation fences. So after any
//! trouble a worker forgets what it has not committed, and starts again from what Kafka has.

mod cluster;
mod dead_letter;
mod merge;
mod message;
mod state;
mod status;
mod tables;
mod task;
mod transaction;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use cluster::Cluster;
use lisep::{Config, StatementId};

use crate::args::Kafka;
use crate::input::same_name;
use crate::rules::{self, Loaded, Setup};
use crate::{Outcome, keys, run, stderr};

/// What all tasks have in common.
struct Job<'a> {
    args: &'a Kafka,
    rules: Loaded,
    config: Config,
    time_field: Option<String>,
    shown: Vec<StatementId>,
    inputs: Vec<Topic>,
    tables: Vec<Topic>,
    /// For events that name no type.
    only_type: Option<String>,
    cluster: Cluster,
    stop: Arc<AtomicBool>,
}

struct Topic {
    name: String,
    event_type: Option<String>,
}

impl Topic {
    fn parse(argument: &str) -> Self {
        let (event_type, name) =
            argument.split_once('=').map_or((None, argument), |(event_type, name)| (Some(event_type), name));
        Self { name: name.to_owned(), event_type: event_type.map(str::to_owned) }
    }
}

impl Job<'_> {
    fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    fn is_table(&self, name: &str) -> bool {
        self.rules.engine.declared_type(name).is_some_and(|declared| declared.is_table())
    }
}

pub fn run(args: &Kafka) -> Result<Outcome> {
    let setup = Setup::new(&args.settings)?;
    // There may be hundreds of engines, and the workers are what runs side by side. With no thread, an engine also
    // gives no row between its snapshot and the commit.
    if args.settings.threads.is_some() {
        bail!("--threads: each partition runs on the worker's own thread; start more workers instead");
    }
    let config = setup.config.clone().all_threads(0);
    let rules = rules::load(config.clone(), None, Some(&args.rules))?;
    keys::check(&rules, &args.key)?;
    let shown = run::shown(&rules.statements, &args.show, false)?.iter().map(|own| own.id().clone()).collect();
    let [inputs, tables] =
        [&args.input, &args.table].map(|topics| topics.iter().map(|topic| Topic::parse(topic)).collect::<Vec<_>>());
    let is_table = |name: &String| rules.engine.declared_type(name).is_some_and(|declared| declared.is_table());
    if let Some(topic) = tables.iter().find(|topic| !topic.event_type.as_ref().is_some_and(is_table)) {
        bail!("--table {}: write TABLE=TOPIC, with a table that the rules declare", topic.name);
    }
    let (needed_tables, mut streams): (Vec<_>, Vec<_>) =
        run::types_read(&rules.statements).1.into_iter().partition(is_table);
    let has_topic =
        |name: &&String| tables.iter().flat_map(|topic| &topic.event_type).any(|table| same_name(table, name));
    if let Some(name) = needed_tables.iter().find(|name| !has_topic(name)) {
        bail!("nothing fills the table `{name}`; give --table {name}=TOPIC");
    }
    let cluster = Cluster::connect(args, &inputs, &tables).context("cannot use the Kafka cluster")?;
    let stop = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&stop);
    crate::on_interrupt(move || flag.store(true, Ordering::Relaxed));
    let only_type = streams.pop().filter(|_| streams.is_empty());
    let job =
        Job { args, rules, config, time_field: setup.time_field, shown, inputs, tables, only_type, cluster, stop };
    worker::work(&job, &status::serve(args.listen.as_deref())?)?;
    stderr::lines("stopped");
    Ok(Outcome::Clean)
}
