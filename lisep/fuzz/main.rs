//! Any text is a diagnostic, or statements that print back to the same tree, and that the engine can plan and run.
#![no_main]

use lisep::{Clock, Config, Engine, Record, Value};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let script = match epl::parse(text) {
        Ok(script) => script,
        Err(mistake) => return drop(mistake.render(text, "fuzz")),
    };
    for statement in &script {
        let printed = statement.to_string();
        // Printing may add parentheses, which count towards the limit on nesting.
        if printed.matches('(').count() < epl::MAX_NESTING as usize / 2 {
            assert_eq!(epl::parse(&printed).expect(&printed), std::slice::from_ref(statement), "{printed}");
        }
    }

    let config = Config::default()
        .all_threads(0)
        .clock(Clock::Event)
        .accept_any_action(true)
        .max_matches(100)
        .max_instances(200)
        .max_join_rows(100);
    let engine = Engine::init(config).unwrap();
    if let Err(mistake) = engine.create_statements(text, []) {
        return drop(mistake.to_string());
    }
    engine.explain();
    engine.check_partition_key("k");
    for n in 0..12 {
        let fields: [(_, Value); 5] =
            [("ts", (n * 700).into()), ("n", n.into()), ("k", (n % 2).into()), ("v", 1.5.into()), ("g", "x".into())];
        drop(engine.send_event(["A", "B", "R"][n as usize % 3], &Record::from_iter(fields)));
    }
    engine.clean_up().unwrap();
});
