//! A staged runtime, after Welsh, Culler and Brewer's SEDA.
//!
//! A [`Stage`] is a bounded queue, a handler and a pool of threads. The handler holds the logic; how many threads
//! run it is a setting that can change while it runs. With no threads, it runs on the thread that sends to it.
//!
//! ```
//! use seda::{Builder, Order};
//!
//! let (results, squares) = std::sync::mpsc::channel();
//! let collect = Builder::new("collect").serial(move |square: u64| results.send(square).unwrap())?;
//! let square = Builder::new("square").threads(4).map(Order::Kept, |n: u64| n * n, collect.sender())?;
//! for n in 1..=4 {
//!     square.sender().send(n)?;
//! }
//! square.shutdown(); // Upstream first: each stage drains into the next.
//! collect.shutdown();
//! assert_eq!(squares.try_iter().collect::<Vec<_>>(), [1, 4, 9, 16]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Every accepted item is handled once, a refused item comes back in the error, and a handler's panic costs only
//! the items it held. Stages that block on each other in a circle can deadlock; close such a loop with
//! [`Sender::post`].

mod builder;
mod controller;
mod error;
mod metrics;
mod pool;
mod queue;
mod sender;
mod stage;
mod turn;

pub use builder::{Builder, Order};
pub use controller::{BatchController, Scaling, ThreadController};
pub use error::SendError;
pub use metrics::{Metrics, blocked};
pub use sender::Sender;
pub use stage::Stage;
pub use turn::Turn;
