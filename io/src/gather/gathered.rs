//! Rows that have been gathered, as batches, as a file or one by one.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator, RecordBatchReader, new_null_array};
use arrow_ipc::writer::FileWriter;
use arrow_schema::{ArrowError, Field, SchemaRef};
use lisep::{TimeReader, Value};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::chunk::{Chunk, Piece, Spool};
use super::{TIME, TYPE};
use crate::columns::{Decoder, Encoder};
use crate::observer::as_io_error;

/// A row group is put together in memory.
const LARGEST_ROW_GROUP: usize = 64 << 20;

/// What a [`Gatherer`](crate::Gatherer) ends with. It is cheap to clone, and can be read any number of times.
#[derive(Clone)]
pub struct Gathered {
    contents: Arc<Contents>,
    /// How many rows there are up to the end of each chunk.
    ends: Arc<[usize]>,
}

pub(super) struct Contents {
    pub schema: SchemaRef,
    pub warnings: Vec<String>,
    pub chunks: Vec<Chunk>,
    pub layouts: Vec<Vec<usize>>,
    pub why: Option<usize>,
    pub only_type: Option<Value>,
    pub spool: Option<Spool>,
    pub times: TimeReader,
}

impl Gathered {
    pub(super) fn new(contents: Contents) -> Self {
        let ends = contents.chunks.iter().scan(0, |end, chunk| {
            *end += chunk.rows;
            Some(*end)
        });
        Self { ends: ends.collect(), contents: Arc::new(contents) }
    }

    /// How many rows there are.
    pub fn row_count(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The columns that had to become text, since no other type holds all their values.
    pub fn warnings(&self) -> &[String] {
        &self.contents.warnings
    }

    /// The rows in order.
    pub fn batches(&self) -> impl RecordBatchReader + Send + use<> {
        let (contents, mut types) = (Arc::clone(&self.contents), None);
        let batch = move |number: usize| {
            let batch = contents.batch(&contents.chunks[number], &mut types);
            batch.map_err(|error| ArrowError::ExternalError(as_io_error(error).into()))
        };
        RecordBatchIterator::new((0..self.ends.len()).map(batch), self.contents.schema.clone())
    }

    /// Writes a Parquet file, compressed with zstd.
    ///
    /// # Errors
    /// Those of `out`, and of the temporary file.
    pub fn write_parquet(&self, out: impl Write + Send) -> io::Result<()> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(Default::default()))
            .set_max_row_group_bytes(Some(LARGEST_ROW_GROUP));
        let write = || {
            let mut writer = ArrowWriter::try_new(out, self.contents.schema.clone(), Some(properties.build()))?;
            self.batches().try_for_each(|batch| anyhow::Ok(writer.write(&batch?)?))?;
            Ok(writer.close().map(drop)?)
        };
        write().map_err(innermost)
    }

    /// Writes Arrow's file format, which is also Feather's.
    ///
    /// # Errors
    /// Those of `out`, and of the temporary file.
    pub fn write_arrow(&self, out: impl Write) -> io::Result<()> {
        let write = || {
            let mut writer = FileWriter::try_new_buffered(out, &self.contents.schema)?;
            self.batches().try_for_each(|batch| writer.write(&batch?))?;
            Ok(writer.finish()?)
        };
        write().map_err(innermost)
    }

    /// Each of these rows, with the fields that it has as JSON.
    #[doc(hidden)]
    pub fn rows(&self, mut range: Range<usize>) -> io::Result<Vec<Vec<(&Field, Value)>>> {
        let (contents, mut rows) = (&*self.contents, Vec::new());
        while range.start < range.end.min(self.row_count()) {
            let number = self.ends.partition_point(|end| *end <= range.start);
            let (chunk, end) = (&contents.chunks[number], self.ends[number].min(range.end));
            let within = range.start + chunk.rows - self.ends[number]..end + chunk.rows - self.ends[number];
            let columns =
                (0..contents.schema.fields().len()).map(|place| contents.values(chunk, place, within.clone()));
            let columns = columns.collect::<Result<Vec<_>>>().map_err(as_io_error)?;
            for (at, row) in within.enumerate() {
                let own = chunk.layout_of(row).map_or(&[][..], |layout| &contents.layouts[layout as usize]);
                let time = Some(TIME).filter(|_| !columns[TIME][at].is_null() || own.contains(&TIME));
                let others = own.iter().copied().filter(|place| *place > TIME).chain(contents.why);
                let places = [TYPE].into_iter().chain(time).chain(others);
                rows.push(places.map(|place| (contents.schema.field(place), columns[place][at].clone())).collect());
            }
            range.start = end;
        }
        Ok(rows)
    }
}

/// A closed pipe must still be known for one.
fn innermost(error: anyhow::Error) -> io::Error {
    match error.chain().find_map(|cause| cause.downcast_ref::<io::Error>()) {
        Some(cause) => io::Error::new(cause.kind(), cause.to_string()),
        None => io::Error::other(error.to_string()),
    }
}

impl Contents {
    fn values(&self, chunk: &Chunk, place: usize, rows: Range<usize>) -> Result<Vec<Value>> {
        Ok(match chunk.pieces.get(place).unwrap_or(&Piece::Absent) {
            Piece::Absent => vec![self.only_type.clone().filter(|_| place == TYPE).unwrap_or_default(); rows.len()],
            Piece::Array(array) => {
                Decoder::new(&self.times).values(self.schema.field(place), &array.slice(rows.start, rows.len()))?
            }
            Piece::Values(values) => values[rows].to_vec(),
            Piece::Spooled { start, length } => {
                let all = self.spool.iter().map(|spool| spool.read(*start, *length)).next().transpose()?;
                all.as_ref().and_then(|all| all.get(rows)).context("a temporary file is damaged")?.to_vec()
            }
        })
    }

    /// `types` keeps a column of the only type, which all batches share.
    fn batch(&self, chunk: &Chunk, types: &mut Option<ArrayRef>) -> Result<RecordBatch> {
        let encoder = Encoder { zone: self.times.zone(), is_lenient: true };
        let mut arrays = Vec::new();
        for (place, field) in self.schema.fields().iter().enumerate() {
            let encode = || {
                let array = encoder.encode(field.data_type(), &self.values(chunk, place, 0..chunk.rows)?);
                array.with_context(|| format!("column `{}` does not fit {}", field.name(), field.data_type()))
            };
            arrays.push(match chunk.pieces.get(place).unwrap_or(&Piece::Absent) {
                Piece::Array(array) if array.data_type() == field.data_type() => Arc::clone(array),
                Piece::Absent if place == TYPE => match types.as_ref().filter(|all| all.len() >= chunk.rows) {
                    Some(all) => all.slice(0, chunk.rows),
                    None => Arc::clone(types.insert(encode()?)),
                },
                Piece::Absent => new_null_array(field.data_type(), chunk.rows),
                _ => encode()?,
            });
        }
        Ok(RecordBatch::try_new(self.schema.clone(), arrays)?)
    }
}
