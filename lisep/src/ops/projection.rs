//! One statement's Select clause: a frame's rows become groups, and those become output rows.

use super::frame_functions;
use super::traces::list_of_traces;

use crate::data::{Frame, FrameKind};
use crate::expr::{Accumulator, Eval, Expr, with_key};
use crate::keyed::Keyed;
use crate::plan::{Columns, Grouping, Label, OutputPlan, Plan, WindowCall};
use crate::value::{Record, Text, Value, clear_values};

/// Makes the output rows of one frame.
struct Writer<'a, A> {
    output: &'a OutputPlan,
    out: &'a mut Vec<Value>,
    rows: u32,
    seen: Option<Box<Keyed<()>>>,
    admits: A,
}

/// `WHERE`, or a rule's `IF`.
#[inline]
pub fn keep_passing_rows(plan: &Plan, frame: &mut Frame, values: &mut [Value], eval: &mut Eval) {
    let (width, Some(condition)) = (plan.width, &plan.condition) else { return };
    eval.now = frame.step.time;
    if let FrameKind::Release(release) = frame.kind {
        eval.bounds = release.bounds;
    }
    let (rows, mut kept) = (&mut values[frame.range(width)], 0);
    for row in 0..frame.rows as usize {
        if condition.holds(&rows[row * width..], eval) {
            (0..width).for_each(|column| rows.swap(kept * width + column, row * width + column));
            kept += 1;
        }
    }
    frame.rows = kept as u32;
}

/// Appends a frame's output rows to `out`, and counts them. `admits` is its `ONCE`.
#[inline(always)]
pub fn project(
    plan: &Plan,
    frame: &Frame,
    values: &[Value],
    out: &mut Vec<Value>,
    eval: &mut Eval,
    admits: impl FnMut(&[Value], &mut Eval) -> bool,
) -> u32 {
    let output = &plan.output;

    eval.bounds = if let FrameKind::Release(release) = &frame.kind { release.bounds } else { (0, 0) };
    eval.now = frame.step.time;
    let seen = (output.distinct && frame.rows > 1).then(Box::default);
    let mut writer = Writer { output, out, rows: 0, seen, admits };
    let rows = (0..frame.rows as usize).map(|row| &values[frame.start + row * plan.width..][..plan.width]);
    match &output.grouping {
        _ if !output.windows.is_empty() => with_window_functions(rows, &mut writer, eval),
        Some(grouping) => group_frame(grouping, rows, eval, |row, eval| writer.write_if(&output.having, row, eval)),
        None => rows.for_each(|row| writer.write_if(&output.having, row, eval)),
    }
    writer.rows
}

#[inline(never)]
fn with_window_functions<'a>(
    rows: impl Iterator<Item = &'a [Value]>,
    writer: &mut Writer<impl FnMut(&[Value], &mut Eval) -> bool>,
    eval: &mut Eval,
) {
    let (output, mut kept, mut inputs) = (writer.output, Vec::new(), Vec::new());
    let mut keep = |row: &'a [Value], eval: &mut Eval| {
        if output.having.as_ref().is_none_or(|having| having.holds(row, eval)) {
            output.windows.iter().flat_map(WindowCall::exprs).for_each(|expr| expr.append(row, eval, &mut inputs));
            kept.push((row, std::mem::take(&mut eval.aggregates)));
        }
    };
    match &output.grouping {
        Some(grouping) => group_frame(grouping, rows, eval, keep),
        None => rows.for_each(|row| keep(row, eval)),
    }
    let mut results = frame_functions::results(&output.windows, &inputs, kept.len(), eval).into_iter();
    for (row, aggregates) in kept {
        eval.aggregates = aggregates;
        eval.windows.extend(results.by_ref().take(output.windows.len()));
        writer.write_if(&output.qualify, row, eval);
        eval.windows.clear();
    }
}

/// Calls `each` with the first row of each group, while `eval` has the group's results.
#[inline(never)]
fn group_frame<'a>(
    grouping: &Grouping,
    rows: impl Iterator<Item = &'a [Value]>,
    eval: &mut Eval,
    mut each: impl FnMut(&'a [Value], &mut Eval),
) {
    let mut groups = Keyed::<(&[Value], Vec<Accumulator>)>::default();
    for row in rows {
        let begin = || (row, vec![Accumulator::default(); grouping.aggregates.len()]);
        let id = with_key(&grouping.keys, row, eval, |key, _| groups.find_or_insert(key, begin));
        for (accumulator, aggregate) in groups[id].1.iter_mut().zip(&grouping.aggregates) {
            accumulator.push(aggregate.function, &aggregate.argument.borrowed(row, eval), None, &mut eval.faults);
        }
    }
    if grouping.has_row_for_none {
        groups.find_or_insert(&[], || (&[], vec![Accumulator::default(); grouping.aggregates.len()]));
    }
    for (first_row, accumulators) in groups.values_mut() {
        let mut results = std::mem::take(&mut eval.aggregates);
        clear_values(&mut results);
        for (accumulator, aggregate) in accumulators.iter_mut().zip(&grouping.aggregates) {
            accumulator.append_result(aggregate.function, false, &mut eval.faults, &mut results);
        }
        eval.aggregates = results;
        each(first_row, eval);
    }
}

impl<A: FnMut(&[Value], &mut Eval) -> bool> Writer<'_, A> {
    #[inline]
    fn write_if(&mut self, condition: &Option<Expr>, row: &[Value], eval: &mut Eval) {
        let output = self.output;
        if condition.as_ref().is_some_and(|condition| !condition.holds(row, eval)) {
            return;
        }
        let start = self.out.len();
        for item in &output.items {
            item.append(row, eval, self.out);
        }
        if let Columns::Varying(labels) = &output.columns
            && (labels.len() > 1 || self.out[start].as_record().is_none())
        {
            let record = merge(labels, self.out.drain(start..));
            self.out.push(record.into());
        }
        let is_repeat = self.seen.as_mut().is_some_and(|seen| !seen.is_new(&self.out[start..]));
        if is_repeat || !(self.admits)(row, eval) {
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
pub fn merge(labels: &[Label], values: impl Iterator<Item = Value>) -> Record {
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
