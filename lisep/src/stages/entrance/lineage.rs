//! Following the `_causes` of input events back through the `_id`s of earlier ones, for `->>`.

use std::collections::VecDeque;

use crate::codec::{Decoded, Decoder, Encoder};
use crate::keyed::Keyed;
use crate::value::Value;

#[derive(Default)]
pub struct Lineage {
    /// By id: the event's time and all ids behind it, each with the time of the event that named it.
    behind: Keyed<(i64, Vec<(Value, i64)>)>,
    /// Oldest first.
    expiry: VecDeque<(i64, Value)>,
}

impl Lineage {
    pub fn save(&self, out: &mut Encoder) {
        out.put(&self.behind).put(&self.expiry);
    }

    pub fn load(&mut self, input: &mut Decoder) -> Decoded<()> {
        (self.behind, self.expiry) = input.get()?;
        Ok(())
    }

    /// Notes an event, and returns the ids that lead to it through at least one other, at most `horizon` back.
    pub fn ancestors(&mut self, id: &Value, causes: &[Value], time: i64, horizon: i64) -> Vec<(Value, i64)> {
        let oldest = time.saturating_sub(horizon);
        while let Some((noted, id)) = self.expiry.front().filter(|(noted, _)| *noted <= oldest) {
            if let Some(entry) =
                self.behind.find(std::slice::from_ref(id)).filter(|entry| self.behind[*entry].0 == *noted)
            {
                self.behind.remove(entry);
            }
            self.expiry.pop_front();
        }

        let mut seen = Keyed::default();
        let known = causes.iter().filter_map(|cause| self.behind.find(std::slice::from_ref(cause)));
        let recent = known.flat_map(|entry| &self.behind[entry].1).filter(|(_, named)| *named > oldest);
        let ancestors: Vec<_> = recent.filter(|(id, _)| seen.is_new(std::slice::from_ref(id))).cloned().collect();

        if horizon > 0 && !id.is_null() && !causes.is_empty() {
            let all = ancestors.iter().cloned().chain(causes.iter().map(|cause| (cause.clone(), time))).collect();
            let entry = self.behind.find_or_insert(std::slice::from_ref(id), Default::default);
            self.behind[entry] = (time, all);
            self.expiry.push_back((time, id.clone()));
        }
        ancestors
    }
}
