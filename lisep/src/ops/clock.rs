//! The event clock: putting input in time order, and telling what is late or too far ahead.

use std::collections::BTreeMap;
use std::mem::take;

use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{Events, Exchanges, Extra, Intakes, Item, ItemKind};
use crate::model::{Config, Late, Notice, NoticeKind};
use crate::plan::TypeId;
use crate::time::{NEVER, NO_TIME, micros};
use crate::value::{Record, Value};

#[derive(Default)]
pub struct EventClock {
    now: i64,
    /// The newest time seen or advanced to.
    newest: i64,
    lateness: i64,
    max_skew: Option<i64>,
    reorders: bool,
    late: Late,
    pub taken_as_now: u64,
    /// Of those that a caller may be waiting for, until the chunk is run.
    pub tags_taken_as_now: Vec<u64>,
    /// Their rows wait for their times, and do not move the clock.
    pub timed_tables: Vec<TypeId>,
    /// Of those, the ones whose rows a rule takes as events. The end of input moves the clock up to their last.
    pub tables_read_as_streams: Vec<TypeId>,
    pub tables_are_full: bool,
    /// By time, then arrival. The rows of tables with `TIME` have negative numbers, and so go first.
    waiting: BTreeMap<(i64, i64), Delayed>,
    /// An event so far ahead that the next one must bear it out.
    set_aside: Option<Delayed>,
    ordered: Events,
}

struct Delayed {
    item: Item,
    arrival: u64,
    adapter: u64,
    fields: Option<Record>,
    trace: Option<Value>,
}

impl Delayed {
    fn of(item: &Item, extra: Option<Extra>, chunk: &Events) -> Self {
        let Extra { trace, arrival, adapter, .. } = extra.unwrap_or_default();
        let (arrival, trace) = (arrival.unwrap_or(u64::MAX), (!trace.is_null()).then_some(trace));
        Self { item: *item, arrival, adapter, fields: chunk.record(item), trace }
    }

    fn bytes(&self) -> usize {
        let own = self.fields.as_ref().map_or(0, Record::heap_bytes) + self.trace.as_ref().map_or(0, Value::heap_bytes);
        // A tree that grows at its end is about half full.
        2 * size_of::<((i64, i64), Self)>() + own
    }

    fn place(&self) -> (i64, i64) {
        (self.item.time, self.arrival.cast_signed())
    }

    /// Afresh, since statements that need more of its fields may have come while it waited.
    fn lay_out(self, intakes: &mut Intakes, to: &mut Events) {
        let Self { item, arrival, adapter, fields, trace } = self;
        let (Some(intake), Some(fields)) = (intakes.get(item.event_type), fields) else { return };
        // A join that has come meanwhile needs a table's row too.
        let (start, arrival) = (to.values.len(), intake.layout.table_key().is_none().then_some(arrival));
        intake.write_fields(fields.shape(), fields.values(), item.is_late || adapter > 0, to);
        match intake.finish(start, false, to) {
            Ok(laid_out) => {
                *laid_out = Item { start: laid_out.start, whole: laid_out.whole, ..item };
                *to.last_extra() = Extra { trace: trace.into(), arrival, adapter, ..Extra::default() };
            }
            Err(reason) => {
                let name = Some(intake.layout.name.clone());
                to.refuse(Notice::new(NoticeKind::Rejected, reason).of_event(name, Some(fields), item.tag));
            }
        }
    }
}

impl EventClock {
    pub fn new(config: &Config) -> Self {
        let (lateness, max_skew) = (micros(config.lateness), config.max_skew.map(micros));
        Self {
            now: NO_TIME,
            newest: NO_TIME,
            lateness,
            max_skew,
            reorders: config.reorders(),
            late: config.late,
            ..Self::default()
        }
    }

    pub fn save(&self, intakes: &mut Intakes, out: &mut Encoder) {
        let mut put = |Delayed { item, arrival, adapter, fields, trace }: &Delayed, out: &mut Encoder| {
            // A type that no statement has named has no intake, and nothing takes its events.
            let name = intakes.get(item.event_type).map(|intake| intake.layout.name.clone());
            out.put(&name).put(&(item.time, item.tag, *arrival)).put(fields).put(trace).put(adapter);
        };
        out.put(&self.now).put(&self.newest).list(self.waiting.values(), &mut put).list(&self.set_aside, &mut put);
    }

    pub fn load(&mut self, type_id: &dyn Fn(&str) -> Decoded<TypeId>, input: &mut Decoder) -> Decoded<()> {
        let get = |input: &mut Decoder| {
            let event_type = input.get::<Option<String>>()?.map_or(Ok(TypeId(u32::MAX)), |name| type_id(&name))?;
            let (time, tag, arrival) = input.get()?;
            let item = Item { event_type, tag, ..Item::new(ItemKind::Event, time) };
            Ok(Delayed { item, arrival, fields: input.get()?, trace: input.get()?, adapter: input.get_since(2)? })
        };
        (self.now, self.newest) = input.get()?;
        self.waiting = input.list(|input| get(input).map(|delayed| (delayed.place(), delayed)))?;
        self.set_aside = input.list::<_, Vec<_>>(get)?.pop();
        Ok(())
    }

