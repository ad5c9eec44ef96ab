//! Every conformance case gives the same rows if the engine is stopped and brought back after each event.
//!
//! `MORE_CASES` may list further `.cases` files, as `PATH` lists folders.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use lisep::{Archive, Config, Engine, Entry, Row, Storage, Timestamp, listener};
use serde_json::Value as Json;

struct Case {
    name: String,
    rules: String,
    config: Config,
    events: Vec<Json>,
    until: Option<Timestamp>,
}

/// Those whose rules are valid.
fn cases() -> Vec<Case> {
    let own = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/cases")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let more: Vec<PathBuf> = std::env::var_os("MORE_CASES").iter().flat_map(std::env::split_paths).collect();
    let texts: Vec<String> =
        own.chain(more).map(|file| format!("\n{}", std::fs::read_to_string(file).unwrap())).collect();
    let cases: Vec<_> = texts.iter().flat_map(|text| text.split("\n=== ").skip(1)).filter_map(parse).collect();
    assert!(cases.len() > 80, "only {} cases", cases.len());
    cases
}

fn parse(text: &str) -> Option<Case> {
    let section = |name: &str| text.split("\n--- ").find_map(|part| part.strip_prefix(name)).unwrap_or_default();
    let (name, rules) = text.split("\n--- ").next()?.split_once('\n')?;
    let flags = shlex::split(section("flags")).unwrap();
    let flag = |name: &str| {
        flags.iter().position(|own| *own == format!("--{}", name.replace('_', "-"))).map(|at| &flags[at + 1])
    };
    let mut settings = toml::Table::from_iter([("clock".to_owned(), "event".into())]);
    for key in ["lateness", "late", "max_skew", "max_ahead", "zone", "time_format", "time_unit"] {
        settings.extend(flag(key).map(|value| (key.to_owned(), value.as_str().into())));
    }
    let config = settings.try_into::<Config>().unwrap().accept_any_action(true).track_causes(true);
    let statements = Engine::init(config.clone().all_threads(0)).unwrap().create_statements(rules, []).ok()?;
    let with_type = |mut event: Json| {
        event.as_object_mut()?.entry("_type").or_insert(statements.first()?.reads().next()?.into());
        Some(event)
    };
    let events = section("input").lines().filter_map(|line| with_type(serde_json::from_str(line).ok()?)).collect();
    let read = |text: &String| config.time_reader().unwrap().read(&text.as_str().into()).unwrap();
    Some(Case { name: name.to_owned(), rules: rules.to_owned(), events, until: flag("until").map(read), config })
}

fn describe(row: Row) -> String {
    format!("{} {} {:?} {row} {:?}", row.statement(), row.sequence(), row.time(), row.input_causes())
}

impl Case {
    /// `between` has the engine before each event, and at the end.
    fn feed(&self, mut engine: Engine, mut between: impl FnMut(Engine, usize) -> Engine) -> Engine {
        for (index, event) in self.events.iter().enumerate() {
            engine = between(engine, index);
            drop(engine.send_event(event["_type"].as_str().unwrap(), event));
        }
        self.until.into_iter().for_each(|until| engine.advance_time(until).unwrap());
        between(engine, self.events.len())
    }

    fn rows(&self, is_restored: bool, ends: bool) -> Vec<String> {
        let (sender, rows) = mpsc::channel();
        let record = listener(move |rows| rows.iter().for_each(|row| sender.send(describe(row)).unwrap()));
        let engine = Engine::init(self.config.clone()).unwrap();
        engine.create_statements(&self.rules, [record.clone()]).unwrap();
        let restore = |engine: Engine, index: usize| {
            let config = self.config.clone().all_threads(if index % 4 == 3 { 2 } else { 0 });
            if is_restored {
                Engine::restore(config, &engine.suspend().unwrap(), [record.clone()]).unwrap()
            } else {
                engine
            }
        };
        let engine = self.feed(engine, restore);
        if ends { engine.clean_up() } else { engine.suspend().map(drop) }.unwrap();
        rows.try_iter().collect()
    }
}

#[test]
fn a_restore_after_each_event_changes_no_row() {
    let mut rows = 0;
    for case in cases() {
        let unbroken = case.rows(false, true);
        assert_eq!(case.rows(true, true), unbroken, "{}", case.name);
        rows += unbroken.len();
    }
    assert!(rows > 200, "only {rows} rows");
}

#[test]
fn recovery_from_the_journal_alone_changes_no_row() {
    for case in cases() {
        let folder = tempfile::tempdir().unwrap();
        let checkpoint = folder.path().join("checkpoint");
        let open = || {
            Engine::open(case.config.clone(), Storage::directory(folder.path()).checkpoint_every(Duration::MAX))
                .unwrap()
        };
        let engine = open();
        let first = std::fs::read(&checkpoint).unwrap();
        engine.create_statements(&case.rules, []).unwrap();
        let forget_the_state = |engine: Engine, index: usize| {
            if index != case.events.len() / 2 {
                return engine;
            }
            drop(engine);
            std::fs::write(&checkpoint, &first).unwrap();
            open()
        };
        drop(case.feed(engine, forget_the_state));
        let stored = Archive::open(folder.path()).unwrap().rows().map(|entry| match entry.unwrap() {
            Entry::Row(row) => describe(row.as_row()),
            other => panic!("{other:?} is no row"),
        });
        assert_eq!(stored.collect::<Vec<_>>(), case.rows(false, false), "{}", case.name);
    }
}
