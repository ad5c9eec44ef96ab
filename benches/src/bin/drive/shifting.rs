//! One engine under a load that shifts from filtering to a heavy join to a slow listener, at several settings.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use lisep::{Config, Engine, Stage, listener};
use lisep_benches::workloads::*;

const ROUNDS: usize = 15;
const SLOW_RULE: &str = "SELECT AVG(value), STDDEV(value), MEDIAN(value) FROM Reading LAST 2000";

fn settings() -> Vec<(&'static str, Config)> {
    let fixed = Config::default().all_threads(0).threads(Stage::From, 1);
    vec![
        ("auto", Config::default().auto_threads()),
        ("0", Config::default().all_threads(0)),
        ("from=1", fixed.clone()),
        ("from=1,join=2", fixed.clone().threads(Stage::Join, 2)),
        ("from=1,listeners=1", fixed.clone().threads(Stage::Listeners, 1)),
        ("from=1,join=2,listeners=1", fixed.threads(Stage::Join, 2).threads(Stage::Listeners, 1)),
    ]
}

/// Each phase's time, and a digest of all rows in their order.
fn once(config: Config, phases: [&dyn Fn(&Engine); 3]) -> ([Duration; 3], u64) {
    let (engine, digest) = (Engine::init(config).expect("the settings are valid"), Arc::new(AtomicU64::new(0)));
    let digesting = |work_per_row: u32| {
        let digest = Arc::clone(&digest);
        listener(move |rows| {
            let mut hasher = DefaultHasher::new();
            digest.load(Ordering::Relaxed).hash(&mut hasher);
            for row in rows {
                row.values()[0].as_f64().map(f64::to_bits).hash(&mut hasher);
                (0..work_per_row).for_each(|step| black_box(step).hash(&mut hasher));
            }
            digest.store(hasher.finish(), Ordering::Relaxed);
        })
    };
    let quick_rules = filter(100, 20).replace("Order", "Sale") + ";" + &join(100, 50, INEQUALITY);
    engine.create_statements(&quick_rules, [digesting(0)]).expect("the rules are valid");
    engine.create_statements(SLOW_RULE, [digesting(300)]).expect("the rule is valid");
    let times = phases.map(|send| {
        let started = Instant::now();
        send(&engine);
        engine.flush().expect("the engine runs");
        started.elapsed()
    });
    (times, digest.load(Ordering::Relaxed))
}

pub fn measure() {
    let (sales, pairs, readings) = (orders(1_000_000), paid_orders(200_000), readings(500_000));
    let filtering = |engine: &Engine| (0..4).for_each(|_| send_each(engine, "Sale", &sales));
    let joining = |engine: &Engine| send_paid_orders(engine, &pairs);
    let listening = |engine: &Engine| send_each(engine, "Reading", &readings);
    let events = [4 * sales.len(), 2 * pairs.len(), readings.len()];
    // The settings take turns, so that a noisy minute is spread over them all.
    let round =
        |_| settings().into_iter().map(|(_, config)| once(config, [&filtering, &joining, &listening])).collect();
    let rounds: Vec<Vec<_>> = (0..ROUNDS).map(round).collect();
    assert!(rounds.iter().flatten().all(|(_, digest)| *digest == rounds[0][0].1), "the settings give different rows");
    let entries = settings().into_iter().enumerate().map(|(setting, (name, _))| {
        let rates = [0, 1, 2].map(|phase| {
            let mut times: Vec<_> = rounds.iter().map(|round| round[setting].0[phase]).collect();
            times.sort();
            events[phase] as f64 / times[ROUNDS / 2].as_secs_f64()
        });
        format!(r#""{name}": {rates:?}"#)
    });
    println!("{{{}}}", entries.collect::<Vec<_>>().join(", "));
}
