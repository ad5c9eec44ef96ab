//! Runs one workload on Varpulis, and prints its figures as a line of JSON: `varpulis-driver WORKLOAD EVENTS [RULES]`.
//!
//! Varpulis gets its synchronous engine, which has no channel to pay for, and ready-made events in batches.
//! It has no count-batched join and no consuming `AND`, and its sequences give other rows, so those are left out.

#[path = "../../../src/random.rs"]
mod random;

use std::time::{Duration, Instant};

use random::Random;
use varpulis_runtime::{Engine, Event};

const CAP: Duration = Duration::from_secs(30);

fn measure(events: u64, batch: u64, rules: &str, mut make: impl FnMut(&mut Random, i64) -> Event) {
    let mut engine = Engine::new_sync();
    engine.load(&varpulis_parser::parse(rules).expect("the rules parse")).expect("the rules load");
    let (mut random, mut sent, mut rows, mut elapsed) = (Random::default(), 0, 0, Duration::ZERO);
    while sent < events && elapsed < CAP {
        let timed = |ts: u64| {
            let time = chrono::DateTime::from_timestamp_millis(ts as i64).expect("the time is in range");
            make(&mut random, ts as i64).with_timestamp(time)
        };
        let some: Vec<Event> = (sent..events.min(sent + batch)).map(timed).collect();
        sent += some.len() as u64;
        let started = Instant::now();
        rows += engine.process_batch_sync_collect(some).expect("the events are taken").len();
        elapsed += started.elapsed();
    }
    println!(r#"{{"events": {sent}, "rows": {rows}, "seconds": {}}}"#, elapsed.as_secs_f64());
}

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let number = |at: usize| args[at].parse::<u64>().expect("a number");
    match args[0].as_str() {
        "filter" => {
            measure(number(1), 1000, "stream S = Order.where(amount < 20.0).emit(amount: amount)", |random, id| {
                Event::new("Order")
                    .with_field("id", id)
                    .with_field("customerCode", format!("C{}", random.pick(1000)))
                    .with_field("dept", format!("D{}", random.pick(4)))
                    .with_field("amount", random.real())
            })
        }
        "sliding" => {
            let rules = "stream S = Reading.partition_by(sensor).window(10s, sliding: 1ms)\
                .aggregate(mean: avg(value), peak: max(value)).emit(mean: mean, peak: peak)";
            measure(number(1), 1000, rules, |random, _| {
                Event::new("Reading").with_field("sensor", random.pick(1000) as i64).with_field("value", random.real())
            });
        }
        "many-rules" => {
            let rule =
                |n| format!("stream R{n} = Tick.where(symbol == \"S{n}\" and price > 90.0).emit(price: price)\n");
            measure(number(1), 100, &(0..number(2)).map(rule).collect::<String>(), |random, _| {
                Event::new("Tick")
                    .with_field("symbol", format!("S{}", random.pick(number(2))))
                    .with_field("price", random.real())
            });
        }
        other => panic!("there is no workload {other}"),
    }
}
