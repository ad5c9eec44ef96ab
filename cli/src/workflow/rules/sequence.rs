//! Rules for a step that comes when the case is not ready for it.

use super::{Fault, Writer, narrowest, quoted};
use crate::workflow::net::{Set, without};
use crate::workflow::order::Region;

impl Writer<'_> {
    /// A step is lawful if each region behind it was entered since the last step that shows it empty.
    /// The rules split that by what went wrong, so that one fault is seldom told twice.
    pub(super) fn sequence(&mut self, step: usize) {
        let (net, order) = (self.net, self.order);
        let (needs, here) = (&order.needs[step], format!("{} here", self.any(&net.some_moves([step]))));
        let detail = format!("missing before {}", self.label(step));
        // A step that comes only after this one, round a loop, is not what a case has skipped.
        let mut after = order.ahead[step].clone();
        after.insert(step);

        for region in narrowest(needs.iter().filter(|region| !net.has_start(&region.places))) {
            let missing = self.either(&without(&region.doors, &after), &region.doors);
            self.skipped(&format!("SEQ({}{here})", self.none_of(&region.doors)), &missing, &quoted(&detail));
        }

        let leading = net.some_moves(needs.iter().flat_map(|region| region.doors.ones()));
        let earlier = net.some_moves(order.steps.ones().filter(|other| order.ahead[*other][step]));
        let barred = |region: &Region| without(&region.barred, &self.echoes(step));
        let barred: Vec<Set> = needs.iter().map(barred).collect();
        let Some(by_all) = barred.iter().cloned().reduce(|all, one| &all & &one) else { return };
        let wrong = without(&by_all, &earlier);
        self.out_of_order(step, &wrong, &leading, &here);

        for (region, barred) in needs.iter().zip(&barred) {
            let (entered, is_first) = (self.any(&region.doors), net.has_start(&region.places));
            // Any other of these steps is itself out of order once the region has been entered.
            let follow = if is_first { order.steps.clone() } else { order.later_than(&region.doors) };
            let follow = region.doors.ones().fold(follow, |follow, door| &follow | &order.inside[door]);
            let (again, not_since) = (&without(barred, &wrong) & &follow, self.none_of(&region.doors));
            if !again.is_clear() {
                let since = if is_first { String::new() } else { format!("{entered} earlier, ") };
                let missing =
                    self.either(&without(&(&region.doors & &order.later_than(&again)), &after), &region.doors);
                let round = if again.is_subset(&order.later[step]) { ", on another round" } else { "" };
                let pattern = format!("SEQ({since}{} again, {not_since}{here})\n  USE LAST", self.any(&again));
                self.skipped(&pattern, &missing, &quoted(&format!("{detail}{round}")));
            }
            // With nothing between two rounds but the other branches, only they show that one has begun.
            let passes = |index: usize| !again[index] && !region.doors[index];
            let next = net.beyond(wrong.ones().flat_map(|step| net.moves[step].targets()), passes);
            let others = &without(&leading, &region.doors) & &(&next & &order.steps);
            if !others.is_clear() && !region.doors.is_clear() {
                let (wrong, others, quiet) =
                    (self.any(&wrong), self.any(&others), self.none_of(&(&region.doors | &again)));
                let pattern = format!("SEQ({wrong} again, {quiet}{others} beside, {quiet}{here})\n  USE LAST");
                let missing = self.either(&without(&region.doors, &after), &region.doors);
                self.skipped(&pattern, &missing, &quoted(&format!("{detail}, on another round")));
            }
        }
    }

    fn out_of_order(&mut self, step: usize, wrong: &Set, leading: &Set, here: &str) {
        if wrong.is_clear() {
            return;
        }
        let kind = match wrong[step] {
            true => "CASE WHEN other.step = here.step THEN 'repeated' ELSE 'out of order' END",
            false => "'out of order'",
        };
        let pattern = &format!("SEQ({} other, {}{here})\n  USE LAST", self.any(wrong), self.none_of(leading));
        let step = &self.label(step).to_owned();
        self.deviation(Fault { pattern, step, kind, detail: "'after ' || other.step" }, "", self.log.horizon);
    }
}
