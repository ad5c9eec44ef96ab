//! The released command, which `.ci/release` builds and names in `RELEASED_LISEP`, and a load for it.

use serde_json::{Value as Json, json};

/// Each kind of state that the release has.
pub const RULES: &str = include_str!("../../../lisep/tests/engine/keyed.epl");

pub fn command() -> String {
    std::env::var("RELEASED_LISEP").expect("RELEASED_LISEP names the released command")
}

pub fn events() -> Vec<Json> {
    let mut random = fastrand::Rng::with_seed(1);
    let event = |index: u64| {
        let (k, v, kind) = (format!("k{}", random.u8(..5)), random.u8(1..100), random.choice(["A", "B", "C", "Read"]));
        let (ts, g) = (index * 2 + random.u64(..5), v % 3);
        json!({"_type": kind, "_id": index, "ts": ts, "k": k, "g": g, "v": v, "t": format!("t{g}"), "EPC": k, "Loc": g})
    };
    (0..900).map(event).collect()
}

/// Sums that were stored as events are added up in another order, which can change a last digit.
pub fn rounded(mut row: Json) -> Json {
    for value in row.as_object_mut().unwrap().values_mut().filter(|own| own.is_f64()) {
        *value = format!("{:.9e}", value.as_f64().unwrap()).into();
    }
    row
}
