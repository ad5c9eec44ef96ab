//! A late row of a table with `TIME` must not displace a newer one.

use std::collections::BTreeMap;

use super::FromState;
use crate::data::{Events, Item, ItemKind, Step};
use crate::expr::Eval;
use crate::keyed::{Key, Keyed};
use crate::model::{Notice, NoticeKind};
use crate::plan::TypeId;
use crate::time::NO_TIME;
use crate::value::Value;

impl FromState {
    /// It is settled before the chunk runs, since the table and each of its copies take their updates apart.
    #[inline(never)]
    pub(super) fn drop_outdated_rows(&mut self, chunk: &mut Events) {
        // By key, the `TIME` that the chunk's earlier items leave.
        let mut changed = BTreeMap::<TypeId, Keyed<Value>>::new();
        for at in 0..chunk.items.len() {
            let item = chunk.items[at];
            if !item.has_row() || !self.clock.timed_tables.contains(&item.event_type) {
                continue;
            }
            let (layout, fields) = (&self.layouts[&item.event_type], &chunk.values[item.start as usize..]);
            let Some((declared, time)) = layout.declared.as_ref().and_then(|own| Some((own, own.time.as_ref()?)))
            else {
                continue;
            };
            let time_of = |fields: &[Value]| time.value(fields, &mut Eval::default());
            let key: Key = declared.key.iter().map(|slot| fields[*slot].clone()).collect();
            let (times, stored) =
                (changed.entry(item.event_type).or_default(), || self.table(item.event_type)?.row(&key));
            let id = times.find_or_insert(&key, || stored().map(|row| time_of(row.values())).into());
            let own = if item.kind == ItemKind::Delete { Value::Null } else { time_of(fields) };
            if !(item.is_late && own.compare(&times[id]).is_some_and(std::cmp::Ordering::is_lt)) {
                times[id] = own;
                continue;
            }
            let notice = Notice::new(NoticeKind::Late, format!("its key's row of {} is already in effect", times[id]));
            let step = Step::before(self.inputs.first_item + at as u64);
            self.notices.push((step, notice.of_event(Some(layout.name.clone()), chunk.record(&item), item.tag)));
            chunk.items[at] = Item::new(ItemKind::Advance, NO_TIME);
        }
    }
}
