//! `--output-key`: Java's partitions, and the manual's two jobs.

use std::collections::BTreeMap;

use rdkafka::Message;
use serde_json::json;

use crate::{Kafka, Reader, output_of, peer};

fn partitions_by_key(reader: &Reader) -> BTreeMap<Vec<u8>, i32> {
    reader.messages.values().flatten().map(|own| (own.key().unwrap().to_vec(), own.partition())).collect()
}

#[test]
fn rows_go_where_java_puts_their_key_and_a_second_job_can_group_by_it() {
    let kafka = Kafka::start();
    [("payments", 3), ("by-shop", 7), ("java", 7)].iter().for_each(|(topic, count)| kafka.create(topic, *count));
    let shops = Vec::from_iter((0..40).map(|n| if n % 2 == 0 { json!(n * 999) } else { json!(format!("café {n}")) }));
    for (n, shop) in shops.iter().enumerate() {
        for card in 0..3 {
            // One producer writes whole numbers as floats.
            let shop = shop.as_f64().filter(|_| card == 0).map_or(shop.clone(), |own| json!(own));
            kafka.put("payments", card, "", json!({"card": card, "shop": shop, "ts": 1_700_000_000 + n}).to_string());
        }
    }
    let keys = Vec::from_iter(shops.iter().map(|own| own.to_string().replace('"', "")));
    output_of(&mut peer(&["produce", &kafka.address(), "java", &kafka.file(&keys.join("\n"))]));

    let first = "--group first --key card --input payments --output by-shop";
    let mut refused = kafka.worker("SELECT card FROM Payment", &format!("{first} --output-key shop"));
    assert_eq!(
        (refused.wait(), refused.wait_to_say("--output-key: `s1` has no column").starts_with(" `shop`")),
        (Some(2), true)
    );
    let _first = kafka.worker("INSERT INTO Sale SELECT card, shop FROM Payment", &format!("{first} --output-key shop"));
    assert_eq!(
        partitions_by_key(kafka.reader("by-shop", 7).wait_for(120)),
        partitions_by_key(kafka.reader("java", 7).wait_for(40))
    );

    let rules = "SELECT shop, COUNT(*) AS n FROM Sale LAST 1 h PER shop HAVING COUNT(*) = 3";
    let second = kafka.worker(rules, "--group second --key shop --input by-shop --output totals --late now");
    assert_eq!(kafka.reader("totals", 7).wait_for(40).catch_up(), 40);
    assert_eq!(crate::metric(&second, "dead_letters"), 0.0);

    let unkeyed = kafka.worker("SELECT card FROM Payment", "--group third --key card --input payments --output java");
    unkeyed.wait_to_say("`java` has 7 partitions and the input has 3");
}
