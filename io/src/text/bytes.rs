//! An input's bytes: unzipped, and read without waiting for ever.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::rc::Rc;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::input::Input;
use crate::observer::Watch;

pub const BLOCK: usize = 1 << 16;
/// A pipe that is silent for this long has nothing more at hand.
pub const PATIENCE: Duration = Duration::from_millis(30);

struct WatchedFile(File, Watch);

impl Read for WatchedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = if self.1.is_stopped() { 0 } else { self.0.read(buffer)? };
        self.1.tell(|observer| observer.progress(count as u64));
        Ok(count)
    }
}

/// A thread does the blocking reads, so that this side can notice silence and Ctrl-C.
pub struct Pipe {
    blocks: mpsc::Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    failure: Option<io::Error>,
    has_ended: bool,
    /// Nothing came when last looked for, so it is not worth waiting again until something has.
    pub is_dry: bool,
}

impl Pipe {
    fn start(open: impl FnOnce() -> io::Result<Box<dyn Read>> + Send + 'static) -> Self {
        let (sender, blocks) = mpsc::sync_channel(8);
        std::thread::spawn(move || {
            let pump = || {
                let (mut source, mut block) = (open()?, vec![0; BLOCK]);
                loop {
                    match source.read(&mut block) {
                        Ok(count) if count == 0 || sender.send(Ok(block[..count].to_vec())).is_err() => return Ok(()),
                        Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                        _ => {}
                    }
                }
            };
            pump().unwrap_or_else(|error| drop(sender.send(Err(error))));
        });
        Self { blocks, current: Cursor::default(), failure: None, has_ended: false, is_dry: false }
    }

    pub fn is_ready(&mut self, patience: Duration) -> bool {
        if self.current.position() == self.current.get_ref().len() as u64 && !self.has_ended {
            match self.blocks.recv_timeout(patience) {
                Ok(Ok(block)) => self.current = Cursor::new(block),
                Err(mpsc::RecvTimeoutError::Timeout) => return false,
                end => (self.has_ended, self.failure) = (true, end.ok().and_then(Result::err)),
            }
        }
        true
    }
}

struct PipeReader(Rc<RefCell<Pipe>>, Watch);

impl Read for PipeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (mut pipe, since) = (self.0.borrow_mut(), Instant::now());
        while !self.1.is_stopped() {
            if pipe.is_ready(PATIENCE) {
                return pipe.failure.take().map_or_else(|| pipe.current.read(buffer), Err);
            }
            self.1.tell(|observer| observer.quiet(since.elapsed()));
        }
        Ok(0)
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
                let pipe = Rc::new(RefCell::new(Pipe::start(move || {
                    Ok(if let Some(path) = path { Box::new(File::open(path)?) } else { Box::new(io::stdin()) })
                })));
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
        let marks: [(&[u8], _); 3] =
            [(b"PAR1\x15", Binary::Parquet), (b"ARROW1\0", Binary::ArrowFile), (&[0xff; 4], Binary::ArrowStream)];
        for (mark, format) in marks {
            if self.starts_with(mark)? {
                return Ok(Some(format));
            }
        }
        Ok(None)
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
