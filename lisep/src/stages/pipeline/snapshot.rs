//! All of an engine's state as bytes, and an engine from those bytes.
//!
//! A snapshot is a message. It is begun at the entrance, between two events, and each stage adds its state as the
//! message passes.
//!
//! ```text
//! settings | place in a chain of changes | the keys' records | catalog | entrance | From | ListenersManager
//! ```

use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};

use super::Pipeline;
use super::catalog::save_catalog;
use crate::codec::{Decoder, Encoder, Malformed, open_snapshot, seal_snapshot};
use crate::data::{ClauseManagerMessage, ItemKind, KeyRecords, KeySink, Payload, PieceReader, Saving, Snapshot};
use crate::error::Error;
use crate::journal::Snapshots;
use crate::model::{Listener, Settings};
use crate::stages::listeners::ListenersManager;
use crate::time::NO_TIME;

impl Snapshots for Pipeline {
    fn save(
        &self,
        saving: Saving,
        sink: Option<KeySink>,
        is_last: bool,
        beside: &mut dyn FnMut(),
    ) -> Result<(Vec<u8>, usize), Error> {
        self.entrance.check_may_wait()?;
        let ((reply, answer), mut head) = (mpsc::channel(), Encoder::for_state());
        let catalog = self.catalog.lock();
        let plans = save_catalog(&catalog, |_| true, &mut head);
        let mut gate = self.entrance.lock();
        if !is_last {
            gate.check_open()?;
        }
        beside();
        gate.save(&mut head);
        let snapshot = Snapshot { plans, saving, head, keys: Vec::new(), sink, link: (0, 0), reply: Some(reply) };
        gate.post(ClauseManagerMessage::Evaluate(Payload::Snapshot(Box::new(snapshot))));
        if self.entrance.is_driven_by_callers {
            gate.count_a_message();
        }
        drop((gate, catalog));
        if self.entrance.is_driven_by_callers {
            // Unlike `drive`, a send rings no alarm, so no row from after the snapshot is delivered within this call.
            drop(self.to_from.send(ClauseManagerMessage::Evaluate(Payload::Barrier(mpsc::channel().0))));
        }
        let Snapshot { head, keys, link, .. } = *self.wait_for(answer)?;
        let mut start = Encoder::default();
        start.put(&Settings::of(&self.config)).put(&link).put(&keys.len());
        Ok((seal_snapshot(&[&start.bytes, &keys, &head.bytes]), link.1 as usize))
    }
}

/// A snapshot, read as far as its head.
pub struct Opened<'a> {
    settings: Settings,
    /// Its number in a chain of changes, and how many of those before it it builds on.
    pub link: (u64, u64),
    pub keys: &'a [u8],
    head: Decoder<'a>,
}

impl<'a> Opened<'a> {
    pub fn of(snapshot: &'a [u8]) -> Result<Self, Error> {
        let mut head = open_snapshot(snapshot)?;
        let (settings, link) = (head.get()?, head.get_since(2)?);
        Ok(Self { settings, link, keys: if head.version() == 1 { &[] } else { head.blob()? }, head })
    }
}

impl Pipeline {
    /// Only the last is taken of an engine that is closed.
    pub fn snapshot(&self, is_last: bool) -> Result<Vec<u8>, Error> {
        self.save(Saving::Whole, None, is_last, &mut || ()).map(|(snapshot, _)| snapshot)
    }

    /// Gives a new engine the state of a snapshot that needs no other, and leaves its clock frozen.
    pub fn load(&self, snapshot: &[u8], listeners: Vec<Listener>) -> Result<(), Error> {
        let opened = Opened::of(snapshot)?;
        if opened.link.1 > 0 {
            return Err(Error::Invalid(
                "these are changes that build on earlier ones; `restore_changes` takes those".to_owned(),
            ));
        }
        self.load_with(opened, &mut |_| Ok(()), false, listeners)
    }

    /// `other_keys` gives the records that the snapshot does not have itself, newest first.
    pub fn load_with(
        &self,
        Opened { settings, keys, mut head, .. }: Opened,
        other_keys: &mut dyn FnMut(PieceReader) -> Result<(), Error>,
        are_kept: bool,
        listeners: Vec<Listener>,
    ) -> Result<(), Error> {
        settings.check(&self.config)?;
        self.entrance.lock().freeze_clock(Some(NO_TIME));
        let (plans, input) = (self.load_catalog(&mut head, listeners)?, &mut head);
        self.wait_for_delivery()?;

        // The stages are at rest, and no one else has the engine yet.
        self.entrance.lock().load(input)?;
        let names = Arc::clone(&self.catalog.lock().type_names);
        let (type_id, mut from) = (&|name: &str| names.find(name).ok_or(Malformed), self.from_state.lock());
        if input.version() == 1 {
            from.load_version_1(&plans, type_id, input)?;
        } else {
            let for_each_piece =
                &mut |read: PieceReader| read(keys).map_err(Error::from).and_then(|()| other_keys(read));
            from.load(&plans, type_id, input, KeyRecords { for_each_piece, are_kept })?;
        }
        ListenersManager::load(&plans, input)?;
        if !input.is_at_end() {
            return Err(Malformed.into());
        }
        if from.clock().holds_events() && !self.config.reorders() {
            return Err(Error::Invalid(
                "the stored state has events that wait for `lateness`, so that must be set".to_owned(),
            ));
        }
        Ok(())
    }

    /// Removes the statements that had expired, and lets the clock of a restored engine run.
    pub fn thaw(&self) -> Result<(), Error> {
        let mut expired = self.catalog.lock().plans();
        expired.retain(|plan| plan.has_expired.load(Ordering::Relaxed));
        self.through_entrance(|gate| gate.freeze_clock(None));
        expired.iter().try_for_each(|plan| self.remove(&plan.id, Some(plan.serial)))?;
        self.through_entrance(|gate| gate.advance(ItemKind::Advance, NO_TIME));
        Ok(())
    }
}
