//! Choosing the clock, and bringing the engine's statements up to date with the rules file.

use anyhow::{Context, Result};
use lisep::{Archive, Clock, StatementInfo, Storage};

use super::Prepared;
use crate::args::Serve;
use crate::rules::{self, Loaded, Setup};
use crate::stderr;
use epl::same_name;

pub fn prepare(args: &Serve) -> Result<Prepared> {
    let setup = Setup::new(&args.settings)?;
    let settings = setup.server_sections.clone().try_into().context("in the settings file")?;
    let config = if setup.names_causes { setup.whole_config() } else { setup.whole_config().track_causes(true) };
    // On an engine of its own first, so that a mistake in the file changes nothing.
    let try_rules = |path| rules::load(config.clone().all_threads(0), None, Some(path));
    let rules = args.rules.as_deref().map(try_rules).transpose()?;
    let is_time = |column: &str| config.time_fields().iter().any(|field| same_name(field, column));
    let declares_time = |Loaded { engine, statements, .. }: &Loaded| {
        statements.iter().filter(|own| own.is_adapter()).any(|own| own.columns().into_iter().flatten().any(is_time))
            || engine
                .declarations()
                .iter()
                .any(|own| engine.declared_type(own.name()).is_some_and(|declared| declared.declares_time()))
    };
    let clock_of = |is_event: bool| if is_event { Clock::Event } else { Clock::System };
    let clock = match args.data.as_ref().filter(|_| !setup.names_a_clock).and_then(|data| Archive::open(data).ok()) {
        _ if setup.names_a_clock => clock_of(setup.config.has_event_clock()),
        Some(archive) => archive.clock(),
        None => clock_of(setup.needs_event_clock || rules.as_ref().is_some_and(declares_time)),
    };
    if clock == Clock::System
        && !setup.names_a_clock
        && rules.iter().flat_map(|own| &own.statements).any(StatementInfo::is_adapter)
    {
        stderr::note(
            "on the system clock, an adapter's rows get the time of arrival; with --clock event they have their own",
        );
    }
    let storage_in =
        |path| args.without.iter().fold(Storage::directory(path), |storage, name| storage.without_statement(name));
    let prepared = Prepared::new(&args.listening, config, clock, args.data.as_ref().map(storage_in), settings)?;
    if let Some((mut rules, path)) = rules.zip(args.rules.as_ref()) {
        let is_left_out = |own: &mut StatementInfo| args.without.iter().any(|name| same_name(name, own.id()));
        for skipped in rules.statements.extract_if(.., is_left_out) {
            stderr::note(&format!("`{}` is left out; a start without --without creates it anew", skipped.id()));
        }
        let refusal = || {
            format!(
                "{} does not fit the data directory; to change a declaration, start without the file, and DELETE it and the statements that use it",
                path.display()
            )
        };
        let others = rules.apply_to(&prepared.engine).with_context(refusal)?;
        prepared.engine.sync()?;
        if !others.is_empty() {
            let names: Vec<&str> = others.iter().take(20).map(|own| &**own.id()).collect();
            stderr::note(&format!(
                "the data directory also has statements that are not in the rules file: {}",
                names.join(", ")
            ));
        }
    }
    Ok(prepared)
}
