//! The engine's values become Python's objects.

use std::sync::Arc;

use arrow_schema::DataType;
use jiff::tz::TimeZone;
use lisep::{Cause, Record, Row, Text, Value};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};
use pyo3::{IntoPyObjectExt, intern};

use crate::datetimes::datetime_of;
use crate::helpers::helper;

/// The last row's names, which the next is likely to have too.
#[derive(Default)]
pub struct Keys<'py>(Vec<(Text, Bound<'py, PyString>)>);

impl<'py> Keys<'py> {
    /// The places are asked for in turn, from 0.
    pub fn at(&mut self, py: Python<'py>, place: usize, name: &str) -> &Bound<'py, PyString> {
        if self.0.get(place).is_none_or(|(own, _)| **own != *name) {
            self.0.truncate(place);
            self.0.push((name.into(), PyString::new(py, name)));
        }
        &self.0[place].1
    }
}

/// An engine's zone, in which its times are shown.
#[derive(Clone)]
pub struct Objects {
    pub zone: TimeZone,
    name: Arc<str>,
}

impl Objects {
    pub fn new(zone: &TimeZone) -> Self {
        Self { name: lisep_io::hosting::zone_name(zone), zone: zone.clone() }
    }

    pub fn value<'py>(&self, py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
        self.typed(py, value, &DataType::Null)
    }

    /// As Python has a value of that Arrow type.
    pub fn typed<'py>(&self, py: Python<'py>, value: &Value, data_type: &DataType) -> PyResult<Bound<'py, PyAny>> {
        use DataType::*;
        match (value, data_type) {
            (Value::Null, _) => Ok(py.None().into_bound(py)),
            (_, Decimal128(_, scale)) => helper!(py, "decimal")?.call1((value.to_string(), scale)),
            (_, Duration(_)) => helper!(py, "duration")?.call1((self.value(py, value)?,)),
            (Value::Text(text), Time64(_)) => helper!(py, "time_of_day")?.call1((&**text,)),
            (Value::Text(digits), UInt64) => digits.parse::<u64>()?.into_bound_py_any(py),
            (Value::Text(text), _) => (&**text).into_bound_py_any(py),
            (Value::Bool(truth), _) => truth.into_bound_py_any(py),
            (Value::Int(int), _) => int.into_bound_py_any(py),
            (Value::Timestamp(time), Timestamp(_, zone)) => datetime_of(py, *time, zone.as_deref()),
            (Value::Timestamp(time), Date32) => {
                datetime_of(py, *time, Some(&self.name))?.call_method0(intern!(py, "date"))
            }
            (Value::Timestamp(time), _) => datetime_of(py, *time, Some(&self.name)),
            (Value::List(list), _) => {
                let inner = if let List(own) | LargeList(own) = data_type { own.data_type() } else { &Null };
                let elements = list.iter().map(|element| self.typed(py, element, inner));
                PyList::new(py, elements.collect::<PyResult<Vec<_>>>()?).map(Bound::into_any)
            }
            (Value::Record(record), _) => {
                let dict = PyDict::new(py);
                for (name, value) in record.iter() {
                    dict.set_item(name, self.typed(py, value, member(data_type, name).unwrap_or(&Null))?)?;
                }
                Ok(dict.into_any())
            }
            _ => value.as_f64().into_bound_py_any(py),
        }
    }

    pub fn records<'py>(&self, py: Python<'py>, records: Vec<Record>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        records.into_iter().map(|record| self.value(py, &record.into())).collect()
    }

    /// With `_type`, `_time` if it has one, and `_why` if causes are tracked.
    pub fn row<'py>(
        &self,
        py: Python<'py>,
        row: Row,
        has_why: bool,
        keys: &mut Keys<'py>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let dict = PyDict::new(py);
        dict.set_item(intern!(py, "_type"), keys.at(py, 0, row.event_type()))?;
        if let Some(time) = row.time() {
            dict.set_item(intern!(py, "_time"), datetime_of(py, time, Some(&self.name))?)?;
        }
        for ((name, value), place) in row.iter().zip(1..) {
            dict.set_item(keys.at(py, place, name), self.value(py, value)?)?;
        }
        if has_why {
            let describe = |cause: Cause| {
                let fields = [("type", Value::from(cause.event_type())), ("event", cause.fields().clone().into())];
                Value::from(Record::from_iter(fields))
            };
            dict.set_item("_why", self.value(py, &row.input_causes().into_iter().map(describe).collect())?)?;
        }
        Ok(dict)
    }
}

fn member<'a>(data_type: &'a DataType, name: &str) -> Option<&'a DataType> {
    match data_type {
        DataType::Struct(members) => Some(members.find(name)?.1.data_type()),
        DataType::Map(entries, _) => match entries.data_type() {
            DataType::Struct(pair) => Some(pair.get(1)?.data_type()),
            _ => None,
        },
        _ => None,
    }
}
