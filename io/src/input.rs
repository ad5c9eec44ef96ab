//! A file or a pipe, and a record's place in it.

use std::path::{Path, PathBuf};

/// An event's tag is its input's number, above its line.
const LINE_BITS: u32 = 44;

/// A file, a named pipe or standard input. What it holds is told from its content.
#[derive(Debug, Clone)]
pub struct Input {
    pub(crate) path: Option<PathBuf>,
    pub(crate) event_type: Option<String>,
    pub(crate) name: String,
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
        let path = (path != Path::new("-")).then(|| path.to_owned());
        Self { name: path.as_ref().map_or("<stdin>".to_owned(), |path| path.display().to_string()), path, event_type }
    }

    /// `None` for standard input.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub(crate) fn stem(&self) -> Option<&str> {
        let name = self.path.as_ref()?.file_name()?.to_str()?;
        Path::new(name.strip_suffix(".gz").unwrap_or(name)).file_stem()?.to_str()
    }

    /// Its name says that it is a table or a document, and no log.
    pub(crate) fn has_telling_name(&self) -> bool {
        let name = self.name.to_ascii_lowercase();
        let extension = name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.').map(|(_, extension)| extension);
        extension.is_some_and(|own| ["csv", "tsv", "json", "jsonl", "ndjson", "xml"].contains(&own))
    }

    /// Its size, if it is a regular file, which has an end and can be read twice.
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
