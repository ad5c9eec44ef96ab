//! An alarm's state by key.

use super::Alarms;
use super::latest::Known;
use super::watch::{State, Watch};
use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::data::Position;
use crate::keyed::{Keyed, NONE, Register};
use crate::ops::Shelves;
use crate::ops::timers::{Due, OldTimers};
use crate::time::NEVER;
use crate::value::{Record, Value, heap_bytes};

const STATES: [State; 3] = [State::Quiet, State::Pending, State::Active];

impl Alarms {
    fn adopt(&mut self, key: &[Value], mut watch: Watch, latest: &Value, traces: [Value; 2]) -> Decoded<u32> {
        let (latest, known) = (latest.as_record().ok_or(Malformed)?, Known { key, time: watch.newest });
        watch.latest = self.latest.put(watch.latest, latest.shape(), latest.values().iter(), known);
        let deadline = watch.deadline(&self.plan, self.windows.as_ref());
        let id = self.keys.find_or_insert(key, || watch);
        self.timers.set(&mut self.keys[id].alarm, id, deadline);
        if traces.iter().any(|trace| !trace.is_null()) {
            self.traces.reach(id).clone_from_slice(&traces);
        }
        Ok(id)
    }

    /// Version 1 of the format has only episodes with `FOR` and `PER`.
    pub(super) fn load_old_episodes(&mut self, input: &mut Decoder) -> Decoded<()> {
        type Old = ((Position, bool, i64), Value, [Value; 2]);
        let old: Keyed<Old> = input.get()?;
        for (id, ((began, is_active, _), latest, traces)) in old.iter() {
            let (state, next) =
                if *is_active { (State::Active, NEVER) } else { (State::Pending, began.time + self.plan.lasting) };
            let watch = Watch { state, began: *began, serial: id.into(), next, newest: began.time, ..Watch::default() };
            self.adopt(old.key(id), watch, latest, traces.clone())?;
        }
        (_, self.seen) = input.get::<(OldTimers, _)>()?;
        Ok(())
    }
}

impl Shelves for Alarms {
    fn keys(&mut self, _: usize) -> Option<&mut dyn Register> {
        Some(&mut self.keys)
    }

    fn weigh(&self, _: usize, id: u32, _: i64) -> usize {
        let Some(watch) = self.keys.get(id) else { return 0 };
        let key = self.keys.key(id);
        let mut traces: smallvec::SmallVec<[&Record; 2]> =
            self.traces.get(id).iter().filter_map(Value::as_record).collect();
        traces.dedup_by_key(|trace| trace.identity());
        let latest = self.latest.bytes_of(watch.latest, Known { key, time: watch.newest }, !traces.is_empty());
        let traces = traces.iter().map(|trace| trace.heap_bytes() + 2 * size_of::<Value>()).sum::<usize>();
        let window = self.windows.as_ref().map_or(0, |windows| windows.bytes_of(watch.window, key));
        let own = self.keys.bytes_of(id) + size_of::<Due>() + size_of_val(self.samples.get(id));
        own + latest + window + traces.saturating_sub(heap_bytes(key))
    }

    fn save_key(&self, _: usize, id: u32, out: &mut Encoder) {
        let &Watch { state, began, serial, next, repeats, latest, newest, window, .. } = &self.keys[id];
        out.put(&(state as u8, began, serial)).put(&(next, repeats, newest));
        match &self.windows {
            Some(windows) => windows.save(window, out),
            None => _ = out.put(&(window != NONE)),
        }
        let trace = |at: usize| Value::from(self.traces.get(id).get(at).cloned());
        let latest = self.latest.get(latest, Known { key: self.keys.key(id), time: newest });
        out.put(&latest).put(&[trace(0), trace(1)]).all(self.samples.get(id).iter());
    }

    fn load_key(&mut self, _: usize, key: &[Value], input: &mut Decoder) -> Decoded<u32> {
        let ((state, began, serial), (next, repeats, newest)) = input.get::<((usize, _, _), _)>()?;
        let window = match &mut self.windows {
            Some(windows) => windows.load(input)?,
            None => {
                if input.get()? {
                    0
                } else {
                    NONE
                }
            }
        };
        let state = *STATES.get(state).ok_or(Malformed)?;
        let watch = Watch { state, began, serial, next, repeats, newest, window, ..Watch::default() };
        let id = self.adopt(key, watch, &input.get()?, input.get()?)?;
        input.fill(self.samples.reach(id)).map(|()| id)
    }

    fn forget(&mut self, _: usize, ids: &[u32]) {
        ids.iter().for_each(|id| self.remove(*id));
        self.timers.drop_removed(&self.keys);
        self.sweeps.retain(|id| self.keys.get(id).is_some());
    }
}
