//! RTE-CEP's detector (its section 6).
//!
//! Rules that have a sub-pattern in common are compiled into one [`Pool`], whose graph has each distinct node once.
//! An event enters at the leaves that name its type, within the partition of its key, and the instances that it
//! completes rise towards the rules' roots.
//!
//! ```text
//! pool.rs      the rules, their partitions and deadlines       scope.rs   context instances
//! matches.rs   from the nodes' instances to the rules' rows    graph.rs   the shared nodes and their stores
//! detect.rs    one event's way up through one partition        group.rs   a SEQ or an AND, compiled
//! search.rs    the combinations that an arrival completes      store.rs   held instances, indexed
//! policy.rs    use, consumption and capacity                   way.rs     the way up from a leaf, compiled
//! ```

mod detect;
mod found;
mod graph;
mod group;
mod instance;
mod matches;
mod policy;
mod pool;
mod recycler;
mod report;
mod scope;
mod search;
mod sharing;
mod state;
mod store;
mod troubles;
mod way;

pub use pool::Pool;
pub use sharing::pools_of;
