//! LiSEP: a complex event processing engine to embed in a program.
//!
//! Create statements, send events, and get each statement's rows in a listener or through a channel.
//!
//! ```
//! use lisep::{Config, Engine};
//!
//! #[derive(serde::Serialize)]
//! struct Order {
//!     id: u32,
//!     amount: f64,
//! }
//!
//! let engine = Engine::init(Config::default())?;
//! let id = engine.create_statement("SELECT o.id FROM Order o FILTER o.amount > 30000", [], Some("big-orders"))?;
//! let big_orders = engine.subscribe(&id, 100, lisep::WhenFull::Block)?;
//!
//! engine.send_event("Order", &Order { id: 1, amount: 120.0 })?;
//! engine.send_event("Order", &Order { id: 2, amount: 45_000.0 })?;
//! engine.clean_up()?;
//!
//! let ids: Vec<_> = big_orders.map(|row| row["id"].as_i64()).collect();
//! assert_eq!(ids, [Some(2)]);
//! # Ok::<(), lisep::Error>(())
//! ```
//!
//! Results are a function of the order of the input: thread counts, queue sizes and chunk sizes never change them.
//!
//! | Start at | For |
//! |---|---|
//! | [`Config`], [`Engine`] | Starting and stopping |
//! | [`Handle`] | Statements, events and snapshots, from any thread |
//! | [`listener`], [`Subscription`], [`Row`] | Results |
//! | `Storage`, with the feature `store` | A data directory, for guaranteed delivery |

#![warn(missing_debug_implementations)]

mod api;
mod expr;
mod flow;
mod ingest;
mod ops;
mod plan;
mod snapshot;
mod stages;
#[cfg(feature = "store")]
mod store;
mod time;
mod value;

pub use api::config::{Clock, Config};
pub use api::engine::Engine;
pub use api::error::{Diagnostic, Error};
pub use api::handle::Handle;
pub use api::listener::{Listener, listener};
pub use api::notice::{Notice, NoticeKind};
pub use api::rows::{Cause, OwnedRow, Row, RowIter, Rows};
pub use api::sender::EventSender;
pub use api::statement::{Declaration, DeclarationKind, StatementId, StatementInfo, TypeInfo};
pub use api::stats::{OperandStats, StageStats, StatementStats, Stats};
pub use api::subscription::{Subscription, WhenFull};
pub use flow::Stage;
#[cfg(feature = "store")]
pub use store::{Archive, Cursor, Entry, Feed, Storage, StorageStats, SubscriptionStats};
pub use time::{TimeUnit, Timestamp};
pub use value::{List, Record, Text, Value};

/// For the `lisep` command, which is released with this very version. Like all that is hidden, it may change.
#[doc(hidden)]
pub mod internal {
    pub use crate::time::{DateOrder, TimeReader};
}
