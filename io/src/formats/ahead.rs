//! Parsing the lines of a large file on several threads.
//!
//! Threads parse blocks that lie ahead of the format's reader, as if each line were one ordinary record, and decline
//! any line that is not. The reader takes a result only if it starts just where the reader stands, and reads all else
//! itself. So records, line numbers and messages are what they would be with no threads.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::mpsc;
use std::thread;

use crate::event::Event;
use crate::text::{Lines, Source};

/// Fills in the fields of an ordinary record from its line, or returns false.
pub type LineParser = Box<dyn FnMut(&[u8], &mut Event) -> bool + Send>;

const SMALLEST_FILE: u64 = 1 << 20;
const BLOCK: usize = 1 << 17;
/// The reader's own thread, which sends the events, cannot keep up with more.
const MOST_THREADS: usize = 4;
const BLOCKS_FOR_A_THREAD: usize = 2;

#[derive(Default)]
struct Block {
    /// Where its text starts in the input.
    start: u64,
    text: Vec<u8>,
    /// The lines that were parsed, with their endings. There may be more records, which are kept for their allocations.
    lines: Vec<Range<usize>>,
    records: Vec<Event>,
}

impl Block {
    fn parse(&mut self, mut parser: LineParser, longest: usize) {
        self.lines.clear();
        let (mut start, has_returns) = (0, memchr::memchr(b'\r', &self.text).is_some());
        for end in memchr::memchr_iter(b'\n', &self.text) {
            let line = self.text[start..end].strip_suffix(b"\r").unwrap_or(&self.text[start..end]);
            self.records.resize_with(self.records.len().max(self.lines.len() + 1), Event::default);
            let is_one_line = line.len() <= longest && !(has_returns && memchr::memchr(b'\r', line).is_some());
            if is_one_line && parser(line, &mut self.records[self.lines.len()]) {
                self.lines.push(start..end + 1);
            }
            start = end + 1;
        }
    }
}

/// It ends when these are dropped.
struct Worker {
    jobs: mpsc::Sender<(Block, LineParser)>,
    done: mpsc::Receiver<Block>,
}

impl Worker {
    fn start(longest: usize) -> Option<Self> {
        let ((jobs, waiting), (finished, done)) = (mpsc::channel::<(Block, LineParser)>(), mpsc::channel());
        let work = move || {
            for (mut block, parser) in waiting {
                block.parse(parser, longest);
                drop(finished.send(block));
            }
        };
        thread::Builder::new().name("lisep-parse".to_owned()).spawn(work).ok().map(|_| Self { jobs, done })
    }
}

pub struct Ahead {
    workers: Vec<Worker>,
    /// Which has each block that is under way, in order.
    under_way: VecDeque<usize>,
    /// Where the last of those ends.
    asked_up_to: u64,
    block: Block,
    next: usize,
    /// Where the reader stands, if that is past where its source does.
    position: Option<u64>,
    spares: Vec<Block>,
}

impl Ahead {
    /// `None` where threads would gain nothing.
    pub fn new(lines: &Lines<Source>) -> Option<Self> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let threads =
            if cores > 1 && lines.source.file_size >= Some(SMALLEST_FILE) { cores.min(MOST_THREADS) } else { 0 };
        let workers: Vec<_> = (0..threads).map_while(|_| Worker::start(lines.limit())).collect();
        let (under_way, block, spares) = Default::default();
        (!workers.is_empty()).then_some(Self {
            workers,
            under_way,
            asked_up_to: 0,
            block,
            next: 0,
            position: None,
            spares,
        })
    }

    /// Drops all results, since lines are parsed in another way from here on. The last call must have given no record.
    pub fn start_again(&mut self) {
        self.spares.extend(self.under_way.drain(..).flat_map(|worker| self.workers[worker].done.recv()));
        (self.asked_up_to, self.next, self.block.start) = (0, 0, 0);
        self.block.text.clear();
        self.block.lines.clear();
    }

    /// Gives the record of the next line, if a thread has parsed it. Otherwise the reader is to read on by itself.
    #[inline]
    pub fn next(&mut self, lines: &mut Lines<Source>, record: &mut Event, parser: impl Fn() -> LineParser) -> bool {
        let is_next = |own: &Self, position| {
            own.block.lines.get(own.next).is_some_and(|line| own.block.start + line.start as u64 == position)
        };
        if !self.position.is_some_and(|position| is_next(self, position)) {
            let position = self.catch_up(lines, &parser);
            if !is_next(self, position) {
                return false;
            }
        }
        std::mem::swap(&mut record.fields, &mut self.block.records[self.next].fields);
        lines.number += 1;
        (record.line, record.flaw, record.time) = (lines.number, None, None);
        (self.position, self.next) = (Some(self.block.start + self.block.lines[self.next].end as u64), self.next + 1);
        true
    }

    /// Brings the source and the results to where the reader stands, and returns that.
    #[inline(never)]
    fn catch_up(&mut self, lines: &mut Lines<Source>, parser: &dyn Fn() -> LineParser) -> u64 {
        self.position.take().into_iter().for_each(|position| lines.source.skip_to(position));
        let position = lines.start_of_next();
        while self.block.start + self.block.text.len() as u64 <= position {
            self.ask(&mut lines.source, position, parser);
            let Some(Ok(block)) = self.under_way.pop_front().map(|worker| self.workers[worker].done.recv()) else {
                break;
            };
            self.spares.push(std::mem::replace(&mut self.block, block));
            self.next = 0;
        }
        let is_behind = |line: &&Range<usize>| self.block.start + (line.start as u64) < position;
        self.next += self.block.lines[self.next..].iter().take_while(is_behind).count();
        position
    }

    fn ask(&mut self, source: &mut Source, position: u64, parser: &dyn Fn() -> LineParser) {
        while self.under_way.len() < self.workers.len() * BLOCKS_FOR_A_THREAD {
            let start = self.asked_up_to.max(position);
            let (text, is_sound) = source.look_ahead(start, BLOCK);
            let Some(last) = memchr::memrchr(b'\n', text).or(text.len().checked_sub(1)) else { return };
            let (mut block, worker) = (
                self.spares.pop().unwrap_or_default(),
                self.under_way.back().map_or(0, |last| (last + 1) % self.workers.len()),
            );
            block.text.clear();
            block.text.extend_from_slice(&text[..=last]);
            (block.start, self.asked_up_to) = (start, start + last as u64 + 1);
            // What is wrong with the encoding of a line is for the reader to say.
            let parser = if is_sound { parser() } else { Box::new(|_: &[u8], _: &mut Event| false) };
            drop(self.workers[worker].jobs.send((block, parser)));
            self.under_way.push_back(worker);
        }
    }
}
