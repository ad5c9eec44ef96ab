//! RTE-CEP's detector (its section 6).
//!
//! Rules that have a sub-pattern in common are compiled into one [`Pool`], whose graph has each distinct node once.
//! An event enters at the leaves that name its type, within the partition of its key, and the instances that it
//! completes rise towards the rules' roots.
//!
//! ```text
//! pool.rs      the rules, their partitions and deadlines       graph.rs    the shared nodes and their buffers
//! matches.rs   from the nodes' instances to the rules' rows    group.rs    a SEQ or an AND, compiled
//! detect.rs    one event's way up through one partition        way.rs      the short way up from a leaf
//! search.rs    the combinations that an arrival completes      buffer.rs   what a part holds, indexed
//! policy.rs    use, consumption and capacity                   arena.rs    where the instances live
//! ```

mod arena;
mod binding;
mod buffer;
mod detect;
mod entry;
mod found;
mod graph;
mod group;
mod matches;
mod numbering;
mod partition;
mod policy;
mod pool;
mod queue;
mod report;
mod ringing;
mod scope;
mod search;
mod sharing;
mod shelves;
mod state;
mod timer;
mod troubles;
mod version_1;
mod way;

pub use pool::Pool;
pub use sharing::pools_of;
