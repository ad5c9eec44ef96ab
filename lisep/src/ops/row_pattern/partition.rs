//! One key's rows, and the search through them.
//!
//! ```text
//!   kept for PREV │ start                    newest
//!   ──────────────┼─────────────────────────────►
//!                 │◄──────── the attempt ──────►│
//! ```
//!
//! Only the earliest row that could start a match has an attempt, since no later match could be reported before that is
//! settled. The search then goes on from the row that the outcome gives, through the rows that are held.

use std::cell::Cell;
use std::mem::take;

use epl::ast::RowsPerMatch;

use super::attempt::Attempt;
use super::forerunner::Forerunner;
use super::history::Header;
use super::measures::Writer;
use super::view::Scene;
use super::workspace::{Limit, Workspace};
use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::data::{Event, Outbox, Position};
use crate::expr::Faults;
use crate::keyed::describe_key;
use crate::model::StatementId;
use crate::ops::timers::Alarm;
use crate::plan::RowPatternPlan;
use crate::plan::row_pattern::{Automaton, Label, Skip};
use crate::prefetch::prefetch;
use crate::time::NEVER;
use crate::value::{Value, clear_values, heap_bytes, list_of, push_with};

/// A search may test rows so many times `max_instances`, beyond what its rows allow.
const WORK_OF_AN_INSTANCE: u64 = 100;
/// What a row allows: so much, and so much for each state.
const WORK_OF_A_ROW: (u64, u64) = (256, 16);

/// What all partitions search with.
pub struct Search {
    pub statement: StatementId,
    pub space: Workspace,
    pub writer: Writer,
    pub max_rows: usize,
    pub dropped: u64,
    /// For each frame since partitions began to be settled together, the serial number of its first row.
    pub beginnings: Vec<u64>,
}

#[derive(Default)]
pub struct Partition {
    rows: Vec<Value>,
    /// By row, once any has had one.
    #[allow(clippy::box_collection, reason = "it keeps a partition small")]
    traces: Option<Box<Vec<Value>>>,
    /// Both count rows.
    start: u32,
    end: u32,
    attempt: Attempt,
    /// What the attempt has cost in earlier steps.
    work: u64,
    /// The number of matches so far.
    matches: i64,
    /// How many rows from the start on an earlier match has.
    matched: u32,
    /// The start has moved, so `^` holds no more.
    has_moved: bool,
    /// The rows that have been cut off since an attempt was last settled, and those that are still to be passed over.
    lost: u32,
    resting: u32,
    /// The newest row's sort key and time.
    order: Value,
    latest: i64,

    pub alarm: Alarm,
}

