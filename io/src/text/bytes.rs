//! An input's bytes, unzipped.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::rc::Rc;

use crate::input::Input;
use crate::observer::Watch;
use crate::pipe::{Pipe, PipeReader};

const MARKS: [(&[u8], Binary); 3] =
    [(b"PAR1\x15", Binary::Parquet), (b"ARROW1\0", Binary::ArrowFile), (&[0xff; 4], Binary::ArrowStream)];

struct WatchedFile(File, Watch);

impl Read for WatchedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = if self.1.is_stopped() { 0 } else { self.0.read(buffer)? };
        self.1.tell(|observer| observer.progress(count as u64));
        Ok(count)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Binary {
    Parquet,
    ArrowFile,
    ArrowStream,
}

pub struct Bytes {
    /// What has been looked at.
    start: Vec<u8>,
    rest: Box<dyn Read>,
    pub(super) pipe: Option<Rc<RefCell<Pipe>>>,
    #[cfg_attr(not(feature = "arrow"), allow(dead_code))]
    pub is_unzipped: bool,
}

impl Bytes {
    pub fn open(input: &Input, watch: &Watch) -> io::Result<Self> {
        let (rest, pipe): (Box<dyn Read>, _) = match (input.path.clone(), input.size()) {
            (Some(path), Some(_)) => (Box::new(WatchedFile(File::open(path)?, watch.clone())), None),
            (path, _) => {
                let pipe = Rc::new(RefCell::new(Pipe::start(path)));
                (Box::new(PipeReader(Rc::clone(&pipe), watch.clone())), Some(pipe))
            }
        };
        let mut raw = Self { start: Vec::new(), rest, pipe, is_unzipped: false };
        if !raw.starts_with(&[0x1f, 0x8b])? {
            return Ok(raw);
        }
        let (pipe, rest) = (raw.pipe.clone(), Box::new(flate2::read::MultiGzDecoder::new(raw.into_reader())));
        Ok(Self { start: Vec::new(), rest, pipe, is_unzipped: true })
    }

    pub fn binary_format(&mut self) -> io::Result<Option<Binary>> {
        for (mark, format) in MARKS {
            if self.starts_with(mark)? {
                return Ok(Some(format));
            }
        }
        Ok(None)
    }

    /// Whether it has ended before a mark was whole, or has no bytes at all.
    pub fn ends_within_a_mark(&self) -> bool {
        MARKS.iter().any(|(mark, _)| mark.starts_with(&self.start))
    }

    /// It waits for no more of a pipe than it takes to tell.
    fn starts_with(&mut self, mark: &[u8]) -> io::Result<bool> {
        while self.start.len() < mark.len()
            && mark.starts_with(&self.start)
            && self.rest.by_ref().take(1).read_to_end(&mut self.start)? > 0
        {}
        Ok(self.start.starts_with(mark))
    }

    pub fn into_reader(self) -> Box<dyn Read> {
        Box::new(Cursor::new(self.start).chain(self.rest))
    }
}
