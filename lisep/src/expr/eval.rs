//! Evaluating an expression against a row.

use std::borrow::Cow;
use std::cmp::Ordering;

use smallvec::SmallVec;

use super::built::Room;
use super::functions::any;
use super::{Accumulator, Aggregate, Aspect, Column, Eval, Expr, Faults, Operator, arithmetic};
use crate::value::{Value, push_clone, push_with};

pub trait Row {
    fn get(&self, column: Column) -> &Value;

    /// Flat rows have none: the planner has turned their aspects into columns.
    fn aspect(&self, _: Column, _: Aspect) -> Value {
        Value::Null
    }

    /// Whether it may have a trace.
    fn is_traced(&self) -> bool {
        true
    }
}

impl Row for [Value] {
    #[inline]
    fn get(&self, column: Column) -> &Value {
        &self[column.slot as usize]
    }
}

/// Whether two dates start with the year and are spelt alike, as far as the shorter goes.
fn sorts_by_time(date: &[u8], other: &[u8]) -> bool {
    let is_alike = |(a, b): (&u8, &u8)| a == b || (a.is_ascii_digit() && b.is_ascii_digit());
    date.iter().take(4).all(u8::is_ascii_digit) && date.iter().zip(other).all(is_alike)
}

impl Expr {
    /// Whether the condition is true, rather than false or unknown.
    #[inline]
    pub fn holds<R: Row + ?Sized>(&self, row: &R, eval: &mut Eval) -> bool {
        self.truth(row, eval) == Some(true)
    }

    #[inline(always)]
    pub fn value<R: Row + ?Sized>(&self, row: &R, eval: &mut Eval) -> Value {
        match self {
            Self::Column(column) => row.get(*column).clone(),
            _ => self.compute(row, eval),
        }
    }

    #[inline(always)]
    pub fn append<R: Row + ?Sized>(&self, row: &R, eval: &mut Eval, out: &mut Vec<Value>) {
        match self {
            Self::Column(column) => push_clone(out, row.get(*column)),
            Self::Aggregate(number) => push_clone(out, &eval.aggregates[*number]),
            Self::Over(number) => push_clone(out, &eval.windows[*number]),
            _ => self.append_computed(row, eval, out),
        }
    }

    #[inline(never)]
    pub fn append_computed<R: Row + ?Sized>(&self, row: &R, eval: &mut Eval, out: &mut Vec<Value>) {
        match self.float(row) {
            Some(float) => push_with(out, || Value::Float(float)),
            None if matches!(self, Self::Aspect(_, Aspect::Causes)) && !row.is_traced() => {
                push_with(out, || Value::Null)
            }
            None => out.push(self.compute(row, eval)),
        }
    }

