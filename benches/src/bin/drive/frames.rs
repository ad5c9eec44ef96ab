//! The library on the payments of `frames.py`, as structs: `drive lisep frames EVENTS RULES`.

use lisep_benches::workloads::send_each;
use lisep_benches::{event_clock, run};
use serde::Serialize;

use crate::Driver;

const CARDS: u64 = 10_000;

#[derive(Serialize)]
struct Payment<'a> {
    ts: u64,
    card: &'a str,
    amount: f64,
}

/// As in `frames.py`.
fn scrambled(number: u64) -> u64 {
    let once = number.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (once ^ once >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93) >> 24
}

pub fn measure(driver: &Driver, rules: &str) {
    let cards = Vec::from_iter((0..CARDS).map(|card| format!("card-{card}")));
    let payment = |number: u64| Payment {
        ts: 1_767_225_600_000 + number,
        card: &cards[(scrambled(number) % CARDS) as usize],
        amount: (scrambled(number) / CARDS % 100_000) as f64 / 100.0,
    };
    let payments = Vec::from_iter((0..driver.events).map(payment));
    driver.print(run(event_clock(), rules, |engine| send_each(engine, "Payment", &payments)).outcome());
}
