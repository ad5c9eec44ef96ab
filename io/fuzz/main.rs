//! Any bytes are records or an error: sniffing, reading and sorting them never panics.
#![no_main]

use std::sync::Arc;

use lisep::{Clock, Config, Engine};
use lisep_io::{Input, Message, Observer, Options};

struct Deaf;

impl Observer for Deaf {
    fn warn(&self, _: &str) {}

    fn reject(&self, _: u64, _: &str, _: &str) {}
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let engine = Engine::init(Config::default().all_threads(0).clock(Clock::Event).zone("Europe/Rome")).unwrap();
    let window = if bytes.len().is_multiple_of(2) { "LAST 1 s" } else { "" };
    engine.create_statements(&format!("SELECT * FROM R {window}"), []).unwrap();
    let mut options = Options::default();
    options.max_record = 512;
    drop(lisep_io::read(&engine, &[Input::new(&file)], &options, Arc::new(Deaf)));

    if let Ok(mut message) = Message::new(bytes.to_vec()) {
        while matches!(message.next_event(), Ok(Some(_))) {}
    }
});
