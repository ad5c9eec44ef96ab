//! Rules for a step that is owed and never comes. They fire when the case has gone on without it, or gone quiet.

use super::{Writer, narrowest, quoted};
use crate::workflow::net::{Set, without};
use crate::workflow::order::Region;

/// A token that a case is known to have put in a region.
struct Debt<'a> {
    region: &'a Region,
    /// The steps that show it.
    shown_by: &'a Set,
    /// The parts of a `SEQ` before theirs.
    since: &'a str,
    missing: &'a str,
}

impl Writer<'_> {
    pub(super) fn unfinished(&mut self, step: usize) {
        let (net, order) = (self.net, self.order);
        let (regions, shown_by) = (&order.owes[step], &net.some_moves([step]));
        let next = without(&net.seen_after(net.moves[step].targets()), shown_by);
        for region in narrowest(regions) {
            let missing = &self.either(&(&region.doors & &next), &region.doors);
            let detail = quoted(&format!("nothing followed {}", self.label(step)));
            self.left_undone(&Debt { region, shown_by, since: "", missing }, &detail);
        }
        for region in regions {
            let missing = &self.either(&(&region.doors & &next), &region.doors);
            self.unguarded(&Debt { region, shown_by, since: "", missing }, shown_by, false);
        }
        for (region, stoppers) in self.stoppable(step) {
            let (missing, doors) = (self.either(&(&region.doors & &next), &region.doors), self.any(&region.doors));
            let (own, detail) = (self.any(shown_by), quoted(&format!("nothing followed {}", self.label(step))));
            let (stops, past) = self.signs_of_stopping(&region, &stoppers);
            if !past.is_clear() {
                let pattern =
                    format!("AND({own} here, {} past, NOT {doors})\n  USE FIRST CONSUME DELETE", self.any(&past));
                self.skipped(&pattern, &missing, &detail);
            }
            if let Some(stops) = stops {
                let pattern =
                    format!("SEQ({}{own} here, NOT {})", self.none_of(&stops), self.any(&(&stops | &region.doors)));
                self.skipped(&pattern, &missing, &detail);
            }
        }
    }

    pub(super) fn branches(&mut self) {
        let net = self.net;
        for (index, own) in net.moves.iter().enumerate() {
            let targets: Vec<usize> = own.targets().filter(|place| !own.inputs.contains(place)).collect();
            if targets.len() > 1 && !own.outputs.is_empty() {
                self.fork(index, &targets);
            }
        }
        for join in self.seen_joins.clone().into_iter().filter(|_| !self.log.has_readers) {
            self.rounds(join);
        }
    }

    /// The steps that a case cannot take while it has this debt.
    fn closers(&self, region: &Region, shown_by: &Set) -> Set {
        &region.barred & &self.order.later_than(shown_by)
    }

    /// Rules for the closers whose own would not notice a debt that was made after one of `made_after`.
    fn unguarded(&mut self, debt: &Debt, made_after: &Set, or_at_start: bool) {
        let (net, order, Debt { region, shown_by, .. }) = (self.net, self.order, debt);
        let closers =
            shown_by.ones().fold(self.closers(region, shown_by), |rest, step| without(&rest, &self.echoes(step)));
        let unguarded = |harmless: Set| {
            let guards = |needed: &Region| {
                made_after.is_subset(&needed.barred)
                    && needed.doors.intersection(&order.steps).all(|door| harmless[door])
                    && !(or_at_start && net.has_start(&needed.places))
            };
            net.some_moves(closers.ones().filter(|step| !order.needs[*step].iter().any(guards)))
        };
        // A sub-process's own event satisfies the rules of what follows it, whatever its tasks have left undone.
        let around = net.some_moves(order.steps.ones().filter(|step| shown_by.is_subset(&order.inside[*step])));
        let settling = &region.barred | &region.doors;
        let always = unguarded(&settling | &around);
        let if_around = without(&unguarded(settling), &always);
        self.passed_over(debt, "", &always);
        let ends = &region.doors | &self.closers(region, shown_by);
        self.passed_over(debt, &format!("{} around, {}", self.any(&around), self.none_of(&ends)), &if_around);
    }

    /// The parts of a `SEQ` that find a debt unpaid.
    fn unpaid(&self, debt: &Debt) -> String {
        let ends = &debt.region.doors | &self.closers(debt.region, debt.shown_by);
        format!("{}{} here, NOT {}", debt.since, self.any(debt.shown_by), self.any(&ends))
    }

    fn left_undone(&mut self, debt: &Debt, detail: &str) {
        let policy = if debt.since.contains(" earlier") { "\n  USE LAST" } else { "" };
        self.skipped(&format!("SEQ({}){policy}", self.unpaid(debt)), debt.missing, detail);
    }

    fn passed_over(&mut self, debt: &Debt, between: &str, closers: &Set) {
        if !closers.is_clear() {
            let pattern = format!("SEQ({}, {between}{} further)\n  USE LAST", self.unpaid(debt), self.any(closers));
            self.skipped(&pattern, debt.missing, "'missing before ' || further.step");
        }
    }

    /// One branch that has begun shows that the others must run, where no step before the fork does.
    fn fork(&mut self, fork: usize, targets: &[usize]) {
        let (net, order) = (self.net, self.order);
        let approach = net.behind(net.moves[fork].inputs.clone(), |index| !net.is_seen(index));
        let before = &approach & &order.steps;
        let is_first = net.has_start(&net.inputs_of(approach.ones()));
        let (first, detail) = (net.seen_after(targets.iter().copied()), "'a parallel branch of ' || here.step");
        let only_through = without(&order.steps, &net.possible_without(fork));
        let beside =
            |region: &Region, steps: &Set| without(&(steps & &only_through), &(&region.barred | &region.doors));
        let first_beside =
            |region: &Region| beside(region, &net.seen_after(targets.iter().copied().filter(|at| !region.places[*at])));

        for region in &order.beyond(fork, |_| false) {
            let shown_by = &first_beside(region);
            if shown_by.is_clear() {
                continue;
            }
            let missing = &self.either(&(&region.doors & &first), &region.doors);
            let rivals = without(&order.barred_by(&net.inputs_of(shown_by.ones())), shown_by);
            let covers = |other: &Region| other.doors.is_subset(&(&region.doors | &rivals));
            let is_owed_before = !is_first && before.ones().all(|step| order.owes[step].iter().any(covers));

            let not_since = self.none_of(&(&region.doors | shown_by));
            let mut way = net.behind(net.inputs_of(shown_by.ones()).ones(), |index| index != fork);
            way.remove(fork);
            let between = without(&order.barred_by(&net.inputs_of(way.union(shown_by))), &way);
            let between = shown_by.ones().fold(between, |rest, step| without(&rest, &self.echoes(step)));
            let between = &between & &order.later_than(&region.doors);
            let again = (!between.is_clear() && !order.later_than(&between).is_disjoint(shown_by))
                .then(|| format!("{} earlier, {} again, {not_since}", self.any(&region.doors), self.any(&between)));
            for since in [&not_since].into_iter().chain(&again) {
                let debt = Debt { region, shown_by, since, missing };
                if !is_owed_before {
                    self.left_undone(&debt, detail);
                }
                self.unguarded(&debt, &before, is_first);
            }
        }
        for (region, stoppers) in self.stoppable(fork) {
            let missing = self.either(&(&region.doors & &first), &region.doors);
            let (stops, past) = self.signs_of_stopping(&region, &stoppers);
            let early = stops.map(|stops| (without(&first_beside(&region), &stops), &stops | &region.doors));
            let past = beside(&region, &past);
            for (shown_by, ends) in [(past, region.doors)].into_iter().chain(early).filter(|(by, _)| !by.is_clear()) {
                let (not_since, shown_by) = (self.none_of(&(&ends | &shown_by)), self.any(&shown_by));
                self.skipped(&format!("SEQ({not_since}{shown_by} here, NOT {})", self.any(&ends)), &missing, detail);
            }
        }
    }

    /// Where one round of a join's branches can follow another at once, only the join's event tells them apart.
    fn rounds(&mut self, join: usize) {
        let (net, order) = (self.net, self.order);
        let inputs = &net.moves[join].inputs;
        let in_branches = without(&order.steps, &order.barred_by(&net.places(inputs.iter().copied())));
        let restarts = net.seen_after(net.moves[join].targets());
        if !restarts.intersection(&in_branches).any(|step| net.beyond(net.moves[step].targets(), |_| true)[join]) {
            return;
        }
        let since = &format!("{} earlier, ", self.any(&net.some_moves([join])));
        for input in inputs {
            let others = net.seen_before(inputs.iter().copied().filter(|other| other != input));
            let missing = &self.either(&others, &others);
            for step in net.seen_before([*input]).ones() {
                for region in &order.beyond(step, |index| index == join) {
                    let debt = Debt { region, shown_by: &net.some_moves([step]), since, missing };
                    let closers = self.closers(region, debt.shown_by);
                    self.left_undone(&debt, "'a parallel branch of ' || here.step || ', on another round'");
                    self.passed_over(&debt, "", &without(&closers, &in_branches));
                    self.passed_over(&Debt { since: "", ..debt }, "", &(&closers & &in_branches));
                }
            }
        }
    }

    /// The regions beyond a move whose token an end event in another branch may take, each with those events.
    fn stoppable(&self, index: usize) -> Vec<(Region, Vec<usize>)> {
        let net = self.net;
        let is_stopper = |index: usize| net.moves[index].interrupts && !net.running[net.moves[index].inputs[0]];
        let split = |mut region: Region| {
            let stoppers: Vec<usize> = region.doors.ones().filter(|door| is_stopper(*door)).collect();
            stoppers.iter().for_each(|stopper| region.doors.remove(*stopper));
            let are_elsewhere = net.inputs_of(stoppers.iter().copied()).is_disjoint(&region.places);
            (are_elsewhere && !stoppers.is_empty() && !region.doors.is_clear()).then_some((region, stoppers))
        };
        self.order.beyond(index, is_stopper).into_iter().filter_map(split).collect()
    }

    /// What shows that a case was not stopped: that it has none of the first steps, or one of the second.
    fn signs_of_stopping(&self, region: &Region, stoppers: &[usize]) -> (Option<Set>, Set) {
        let (stops, past) = (self.before_stopping(region, stoppers), self.past_stopping(region, stoppers));
        let past = stops.as_ref().map(|stops| &past & &self.order.later_than(stops)).unwrap_or(past);
        (stops, past)
    }

    /// The steps beside a region which show that none of these end events has come, or can come.
    fn past_stopping(&self, region: &Region, stoppers: &[usize]) -> Set {
        let (net, order) = (self.net, self.order);
        let approach = &net.behind(net.inputs_of(stoppers.iter().copied()).ones(), |_| true);
        let barred = order.barred_by(&net.inputs_of(approach.ones().chain(stoppers.iter().copied())));
        let scopes = || stoppers.iter().filter_map(|stopper| net.moves[*stopper].ends).map(|scope| &net.scopes[scope]);
        let is_within = |step: &usize| scopes().all(|scope| scope.own_places[net.moves[*step].inputs[0]]);
        let past = without(&barred, &(&(approach | &region.barred) | &region.doors));
        net.some_moves(past.ones().filter(is_within))
    }

    /// Steps beside a region, one of which comes before any of these end events.
    fn before_stopping(&self, region: &Region, stoppers: &[usize]) -> Option<Set> {
        let is_beside =
            |needed: &Region| !self.net.has_start(&needed.places) && needed.doors.is_disjoint(&region.barred);
        stoppers.iter().try_fold(self.net.some_moves([]), |all, stopper| {
            Some(&all | &self.order.behind(*stopper).into_iter().find(is_beside)?.doors)
        })
    }
}
