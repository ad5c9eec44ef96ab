//! Events that come whole, in a request or from a broker.

use std::io;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use lisep::Handle;

use crate::event::Event;
use crate::formats::{JsonReader, Reader, is_xml, read_as};
use crate::input::Input;
use crate::observer::{Messages, Observer, Watch, as_io_error};
use crate::options::{Checked, InputFormat, Options};
use crate::session::Session;
use crate::text::Source;
use crate::types::Types;

const MOST_WARNINGS: usize = 10;

/// A message's events.
pub struct Message {
    reading: Reading,
    event: Event,
}

#[allow(clippy::large_enum_variant, reason = "the large one is the usual one, and would cost an allocation")]
enum Reading {
    Json(JsonReader),
    Other(Box<dyn Reader>, Types, Arc<Warnings>),
}

#[derive(Default)]
struct Warnings(Mutex<Vec<String>>);

impl Observer for Warnings {
    fn warn(&self, message: &str) {
        let Ok(mut all) = self.0.lock() else { return };
        if all.len() < MOST_WARNINGS {
            all.push(message.to_owned());
        }
    }

    fn reject(&self, _: u64, _: &str, _: &str) {}
}

impl Message {
    /// Of JSON: one object, an array of them, or JSON Lines, in any encoding that a file may have.
    pub fn new(bytes: Vec<u8>) -> io::Result<Self> {
        let mut source = Source::of(bytes, None, Messages::default())?;
        let start = source.sample()?;
        Ok(Self {
            reading: Reading::Json(JsonReader::new(source, start.trim_start(), usize::MAX)),
            event: Event::default(),
        })
    }

    /// It may have a [`flaw`](Event::flaw), which costs no other event.
    pub fn next_event(&mut self) -> io::Result<Option<&mut Event>> {
        let has_one = match &mut self.reading {
            Reading::Json(reader) => reader.read(&mut self.event)?,
            Reading::Other(reader, types, _) => reader.next(&mut self.event, types).map_err(as_io_error)?,
        };
        Ok(has_one.then_some(&mut self.event))
    }

    /// What was doubtful in the decoding of plain JSON so far.
    #[doc(hidden)]
    pub fn warning(&self) -> Option<&'static str> {
        if let Reading::Json(reader) = &self.reading { reader.lines.source.doubt } else { None }
    }

    /// All that was doubtful so far, up to ten things.
    pub fn warnings(&self) -> Vec<String> {
        match &self.reading {
            Reading::Json(_) => Vec::from_iter(self.warning().map(str::to_owned)),
            Reading::Other(.., warnings) => warnings.0.lock().map(|all| all.clone()).unwrap_or_default(),
        }
    }
}

/// How messages are read. By default they are JSON, and with only an `element`, JSON or XML.
#[derive(Debug, Clone, Default)]
pub struct MessageFormat(Option<Arc<Checked>>);

impl MessageFormat {
    /// The options about time, sorting and size play no part.
    ///
    /// # Errors
    /// If a regular expression or an encoding is invalid.
    pub fn new(options: &Options) -> io::Result<Self> {
        if options.input_format.is_some_and(InputFormat::is_binary) {
            return Err(io::Error::other("Parquet and Arrow are formats of files, and a message cannot have them"));
        }
        if !options.formats_by_type.is_empty() {
            return Err(io::Error::other("messages all have one format, so give it with no TYPE="));
        }
        let checked = Checked::new(&Options { max_record: usize::MAX / 2, ..options.clone() }).map_err(as_io_error)?;
        let has_text_options =
            checked.pattern.is_some() || checked.encoding.is_some() || checked.flags_of_formats().next().is_some();
        Ok(Self(
            (has_text_options || checked.input_format.is_some_and(|own| own != InputFormat::Json)).then_some(checked),
        ))
    }

    /// The engine's declarations say how cells are read, for the type that is given or that each record names.
    ///
    /// # Errors
    /// If the message as a whole cannot be used, as when a table has no header.
    pub fn read(&self, bytes: Vec<u8>, engine: &Handle, event_type: Option<&str>) -> io::Result<Message> {
        let Some(options) = &self.0 else { return Message::new(bytes) };
        let open = || {
            let warnings = Arc::<Warnings>::default();
            let (watch, name) = (Watch::new(warnings.clone()), "message".to_owned());
            let mut session = Session::new(engine, &[], options, watch.clone())?;
            (session.input_types, session.is_of_a_message) = (engine.input_types(), true);
            let input = Input { event_type: event_type.map(str::to_owned), ..Input::named(&name) };
            let mut types = Types::new(&Rc::new(session), &input);
            let mut source = Source::of(bytes, options.named_encoding()?, Messages { name, watch })?;
            let format = match options.input_format.or(options.pattern.as_ref().map(|_| InputFormat::Lines)) {
                Some(given) => given,
                None if is_xml(source.sample()?.trim_start()) => InputFormat::Xml,
                None => InputFormat::Json,
            };
            let reader = read_as(format, source, &input, &mut types)?;
            types.session.warn_of_unused(options.flags_of_formats());
            anyhow::Ok(Message { reading: Reading::Other(reader, types, warnings), event: Event::default() })
        };
        open().map_err(as_io_error)
    }
}
