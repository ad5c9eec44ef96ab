//! Row patterns over 100,000 text keys, whose prices and orders come in runs.

use serde::Serialize;

use crate::Random;

const KEYS: u64 = 100_000;
/// An order is opened, has buys and sells, and is closed.
const OPEN: u8 = 0;
const BUY: u8 = 1;
const CLOSE: u8 = 3;

#[derive(Serialize)]
pub struct Trade {
    pub account: &'static str,
    pub price: f64,
    pub kind: u8,
    pub size: u32,
}

/// Each key's price rises and falls in turn, and each stretch is also one order. On average one has `mean` rows between
/// its first and its last.
pub fn trades(count: u64, mean: u64) -> Vec<Trade> {
    let mut random = Random::default();
    let name = |random: &mut Random| format!("account-{:08x}-{:012x}", random.pick(1 << 32), random.pick(1 << 48));
    // With the price, its direction, and the rows that are left of the stretch.
    let mut keys: Vec<(&str, f64, f64, u64)> = (0..KEYS).map(|_| (&*name(&mut random).leak(), 1e6, 1.0, 0)).collect();
    let trade = |_| {
        let (account, price, direction, left) = &mut keys[random.pick(KEYS) as usize];
        let kind = match *left {
            0 => {
                (*direction, *left) = (-*direction, 3 + random.pick(2 * mean - 1));
                OPEN
            }
            1 => CLOSE,
            _ => BUY + random.pick(2) as u8,
        };
        (*price, *left) = (*price + *direction * (1 + random.pick(100)) as f64, *left - 1);
        Trade { account, price: *price, kind, size: 1 + random.pick(100) as u32 }
    };
    (0..count).map(trade).collect()
}

/// Each ends in a row of its own, since Esper reports a match as soon as it has one.
pub fn rules(workload: &str) -> Option<String> {
    let clauses = match workload {
        "v-shape" => {
            "MEASURES LAST(DOWN.price) AS v, S.price AS top, LAST(UP.price) AS back PATTERN (S DOWN+ UP+ E)
             DEFINE DOWN AS price < PREV(price), UP AS price > PREV(price), E AS price < PREV(price)"
        }
        "rising-run" => {
            "MEASURES COUNT(UP.price) AS v, S.price AS low, LAST(UP.price) AS high PATTERN (S UP+ E)
             DEFINE UP AS price > PREV(price), E AS price < PREV(price)"
        }
        "alternation" => {
            "MEASURES SUM(B.size) AS v, C.price AS closing PATTERN (O (B | S)+ C)
             DEFINE O AS kind = 0, B AS kind = 1, S AS kind = 2, C AS kind = 3 AND SUM(B.size) > SUM(S.size)"
        }
        _ => return None,
    };
    Some(format!("SELECT v, account FROM Trade MATCH_RECOGNIZE (PARTITION BY account {clauses})"))
}
