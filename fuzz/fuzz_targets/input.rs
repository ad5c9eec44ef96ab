//! Any bytes are records or an error: sniffing and reading them never panics.
#![no_main]
#![allow(dead_code, unused_imports, reason = "the command's own modules are compiled in, and only partly used")]

#[path = "../../cli/src/args.rs"]
mod args;
#[path = "../../cli/src/input/mod.rs"]
mod input;

mod stderr {
    pub fn warning(_: &str) {}

    pub fn count(number: u64, noun: &str) -> String {
        format!("{number} {noun}")
    }
}

use std::rc::Rc;

use input::{Events, Input, Plan, Record, Watch};
use lisep::internal::TimeReader;
use lisep::{Clock, Config, Engine};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let config = Config::default().all_threads(0).clock(Clock::Event).zone("Europe/Rome");
    let (time_reader, engine) = (TimeReader::new(&config).unwrap(), Engine::init(config).unwrap());
    let reading = args::Reading {
        type_field: "_type".into(),
        delimiter: None,
        decimal: None,
        skip_lines: None,
        encoding: None,
        element: None,
        max_record: 512,
    };
    let plan = Rc::new(Plan {
        engine: engine.handle(),
        reading,
        watch: Watch::none(),
        read_types: vec!["R".into()],
        input_types: vec!["R".into()],
        time_reader,
        time_field: None,
        has_event_clock: true,
        needs_time: bytes.len().is_multiple_of(2),
        known: Default::default(),
    });
    if let Ok(mut events) = Events::open(&plan, &Input::parse(file.path()), 0) {
        let mut record = Record::default();
        while matches!(events.next(&mut record), Ok(true)) {}
    }
});
