//! The Python functions that conversions call.

/// A name of the module `lisep._values`, looked up once.
macro_rules! helper {
    ($py:expr, $name:literal) => {{
        static FOUND: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        FOUND.import($py, "lisep._values", $name)
    }};
}
pub(crate) use helper;
