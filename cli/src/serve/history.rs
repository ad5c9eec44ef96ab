//! `--history`: state from files, before the first live event.

use std::sync::Arc;

use anyhow::{Result, bail};
use lisep::{Clock, Feed, StatementInfo};
use parking_lot::Mutex;

use super::Server;
use crate::args::Serve;
use crate::run::{self, Follower, Report};
use crate::stderr;

pub fn load(args: &Serve, time_field: Option<String>, server: &Server) -> Result<()> {
    let (engine, statements) = (&server.engine, server.engine.statements());
    let has_had_events = |name: &String| engine.last_sequence(Feed::Type(name)).is_ok_and(|count| count > 0);
    if engine.has_history() {
        stderr::note("the data directory has its history already, so --history is passed over");
        return Ok(());
    } else if statements.is_empty() {
        bail!("--history has no statement to build state for; name the rules file before it");
    } else if engine.input_types().iter().any(has_had_events) {
        bail!("--history must come before the first live event, and this data directory has had some; give a new one");
    } else if server.clock == Clock::System && statements.iter().any(StatementInfo::uses_time) {
        bail!(
            "--history needs the event clock, or all its events would get the time of now; give --clock event and a new data directory"
        );
    }
    let inputs = run::inputs(&args.history)?;
    let report = Arc::new(Mutex::new(Report::new(None, &[], &inputs)?));
    report.lock().cannot_list = true;
    let (options, mut records) = (args.reading.options(time_field)?, 0);
    server.notices.divert_to(Some(Arc::clone(&report)));
    stderr::note("loading the history");
    let loaded = engine.load_history(|| {
        records = lisep_io::read(engine, &inputs, &options, Arc::new(Follower::new(engine, &report, &inputs, false)))?;
        engine.flush().and_then(|()| engine.sync())?;
        // An adapter's input is stored as its rows.
        if !engine.input_types().iter().any(has_had_events)
            && engine.stats().statements.iter().all(|own| own.events == 0)
        {
            bail!("no event of the history could be used, so the data directory can still take it");
        }
        Ok(())
    });
    stderr::show_progress(None);
    server.notices.divert_to(None);
    report.lock().close()?;
    loaded?;
    let until = engine.stats().clock.filter(|_| server.clock == Clock::Event).map(|time| format!(", up to {time}"));
    stderr::note(&format!(
        "state was built from {} of history{}",
        stderr::count(records, "record"),
        until.unwrap_or_default()
    ));
    for (id, keys) in statements.iter().filter_map(|own| Some((own.id(), engine.active(own.id()).ok()?.len() as u64))) {
        if keys > 0 {
            let keys = stderr::count(keys, "active key");
            stderr::warning(&format!(
                "the history leaves `{id}` {keys}, with no row; GET /v1/statements/{id}/active lists them"
            ));
        }
    }
    Ok(())
}