    /// The value, kept in `computed` unless it is a column's or a constant. One `computed` can serve a whole loop.
    #[inline(always)]
    pub fn lend<'a, R: Row + ?Sized>(&'a self, row: &'a R, eval: &mut Eval, computed: &'a mut Value) -> &'a Value {
        if let Self::Column(column) = self {
            return row.get(*column);
        } else if let Self::Constant(value) = self {
            return value;
        }
        computed.set(self.compute(row, eval));
        computed
    }

    #[inline(always)]
    pub fn borrowed<'a, R: Row + ?Sized>(&'a self, row: &'a R, eval: &mut Eval) -> Cow<'a, Value> {
        match self {
            Self::Column(column) => Cow::Borrowed(row.get(*column)),
            Self::Constant(value) => Cow::Borrowed(value),
            _ => Cow::Owned(self.compute(row, eval)),
        }
    }

    /// This expression's value as an operand of a comparison with `other`.
    #[inline]
    fn beside<'a>(&self, own: &'a Value, other: &Value, eval: &mut Eval) -> Cow<'a, Value> {
        match (self, other) {
            (Self::DateText(_, time), Value::Timestamp(_)) => Cow::Owned(Value::Timestamp(*time)),
            (Self::DateText(Value::Text(date), _), Value::Text(text)) if !sorts_by_time(date.bytes(), text.bytes()) => {
                eval.fail(Faults::DATE_AS_TEXT);
                Cow::Borrowed(own)
            }
            _ => Cow::Borrowed(own),
        }
    }

    #[inline(always)]
    fn order<R: Row + ?Sized>(&self, other: &Expr, row: &R, eval: &mut Eval) -> Option<Ordering> {
        let (left, right) = match (self, other) {
            (Self::Column(left), Self::Constant(right)) => (row.get(*left), right),
            (Self::Column(left), Self::Column(right)) => (row.get(*left), row.get(*right)),
            _ => return self.computed_order(other, row, eval),
        };
        eval.compare(left, right)
    }

    /// Its value, if that is a float that it takes only arithmetic on numbers to find. So no `Value` is built on the way.
    #[inline(always)]
    fn float<R: Row + ?Sized>(&self, row: &R) -> Option<f64> {
        match self {
            Self::Column(column) => {
                if let Value::Float(float) = row.get(*column) {
                    Some(*float)
                } else {
                    None
                }
            }
            Self::Constant(Value::Float(float)) => Some(*float),
            Self::Arithmetic(left, operator, right) => left.float_with(*operator, right, row),
            _ => None,
        }
    }

    fn float_with<R: Row + ?Sized>(&self, operator: Operator, other: &Expr, row: &R) -> Option<f64> {
        let whole = |expr: &Expr| match expr {
            Self::Column(column) => row.get(*column).as_f64(),
            Self::Constant(value) => value.as_f64(),
            _ => None,
        };
        let (left, right) = match (self.float(row), other.float(row)) {
            (None, None) => return None,
            (left, right) => (left.or_else(|| whole(self))?, right.or_else(|| whole(other))?),
        };
        arithmetic::quietly_on_floats(left, operator, right)
    }

    #[inline(never)]
    fn computed_order<R: Row + ?Sized>(&self, other: &Expr, row: &R, eval: &mut Eval) -> Option<Ordering> {
        if let Some(left) = self.float(row)
            && let Some(right) = other.float(row)
        {
            return left.partial_cmp(&right);
        }
        let (left, right) = (self.borrowed(row, eval), other.borrowed(row, eval));
        let (left, right) = (self.beside(&left, &right, eval), other.beside(&right, &left, eval));
        eval.compare(&left, &right)
    }

    #[inline(always)]
    fn truth<R: Row + ?Sized>(&self, row: &R, eval: &mut Eval) -> Option<bool> {
        let Self::Compare(left, operator, right) = self else { return self.compound_truth(row, eval) };
        left.order(right, row, eval).map(|order| match operator {
            Operator::Equal => order.is_eq(),
            Operator::NotEqual => order.is_ne(),
            Operator::Less => order.is_lt(),
            Operator::LessOrEqual => order.is_le(),
            Operator::Greater => order.is_gt(),
            _ => order.is_ge(),
        })
    }

    #[inline(never)]
    fn compound_truth<R: Row + ?Sized>(&self, row: &R, eval: &mut Eval) -> Option<bool> {
        match self {
            Self::Not(inner) => inner.truth(row, eval).map(|truth| !truth),
            Self::And(parts) | Self::Or(parts) => {
                let decisive = matches!(self, Self::Or(_));
                let mut outcome = Some(!decisive);
                for part in parts {
                    match part.truth(row, eval) {
                        Some(truth) if truth == decisive => return Some(decisive),
                        Some(_) => {}
                        None => outcome = None,
                    }
                }
                outcome
            }
            Self::IsNull(inner) => Some(inner.borrowed(row, eval).is_null()),
            Self::In(value, choices) => {
                let value = value.borrowed(row, eval);
                any(choices.iter().map(|choice| {
                    if let (Self::Constant(Value::Text(choice)), Value::Text(text)) = (choice, &*value) {
                        return Some(choice == text);
                    }
                    let candidate = choice.borrowed(row, eval);
                    let candidate = choice.beside(&candidate, &value, eval);
                    eval.compare(&value, &candidate).map(Ordering::is_eq)
                }))
            }
            _ => {
                let (pattern, operand) =
                    self.matching().map_or((None, self), |(operand, pattern)| (Some(pattern), operand));
                match (&*operand.borrowed(row, eval), pattern) {
                    (Value::Bool(truth), None) => Some(*truth),
                    (Value::Text(text), Some(pattern)) => Some(pattern.is_match(text)),
                    (Value::Null, _) => None,
                    _ => eval.fail(Faults::MISMATCH).as_bool(),
                }
            }
        }
    }

    fn compute<R: Row + ?Sized>(&self, row: &R, eval: &mut Eval) -> Value {
        match self {
            Self::Constant(value) | Self::DateText(value, _) => value.clone(),
            Self::Column(column) => row.get(*column).clone(),
            Self::Aspect(column, aspect) => row.aspect(*column, *aspect),
            Self::Member(inner, path) => inner.borrowed(row, eval).at(path),
            Self::Not(_) | Self::And(_) | Self::Or(_) | Self::IsNull(_) | Self::Compare(..) | Self::In(..) => {
                self.truth(row, eval).into()
            }
            Self::Arithmetic(left, operator, right) => {
                let (a, b) = (left.borrowed(row, eval), right.borrowed(row, eval));
                let result = match operator {
                    Operator::Subtract => {
                        arithmetic::apply(&left.beside(&a, &b, eval), *operator, &right.beside(&b, &a, eval))
                    }
                    _ => arithmetic::apply(&a, *operator, &b),
                };
                result.unwrap_or_else(|fault| eval.fail(fault))
            }
            Self::Case(arms, otherwise) => {
                let arm = arms.iter().find(|(condition, _)| condition.holds(row, eval));
                arm.map_or(&**otherwise, |(_, result)| result).value(row, eval)
            }
            Self::Coalesce(choices) => {
                choices.iter().map(|choice| choice.value(row, eval)).find(|value| !value.is_null()).into()
            }
            Self::List(elements) => elements.iter().map(|element| element.value(row, eval)).collect(),
            Self::OneOf(choices) => one_of(choices, row, eval),
            Self::Call(function, arguments) => {
                let arguments: SmallVec<[Value; 4]> =
                    arguments.iter().map(|argument| argument.value(row, eval)).collect();
                if arguments.iter().any(Value::is_null) && !function.sees_nulls() {
                    return Value::Null;
                }
                function.call(&arguments).unwrap_or_else(|fault| eval.fail(fault))
            }
            Self::Aggregate(number) => eval.aggregates[*number].clone(),
            Self::WindowStart => Value::instant(eval.bounds.0),
            Self::WindowEnd => Value::instant(eval.bounds.1),
            Self::OverRun { aggregate, lists } => over_run(aggregate, lists, row, eval),
            Self::Element(number) => eval.elements[*number].clone(),
            Self::Over(number) => eval.windows[*number].clone(),
            Self::Now => Value::instant(eval.now),
            Self::Fired(event_type) => eval.fired.contains(event_type).into(),
            Self::Lambda { filters, level, list, body } => {
                for_each_element(&list.value(row, eval), (*filters, usize::from(*level), body), row, eval)
            }
            Self::Parameter(level) => eval.parameters[usize::from(*level)].clone(),
            Self::Lookup(lookup, arguments) => {
                let arguments: SmallVec<[Value; 2]> =
                    arguments.iter().map(|argument| argument.value(row, eval)).collect();
                lookup.answer(&arguments, eval)
            }
        }
    }
}

