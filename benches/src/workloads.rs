//! Each workload's events and statements. `ts` is the event's index, in milliseconds.

use lisep::Engine;
use serde::Serialize;

use crate::Random;

/// Its texts are shared, as an application's would be, so that the events stay small.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub id: u64,
    pub customer_code: &'static str,
    pub dept: &'static str,
    pub amount: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Payment {
    pub order_id: u64,
    pub amount: f64,
}

#[derive(Serialize)]
pub struct Reading {
    pub sensor: u64,
    pub value: f64,
    pub ts: u64,
}

#[derive(Serialize)]
pub struct Signal {
    /// The number of its type.
    #[serde(skip)]
    pub kind: usize,
    pub key: u64,
    pub v: f64,
    pub ts: u64,
}

#[derive(Serialize)]
pub struct Tick {
    pub symbol: &'static str,
    pub price: f64,
}

fn names(prefix: &str, count: u64) -> Vec<&'static str> {
    (0..count).map(|number| &*format!("{prefix}{number}").leak()).collect()
}

fn order_maker() -> impl FnMut(u64, &mut Random) -> Order {
    let (customers, departments) = (names("C", 1000), names("D", 4));
    move |id, random| Order {
        id,
        customer_code: customers[random.pick(1000) as usize],
        dept: departments[random.pick(4) as usize],
        amount: random.real(),
    }
}

pub fn orders(count: u64) -> Vec<Order> {
    let (mut random, mut order) = (Random::default(), order_maker());
    (0..count).map(|id| order(id, &mut random)).collect()
}

pub fn paid_orders(count: u64) -> Vec<(Order, Payment)> {
    let (mut random, mut order) = (Random::default(), order_maker());
    (0..count).map(|id| (order(id, &mut random), Payment { order_id: id, amount: random.real() })).collect()
}

pub fn readings(count: u64) -> Vec<Reading> {
    let mut random = Random::default();
    (0..count).map(|ts| Reading { sensor: random.pick(1000), value: random.real(), ts }).collect()
}

pub fn signals(count: u64, types: u64, keys: u64, has_value: bool) -> Vec<Signal> {
    let mut random = Random::default();
    (0..count)
        .map(|ts| Signal {
            kind: random.pick(types) as usize,
            key: random.pick(keys),
            v: if has_value { random.real() } else { 0.0 },
            ts,
        })
        .collect()
}

pub fn ticks(count: u64, symbols: u64) -> Vec<Tick> {
    let (mut random, names) = (Random::default(), names("S", symbols));
    (0..count).map(|_| Tick { symbol: names[random.pick(symbols) as usize], price: random.real() }).collect()
}

pub fn filter(batch: usize, below: u32) -> String {
    format!("SELECT o.amount FROM Order o BATCH {batch} FILTER o.amount < {below}")
}

pub const EQUALITY: &str = "o.id = p.orderId";
/// The same pairs, with nothing to hash on.
pub const INEQUALITY: &str = "o.id >= p.orderId AND o.id <= p.orderId";

pub fn join(batch: usize, below: u32, on: &str) -> String {
    format!(
        "SELECT o.amount, p.amount FROM Order o BATCH {batch}, Payment p BATCH {batch} INNER_JOIN o, p ON {on} WHERE o.amount < {below} ORDER BY p.amount"
    )
}

pub const SLIDING: &str = "SELECT sensor, AVG(value), MAX(value) FROM Reading LAST 10 s GROUP BY sensor";
pub const SEQUENCE: &str = "EACH SEQ(E1 a, E2, E3) USE NEXT WHERE [key] WITHIN 10 s DO SELECT a.v";

fn fifty_rules(rule: impl Fn(usize) -> String) -> String {
    (0..50).map(|number| rule(5 + number % 16) + " DO SELECT x.key;").collect()
}

pub fn shared_rules() -> String {
    fifty_rules(|x| format!("EACH AND(E1, E4, E2, E3, E{x} x) CONSUME DELETE CAPACITY 1"))
}

pub fn rte_cep() -> String {
    fifty_rules(|x| format!("EACH AND(AND(AND(E1, E4), AND(E2, E3)), E{x} x) WHERE [key] WITHIN 1 s"))
}

pub fn many_rules(count: u64) -> String {
    (0..count).map(|number| format!("SELECT * FROM Tick FILTER symbol = 'S{number}' AND price > 90;")).collect()
}

pub fn send_each<T: Serialize>(engine: &Engine, event_type: &str, events: impl IntoIterator<Item = T>) {
    let sender = engine.sender(event_type).expect("the name is valid");
    events.into_iter().for_each(|event| sender.send(&event).expect("the event is valid"));
}

pub fn send_paid_orders(engine: &Engine, pairs: &[(Order, Payment)]) {
    let [orders, payments] = ["Order", "Payment"].map(|name| engine.sender(name).expect("the name is valid"));
    pairs.iter().for_each(|(order, payment)| {
        orders.send(order).and_then(|()| payments.send(payment)).expect("the events are valid")
    });
}

/// As types `E1`, `E2` and so on.
pub fn send_signals(engine: &Engine, signals: &[Signal]) {
    let senders: Vec<_> =
        (1..=20).map(|number| engine.sender(&format!("E{number}")).expect("the name is valid")).collect();
    signals.iter().for_each(|signal| senders[signal.kind].send(signal).expect("the event is valid"));
}
