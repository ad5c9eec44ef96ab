//! Embeds the engine: typed events in, a listener and a channel out, and a function of the host's.
//!
//! `cargo run --bin embedding`

use lisep::{Config, Engine, Value, WhenFull, listener};
use serde::{Deserialize, Serialize};

#[derive(Serialize)]
struct Order<'a> {
    id: u32,
    customer: &'a str,
    amount: f64,
}

#[derive(Serialize)]
struct Payment {
    order: u32,
    amount: f64,
}

#[derive(Debug, Deserialize)]
struct Shortfall {
    id: u32,
    missing: f64,
}

fn main() -> Result<(), lisep::Error> {
    let with_tax = |arguments: &[Value]| arguments.first().and_then(Value::as_f64).map(|net| net * 1.25).into();
    let engine = Engine::init(Config::default().function("WITH_TAX", with_tax))?;

    let print = listener(|rows| rows.iter().for_each(|row| println!("{}: {row}", row.statement())));
    engine.create_statement("SELECT id, customer FROM Order FILTER amount > 30000", [print], Some("big-orders"))?;

    let underpaid = engine.create_statement(
        "SELECT o.id, WITH_TAX(o.amount) - p.amount AS missing
         FROM Order o LAST 1 h JOIN Payment p LAST 1 h ON o.id = p.order
         WHERE p.amount < WITH_TAX(o.amount)",
        [],
        None,
    )?;
    let shortfalls = engine.subscribe(&underpaid, 1000, WhenFull::Block)?;

    let orders = engine.sender("Order")?;
    orders.send(&Order { id: 1, customer: "C7", amount: 40_000.0 })?;
    orders.send(&Order { id: 2, customer: "C9", amount: 80.0 })?;
    engine.send_event("Payment", &Payment { order: 1, amount: 50_000.0 })?;
    engine.send_event("Payment", &Payment { order: 2, amount: 80.0 })?;
    engine.clean_up()?;

    for row in shortfalls {
        let Shortfall { id, missing } = row.deserialize()?;
        println!("order {id} is short by {missing}");
    }
    Ok(())
}
