//! The library as a program would use it. The command's tests cover the forms that files come in.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use lisep::{Clock, Config, Engine, WhenFull};
use lisep_io::{Format, Input, InputFormat, Message, MessageFormat, Observer, Options, Writer};

#[derive(Default)]
struct Heard {
    warnings: Mutex<Vec<String>>,
    rejected: Mutex<Vec<u64>>,
    bytes: AtomicU64,
}

impl Observer for Heard {
    fn warn(&self, message: &str) {
        self.warnings.lock().unwrap().push(message.to_owned());
    }

    fn reject(&self, tag: u64, _: &str, _: &str) {
        self.rejected.lock().unwrap().push(tag);
    }

    fn progress(&self, bytes: u64) {
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
    }
}

#[test]
fn files_become_rows_in_time_order_and_all_else_goes_to_the_observer() {
    let folder = tempfile::tempdir().unwrap();
    let files: [(&str, &[u8]); 2] =
        [("a.csv", b"at;v;place\n3;1,5;caf\xe9\n1;2,5;bar\n"), ("b.jsonl", b"{\"at\":2,\"v\":4}\n{\"at\":\n")];
    let inputs = files.map(|(name, bytes)| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        Input::new(folder.path().join(name))
    });
    let engine = Engine::init(Config::default().clock(Clock::Event)).unwrap();
    let statements = engine.create_statements("SELECT SUM(v) AS total FROM R LAST 1 h", []).unwrap();
    let rows = engine.subscribe("s1", 10, WhenFull::Block).unwrap();
    let (heard, mut options) = (Arc::<Heard>::default(), Options::default());
    options.time_field = Some("at".to_owned());
    assert_eq!(lisep_io::read(&engine, &inputs, &options, heard.clone()).unwrap(), 4);
    engine.clean_up().unwrap();

    let (mut writer, mut bytes) = (Writer::new(Format::Csv, &[&statements[0]], None), Vec::new());
    rows.for_each(|row| assert_eq!(writer.write(&row.as_row(), &mut bytes).unwrap(), None));
    let totals = str::from_utf8(&bytes).unwrap().lines().map(|line| line.rsplit(',').next().unwrap());
    assert_eq!(totals.collect::<Vec<_>>(), ["total", "2.5", "6.5", "8.0"]);
    let places: Vec<_> = heard.rejected.lock().unwrap().iter().map(|tag| lisep_io::place(&inputs, *tag)).collect();
    assert!(matches!(places[..], [(name, 2)] if name.ends_with("b.jsonl")), "{places:?}");
    assert!(heard.warnings.lock().unwrap().iter().any(|warning| warning.contains("a.csv:2: this is not UTF-8")));
    assert_eq!(heard.bytes.load(Ordering::Relaxed) as usize, files[0].1.len() + files[1].1.len());
}

#[test]
fn an_input_that_cannot_be_used_is_an_error_that_names_it() {
    let engine = Engine::init(Config::default()).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, b"PK\x03\x04").unwrap();
    let error = lisep_io::read(&engine, &[Input::new(&file)], &Options::default(), Arc::<Heard>::default());
    let text = error.unwrap_err().to_string();
    assert!(text.contains(file.path().to_str().unwrap()) && text.contains("zip archive"), "{text}");
}

#[test]
fn a_broken_line_of_a_message_costs_only_itself() {
    let (mut message, mut seen) = (Message::new(b"{\"n\":1}\n{\"n\"\n{\"n\":3}".to_vec()).unwrap(), Vec::new());
    while let Some(event) = message.next_event().unwrap() {
        seen.push((event.line(), event.get("N").filter(|_| event.flaw().is_none()).and_then(|n| n.as_i64())));
    }
    assert_eq!(seen, [(1, Some(1)), (2, None), (3, Some(3))]);
}

#[test]
fn rows_that_were_adapted_before_a_sort_are_not_adapted_again_in_a_recovery() {
    let (folder, config) = (tempfile::tempdir().unwrap(), Config::default().clock(Clock::Event));
    let (file, data) = (folder.path().join("M.json"), folder.path().join("data"));
    std::fs::write(&file, r#"{"ts": 9, "times": [3, 1]}"#).unwrap();
    let engine = Engine::open(config.clone(), lisep::Storage::directory(&data)).unwrap();
    let rules = "ON INPUT INSERT INTO R SELECT t AS ts FROM M, UNNEST(times) t; SELECT times FROM M; SELECT COUNT(*) AS n FROM R LAST 1 h";
    engine.create_statements(rules, []).unwrap();
    lisep_io::read(&engine, &[Input::new(&file)], &Options::default(), Arc::<Heard>::default()).unwrap();
    engine.sync().unwrap();
    // A copy of the running engine's directory has no last checkpoint, as after a kill.
    let copy = tempfile::tempdir().unwrap();
    for entry in data.read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != "lock") {
        std::fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    let engine = Engine::open(config, lisep::Storage::directory(copy.path())).unwrap();
    let mut counts = engine.subscribe("s3", 9, WhenFull::Block).unwrap();
    engine.send_event("R", &serde_json::json!({"ts": 10})).unwrap();
    assert_eq!(counts.next().unwrap()["n"].as_i64(), Some(3));
}

#[test]
fn a_message_of_syslog_repeats_its_lines_only_so_often_in_all() {
    let line = |count: u32| format!("2025-03-03T08:00:00Z gate sshd[7]: message repeated {count} times: [ a]\n");
    let mut options = Options::default();
    options.input_format = Some(InputFormat::Syslog);
    let (engine, bytes) = (Engine::init(Config::default()).unwrap(), line(10_000).repeat(101) + &line(1));
    let mut message = MessageFormat::new(&options).unwrap().read(bytes.into(), &engine, Some("Log")).unwrap();
    let (mut good, mut flaws) = (0, Vec::new());
    while let Some(event) = message.next_event().unwrap() {
        match event.flaw() {
            Some(flaw) => flaws.push((event.line(), flaw.contains("limit of 1000000"))),
            None => good += 1,
        }
    }
    assert_eq!((good, flaws), (1_000_001, vec![(101, true)]));
}
