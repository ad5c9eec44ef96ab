//! Conditions that only ask whether a window has any event.

use super::{Aggregate, AggregateFunction, Eval, Expr, Operator};
use crate::value::Value;

impl Expr {
    /// If this compares `COUNT(*)` with a number, and comes out one way for 0 and the other for all else: its truth for 0.
    pub fn test_of_emptiness(&self, aggregates: &[Aggregate]) -> Option<bool> {
        let Self::Compare(left, operator, right) = self else { return None };
        let ((Self::Aggregate(number), Self::Constant(bound)) | (Self::Constant(bound), Self::Aggregate(number))) =
            (&**left, &**right)
        else {
            return None;
        };
        let Aggregate { function: AggregateFunction::Count, argument: Self::Constant(counted) } = &aggregates[*number]
        else {
            return None;
        };
        let is_equality = matches!(operator, Operator::Equal | Operator::NotEqual);
        let truth_for = |count: i64| {
            self.holds(&[][..], &mut Eval { aggregates: vec![Value::Int(count); aggregates.len()], ..Eval::default() })
        };
        let is_plain = !counted.is_null() && (!is_equality || bound.as_f64() == Some(0.0));
        (is_plain && truth_for(0) != truth_for(1)).then(|| truth_for(0))
    }
}
