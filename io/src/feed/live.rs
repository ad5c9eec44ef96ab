//! A pipe that is read on a thread of its own, so that the others need not wait for it, even in the middle of a record.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use lisep::{StatementInfo, Text};

use super::Feeder;
use crate::event::Event;
use crate::events::Events;
use crate::input::Input;
use crate::session::Session;
use crate::types::Types;

const RECORDS_AHEAD: usize = 256;

pub struct LivePipe {
    heard: mpsc::Receiver<Heard>,
    types: Types,
    pub has_ended: bool,
}

enum Heard {
    /// With the flags that apply to it.
    Opened(BTreeSet<&'static str>),
    /// With its type, whose number is another in each session.
    Record(Event, Text),
    End(Result<Tally>),
}

/// What its session has learnt.
struct Tally {
    records: u64,
    has_lost_one: bool,
    flags_used: BTreeSet<&'static str>,
    types: Vec<String>,
}

impl LivePipe {
    pub fn start(session: &Rc<Session>, statements: &[StatementInfo], input: &Input, number: usize) -> Result<Self> {
        let (engine, options, watch) = (session.engine.clone(), Arc::clone(&session.options), session.watch.clone());
        let (statements, own, (tell, heard)) = (statements.to_vec(), input.clone(), mpsc::sync_channel(RECORDS_AHEAD));
        let Session { needs_time, sorts, has_other_inputs, .. } = **session;
        std::thread::Builder::new().name("lisep-pipe".to_owned()).spawn(move || {
            let session = Session::new(&engine, &statements, &options, watch);
            let session = session.map(|mut own| {
                (own.needs_time, own.sorts, own.has_other_inputs) = (needs_time, sorts, has_other_inputs);
                Rc::new(own)
            });
            drop(tell.send(Heard::End(session.and_then(|session| read_all(&session, (&own, number), &tell)))));
        })?;
        Ok(Self { heard, types: Types::new(session, input), has_ended: false })
    }
}

fn read_all(session: &Rc<Session>, (input, number): (&Input, usize), tell: &mpsc::SyncSender<Heard>) -> Result<Tally> {
    let mut feeder = Feeder { session, records: 0, unopened: 0, has_lost_one: false };
    let (mut events, mut record) = (Events::open(session, input, number)?, Event::default());
    drop(tell.send(Heard::Opened(session.flags_used.borrow().clone())));
    while feeder.next(&mut events, &mut record)? {
        let name = Text::from(&*session.known.borrow()[record.event_type].name);
        if tell.send(Heard::Record(std::mem::take(&mut record), name)).is_err() {
            break;
        }
    }
    let types = session.known.borrow().iter().map(|own| own.name.clone()).collect();
    Ok(Tally {
        records: feeder.records,
        has_lost_one: feeder.has_lost_one,
        flags_used: session.flags_used.take(),
        types,
    })
}

impl Feeder<'_> {
    /// Fills in the pipe's next record, if one comes in that time.
    pub(super) fn hear(&mut self, pipe: &mut LivePipe, record: &mut Event, patience: Duration) -> Result<bool> {
        let tally = match pipe.heard.recv_timeout(patience) {
            Ok(Heard::Record(next, name)) => {
                *record = Event { event_type: pipe.types.named(&name).map_err(anyhow::Error::msg)?, ..next };
                return Ok(true);
            }
            Ok(Heard::Opened(flags)) => {
                self.session.flags_used.borrow_mut().extend(flags);
                self.count_as_opened();
                return Ok(false);
            }
            Ok(Heard::End(tally)) => tally?,
            Err(RecvTimeoutError::Timeout) => return Ok(false),
            Err(RecvTimeoutError::Disconnected) => return Err(anyhow!("the reader of a pipe has failed")),
        };
        pipe.has_ended = true;
        (self.records, self.has_lost_one) = (self.records + tally.records, self.has_lost_one || tally.has_lost_one);
        self.session.flags_used.borrow_mut().extend(tally.flags_used);
        tally.types.iter().for_each(|name| drop(pipe.types.named(name)));
        Ok(false)
    }
}
