//! Choosing the clock, and bringing the engine up to date with the flags, the rules file and the tables' files.

use std::collections::HashSet;

use anyhow::{Context, Result};
use epl::same_name;
use lisep::{Archive, Clock, Handle, StateChange, StatementInfo, Storage, Timestamp};
use lisep_io::hosting::declares_time;

use super::fates::{Fates, NAMES_LISTED};
use super::last_rules::{self, Texts};
use super::table_files::Watched;
use super::{Prepared, Server, ServerSettings, history};
use crate::args::Serve;
use crate::rules::{self, Loaded};
use crate::setup::Setup;
use crate::stderr;

const DAY: i64 = 86_400_000_000;

pub fn prepare(args: &Serve) -> Result<Prepared> {
    let setup = Setup::new(&args.settings)?;
    let mut settings: ServerSettings = setup.server_sections.clone().try_into().context("in the settings file")?;
    let tables = std::mem::take(&mut settings.table);
    let config = if setup.names_causes { setup.whole_config() } else { setup.whole_config().track_causes(true) };
    // On an engine of its own first, so that a mistake in the file changes nothing.
    let try_rules = |path| rules::load(config.clone().all_threads(0), None, Some(path));
    let rules = args.rules.as_deref().map(try_rules).transpose()?;
    let history_has_times =
        |own: &Loaded| !args.history.is_empty() && own.statements.iter().any(StatementInfo::uses_time);
    let clock_of = |is_event: bool| if is_event { Clock::Event } else { Clock::System };
    let clock = match args.data.as_ref().filter(|_| !setup.names_a_clock).and_then(|data| Archive::open(data).ok()) {
        _ if setup.names_a_clock => clock_of(setup.config.has_event_clock()),
        Some(archive) => archive.clock(),
        None => clock_of(
            setup.needs_event_clock
                || rules.as_ref().is_some_and(|own| declares_time(&own.engine) || history_has_times(own)),
        ),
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
    let data = args.data.as_deref().map(|path| (path, storage_in(path)));
    let mut prepared = Prepared::new(&args.listening, config, clock, data, settings)?;
    let (engine, server) = (&prepared.engine, &prepared.server);
    if clock == Clock::System && !setup.names_a_clock {
        server.ignored_times.begin_to_look();
    }
    let rewound = if args.rewind { rewind(engine)? } else { Vec::new() };
    let mut fates = Fates::default();
    engine.statements().iter().for_each(|own| fates.set(own.id(), StateChange::Kept));
    rewound.iter().for_each(|own| fates.set_from(own));
    match rules {
        Some(rules) => {
            let put = apply(rules, args, server)?;
            put.iter().for_each(|own| fates.set_from(own));
            server.edits.note(engine, put.iter().map(|own| &**own.id()))?;
        }
        None if fates.is_empty() => args.data.iter().try_for_each(|data| last_rules::write(data, &Texts::new()))?,
        None => {}
    }
    fates.tell();
    if args.warm && args.data.is_none() {
        stderr::note("--warm has no data directory to refill from; give --data");
    }
    prepared.table_files = tables.into_iter().map(|table| Watched::load(table, server)).collect::<Result<_>>()?;
    if !args.history.is_empty() {
        history::load(args, setup.time_field, server)?;
    }
    engine.flush()?;
    if let Some(time) = engine.stats().clock.filter(|time| time.as_micros() > Timestamp::now().as_micros() + DAY) {
        server.notices.add(format!(
            "the clock stands at {time}, over a day past the system's time, so events of today are late; a start with `--max-ahead 1d --rewind` puts it back"
        ));
    }
    Ok(prepared)
}

fn rewind(engine: &Handle) -> Result<Vec<StatementInfo>> {
    let before = engine.flush().map(|()| engine.stats().clock)?;
    let Some(refilled) = engine.rewind().context("--rewind with --max-ahead")? else {
        stderr::note("the clock is not beyond --max-ahead, so --rewind has nothing to do");
        return Ok(Vec::new());
    };
    engine.flush().and_then(|()| engine.sync())?;
    let [before, after] =
        [before, engine.stats().clock].map(|own| own.map_or("its start".to_owned(), |time| time.to_string()));
    stderr::note(&format!("the clock was put back from {before} to {after}"));
    let untimed = engine.statements().into_iter().filter(|own| own.has_state() && !own.uses_time());
    let names = Vec::from_iter(untimed.take(NAMES_LISTED).map(|own| format!("`{}`", own.id())));
    if !names.is_empty() {
        let names = names.join(", ");
        stderr::warning(&format!(
            "these use no time, and still hold what the wrong clock gave them: {names}; POST /v1/statements/NAME/refill mends one"
        ));
    }
    Ok(refilled)
}

/// Returns the statements that are new or changed.
fn apply(mut rules: Loaded, args: &Serve, server: &Server) -> Result<Vec<StatementInfo>> {
    let engine = &server.engine;
    server.filed.get_or_init(|| rules.statements.iter().map(|own| own.id().to_lowercase()).collect());
    let is_left_out = |own: &mut StatementInfo| args.without.iter().any(|name| same_name(name, own.id()));
    for skipped in rules.statements.extract_if(.., is_left_out) {
        stderr::note(&format!("`{}` is left out; a start without --without creates it anew", skipped.id()));
    }
    let refusal = || {
        format!(
            "{} does not fit the data directory; a declaration can gain fields, and for any other change to one, start without the file, and DELETE it and the statements that use it",
            rules.origin
        )
    };
    let (stored, last) = (last_rules::texts_of(&engine.statements()), args.data.as_deref().and_then(last_rules::read));
    let update = rules.apply_to(engine, args.warm && engine.stats().events > 0).with_context(refusal)?;
    engine.sync()?;
    let given: HashSet<_> =
        rules.statements.iter().flat_map(StatementInfo::warnings).map(|own| own.message()).collect();
    let replaced: HashSet<_> = update.put.iter().map(StatementInfo::id).collect();
    for own in &rules.statements {
        let texts = (stored.get(&own.id().to_lowercase()), last.as_ref());
        last_rules::tell_of_override(own, replaced.contains(own.id()), texts, &server.notices);
    }
    for own in &update.put {
        // Those of its text have been given with the file's lines.
        let more = own.warnings().iter().filter(|own| !given.contains(own.message()));
        more.for_each(|warning| stderr::warning(&format!("{}: {}", own.id(), warning.message())));
    }
    args.data.iter().try_for_each(|data| last_rules::write(data, &last_rules::texts_of(&rules.statements)))?;
    for (name, fields) in &update.wider {
        stderr::note(&format!("`{name}` keeps fields that the rules file lacks: {}", fields.join(", ")));
    }
    if !update.others.is_empty() {
        let names: Vec<&str> = update.others.iter().take(NAMES_LISTED).map(|own| &**own.id()).collect();
        stderr::note(&format!(
            "the data directory also has statements that are not in the rules file: {}",
            names.join(", ")
        ));
    }
    Ok(update.put)
}
