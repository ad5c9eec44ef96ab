//! `BATCH`, `WHEN` and `SESSION`: events gather, and are released together.

use super::Setting;
use super::per_key::Bucket;
use crate::Value;
use crate::flow::{Event, Outbox, Phase, Release};
use crate::plan::WindowKind;
use crate::snapshot::stored;
use crate::time::NEVER;

#[derive(Default)]
pub struct Batch {
    rows: Vec<Value>,
    gathered: usize,
    /// The size of the batch released last, while a join holds it.
    released: usize,
    first_number: u64,
    first_time: i64,
    last_time: i64,
}

stored!(Batch { rows, gathered, released, first_number, first_time, last_time });

impl Bucket for Batch {
    const PHASE: Phase = Phase::Deadline;

    #[inline]
    fn take(&mut self, setting: &Setting, id: u32, event: &Event, number: u64, out: &mut Outbox) {
        if self.gathered == 0 {
            (self.first_number, self.first_time) = (number, out.now);
        }
        self.last_time = out.now;
        self.gathered += 1;
        setting.fetch(event, number, &[], &mut self.rows, &mut out.eval);
        if matches!(setting.source.window, WindowKind::Batch { size, .. } if self.gathered as u64 >= size) {
            self.fire(setting, id, out);
        }
    }

    #[inline]
    fn deadline(&self, setting: &Setting) -> i64 {
        match setting.source.window {
            WindowKind::Session(gap) if self.gathered > 0 => self.last_time + gap,
            WindowKind::Batch { closes, .. } if self.gathered > 0 => closes,
            _ => NEVER,
        }
    }

    fn fire(&mut self, setting: &Setting, bucket: u32, out: &mut Outbox) {
        let release = Release {
            bucket,
            keep_from: u64::MAX,
            bounds: (self.first_time, self.deadline(setting)),
            ..Release::default()
        };
        let start = out.batch.values.len();
        out.batch.values.append(&mut self.rows);
        setting.release(release, start, self.gathered, out);
        self.released = if setting.is_joined { self.gathered } else { 0 };
        self.gathered = 0;
    }

    fn unreleased_since(&self) -> Option<u64> {
        (self.gathered > 0).then_some(self.first_number)
    }

    fn release_partial(&mut self, setting: &Setting, id: u32, out: &mut Outbox) {
        self.fire(setting, id, out);
    }

    #[inline]
    fn held(&self) -> usize {
        self.gathered + self.released
    }
}
