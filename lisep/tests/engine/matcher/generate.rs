//! Random cases. Each clause is drawn freely, and then whatever the language refuses is taken out.

use std::ops::Range;

use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::rule::{
    Capacity, Case, Comparison, Context, End, Event, Filter, Group, Negated, Operand, Pattern, Repetition, Rule,
    Terminator, Trigger, Use,
};

/// What a test dwells on. A fraction is the chance of that feature wherever it may stand.
#[derive(Clone)]
pub struct Mix {
    pub nesting: f64,
    pub negation: f64,
    pub repetition: f64,
    pub capacity: f64,
    /// The size of a `CAPACITY`.
    pub most: Range<usize>,
    pub context: f64,
    pub no_within: f64,
    pub within: Range<i64>,
    pub events: Range<usize>,
}

/// What a rule has in common with others, so that the engine shares their work, or is tempted to.
#[derive(Debug, Clone, Copy)]
enum Likeness {
    None,
    /// Its first part and its `WITHIN`.
    CommonPart,
    /// It is the rule before it, but for `CAPACITY` and `MODE`.
    Twin,
}

fn maybe<T: std::fmt::Debug>(chance: f64, value: impl Strategy<Value = T>) -> impl Strategy<Value = Option<T>> {
    (weighted(chance), value).prop_map(|(is_present, value)| is_present.then_some(value))
}

fn comparisons() -> impl Strategy<Value = Comparison> {
    prop_oneof![3 => Just(Comparison::Equal), 1 => Just(Comparison::Less)]
}

pub fn streams(length: Range<usize>) -> impl Strategy<Value = Vec<Event>> {
    vec((0..4_usize, weighted(0.3), weighted(0.2), 0..3_i64, 0..3_i64), length).prop_map(|drawn| {
        let event = |ts: &mut i64, (kind, g, k, v, gap): (usize, bool, bool, i64, i64)| {
            Some(Event { kind, g: g.into(), k: k.into(), v, ts: std::mem::replace(ts, *ts + gap) })
        };
        drawn.into_iter().scan(0, event).collect()
    })
}

fn contexts() -> impl Strategy<Value = Context> {
    let triggers = |chance| (0..4_usize, maybe(chance, 0..3_i64)).prop_map(|(kind, v)| Trigger(kind, v));
    let terminators = prop_oneof![triggers(0.8).prop_map(Terminator::Event), (3..16_i64).prop_map(Terminator::After)];
    (triggers(0.3), terminators, weighted(0.25), weighted(0.5))
        .prop_map(|(initiator, terminator, discards, is_keyed)| Context { initiator, terminator, discards, is_keyed })
}

impl Mix {
    pub fn cases(&self) -> impl Strategy<Value = Case> + use<> {
        let rules = vec(
            (self.rules(), select(&[Likeness::None, Likeness::CommonPart, Likeness::CommonPart, Likeness::Twin][..])),
            1..4,
        );
        let drawn = (contexts(), self.patterns(2), rules, streams(self.events.clone()), select(&[0, 3, 1_000_000][..]));
        drawn.prop_map(|(context, common, drawn, events, silence)| {
            let (within, mut rules) = (drawn[0].0.within, Vec::<Rule>::new());
            for (mut rule, likeness) in drawn {
                match (likeness, &mut rule.pattern, rules.last()) {
                    (Likeness::CommonPart, Pattern::Group(own), _) => {
                        (own.parts[0], rule.within) = (common.clone(), within)
                    }
                    (Likeness::Twin, Pattern::Group(own), Some(twin @ Rule { pattern: Pattern::Group(other), .. })) => {
                        let pattern = Pattern::Group(Group { capacity: own.capacity, ..other.clone() });
                        rule = Rule { pattern, is_deferred: rule.is_deferred && twin.is_in_context, ..*twin };
                    }
                    _ => {}
                }
                rules.push(rule.made_legal());
            }
            Case { context: rules.iter().any(|rule| rule.is_in_context).then_some(context), rules, events, silence }
        })
    }

    fn rules(&self) -> impl Strategy<Value = Rule> + use<> {
        let pattern = prop_oneof![1 => self.patterns(1), 9 => self.groups(2)];
        let context = (weighted(self.context), weighted(0.4));
        (
            pattern,
            weighted(0.9),
            weighted(0.7),
            context,
            maybe(1.0 - self.no_within, self.within.clone()),
            weighted(0.15),
        )
            .prop_map(|(pattern, reports_each, is_partitioned, (is_in_context, defers), within, has_if)| {
                Rule {
                    pattern,
                    reports_each,
                    is_partitioned,
                    is_in_context,
                    is_deferred: is_in_context && defers,
                    within,
                    has_if,
                }
            })
    }

