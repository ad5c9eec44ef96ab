//! Finds the stage that limits a workload from `stats`, and gives it threads.
//!
//! `cargo run --release --bin tuning`

use std::time::Instant;

use lisep::{Config, Engine, Stage};

#[derive(serde::Serialize)]
struct Offer {
    price: f64,
}

/// With no equality to hash on, every bid of a batch meets every ask.
const NEAR_MISSES: &str = "SELECT b.price AS bid, a.price AS ask FROM Bid b BATCH 200, Ask a BATCH 200
    INNER_JOIN b, a ON b.price < a.price AND a.price - b.price < 0.01";

/// Runs the workload, prints where the time went, and returns the busiest stage.
fn measure(title: &str, config: Config) -> Result<Stage, lisep::Error> {
    let engine = Engine::init(config)?;
    engine.create_statement(NEAR_MISSES, [], None)?;
    let (bids, asks, started) = (engine.sender("Bid")?, engine.sender("Ask")?, Instant::now());
    for n in 0..100_000_u32 {
        bids.send(&Offer { price: f64::from(n * 7919 % 10_007) / 100.0 })?;
        asks.send(&Offer { price: f64::from(n * 6007 % 10_009) / 100.0 })?;
    }
    engine.clean_up()?;

    let stats = engine.stats();
    println!("{title}: {} rows in {:.2?}", stats.statements[0].rows, started.elapsed());
    for stage in stats.stages.iter().filter(|stage| stage.messages > 1) {
        println!(
            "  {:<10} {} threads, working {:>9.2?}, blocked {:>9.2?}",
            stage.stage, stage.threads, stage.service, stage.blocked
        );
    }
    Ok(stats.stages.iter().max_by_key(|stage| stage.service).map_or(Stage::From, |busiest| busiest.stage))
}

fn main() -> Result<(), lisep::Error> {
    let busiest = measure("default settings", Config::default())?;
    let cores = std::thread::available_parallelism().map_or(2, usize::from);
    measure(&format!("{cores} threads for {busiest}"), Config::default().threads(busiest, cores))?;
    Ok(())
}
