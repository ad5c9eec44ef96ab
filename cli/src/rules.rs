//! Starting an engine with a rules file.

use std::path::Path;

use anyhow::{Result, bail};
use lisep::{Config, Engine, Error, Handle, StatementInfo};
use lisep_io::hosting;

use crate::args::{Inspect, Settings};
use crate::setup::{Mistake, Setup, read_text};
use crate::stderr;

pub struct Loaded {
    pub engine: Engine,
    pub statements: Vec<StatementInfo>,
    /// The name of the text, for messages.
    pub origin: String,
    pub text: String,
}

/// Creates the statements of `text`, or else of the file, and prints their warnings.
pub fn load(config: Config, text: Option<&str>, path: Option<&Path>) -> Result<Loaded> {
    let (text, origin) = match (text, path) {
        (Some(text), _) => (text.to_owned(), "-e".to_owned()),
        (None, Some(path)) => (read_text(path)?, path.display().to_string()),
        (None, None) => bail!("give a rules file, or the rules themselves after -e"),
    };
    let engine = Engine::init(config)?;
    let statements = engine.create_statements(&text, []).map_err(|error| match error {
        Error::Statement(mistake) => Mistake(mistake.render(&origin)).into(),
        other => anyhow::Error::from(other),
    })?;
    statements.iter().flat_map(StatementInfo::warnings).for_each(|warning| stderr::lines(&warning.render(&origin)));
    Ok(Loaded { engine, statements, origin, text })
}

pub fn inspect(inspect: &Inspect) -> Result<Loaded> {
    let setup = Setup::new(&Settings { config: inspect.config.clone(), ..Settings::default() })?;
    load(setup.config.all_threads(0), inspect.text.as_deref(), inspect.rules.as_deref())
}

impl Loaded {
    pub fn apply_to(&self, engine: &Handle, warm: bool) -> Result<hosting::Update, Error> {
        hosting::update(engine, &self.text, &self.statements, warm)
    }

    /// Fails unless partitions that are run apart give the rows of one engine.
    pub fn check_key(&self, key: &str) -> Result<()> {
        let way_out = format!(
            "or split it into two jobs: the first, keyed by `{key}`, writes what this statement reads, with the field that it \
             needs as --output-key (or to a topic of one partition), and the second runs it with that as its --key"
        );
        let refusals = self.engine.check_partition_key(key);
        let for_adapters = format!(
            "that job writes its rows with `--output-key {key}` (or to a topic of one partition), and the second runs the other statements on it"
        );
        let render = |own: &lisep::Diagnostic| {
            let way_out = if own.message().starts_with("this adapter") { &for_adapters } else { &way_out };
            format!("{}\n  {way_out}", own.render(&self.origin))
        };
        let rendered: Vec<_> = refusals.iter().map(render).collect();
        if rendered.is_empty() { Ok(()) } else { Err(Mistake(rendered.join("\n\n")).into()) }
    }
}

/// The type of events that name none: the one that statements need from outside, if there is just one.
pub fn only_input_type(engine: &Handle) -> Option<String> {
    <[String; 1]>::try_from(engine.input_types()).ok().map(|[only]| only)
}

/// Those named, or else all but the unnamed ones that only feed others.
pub fn shown<'a>(statements: &'a [StatementInfo], show: &[String], is_quiet: bool) -> Result<Vec<&'a StatementInfo>> {
    let (shown, names) = hosting::shown(statements, show).map_err(anyhow::Error::msg)?;
    if !names.is_empty() && !is_quiet {
        stderr::note(&format!(
            "not printed, since other statements read them: {}; --show NAME prints one",
            names.join(", ")
        ));
    }
    Ok(shown)
}
