//! `lisep._native`, on which the Python package stands. `lisep/_native.pyi` describes it.
//!
//! The engine's threads never call Python, except for its functions: rows go into a mailbox, which a Python thread empties.

mod cursor;
mod datetimes;
mod engine;
mod errors;
mod functions;
mod helpers;
mod mailbox;
mod objects;
mod reading;
mod results;
mod running;
mod settings;
mod stats;
mod threads;
mod values;

#[pyo3::pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use crate::cursor::Cursor;
    #[pymodule_export]
    use crate::engine::Engine;
    #[pymodule_export]
    use crate::functions::stop_calling_python;
    #[pymodule_export]
    use crate::mailbox::Notices;
    #[pymodule_export]
    use crate::reading::{Chunk, Reading, read_text};
    #[pymodule_export]
    use crate::results::{Gathering, Table};
    #[pymodule_export]
    use crate::running::stored_clock;
    #[pymodule_export]
    use crate::threads::{lose_patience, note_fork};

    #[pymodule_init]
    fn start(_: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        lisep_io::hosting::hush_decoders();
        Ok(())
    }

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
