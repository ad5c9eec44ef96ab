//! Equality and order as statements see them. Numbers go by exact value, so `1` and `1.0` are one key.

use std::cmp::Ordering;

use super::{Record, Text, Value};

const TWO_TO_THE_63: f64 = 9_223_372_036_854_775_808.0;

#[inline]
pub fn exact_int(float: f64) -> Option<i64> {
    let int = float as i64;
    (int as f64 == float && float < TWO_TO_THE_63).then_some(int)
}

#[inline]
fn int_with_float(int: i64, float: f64) -> Ordering {
    match (int as f64).partial_cmp(&float) {
        // Rounding the integer may have made them equal.
        Some(Ordering::Equal) | None => i128::from(int).cmp(&(float as i128)),
        Some(order) => order,
    }
}

impl Value {
    /// `None` if either is `NULL` or the types do not compare.
    #[inline(always)]
    pub(crate) fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(b),
            (Self::Int(a), Self::Int(b)) => Some(a.cmp(b)),
            (Self::Int(a), Self::Float(b)) => Some(int_with_float(*a, *b)),
            (Self::Float(a), Self::Int(b)) => Some(int_with_float(*b, *a).reverse()),
            (Self::Text(a), Self::Text(b)) if a == b => Some(Ordering::Equal),
            _ => self.compare_other_than_numbers(other),
        }
    }

    fn compare_other_than_numbers(&self, other: &Self) -> Option<Ordering> {
        let first_difference =
            |mut orders: &mut dyn Iterator<Item = Ordering>| Iterator::find(&mut orders, |order| order.is_ne());
        Some(match (self, other) {
            (Self::Text(a), Self::Text(b)) => a.bytes().cmp(b.bytes()),
            (Self::Timestamp(a), Self::Timestamp(b)) => a.cmp(b),
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::List(a), Self::List(b)) => {
                let mut orders = a.iter().zip(b.iter()).map(|(a, b)| a.sort_order(b));
                first_difference(&mut orders).unwrap_or(a.len().cmp(&b.len()))
            }
            (Self::Record(a), Self::Record(b)) => {
                let (a, b) = (sorted_fields(a), sorted_fields(b));
                let mut orders =
                    a.iter().zip(&b).map(|(a, b)| a.0.bytes().cmp(b.0.bytes()).then_with(|| a.1.sort_order(b.1)));
                first_difference(&mut orders).unwrap_or(a.len().cmp(&b.len()))
            }
            _ => return None,
        })
    }

    /// A total order: types that do not compare are kept apart, and `NULL` is last.
    #[inline]
    pub(crate) fn sort_order(&self, other: &Self) -> Ordering {
        self.compare(other).unwrap_or_else(|| self.rank().cmp(&other.rank()))
    }

    /// Equal for values that compare.
    #[inline]
    pub(crate) fn rank(&self) -> u8 {
        match self {
            Self::Bool(_) => 0,
            Self::Int(_) | Self::Float(_) => 1,
            Self::Timestamp(_) => 2,
            Self::Text(_) => 3,
            Self::List(_) => 4,
            Self::Record(_) => 5,
            Self::Null => 6,
        }
    }

    /// Equality of keys, where `NULL` is one value.
    #[inline(always)]
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a == b,
            _ => self.is_same_rarer_key(other),
        }
    }

    #[inline(never)]
    fn is_same_rarer_key(&self, other: &Self) -> bool {
        self.sort_order(other).is_eq()
    }
}

/// The order of a record's fields means nothing, and neither does a field that is `NULL`.
pub fn sorted_fields(record: &Record) -> Vec<(&Text, &Value)> {
    let mut fields: Vec<_> = record.shape().names.iter().zip(record.values()).filter(|(_, v)| !v.is_null()).collect();
    fields.sort_by_key(|(name, _)| name.bytes());
    fields
}

#[inline(always)]
pub fn same_values(a: &[Value], b: &[Value]) -> bool {
    if let ([a], [b]) = (a, b) { a.is_same(b) } else { same_longer_keys(a, b) }
}

#[inline(never)]
fn same_longer_keys(a: &[Value], b: &[Value]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_same(b))
}

/// As `ORDER BY` does, with `NULL` last both ways. There are as many keys as directions.
#[inline]
pub fn compare_in_order(a: &[Value], b: &[Value], descending: &[bool]) -> Ordering {
    for ((a, b), is_descending) in a.iter().zip(b).zip(descending) {
        let order = a.sort_order(b);
        if order.is_ne() {
            return if *is_descending && !a.is_null() && !b.is_null() { order.reverse() } else { order };
        }
    }
    Ordering::Equal
}
