//! Version 1 of the stored format has a pool whole, with its ids and its timers.

use super::Pool;
use super::partition::{Row, Scope};
use crate::codec::{Decoded, Decoder, Malformed};
use crate::keyed::{Keyed, Register};
use crate::ops::timers::OldTimers;
use crate::time::NEVER;

impl Pool {
    /// It sets no timer, so it can then only be saved.
    pub(super) fn load_whole(&mut self, input: &mut Decoder) -> Decoded<()> {
        self.load_figures(input, true)?;
        input.get::<(OldTimers, OldTimers, Vec<((i64, bool, u64), usize, u32)>)>()?;
        self.scopes = Keyed::load_with(input, |_, _, input| {
            let ((opened, closes, _), initiator, partitions) = input.get::<((_, _, i64), _, _)>()?;
            Ok(Scope {
                opened,
                initiator,
                closes,
                partitions,
                deferred: self.load_deferred(input)?,
                ..Scope::default()
            })
        })?;
        self.partitions.table = Keyed::load_with(input, |id, key, input| {
            let (scope, idle_at, alarm) = input.get::<(_, _, i64)>()?;
            // The key ends in the context instance's id.
            if self.scoping.context.is_some() {
                key.pop();
                key.extend(self.scopes.key_of(scope).ok_or(Malformed)?.iter().cloned());
            }
            self.load_partition(id, input).map(|()| Row::new(scope, if alarm == NEVER { NEVER } else { idle_at }))
        })?;
        Ok(())
    }
}
