//! Functions of values.

mod nested;
mod numbers;
mod table;
mod text;
mod time;

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub use table::{Aggregation, BUILT_IN, Body, BuiltIn, Form, Windowing};

use super::built::{Outcome, join, within_limit};
use super::{Compile, Faults, TextPattern, causality};
use crate::keyed::Keyed;
use crate::model::{HostFunction, known_by_name};
use crate::time::Calendar;
use crate::value::{NULL, Record, Shape, Text, Type, Value};

#[derive(Debug, Clone, PartialEq)]
pub enum Function {
    BuiltIn(&'static BuiltIn, Calendar),
    Negate,
    InList,
    /// These four hold their pattern compiled, if it is a literal.
    Like(Option<Box<TextPattern>>),
    Regexp(Option<Box<TextPattern>>),
    RegexpExtract(Option<Box<TextPattern>>),
    RegexpReplace(Option<Box<TextPattern>>),
    Cast(Type, Calendar),
    TryCast(Type, Calendar),
    Index,
    List,
    Record(Arc<Shape>),
    /// A list of the two arguments of an aggregate, which skips the row if either is `NULL`.
    Pair,
    /// Of a list of lists, each one's last element, in the order of their others. It has each key's direction.
    SortedLasts(Arc<[bool]>),
    /// `NTILE`, from a row's number, the count of rows and that of tiles.
    Tile,
    Causes,
    CausesIndirectly,
    Rollup(Arc<Hierarchy>, usize),
    Host(Arc<HostFunction>),
}

/// An abstraction hierarchy. Each value leads to what stands at its own level and above it.
pub struct Hierarchy {
    pub name: String,
    pub levels: Vec<Text>,
    pub above: Keyed<Vec<Value>>,
}

known_by_name!(Hierarchy);

fn text(value: &Value) -> Result<&str, Faults> {
    value.as_str().ok_or(Faults::MISMATCH)
}

fn whole(value: &Value) -> Result<i64, Faults> {
    value.as_i64().ok_or(Faults::MISMATCH)
}

fn list(value: &Value) -> Result<&[Value], Faults> {
    value.as_list().ok_or(Faults::MISMATCH)
}

fn trace(value: &Value) -> Result<&Record, Faults> {
    value.as_record().ok_or(Faults::MISMATCH)
}

fn pattern<'a>(known: Option<&'a TextPattern>, source: &Value, with: Compile) -> Result<Cow<'a, TextPattern>, Faults> {
    let Some(known) = known else { return with(text(source)?).map(Cow::Owned).map_err(|_| Faults::BAD_PATTERN) };
    Ok(Cow::Borrowed(known))
}

impl Function {
    /// The others give `NULL` for a `NULL` argument, and are not called.
    pub fn sees_nulls(&self) -> bool {
        matches!(self, Self::List | Self::Record(_) | Self::BuiltIn(BuiltIn { body: Body::Lenient(_), .. }, _))
    }

    /// The planner has checked the number of arguments.
    pub fn call(&self, args: &[Value]) -> Outcome {
        let first = args.first().unwrap_or(&NULL);
        let is_match = |compiled, compile| Ok(pattern(compiled, &args[1], compile)?.is_match(text(first)?).into());
        Ok(match self {
            Self::BuiltIn(function, calendar) => match function.body {
                Body::Strict(body) | Body::Lenient(body) => body(args, calendar)?,
                _ => unreachable!("the planner puts other expressions in the place of such a call"),
            },
            Self::Negate => numbers::with_sign(first, i64::checked_neg, |float| -float)?,
            Self::InList => any(list(&args[1])?.iter().map(|each| Some(first.compare(each)?.is_eq()))).into(),
            Self::Like(compiled) => return is_match(compiled.as_deref(), TextPattern::like as Compile),
            Self::Regexp(compiled) => return is_match(compiled.as_deref(), TextPattern::regex),
            Self::RegexpExtract(compiled) => text::extract(compiled.as_deref(), args)?,
            Self::RegexpReplace(compiled) => text::replace_matches(compiled.as_deref(), args)?,
            Self::Cast(to, calendar) => cast(args, *to, calendar)?,
            Self::TryCast(to, calendar) => cast(args, *to, calendar).unwrap_or_default(),
            Self::Index => nested::index(first, &args[1])?,
            Self::List => within_limit(args.iter().cloned().collect())?,
            Self::Record(shape) => within_limit(Record::new(Arc::clone(shape), args).into())?,
            Self::Pair => args.iter().cloned().collect(),
            Self::SortedLasts(descending) => nested::sorted_lasts(list(first)?, descending)?,
            Self::Tile => numbers::tile(whole(first)?, whole(&args[1])?, whole(&args[2])?)?,
            Self::Causes => causality::causes(trace(first)?, trace(&args[1])?).into(),
            Self::CausesIndirectly => causality::causes_indirectly(trace(first)?, trace(&args[1])?).into(),
            Self::Rollup(hierarchy, level) => {
                hierarchy.above.find(&args[..1]).map(|id| hierarchy.above[id][*level].clone()).into()
            }
            Self::Host(function) => match catch_unwind(AssertUnwindSafe(|| (function.body)(args))) {
                Ok(Value::Float(float)) => float.into(),
                outcome => outcome.map_err(|_| Faults::HOST_PANIC)?,
            },
        })
    }
}

fn cast(args: &[Value], to: Type, calendar: &Calendar) -> Outcome {
    if to == Type::Timestamp { time::read_time(args, calendar) } else { args[0].cast(to).ok_or(Faults::CAST) }
}

/// SQL's `OR`: true if any is, else unknown if any is.
#[inline]
pub fn any(truths: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut outcome = Some(false);
    for truth in truths {
        match truth {
            Some(true) => return truth,
            Some(false) => {}
            None => outcome = None,
        }
    }
    outcome
}
