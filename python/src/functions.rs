//! Functions written in Python, which the engine's threads call.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use lisep::Value;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::objects::Objects;
use crate::threads::{CALLS_BEGUN, CALLS_ENDED, IS_IN_A_FUNCTION};
use crate::values::value_of;

static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// What an engine's functions have in common.
pub struct Caller {
    pub objects: Objects,
    /// It gets the function's name and the exception.
    pub on_error: Py<PyAny>,
    /// Nobody wants the results any more, so calls give `NULL` at once.
    pub is_abandoned: AtomicBool,
}

impl Caller {
    pub fn wrap(self: &Arc<Self>, name: String, function: Py<PyAny>) -> impl Fn(&[Value]) -> Value + use<> {
        let caller = Arc::clone(self);
        move |arguments| {
            if caller.is_abandoned.load(SeqCst) {
                return Value::Null;
            }
            CALLS_BEGUN.fetch_add(1, SeqCst);
            let call = |py: Python| caller.call(&name, function.bind(py), arguments);
            let value = (!IS_EXITING.load(SeqCst)).then(|| Python::try_attach(call)).flatten();
            CALLS_ENDED.fetch_add(1, SeqCst);
            // Any value that stood in for the true one could reach a data directory.
            value.unwrap_or_else(|| {
                loop {
                    std::thread::park()
                }
            })
        }
    }

    fn call(&self, name: &str, function: &Bound<PyAny>, arguments: &[Value]) -> Value {
        let (py, was_in_one) = (function.py(), IS_IN_A_FUNCTION.replace(true));
        let call = || {
            let arguments = arguments.iter().map(|own| self.objects.value(py, own)).collect::<PyResult<Vec<_>>>()?;
            value_of(&function.call1(PyTuple::new(py, arguments)?)?, &self.objects.zone)
        };
        let value = call().unwrap_or_else(|error| {
            let told = self.on_error.call1(py, (name, error.into_value(py)));
            told.err().into_iter().for_each(|error| error.write_unraisable(py, Some(function)));
            Value::Null
        });
        IS_IN_A_FUNCTION.set(was_in_one);
        value
    }
}

/// The last step before the interpreter ends, which it must not do under a thread that is not its own.
#[pyfunction]
pub fn stop_calling_python(py: Python) {
    IS_EXITING.store(true, SeqCst);
    let limit = Instant::now() + Duration::from_secs(2);
    py.detach(|| {
        while CALLS_ENDED.load(SeqCst) < CALLS_BEGUN.load(SeqCst) && Instant::now() < limit {
            std::thread::sleep(Duration::from_millis(1));
        }
    });
}
