//! A `SEQ` or an `AND`, compiled: where its parts are held, and how to search them for each place of arrival.

use epl::ast::{Combinator, Use};

use super::buffer::Probe;
use crate::expr::{Column, Expr};
use crate::plan::{Gap, GroupSpec, NodeSpec};

pub type NodeId = usize;
pub type BufferId = usize;

#[derive(Clone)]
pub struct Group {
    pub spec: std::sync::Arc<GroupSpec>,
    /// The positive parts, then the negated ones, as in the spec.
    pub children: Vec<NodeId>,
    /// Per part, where its instances are held. Under `USE NEXT`, the runs that have got as far as it.
    pub buffers: Vec<Option<BufferId>>,
    /// Per positive part, the search that an arrival there starts, if one there can complete anything.
    pub searches: Vec<Option<Search>>,
    pub absences: Vec<Absence>,
    /// Matches that wait for an absence's deadline.
    pub pending: Option<BufferId>,
    /// For `UNMATCHED`, the first part's instances that have yet to match.
    pub watched: Option<BufferId>,
    /// Two parts can hold the same event.
    pub may_overlap: bool,
    /// Two positive parts name the same type.
    pub repeats_a_type: bool,
    /// The `SEQ(a, x)` whose matches cancel this `SEQ(a, NOT x)`.
    pub opposite: Option<NodeId>,
    pub barrier: Option<(usize, BufferId)>,
    /// The `CAPACITY`, where nothing but order of arrival decides what leaves.
    pub keeps_newest: Option<usize>,
    /// An instance per part is a match if they are in order and the conditions hold.
    pub is_straightforward: bool,
}

#[derive(Clone, Default)]
pub struct Search {
    /// The conditions that can be decided from the start; under `USE NEXT`, once the arrival joins a run.
    pub checks: Vec<Expr>,
    /// Under `USE NEXT`, finds the runs that the arrival may join.
    pub probe: Option<Probe>,
    pub steps: Vec<SearchStep>,
    /// The conditions that read a repetition.
    pub final_checks: Vec<Expr>,
}

#[derive(Clone)]
pub struct SearchStep {
    pub part: usize,
    pub probe: Option<Probe>,
    /// It reads only the arrival, so an empty answer ends the search before it starts.
    pub arrival_probe: Option<Probe>,
    pub checks: Vec<Expr>,
}

#[derive(Clone)]
pub struct Absence {
    pub part: usize,
    pub gap: Gap,
    /// Finds the held instances that may count against a match.
    pub probe: Option<Probe>,
    /// Finds the waiting matches that an instance may count against.
    pub pending_probe: Option<Probe>,
    /// The last positive part that must be bound to decide it.
    pub decidable_at: usize,
}

/// Registers an index on a buffer and numbers it, unless indexing is off.
pub type AddIndex<'a> = &'a mut dyn FnMut(BufferId, Vec<Expr>) -> Option<usize>;

fn parts_read(expr: &Expr) -> impl Iterator<Item = usize> {
    expr.columns().into_iter().filter(|column| column.is_operand()).map(|column| usize::from(column.part))
}

/// The classes of expressions that the conditions make equal, so that `a = b` and `b = c` let `c` look up `a`.
fn equality_classes(conditions: &[Expr]) -> Vec<Vec<&Expr>> {
    let mut classes: Vec<Vec<&Expr>> = Vec::new();
    for (left, right) in conditions.iter().filter_map(Expr::equality) {
        let (related, apart): (Vec<_>, _) =
            classes.into_iter().partition(|class| class.contains(&left) || class.contains(&right));
        classes = apart;
        classes.push(related.into_iter().flatten().chain([left, right]).collect());
    }
    classes
}

/// The key of what is held and the key to look it up by, if the conditions equate any.
fn lookup(
    conditions: &[Expr],
    is_held: impl Fn(usize) -> bool,
    is_known: impl Fn(usize) -> bool,
) -> Option<(Vec<Expr>, Vec<Expr>)> {
    let pairs = equality_classes(conditions).into_iter().filter_map(|class| {
        let held = class.iter().find(|side| parts_read(side).next().is_some() && parts_read(side).all(&is_held))?;
        let known = class.iter().find(|side| parts_read(side).all(&is_known))?;
        Some(((*held).clone(), (*known).clone()))
    });
    Some(pairs.unzip()).filter(|(held, _): &(Vec<_>, Vec<_>)| !held.is_empty())
}

impl Group {
    pub fn is_sequence(&self) -> bool {
        self.spec.combinator == Combinator::Seq
    }

