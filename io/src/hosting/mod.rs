//! What the command and the Python package both do, so that the same rules behave alike in them. No part of it is a
//! promise to other programs.
#![allow(missing_docs)]

mod memory;
mod rules;
mod update;

pub use memory::default_budget;
pub use rules::{declares_time, shown};
pub use update::{Update, update};

#[cfg(feature = "arrow")]
pub use crate::{columns::hush_decoders, gather::zone_name};
