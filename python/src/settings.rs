//! Keywords become the engine's settings and the readers' options.

use lisep::Config;
use lisep_io::{Options, hosting};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::{Map, Value};

use crate::errors::InvalidError;

/// From a JSON object that has the keys of a settings file.
pub fn config_of(json: &str) -> PyResult<Config> {
    let invalid = |error: serde_json::Error| InvalidError::new_err(error.to_string());
    let settings: Map<String, Value> = serde_json::from_str(json).map_err(invalid)?;
    for (key, value) in &settings {
        let Err(error) = serde_json::from_value::<Config>(Map::from_iter([(key.clone(), value.clone())]).into()) else {
            continue;
        };
        return Err(match error.to_string().strip_prefix(&format!("unknown field `{key}`, expected one of ")) {
            Some(known) => PyTypeError::new_err(format!("there is no setting `{key}` here; the engine's are {known}")),
            None => InvalidError::new_err(format!("{key}: {error}")),
        });
    }
    let config = serde_json::from_value::<Config>(settings.into()).map_err(invalid)?.accept_any_action(true);
    Ok(config.memory_budget().or_else(hosting::default_budget).into_iter().fold(config, Config::max_memory))
}

pub fn options_of(keywords: &Bound<PyDict>) -> PyResult<Options> {
    let mut options = Options::default();
    for (key, value) in keywords {
        let key: String = key.extract()?;
        let invalid = |reason: &dyn std::fmt::Display| InvalidError::new_err(format!("{key}: {reason}"));
        let size = || value.extract().or_else(|_| epl::parse_size(&value.to_string()).map_err(|error| invalid(&error)));
        let mut set = || {
            match (&*key, &*value.to_string()) {
                ("type_field", _) => options.type_field = value.extract()?,
                ("time_field", _) => options.time_field = value.extract()?,
                ("delimiter", "tab") => options.delimiter = Some(b'\t'),
                ("delimiter", text) if text.len() == 1 && !"\"\r\n".contains(text) => {
                    options.delimiter = text.bytes().next()
                }
                ("delimiter", _) => return Err(invalid(&"expected one character")),
                ("decimal", "point" | ".") => options.decimal_comma = Some(false),
                ("decimal", "comma" | ",") => options.decimal_comma = Some(true),
                ("decimal", _) => return Err(invalid(&"expected \"point\" or \"comma\"")),
                ("skip_lines", _) => options.skip_lines = value.extract()?,
                ("encoding", _) => options.encoding = value.extract()?,
                ("element", _) => options.element = value.extract()?,
                ("input_format", _) if value.is_instance_of::<PyDict>() => {
                    for (name, format) in value.extract::<std::collections::BTreeMap<String, String>>()? {
                        options.formats_by_type.push((name, format.parse().map_err(|error| invalid(&error))?));
                    }
                }
                ("input_format", name) => options.input_format = Some(name.parse().map_err(|error| invalid(&error))?),
                ("pattern", _) => options.pattern = value.extract()?,
                ("continues", _) => options.continues = value.extract()?,
                ("max_record", _) => options.max_record = size()?,
                ("sort", _) => options.sort = value.extract()?,
                ("sort_memory", _) => options.sort_memory = size()?,
                _ => return Err(PyTypeError::new_err(format!("there is no setting `{key}` for reading"))),
            }
            Ok(())
        };
        set().map_err(|error: PyErr| match error.is_instance_of::<InvalidError>(value.py()) {
            true => error,
            false => PyTypeError::new_err(format!("{key}: {}", error.value(value.py()))),
        })?;
    }
    Ok(options)
}
