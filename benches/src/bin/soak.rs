//! Mixed statements under load, with changes, checkpoints and restarts, beside a plain engine with no threads.
//!
//! `soak [MINUTES]` fails if their rows ever differ, or if the second half needs more memory than the first.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lisep::{Config, Engine, Error, Listener, Storage, listener};
use lisep_benches::{Random, event_clock, memory};
use serde::Serialize;

/// It has every kind of state.
const RULES: &str = include_str!("../../../lisep/tests/store/load.epl");
const CHANGING: [&str; 4] = [
    "SELECT k, AVG(x) FROM A LAST 2 s GROUP BY k",
    "EACH SEQ(B b, NOT C) WHERE [k] WITHIN 300 ms DO SELECT b.n",
    "SELECT k, COUNT(DISTINCT n) FROM C TUMBLE 1 s GROUP BY k",
    "SELECT a.n FROM A a LAST 50 ms JOIN C c LAST 50 ms ON a.k = c.k",
];
const EVENTS_A_SECOND: u64 = 20_000;

#[derive(Serialize)]
struct Event {
    ts: u64,
    k: String,
    n: u64,
    x: f64,
    most: u64,
    epc: u64,
    loc: u64,
}

/// An engine, and the count and digest of its rows in order.
struct Side {
    engine: Engine,
    seen: Arc<Mutex<(u64, DefaultHasher)>>,
}

impl Side {
    fn new(engine: Engine) -> Result<Self, Error> {
        let side = Self { engine, seen: Arc::default() };
        side.engine.create_statements(RULES, [side.digest()]).map(|_| side)
    }

    fn digest(&self) -> Listener {
        let seen = Arc::clone(&self.seen);
        listener(move |rows| {
            let (count, hasher) = &mut *seen.lock().expect("no holder panics");
            *count += rows.len() as u64;
            rows.iter().for_each(|row| (row.statement(), row.sequence(), row.time(), row.to_string()).hash(hasher));
        })
    }

    /// A second's events and one change. Keys, tags and names keep changing, so whatever is not let go shows.
    fn work(&self, second: u64, random: &mut Random) -> Result<(), Error> {
        for index in second * EVENTS_A_SECOND..(second + 1) * EVENTS_A_SECOND {
            let event_type = ["Limits", "Read", "A", "A", "B", "B", "C", "C"][random.pick(8) as usize];
            let (ts, k, n) = (index * 5 + random.pick(20), format!("k{}", random.pick(8)), random.pick(100));
            let (epc, loc) = (index / 100 + random.pick(4), random.pick(3));
            self.engine.send_event(event_type, &Event { ts, k, n, x: random.real(), most: n, epc, loc })?;
        }
        let text = |random: &mut Random| CHANGING[random.pick(CHANGING.len() as u64) as usize];
        self.engine.create_statement(text(random), [self.digest()], Some(&format!("passing {second}")))?;
        if let Some(older) = second.checked_sub(2) {
            self.engine.replace_statement(&format!("passing {older}"), text(random))?;
        }
        second.checked_sub(4).map_or(Ok(()), |oldest| self.engine.remove_statement(&format!("passing {oldest}")))
    }

    fn so_far(&self) -> Result<(u64, u64), Error> {
        self.engine.flush()?;
        let seen = self.seen.lock().expect("no holder panics");
        Ok((seen.0, seen.1.finish()))
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let minutes: u64 = std::env::args().nth(1).map_or(Ok(20), |text| text.parse())?;
    let (folder, config): (_, Config) = (tempfile::tempdir()?, event_clock().lateness(Duration::from_millis(30)));
    let storage = Storage::directory(folder.path()).checkpoint_every(Duration::from_secs(2)).keep_bytes(256 << 20);
    let open = || Engine::open(config.clone().all_threads(2), storage.clone());
    let (mut tried, model) = (Side::new(open()?)?, Side::new(Engine::init(config.clone().all_threads(0))?)?);
    let (started, mut randoms, mut sizes) = (Instant::now(), [Random::default(), Random::default()], Vec::new());
    for second in 0..minutes * 60 {
        tried.work(second, &mut randoms[0])?;
        model.work(second, &mut randoms[1])?;
        assert_eq!(tried.so_far()?, model.so_far()?, "the rows differ in second {second}");
        if (second + 1) % 60 == 0 {
            sizes.push(memory("VmRSS") as f64 / 1e6);
            println!("minute {}: {} rows, {:.1} MB", sizes.len(), model.so_far()?.0, sizes[sizes.len() - 1]);
        }
        // Only in the first quarter, so that a restart cannot hide a leak.
        if second % 60 == 30 && second < minutes * 15 {
            tried.engine.suspend()?;
            tried.engine = open()?;
            tried
                .engine
                .statements()
                .iter()
                .try_for_each(|own| tried.engine.add_statement_listener(own.id(), tried.digest()))?;
        }
        std::thread::sleep(Duration::from_secs(second + 1).saturating_sub(started.elapsed()));
    }
    let (early, late) = sizes.split_at(sizes.len().div_ceil(2));
    let peak = |sizes: &[f64]| sizes.iter().copied().fold(0.0, f64::max);
    assert!(peak(late) <= peak(early) * 1.1, "memory has grown");
    Ok(())
}
