//! Turning rows into the events that deeper statements take.

use std::sync::Arc;

use super::FromState;
use crate::data::{Events, Extra, Frame, FrameKind, ItemKind, Phase, Step};
use crate::model::{Notice, NoticeKind};
use crate::stages::from::shards::Shards;
use crate::value::{Origin, Record, Value};

impl FromState {
    /// Takes the rows of a depth's last batch. Of an input event's step, the frame that would exceed
    /// `max_derived_events` is left out, and so are those after it.
    pub fn derive<'a>(
        &mut self,
        depth: usize,
        chunk: &Events,
        rows: usize,
        pieces: impl IntoIterator<Item = (&'a [Frame], &'a [Value])>,
    ) {
        self.levels[depth].levels().for_each(|level| level.learn_yield(rows));
        self.levels[depth + 1..self.rounds]
            .iter_mut()
            .flat_map(Shards::levels)
            .for_each(|level| level.begin_derived(depth));
        self.inputs.derived[depth].clear();
        let limit = self.config.max_derived_events;
        let is_near_limit =
            rows + self.inputs.derived[..depth].iter().map(|events| events.steps.len()).sum::<usize>() > limit;
        let mut cut_off = None;
        for (frames, values) in pieces {
            for frame in frames {
                let Some(plan) = self.plans.get(frame.statement).filter(|_| cut_off != Some(frame.step)) else {
                    continue;
                };
                let layout = plan.produces.as_ref().and_then(|(made, _)| Some(&self.intakes.get(*made)?.layout));
                if !layout.is_some_and(|layout| layout.is_read || layout.declared.is_some()) {
                    continue;
                }
                if is_near_limit
                    && self.counted_in(frame.step, depth, chunk).is_some_and(|made| made + frame.rows as usize > limit)
                {
                    self.notices.push((frame.step, Notice::of_too_many_derived_events(limit).about(&plan.id)));
                    cut_off = Some(frame.step);
                } else {
                    self.derive_frame(depth, frame, values);
                }
            }
        }
    }

    /// The events derived in a step so far, or `None` for a deadline or the end of input, which have no limit.
    fn counted_in(&self, step: Step, depth: usize, chunk: &Events) -> Option<usize> {
        let item = chunk.items.get((step.item - self.inputs.first_item) as usize)?;
        let in_step = |Events { steps, .. }: &Events| {
            steps.partition_point(|own| *own <= step) - steps.partition_point(|own| *own < step)
        };
        (step.phase == Phase::Input && matches!(item.kind, ItemKind::Event | ItemKind::Delete))
            .then(|| self.inputs.derived[..=depth].iter().map(in_step).sum())
    }

    #[inline]
    fn derive_frame(&mut self, depth: usize, frame: &Frame, values: &[Value]) {
        let Some(plan) = self.plans.get(frame.statement) else { return };
        let Some(intake) = plan.produces.as_ref().and_then(|(made, _)| self.intakes.get(*made)) else { return };
        let (step, events) = (frame.step, &mut self.inputs.derived[depth]);
        for row in values[frame.start..frame.end].chunks_exact(plan.output.width()) {
            let ((shape, fields), start) = (plan.heading.fields(row), events.values.len());
            intake.write_fields(shape, fields, self.needs.causes, events);
            let is_too_deep = depth > 2 && fields.iter().any(|field| field.depth() > Value::DEEPEST_DERIVED);
            let outcome = if is_too_deep {
                Err("it is nested too deeply".to_owned())
            } else {
                intake.finish(start, false, events)
            };
            let name = || intake.layout.name.clone();
            let item = match outcome {
                Ok(item) => {
                    (item.time, item.is_late) = (step.stamp(), step.is_late);
                    *item
                }
                Err(reason) => {
                    let record = Record::new(Arc::clone(shape), fields);
                    let notice = Notice::new(NoticeKind::Rejected, reason).of_event(Some(name()), Some(record), 0);
                    self.notices.push((step, notice.about(&plan.id)));
                    continue;
                }
            };
            let own = step.derived_position(depth, events.items.len());
            let (span, ends_early) = match frame.kind {
                FrameKind::Match { begin, ends_early } if plan.is_definition => (
                    (begin, ends_early.map_or(own, |within| own.moved_within_step(within.get()))),
                    ends_early.is_some(),
                ),
                _ => ((own, own), false),
            };
            let trace = self.needs.causes.then(|| events.fields(&item)).flatten().map(|(shape, fields)| {
                let causes = plan.heading.causes_of(row).iter().filter_map(Value::as_record).cloned().collect();
                let (named_causes, ancestors) = Default::default();
                let (event_type, time, id) = (name(), item.time, Value::Null);
                let origin = Origin { event_type, time, tag: 0, is_input: false, id, causes, named_causes, ancestors };
                Record::traced(shape, fields, origin)
            });
            let is_early = ends_early || intake.layout.table_key().is_some();
            events.extras.extend(std::iter::once_with(|| Extra {
                trace: trace.into(),
                span: Some(span),
                is_early,
                arrival: None,
                adapter: 0,
            }));
            events.steps.push(step);
            self.serial_offset += 1;
        }
    }
}
