//! Inputs on their way into an engine. A thread reads them, and asks the caller's for the records of iterables, some of which
//! work on no other.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};

use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_pyarrow::FromPyArrow;
use jiff::tz::TimeZone;
use lisep_io::{Event, Input, Observer};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::engine::Engine;
use crate::errors::InputError;
use crate::mailbox::{IS_A_COURIER, Mail, Mailbox, Trouble};
use crate::settings::options_of;
use crate::threads::{BETWEEN_LOOKS, locked};
use crate::values::{Fields, add_fields};

const LONGEST_QUOTED: usize = 1000;

/// `lisep._inputs.Source`.
#[derive(FromPyObject)]
pub struct Source<'py> {
    name: String,
    event_type: Option<String>,
    path: Option<PathBuf>,
    columns: Option<Bound<'py, PyAny>>,
    must_be_drained: bool,
}

enum News {
    /// More records of the input of this number.
    Wanted(usize),
    Warning(String),
    Note(String),
    Done(std::io::Result<u64>),
}

/// Some records of an iterable. Their fields are in one list, since memory that another thread frees is slow to come by.
#[pyclass(module = "lisep._native")]
pub struct Chunk {
    zone: TimeZone,
    fields: Fields,
    /// How many fields each has, or why it is no event and its text.
    records: Vec<Result<usize, (String, String)>>,
}

#[pymethods]
impl Chunk {
    #[new]
    fn new(engine: &Engine) -> Self {
        Self { zone: engine.own.objects().zone.clone(), fields: Vec::new(), records: Vec::new() }
    }

    fn add(&mut self, record: &Bound<PyAny>) -> PyResult<()> {
        let text = || record.repr().map(|text| text.to_string().chars().take(LONGEST_QUOTED).collect());
        let before = self.fields.len();
        let outcome = add_fields(record, &self.zone, &mut self.fields)?.map(|()| self.fields.len() - before);
        self.records.push(outcome.map_err(|reason| (reason, text().unwrap_or_default())));
        Ok(())
    }
}

type Feed = mpsc::Sender<Chunk>;

#[pyclass(frozen, module = "lisep._native")]
pub struct Reading {
    pub inputs: Vec<Input>,
    feeds: Mutex<Vec<Option<Feed>>>,
    teller: mpsc::Sender<News>,
    news: Mutex<mpsc::Receiver<News>>,
    is_stopped: Arc<AtomicBool>,
}

struct Follower {
    teller: mpsc::Sender<News>,
    mailbox: Arc<Mailbox>,
    waits_for_room: bool,
    is_stopped: Arc<AtomicBool>,
}

impl Observer for Follower {
    fn warn(&self, message: &str) {
        drop(self.teller.send(News::Warning(message.to_owned())));
    }

    fn note(&self, message: &str) {
        drop(self.teller.send(News::Note(message.to_owned())));
    }

    fn reject(&self, tag: u64, reason: &str, text: &str) {
        let (message, statement, event_type) = (reason.to_owned(), None, None);
        self.mailbox.post(Mail::Notice(
            Trouble { kind: "rejected", message, statement, event_type, event: text.into(), tag }.into(),
        ));
    }

    fn should_stop(&self) -> bool {
        if self.waits_for_room && self.mailbox.is_full() {
            while !self.is_stopped.load(Relaxed) && self.mailbox.wait_for_room().is_none() {}
        }
        self.is_stopped.load(Relaxed)
    }
}

fn of_columns(name: &str, columns: &Bound<PyAny>, must_be_drained: bool) -> PyResult<Input> {
    if columns.hasattr("__arrow_c_stream__")? {
        let stream = RecordBatchStreamReader::from_pyarrow_bound(columns)?;
        if !must_be_drained {
            return Ok(Input::of_batches(name, stream));
        }
        let (schema, batches) = (stream.schema(), columns.py().detach(|| stream.collect::<Result<Vec<_>, _>>()));
        let batches = batches.map_err(|failure| InputError::new_err(format!("cannot read {name}: {failure}")))?;
        return Ok(Input::of_batches(name, RecordBatchIterator::new(batches.into_iter().map(Ok), schema)));
    }
    let batch = RecordBatch::from_pyarrow_bound(columns)?;
    Ok(Input::of_batches(name, RecordBatchIterator::new([Ok(batch.clone())], batch.schema())))
}