impl Partition {
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.start < self.end
    }

    /// Whether a new one would do the same.
    #[inline(always)]
    pub fn is_needless(&self, plan: &RowPatternPlan) -> bool {
        !plan.keeps_idle_keys && !self.is_open() && self.lost == 0
    }

    /// Makes it a new one, with the allocations that it has.
    #[inline]
    pub fn reset(&mut self) {
        clear_values(&mut self.rows);
        self.attempt.clear();
        *self = Self { rows: take(&mut self.rows), attempt: take(&mut self.attempt), ..Self::default() };
    }

    /// When its attempt is settled, or with none, when it is forgotten.
    #[inline(always)]
    pub fn deadline(&self, plan: &RowPatternPlan) -> i64 {
        let Some(within) = plan.within else { return NEVER };
        self.of_first_row(plan, RowPatternPlan::TIME).and_then(Value::as_i64).unwrap_or(self.latest) + within
    }

    /// The serial number of its attempt's first row.
    pub fn beginning(&self, plan: &RowPatternPlan) -> u64 {
        self.of_first_row(plan, RowPatternPlan::HEADER).map_or(0, |header| Header::of(header).serial())
    }

    #[inline(always)]
    fn of_first_row(&self, plan: &RowPatternPlan, slot: usize) -> Option<&Value> {
        self.rows.get(self.start as usize * plan.fields.len() + slot)
    }

    fn traces(&self) -> &[Value] {
        self.traces.as_ref().map_or(&[], |traces| traces)
    }

    #[inline(always)]
    pub fn take(&mut self, event: &Event, plan: &RowPatternPlan, key: &[Value], search: &mut Search, out: &mut Outbox) {
        if let Some(order) =
            plan.order.as_ref().map(|order| order.value(event, &mut out.eval)).filter(|own| !own.is_null())
        {
            if order.compare(&self.order).is_some_and(std::cmp::Ordering::is_lt) {
                out.eval.fail(Faults::OUT_OF_ORDER);
            }
            self.order.set(order);
        }
        if !event.borrow_trace().is_null() {
            let traces = self.traces.get_or_insert_default();
            traces.resize(self.end as usize, Value::Null);
            traces.push(event.trace());
        }
        push_with(&mut self.rows, || Header::value(out.serial, Label::default()));
        if plan.within.is_some() {
            push_with(&mut self.rows, || Value::Int(out.now));
        }
        for field in &plan.fields[1 + usize::from(plan.within.is_some())..] {
            field.append(event, &mut out.eval, &mut self.rows);
        }
        (self.end, self.latest) = (self.end + 1, out.now);
        if self.resting > 0 {
            (self.start, self.resting, self.lost) = (self.end, self.resting - 1, self.lost.saturating_add(1));
            search.dropped += 1;
        }
        self.search(plan, key, i64::MIN, search, out);
    }

    /// Settles what it can. An attempt whose deadline is `final_until` or earlier gets no more rows.
    #[inline(always)]
    pub fn search(
        &mut self,
        plan: &RowPatternPlan,
        key: &[Value],
        final_until: i64,
        search: &mut Search,
        out: &mut Outbox,
    ) {
        let (start, held, space) = (self.start, (self.end - self.start) as usize, &mut search.space);
        let of_a_row = WORK_OF_A_ROW.0 + WORK_OF_A_ROW.1 * (plan.automaton.states.len() * (1 + plan.rows_ahead)) as u64;
        space.work = self.work;
        space.most_work =
            (space.max_instances as u64).saturating_mul(WORK_OF_AN_INSTANCE).saturating_add(held as u64 * of_a_row);
        search.writer.room = space.max_instances.saturating_add(2 * held + 1);
        let outcome = if held > search.max_rows {
            Err(Limit::Rows)
        } else {
            self.settle_attempts(plan, key, final_until, search, out)
        };
        if let Err(limit) = outcome {
            self.cut_off(limit, key, search, out);
        }
        search.space.forget_dead_ends();
        self.work = if self.start == start { search.space.work } else { 0 };
        self.attempt.shorten_history(|place, label| {
            let header = &mut self.rows[(self.start + place) as usize * plan.fields.len() + RowPatternPlan::HEADER];
            header.set(Header::value(Header::of(header).serial(), label));
        });
        self.let_go(plan);
    }

    #[inline(always)]
    fn settle_attempts(
        &mut self,
        plan: &RowPatternPlan,
        key: &[Value],
        final_until: i64,
        search: &mut Search,
        out: &mut Outbox,
    ) -> Result<(), Limit> {
        let is_among_others = final_until > i64::MIN;
        let (mut was_final, mut forerunner) = (false, None::<Box<Forerunner>>);
        while self.is_open() {
            let is_final = is_among_others && self.deadline(plan) <= final_until;
            if was_final && !is_final {
                search.space.forget_dead_ends();
            }
            was_final = is_final;
            let scene = Scene {
                plan,
                key,
                rows: &self.rows,
                traces: self.traces.as_ref().map_or(&[], |traces| traces),
                start: self.start as usize,
                available: self.end - self.start,
                is_final,
                match_number: Value::Int(self.matches + 1),
                lacks_a_row: Cell::new(false),
            };
            let first_state = if self.has_moved { Automaton::ELSEWHERE } else { Automaton::AT_THE_START };
            if !self.attempt.has_begun() {
                self.attempt.begin(plan, first_state);
                if let Some(forerunner) = &mut forerunner {
                    forerunner.hand_over(&mut self.attempt, &scene, &mut search.space, &mut out.eval)?;
                }
            }
            if is_final && final_until != NEVER {
                forerunner = Forerunner::of(&self.attempt, first_state, &scene).map(Box::new).or(forerunner);
            }
            let is_settled = self.attempt.settle(&scene, &mut search.space, &mut out.eval)?;
            if self.attempt.lacks_its_history() {
                self.attempt.clear();
                self.attempt.begin(plan, first_state);
                continue;
            } else if !is_settled {
                break;
            }
            let (mut passed, frames) = (1, out.batch.frames.len());
            if is_among_others {
                out.order_by(|| (0, Position::default(), Position::default(), self.beginning(plan)));
            }
            if let Some(found) = self.attempt.best {
                if !search.writer.prepare(&scene, &self.attempt.history, found) {
                    break;
                }
                // Right after rows that were cut off, it could be the rest of a longer one.
                if self.lost == 0 {
                    search.writer.write_match(&scene, out)?
                } else {
                    search.dropped += u64::from(found.length)
                }
                passed = rows_to_skip(&scene, found.length, search, out);
                (self.matches, self.matched) = (self.matches + 1, self.matched.max(found.length));
                if plan.conditions_count_matches {
                    search.space.forget_dead_ends();
                }
            } else if plan.measures.rows == RowsPerMatch::AllWithUnmatched && self.matched == 0 && self.lost == 0 {
                search.writer.write_unmatched_row(&scene, out);
            }
            if is_among_others && out.batch.frames.len() > frames {
                search.beginnings.push(self.beginning(plan));
            }
            drop(scene);
            (self.start, self.matched) = (self.start + passed, self.matched.saturating_sub(passed));
            (self.has_moved, self.lost) = (true, 0);
            self.attempt.clear();
        }
        Ok(())
    }

    /// A key that explodes again and again rests for ever longer, so that it takes little of the others' time.
    #[cold]
    fn cut_off(&mut self, limit: Limit, key: &[Value], search: &mut Search, out: &mut Outbox) {
        let (held, instances) = (self.end - self.start, search.space.max_instances);
        let reason = match limit {
            Limit::Instances => format!(
                "it had more than {instances} partial matches (`max_instances`); conditions that exclude one another give fewer"
            ),
            Limit::Work => {
                format!("its search took more than {WORK_OF_AN_INSTANCE} times `max_instances` tests; WITHIN bounds it")
            }
            Limit::Rows => format!(
                "an open match had more than {} rows (`max_window_events`); WITHIN bounds them",
                search.max_rows
            ),
            Limit::Output => format!(
                "it would have given over {instances} rows more than it held (`max_instances`); WITHIN bounds them"
            ),
        };
        let rest = if self.lost > 0 { format!(", as its next {} will be", self.lost) } else { String::new() };
        let message =
            format!("the partition{} was cut off, and its {held} rows were dropped{rest}: {reason}", describe_key(key));
        out.report_limit(&search.statement, message);
        search.dropped += u64::from(held);
        search.space.shrink();
        (self.resting, self.lost) = (self.lost, self.lost.saturating_add(held));
        (self.start, self.matched, self.has_moved, self.attempt) = (self.end, 0, true, Attempt::default());
    }

    /// The first row that can still be read.
    #[inline(always)]
    fn first_needed(&self, plan: &RowPatternPlan) -> u32 {
        self.start.saturating_sub(plan.rows_behind as u32)
    }

    /// It waits until half of the rows can go, so that each is moved about once.
    #[inline(always)]
    fn let_go(&mut self, plan: &RowPatternPlan) {
        let gone = self.first_needed(plan);
        if gone > 0 && 2 * gone >= self.end {
            let (first, count) = (gone as usize * plan.fields.len(), self.rows.len());
            (first..count).for_each(|at| self.rows.swap(at - first, at));
            (0..first).for_each(|_| self.rows.pop().into_iter().for_each(Value::discard));
            if let Some(traces) = &mut self.traces {
                traces.drain(..traces.len().min(gone as usize));
                traces.shrink_to(4 * traces.len() + 4);
            }
            (self.start, self.end) = (self.start - gone, self.end - gone);
            if self.rows.capacity() > 512.max(4 * self.rows.len()) {
                self.rows.shrink_to(2 * self.rows.len());
            }
        }
    }

    fn needed_rows(&self, plan: &RowPatternPlan) -> &[Value] {
        &self.rows[self.first_needed(plan) as usize * plan.fields.len()..]
    }

    fn needed_traces(&self, plan: &RowPatternPlan) -> &[Value] {
        self.traces().get(self.first_needed(plan) as usize..).unwrap_or_default()
    }

    /// Its rows and partial matches, and whether a match has been found that has to wait.
    pub fn counts(&self, plan: &RowPatternPlan) -> (usize, bool) {
        ((self.end - self.first_needed(plan)) as usize + self.attempt.ways(), self.attempt.best.is_some())
    }

    pub fn heap_bytes(&self, plan: &RowPatternPlan) -> usize {
        let (rows, traces) = (self.needed_rows(plan), self.needed_traces(plan));
        // A trace has the same text as its row.
        let behind = heap_bytes(rows).max(heap_bytes(traces));
        list_of::<Value>(rows.len())
            + list_of::<Value>(traces.len())
            + behind
            + self.order.heap_bytes()
            + self.attempt.heap_bytes()
    }

    #[inline(always)]
    pub fn prefetch(&self, width: usize) {
        const IN_A_LINE: usize = 64 / size_of::<Value>();
        let (first, end) = (self.rows.as_ptr(), self.rows.len() + width);
        prefetch(first);
        // The next row and the one before it, or all of a few.
        (0..(2 * width + IN_A_LINE).min(end))
            .step_by(IN_A_LINE)
            .for_each(|back| prefetch(first.wrapping_add(end - 1 - back)));
        self.attempt.prefetch();
    }

    pub fn save(&self, plan: &RowPatternPlan, out: &mut Encoder) {
        out.all(self.needed_rows(plan).iter()).put(&(self.start - self.first_needed(plan))).put(&self.attempt);
        out.put(&(self.work, self.matches, self.matched)).put(&(self.has_moved, self.lost, self.resting));
        out.put(&self.order).put(&self.latest).all(self.needed_traces(plan).iter());
    }

    pub fn load(plan: &RowPatternPlan, input: &mut Decoder) -> Decoded<Self> {
        let (rows, start, attempt): (Vec<Value>, u32, Attempt) = input.get()?;
        let ((work, matches, matched), (has_moved, lost, resting), (order, latest, traces)) = input.get()?;
        let traces = Some(traces).filter(|own: &Vec<Value>| !own.is_empty()).map(Box::new);
        let end = (rows.len() / plan.fields.len()) as u32;
        if start > end || rows.len() % plan.fields.len() != 0 {
            return Err(Malformed);
        }
        Ok(Self {
            rows,
            start,
            end,
            attempt,
            work,
            matches,
            matched,
            has_moved,
            lost,
            resting,
            order,
            latest,
            traces,
            alarm: Alarm::default(),
        })
    }
}

/// `AFTER MATCH SKIP`, for the match that the writer has.
#[inline]
fn rows_to_skip(scene: &Scene, length: u32, search: &Search, out: &mut Outbox) -> u32 {
    let (target, clause) = match &scene.plan.skip {
        _ if length == 0 => return 1,
        Skip::PastLastRow => return length,
        Skip::ToNextRow => return 1,
        Skip::To(anchor, clause) => (search.writer.place_of(*anchor), clause),
    };
    let fault = match target {
        Some(0) => "is its first row, from which the search would never move on",
        Some(place) => return place,
        None => "is not in it",
    };
    let message = format!(
        "after a match{}, the search went on past its last row: the target of {clause} {fault}",
        describe_key(scene.key)
    );
    out.report_limit(&search.statement, message);
    length
}
