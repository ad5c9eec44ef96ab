//! A file, a pipe or what a program supplies, and a record's place in it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

#[cfg(feature = "arrow")]
use arrow_array::RecordBatchReader;

use crate::event::Event;

/// An event's tag is its input's number, above its line.
const LINE_BITS: u32 = 44;

/// A file, a named pipe or standard input, whose format is told from its content; or record batches.
#[derive(Debug, Clone)]
pub struct Input {
    pub(crate) path: Option<PathBuf>,
    pub(crate) event_type: Option<String>,
    pub(crate) name: String,
    /// The first reading takes it.
    pub(crate) supply: Option<Arc<Mutex<Option<Supply>>>>,
}

pub type Filler = Box<dyn FnMut(&mut Event) -> Option<()> + Send>;

pub enum Supply {
    Events(Filler),
    #[cfg(feature = "arrow")]
    Batches(Box<dyn RecordBatchReader + Send>),
}

impl fmt::Debug for Supply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Supply")
    }
}

impl Input {
    /// From `FILE`, `TYPE=FILE` to give all its events that type, or `-` for standard input.
    pub fn new(argument: impl AsRef<Path>) -> Self {
        let argument = argument.as_ref();
        let typed = argument
            .to_str()
            .and_then(|text| text.split_once('='))
            .filter(|(name, _)| !name.contains(['/', '\\']) && !argument.exists());
        let (event_type, path) =
            typed.map_or((None, argument), |(name, path)| (Some(name.to_owned()), Path::new(path)));
        Self { event_type, ..if path == Path::new("-") { Self::named("<stdin>") } else { Self::of_file(path) } }
    }

    /// The path is taken as it stands.
    #[doc(hidden)]
    pub fn of_file(path: &Path) -> Self {
        Self { path: Some(path.to_owned()), ..Self::named(&path.display().to_string()) }
    }

    /// Each row is an event, and its line is its number from 1. Messages call the input by `name`. It can be read once.
    ///
    /// If it must be put in time order, the columns in use are held in memory.
    #[cfg(feature = "arrow")]
    pub fn of_batches(name: &str, batches: impl RecordBatchReader + Send + 'static) -> Self {
        Self::supplied(name, Supply::Batches(Box::new(batches)))
    }

    /// `events` [refills](Event::refill) the one that it is given, until it gives `None`. It can be read once.
    #[doc(hidden)]
    pub fn of_events(name: &str, events: impl FnMut(&mut Event) -> Option<()> + Send + 'static) -> Self {
        Self::supplied(name, Supply::Events(Box::new(events)))
    }

    fn supplied(name: &str, supply: Supply) -> Self {
        Self { supply: Some(Arc::new(Mutex::new(Some(supply)))), ..Self::named(name) }
    }

    pub(crate) fn named(name: &str) -> Self {
        Self { path: None, event_type: None, name: name.to_owned(), supply: None }
    }

    /// Gives all its events this type, as `TYPE=` does.
    #[must_use]
    pub fn with_type(self, event_type: &str) -> Self {
        Self { event_type: Some(event_type.to_owned()), ..self }
    }

    /// Whether it is sure to end, so that it can be sorted.
    pub(crate) fn has_an_end(&self) -> bool {
        self.supply.is_some() || self.size().is_some()
    }

    /// `None` for standard input, and for batches.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub(crate) fn stem(&self) -> Option<&str> {
        let name = self.path.as_ref()?.file_name()?.to_str()?;
        Path::new(name.strip_suffix(".gz").unwrap_or(name)).file_stem()?.to_str()
    }

    /// Its name says that it is a table or a document, and no log.
    pub(crate) fn has_telling_name(&self) -> bool {
        self.supply.is_some()
            || self.is_named_as_binary()
            || self.ends_in(&["csv", "tsv", "json", "jsonl", "ndjson", "xml"])
    }

    pub(crate) fn is_named_as_binary(&self) -> bool {
        self.ends_in(&["parquet", "arrow", "feather"])
    }

    fn ends_in(&self, extensions: &[&str]) -> bool {
        let name = self.name.to_ascii_lowercase();
        name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.').is_some_and(|(_, own)| extensions.contains(&own))
    }

    /// Its size, if it is a regular file, which has an end and can be read twice.
    #[doc(hidden)]
    pub fn size(&self) -> Option<u64> {
        let path = self.path.as_ref()?;
        path.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len())
    }
}

pub fn tag_of(input: usize, line: u64) -> u64 {
    (input as u64) << LINE_BITS | line
}

/// The input's name and the line of the record that was read with this tag, which notices and causes give back. A
/// derived event has the tag 0, and no name.
pub fn place(inputs: &[Input], tag: u64) -> (&str, u64) {
    let input = inputs.get((tag >> LINE_BITS) as usize).filter(|_| tag > 0);
    (input.map_or("", |input| &input.name), tag & ((1 << LINE_BITS) - 1))
}