/// The next records are asked for while these are read.
fn of_records(name: &str, number: usize, teller: mpsc::Sender<News>) -> (Input, Feed) {
    let (feed, chunks) = mpsc::channel::<Chunk>();
    let (mut fields, mut records, mut line) = (Vec::new().into_iter(), Vec::new().into_iter(), 0);
    let fill = move |event: &mut Event| {
        if records.len() == 0 {
            let ask = || drop(teller.send(News::Wanted(number)));
            (line == 0).then(ask);
            let chunk = chunks.recv().ok().filter(|chunk| !chunk.records.is_empty())?;
            (fields, records) = (chunk.fields.into_iter(), chunk.records.into_iter());
            ask();
        }
        line += 1;
        event.refill(line, records.next()?.map(|count| fields.by_ref().take(count)));
        Some(())
    };
    (Input::of_events(name, fill), feed)
}

#[pymethods]
impl Reading {
    #[new]
    fn new(sources: Vec<Source>) -> PyResult<Self> {
        let ((teller, news), mut inputs, mut feeds) = (mpsc::channel(), Vec::new(), Vec::new());
        for Source { name, event_type, path, columns, must_be_drained } in sources {
            let (input, feed) = match (path, columns) {
                (Some(path), _) => (Input::of_file(&path), None),
                (_, Some(columns)) => (of_columns(&name, &columns, must_be_drained)?, None),
                _ => {
                    let (input, feed) = of_records(&name, inputs.len(), teller.clone());
                    (input, Some(feed))
                }
            };
            inputs.push(event_type.iter().fold(input, |input, event_type| input.with_type(event_type)));
            feeds.push(feed);
        }
        Ok(Self { inputs, feeds: feeds.into(), teller, news: news.into(), is_stopped: Arc::default() })
    }

    /// `is_live`: other input may come too, and a courier empties the mailbox.
    fn start(&self, engine: &Engine, options: &Bound<PyDict>, is_live: bool) -> PyResult<()> {
        let (own, mut options, inputs) = (Arc::clone(&engine.own), options_of(options)?, self.inputs.clone());
        own.enter()?;
        own.note_input();
        options.is_partial = is_live;
        let (teller, is_stopped) = (self.teller.clone(), Arc::clone(&self.is_stopped));
        let waits_for_room = is_live && !IS_A_COURIER.get();
        let follower =
            Follower { teller: teller.clone(), mailbox: Arc::clone(&own.mailbox), waits_for_room, is_stopped };
        std::thread::Builder::new().name("lisep-reading".to_owned()).spawn(move || {
            let read =
                std::panic::AssertUnwindSafe(|| lisep_io::read(&own.engine, &inputs, &options, Arc::new(follower)));
            let outcome =
                std::panic::catch_unwind(read).unwrap_or_else(|_| Err(std::io::Error::other("this is a bug in LiSEP")));
            drop(teller.send(News::Done(outcome)));
        })?;
        Ok(())
    }

    /// Waits for the next thing to do or to tell: its kind, a number and a message.
    fn next(&self, py: Python) -> PyResult<(&'static str, u64, String)> {
        Ok(match py.detach(|| locked(&self.news).recv_timeout(BETWEEN_LOOKS)) {
            Ok(News::Wanted(number)) => ("wanted", number as u64, String::new()),
            Ok(News::Warning(message)) => ("warning", 0, message),
            Ok(News::Note(message)) => ("note", 0, message),
            Ok(News::Done(Ok(records))) => ("done", records, String::new()),
            Ok(News::Done(Err(failure))) => ("failure", 0, failure.to_string()),
            Err(_) => ("nothing", 0, String::new()),
        })
    }

    /// The next records of an iterable. None at all is its end.
    fn give(&self, number: usize, mut chunk: PyRefMut<Chunk>) {
        let room = Vec::with_capacity(chunk.fields.len());
        let (fields, records) = (std::mem::replace(&mut chunk.fields, room), std::mem::take(&mut chunk.records));
        if let Some(Some(feed)) = locked(&self.feeds).get(number) {
            drop(feed.send(Chunk { zone: chunk.zone.clone(), fields, records }));
        }
    }

    /// Ends the inputs, and waits a little for the reader to let go of them.
    fn stop(&self, py: Python) {
        self.is_stopped.store(true, Relaxed);
        locked(&self.feeds).fill(None);
        py.detach(|| {
            let news = locked(&self.news);
            while !matches!(news.recv_timeout(10 * BETWEEN_LOOKS), Ok(News::Done(_)) | Err(_)) {}
        });
    }
}

/// A rules file, in any encoding that the command takes, and the doubts about that.
#[pyfunction]
pub fn read_text(path: PathBuf) -> PyResult<(String, Vec<String>)> {
    let doubts = std::cell::RefCell::new(Vec::new());
    let text = lisep_io::read_text(&path, |doubt| doubts.borrow_mut().push(doubt.to_owned()));
    Ok((text.map_err(|failure| InputError::new_err(failure.to_string()))?, doubts.into_inner()))
}
