//! Bytes become text: unzipped, decoded and cut into lines.

mod bytes;
mod decode;
mod entries;
mod lines;
mod source;

use std::io;
use std::io::BufRead;
use std::path::Path;

use anyhow::{Context, anyhow};
#[cfg(feature = "arrow")]
pub use bytes::Binary;
pub use bytes::Bytes;
pub use decode::Marks;
pub use entries::{Entries, Entry};
pub use lines::{Line, Lines, too_long};
pub use source::Source;

use crate::observer::{Messages, as_io_error};

/// A small text file, such as rules, in any encoding that inputs may have. `warn` hears if that was a guess.
pub fn read_text(path: &Path, warn: impl Fn(&str)) -> io::Result<String> {
    let read = || {
        let (mut source, mut text) = (Source::of(std::fs::read(path)?, None, Messages::default())?, String::new());
        for line in 1.. {
            if source.read_line(&mut text)? == 0 {
                break;
            }
            let marks = source.take_marks();
            source.misfit(marks, line).map_or(Ok(()), |reason| Err(anyhow!("line {line}: {reason}")))?;
        }
        source.doubt.inspect(|doubt| warn(&format!("{}: {doubt}", path.display())));
        anyhow::Ok(text)
    };
    read().with_context(|| format!("cannot read {}", path.display())).map_err(as_io_error)
}
