//! A stream with no window that is joined only with tables and lists. No later row can meet its events, so it holds none.

use super::{Gathered, PerKey, Setting, Window};
use crate::codec::{Decoded, Decoder};
use crate::data::{Event, Outbox, Release};
use crate::model::StatementStats;

pub struct Passing {
    setting: Setting,
    counts: [u64; 2],
}

impl Passing {
    pub fn new(setting: Setting) -> Self {
        Self { setting, counts: [0; 2] }
    }
}

impl Window for Passing {
    fn take(&mut self, event: &Event, out: &mut Outbox) {
        self.counts[0] += 1;
        let start = out.batch.values.len();
        self.setting.fetch(event, out.serial, &mut out.batch.values, &mut out.eval);
        self.setting.release(Release { keep_from: u64::MAX, ..Release::default() }, start, 1, out);
    }

    fn report(&self, stats: &mut StatementStats) {
        stats.events += self.counts[0];
    }

    fn counts(&mut self) -> [&mut u64; 2] {
        self.counts.each_mut()
    }

    fn load_version_1(&mut self, input: &mut Decoder) -> Decoded<()> {
        let mut old = PerKey::<Gathered>::new(self.setting.clone());
        old.load_version_1(input).map(|()| self.counts = old.counts().map(|count| *count))
    }
}
