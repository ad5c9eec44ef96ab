//! `MATCH_RECOGNIZE`: the pattern as an automaton, and what its conditions and measures read.
//!
//! A *place* counts rows from a match's first. Variables go by their numbers.

use std::ops::Range;

use epl::ast::RowsPerMatch;

use super::TypeId;
use crate::expr::{Aggregate, Expr};
use crate::value::{Text, Value};

pub struct RowPatternPlan {
    pub event_type: TypeId,
    /// These four read the event.
    pub filter: Option<Expr>,
    pub key: Vec<Expr>,
    /// `ORDER BY`, where rows could break it.
    pub order: Option<Expr>,
    /// What is held of each row: slots for a header and with `WITHIN` its time, and then what is read.
    pub fields: Vec<Expr>,
    pub within: Option<i64>,
    pub expires: i64,
    pub expires_last: bool,
    pub automaton: Automaton,
    pub variables: Vec<Variable>,
    pub memory: Memory,
    pub measures: Measures,
    pub skip: Skip,
    /// How far `PREV` looks anywhere, and `NEXT` in a condition.
    pub rows_behind: usize,
    pub rows_ahead: usize,
    /// A condition reads `MATCH_NUMBER()`.
    pub conditions_count_matches: bool,
    /// A partition in which nothing waits is still not the same as a new one.
    pub keeps_idle_keys: bool,
}

/// The members of the columns that conditions and measures have.
impl RowPatternPlan {
    /// A field of the row at hand, or of the one that is the column's `part` before it.
    pub const NEAR: u16 = 0;
    /// These two go by the slot.
    pub const READ: u16 = 1;
    pub const TOTAL: u16 = 2;
    pub const KEY: u16 = 3;
    /// The variable of the row at hand.
    pub const CLASSIFIER: u16 = 4;
    pub const MATCH_NUMBER: u16 = 5;
}

/// The slots of the first fields.
impl RowPatternPlan {
    pub const HEADER: usize = 0;
    pub const TIME: usize = 1;
}

/// A state is a place in the pattern, with its repeats written out, that a row has just matched.
pub struct Automaton {
    pub states: Vec<State>,
}

impl Automaton {
    /// The states before a match's first row, at the start of a partition and elsewhere.
    pub const AT_THE_START: u16 = 0;
    pub const ELSEWHERE: u16 = 1;

    /// The others.
    pub fn after_rows(&self) -> &[State] {
        &self.states[usize::from(Self::ELSEWHERE) + 1..]
    }
}

#[derive(Clone, Default)]
pub struct State {
    pub label: Label,
    /// Where the next row may go, the preferred first. From each, some rows would complete a match.
    pub next: Box<[u16]>,
    /// A match can end here. All of `next` are preferred to that.
    pub accepts: bool,
    /// It can if no row follows.
    pub accepts_at_the_end: bool,
    /// Every loop has a state with this.
    pub closes_a_loop: bool,
    /// What the conditions from here on recall.
    pub keeps: Recalled,
}

/// What a row of a match was taken as.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Label {
    pub variable: u16,
    pub is_excluded: bool,
}

pub struct Variable {
    pub name: Value,
    /// The parts of its condition that are the same for all partial matches, and the others.
    pub plain: Vec<Expr>,
    pub recalling: Vec<Expr>,
    pub recalls: Recalled,
}

/// A bit for each tracker and total of the [`Memory`]. If there are many, the later ones share the highest.
pub type Recalled = u64;

/// What a partial match remembers for conditions. Two that are in one state and keep the same have the same future.
#[derive(Default)]
pub struct Memory {
    pub reads: Vec<Read>,
    pub trackers: Vec<Tracker>,
    /// How many the trackers have together.
    pub cells: usize,
    pub totals: Vec<(Total, Recalled)>,
    /// The bit for all of its labels, if a condition reads one that no tracker has.
    pub labels: Recalled,
}

/// By variable, whether its rows count.
pub type Scope = Vec<bool>;

/// The first or the last row of a scope, or the one so many rows of it further in.
#[derive(Clone, PartialEq)]
pub struct Anchor {
    pub scope: Scope,
    pub is_first: bool,
    pub offset: usize,
    pub is_final: bool,
}

/// Follows an anchor through a partial match. For a last row its cells are the scope's latest places, the newest first.
/// For a first row they are a count and the place. Either way the last cell has the answer.
pub struct Tracker {
    pub anchor: Anchor,
    /// Its cells have the rows' variables, and not their places.
    pub has_variables: bool,
    pub cells: Range<usize>,
    pub bit: Recalled,
}

/// Something of the row that is `shift` rows after an anchor.
#[derive(Clone, Copy, PartialEq)]
pub struct Read {
    /// In a condition it is a cell, and `None` for the row at hand.
    pub anchor: Option<usize>,
    pub shift: isize,
    pub what: What,
}

#[derive(Clone, Copy, PartialEq)]
pub enum What {
    Field(usize),
    Classifier,
    /// The anchor's cell has the variable itself.
    TrackedClassifier,
}

/// An aggregate over the rows of a scope.
#[derive(Clone, PartialEq)]
pub struct Total {
    pub scope: Scope,
    pub aggregate: Aggregate,
    pub is_final: bool,
}

#[derive(Default)]
pub struct Measures {
    pub rows: RowsPerMatch,
    /// All of the output's. With `names`, the last is the whole event.
    pub columns: Vec<Expr>,
    /// Those that are `NULL` in an unmatched row.
    pub measured: Range<usize>,
    /// Where the input's fields are not known, the names of the columns that come before them.
    pub names: Option<Vec<Text>>,
    pub anchors: Vec<Anchor>,
    pub reads: Vec<Read>,
    pub totals: Vec<Total>,
}

pub enum Skip {
    PastLastRow,
    ToNextRow,
    /// One of the measures' anchors, and the clause as it is written.
    To(usize, String),
}
