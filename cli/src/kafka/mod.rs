//! `lisep kafka`: one worker of a job. Kafka does the distributing; each assigned partition has an engine of its own.
//!
//! ```text
//! input ─► worker.rs, shift.rs ─► task.rs (merge.rs, decode/, message/, an engine) ─► transaction.rs ─► output, dead letters
//! tables ─► tables.rs ───────────┘      ▲                                                 │
//!                                       └───────────────────── state.rs ◄─ state topic ◄──┘
//! ```
//!
//! A partition's rows, state and offsets are one transaction, which the group's generation fences. So after any
//! trouble a worker forgets what it has not committed, and starts again from what Kafka has.

mod cluster;
mod dead_letter;
mod decode;
mod job;
mod membership;
mod merge;
mod message;
mod probe;
mod progress;
mod recreation;
mod shift;
mod state;
mod status;
mod tables;
mod task;
mod transaction;
mod trouble;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow, bail};
use cluster::{Cluster, Topic};
use decode::Registry;
use epl::same_name;
use job::Job;
use lisep::StatementInfo;
use lisep_io::{InputFormat, MessageFormat};
use message::Reader;

use crate::args::Kafka;
use crate::exit::{Outcome, on_interrupt};
use crate::rules::{self, only_input_type, shown};
use crate::setup::Setup;
use crate::stderr;

pub fn run(args: &Kafka) -> Result<Outcome> {
    let setup = Setup::new(&args.settings)?;
    // There may be hundreds of engines, and the workers are what runs side by side. With no thread, an engine also
    // gives no row between its snapshot and the commit.
    if args.settings.threads.is_some() {
        bail!("--threads: each partition runs on the worker's own thread; start more workers instead");
    }
    let config = setup.config.clone().all_threads(0);
    let rules = rules::load(config.clone(), None, Some(&args.rules))?;
    rules.check_key(&args.key)?;
    let shown = shown(&rules.statements, &args.show, false)?;
    args.output_key.iter().try_for_each(|key| check_output_key(key, &shown))?;
    let shown_ids = shown.iter().map(|own| own.id().clone()).collect();
    let [inputs, tables] =
        [&args.input, &args.table].map(|topics| topics.iter().map(|topic| Topic::parse(topic)).collect::<Vec<_>>());
    let is_table = |name: &str| rules.engine.declared_type(name).is_some_and(|declared| declared.is_table());
    if let Some(topic) = tables.iter().find(|topic| !topic.event_type.as_deref().is_some_and(is_table)) {
        bail!("--table {}: write TABLE=TOPIC, with a table that the rules declare", topic.name);
    }
    let is_made = |name: &str| rules.statements.iter().any(|own| own.produces() == Some(name));
    let has_values = |name: &str| {
        rules.engine.flush().and_then(|()| rules.engine.table_rows(name)).is_ok_and(|rows| !rows.is_empty())
    };
    let is_needed = |name: &&str| is_table(name) && !is_made(name) && !has_values(name);
    let has_topic = |name: &str| tables.iter().flat_map(|topic| &topic.event_type).any(|table| same_name(table, name));
    if let Some(name) =
        rules.statements.iter().flat_map(StatementInfo::reads).filter(is_needed).find(|name| !has_topic(name))
    {
        bail!("nothing fills the table `{name}`; give --table {name}=TOPIC");
    }
    let options = args.parsing.options()?;
    let is_plain = options.input_format.is_none_or(|own| own == InputFormat::Json)
        && options.formats_by_type.is_empty()
        && [&options.pattern, &options.continues, &options.element].iter().all(|own| own.is_none());
    let format = (!is_plain).then(|| MessageFormat::new(&options)).transpose()?;
    let (adapters, others): (Vec<_>, Vec<_>) = rules.statements.iter().partition(|own| own.is_adapter());
    let describe = |name: &str| (name.to_owned(), !others.iter().any(|own| own.reads().any(|read| read == name)));
    let adapted = adapters.into_iter().flat_map(StatementInfo::reads).map(describe).collect();
    let mut properties = cluster::properties(args)?;
    let registry = Registry::new(args.schema_registry.as_deref(), &mut properties)?;
    let reader = Reader::new(&rules.engine, registry, setup.time_field.clone())?;
    let cluster = Cluster::connect(args, properties, &inputs, &tables).context("cannot use the Kafka cluster")?;
    let [read, written] = [&inputs[0].name, &args.output].map(|topic| cluster.partitions[topic]);
    if args.output_key.is_none() && read % written != 0 {
        stderr::warning(&format!(
            "`{}` has {written} partitions and the input has {read}, so a key's rows are not where other producers put that key; --output-key {} puts them there",
            args.output, args.key
        ));
    }
    let stop = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&stop);
    on_interrupt(move || flag.store(true, Ordering::Relaxed));
    let only_type = only_input_type(&rules.engine);
    let time_field = setup.time_field;
    let usual_time_fields = config.time_fields().into_iter().map(str::to_owned).collect();
    let job = Job {
        args,
        rules,
        config,
        time_field,
        usual_time_fields,
        format,
        reader,
        adapted,
        shown: shown_ids,
        inputs,
        tables,
        only_type,
        cluster,
        stop,
    };
    worker::work(&job, &status::serve(args.listen.as_deref())?).map_err(|error| anyhow!(trouble::describe(&error)))?;
    stderr::lines("stopped");
    Ok(Outcome::Clean)
}

fn check_output_key(key: &str, shown: &[&StatementInfo]) -> Result<()> {
    let lacks_it =
        |own: &&&StatementInfo| own.columns().is_some_and(|mut columns| !columns.any(|name| same_name(name, key)));
    match shown.iter().find(lacks_it) {
        Some(own) => bail!(
            "--output-key: `{}` has no column `{key}`; select it, or leave the statement out with --show",
            own.id()
        ),
        None => Ok(()),
    }
}
