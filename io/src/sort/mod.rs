//! A stable sort by time within a memory budget. At equal times, the rows of a table with `TIME` go first.
//!
//! Records are packed into bytes. Each full buffer is sorted and written as a run to a temporary file that has no
//! name, so that nothing is left behind however the process ends.

mod packing;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use packing::Packer;

use crate::event::Event;
use crate::session::KnownType;

/// This many runs of one size are merged into one, which bounds the open files and their buffers.
const FAN_IN: usize = 32;
const RUN_BUFFER: usize = 1 << 15;

/// A record's time, doubled to leave a bit for what goes first, and where its bytes start and end.
type Place = (i64, u32, u32);

pub struct Sorter {
    budget: usize,
    packer: Packer,
    packed: Vec<u8>,

    index: Vec<Place>,
    /// Oldest first, each with how often it has been merged.
    runs: Vec<(u32, File)>,
}

impl Sorter {
    pub fn new(budget: usize) -> Self {
        // The rest is for the runs' buffers and for the slack of growing vectors.
        Self {
            budget: (budget / 4 * 3).min(1 << 31),
            packer: Packer::default(),
            packed: Vec::new(),
            index: Vec::new(),
            runs: Vec::new(),
        }
    }

    pub fn push(&mut self, time: i64, record: &Event, known: &KnownType) -> io::Result<()> {
        let start = self.packed.len();
        self.packer.pack(record, known, &mut self.packed);
        let end = self.packed.len().try_into().map_err(|_| io::Error::other("a record is too large to sort"))?;
        self.index.push((time.saturating_mul(2) + i64::from(!known.is_timed_table()), start as u32, end));
        if self.packed.len() + size_of_val(&self.index[..]) >= self.budget { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> io::Result<()> {
        sort(&mut self.index);
        let mut run = RunWriter::new()?;
        self.index
            .drain(..)
            .try_for_each(|(time, start, end)| run.write(time, &self.packed[start as usize..end as usize]))?;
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
            sort(&mut self.index);
            return Ok(Sorted(Source::Memory(self.packed, self.index.into_iter()), self.packer));
        }
        self.spill()?;
        Merge::new(self.runs).map(|merge| Sorted(Source::Disk(merge), self.packer))
    }
}

/// In a log most records are only a little out of place, and moving each back is quicker than a general sort.
fn sort(index: &mut [Place]) {
    const MOVES_A_RECORD: usize = 32;
    let mut moves_left = index.len().min(1 << 14) * MOVES_A_RECORD;
    for next in 1..index.len() {
        let (place, mut at) = (index[next], next);
        while at > 0 && index[at - 1].0 > place.0 {
            index[at] = index[at - 1];
            at -= 1;
        }
        index[at] = place;
        match (moves_left + MOVES_A_RECORD).checked_sub(next - at) {
            Some(left) => moves_left = left,
            None => return index.sort_unstable(),
        }
    }
}

pub struct Sorted(Source, Packer);

enum Source {
    Memory(Vec<u8>, std::vec::IntoIter<Place>),
    Disk(Merge),
}

impl Sorted {
    pub fn next(&mut self, record: &mut Event) -> io::Result<bool> {
        let next = match &mut self.0 {
            Source::Memory(packed, index) => {
                index.next().map(|(time, start, end)| (time, &packed[start as usize..end as usize]))
            }
            Source::Disk(merge) => merge.next()?,
        };
        let Some((time, mut bytes)) = next else { return Ok(false) };
        self.1.unpack(time >> 1, &mut bytes, record).ok_or_else(|| io::Error::other("a temporary file is damaged"))?;

        Ok(true)
    }
}

struct RunWriter(BufWriter<File>);

impl RunWriter {
    fn new() -> io::Result<Self> {
        tempfile::tempfile().map(|file| Self(BufWriter::with_capacity(RUN_BUFFER, file)))
    }

    fn write(&mut self, time: i64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(&time.to_le_bytes())?;
        self.0.write_all(&(bytes.len() as u32).to_le_bytes())?;
        self.0.write_all(bytes)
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

#[inline]
fn read_word<const N: usize>(run: &mut impl Read) -> io::Result<[u8; N]> {
    let mut word = [0; N];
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
        self.bytes.resize(u32::from_le_bytes(read_word(&mut self.runs[run])?) as usize, 0);
        self.runs[run].read_exact(&mut self.bytes)?;
        self.read_head(run)?;
        Ok(Some((time, &self.bytes)))
    }
}
