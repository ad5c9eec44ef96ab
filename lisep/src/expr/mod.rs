//! Expressions whose names have been resolved to places in a row.

mod aggregate;
mod arithmetic;
mod built;
mod causality;
mod emptiness;
mod eval;
mod faults;
mod functions;
mod indexable;
mod key;
mod lookup;
mod patience;
mod pattern;
mod search;
mod tables;

use std::sync::Arc;

pub use aggregate::{Accumulator, AggregateFunction};
pub use arithmetic::apply as calculate;
pub use eval::Row;
pub use faults::{Faults, KeyKinds};
pub use functions::{Aggregation, BUILT_IN, Body, BuiltIn, Form, Function, Hierarchy, Windowing};
pub use indexable::{Indexable, Test};
pub use key::{hash_of_columns, key_of, with_key};
pub use lookup::{Answer, Lookup};
pub use patience::{Impatient, is_overdue};
pub use pattern::{Compile, Needles, TextPattern};
pub use tables::TableCopies;

use crate::time::{Calendar, Timestamp};
use crate::value::{Text, Type, Value};

pub(crate) use epl::ast::Operator;

/// A place in a row. A flat row has only slots; a join's has a member per source; a pattern node's has parts, each
/// with a member per operand inside it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Column {
    pub part: u16,
    pub member: u16,
    pub slot: u32,
}

impl Column {
    /// The member that stands for the event that opened the context instance.
    pub const INITIATOR: u16 = u16::MAX;
    /// The member that stands for the partition's key.
    pub const KEY: u16 = u16::MAX - 1;

    pub fn of(member: usize, slot: usize) -> Self {
        Self { part: 0, member: member as u16, slot: slot as u32 }
    }

    pub fn is_operand(self) -> bool {
        self.member < Self::KEY
    }
}

/// Something about a member that is made on demand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aspect {
    /// All its fields, as a record.
    Whole,
    Begin,
    End,
    /// Its record with its causality vector, if causes are being tracked.
    Trace,
    /// A list of its trace alone, if it has one.
    Causes,
    /// The list of the column's values over a repetition.
    Run,
    /// Its number in its window's order of arrival.
    Sequence,
    /// The `PREV` call that the column's slot numbers.
    Previous,
    /// In a row pattern, the variable that it was taken as.
    Classifier,
}

