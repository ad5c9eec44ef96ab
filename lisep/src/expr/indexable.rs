//! The conditions of a filter that an index can answer.

use super::{Expr, Operator};
use crate::value::Value;

/// A necessary condition on one slot that an index can answer.
pub struct Indexable<'a> {
    pub slot: u32,
    pub test: Test,
    pub constants: Vec<&'a Value>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Test {
    Equal,
    AtLeast,
    AtMost,
}

impl<'a> Indexable<'a> {
    /// The most selective such condition of a filter.
    pub fn of(filter: &'a Expr) -> Option<Self> {
        filter.conjuncts().into_iter().filter_map(Self::of_conjunct).min_by_key(|found| found.test)
    }

    pub fn of_conjunct(conjunct: &'a Expr) -> Option<Self> {
        let constant = |expr: &'a Expr| if let Expr::Constant(value) = expr { Some(value) } else { None };
        let (column, test, constants) = match conjunct {
            Expr::In(value, choices) => {
                (&**value, Test::Equal, choices.iter().map(constant).collect::<Option<Vec<_>>>()?)
            }
            Expr::Compare(left, operator, right) => {
                let is_flipped = constant(left).is_some();
                let test = match (operator, is_flipped) {
                    (Operator::Equal, _) => Test::Equal,
                    (Operator::NotEqual, _) => return None,
                    (Operator::Greater | Operator::GreaterOrEqual, false)
                    | (Operator::Less | Operator::LessOrEqual, true) => Test::AtLeast,
                    _ => Test::AtMost,
                };
                let (column, other) = if is_flipped { (right, left) } else { (left, right) };
                (&**column, test, vec![constant(other)?])
            }
            _ => return None,
        };
        let Expr::Column(column) = column else { return None };
        let is_uniform = constants.iter().all(|constant| !constant.is_null() && constant.rank() == constants[0].rank());
        is_uniform.then_some(Self { slot: column.slot, test, constants })
    }
}
