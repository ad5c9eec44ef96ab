//! The engine's errors, as the package's exceptions.

use lisep::Error as Failure;
use pyo3::prelude::*;

pyo3::import_exception!(lisep._errors, Error);
pyo3::import_exception!(lisep._errors, ClosedError);
pyo3::import_exception!(lisep._errors, InputError);
pyo3::import_exception!(lisep._errors, InvalidError);
pyo3::import_exception!(lisep._errors, RejectedError);
pyo3::import_exception!(lisep._errors, StatementError);
pyo3::import_exception!(lisep._errors, StorageError);

pub fn raised(failure: Failure) -> PyErr {
    raised_in("rules", failure)
}

/// `origin` names the text, if the mistake is in one.
pub fn raised_in(origin: &str, failure: Failure) -> PyErr {
    let message = failure.to_string();
    match failure {
        Failure::Statement(mistake) => {
            let (line, column) = mistake.position();
            StatementError::new_err((mistake.render(origin), line, column))
        }
        Failure::Rejected(_) => RejectedError::new_err(message),
        Failure::Invalid(_) | Failure::UnknownStatement(_) => InvalidError::new_err(message),
        Failure::Closed => ClosedError::new_err(message),
        Failure::Storage(_) | Failure::Damaged(_) | Failure::Gone(_) => StorageError::new_err(message),
        _ => Error::new_err(message),
    }
}