/// The tag is a byte of its own, which is quicker to test than one folded into a `Value`'s.
#[derive(Debug, Clone, PartialEq)]
#[repr(u8)]
pub enum Expr {
    Constant(Value),
    Column(Column),
    Aspect(Column, Aspect),
    /// A text literal that is a date beside a timestamp, and text beside anything else.
    DateText(Value, Timestamp),
    /// A path into a record.
    Member(Box<Expr>, Arc<[Text]>),
    Not(Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    IsNull(Box<Expr>),
    Compare(Box<Expr>, Operator, Box<Expr>),
    Arithmetic(Box<Expr>, Operator, Box<Expr>),
    In(Box<Expr>, Vec<Expr>),
    Case(Vec<(Expr, Expr)>, Box<Expr>),
    Coalesce(Vec<Expr>),
    List(Vec<Expr>),
    /// An unqualified field that any of several undeclared sources may have.
    OneOf(Vec<Expr>),
    Call(Function, Vec<Expr>),
    /// The result of the statement's aggregate of that number.
    Aggregate(usize),
    WindowStart,
    WindowEnd,
    /// An aggregate over a repetition: the argument is evaluated once for each position of the lists.
    OverRun {
        aggregate: Arc<Aggregate>,
        lists: Vec<Expr>,
    },
    /// Within `OverRun`, the current element of the list of that number.
    Element(usize),
    /// The result of the statement's window function of that number.
    Over(usize),
    Now,
    /// Whether the step has derived an event of the type of this number.
    Fired(u32),
    /// The list of what the body gives for each element, or of the elements for which it holds.
    Lambda {
        filters: bool,
        level: u16,
        list: Box<Expr>,
        body: Box<Expr>,
    },
    /// That of the lambda which is inside so many others.
    Parameter(u16),
    /// A subquery, with what it reads of the row.
    Lookup(Arc<Lookup>, Vec<Expr>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Aggregate {
    pub function: AggregateFunction,
    pub argument: Expr,
}

macro_rules! for_each_child {
    ($expr:expr, $visit:expr, $iter:ident) => {
        match $expr {
            Expr::Member(inner, _) | Expr::Not(inner) | Expr::IsNull(inner) => $visit(inner),
            Expr::Compare(left, _, right)
            | Expr::Arithmetic(left, _, right)
            | Expr::Lambda { list: left, body: right, .. } => {
                $visit(left);
                $visit(right);
            }
            Expr::And(all)
            | Expr::Or(all)
            | Expr::Coalesce(all)
            | Expr::List(all)
            | Expr::OneOf(all)
            | Expr::Call(_, all)
            | Expr::Lookup(_, all)
            | Expr::OverRun { lists: all, .. } => {
                all.$iter().for_each($visit);
            }
            Expr::In(value, choices) => {
                $visit(value);
                choices.$iter().for_each($visit);
            }
            Expr::Case(arms, otherwise) => {
                for (condition, result) in arms {
                    $visit(condition);
                    $visit(result);
                }
                $visit(otherwise);
            }
            _ => {}
        }
    };
}

impl Expr {
    pub const NULL: Self = Self::Constant(Value::Null);

    pub fn of(value: impl Into<Value>) -> Self {
        Self::Constant(value.into())
    }

    pub fn slot(slot: usize) -> Self {
        Self::Column(Column::of(0, slot))
    }

    pub fn aspect(member: usize, aspect: Aspect) -> Self {
        Self::Aspect(Column::of(member, 0), aspect)
    }

    /// The conjunction of the conditions, if there are any.
    pub fn all(mut conditions: Vec<Expr>) -> Option<Self> {
        if conditions.len() > 1 { Some(Self::And(conditions)) } else { conditions.pop() }
    }

    pub fn conjuncts(&self) -> Vec<&Expr> {
        match self {
            Self::And(parts) => parts.iter().flat_map(Self::conjuncts).collect(),
            other => vec![other],
        }
    }

    /// The two sides of an equality that an index can answer.
    pub fn equality(&self) -> Option<(&Expr, &Expr)> {
        let is_unfit = |side: &Expr| matches!(side, Self::DateText(..)) || side.changes_with_time();
        match self {
            Self::Compare(left, Operator::Equal, right) if !is_unfit(left) && !is_unfit(right) => Some((left, right)),
            _ => None,
        }
    }

    /// The operand and the pattern, if this is a `LIKE` or a `REGEXP` with a literal.
    #[inline]
    fn matching(&self) -> Option<(&Expr, &TextPattern)> {
        let Self::Call(Function::Like(Some(pattern)) | Function::Regexp(Some(pattern)), arguments) = self else {
            return None;
        };
        Some((&arguments[0], pattern))
    }

    /// The same where the operand is a column, with its slot.
    pub fn text_test(&self) -> Option<(u32, &TextPattern)> {
        if let (Self::Column(column), pattern) = self.matching()? { Some((column.slot, pattern)) } else { None }
    }

    /// The column that this expression is.
    pub fn column(&self) -> Option<Column> {
        match self {
            Self::Column(column) | Self::Aspect(column, _) => Some(*column),
            _ => None,
        }
    }

    pub fn for_each_child<'a>(&'a self, mut visit: impl FnMut(&'a Expr)) {
        for_each_child!(self, &mut visit, iter);
    }

    /// Whether `test` holds for this expression or any inside it.
    pub fn contains(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        let mut found = test(self);
        self.for_each_child(|child| found = found || child.contains(test));
        found
    }

    pub fn calls_the_host(&self) -> bool {
        self.contains(&|inner| matches!(inner, Self::Call(Function::Host(_), _)))
    }

    /// It may give another value for the same row in another step.
    pub fn changes_with_time(&self) -> bool {
        self.contains(&|inner| matches!(inner, Self::Now | Self::Fired(_) | Self::Lookup(..)))
    }

    pub fn has_window_function(&self) -> bool {
        self.contains(&|inner| matches!(inner, Self::Over(_)))
    }

    /// `then` if the condition holds, else `otherwise`.
    pub fn choice(condition: Self, then: Self, otherwise: Self) -> Self {
        Self::Case(vec![(condition, then)], Box::new(otherwise))
    }

    pub fn compare(self, operator: Operator, other: Self) -> Self {
        Self::Compare(Box::new(self), operator, Box::new(other))
    }

    pub fn calculate(self, operator: Operator, other: Self) -> Self {
        Self::Arithmetic(Box::new(self), operator, Box::new(other))
    }

    pub fn tested_for_null(self) -> Self {
        Self::IsNull(Box::new(self))
    }

    /// The columns that this expression reads.
    pub fn columns(&self) -> Vec<Column> {
        let mut columns: Vec<_> = self.column().into_iter().collect();
        self.for_each_child(|child| columns.extend(child.columns()));
        columns
    }

    /// Lets `replace` rewrite each column and aspect.
    pub fn rewrite_leaves(&mut self, replace: &mut impl FnMut(&mut Expr)) {
        if self.column().is_some() {
            return replace(self);
        }
        let mut visit = |child: &mut Expr| child.rewrite_leaves(replace);
        for_each_child!(self, &mut visit, iter_mut);
    }

    /// Puts what `replacement` gives in the place of this expression, or else of those inside it.
    pub fn rewrite(&mut self, replacement: &mut impl FnMut(&Expr) -> Option<Expr>) {
        if let Some(new) = replacement(self) {
            return *self = new;
        }
        let mut visit = |child: &mut Expr| child.rewrite(replacement);
        for_each_child!(self, &mut visit, iter_mut);
    }

    pub fn relocated(mut self, mut relocate: impl FnMut(Column) -> Column) -> Self {
        self.rewrite_leaves(&mut |leaf| {
            if let Self::Column(column) | Self::Aspect(column, _) = leaf {
                *column = relocate(*column);
            }
        });
        self
    }

    pub fn cast(self, to: Type, calendar: &Calendar) -> Self {
        Self::Call(Function::Cast(to, calendar.clone()), vec![self])
    }
}

/// What an evaluation reads beside the row, and the trouble that it met.
#[derive(Default)]
pub struct Eval {
    pub faults: Faults,
    pub bounds: (i64, i64),
    pub aggregates: Vec<Value>,
    /// The results of the window functions.
    pub windows: Vec<Value>,
    /// The step's instant.
    pub now: i64,
    /// Only From has these two. The second is the types of the step's derived events, where a statement asks.
    pub tables: Option<Arc<TableCopies>>,
    pub fired: Vec<u32>,
    elements: Vec<Value>,
    /// Those of the lambdas that are being called, the outermost first, and how many calls that has taken.
    parameters: Vec<Value>,
    calls: usize,
    /// Of searches, since the last look at the time.
    tries: u32,
}

impl Eval {
    #[cold]
    pub fn fail(&mut self, fault: Faults) -> Value {
        self.faults.fail(fault)
    }

    /// `None` for `NULL` and for a mismatch.
    #[inline(always)]
    fn compare(&mut self, left: &Value, right: &Value) -> Option<std::cmp::Ordering> {
        let order = left.compare(right);
        if order.is_none() && !left.is_null() && !right.is_null() {
            self.fail(Faults::MISMATCH);
        }
        order
    }
}