    fn patterns(&self, depth: usize) -> BoxedStrategy<Pattern> {
        if depth == 0 || self.nesting == 0.0 {
            return self.operands().boxed();
        }
        let nested =
            prop_oneof![3 => self.groups(depth - 1), 1 => vec(self.patterns(depth - 1), 2).prop_map(Pattern::Or)];
        (self.operands(), maybe(self.nesting, nested)).prop_map(|(operand, nested)| nested.unwrap_or(operand)).boxed()
    }

    fn operands(&self) -> impl Strategy<Value = Pattern> + use<> {
        let filters = select(&[Filter::BelowTwo, Filter::ReachesFloor, Filter::UnlikeInitiator][..]);
        let members = (comparisons(), select(&[End::First, End::Last][..]));
        let repetitions = (select(&[1, 1, 2, 3][..]), maybe(0.5, members), maybe(0.3, 1..4_i64))
            .prop_map(|(at_least, members, least_sum)| Repetition { at_least, members, least_sum });
        (0..4_usize, maybe(0.25, filters), maybe(self.repetition, repetitions))
            .prop_map(|(kind, filter, repetition)| Pattern::Operand(Operand { kind, filter, repetition }))
    }

    fn groups(&self, depth: usize) -> BoxedStrategy<Pattern> {
        let part = self.patterns(depth);
        let parts = prop_oneof![1 => vec(part.clone(), 1), 4 => vec(part.clone(), 2), 3 => vec(part, 3)];
        let capacities = (self.most.clone(), weighted(0.4)).prop_map(|(most, ages_by_v)| Capacity { most, ages_by_v });
        let policy = (
            select(&[Use::Each, Use::First, Use::Last, Use::Next][..]),
            weighted(0.3),
            maybe(self.capacity, capacities),
        );
        let negated = (0..4_usize, 0..4_usize).prop_map(|(kind, place)| Negated { kind, place });
        (weighted(0.65), parts, policy, maybe(self.negation, negated), maybe(0.5, comparisons()))
            .prop_map(|(is_sequence, parts, (using, deletes, capacity), negated, test)| {
                Pattern::Group(Group { is_sequence, parts, using, deletes, capacity, negated, test })
            })
            .boxed()
    }
}

impl Rule {
    fn made_legal(mut self) -> Self {
        let rule = self.clone();
        self.pattern.make_legal(&rule, true, false);
        self
    }
}

impl Pattern {
    fn make_legal(&mut self, rule: &Rule, is_root: bool, may_repeat: bool) {
        match self {
            Self::Operand(operand) => {
                operand.repetition.take_if(|_| !may_repeat);
                operand.filter.take_if(|filter| !rule.is_in_context && *filter != Filter::BelowTwo);
            }
            Self::Or(parts) => parts.iter_mut().for_each(|part| part.make_legal(rule, false, false)),
            Self::Group(group) => group.make_legal(rule, is_root),
        }
    }
}

impl Group {
    fn make_legal(&mut self, rule: &Rule, is_root: bool) {
        let mut follows_run = false;
        for part in &mut self.parts {
            part.make_legal(rule, false, self.is_sequence && !follows_run);
            follows_run = part.repetition().is_some();
        }
        if self.using == Use::Next && (!self.is_sequence || self.parts.iter().any(|part| part.repetition().is_some())) {
            self.using = Use::Each;
        }
        self.deletes &= self.using != Use::Next;

        let (length, is_bounded) = (self.parts.len(), rule.within.is_some() || rule.is_in_context);
        self.negated.iter_mut().for_each(|negated| negated.place = negated.place.min(length));
        let is_at_an_edge = self.looks_ahead() || self.negated.is_some_and(|negated| negated.place == 0);
        // A nested absence would need a `WITHIN` of its own, which the model lacks.
        if (is_at_an_edge && !is_bounded) || (self.looks_ahead() && !is_root) {
            self.negated = None;
        }

        // Conditions are kept to those that act at this node, and that set no run against a run or a `NOT`.
        let operands: Vec<_> = self.parts.iter().flat_map(Pattern::operands).collect();
        let is_single = |end: End| end.of(operands[0], operands[operands.len() - 1]).repetition.is_none();
        let has_other = self.negated.is_some() || (length > 1 && is_single(End::Last));
        self.test.take_if(|_| !is_single(End::First) || !has_other);
        for part in &mut self.parts {
            if let Pattern::Operand(Operand { repetition: Some(repetition), .. }) = part {
                repetition.members.take_if(|(_, end)| !is_single(*end));
            }
        }

        // With no bound at all, the combinations would be too many to try.
        if !is_bounded {
            self.capacity.get_or_insert(Capacity { most: 3, ages_by_v: false });
        }
        // With more parts the engine bounds the runs that wait at each, where the language speaks of instances.
        if self.using == Use::Next && self.capacity.is_some() && length > 2 {
            self.using = Use::First;
        }
        if let Some(capacity) = &mut self.capacity {
            // A nested match has no `v`.
            capacity.ages_by_v &= self.parts.iter().all(|part| matches!(part, Pattern::Operand(_)));
        }
    }
}
