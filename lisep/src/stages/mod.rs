//! LiSEP's eight stages (its §5.3), the entrance before them, and the pipeline that gives them queues and threads.
//!
//! Each stage is a plain value that owns its state, and turns messages into messages. None knows another.

mod builder;
mod changing;
mod clause;
mod condition;
mod entrance;
mod from;
mod join;
mod listeners;
mod manager;
mod new_fields;
mod order;
mod per_statement;
mod pipeline;
mod select;
#[cfg(test)]
mod tests;

pub use builder::plan;
pub use entrance::{Patience, Submission, record_of};
pub use pipeline::{Ending, Opened, Pipeline};
