//! Rules for the time limit of an activity that has one event. Its time counts from the step before it.

use std::collections::{BTreeMap, HashMap};

use super::{Fault, Writer, duration, quoted};
use crate::workflow::model::Wait;
use crate::workflow::net::{Extent, Set, Sign, without};

/// A wait with no known end.
const UNKNOWN: i64 = i64::MAX;

/// An activity with a limit, in the net.
struct Timed<'a> {
    extent: &'a Extent,
    /// The moves that may finish it.
    done: Set,
    /// Its boundary timers that go off no sooner than its limit.
    timers: Set,
}

impl<'a> Writer<'a> {
    pub(super) fn overdue(&mut self, index: usize) {
        let (net, node) = (self.net, &self.model.nodes[index]);
        let Some(limit) = node.limit.filter(|_| node.readers.len() < 2) else { return };
        let timed = self.timed(index, limit);
        if timed.done.is_disjoint(&self.order.steps) {
            return;
        }
        // A join's event does not wait for the events in its branches.
        let is_prompt = |join: usize| {
            let branches = net.behind(net.moves[join].inputs.clone(), |index| !net.is_seen(index));
            branches.ones().all(|index| net.moves[index].wait == Wait::None)
        };
        let is_start = |index: usize| net.is_seen(index) || (self.seen_joins.contains(&index) && is_prompt(index));
        let approach = net.behind([timed.extent.entry], |index| !is_start(index));
        let starts = net.some_moves(approach.ones().filter(|index| is_start(*index)));
        let waits = self.waits(timed.extent.entry, approach.difference(&starts).collect());
        let (longest, on_the_way) = (waits.values().copied().max().unwrap_or(0), net.places(waits.keys().copied()));
        let shows = &timed.done | &self.only_after(&timed.timers);

        let mut leaving = net.consumers[timed.extent.exit].iter().take(1).flat_map(|index| self.order.behind(*index));
        let is_needed = leaving.any(|region| region.doors.is_subset(&timed.done));

        // By the time allowed: the starts that are sure to lead here, with what else ends their time; and the others.
        let mut sure: BTreeMap<(i64, Set), Set> = BTreeMap::new();
        let (mut unsure, mut quiet): (BTreeMap<i64, Set>, BTreeMap<Set, Set>) = Default::default();
        let none = || net.some_moves([]);
        for start in starts.ones().filter(|start| net.moves[*start].sign != Sign::Foreign) {
            let targets = || net.moves[start].targets().filter(|place| on_the_way[*place]);
            // With another token on its way here, the activity may be waiting for that one.
            let own_way = net.beyond(targets(), |index| approach[index] && !starts[index]);
            let own_way = own_way.ones().filter(|index| approach[*index] && !starts[*index]);
            let own_way = &net.places(own_way.flat_map(|index| net.moves[index].targets())) & &on_the_way;
            let other_ways = without(&on_the_way, &(&own_way | &net.places(targets())));
            let is_alone = targets().all(|place| self.order.beside[place].is_disjoint(&on_the_way))
                && own_way.ones().all(|place| self.order.beside[place].is_disjoint(&other_ways));
            let wait = if is_alone { targets().map(|place| waits[&place]).max().unwrap_or(0) } else { longest };
            if wait == UNKNOWN {
                continue;
            }
            match (is_alone && is_needed).then(|| self.ways_on(start, &timed)).flatten() {
                // A sub-process's own event may mark its start, long before its tasks show.
                Some((ends, true)) if self.order.inside[start].is_clear() => {
                    sure.entry((limit + wait, ends)).or_insert_with(none).insert(start)
                }
                ways => {
                    unsure.entry(limit + wait).or_insert_with(none).insert(start);
                    ways.into_iter()
                        .for_each(|(ends, _)| quiet.entry(&ends | &shows).or_insert_with(none).insert(start));
                }
            }
        }

        let about = format!("the time limit of activity {} \"{}\"", node.id, node.name);
        if sure.is_empty() && unsure.is_empty() {
            self.omissions.push(format!("{about}: no step is sure to start its time"));
        } else if !unsure.is_empty() {
            self.omissions.push(format!("{about}: a case need not be there yet, so it is overdue only once it shows"));
        }
        let (step, horizon) = (&self.labels[index].clone(), self.log.horizon);
        let write = |writer: &mut Self, pattern: String, test: &str, allowed: i64, within: i64| {
            let detail = &quoted(&format!("not within {} of the step before", duration(allowed)));
            writer.deviation(Fault { pattern: &pattern, step, kind: "'overdue'", detail }, test, within);
        };
        for ((allowed, ends), own) in sure {
            write(self, format!("SEQ({} started, NOT {})", self.any(&own), self.any(&ends)), "", allowed, allowed);
        }
        for (allowed, own) in unsure {
            let (not_since, late) = (self.none_of(&(&starts | &shows)), self.any(&(&shows & &self.order.steps)));
            let pattern = format!("SEQ({} started, {not_since}{late} here)", self.any(&own));
            write(self, pattern, &format!(" AND T(here) - T(started) >= {}", duration(allowed)), allowed, horizon);
        }
        for (ends, own) in quiet.into_iter().filter(|_| horizon > limit) {
            write(self, format!("SEQ({} started, NOT {})", self.any(&own), self.any(&ends)), "", limit, horizon);
        }
    }

