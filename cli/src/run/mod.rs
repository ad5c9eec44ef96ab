//! `lisep run` and `lisep schema`.

mod follower;
mod job;
mod report;
mod stats;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
pub use follower::Follower;
use follower::Warnings;
pub use job::Job;
use lisep_io::Input;
pub use report::Report;

use crate::args::{Run, Schema, Settings};
use crate::exit::Outcome;
use crate::setup::Setup;
use crate::stderr;

const UNEXPANDED: &str = " (a shell expands no * after TYPE=; write $(printf 'TYPE=%s ' FILES*))";

pub fn run(args: &Run) -> Result<Outcome> {
    let setup = Setup::new(&args.running.settings)?;
    let rules_file = args.paths.first().filter(|_| args.running.text.is_none());
    let inputs = inputs(&args.paths[usize::from(rules_file.is_some())..])?;
    warn_of_server_sections(&setup.server_sections);
    if !setup.config.has_event_clock() && args.sort {
        bail!("--sort needs the event clock");
    }
    let job = Job::start(&args.running, &setup, rules_file, &inputs)?;
    let mut options = args.reading.options(setup.time_field.clone())?;
    (options.sort, options.sort_memory) = ((args.sort || setup.has_lateness).then_some(args.sort), args.sort_memory);
    options.pipe_wait = args.pipe_wait;
    let follower = Follower::of_job(&job, &setup, (&inputs, &options), args.running.quiet);
    let fed = lisep_io::read(&job.engine, &inputs, &options, Arc::new(follower));
    stderr::show_progress(None);
    job.finish(fed.map_err(Into::into))
}

fn warn_of_server_sections(sections: &toml::Table) {
    for (section, advice) in
        [("table", "; give its file as TABLE=FILE"), ("mqtt_source", ""), ("mqtt_sink", ""), ("webhook", "")]
    {
        if sections.contains_key(section) {
            stderr::warning(&format!("[[{section}]] is for `lisep serve`, and does nothing here{advice}"));
        }
    }
}

pub fn schema(args: &Schema) -> Result<String> {
    let setup = Setup::new(&Settings { times: args.times.clone(), ..Settings::default() })?;
    let (input, options) = (Input::new(&args.input), args.reading.options(setup.time_field)?);
    Ok(lisep_io::declarations(setup.config, &input, &options, Arc::new(Warnings))?)
}

pub fn inputs(arguments: &[std::path::PathBuf]) -> Result<Vec<Input>> {
    let mut inputs: Vec<_> = arguments.iter().map(Input::new).collect();
    inputs.extend(inputs.is_empty().then(|| Input::new("-")));
    if inputs.iter().filter(|input| input.path().is_none()).count() > 1 {
        bail!("standard input can be read only once");
    }
    for path in inputs.iter().flat_map(Input::path) {
        let hint = if path.to_string_lossy().contains('*') { UNEXPANDED } else { "" };
        if path.metadata().with_context(|| format!("cannot read {}{hint}", path.display()))?.is_dir() {
            bail!("cannot read {}: it is a folder", path.display());
        }
    }
    Ok(inputs)
}
