//! An input's bytes: unzipped, in UTF-8 if they were in UTF-16 or a named encoding, and without waiting for ever.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, BufRead, Cursor, Read};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::Input;
use crate::stderr;

const BLOCK: usize = 1 << 16;
/// A pipe that is silent for this long has nothing more at hand.
const PATIENCE: Duration = Duration::from_millis(30);

/// How reading is observed and stopped.
#[derive(Clone)]
pub struct Watch {
    /// Set by Ctrl-C, or when the output has been closed. The inputs then end.
    pub stop: Arc<AtomicBool>,
    /// Called with the bytes read from a file.
    pub on_progress: Rc<dyn Fn(u64)>,
    /// Called again and again while a pipe is silent, with how long it has been.
    pub on_quiet: Rc<dyn Fn(Duration)>,
    /// A first look at a file repeats no message.
    pub is_silent: bool,
}

impl Watch {
    pub fn none() -> Self {
        Self { stop: Arc::default(), on_progress: Rc::new(|_| {}), on_quiet: Rc::new(|_| {}), is_silent: false }
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

struct WatchedFile(File, Watch);

impl Read for WatchedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = if self.1.is_stopped() { 0 } else { self.0.read(buffer)? };
        (self.1.on_progress)(count as u64);
        Ok(count)
    }
}

/// A thread does the blocking reads, so that this side can notice silence and Ctrl-C.
struct Pipe {
    blocks: mpsc::Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    failure: Option<io::Error>,
    has_ended: bool,
    /// Nothing came when last looked for, so it is not worth waiting again until something has.
    is_dry: bool,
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

    fn is_ready(&mut self, patience: Duration) -> bool {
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
            (self.1.on_quiet)(since.elapsed());
        }
        Ok(0)
    }
}

pub struct Bytes {
    source: Box<dyn Read>,
    buffer: Vec<u8>,
    consumed: usize,
    has_ended: bool,
    pipe: Option<Rc<RefCell<Pipe>>>,
    pub messages: Messages,
}

/// Messages about one input.
#[derive(Clone)]
pub struct Messages {
    name: Rc<str>,
    watch: Watch,
    has_mentioned_encoding: Rc<Cell<bool>>,
}

impl Messages {
    pub fn warn(&self, line: u64, message: &str) {
        if !self.watch.is_silent {
            stderr::warning(&format!("{}:{line}: {message}", self.name));
        }
    }

    /// Text that is not UTF-8 is taken for Windows-1252, which spreadsheets still write.
    #[inline]
    pub fn decode<'a>(&self, bytes: &'a [u8], line: u64) -> Cow<'a, str> {
        str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
            if !self.has_mentioned_encoding.replace(true) {
                self.warn(line, "this is not UTF-8, so such lines are read as Windows-1252; --encoding names another");
            }
            WINDOWS_1252.decode_without_bom_handling(bytes).0
        })
    }
}

impl Bytes {
    pub fn open(input: &Input, encoding: Option<&'static Encoding>, watch: &Watch) -> Result<Self> {
        let (source, pipe): (Box<dyn Read>, _) = match (input.path.clone(), input.size()) {
            (Some(path), Some(_)) => (Box::new(WatchedFile(File::open(path)?, watch.clone())), None),
            (path, _) => {
                let pipe = Rc::new(RefCell::new(Pipe::start(move || {
                    Ok(if let Some(path) = path { Box::new(File::open(path)?) } else { Box::new(io::stdin()) })
                })));
                (Box::new(PipeReader(Rc::clone(&pipe), watch.clone())), Some(pipe))
            }
        };
        let messages =
            Messages { name: input.name().into(), watch: watch.clone(), has_mentioned_encoding: Rc::default() };
        let mut bytes = Self { source, buffer: Vec::new(), consumed: 0, has_ended: false, pipe, messages };
        if bytes.start(2)?.starts_with(&[0x1f, 0x8b]) {
            bytes = bytes.through(|zipped| Box::new(flate2::read::MultiGzDecoder::new(zipped)));
        }
        let found = match bytes.start(3)? {
            [0xff, 0xfe, ..] | [1..0x80, 0, 1..=0xff, ..] => UTF_16LE,
            [0xfe, 0xff, ..] | [0, 1..0x80, 0, ..] => UTF_16BE,
            _ => encoding.unwrap_or(UTF_8),
        };
        if found != UTF_8 {
            let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
            bytes = bytes.through(|encoded| Box::new(decoder.encoding(Some(found)).bom_override(true).build(encoded)));
        }
        if bytes.start(3)?.starts_with(b"\xef\xbb\xbf") {
            bytes.consume(3);
        }
        Ok(bytes)
    }