fn one_of<R: Row + ?Sized>(choices: &[Expr], row: &R, eval: &mut Eval) -> Value {
    let present: SmallVec<[Value; 2]> =
        choices.iter().map(|choice| choice.value(row, eval)).filter(|v| !v.is_null()).collect();
    if present.iter().any(|value| !value.is_same(&present[0])) {
        eval.fail(Faults::AMBIGUITY);
    }
    present.into_iter().next().into()
}

fn over_run<R: Row + ?Sized>(aggregate: &Aggregate, lists: &[Expr], row: &R, eval: &mut Eval) -> Value {
    let lists: Vec<Value> = lists.iter().map(|list| list.value(row, eval)).collect();
    let length = lists.iter().filter_map(Value::as_list).map(<[Value]>::len).max().unwrap_or(0);
    let mut accumulator = Accumulator::default();
    for position in 0..length {
        eval.elements.clear();
        // What is not a list is the same for the whole run.
        let element =
            |list: &Value| list.as_list().map_or(Some(list), |all| all.get(position)).cloned().unwrap_or_default();
        eval.elements.extend(lists.iter().map(element));
        accumulator.push(aggregate.function, &aggregate.argument.value(&[][..], eval), None, &mut eval.faults);
    }
    accumulator.result(aggregate.function, false, &mut eval.faults)
}

#[inline(never)]
fn for_each_element<R: Row + ?Sized>(
    list: &Value,
    (filters, level, body): (bool, usize, &Expr),
    row: &R,
    eval: &mut Eval,
) -> Value {
    /// Lambdas inside lambdas multiply.
    const MOST_CALLS: usize = 10_000_000;
    let Some(elements) = list.as_list() else {
        return if list.is_null() { Value::Null } else { eval.fail(Faults::MISMATCH) };
    };
    let outer = eval.parameters.len();
    eval.calls = if outer == 0 { 0 } else { eval.calls } + elements.len();
    eval.parameters.resize(outer.max(level + 1), Value::Null);
    let (mut results, mut room) = (Vec::new(), Some(Room::default()));
    for element in elements {
        room = room.filter(|_| eval.calls <= MOST_CALLS);
        let Some(left) = room else { break };
        eval.parameters[level] = element.clone();
        let result = if filters { body.holds(row, eval).then(|| element.clone()) } else { Some(body.value(row, eval)) };
        room = result.as_ref().map_or(room, |result| left.after(result));
        results.extend(result);
    }
    eval.parameters.truncate(outer);
    if room.is_some() && eval.calls <= MOST_CALLS {
        results.into_iter().collect()
    } else {
        eval.fail(Faults::TOO_LARGE)
    }
}