    /// Takes the place of a stored clock that is behind it. Only the events that have waited since before that stay.
    pub fn put_back(&mut self, type_id: &dyn Fn(&str) -> Decoded<TypeId>, input: &mut Decoder) -> Decoded<()> {
        let mut waiting = take(&mut self.waiting);
        self.load(type_id, input)?;
        waiting.retain(|(time, _), own| *time <= self.newest && !self.is_timed_row(&own.item));
        self.waiting.append(&mut waiting);
        Ok(())
    }

    /// The newest time that it has taken, which events may still be waiting for.
    pub fn newest(&self) -> i64 {
        self.newest.max(self.now)
    }

    pub fn now(&self) -> i64 {
        self.now
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len() + usize::from(self.set_aside.is_some())
    }

    /// Other than the rows of tables with `TIME`.
    pub fn holds_events(&self) -> bool {
        self.set_aside.is_some() || self.waiting.values().any(|own| !self.is_timed_row(&own.item))
    }

    pub fn forget_table(&mut self, table: TypeId) {
        self.timed_tables.retain(|own| *own != table);
        self.drop_rows_of(table);
    }

    pub fn drop_rows_of(&mut self, table: TypeId) {
        self.retain_rows_of(table, |_| false);
    }

    pub fn retain_rows_of(&mut self, table: TypeId, keeps: impl Fn(&Record) -> bool) {
        self.waiting.retain(|_, own| own.item.event_type != table || own.fields.as_ref().is_some_and(&keeps));
    }

    /// Those that wait for their time, the latest first.
    pub fn rows_of(&self, table: TypeId) -> impl Iterator<Item = &Record> {
        let all = self.timed_tables.contains(&table).then(|| self.waiting.values().rev()).into_iter().flatten();
        all.filter(move |own| own.item.event_type == table && own.item.kind == ItemKind::Event)
            .filter_map(|own| own.fields.as_ref())
    }

    /// Oldest first, each waiting event's time and size.
    pub fn sizes(&self) -> impl Iterator<Item = (i64, usize)> {
        self.waiting.values().filter(|own| !self.is_timed_row(&own.item)).map(|own| (own.item.time, own.bytes()))
    }

    /// They count as their tables' own: to let them go early would move the clock into the future.
    pub fn bytes_of_timed_rows(&self) -> usize {
        self.waiting.values().filter(|own| self.is_timed_row(&own.item)).map(Delayed::bytes).sum()
    }

    /// When the oldest waiting event goes.
    pub fn next_release(&self) -> i64 {
        self.waiting.first_key_value().map_or(NEVER, |((time, _), _)| *time)
    }

    /// Leaves in `chunk` what is to be processed now, in order. Tells whether any of that may be late.
    #[inline]
    pub fn order(&mut self, chunk: &mut Events, intakes: &mut Intakes) -> bool {
        let mut has_late = false;
        if !self.reorders {
            if !self.timed_tables.is_empty() {
                self.put_rows_at_their_times(chunk, intakes);
            }
            for item in &mut chunk.items {
                // Most items are only read, which leaves their cache lines with the sender that will reuse them.
                match item.kind {
                    _ if item.time >= self.now => self.now = item.time,
                    ItemKind::Event if item.time == NO_TIME => {}
                    ItemKind::Event if self.late == Late::Now => self.take_as_now(item),
                    ItemKind::Event => (item.is_late, has_late) = (true, true),
                    _ => item.time = self.now,
                }
            }
            return has_late;
        }
        self.reorder(chunk, intakes);
        true
    }

    fn take_as_now(&mut self, item: &mut Item) {
        (item.time, self.taken_as_now) = (self.now, self.taken_as_now + 1);
        self.tags_taken_as_now.extend(Some(item.tag).filter(|tag| Exchanges::may_have(*tag)));
    }

    fn is_timed_row(&self, item: &Item) -> bool {
        item.kind == ItemKind::Event && item.time != NO_TIME && self.timed_tables.contains(&item.event_type)
    }

    /// The time up to which the end of input moves the clock.
    fn last_time(&self) -> i64 {
        let last = self.waiting.values().rfind(|own| self.tables_read_as_streams.contains(&own.item.event_type));
        last.map_or(self.newest, |own| self.newest.max(own.item.time))
    }

    /// Gives a notice if there is no room for it.
    fn hold_row(&mut self, mut row: Delayed, intakes: &mut Intakes) -> Option<Notice> {
        if self.tables_are_full {
            let name = intakes.get(row.item.event_type).map(|intake| intake.layout.name.clone());
            let notice = Notice::new(
                NoticeKind::Rejected,
                "tables take nearly all of `max_memory`, so this row cannot wait for its time",
            );
            return Some(notice.of_event(name, row.fields, row.item.tag));
        }
        let before = self.waiting.range((row.item.time, i64::MIN)..(row.item.time, 0)).next_back();
        row.arrival = before.map_or(i64::MIN, |((_, number), _)| number + 1).cast_unsigned();
        self.waiting.insert(row.place(), row);
        None
    }

