//! LiSEP's adapters: files, pipes and messages become events, and rows become bytes. It prints nothing.
//!
//! With the feature `arrow` it also reads Parquet and Arrow files, takes record batches (`Input::of_batches`), and
//! gives them (`Gatherer`).
//!
//! ```
//! use std::sync::Arc;
//! use lisep::{Config, Engine, WhenFull};
//! use lisep_io::{Input, Observer, Options};
//!
//! struct Log;
//! impl Observer for Log {
//!     fn warn(&self, message: &str) { eprintln!("{message}") }
//!     fn reject(&self, _tag: u64, reason: &str, _text: &str) { eprintln!("{reason}") }
//! }
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("readings.csv");
//! std::fs::write(&path, "sensor;value\nkiln;91,5\nshed;12,0\n")?;
//! let engine = Engine::init(Config::default())?;
//! engine.create_statement("SELECT value FROM Reading FILTER value > 90", [], Some("hot"))?;
//! let mut hot = engine.subscribe("hot", 10, WhenFull::Block)?;
//! lisep_io::read(&engine, &[Input::new(&path)], &Options::default(), Arc::new(Log))?;
//! assert_eq!(hot.next().unwrap()["value"].as_f64(), Some(91.5));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "arrow")]
mod columns;
mod event;
mod events;
mod feed;
mod formats;
#[cfg(feature = "arrow")]
mod gather;
#[doc(hidden)]
pub mod hosting;
mod input;
mod message;
mod observer;
mod options;
mod packed;
mod pipe;
mod schema;
mod session;
mod sort;
mod text;
mod times;
mod types;
mod versions;
mod write;

pub use event::Event;
pub use feed::read;

#[cfg(feature = "arrow")]
pub use gather::{Gathered, Gatherer};
pub use input::{Input, place};
pub use message::{Message, MessageFormat};
pub use observer::Observer;
pub use options::{InputFormat, Options};
pub use schema::declarations;
pub use write::{Format, Writer, row_json};
#[doc(hidden)]
pub use {
    formats::parse_json,
    text::read_text,
    write::{numbered_row_json, printable},
};
