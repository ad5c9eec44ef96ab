//! An everyday rule by From's threads: `drive lisep (cores | cores-queued) EVENTS THREADS WORKLOAD`.
//!
//! With `cores-queued` all events wait before the clock starts, so that no sender takes a core.

use std::sync::mpsc;
use std::time::Instant;

use lisep::{Engine, Stage, listener};
use lisep_benches::everyday::{Traffic, rules};
use lisep_benches::workloads::send_each;
use lisep_benches::{event_clock, start};

pub fn measure(workload: &str, events: u64, threads: usize, is_queued: bool) {
    let (traffic, rules) = (Traffic::new(events), rules(workload).expect("there is such a workload"));
    let config = event_clock().all_threads(0).threads(Stage::From, threads);
    let (engine, rows) = start(if is_queued { config.queue(Stage::From, events as usize) } else { config }, &rules);
    traffic.prepare(&engine, &rules);
    engine.flush().expect("the engine runs");
    let send = || send_each(&engine, "Visit", &traffic.visits);
    let gate = is_queued.then(|| hold_up(&engine)).inspect(|_| send());
    let (started, before) = (Instant::now(), processor_seconds());
    gate.map_or_else(send, drop);
    engine.flush().expect("the engine runs");
    let (seconds, after) = (started.elapsed().as_secs_f64(), processor_seconds());
    let [first, others] = [0, 1].map(|at| after[at] - before[at]);
    println!(
        r#"{{"events": {events}, "rows": {}, "seconds": {seconds}, "first": {first}, "others": {others}}}"#,
        rows()
    );
}

/// From waits in a listener until the result is dropped.
fn hold_up(engine: &Engine) -> mpsc::Sender<()> {
    let (gate, opened) = mpsc::channel();
    let id = engine.create_statement("SELECT n FROM Gate", [listener(move |_| _ = opened.recv())], None);
    engine
        .send_event("Gate", &lisep::Record::from_iter([("ts", 0)]))
        .and(id)
        .and_then(|id| engine.remove_statement(&id))
        .expect("the engine runs");
    gate
}

/// What From's first thread has used of the processors, and what its others have.
fn processor_seconds() -> [f64; 2] {
    let mut seconds = [0.0; 2];
    for thread in std::fs::read_dir("/proc/self/task").expect("time is measured on Linux").flatten() {
        let read = |file| std::fs::read_to_string(thread.path().join(file)).unwrap_or_default();
        let nanos: f64 = read("schedstat").split(' ').next().and_then(|own| own.parse().ok()).unwrap_or(0.0);
        if let Some(rest) = read("comm").trim().strip_prefix("lisep-from") {
            seconds[usize::from(!rest.is_empty())] += nanos / 1e9;
        }
    }
    seconds
}
