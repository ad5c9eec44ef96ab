//! `[[table]]`: a table that has the rows of a file, and follows its changes.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use lisep::{Engine, Notice, NoticeKind, Record, TypeInfo};
use lisep_io::{Input, Observer, Options};
use parking_lot::Mutex;

use super::Server;
use super::ingest::{TO_EMPTY, is_empty_table};
use super::settings::TableFile;
use crate::stderr;

/// A file is loaded once it has been the same at two looks in a row, so not while it is being written.
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);
const TROUBLES_DESCRIBED: usize = 5;

type Stamp = Option<(SystemTime, u64)>;
/// Rows, each with its line.
type Lined = Vec<(u64, Record)>;

pub struct Watched {
    settings: TableFile,
    loaded: Stamp,
}

/// A warning, or with its line a rejection.
type Trouble = (Option<u64>, String);

struct Troubles {
    inputs: [Input; 1],
    all: Mutex<Vec<Trouble>>,
    last_unreadable: Mutex<Option<u64>>,
}

impl Troubles {
    fn line_of(&self, tag: u64) -> u64 {
        lisep_io::place(&self.inputs, tag).1
    }

    fn take(&self, notice: &Notice) {
        let line = (notice.kind() == NoticeKind::Rejected).then(|| self.line_of(notice.tag()));
        self.all.lock().push((line, notice.message().to_owned()));
    }
}

impl Observer for Troubles {
    fn warn(&self, message: &str) {
        self.all.lock().push((None, message.to_owned()));
    }

    fn reject(&self, tag: u64, reason: &str, _: &str) {
        *self.last_unreadable.lock() = Some(self.line_of(tag));
        self.all.lock().push((Some(self.line_of(tag)), reason.to_owned()));
    }
}

fn stamp_of(path: &Path) -> Stamp {
    path.metadata().ok().and_then(|own| Some((own.modified().ok()?, own.len())))
}

/// The rows are read as events, so that none takes another's place yet.
fn read(table: &TypeInfo, path: &Path, server: &Server) -> Result<(Lined, Vec<Trouble>)> {
    let quoted = |name: &str| format!("`{}`", name.replace('`', "``"));
    let fields: Vec<_> = table.fields().map(|(name, kind)| format!("{} {kind}", quoted(name))).collect();
    let script = format!("CREATE EVENT Row ({}); SELECT * FROM Row", fields.join(", "));
    let (inputs, (all, last_unreadable)) = ([Input::new(format!("Row={}", path.display()))], Default::default());
    let (troubles, (found, rows)) = (Arc::new(Troubles { inputs, all, last_unreadable }), mpsc::channel());
    let (for_rows, for_notices) = (Arc::clone(&troubles), Arc::clone(&troubles));
    let gather = lisep::listener(move |rows| {
        for row in rows {
            let line = row.causes().next().map_or(0, |cause| for_rows.line_of(cause.tag()));
            drop(found.send((line, row.iter().map(|(name, value)| (name, value.clone())).collect())));
        }
    });
    let engine = Engine::init(server.engine.config().without_clock().track_causes(true))?;
    engine.add_notice_listener(move |notice| for_notices.take(notice))?;
    engine.create_statements(&script, [gather])?;
    lisep_io::read(&engine, &troubles.inputs, &Options::default(), troubles.clone())?;
    engine.clean_up()?;
    let (rows, all): (Lined, _) = (rows.try_iter().collect(), std::mem::take(&mut *troubles.all.lock()));
    let last = troubles.last_unreadable.lock().filter(|line| rows.last().is_none_or(|(last, _)| last <= line));
    if let Some((line, (_, reason))) = last.zip(all.iter().rfind(|(line, _)| *line == last)) {
        bail!("{} may be cut off, since its last record, at line {line}, cannot be read: {reason}", path.display());
    }
    Ok((rows, all))
}

