//! Arrow's arrays become values, and values become arrays.

mod decode;
mod encode;
mod kind;
mod numbers;
mod panics;
mod table;

pub use decode::{Decoder, Slots, check_readable};
pub use encode::Encoder;
pub use kind::{Kind, Natural};
pub use panics::hush_decoders;
pub use table::{Batches, Table, schema_of};
