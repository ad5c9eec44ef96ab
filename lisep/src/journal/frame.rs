//! The journal's files. A segment is a run of frames, and a frame is one commit.
//!
//! ```text
//! "LSP" version | summary's length u32 | body's length u64 | checksums u32 of: summary, body, the header so far
//! summary | body
//! ```
//!
//! A reader can pass over a frame by its summary alone.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Arc;

use super::Medium;
use super::ledger::{Place, Summary};
use super::medium::{segment_name, segment_of};
use crate::codec::{Decoder, Encoder, FORMAT_VERSION, checksum};
use crate::error::Error;

const MAGIC: &[u8; 3] = b"LSP";
const HEADER: usize = 28;
const READ_AHEAD: u64 = 1 << 16;

/// Numbers and sizes.
pub fn segments(medium: &dyn Medium) -> Result<BTreeMap<u64, u64>, Error> {
    let files = medium.list().map_err(|error| medium.failure("read", "", &error))?;
    Ok(files.into_iter().filter_map(|(name, size)| Some((segment_of(&name)?, size))).collect())
}

fn short_sum(bytes: &[u8]) -> [u8; 4] {
    (checksum(bytes) as u32).to_le_bytes()
}

/// The body is the inputs, with their length, and then the rows.
pub fn assemble(summary: &Summary, inputs: &[u8], rows: &[u8]) -> Vec<u8> {
    let mut out = Encoder::default();
    out.bytes = Vec::with_capacity(inputs.len() + rows.len() + 256);
    out.bytes.resize(HEADER, 0);
    let body = out.put(summary).bytes.len();
    out.blob(inputs).bytes.extend_from_slice(rows);
    let (header, rest) = out.bytes.split_at_mut(HEADER);
    let (summary, body) = rest.split_at(body - HEADER);
    let lengths = [&(summary.len() as u32).to_le_bytes()[..], &(body.len() as u64).to_le_bytes()].concat();
    let fields = [&MAGIC[..], &[FORMAT_VERSION as u8], &lengths, &short_sum(summary), &short_sum(body)].concat();
    header.copy_from_slice(&[&fields[..], &short_sum(&fields)].concat());
    out.bytes
}

struct Header {
    version: u8,
    summary: u64,
    body: u64,
    sums: [[u8; 4]; 2],
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let (fields, sum) = bytes.get(..HEADER)?.split_last_chunk()?;
        let (&version, rest) = fields.strip_prefix(MAGIC).filter(|_| short_sum(fields) == *sum)?.split_first()?;
        let (summary, rest) = rest.split_first_chunk()?;
        let (body, sums) = rest.split_first_chunk()?;
        let sums = [*sums.first_chunk()?, *sums.last_chunk()?];
        Some(Self { version, summary: u32::from_le_bytes(*summary).into(), body: u64::from_le_bytes(*body), sums })
    }
}

pub struct Frame {
    pub place: Place,
    pub summary: Summary,
    /// Empty if it was not asked for.
    pub body: Vec<u8>,
}

pub enum Found {
    Frame(Frame),
    /// The segment ends here.
    End,
    /// What is here is no whole frame, and none follows it.
    Torn,
}

/// Reads frames in order.
pub struct Scanner {
    medium: Arc<dyn Medium>,
    pub place: Place,
    /// Nothing from here on is read, since the writer may yet write it again.
    pub limit: Option<Place>,
    buffer: (Place, Vec<u8>),
}

impl Scanner {
    pub fn new(medium: &Arc<dyn Medium>, place: Place) -> Self {
        Self { medium: Arc::clone(medium), place, limit: None, buffer: Default::default() }
    }

    fn bytes(&mut self, offset: u64, length: u64) -> Result<&[u8], Error> {
        let (start, held) = &self.buffer;
        let end = offset.saturating_add(length);
        if start.segment != self.place.segment || offset < start.offset || end > start.offset + held.len() as u64 {
            let name = segment_name(self.place.segment);
            let most = self
                .limit
                .filter(|limit| limit.segment == self.place.segment)
                .map_or(u64::MAX, |limit| limit.offset.saturating_sub(offset));
            let read = self.medium.read(&name, offset, length.max(READ_AHEAD).min(most));
            let bytes = read.map_err(|error| match error.kind() {
                ErrorKind::NotFound => Error::Gone(0),
                _ => self.medium.failure("read", &name, &error),
            })?;
            self.buffer = (Place { offset, ..self.place }, bytes);
        }
        let rest = &self.buffer.1[(offset - self.buffer.0.offset) as usize..];
        Ok(&rest[..length.min(rest.len() as u64) as usize])
    }

    /// Within the segment. It fails with [`Error::Gone`] if that has been removed.
    pub fn next(&mut self, wants_body: impl FnOnce(&Summary) -> bool) -> Result<Found, Error> {
        let start = self.place.offset;
        let bytes = self.bytes(start, HEADER as u64)?;
        let Some(header) = Header::parse(bytes) else {
            return if bytes.is_empty() { Ok(Found::End) } else { self.torn_or_damaged(start + 1) };
        };
        if u32::from(header.version) > FORMAT_VERSION {
            let name = self.medium.describe(&segment_name(self.place.segment));
            return Err(Error::Damaged(format!("{name} has format version {}; use a newer LiSEP", header.version)));
        }
        let body_start = start + HEADER as u64 + header.summary;
        let end = body_start.saturating_add(header.body);
        let summary = self.bytes(start + HEADER as u64, header.summary)?;
        if short_sum(summary) != header.sums[0] {
            return self.torn_or_damaged(end);
        }
        let (summary, mut body) =
            (Decoder::of_version(header.version.into(), summary).get().map_err(|_| self.damage())?, Vec::new());
        if wants_body(&summary) {
            body = self.bytes(body_start, header.body)?.to_vec();
            if short_sum(&body) != header.sums[1] {
                return self.torn_or_damaged(end);
            }
        }
        let place = self.place;
        self.place.offset = end;
        Ok(Found::Frame(Frame { place, summary, body }))
    }

    /// A commit is on disk before the next begins, so only the last can be torn.
    fn torn_or_damaged(&mut self, next: u64) -> Result<Found, Error> {
        let rest = self.bytes(next.min(i64::MAX as u64), u64::MAX)?;
        let has_more = (0..rest.len()).any(|at| rest[at] == MAGIC[0] && Header::parse(&rest[at..]).is_some());
        self.buffer = Default::default();
        if has_more { Err(self.damage()) } else { Ok(Found::Torn) }
    }

    pub fn damage(&self) -> Error {
        self.damage_at(self.place)
    }

    pub fn damage_at(&self, place: Place) -> Error {
        let name = self.medium.describe(&segment_name(place.segment));
        Error::Damaged(format!("{name} is damaged at byte {}", place.offset))
    }

    /// The next frame before `end`, in this segment or a later one. All up to there must be whole.
    pub fn next_before(&mut self, end: Place, wants_body: impl Fn(&Summary) -> bool) -> Result<Option<Frame>, Error> {
        self.limit = Some(end);
        while self.place < end {
            match self.next(&wants_body)? {
                Found::Frame(frame) => return Ok(Some(frame)),
                Found::End if self.place.segment < end.segment => self.place = Place::start_of(self.place.segment + 1),
                Found::End | Found::Torn => return Err(self.damage()),
            }
        }
        Ok(None)
    }
}
