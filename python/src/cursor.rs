//! A statement's stored rows, from where a named subscription left off.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use lisep::{Error, OwnedRow};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::raised;
use crate::objects::Objects;
use crate::threads::{Home, locked};

#[pyclass(frozen, module = "lisep._native")]
pub struct Cursor {
    pub cursor: Mutex<lisep::Cursor>,
    /// It stays here until it is taken, so that a wait which is given up loses nothing.
    pub next: Mutex<Option<OwnedRow>>,
    pub objects: Objects,
    pub has_why: bool,
    pub home: Arc<Home>,
}

#[pymethods]
impl Cursor {
    /// Waits so long for a row. Returns false once there will be no more.
    fn wait(&self, py: Python, seconds: f64) -> PyResult<bool> {
        self.home.check_may_call()?;
        py.detach(|| {
            let mut cursor = locked(&self.cursor);
            if locked(&self.next).is_some() {
                return Ok(true);
            }
            match cursor.recv_timeout(Duration::try_from_secs_f64(seconds).unwrap_or_default()) {
                Ok(row) => *locked(&self.next) = row,
                Err(Error::Closed | Error::UnknownStatement(_)) => return Ok(false),
                Err(failure) => return Err(raised(failure)),
            }
            Ok(true)
        })
    }

    fn take<'py>(&self, py: Python<'py>) -> PyResult<Option<(u64, Bound<'py, PyDict>)>> {
        let row = locked(&self.next).take();
        row.map(|row| Ok((row.sequence(), self.objects.row(py, row.as_row(), self.has_why, &mut Default::default())?)))
            .transpose()
    }

    fn acknowledge(&self, py: Python, sequence: u64) -> PyResult<()> {
        self.home.check_may_call()?;
        py.detach(|| locked(&self.cursor).acknowledge(sequence)).map_err(raised)
    }
}
