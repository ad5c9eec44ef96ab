//! One statement's Select clause: a frame's rows become groups, and those become output rows.

use super::groups::SlidingGroups;
use super::once::Once;
use super::traces::list_of_traces;
use crate::codec::saves;
use crate::data::{Frame, FrameKind, Release};
use crate::expr::{Accumulator, Eval, key_of, with_key};
use crate::keyed::Keyed;
use crate::plan::{Columns, Grouping, GroupingMode, Label, OutputPlan, Plan};
use crate::value::{Record, Text, Value, clear_values};

/// What a statement remembers between frames. Most remember nothing.
#[derive(Default)]
pub struct Memory {
    groups: SlidingGroups,
    /// Per bucket of a hopping window, the groups that it may have.
    hopping: Vec<Vec<u32>>,
    once: Once,
}

impl Memory {
    saves!(pub fields: groups, hopping, once);

    pub fn is_needed(plan: &Plan) -> bool {
        plan.output.once.is_some() || plan.output.grouping.as_ref().is_some_and(Grouping::slides)
    }

    pub fn keys(&self) -> usize {
        self.groups.len() + self.once.len()
    }
}

/// Makes the output rows of one frame.
struct Writer<'a> {
    output: &'a OutputPlan,
    out: &'a mut Vec<Value>,
    rows: u32,
    seen: Option<Box<Keyed<()>>>,
    once: &'a mut Once,
    now: i64,
}

/// Appends a frame's output rows to `out`, and counts them.
#[inline(always)]
pub fn project(
    plan: &Plan,
    memory: &mut Memory,
    frame: &Frame,
    values: &[Value],
    out: &mut Vec<Value>,
    eval: &mut Eval,
) -> u32 {
    let (output, groups) = (&plan.output, &mut memory.groups);
    // A sliding aggregate has a frame per event, so what it costs to set a frame up counts.
    if let (Some(grouping), FrameKind::Release(release), 1) = (&output.grouping, &frame.kind, frame.rows)
        && let GroupingMode::Sliding { excluding_current } = grouping.mode
        && output.is_items_alone()
        && !release.is_partial
    {
        let row = &values[frame.start..frame.end];
        groups.evict(release.bucket, release.keep_from);
        groups.slide(grouping, release.bucket, row, excluding_current, eval);
        for item in &output.items {
            item.append(row, eval, out);
        }
        return 1;
    }
    project_any(plan, memory, frame, values, out, eval)
}

#[inline(never)]
fn project_any(
    plan: &Plan,
    memory: &mut Memory,
    frame: &Frame,
    values: &[Value],
    out: &mut Vec<Value>,
    eval: &mut Eval,
) -> u32 {
    let Memory { groups, hopping, once } = memory;
    let output = &plan.output;
    if output.once.is_some() {
        once.expire(frame.step.time);
    }
    let release = match frame.kind {
        FrameKind::Release(release) => release,
        FrameKind::Evict { bucket, keep_from, .. } => {
            groups.evict(bucket, keep_from);
            hopping.get_mut(bucket as usize).into_iter().for_each(|candidates| *candidates = Vec::new());
            return 0;
        }
        _ => Release::default(),
    };
    eval.bounds = release.bounds;
    let mut writer =
        Writer { output, out, rows: 0, seen: output.distinct.then(Box::default), once, now: frame.step.time };
    let rows = (0..frame.rows as usize).map(|row| &values[frame.start + row * plan.width..][..plan.width]);
    let (Some(grouping), bucket) = (&output.grouping, release.bucket) else {
        rows.for_each(|row| writer.write(row, eval));
        return writer.rows;
    };
    if grouping.slides() && matches!(frame.kind, FrameKind::Release(_)) {
        groups.evict(bucket, release.keep_from);
    }
    match grouping.mode {
        GroupingMode::Frame => group_frame(grouping, rows, &mut writer, eval),
        GroupingMode::Sliding { excluding_current } => {
            for row in rows {
                groups.slide(grouping, bucket, row, excluding_current, eval);
                if !release.is_partial {
                    writer.write(row, eval);
                }
            }
        }
        GroupingMode::Hopping if matches!(frame.kind, FrameKind::Release(_)) => {
            hopping.resize_with(hopping.len().max(bucket as usize + 1), Vec::new);
            let candidates = &mut hopping[bucket as usize];
            for row in rows {
                let id = groups.group_of(grouping, bucket, row, eval);
                groups.add(grouping, bucket, id, row, eval);
                candidates.push(id);
            }
            groups.in_order(bucket, candidates);
            for &id in &*candidates {
                groups.load_results(grouping, id, eval);
                writer.write(groups.sample(id), eval);
            }
        }
        GroupingMode::Hopping => {}
    }
    writer.rows
}

