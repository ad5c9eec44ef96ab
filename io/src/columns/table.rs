//! Where record batches come from: a Parquet or an Arrow file, or a stream.

use std::fs::File;
use std::io::{self, BufReader};

use anyhow::{Context, Result, anyhow};
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{ArrowError, DataType, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type;

use super::panics::contained;
use crate::input::{Input, Supply};
use crate::observer::Watch;
use crate::text::{Binary, Bytes};

const ROWS_READ_AT_ONCE: usize = 8192;
const DAMAGED: &str = "it is damaged or cut off";

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>>>;

pub struct Table {
    pub schema: SchemaRef,
    origin: Origin,
}

enum Origin {
    Parquet(File, ArrowReaderMetadata),
    Arrow(File),
    /// The first reading takes it.
    Stream(Option<Box<dyn RecordBatchReader>>),
    /// With the places that their columns had.
    Held(Vec<RecordBatch>, Vec<usize>),
}

/// That of batches or of a file of them, if it can be had without using the input up.
pub fn schema_of(input: &Input) -> Option<SchemaRef> {
    if let Some(supply) = &input.supply {
        let supply = supply.lock().ok()?;
        return if let Some(Supply::Batches(batches)) = &*supply { Some(batches.schema()) } else { None };
    }
    let watch = Watch::default();
    let mut bytes = input.size().and_then(|_| Bytes::open(input, &watch).ok())?;
    Some(Table::open(bytes.binary_format().ok()??, bytes, input, &watch).ok()?.schema)
}

fn guarded<T, E: Into<anyhow::Error>>(decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    contained(decode).context(DAMAGED)?.map_err(plain).context(DAMAGED)
}

/// Spark's and Hive's timestamps are read as nanoseconds by default, which wrap around beyond the year 2262.
fn with_int96_as_micros(metadata: ArrowReaderMetadata) -> parquet::errors::Result<ArrowReaderMetadata> {
    fn mended(field: &FieldRef, is_int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
        use DataType::*;
        let data_type = match field.data_type() {
            List(inner) => List(mended(inner, is_int96)),
            LargeList(inner) => LargeList(mended(inner, is_int96)),
            FixedSizeList(inner, size) => FixedSizeList(mended(inner, is_int96), *size),
            Map(inner, is_sorted) => Map(mended(inner, is_int96), *is_sorted),
            Struct(members) => Struct(members.iter().map(|member| mended(member, is_int96)).collect()),
            leaf => match (leaf, is_int96.next()) {
                (Timestamp(_, zone), Some(true)) => Timestamp(TimeUnit::Microsecond, zone.clone()),
                _ => leaf.clone(),
            },
        };
        field.as_ref().clone().with_data_type(data_type).into()
    }
    let mut is_int96 = metadata.parquet_schema().columns().iter().map(|leaf| leaf.physical_type() == Type::INT96);
    let fields: Fields = metadata.schema().fields().iter().map(|field| mended(field, &mut is_int96)).collect();
    if fields == *metadata.schema().fields() {
        return Ok(metadata);
    }
    let options = ArrowReaderOptions::new().with_schema(Schema::new(fields).into());
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)
}

/// These errors have their causes in their own text.
fn plain(error: impl Into<anyhow::Error>) -> anyhow::Error {
    anyhow!("{}", error.into())
}

impl Table {
    pub fn of(batches: Box<dyn RecordBatchReader>) -> Self {
        Self { schema: batches.schema(), origin: Origin::Stream(Some(batches)) }
    }

    pub fn open(format: Binary, bytes: Bytes, input: &Input, watch: &Watch) -> Result<Self> {
        if format == Binary::ArrowStream {
            return Ok(Self::of(Box::new(guarded(|| {
                StreamReader::try_new(BufReader::new(bytes.into_reader()), None)
            })?)));
        }
        // These two are read from their ends.
        let file = match input.path().filter(|_| input.size().is_some() && !bytes.is_unzipped) {
            Some(path) => File::open(path)?,
            None => {
                let copy = |mut file: File| io::copy(&mut bytes.into_reader(), &mut file).map(|_| file);
                tempfile::tempfile().and_then(copy).context("cannot copy it to the temporary folder (TMPDIR)")?
            }
        };
        anyhow::ensure!(!watch.is_stopped(), "it was stopped");
        Ok(if format == Binary::Parquet {
            let metadata =
                guarded(|| ArrowReaderMetadata::load(&file, Default::default()).and_then(with_int96_as_micros))?;
            Self { schema: metadata.schema().clone(), origin: Origin::Parquet(file, metadata) }
        } else {
            Self { schema: guarded(|| FileReader::try_new(&file, None))?.schema(), origin: Origin::Arrow(file) }
        })
    }

    /// Reads these columns of a stream to its end, so that they can be read again.
    pub fn hold(&mut self, places: &[usize], watch: &Watch) -> Result<()> {
        let batches = self.read(places, watch)?.into_iter().flatten().take_while(|_| !watch.is_stopped());
        self.origin = Origin::Held(batches.collect::<Result<_>>()?, places.to_vec());
        Ok(())
    }

    /// The columns at these places, which rise. `None` if it is a stream that has been read.
    pub fn read(&mut self, places: &[usize], watch: &Watch) -> Result<Option<Batches>> {
        let places = places.to_vec();
        Ok(Some(match &mut self.origin {
            Origin::Parquet(file, metadata) => {
                let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.try_clone()?, metadata.clone());
                let mask = ProjectionMask::roots(builder.parquet_schema(), places);
                let count = (metadata.metadata().file_metadata().num_rows() as usize).div_ceil(ROWS_READ_AT_ONCE);
                let batches = guarded(|| builder.with_projection(mask).with_batch_size(ROWS_READ_AT_ONCE).build())?;
                of_file(batches, file.metadata()?.len() / count.max(1) as u64, watch)
            }
            Origin::Arrow(file) => {
                let copy = file.try_clone()?;
                let batches = guarded(|| FileReader::try_new(copy, Some(places)))?;
                let bytes_each = file.metadata()?.len() / batches.num_batches().max(1) as u64;
                of_file(batches, bytes_each, watch)
            }
            Origin::Stream(batches) => {
                let Some(mut batches) = batches.take() else { return Ok(None) };
                let next = move || {
                    let Some(next) = contained(|| batches.next()) else {
                        return Some(Err(anyhow!(DAMAGED)));
                    };
                    Some(next?.and_then(|batch| batch.project(&places)).map_err(plain))
                };
                Box::new(std::iter::from_fn(next).fuse())
            }
            Origin::Held(batches, held) => {
                let own: Vec<_> = places.iter().filter_map(|place| held.binary_search(place).ok()).collect();
                Box::new(batches.clone().into_iter().map(move |batch| Ok(batch.project(&own)?)))
            }
        }))
    }
}

fn of_file(
    mut batches: impl Iterator<Item = Result<RecordBatch, ArrowError>> + 'static,
    bytes_each: u64,
    watch: &Watch,
) -> Batches {
    let watch = watch.clone();
    let batches = std::iter::from_fn(move || guarded(|| batches.next().transpose()).transpose()).fuse();
    Box::new(batches.inspect(move |_| watch.tell(|observer| observer.progress(bytes_each))))
}
