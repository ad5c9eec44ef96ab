//! An input's text, decoded.

use std::cell::RefCell;

use std::io::{self, BufRead, Cursor, Read};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use super::Marks;
use super::bytes::Bytes;
use super::decode::{Decoder, Verdict};
use crate::input::Input;
use crate::observer::{Messages, Watch};
use crate::options::NamedEncoding;
use crate::pipe::{BLOCK, PATIENCE, Pipe};

/// All that it gives is UTF-8.
pub struct Source {
    blocks: Box<dyn Read>,
    block: Vec<u8>,
    decoder: Decoder,
    buffer: Vec<u8>,
    consumed: usize,
    has_ended: bool,
    /// It was met in looking ahead, and is told when the text before it has been read.
    failure: Option<io::Error>,
    pipe: Option<Rc<RefCell<Pipe>>>,
    /// `None` unless it is a regular file.
    pub file_size: Option<u64>,
    pub messages: Messages,
    /// The first doubt about a record's decoding.
    pub doubt: Option<&'static str>,
}

/// The first bytes, and a reader that still has them.
fn peek(mut reader: Box<dyn Read>, count: u64) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    reader.by_ref().take(count).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(reader))))
}

impl Source {
    pub fn open(input: &Input, encoding: Option<NamedEncoding>, watch: &Watch) -> Result<Self> {
        Self::of_input(Bytes::open(input, watch)?, input, encoding, watch)
    }

    pub fn of_input(bytes: Bytes, input: &Input, encoding: Option<NamedEncoding>, watch: &Watch) -> Result<Self> {
        let (pipe, messages) = (bytes.pipe.clone(), Messages { name: input.name.clone(), watch: watch.clone() });
        Ok(Self { pipe, file_size: input.size(), ..Self::decoding(bytes.into_reader(), BLOCK, encoding, messages)? })
    }

    /// A message or a small file that is at hand whole.
    pub fn of(bytes: Vec<u8>, encoding: Option<NamedEncoding>, messages: Messages) -> io::Result<Self> {
        let block = bytes.len().clamp(1, BLOCK);
        Self::decoding(Box::new(Cursor::new(bytes)), block, encoding, messages)
    }

    fn decoding(
        encoded: Box<dyn Read>,
        block: usize,
        encoding: Option<NamedEncoding>,
        messages: Messages,
    ) -> io::Result<Self> {
        let (start, encoded) = match peek(encoded, 3) {
            Err(_) if messages.watch.is_stopped() => (Vec::new(), Box::new(io::empty()) as _),
            outcome => outcome?,
        };
        let decoder = Decoder::new(&start, encoding);
        decoder.overruled_mark(&start).inspect(|warning| messages.warn(1, warning));
        let (blocks, block, buffer) = (decoder.source(encoded), vec![0; block], Vec::new());
        let mut source = Self {
            blocks,
            block,
            decoder,
            buffer,
            consumed: 0,
            has_ended: false,
            failure: None,
            pipe: None,
            file_size: None,
            messages,
            doubt: None,
        };
        if source.fill_buf()?.starts_with("\u{feff}".as_bytes()) {
            source.consume(3);
            source.take_marks();
        }
        Ok(source)
    }

    /// Adds a block, or what has come of one. Returns false at the end.
    pub fn read_more(&mut self) -> io::Result<bool> {
        if self.has_ended {
            return self.failure.take().map_or(Ok(false), Err);
        }
        if self.consumed >= self.buffer.len() / 4 * 3 {
            self.buffer.drain(..std::mem::take(&mut self.consumed));
        }
        let outcome = self.blocks.read(&mut self.block);
        let count = outcome.as_ref().map_or(0, |count| *count);
        self.decoder.append(&self.block[..count], &mut self.buffer);
        self.has_ended = count == 0;
        self.pipe.iter().for_each(|pipe| pipe.borrow_mut().is_dry = false);
        // An archive that Ctrl-C cut short is not damaged.
        outcome.map(|count| count > 0).or_else(|error| if self.is_stopped() { Ok(false) } else { Err(error) })
    }

    /// How much text has been consumed.
    pub fn position(&self) -> u64 {
        self.decoder.passed
    }

    /// At most so much of a file's text from a later position on, and whether nothing about its encoding is to be said.
    pub fn look_ahead(&mut self, from: u64, length: usize) -> (&[u8], bool) {
        let distance = (from - self.position()) as usize;
        while self.buffer.len() < self.consumed + distance + length && !self.has_ended {
            self.failure = self.read_more().err();
        }
        let text = self.buffer.get(self.consumed + distance..).unwrap_or_default();
        let text = &text[..length.min(text.len())];
        (text, self.decoder.is_sound(from, text))
    }

    /// Passes over text that has been [looked at](Self::look_ahead), and is sound.
    pub fn skip_to(&mut self, position: u64) {
        self.consumed += (position - self.position()) as usize;
        self.decoder.passed = position;
    }

    /// Those of the text that was consumed since the last call.
    #[inline]
    pub fn take_marks(&mut self) -> Marks {
        self.decoder.take_marks()
    }

    /// Why the record with these marks must be rejected, if it must.
    #[inline]
    pub fn misfit(&mut self, marks: Marks, line: u64) -> Option<String> {
        match self.decoder.judge(marks) {
            Verdict::Rejected(reason) => return Some(reason),
            Verdict::Doubtful(doubt) if self.doubt.replace(doubt).is_none() => {
                self.messages.warn(line, &format!("{doubt}; --encoding names another encoding"));
            }
            _ => {}
        }
        None
    }

    /// The start of the input, to tell what it is: a block or more of a file, and of a pipe what has arrived.
    pub fn sample(&mut self) -> io::Result<String> {
        loop {
            let text = self.buffer[self.consumed..].trim_ascii_start();
            let is_enough = self.buffer.len() - self.consumed >= BLOCK
                || (memchr::memchr2(b'\n', b'\r', text).is_some() && !self.pipe_has_more());
            if is_enough || !self.read_more()? {
                return Ok(String::from_utf8_lossy(&self.buffer[self.consumed..]).into_owned());
            }
        }
    }

    /// The text that has come and has not been consumed.
    pub fn at_hand(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }

    /// Whether there is nothing to say about the encoding of so much of that.
    pub fn is_sound(&self, length: usize) -> bool {
        self.decoder.is_sound(self.position(), &self.at_hand()[..length])
    }

    /// Whether more, or the end, comes in that time.
    pub fn is_ready_within(&self, patience: Duration) -> bool {
        self.has_ended || self.pipe.as_ref().is_none_or(|pipe| pipe.borrow_mut().is_ready(patience))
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

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Source {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.buffer.len() == self.consumed && self.read_more()? {}
        Ok(&self.buffer[self.consumed..])
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        self.decoder.pass(&self.buffer[self.consumed..self.consumed + count]);
        self.consumed += count;
    }
}
