//! A stable sort by time within a memory budget.
//!
//! Records are packed into bytes. Each full buffer is sorted and written as a run to a temporary file that has no
//! name, so that nothing is left behind however the process ends.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use lisep::{Timestamp, Value};

use crate::event::Event;

/// This many runs of one size are merged into one, which bounds the open files and their buffers.
const FAN_IN: usize = 32;
const RUN_BUFFER: usize = 1 << 15;

pub struct Sorter {
    budget: usize,
    packed: Vec<u8>,
    /// Each record's time, and its bytes in `packed`.
    index: Vec<(i64, usize, usize)>,
    /// Oldest first, each with how often it has been merged.
    runs: Vec<(u32, File)>,
}

impl Sorter {
    pub fn new(budget: usize) -> Self {
        // The rest is for the runs' buffers and for the slack of growing vectors.
        Self { budget: budget / 4 * 3, packed: Vec::new(), index: Vec::new(), runs: Vec::new() }
    }

    pub fn push(&mut self, time: i64, record: &Event) -> io::Result<()> {
        let start = self.packed.len();
        pack_record(record, &mut self.packed);
        self.index.push((time, start, self.packed.len()));
        if self.packed.len() + size_of_val(&self.index[..]) >= self.budget { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> io::Result<()> {
        self.index.sort_unstable();
        let mut run = RunWriter::new()?;
        self.index.drain(..).try_for_each(|(time, start, end)| run.write(time, &self.packed[start..end]))?;
        self.packed.clear();
        self.runs.push((0, run.finish()?));
        while let Some(first) =
            self.runs.len().checked_sub(FAN_IN).filter(|first| self.runs[*first].0 == self.runs[self.runs.len() - 1].0)
        {
            let level = self.runs[first].0;
            let (mut merge, mut run) = (Merge::new(self.runs.split_off(first))?, RunWriter::new()?);
            while let Some((time, bytes)) = merge.next()? {
                run.write(time, bytes)?;
            }
            self.runs.push((level + 1, run.finish()?));
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Sorted> {
        if self.runs.is_empty() {
            self.index.sort_unstable();
            return Ok(Sorted(Source::Memory(self.packed, self.index.into_iter())));
        }
        self.spill()?;
        Merge::new(self.runs).map(|merge| Sorted(Source::Disk(merge)))
    }
}

pub struct Sorted(Source);

enum Source {
    Memory(Vec<u8>, std::vec::IntoIter<(i64, usize, usize)>),
    Disk(Merge),
}

impl Sorted {
    pub fn next(&mut self, record: &mut Event) -> io::Result<bool> {
        let next = match &mut self.0 {
            Source::Memory(packed, index) => index.next().map(|(time, start, end)| (time, &packed[start..end])),
            Source::Disk(merge) => merge.next()?,
        };
        let Some((time, mut bytes)) = next else { return Ok(false) };
        unpack_record(&mut bytes, record).ok_or_else(|| io::Error::other("a temporary file is damaged"))?;
        record.time = Timestamp::from_micros(time);
        Ok(true)
    }
}

struct RunWriter(BufWriter<File>);

impl RunWriter {
    fn new() -> io::Result<Self> {
        tempfile::tempfile().map(|file| Self(BufWriter::with_capacity(RUN_BUFFER, file)))
    }

    fn write(&mut self, time: i64, bytes: &[u8]) -> io::Result<()> {
        [&time.to_le_bytes(), &(bytes.len() as u64).to_le_bytes(), bytes]
            .into_iter()
            .try_for_each(|part| self.0.write_all(part))
    }

    fn finish(self) -> io::Result<File> {
        let mut file = self.0.into_inner()?;
        file.rewind().map(|()| file)
    }
}

struct Merge {
    runs: Vec<BufReader<File>>,
    /// Each run's next time. Of equal times, the older run's goes first.
    heads: BinaryHeap<Reverse<(i64, usize)>>,
    bytes: Vec<u8>,
}

fn read_word(run: &mut impl Read) -> io::Result<[u8; 8]> {
    let mut word = [0; 8];
    run.read_exact(&mut word).map(|()| word)
}

impl Merge {
    fn new(runs: Vec<(u32, File)>) -> io::Result<Self> {
        let runs = runs.into_iter().map(|(_, file)| BufReader::with_capacity(RUN_BUFFER, file)).collect();
        let mut merge = Self { runs, heads: BinaryHeap::new(), bytes: Vec::new() };
        (0..merge.runs.len()).try_for_each(|run| merge.read_head(run)).map(|()| merge)
    }

    fn read_head(&mut self, run: usize) -> io::Result<()> {
        if !self.runs[run].fill_buf()?.is_empty() {
            self.heads.push(Reverse((i64::from_le_bytes(read_word(&mut self.runs[run])?), run)));
        }
        Ok(())
    }

    fn next(&mut self) -> io::Result<Option<(i64, &[u8])>> {
        let Some(Reverse((time, run))) = self.heads.pop() else { return Ok(None) };
        self.bytes.resize(u64::from_le_bytes(read_word(&mut self.runs[run])?) as usize, 0);
        self.runs[run].read_exact(&mut self.bytes)?;
        self.read_head(run)?;
        Ok(Some((time, &self.bytes)))
    }
}

fn pack_number(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn unpack_number(bytes: &mut &[u8]) -> Option<u64> {
    let digits = bytes.split_off(..=bytes.iter().position(|byte| *byte < 0x80)?)?;
    Some(digits.iter().rev().fold(0, |number, digit| number << 7 | u64::from(digit & 0x7f)))
}

fn pack_text(text: &str, out: &mut Vec<u8>) {
    pack_number(text.len() as u64, out);
    out.extend(text.as_bytes());
}

fn unpack_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    let length = unpack_number(bytes)? as usize;
    str::from_utf8(bytes.split_off(..length)?).ok()
}

fn pack_fields<'a>(fields: impl ExactSizeIterator<Item = (&'a str, &'a Value)>, out: &mut Vec<u8>) {
    pack_number(fields.len() as u64, out);
    for (name, value) in fields {
        pack_text(name, out);
        pack_value(value, out);
    }
}

fn pack_value(value: &Value, out: &mut Vec<u8>) {
    let mut tagged = |tag: u8, number: u64| {
        out.push(tag);
        pack_number(number, out);
    };
    match value {
        Value::Bool(truth) => tagged(b'b', u64::from(*truth)),
        Value::Int(int) => tagged(b'i', *int as u64),
        Value::Float(float) => tagged(b'f', float.to_bits()),
        Value::Timestamp(time) => tagged(b'd', time.as_micros() as u64),
        Value::List(list) => {
            tagged(b'l', list.len() as u64);
            list.iter().for_each(|element| pack_value(element, out));
        }
        Value::Text(text) => {
            out.push(b't');
            pack_text(text, out);
        }
        Value::Record(record) => {
            out.push(b'r');
            pack_fields(record.iter(), out);
        }
        _ => out.push(b'n'),
    }
}

fn unpack_value(bytes: &mut &[u8]) -> Option<Value> {
    Some(match bytes.split_off_first()? {
        b'b' => (unpack_number(bytes)? == 1).into(),
        b'i' => (unpack_number(bytes)? as i64).into(),
        b'f' => f64::from_bits(unpack_number(bytes)?).into(),
        b'd' => Timestamp::from_micros(unpack_number(bytes)? as i64).into(),
        b'l' => (0..unpack_number(bytes)?).map(|_| unpack_value(bytes)).collect::<Option<_>>()?,
        b't' => unpack_text(bytes)?.into(),
        b'r' => (0..unpack_number(bytes)?)
            .map(|_| Some((unpack_text(bytes)?, unpack_value(bytes)?)))
            .collect::<Option<lisep::Record>>()?
            .into(),
        _ => Value::Null,
    })
}

fn pack_record(record: &Event, out: &mut Vec<u8>) {
    [record.line, record.input as u64, record.event_type as u64]
        .into_iter()
        .for_each(|number| pack_number(number, out));
    pack_fields(record.fields.iter().map(|(name, value)| (&**name, value)), out);
}

fn unpack_record(bytes: &mut &[u8], record: &mut Event) -> Option<()> {
    record.reset(unpack_number(bytes)?);
    (record.input, record.event_type) = (unpack_number(bytes)? as usize, unpack_number(bytes)? as usize);
    for _ in 0..unpack_number(bytes)? {
        record.fields.push((unpack_text(bytes)?.into(), unpack_value(bytes)?));
    }
    Some(())
}
