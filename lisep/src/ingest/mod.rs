//! An event's way in: from the caller's type to a flat row in a chunk that waits for the From stage.

mod entrance;
mod input;
mod intake;
mod layout;
mod lineage;
mod mapping;
mod scalar;
mod watch;
mod writer;

pub use entrance::{Admission, Counts, Entrance, Gate, Patience, Submission};
pub use input::Input;
pub use intake::Intakes;
pub use layout::{Declared, Layout, TypeId, TypeNames};
pub use watch::{Outcome, Path, Sought};
