//! Deciding where bound conditions and measures find what they read: in a held row, or in a partial match's memory.

use crate::expr::{Aggregate, Aspect, Column, Expr};
use crate::plan::RowPatternPlan as Plan;
use crate::plan::row_pattern::{Anchor, Measures, Memory, Read, Recalled, Scope, Total, Tracker, Variable, What};
use crate::planner::bind::{Fetches, Matching, Navigation};

pub struct Reads<'a> {
    pub matching: &'a Matching,
    /// By member.
    pub scopes: &'a [Scope],
    pub fields: Fetches,
    pub memory: Memory,
    pub measures: Measures,
    pub rows_behind: usize,
    pub rows_ahead: usize,
}

pub fn column(member: u16, slot: usize) -> Expr {
    Expr::Column(Column::of(member.into(), slot))
}

fn place_of<T: PartialEq>(all: &mut Vec<T>, wanted: T) -> usize {
    all.iter().position(|known| *known == wanted).unwrap_or_else(|| {
        all.push(wanted);
        all.len() - 1
    })
}

fn is_classifier(leaf: &Expr) -> bool {
    matches!(leaf, Expr::Aspect(_, Aspect::Classifier))
}

impl Reads<'_> {
    /// What an expression of the event gives for the row at hand, or for the one so many rows before it.
    pub fn near(&mut self, of_event: &Expr, back: usize) -> Expr {
        if is_classifier(of_event) {
            return column(Plan::CLASSIFIER, 0);
        }
        Expr::Column(Column { part: back as u16, ..Column::of(Plan::NEAR.into(), self.fields.place(of_event)) })
    }

    fn what(&mut self, leaf: &Expr) -> What {
        if is_classifier(leaf) { What::Classifier } else { What::Field(self.fields.place(leaf)) }
    }

    fn anchor(&self, Navigation { member, is_first, offset, is_final, .. }: Navigation) -> Anchor {
        Anchor { scope: self.scopes[member].clone(), is_first, offset, is_final }
    }

    pub fn anchor_of_measures(&mut self, navigation: Navigation) -> usize {
        let anchor = self.anchor(navigation);
        place_of(&mut self.measures.anchors, anchor)
    }

    /// A row may be tested again later, and must then meet the clock and the tables as they were when it came.
    fn hold_what_changes(&mut self, expr: &mut Expr, is_at_hand: impl Fn(Navigation) -> bool) -> Vec<Expr> {
        let mut held = Vec::new();
        expr.rewrite(&mut |inner| {
            let is_of_another_row = |leaf: &Expr| match self.matching.read_by(leaf) {
                Some((navigation, read)) => !is_at_hand(navigation) || navigation.shift != 0 || is_classifier(&read),
                None => leaf.column().is_some() || matches!(leaf, Expr::Parameter(_)),
            };
            let mut of_event = matches!(inner, Expr::Now | Expr::Fired(_) | Expr::Lookup(..))
                .then(|| inner.clone())
                .filter(|own| !own.contains(&is_of_another_row))?;
            of_event
                .rewrite_leaves(&mut |leaf| *leaf = self.matching.read_by(leaf).map_or(Expr::NULL, |(_, read)| read));
            held.push(of_event);
            Some(column(HELD, held.len() - 1))
        });
        held
    }

    /// Gives each read and total to `place`, which says what stands for it.
    fn lower(&mut self, mut expr: Expr, held: &[Expr], mut place: impl FnMut(&mut Self, Leaf) -> Expr) -> Expr {
        expr.rewrite_leaves(&mut |leaf| {
            let Column { member, slot, .. } = leaf.column().unwrap_or_default();
            *leaf = match self.matching.read_by(leaf) {
                Some((navigation, read)) => {
                    self.rows_behind = self.rows_behind.max(navigation.shift.min(0).unsigned_abs());
                    place(self, Leaf::Read(navigation, read))
                }
                None if member == HELD => self.near(&held[slot as usize], 0),
                None if member == Matching::TOTAL => {
                    let total = self.total(slot as usize);
                    place(self, Leaf::Total(total))
                }
                None => column(Plan::MATCH_NUMBER, 0),
            };
        });
        expr
    }

    fn total(&mut self, number: usize) -> Total {
        let (Aggregate { function, mut argument }, member, is_final) = self.matching.totals[number].clone();
        let held = self.hold_what_changes(&mut argument, |_| true);
        let argument = self.lower_argument(argument, &held);
        Total { scope: self.scopes[member].clone(), aggregate: Aggregate { function, argument }, is_final }
    }

    /// It is worked out for each row of the scope, while that is at hand.
    fn lower_argument(&mut self, mut argument: Expr, held: &[Expr]) -> Expr {
        argument.rewrite_leaves(&mut |leaf| {
            *leaf = match (self.matching.read_by(leaf), leaf.column()) {
                (Some((_, read)), _) => self.near(&read, 0),
                (_, Some(Column { member: HELD, slot, .. })) => self.near(&held[slot as usize], 0),
                _ => column(Plan::MATCH_NUMBER, 0),
            };
        });
        argument
    }

    pub fn measure(&mut self, measure: Expr) -> Expr {
        self.lower(measure, &[], |own, leaf| match leaf {
            Leaf::Read(navigation, read) => {
                let read = Read {
                    anchor: Some(own.anchor_of_measures(navigation)),
                    shift: navigation.shift,
                    what: own.what(&read),
                };
                column(Plan::READ, place_of(&mut own.measures.reads, read))
            }
            Leaf::Total(total) => column(Plan::TOTAL, place_of(&mut own.measures.totals, total)),
        })
    }

    pub fn variable(&mut self, number: usize, name: &str, condition: Option<&Expr>) -> Variable {
        let mut variable = Variable { name: name.into(), plain: Vec::new(), recalling: Vec::new(), recalls: 0 };
        let scopes = self.scopes;
        let is_at_hand = |own: Navigation| !own.is_first && own.offset == 0 && scopes[own.member][number];
        for mut part in condition.into_iter().flat_map(Expr::conjuncts).cloned() {
            let (held, mut recalls) = (self.hold_what_changes(&mut part, is_at_hand), 0);
            let part = self.lower(part, &held, |own, leaf| match leaf {
                Leaf::Read(navigation, read) => {
                    own.read_in_condition(navigation, is_at_hand(navigation), &read, &mut recalls)
                }
                Leaf::Total(total) => {
                    let known = own.memory.totals.iter().position(|(known, _)| *known == total);
                    let (at, bit) = (known.unwrap_or(own.memory.totals.len()), own.next_bit());
                    own.memory.totals.extend(known.is_none().then_some((total, bit)));
                    recalls |= own.memory.totals[at].1;
                    column(Plan::TOTAL, at)
                }
            });
            if recalls == 0 {
                variable.plain.push(part)
            } else {
                variable.recalling.push(part)
            }
            variable.recalls |= recalls;
        }
        variable
    }

    fn read_in_condition(
        &mut self,
        mut navigation: Navigation,
        mut is_at_hand: bool,
        read: &Expr,
        recalls: &mut Recalled,
    ) -> Expr {
        let mut what = self.what(read);
        if what == What::Classifier && is_at_hand && navigation.shift != 0 {
            let Ok(offset) = (-navigation.shift).try_into() else { return Expr::NULL };
            (navigation, is_at_hand) = (Navigation { offset, ..Navigation::default() }, false);
        }
        let shift = navigation.shift;
        if is_at_hand && shift <= 0 {
            return self.near(read, shift.unsigned_abs());
        }
        match what {
            What::Field(_) => self.rows_ahead = self.rows_ahead.max(shift.max(0).unsigned_abs()),
            _ if shift == 0 => what = What::TrackedClassifier,
            _ => {
                self.memory.labels = 1;
                *recalls |= 1;
            }
        }
        let anchor = (!is_at_hand).then(|| {
            let tracker = self.tracker(self.anchor(navigation), what == What::TrackedClassifier);
            *recalls |= tracker.bit;
            tracker.cells.end - 1
        });
        column(Plan::READ, place_of(&mut self.memory.reads, Read { anchor, shift, what }))
    }

    /// The lowest is for the labels.
    fn next_bit(&self) -> Recalled {
        1 << (1 + self.memory.trackers.len() + self.memory.totals.len()).min(63)
    }

    fn tracker(&mut self, anchor: Anchor, has_variables: bool) -> &Tracker {
        let (bit, Memory { trackers, cells, .. }) = (self.next_bit(), &mut self.memory);
        let known = trackers.iter().position(|own| own.anchor == anchor && own.has_variables == has_variables);
        let at = known.unwrap_or_else(|| {
            let first = *cells;
            *cells += if anchor.is_first { 2 } else { anchor.offset + 1 };
            trackers.push(Tracker { anchor, has_variables, cells: first..*cells, bit });
            trackers.len() - 1
        });
        &trackers[at]
    }
}

/// The member of what [`Reads::hold_what_changes`] has taken out.
const HELD: u16 = Matching::NUMBER + 1;

enum Leaf {
    Read(Navigation, Expr),
    Total(Total),
}