    /// A message that has arrived whole.
    pub fn of(buffer: Vec<u8>) -> Self {
        let messages = Messages {
            name: "".into(),
            watch: Watch { is_silent: true, ..Watch::none() },
            has_mentioned_encoding: Rc::default(),
        };
        let consumed = if buffer.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 };
        Self { source: Box::new(io::empty()), buffer, consumed, has_ended: true, pipe: None, messages }
    }

    fn through(self, filter: impl FnOnce(Box<dyn Read>) -> Box<dyn Read>) -> Self {
        let unread = Cursor::new(self.buffer).chain(self.source);
        Self { source: filter(Box::new(unread)), buffer: Vec::new(), has_ended: false, ..self }
    }

    /// At least `length` bytes, if there are that many.
    fn start(&mut self, length: usize) -> io::Result<&[u8]> {
        while self.buffer.len() - self.consumed < length && self.read_more()? {}
        Ok(&self.buffer[self.consumed..])
    }

    fn read_more(&mut self) -> io::Result<bool> {
        if self.has_ended {
            return Ok(false);
        }
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        let filled = self.buffer.len();
        self.buffer.resize(filled + BLOCK, 0);
        let outcome = self.source.read(&mut self.buffer[filled..]);
        self.buffer.truncate(filled + outcome.as_ref().map_or(0, |count| *count));
        self.has_ended = self.buffer.len() == filled;
        self.pipe.iter().for_each(|pipe| pipe.borrow_mut().is_dry = false);
        // An archive that Ctrl-C cut short is not damaged.
        outcome.map(|count| count > 0).or_else(|error| if self.is_stopped() { Ok(false) } else { Err(error) })
    }

    /// The start of the input, to tell what it is: a block or more of a file, and of a pipe what has arrived.
    pub fn sample(&mut self) -> io::Result<String> {
        loop {
            let text = self.buffer[self.consumed..].trim_ascii_start();
            let is_enough =
                self.buffer.len() >= BLOCK || (memchr::memchr2(b'\n', b'\r', text).is_some() && !self.pipe_has_more());
            if is_enough || !self.read_more()? {
                return Ok(String::from_utf8_lossy(&self.buffer[self.consumed..]).into_owned());
            }
        }
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The input was ended from outside, so its last record may be only a part.
    pub fn is_stopped(&self) -> bool {
        self.messages.watch.is_stopped()
    }

    fn pipe_has_more(&self) -> bool {
        self.pipe.as_ref().is_none_or(|pipe| {
            let mut pipe = pipe.borrow_mut();
            let patience = if pipe.is_dry { Duration::ZERO } else { PATIENCE };
            pipe.is_dry = !pipe.is_ready(patience);
            !pipe.is_dry
        })
    }

    /// Whether another line can be read without waiting.
    pub fn has_more_at_hand(&mut self) -> bool {
        memchr::memchr2(b'\n', b'\r', self.buffer[self.consumed..].trim_ascii_start()).is_some() || self.pipe_has_more()
    }
}

impl Read for Bytes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Bytes {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.start(1)
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        self.consumed += count;
    }
}
