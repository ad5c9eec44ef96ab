//! The LiSEP event processing language: text to a syntax tree, and back.
//!
//! ```
//! let script = epl::parse("select o.id from ns.Order o batch 5 filter o.amount>30000")?;
//! assert_eq!(script[0].to_string(), "SELECT o.id FROM ns.Order o BATCH 5 FILTER o.amount > 30000");
//! # Ok::<(), epl::Diagnostic>(())
//! ```
//!
//! This crate knows only the grammar. What names mean, and whether types fit, is the engine's business.
//! A parsed statement prints; its tree is hidden, since it changes whenever the language grows.

#[doc(hidden)]
pub mod ast;
mod diagnostic;
mod parse;
mod print;
mod size;

pub use diagnostic::{Diagnostic, Span};
pub use parse::parse;
#[doc(hidden)]
pub use {
    ast::same_name,
    diagnostic::nearest,
    parse::{MAX_NESTING, MAX_STATEMENT_BYTES, parse_condition, parse_duration},
    size::parse_size,
};
