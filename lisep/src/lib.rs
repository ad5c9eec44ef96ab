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
mod codec;
mod data;
mod error;
mod expr;
#[cfg_attr(not(feature = "store"), allow(dead_code, unused_imports, unreachable_pub))]
mod journal;
mod keyed;
mod model;
mod ops;
mod plan;
mod planner;
mod prefetch;
mod stages;
mod time;
mod value;

pub use api::{Answer, Changes, Engine, EventSender, Exchange, Handle, Subscription, WhenFull};
pub use error::{Diagnostic, Error};
#[cfg(feature = "store")]
pub use journal::{Archive, Cursor, Entry, Feed, Storage, StorageStats, SubscriptionStats};
pub use model::{
    Cause, Clock, Config, Declaration, DeclarationKind, Late, Listener, Notice, NoticeKind, OperandStats, OwnedRow,
    Row, RowIter, Rows, Stage, StageStats, StateChange, StatementId, StatementInfo, StatementStats, Stats, TypeInfo,
    listener,
};
pub use time::Timestamp;
pub use value::{List, Record, Text, TimeUnit, Value};
#[doc(hidden)]
pub use {api::Condition, value::TimeReader};
