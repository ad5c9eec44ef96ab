//! The Arrow type that a column's values call for.

use arrow_schema::{DataType, Field};
use lisep::{Record, Value};

/// Arrow's readers refuse much deeper types.
const DEEPEST: usize = 24;
/// Records whose names keep changing would make a struct of ever more members, nearly all of them NULL.
const MOST_MEMBERS: usize = 500;
/// A float holds every whole number up to this one.
const LARGEST_EXACT: u64 = 1 << 53;

#[derive(Default, Clone)]
pub enum Kind {
    #[default]
    Null,
    Bool,
    Int,
    /// Some would not survive as floats.
    WideInt,
    Float,
    IntAndFloat,
    Text,
    Timestamp,
    List(Box<Kind>),
    Record(Vec<(String, Kind)>),
    /// No type has them all, so they are written as text.
    Mixed,
}

/// The types that text and times have where no input gives them one.
#[derive(Clone)]
pub struct Natural {
    pub text: DataType,
    pub time: DataType,
}

impl Kind {
    pub fn absorb_all(&mut self, values: &[Value]) {
        for value in values {
            match (&*self, value) {
                (_, Value::Null)
                | (Self::Float, Value::Float(_))
                | (Self::Text, Value::Text(_))
                | (Self::Timestamp, Value::Timestamp(_)) => {}
                (Self::Int, Value::Int(int)) if int.unsigned_abs() <= LARGEST_EXACT => {}
                _ => self.absorb(value, 0),
            }
        }
    }

    fn absorb(&mut self, value: &Value, depth: usize) {
        use Kind::*;
        let is_wide = matches!(value, Value::Int(int) if int.unsigned_abs() > LARGEST_EXACT);
        *self = match (std::mem::take(self), value) {
            (known, Value::Null) => known,
            _ if depth > DEEPEST => Mixed,
            (Null | Bool, Value::Bool(_)) => Bool,
            (Null | Int, Value::Int(_)) if !is_wide => Int,
            (Null | Int | WideInt, Value::Int(_)) => WideInt,
            (Null | Float, Value::Float(_)) => Float,
            (Int | Float | IntAndFloat, Value::Int(_) | Value::Float(_)) if !is_wide => IntAndFloat,
            (Null | Text, Value::Text(_)) => Text,
            (Null | Timestamp, Value::Timestamp(_)) => Timestamp,
            (Null, Value::List(list)) => Self::list(Box::default(), list, depth),
            (List(inner), Value::List(list)) => Self::list(inner, list, depth),
            (Null, Value::Record(record)) => Self::record(Vec::new(), record, depth),
            (Record(members), Value::Record(record)) => Self::record(members, record, depth),
            _ => Mixed,
        }
    }

    fn list(mut inner: Box<Self>, elements: &[Value], depth: usize) -> Self {
        elements.iter().for_each(|element| inner.absorb(element, depth + 1));
        Self::List(inner)
    }

    fn record(mut members: Vec<(String, Self)>, record: &Record, depth: usize) -> Self {
        for (at, (name, value)) in record.iter().enumerate() {
            let is_in_place = members.get(at).is_some_and(|(own, _)| own == name);
            let place = if is_in_place { Some(at) } else { members.iter().position(|(own, _)| own == name) };
            if place.is_none() && members.len() == MOST_MEMBERS {
                return Self::Mixed;
            }
            members.extend(place.is_none().then(|| (name.to_owned(), Self::Null)));
            let place = place.unwrap_or(members.len() - 1);
            members[place].1.absorb(value, depth + 1);
        }
        Self::Record(members)
    }

    /// Whether its array gives the very same values back.
    pub fn is_plain(&self) -> bool {
        !matches!(self, Self::IntAndFloat | Self::List(_) | Self::Record(_) | Self::Mixed)
    }

    /// Whether anything in it becomes text that was not.
    pub fn is_mixed(&self) -> bool {
        match self {
            Self::List(inner) => inner.is_mixed(),
            Self::Record(members) => members.is_empty() || members.iter().any(|(_, kind)| kind.is_mixed()),
            other => matches!(other, Self::Mixed),
        }
    }

    pub fn data_type(&self, natural: &Natural) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Bool => DataType::Boolean,
            Self::Int | Self::WideInt => DataType::Int64,
            Self::Float | Self::IntAndFloat => DataType::Float64,
            Self::Timestamp => natural.time.clone(),
            Self::List(inner) => DataType::new_list(inner.data_type(natural), true),
            // Parquet has no struct without members.
            Self::Record(members) if !members.is_empty() => DataType::Struct(
                members.iter().map(|(name, kind)| Field::new(name, kind.data_type(natural), true)).collect(),
            ),
            Self::Text | Self::Record(_) | Self::Mixed => natural.text.clone(),
        }
    }
}
