//! Some rows, by column, in memory or in a temporary file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex};

use arrow_array::ArrayRef;
use lisep::Value;

use crate::packed::{pack_value, unpack_value};

/// An open chunk of a few columns stays in the processor's own cache.
pub const ROWS: usize = 1 << 12;
pub const MOST_VALUES: usize = 1 << 20;

#[derive(Default)]
pub struct Chunk {
    pub rows: usize,
    /// By column, as far as those that were known when it was closed.
    pub pieces: Vec<Piece>,
    /// Each run of rows that have one layout: its number, and where it ends.
    runs: Vec<(u32, u32)>,
}

pub enum Piece {
    Absent,
    Array(ArrayRef),
    /// No array would give these back as they are.
    Values(Vec<Value>),
    Spooled {
        start: u64,
        length: usize,
    },
}

impl Chunk {
    #[inline(always)]
    pub fn count(&mut self, layout: u32) {
        self.rows += 1;
        match self.runs.last_mut() {
            Some((last, end)) if *last == layout => *end += 1,
            _ => self.runs.push((layout, self.rows as u32)),
        }
    }

    pub fn last_layout(&self) -> Option<u32> {
        self.runs.last().map(|(layout, _)| *layout)
    }

    pub fn layout_of(&self, row: usize) -> Option<u32> {
        self.runs.get(self.runs.partition_point(|(_, end)| *end as usize <= row)).map(|(layout, _)| *layout)
    }

    pub fn forget_layouts(&mut self) {
        self.runs = Vec::new();
    }
}

#[derive(Clone)]
pub struct Spool(Arc<Mutex<File>>);

fn in_the_temporary_folder(error: io::Error) -> io::Error {
    io::Error::other(format!("cannot keep the rows in the temporary folder (TMPDIR): {error}"))
}

impl Spool {
    pub fn new() -> io::Result<Self> {
        tempfile::tempfile().map(|file| Self(Arc::new(Mutex::new(file)))).map_err(in_the_temporary_folder)
    }

    fn with_file<T>(&self, work: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
        work(&mut self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)).map_err(in_the_temporary_folder)
    }

    pub fn write(&self, values: &[Value]) -> io::Result<Piece> {
        let mut bytes = Vec::new();
        values.iter().for_each(|value| pack_value(value, &mut bytes));
        self.with_file(|file| {
            let start = file.seek(SeekFrom::End(0))?;
            file.write_all(&bytes).map(|()| Piece::Spooled { start, length: bytes.len() })
        })
    }

    pub fn read(&self, start: u64, length: usize) -> io::Result<Vec<Value>> {
        let mut bytes = vec![0; length];
        self.with_file(|file| file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut bytes)))?;
        let mut rest = &bytes[..];
        Ok(std::iter::from_fn(|| unpack_value(&mut rest)).collect())
    }
}
