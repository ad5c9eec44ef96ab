//! Events that come whole, in a request or from a broker.

use std::io;

use crate::event::Event;
use crate::formats::JsonReader;
use crate::text::Source;

/// A message of JSON: one object, an array of them, or JSON Lines.
pub struct Message {
    reader: JsonReader,
    event: Event,
}

impl Message {
    /// In any encoding that a file may have.
    pub fn new(bytes: Vec<u8>) -> io::Result<Self> {
        let mut source = Source::of(bytes)?;
        let start = source.sample()?;
        Ok(Self { reader: JsonReader::new(source, start.trim_start(), usize::MAX), event: Event::default() })
    }

    /// It may have a [`flaw`](Event::flaw), which costs no other event.
    pub fn next_event(&mut self) -> io::Result<Option<&mut Event>> {
        Ok(self.reader.read(&mut self.event)?.then_some(&mut self.event))
    }

    /// What was doubtful in the decoding so far.
    pub fn warning(&self) -> Option<&'static str> {
        self.reader.lines.source.doubt
    }
}