    /// Where nothing else waits, the other items can stay where they are in memory.
    #[inline(never)]
    fn put_rows_at_their_times(&mut self, chunk: &mut Events, intakes: &mut Intakes) {
        let next = self.next_release();
        if !chunk.items.iter().any(|item| item.time >= next || item.kind == ItemKind::End || self.is_timed_row(item)) {
            return;
        }
        let (mut refusals, mut extras) =
            (take(&mut chunk.notices).into_iter().peekable(), take(&mut chunk.extras).into_iter());
        let mut now = self.now;
        for (index, item) in take(&mut chunk.items).into_iter().enumerate() {
            while let Some((_, notice)) = refusals.next_if(|(at, _)| *at <= index) {
                chunk.refuse(notice);
            }
            let extra = extras.next();
            if self.is_timed_row(&item) && item.time > now {
                self.hold_row(Delayed::of(&item, extra, chunk), intakes)
                    .into_iter()
                    .for_each(|notice| chunk.refuse(notice));
                continue;
            }
            now = now.max(if item.kind == ItemKind::End { self.last_time().max(item.time) } else { item.time });
            while let Some(oldest) = self.waiting.first_entry().filter(|oldest| oldest.key().0 <= now) {
                oldest.remove().lay_out(intakes, chunk);
            }
            chunk.items.push(item);
            extra.into_iter().for_each(|extra| *chunk.last_extra() = extra);
        }
    }

    fn reorder(&mut self, chunk: &mut Events, intakes: &mut Intakes) {
        let mut refusals = take(&mut chunk.notices).into_iter().peekable();
        for (index, item) in chunk.items.iter().enumerate() {
            while let Some((_, notice)) = refusals.next_if(|(at, _)| *at <= index) {
                self.ordered.refuse(notice);
            }
            let extra = chunk.extras.get_mut(index).map(take);
            let delayed = Delayed::of(item, extra, chunk);
            match item.kind {
                ItemKind::Event if self.is_timed_row(item) && item.time > self.now => {
                    self.hold_row(delayed, intakes).into_iter().for_each(|notice| self.ordered.refuse(notice))
                }
                ItemKind::Event if item.time != NO_TIME => self.arrive(delayed, intakes),
                ItemKind::Advance => self.advance(item.time, intakes),
                ItemKind::End => {
                    self.reject_set_aside(intakes);
                    self.advance(self.last_time(), intakes);
                    self.ordered.items.push(Item::new(ItemKind::End, self.now));
                }
                ItemKind::HandOver | ItemKind::TakeOver => self.ordered.items.push(Item { time: self.now, ..*item }),
                ItemKind::Event | ItemKind::Delete => {
                    Delayed { item: Item { time: NO_TIME, ..*item }, ..delayed }.lay_out(intakes, &mut self.ordered)
                }
            }
        }
        chunk.clear();
        std::mem::swap(chunk, &mut self.ordered);
    }

    fn arrive(&mut self, event: Delayed, intakes: &mut Intakes) {
        let time = event.item.time;
        if let Some(skew) = self.max_skew {
            let is_far_out = |newest: i64| newest != NO_TIME && time > newest + skew;
            // Two different wrong timestamps in a row do not bear each other out.
            match self.set_aside.take_if(|aside| is_far_out(self.newest) && aside.item.time <= time + skew) {
                Some(confirmed) => self.accept(confirmed, intakes),
                None => self.reject_set_aside(intakes),
            }
            if is_far_out(self.newest) {
                self.set_aside = Some(event);
                return;
            }
        }
        self.accept(event, intakes);
    }

    fn accept(&mut self, mut event: Delayed, intakes: &mut Intakes) {
        let time = event.item.time;
        if time < self.now {
            match self.late {
                Late::Now => self.take_as_now(&mut event.item),
                Late::Skip => event.item.is_late = true,
            }
            return event.lay_out(intakes, &mut self.ordered);
        }
        self.newest = self.newest.max(time);
        self.waiting.insert(event.place(), event);
        self.advance(time - self.lateness, intakes);
    }

    fn advance(&mut self, time: i64, intakes: &mut Intakes) {
        let has_moved = time > self.now;
        self.now = self.now.max(time);
        self.newest = self.newest.max(time);
        while let Some(oldest) = self.waiting.first_entry().filter(|oldest| oldest.key().0 <= self.now) {
            oldest.remove().lay_out(intakes, &mut self.ordered);
        }
        if has_moved {
            self.ordered.items.push(Item::new(ItemKind::Advance, self.now));
        }
    }

    fn reject_set_aside(&mut self, intakes: &mut Intakes) {
        let Some(Delayed { item, fields, .. }) = self.set_aside.take() else { return };
        let (time, newest) = (Value::instant(item.time), Value::instant(self.newest));
        let reason = format!("its time, {time}, is more than `max_skew` beyond the newest, {newest}");
        let name = intakes.get(item.event_type).map(|intake| intake.layout.name.clone());
        self.ordered.refuse(Notice::new(NoticeKind::Skewed, reason).of_event(name, fields, item.tag));
    }
}
