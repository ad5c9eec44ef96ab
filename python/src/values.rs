//! Python's objects become the engine's values. `lisep._values.plain` turns the rarer kinds into those that are known here.

use jiff::tz::TimeZone;
use lisep::{Record, Text, Value};
use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDateTime, PyDict, PyFloat, PyInt, PyList, PyString};

use crate::datetimes::instant_of;
use crate::helpers::helper;

const DEEPEST: usize = 100;

pub type Fields = Vec<(Text, Value)>;

/// Appends the event's fields. The inner error is why it is no event, and the outer is for such as Ctrl-C.
pub fn add_fields(event: &Bound<PyAny>, zone: &TimeZone, fields: &mut Fields) -> PyResult<Result<(), String>> {
    let (py, before, mut blamed) = (event.py(), fields.len(), String::new());
    let mut add = |dict: &Bound<PyDict>| {
        for (key, value) in dict {
            let name = name_of(&key)?;
            let value = convert(&value, zone, 1).inspect_err(|_| blamed = format!("field `{name}`: "))?;
            fields.push((name, value));
        }
        Ok::<_, PyErr>(())
    };
    let outcome = match event.cast_exact() {
        Ok(dict) => add(dict),
        Err(_) => helper!(py, "as_dict")?.call1((event,)).and_then(|dict| add(dict.cast()?)),
    };
    match outcome.inspect_err(|_| fields.truncate(before)) {
        Err(error) if error.is_instance_of::<PyException>(py) => Ok(Err(format!("{blamed}{}", error.value(py)))),
        outcome => outcome.map(Ok),
    }
}

pub fn value_of(object: &Bound<PyAny>, zone: &TimeZone) -> PyResult<Value> {
    convert(object, zone, 0)
}

fn name_of(key: &Bound<PyAny>) -> PyResult<Text> {
    Ok(if let Ok(text) = key.cast::<PyString>() { text.to_str()?.into() } else { key.str()?.to_str()?.into() })
}

fn convert(object: &Bound<PyAny>, zone: &TimeZone, depth: usize) -> PyResult<Value> {
    let inner = |own: Bound<PyAny>| convert(&own, zone, depth + 1);
    Ok(if let Ok(text) = object.cast_exact::<PyString>() {
        text.to_str()?.into()
    } else if let Ok(float) = object.cast_exact::<PyFloat>() {
        float.value().into()
    } else if object.is_exact_instance_of::<PyInt>() {
        // Beyond 64 bits it is text, as in any other input.
        object.extract::<i64>().map(Value::Int).or_else(|_| object.str()?.to_str().map(Value::from))?
    } else if object.is_none() {
        Value::Null
    } else if let Ok(truth) = object.cast_exact::<PyBool>() {
        truth.is_true().into()
    } else if object.is_exact_instance_of::<PyDateTime>() {
        instant_of(object, zone)?.into()
    } else if depth > DEEPEST {
        return Err(PyTypeError::new_err(format!("it is nested deeper than the limit of {DEEPEST} levels")));
    } else if let Ok(dict) = object.cast_exact::<PyDict>() {
        dict.iter().map(|(key, value)| Ok((name_of(&key)?, inner(value)?))).collect::<PyResult<Record>>()?.into()
    } else if let Ok(list) = object.cast_exact::<PyList>() {
        list.iter().map(inner).collect::<PyResult<_>>()?
    } else {
        inner(helper!(object.py(), "plain")?.call1((object,))?)?
    })
}