    fn timed(&self, node: usize, limit: i64) -> Timed<'a> {
        let (net, extent) = (self.net, &self.net.extents[node]);
        let is_own =
            |index: &usize| net.moves[*index].sign == Sign::Step(node) || extent.contents[net.moves[*index].inputs[0]];
        let running = net.consumers[extent.entry].iter().flat_map(|index| net.moves[*index].targets());
        let events = running.filter(|place| net.running[*place]).flat_map(|place| net.consumers[place].clone());
        let done = net.some_moves(net.seen_before([extent.exit]).ones().filter(is_own));
        let timers = events.filter(|index| matches!(net.moves[*index].wait, Wait::Fixed(time) if time >= limit));
        Timed { extent, done, timers: net.some_moves(timers) }
    }

    /// The longest that a token may wait at events between each place and `entry`, along these moves.
    fn waits(&self, entry: usize, moves: Vec<usize>) -> HashMap<usize, i64> {
        let mut waits = HashMap::from([(entry, 0_i64)]);
        for round in 0.. {
            let mut has_changed = false;
            for own in moves.iter().rev().map(|index| &self.net.moves[*index]) {
                let onward = own.targets().filter(|place| !own.inputs.contains(place));
                let Some(after) = onward.filter_map(|place| waits.get(&place).copied()).max() else { continue };
                let wait = match own.wait {
                    Wait::None => after,
                    // Only a loop makes them grow for so long.
                    Wait::Fixed(time) if round <= moves.len() => after.saturating_add(time),
                    _ => UNKNOWN,
                };
                for input in self.net.telling(&own.inputs) {
                    if waits.get(&input).is_none_or(|known| *known < wait) {
                        has_changed = true;
                        waits.insert(input, wait);
                    }
                }
            }
            if !has_changed {
                break;
            }
        }
        waits
    }

    /// The first steps that only these moves lead to.
    fn only_after(&self, moves: &Set) -> Set {
        let net = self.net;
        let targets = moves.ones().flat_map(|index| net.telling(&net.moves[index].outputs));
        let has_no_other_way = |step: &usize| {
            let way = net.behind(net.moves[*step].inputs.clone(), |index| !net.is_seen(index) && !moves[index]);
            !way.ones().any(|index| net.is_seen(index)) && !net.has_start(&net.inputs_of(way.ones()))
        };
        net.some_moves(net.seen_after(targets).intersection(&self.order.steps).filter(has_no_other_way))
    }

    /// If one of some moves must follow a start: those moves, and whether all but the activity's are interruptions.
    fn ways_on(&self, start: usize, Timed { extent, done, timers }: &Timed) -> Option<(Set, bool)> {
        let (net, order) = (self.net, self.order);
        let enters = |index: usize| net.consumers[extent.entry].contains(&index);
        let region = order.beyond(start, enters).into_iter().find(|region| region.places[extent.entry])?;
        let others = net.some_moves(region.doors.ones().filter(|door| !enters(*door)));
        let chosen = net.beyond(net.moves[start].targets(), |index| !net.is_seen(index) && !enters(index));

        let stays_inside = |index: usize| net.moves[index].targets().any(|place| extent.contents[place]);
        let cancellers = done.ones().flat_map(|index| &order.cancellers[net.moves[index].inputs[0]]);
        let ends = cancellers
            .filter(|index| !timers[**index] && !stays_inside(**index))
            .try_fold(&others | done, |ends, canceller| {
                Some(&ends | &order.beyond(*canceller, |_| false).first()?.doors)
            })?;
        Some((&ends | &order.inside[start], others.is_disjoint(&chosen)))
    }
}