fn group_frame<'a>(grouping: &Grouping, rows: impl Iterator<Item = &'a [Value]>, writer: &mut Writer, eval: &mut Eval) {
    let mut groups = Keyed::<(&[Value], Vec<Accumulator>)>::default();
    for row in rows {
        let begin =
            || (row, grouping.aggregates.iter().map(|aggregate| Accumulator::new(aggregate.function)).collect());
        let id = with_key(&grouping.keys, row, eval, |key, _| groups.find_or_insert(key, begin));
        for (accumulator, aggregate) in groups[id].1.iter_mut().zip(&grouping.aggregates) {
            accumulator.push(aggregate.function, &aggregate.argument.borrowed(row, eval), None, eval);
        }
    }
    for (first_row, accumulators) in groups.values_mut() {
        clear_values(&mut eval.aggregates);
        for (accumulator, aggregate) in accumulators.iter_mut().zip(&grouping.aggregates) {
            accumulator.append_result(aggregate.function, None, eval);
        }
        writer.write(first_row, eval);
    }
}

impl Writer<'_> {
    #[inline]
    fn write(&mut self, row: &[Value], eval: &mut Eval) {
        let output = self.output;
        if output.having.as_ref().is_some_and(|having| !having.holds(row, eval)) {
            return;
        }
        let start = self.out.len();
        for item in &output.items {
            item.append(row, eval, self.out);
        }
        if let Columns::Varying(labels) = &output.columns
            && (labels.len() > 1 || self.out[start].is_null())
        {
            let record = merge(labels, self.out.drain(start..));
            self.out.push(record.into());
        }
        let is_repeat = self.seen.as_mut().is_some_and(|seen| !seen.is_new(&self.out[start..]));
        if is_repeat
            || output
                .once
                .as_ref()
                .is_some_and(|(keys, length)| !self.once.admits(&key_of(keys, row, eval), self.now + length))
        {
            return self.out.truncate(start);
        }
        output.sort_keys.iter().for_each(|key| key.append(row, eval, self.out));
        if !output.causes.is_empty() {
            self.out.push(list_of_traces(output.causes.iter().map(|cause| cause.value(row, eval))));
        }
        self.rows += 1;
    }
}

/// One record of named values and whole events. Names that collide keep their qualifiers.
fn merge(labels: &[Label], values: impl Iterator<Item = Value>) -> Record {
    let mut fields: Vec<(Text, &Label, Value)> = Vec::new();
    for (label, value) in labels.iter().zip(values) {
        match (&label.name, value.as_record()) {
            (Some(name), _) => fields.push((name.clone(), label, value)),
            (None, Some(event)) => {
                let own = event.shape().names.iter().zip(event.values());
                fields.extend(own.map(|(name, value)| (name.clone(), label, value.clone())));
            }
            (None, None) => {}
        }
    }
    let mut uses = ahash::AHashMap::<&[u8], usize>::new();
    fields.iter().for_each(|(name, ..)| *uses.entry(name.bytes()).or_default() += 1);
    let named =
        fields.iter().map(|(name, label, value)| match label.qualifier.as_ref().filter(|_| uses[name.bytes()] > 1) {
            Some(qualifier) => (Text::from(format!("{qualifier}.{name}")), value.clone()),
            None => (name.clone(), value.clone()),
        });
    named.collect()
}
