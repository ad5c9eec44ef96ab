//! The delay from a send to its listener at 100,000 events a second, and the processor time that the engine takes.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lisep::{Config, Engine, listener};
use lisep_benches::workloads::orders;

const GAP: Duration = Duration::from_micros(10);
const REST: Duration = Duration::from_secs(2);

/// The sender spins to keep its pace, so its thread is left out, and only its time inside `send` is counted.
fn time_on_other_threads() -> Duration {
    let tasks = std::fs::read_dir("/proc/self/task").expect("processor time is measured on Linux").flatten();
    let others = tasks.filter(|task| task.file_name() != std::process::id().to_string().as_str());
    let nanos = |task: std::fs::DirEntry| {
        std::fs::read_to_string(task.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
    };
    Duration::from_nanos(others.filter_map(nanos).sum())
}

/// Each order's id is the time at which it is sent.
pub fn measure(config: Config, events: u64) {
    let (engine, mut orders) = (Engine::init(config).expect("the settings are valid"), orders(events));
    let (delays, epoch) = (Arc::new(Mutex::new(Vec::with_capacity(orders.len()))), Instant::now());
    let noted = Arc::clone(&delays);
    let note = listener(move |rows| {
        let delay = |row: lisep::Row| epoch.elapsed().as_nanos() as i64 - row.values()[0].as_i64().unwrap_or(0);
        noted.lock().expect("nothing panics").extend(rows.iter().map(delay));
    });
    engine.create_statement("SELECT id FROM Order FILTER amount < 20", [note], None).expect("the rule is valid");
    let sender = engine.sender("Order").expect("the name is valid");
    let (others, started, mut sending) = (time_on_other_threads(), Instant::now(), Duration::ZERO);
    for (order, index) in orders.iter_mut().zip(0..) {
        while started.elapsed() < GAP * index {
            std::hint::spin_loop();
        }
        let now = epoch.elapsed();
        order.id = now.as_nanos() as u64;
        sender.send(order).expect("the event is valid");
        sending += epoch.elapsed() - now;
    }
    engine.flush().expect("the engine runs");
    let cpu = (sending + time_on_other_threads() - others).div_duration_f64(started.elapsed());
    let others = time_on_other_threads();
    std::thread::sleep(REST);
    let idle = (time_on_other_threads() - others).div_duration_f64(REST);
    let mut delays = delays.lock().expect("nothing panics");
    delays.sort_unstable();
    let [p50, p99] = [50, 99].map(|percent| delays[delays.len() * percent / 100] as f64 / 1e3);
    println!(r#"{{"p50": {p50}, "p99": {p99}, "cpu": {cpu}, "idle_cpu": {idle}}}"#);
}
