//! Any bytes are records or an error: sniffing, reading, adapting and sorting them never panics.
#![no_main]

use std::sync::Arc;

use lisep::{Clock, Config, Engine};
use lisep_io::{Input, MessageFormat, Observer, Options};

struct Deaf;

impl Observer for Deaf {
    fn warn(&self, _: &str) {}

    fn reject(&self, _: u64, _: &str, _: &str) {}
}

/// A first line of `!` and a letter chooses the flags. A capital adds `--continues`.
fn options(bytes: &[u8]) -> (Options, &[u8]) {
    let mut options = Options::default();
    options.max_record = 512;
    let [b'!', letter, b'\n', rest @ ..] = bytes else { return (options, bytes) };
    options.continues = letter.is_ascii_uppercase().then(|| r"^\s".to_owned());
    match letter.to_ascii_lowercase() {
        b'p' => options.pattern = Some(r"^(?<time>\S+ \S+) (?<level>\w+)?(?<message>.*)".to_owned()),
        b'e' => options.element = Some("Records".to_owned()),
        b'n' => options.element = Some("epcisBody.eventList".to_owned()),
        b'c' => options.input_format = "combined".parse().ok(),
        b's' => options.input_format = "syslog".parse().ok(),
        b'f' => options.input_format = "logfmt".parse().ok(),
        b'z' => options.input_format = "zeek".parse().ok(),
        b'v' => options.input_format = "csv".parse().ok(),
        b'x' => options.input_format = "xml".parse().ok(),
        _ => options.input_format = "lines".parse().ok(),
    }
    (options, rest)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (file, (options, bytes)) = (tempfile::NamedTempFile::new().unwrap(), options(bytes));
    std::fs::write(&file, bytes).unwrap();
    let engine = Engine::init(Config::default().all_threads(0).clock(Clock::Event).zone("Europe/Rome")).unwrap();
    let rules = [
        "SELECT * FROM R",
        "SELECT * FROM R LAST 1 s",
        "ON INPUT INSERT INTO A SELECT r.*, e FROM R r LEFT JOIN UNNEST(r.epcList) e ON TRUE; SELECT e FROM A LAST 1 s",
    ];
    engine.create_statements(rules[bytes.len() % rules.len()], []).unwrap();
    drop(lisep_io::read(&engine, &[Input::new(&file)], &options, Arc::new(Deaf)));

    if let Ok(mut message) = MessageFormat::new(&options).unwrap().read(bytes.to_vec(), &engine, None) {
        while matches!(message.next_event(), Ok(Some(_))) {}
    }
});
