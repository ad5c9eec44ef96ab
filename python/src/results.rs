//! The rows of a run: gathered by statement, and given as Arrow's batches or as dicts.

use std::io;
use std::sync::{Arc, Mutex};

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatchIterator, RecordBatchReader};
use lisep::Error;
use lisep_io::{Gathered, Gatherer, Input, hosting};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyDict};

use crate::engine::Engine;
use crate::errors::InvalidError;
use crate::mailbox::Notices;
use crate::objects::{Keys, Objects};
use crate::reading::Reading;
use crate::threads::locked;

const ROWS_AT_ONCE: usize = 1024;

fn refused(failure: impl ToString) -> PyErr {
    InvalidError::new_err(failure.to_string())
}

struct Gatherers {
    by_statement: Vec<Gatherer>,
    /// The number of each row's statement, if there are several.
    order: Vec<u32>,
    /// For the rows of all, if they are ever wanted as one table.
    whole: Option<io::Result<Gatherer>>,
}

#[pyclass(frozen, module = "lisep._native")]
pub struct Gathering {
    gatherers: Arc<Mutex<Gatherers>>,
    /// Each statement's name, and the type that it makes.
    #[pyo3(get)]
    names: Vec<(String, Option<String>)>,
    inputs: Vec<Input>,
    objects: Objects,
}

#[pymethods]
impl Gathering {
    #[new]
    fn new(py: Python, engine: &Engine, reading: &Reading, show: Vec<String>, has_why: bool) -> PyResult<Self> {
        let inputs = reading.inputs.clone();
        engine.own.call(py, move |own| {
            let (engine, all) = (&own.engine, own.engine.statements());
            let (shown, _) =
                hosting::shown(&all, &show).map_err(|reason| Error::Invalid(reason.replacen("--", "", 1)))?;
            let each =
                Gatherer::for_each(engine, &shown, &inputs).map_err(|failure| Error::Invalid(failure.to_string()))?;
            let by_statement = each.into_iter().map(|own| if has_why { own.with_causes() } else { own }).collect();
            let has_several = shown.len() > 1;
            let whole = has_several.then(|| Gatherer::new(engine, &shown, &inputs));
            let gatherers = Arc::new(Mutex::new(Gatherers { by_statement, order: Vec::new(), whole }));
            for (number, statement) in shown.iter().enumerate() {
                let gatherers = Arc::clone(&gatherers);
                let gather = lisep::listener(move |rows| {
                    let Gatherers { by_statement, order, .. } = &mut *locked(&gatherers);
                    rows.iter().for_each(|row| by_statement[number].push(&row));
                    if has_several {
                        order.extend(rows.iter().map(|_| number as u32));
                    }
                });
                engine.add_statement_listener(statement.id(), gather)?;
            }
            let names = shown.iter().map(|own| (own.id().to_string(), own.produces().map(str::to_owned))).collect();
            Ok(Self { gatherers, names, inputs, objects: own.objects().clone() })
        })
    }

    /// Once the engine is closed: each statement's rows, and their order as 32-bit numbers of statements.
    fn finish<'py>(&self, py: Python<'py>) -> PyResult<(Vec<Table>, Bound<'py, PyBytes>)> {
        let (tables, order) = py.detach(|| {
            let Gatherers { by_statement, order, .. } = &mut *locked(&self.gatherers);
            let table = |mut own: Gatherer| Ok(Table { rows: own.finish()?, objects: self.objects.clone() });
            let order = Vec::from_iter(std::mem::take(order).into_iter().flat_map(u32::to_ne_bytes));
            (by_statement.drain(..).map(table).collect::<io::Result<_>>(), order)
        });
        Ok((tables.map_err(refused)?, PyBytes::new(py, &order)))
    }

    fn notices(&self, py: Python, engine: &Engine) -> Notices {
        py.detach(|| Notices::of(&engine.own.mailbox, &self.objects, &self.inputs))
    }

    /// What [`finish`](Self::finish) gave, as one table.
    fn whole(&self, py: Python, tables: Vec<Py<Table>>, order: &[u8]) -> PyResult<Table> {
        let merge = || {
            let gatherers = &mut *locked(&self.gatherers);
            let whole = gatherers.whole.as_mut().ok_or_else(|| io::Error::other("there is one statement"))?;
            let whole = whole.as_mut().map_err(|failure| io::Error::other(failure.to_string()))?;
            let mut unread = Vec::from_iter(tables.iter().map(|_| (0, Vec::new().into_iter())));
            for number in order.as_chunks().0.iter().map(|bytes| u32::from_ne_bytes(*bytes) as usize) {
                let (start, rows) = &mut unread[number];
                if rows.len() == 0 {
                    *rows = tables[number].get().rows.rows(*start..*start + ROWS_AT_ONCE)?.into_iter();
                    *start += ROWS_AT_ONCE;
                }
                rows.next().inspect(|row| whole.push_fields(row));
            }
            whole.finish()
        };
        Ok(Table { rows: py.detach(merge).map_err(refused)?, objects: self.objects.clone() })
    }
}

#[pyclass(frozen, module = "lisep._native")]
pub struct Table {
    rows: Gathered,
    objects: Objects,
}

#[pymethods]
impl Table {
    fn __len__(&self) -> usize {
        self.rows.row_count()
    }

    fn columns(&self) -> Vec<String> {
        self.rows.batches().schema().fields().iter().map(|field| field.name().clone()).collect()
    }

    fn warnings(&self) -> Vec<String> {
        self.rows.warnings().to_vec()
    }

    fn dicts<'py>(&self, py: Python<'py>, start: usize, stop: usize) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let (mut keys, mut dicts) = (Keys::default(), Vec::new());
        for row in self.rows.rows(start..stop).map_err(refused)? {
            let dict = PyDict::new(py);
            for (place, (field, value)) in row.into_iter().enumerate() {
                dict.set_item(keys.at(py, place, field.name()), self.objects.typed(py, &value, field.data_type())?)?;
            }
            dicts.push(dict);
        }
        Ok(dicts)
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        // They are made now, since whoever takes them may hold the GIL.
        let reader = self.rows.batches();
        let (schema, batches) =
            (reader.schema(), py.detach(|| reader.collect::<Result<Vec<_>, _>>()).map_err(refused)?);
        let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches.into_iter().map(Ok), schema)));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }
}
