//! `BATCH`, `WHEN` and `SESSION`: events gather, and are released together.

use super::Setting;
use super::bucket::{Bucket, Loss};
use crate::codec::{Decoded, Decoder, Encoder, stored};
use crate::data::{Event, Outbox, Release};
use crate::plan::WindowKind;
use crate::time::NEVER;
use crate::value::{Value, bytes_of_events, heap_bytes, list_of};

#[derive(Default)]
pub struct Gathered {
    pub rows: Vec<Value>,
    pub gathered: usize,
    /// The size of the batch released last, while a join holds it.
    released: usize,
    pub first_number: u64,
    pub first_time: i64,
    pub last_time: i64,
    /// The batch has outgrown the limit. Its events are still counted and timed, so that it ends where it would have.
    is_dropped: bool,
    /// A join should be holding a batch that was dropped.
    lacks_released: bool,
}

stored!(Gathered { rows, gathered, released, first_number, first_time, last_time; since 2: is_dropped, lacks_released });

impl Gathered {
    #[cold]
    fn shed(&mut self, setting: &Setting, id: u32, out: &mut Outbox) -> Loss {
        if std::mem::replace(&mut self.is_dropped, true) {
            return Loss { events: 1, is_news: false };
        }
        (self.rows, self.released, self.lacks_released) = (Vec::new(), 0, setting.is_joined);
        setting.evict(id, u64::MAX, out);
        Loss { events: self.gathered, is_news: true }
    }
}

impl Bucket for Gathered {
    type Shared = ();

    #[inline]
    fn take(&mut self, setting: &mut Setting, id: u32, event: &Event, number: u64, out: &mut Outbox) -> Option<Loss> {
        if setting.is_joined && matches!(setting.source.window, WindowKind::Batch { size: 1, .. }) {
            let start = out.batch.values.len();
            setting.fetch(event, number, &mut out.batch.values, &mut out.eval);
            setting.release(Release { bucket: id, keep_from: u64::MAX, ..Release::default() }, start, 1, out);
            self.released = 1;
            return None;
        }
        if self.gathered == 0 {
            (self.first_number, self.first_time) = (number, out.now);
        }
        self.last_time = out.now;
        self.gathered += 1;
        let loss = (self.is_dropped || self.gathered > setting.max_events).then(|| self.shed(setting, id, out));
        if loss.is_none() {
            setting.fetch(event, number, &mut self.rows, &mut out.eval);
        }
        if matches!(setting.source.window, WindowKind::Batch { size, .. } if self.gathered as u64 >= size) {
            self.fire(setting, id, out);
        }
        loss
    }

    #[inline]
    fn deadline(&self, setting: &Setting) -> i64 {
        match setting.source.window {
            WindowKind::Session(gap) if self.gathered > 0 => self.last_time + gap,
            WindowKind::Batch { closes, .. } if self.gathered > 0 => closes,
            _ => NEVER,
        }
    }

    fn fire(&mut self, setting: &mut Setting, bucket: u32, out: &mut Outbox) {
        if std::mem::take(&mut self.is_dropped) {
            self.gathered = 0;
            // A join goes on to its next frame, as after a release.
            return setting.evict(bucket, u64::MAX, out);
        }
        let bounds = (self.first_time, self.deadline(setting));
        let release = Release { bucket, keep_from: u64::MAX, bounds, ..Release::default() };
        let start = out.batch.values.len();
        out.batch.values.append(&mut self.rows);
        setting.release(release, start, self.gathered, out);
        self.released = if setting.is_joined { self.gathered } else { 0 };
        (self.gathered, self.lacks_released) = (0, false);
    }

    fn unreleased_since(&self) -> Option<u64> {
        (self.gathered > 0).then_some(self.first_number)
    }

    fn release_partial(&mut self, setting: &mut Setting, id: u32, out: &mut Outbox) {
        self.fire(setting, id, out);
    }

    #[inline]
    fn held(&self) -> usize {
        if self.is_dropped { 0 } else { self.gathered + self.released }
    }

    #[inline]
    fn is_whole(&self, _: i64) -> bool {
        !self.is_dropped && !self.lacks_released
    }

    fn bytes(&self, (): &(), key: &[Value]) -> usize {
        list_of::<Value>(self.rows.len()) + bytes_of_events(&self.rows).saturating_sub(heap_bytes(key))
    }

    fn save(&self, (): &(), out: &mut Encoder) {
        out.put(self);
    }

    fn load((): &mut (), _: u32, input: &mut Decoder) -> Decoded<Self> {
        input.get()
    }
}