impl Watched {
    pub fn load(settings: TableFile, server: &Server) -> Result<Self> {
        let mut own = Self { settings, loaded: None };
        own.reload(server).with_context(|| format!("[[table]] `{}`", own.settings.name))?;
        Ok(own)
    }

    fn reload(&mut self, server: &Server) -> Result<()> {
        let (TableFile { name, file }, engine) = (&self.settings, &server.engine);
        let table = engine.declared_type(name).filter(TypeInfo::is_table).context("the rules declare no such table")?;
        self.loaded = stamp_of(file);
        let size = file.metadata().with_context(|| format!("cannot read {}", file.display()))?.len();
        let (rows, mut troubles) = read(&table, file, server)?;
        if stamp_of(file) != self.loaded {
            self.loaded = None;
            return Ok(());
        }
        let is_meant_empty = || size < 1 << 16 && std::fs::read(file).is_ok_and(|bytes| is_empty_table(&bytes, &table));
        if rows.is_empty() && troubles.iter().all(|(line, _)| line.is_none()) && !is_meant_empty() {
            bail!("{} has no rows; {TO_EMPTY}", file.display());
        }
        troubles.retain(|(line, _)| line.is_some() || !rows.is_empty());
        let is_rejection = |(line, _): &&Trouble| line.is_some();
        let (records, mut taken) = (|| rows.iter().map(|(_, row)| row), rows.len());
        let unseen_by_the_engine = troubles.len();
        let is_usable = taken > 0 || !troubles.iter().any(|own| is_rejection(&own));
        // Rows that wait for their time cannot be compared.
        if is_usable && (table.declares_time() || !engine.settled_table_rows(name)?.iter().eq(records())) {
            let rejected = engine.replace_rows(name, records())?;
            engine.sync()?;
            let (lateness, ..) = engine.config().tolerances();
            if !table.declares_time() && !lateness.is_zero() && engine.stats().waiting > 0 {
                server.notices.add(format!(
                    "the events that wait for `lateness` will meet the new rows of table `{name}`; for each to meet those of its time, declare the table with TIME"
                ));
            }
            taken -= rejected.len();
            troubles.extend(rejected.into_iter().map(|(place, reason)| (Some(rows[place].0), reason)));
        }
        for (index, (line, message)) in troubles.iter().enumerate() {
            let place =
                || line.map_or(format!("table `{name}`"), |line| format!("{}:{line}: rejected", file.display()));
            match (index < TROUBLES_DESCRIBED, line.is_some() && index < unseen_by_the_engine) {
                (true, true) => server.notices.reject(&place(), message, None),
                (true, false) => server.notices.add(format!("{}: {message}", place())),
                (false, is_uncounted) => server.notices.count_unreadable(is_uncounted.into()),
            }
        }
        let rejected = troubles.iter().filter(is_rejection).count();
        if taken == 0 && rejected > 0 {
            bail!("no row of {} could be used", file.display());
        }
        let timing = if table.declares_time() { ", each from its TIME on" } else { "" };
        let but = if rejected > 0 { format!(", and {rejected} rejected") } else { String::new() };
        stderr::note(&format!(
            "table `{name}` has taken {} from {}{timing}{but}",
            stderr::count(taken as u64, "row"),
            file.display()
        ));
        Ok(())
    }

    pub async fn follow_for_ever(mut self, server: Arc<Server>) {
        let mut seen = self.loaded;
        while !*server.stopping.borrow() {
            tokio::time::sleep(BETWEEN_LOOKS).await;
            let server = Arc::clone(&server);
            let look = move || {
                let now = stamp_of(&self.settings.file);
                if now == seen
                    && now != self.loaded
                    && let Err(error) = self.reload(&server)
                {
                    server.notices.add(format!("table `{}` keeps its rows: {error:#}", self.settings.name));
                }
                (self, now)
            };
            let Ok(looked) = tokio::task::spawn_blocking(look).await else { return };
            (self, seen) = looked;
        }
    }
}