    /// Plans the searches, once the buffers are known.
    pub fn plan(&mut self, has_short_ways: bool, add_index: AddIndex) {
        let spec = std::sync::Arc::clone(&self.spec);
        let types: Vec<_> = spec.parts[..spec.positives].iter().map(|part| part.node.event_types()).collect();
        let overlaps = |(part, own): (usize, &Vec<_>)| types[..part].iter().flatten().any(|other| own.contains(other));
        self.repeats_a_type = types.iter().enumerate().any(overlaps);
        self.may_overlap = !self.is_sequence() && self.repeats_a_type;
        let goes_by_arrival =
            spec.using != Use::Next && spec.within.is_none() && spec.parts.iter().all(|part| part.aging.is_none());
        self.keeps_newest = spec.capacity.filter(|_| goes_by_arrival);

        let search = |place| match spec.using {
            Use::Next => Some(self.plan_run_step(place, add_index)),
            // In a sequence, what arrives now can only come last.
            _ if self.is_sequence() && place + 1 < spec.positives => None,
            _ => Some(self.plan_search(place, add_index)),
        };
        self.searches = (0..spec.positives).map(search).collect();

        let is_positive = |part: usize| part < spec.positives;
        for (part, own) in spec.parts.iter().enumerate().skip(spec.positives) {
            let Some(gap) = own.gap else { continue };
            let last_neighbour = if let Gap::Between(left) = gap { left + 1 } else { spec.positives - 1 };
            let read = own.conditions.iter().flat_map(parts_read).filter(|part| is_positive(*part));
            let on_pending = lookup(&own.conditions, is_positive, |other| other == part)
                .zip(self.pending.filter(|_| gap.looks_ahead()));
            let probe = self.probe(part, &own.conditions, is_positive, add_index);
            let pending_probe =
                on_pending.and_then(|((held, key), buffer)| Some(Probe { index: add_index(buffer, held)?, key }));
            let decidable_at = read.fold(last_neighbour, usize::max);
            self.absences.push(Absence { part, gap, probe, pending_probe, decidable_at });
        }
        self.barrier = self.find_barrier();
        let looks_back = self.absences.iter().any(|absence| !absence.gap.looks_ahead());
        self.is_straightforward = has_short_ways && !(looks_back || self.may_overlap || spec.has_repetition());
    }

    fn probe(
        &self,
        part: usize,
        conditions: &[Expr],
        is_known: impl Fn(usize) -> bool,
        add_index: AddIndex,
    ) -> Option<Probe> {
        let (held, key) = lookup(conditions, |other| other == part, is_known)?;
        // A buffer may serve several nodes, so its keys do not name a part.
        let held = held.into_iter().map(|expr| expr.relocated(|column| Column { part: 0, ..column })).collect();
        Some(Probe { index: add_index(self.buffers[part]?, held)?, key })
    }

    fn plan_search(&self, place: usize, add_index: AddIndex) -> Search {
        let spec = &self.spec;
        let is_run = |part: usize| spec.parts[part].at_least.is_some();
        let mut remaining: Vec<&Expr> = spec.conditions.iter().collect();
        let mut decidable = |is_bound: &dyn Fn(usize) -> bool| -> Vec<Expr> {
            remaining.extract_if(.., |condition| parts_read(condition).all(is_bound)).cloned().collect()
        };
        let is_arrival = |part: usize| part == place && !is_run(part);
        let mut search = Search { checks: decidable(&is_arrival), ..Search::default() };
        for part in (0..spec.positives).filter(|part| *part != place && !is_run(*part)) {
            let is_known = |other: usize| is_arrival(other) || (other < part && !is_run(other));
            let probe = self.probe(part, &spec.conditions, is_known, add_index);
            let arrival_probe = self.probe(part, &spec.conditions, is_arrival, add_index);
            let checks = decidable(&|other| other == part || is_known(other));
            search.steps.push(SearchStep { part, probe, arrival_probe, checks });
        }
        search.final_checks = decidable(&|_| true);
        search
    }

    fn plan_run_step(&self, place: usize, add_index: AddIndex) -> Search {
        let is_due = |condition: &&Expr| parts_read(condition).max().unwrap_or(0) == place;
        let checks: Vec<Expr> = self.spec.conditions.iter().filter(is_due).cloned().collect();
        let waiting = place.checked_sub(1).and_then(|before| self.buffers[before]);
        let probe = lookup(&checks, |part| part < place, |part| part == place)
            .zip(waiting)
            .and_then(|((held, key), buffer)| Some(Probe { index: add_index(buffer, held)?, key }));
        Search { checks, probe, ..Search::default() }
    }

    /// The left neighbour of a `NOT` with no conditions that stands just before the last part. The newest such
    /// event rules out every instance of that neighbour before it, which saves trying them one by one.
    fn find_barrier(&self) -> Option<(usize, BufferId)> {
        self.absences.iter().find_map(|absence| {
            let (own, Gap::Between(left)) = (&self.spec.parts[absence.part], absence.gap) else { return None };
            let is_plain = own.conditions.is_empty() && matches!(own.node, NodeSpec::Leaf(_));
            (is_plain && left + 2 == self.spec.positives && !self.spec.has_repetition())
                .then_some((left, self.buffers[absence.part]?))
        })
    }
}
