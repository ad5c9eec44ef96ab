//! Opening a data directory: the checkpoint, and then the inputs that came after it.

use std::sync::Arc;

use super::frame::{self, Found, Place, Scanner};
use super::ledger::Ledger;
use super::medium::{LOCK, Medium, UNFINISHED};
use super::replay::Replay;
use super::upkeep::{CHECKPOINT, Checkpoint, Upkeep};
use super::{Journal, Storage, Store};
use crate::api::Shared;
use crate::ingest::Input;
use crate::snapshot::{self, Settings};
use crate::{Config, Engine, Error};

/// `None` if the directory is empty, or is not there.
pub fn read_checkpoint(medium: &dyn Medium) -> Result<Option<Checkpoint>, Error> {
    let files = match medium.list() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        files => files.map_err(|error| medium.failure("read", "", &error))?,
    };
    if files.contains_key(CHECKPOINT) {
        let bytes = medium.read(CHECKPOINT, 0, u64::MAX).map_err(|error| medium.failure("read", CHECKPOINT, &error))?;
        return Checkpoint::from_bytes(&medium.describe(CHECKPOINT), &bytes).map(Some);
    }
    let is_harmless = |name: &str| {
        [LOCK, "lost+found", &format!("{CHECKPOINT}{UNFINISHED}")].contains(&name) || name.starts_with('.')
    };
    match files.keys().find(|name| !is_harmless(name)) {
        Some(name) if frame::segment_of(name).is_some() => {
            Err(Error::Damaged(format!("{} is missing", medium.describe(CHECKPOINT))))
        }
        Some(name) => Err(Error::Invalid(format!(
            "{} is neither empty nor a data directory: it has `{name}`",
            medium.describe("")
        ))),
        None => Ok(None),
    }
}

fn create(config: &Config, medium: &dyn Medium) -> Result<Checkpoint, Error> {
    let snapshot = Engine::init(config.clone().all_threads(0))?.suspend()?;
    let ledger = Ledger { end: Place::start_of(1), ..Ledger::default() };
    let checkpoint = Checkpoint { ledger, inputs: 0, ids: Vec::new(), snapshot };
    medium.replace(CHECKPOINT, &checkpoint.to_bytes()).map_err(|error| medium.failure("write", CHECKPOINT, &error))?;
    Ok(checkpoint)
}

pub fn lost(medium: &dyn Medium, segment: u64) -> Error {
    Error::Damaged(format!("{} is missing or cut short", medium.describe(&frame::segment_name(segment))))
}

/// Checks all frames after the checkpoint before anything is changed. Returns the ledger with them, and the size of a
/// torn last one.
fn read_tail(medium: &Arc<dyn Medium>, checkpoint: &Checkpoint) -> Result<(Ledger, u64), Error> {
    let (segments, mut ledger) = (frame::segments(&**medium)?, checkpoint.ledger.clone());
    let (start, mut torn) = (ledger.end, 0);
    let last = segments.last_key_value().map_or(0, |(last, _)| *last).max(start.segment);
    let lost = |segment| lost(&**medium, segment);
    for segment in start.segment..=last {
        let mut scanner = Scanner::new(medium, start.max(Place::start_of(segment)));
        let size = match segments.get(&segment) {
            Some(size) if *size >= scanner.place.offset => *size,
            None if segments.is_empty() && start.offset == 0 => break,
            _ => return Err(lost(segment)),
        };
        ledger.end = scanner.place;
        while let Found::Frame(frame) = scanner.next(|_| true)? {
            if frame.summary.inputs.0 != ledger.inputs {
                return Err(scanner.damage());
            }
            ledger.add(&frame.summary, scanner.place);
        }
        torn = size - scanner.place.offset;
        if torn > 0 && segment < last {
            return Err(scanner.damage());
        }
    }
    if ledger.inputs < checkpoint.inputs { Err(lost(last)) } else { Ok((ledger, torn)) }
}

pub fn open(config: Config, settings: Storage, medium: Arc<dyn Medium>) -> Result<Engine, Error> {
    config.check()?;
    let checkpoint = read_checkpoint(&*medium)?.map_or_else(|| create(&config, &*medium), Ok)?;
    let stored: Settings = snapshot::open(&checkpoint.snapshot)?.get()?;
    stored.check(&config)?;
    let (ledger, bytes_cut_off) = read_tail(&medium, &checkpoint)?;
    let (start, end) = (checkpoint.ledger.end, ledger.end);
    let store = Arc::new(Store {
        journal: Journal::new(ledger.clone(), ledger.inputs, checkpoint.ids, settings.remember_ids),
        upkeep: Upkeep::new(start),
        threads: Default::default(),
        medium,
        settings,
        bytes_cut_off,
    });
    let start_with = |config: Config, store: &Arc<Store>| {
        Engine::start(Shared { store: Some(Arc::clone(store)), ..Shared::new(config)? })
    };

    // The inputs must give the rows that they gave, so they are replayed under the settings that they had.
    let has_new_settings = stored != Settings::of(&config);
    let mut engine = start_with(stored.applied_to(config.clone()), &store)?;
    let recovered = (|| {
        engine.load(&checkpoint.snapshot, Vec::new())?;
        store.cut_off_torn_frame(end)?;
        // Rows that had not reached the disk go there as they are made, as they would have.
        store.start_writer()?;
        let replayed = Replay::run(&engine, &store, start..end, checkpoint.inputs)?;
        if has_new_settings {
            let (state, next) = (engine.snapshot()?, start_with(config, &store)?);
            std::mem::replace(&mut engine, next).abandon();
            engine.load(&state, Vec::new())?;
            engine.flush()?;
        }
        replayed.left_out.into_iter().for_each(|id| store.journal.add_input(&Input::RemoveStatement(id)));
        store.journal.end_recovery();
        store.start_upkeep(engine.handle())?;
        if has_new_settings || replayed.differs { store.checkpoint(&engine, false).map(drop) } else { Ok(()) }
    })();
    recovered.inspect_err(|_| {
        engine.abandon();
        drop(store.close(&engine, false));
    })?;
    engine.thaw()?;
    engine.sync().map(|()| engine)
}

impl Store {
    /// It also syncs what a killed process wrote and did not sync, since its rows are now read as if on disk.
    fn cut_off_torn_frame(&self, end: Place) -> Result<(), Error> {
        let name = frame::segment_name(end.segment);
        if end.offset > 0 || self.bytes_cut_off > 0 {
            let cut = self.medium.commit(&name, end.offset, &[], true);
            cut.map_err(|error| self.medium.failure("write", &name, &error))?;
        }
        if self.bytes_cut_off > 0 {
            log::warn!(
                "{} ended in a torn record of {} bytes, which has been cut off",
                self.medium.describe(&name),
                self.bytes_cut_off
            );
        }
        Ok(())
    }
}
