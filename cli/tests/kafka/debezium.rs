//! Debezium itself on PostgreSQL, with its defaults; and its other forms, as its documentation and source give them.

use std::process::Command;

use serde_json::{Value as Json, json};

use crate::support::{Process, free_port, wait_for};
use crate::{Kafka, metric, output_of, peer};

const SCHEMA: &str = "
    CREATE TABLE orders (id int PRIMARY KEY, item int, amount numeric(10, 2), rate numeric, due date, placed timestamp,
        paid timestamptz, parts numeric(4, 1)[]);
    ALTER TABLE orders REPLICA IDENTITY FULL;
    CREATE TABLE items (id numeric(6) PRIMARY KEY, stock int, notes text);
    ALTER TABLE items ALTER notes SET STORAGE EXTERNAL;
    INSERT INTO items VALUES (1, 5, repeat('x', 9000)), (2, 6, 'short')";
const RULES: &str = "
    CREATE TABLE items (id INT, stock INT, notes TEXT) KEY id;
    CREATE STATEMENT change AS SELECT _op, amount, rate, due, placed, paid, parts, _before.amount AS was, _before.due AS was_due
        FROM orders;
    CREATE STATEMENT look AS SELECT (SELECT SUM(i.stock) FROM items i) AS stock, (SELECT SUM(LENGTH(i.notes)) FROM items i) AS notes
        FROM Look";

struct Database {
    process: Process,
    port: String,
    _folder: tempfile::TempDir,
}

impl Database {
    fn start() -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port().to_string());
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/peers/database");
        let process = Process::start(Command::new(script).arg(folder.path()).arg(&port));
        process.wait_to_say("ready to accept connections");
        Self { process, port, _folder: folder }
    }

    fn run(&self, statements: &str) {
        output_of(Command::new("psql").args(["-h", "127.0.0.1", "-p", &self.port, "-U", "postgres", "-c", statements]));
    }
}

impl Drop for Database {
    /// A kill would leave its other processes running.
    fn drop(&mut self) {
        self.process.signal("QUIT");
        self.process.wait();
    }
}

#[test]
fn debeziums_own_messages_are_read_as_the_database_meant_them() {
    let (kafka, database) = (Kafka::start(), Database::start());
    ["db.public.orders", "db.public.items", "looks"].iter().for_each(|topic| kafka.create(topic, 1));
    database.run(SCHEMA);
    let settings = format!(
        "name=test\nconnector.class=io.debezium.connector.postgresql.PostgresConnector\ntopic.prefix=db\nplugin.name=pgoutput
        database.hostname=127.0.0.1\ndatabase.port={}\ndatabase.user=postgres\ndatabase.password=none\ndatabase.dbname=postgres
        offset.storage=org.apache.kafka.connect.storage.MemoryOffsetBackingStore\nskipped.operations=none",
        database.port
    );
    let _debezium = Process::start(&mut peer(&["debezium", &kafka.address(), &settings]));
    let mut items = kafka.reader("db.public.items", 1);
    items.wait_for(2);
    let start = |name: &str, flags: &str| {
        kafka.worker(
            RULES,
            &format!("--group {name} --key id --output {name} --show {name} --table items=db.public.items {flags}"),
        )
    };
    let changes = start("change", "--input db.public.orders --zone Europe/Berlin");
    database.run("INSERT INTO orders VALUES (1, 1, 1234.56, -0.125, '2025-03-09', '2025-03-09 10:00:00.000001', '2025-03-09 12:00+02', '{1.5,-2}')");
    database.run("UPDATE orders SET amount = -0.01, rate = NULL, due = 'infinity', placed = 'infinity', paid = 'infinity', parts = NULL");
    database.run("UPDATE orders SET due = '-infinity', placed = '-infinity', paid = '-infinity'");
    database.run("UPDATE orders SET due = '9999-12-31', placed = '9999-12-31 23:59:59', paid = '9999-12-31 23:59:59Z'");
    database.run("DELETE FROM orders");
    database.run("TRUNCATE orders");
    let (due, none, end, dawn) = ("2025-03-08T23:00:00Z", Json::Null, "9999-12-30T00:00:00Z", "0001-01-01T00:00:00Z");
    let expected = json!([
        [
            "change",
            "insert",
            1234.56,
            -0.125,
            due,
            "2025-03-09T10:00:00.000001Z",
            "2025-03-09T10:00:00Z",
            [1.5, -2.0],
            none,
            none
        ],
        ["change", "update", -0.01, none, end, end, end, none, 1234.56, due],
        ["change", "update", -0.01, none, dawn, dawn, dawn, none, -0.01, end],
        ["change", "update", -0.01, none, end, end, end, none, -0.01, dawn],
        ["change", "delete", -0.01, none, end, end, end, none, -0.01, end],
        ["change", "truncate", none, none, none, none, none, none, none, none],
    ]);
    assert_eq!(kafka.reader("change", 1).wait_for(6).values(0), expected);

    let (looker, mut looks, mut count) = (start("look", "--input Look=looks"), kafka.reader("look", 1), 0);
    let mut after = |statements: &str, stock: i64| {
        database.run(statements);
        wait_for(statements, || {
            kafka.put("looks", 0, "", "{}");
            count += 1;
            looks.wait_for(count).rows(0).pop().filter(|row| row["stock"] == stock).map(|row| row["notes"].clone())
        })
    };
    assert_eq!(after("UPDATE items SET stock = 50 WHERE id = 1", 56), 9005);
    assert!(
        String::from_utf8_lossy(rdkafka::Message::payload(&items.wait_for(3).messages[&0][2]).unwrap())
            .contains("__debezium_unavailable_value")
    );
    assert_eq!(after("DELETE FROM items WHERE id = 2", 50), 9000);
    assert_eq!(after("TRUNCATE items; INSERT INTO items VALUES (3, 7, 'new')", 7), 3);
    assert_eq!([&changes, &looker].map(|worker| metric(worker, "dead_letters")), [0.0; 2]);
}

#[test]
fn debeziums_other_forms_are_read() {
    let kafka = Kafka::start();
    for form in [flattened, without_schema, declared_otherwise, timed_table, mongo] {
        form(&kafka);
    }
}

/// Runs `rules` on these keys and values as input, after the table `T` has had the same.
fn run(kafka: &Kafka, name: &str, rules: &str, messages: &[(Json, Json)]) -> Process {
    let text = |own: &Json| if own.is_null() { String::new() } else { own.to_string() };
    for topic in ["in", "table"].map(|end| format!("{name}-{end}")) {
        kafka.create(&topic, 1);
        messages.iter().for_each(|(key, value)| kafka.put(&topic, 0, text(key), text(value)));
    }
    let worker = kafka
        .worker(rules, &format!("--group {name} --key id --input {name}-in --table T={name}-table --output {name}"));
    worker.wait_to_say("running partitions");
    worker
}

fn flattened(kafka: &Kafka) {
    let rules = "CREATE TABLE T (id INT, note TEXT) KEY id; SELECT e._op, e.note, (SELECT MAX(t.note) FROM T t) AS kept FROM E e";
    let rows = [
        json!({"id": 1, "note": "a", "__deleted": "false"}),
        json!({"id": 2, "note": "b", "__deleted": "false", "__op": "c"}),
        json!({"id": 1, "note": "__debezium_unavailable_value", "__deleted": false}),
        json!({"id": 2, "note": "b", "__deleted": "true"}),
        json!({"schema": null, "payload": null}),
    ];
    let worker = run(kafka, "flat", rules, &rows.map(|row| (json!({"id": 2}), row)));
    let expected = json!([
        ["s1", "upsert", "a", "a"],
        ["s1", "insert", "b", "a"],
        ["s1", "upsert", null, "a"],
        ["s1", "delete", "b", "a"]
    ]);
    assert_eq!(kafka.reader("flat", 1).wait_for(4).values(0), expected);
    worker.wait_to_say("`E.note` is NULL where Debezium had no value for it");
}

fn update(before: Json, after: Json) -> Json {
    json!({"op": "u", "before": before, "after": after, "source": {"connector": "postgresql", "table": "E", "ts_ms": 1000}})
}

fn without_schema(kafka: &Kafka) {
    let rules = "CREATE TABLE T (id INT) KEY id; CREATE EVENT E (id INT, due TIMESTAMP, placed TIMESTAMP, rate FLOAT, tags LIST, _before RECORD);
        SELECT due, placed, rate, tags, _before.due AS was FROM E";
    let after = json!({"id": 1, "due": 20156, "placed": 1_741_514_400_000_000_i64, "rate": {"scale": 1, "value": "Dw=="}, "tags": ["__debezium_unavailable_value"]});
    let worker = run(kafka, "bare", rules, &[(Json::Null, update(json!({"id": 1, "due": -1, "tags": ["a"]}), after))]);
    let expected = json!([["s1", "2025-03-09T00:00:00Z", "2025-03-09T10:00:00Z", 1.5, ["a"], "1969-12-31T00:00:00Z"]]);
    assert_eq!(kafka.reader("bare", 1).wait_for(1).values(0), expected);
    worker.wait_to_say("has Debezium's changes without their schema, so a DECIMAL stays base64");
}

fn declared_otherwise(kafka: &Kafka) {
    let rules = "CREATE TABLE T (id INT) KEY id; CREATE EVENT E (id INT, days INT, due TIMESTAMP, price TEXT, whole INT); SELECT days, due, price, whole FROM E";
    let date = |field| json!({"field": field, "type": "int32", "name": "io.debezium.time.Date"});
    let decimal = |field| json!({"field": field, "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "1"}});
    let fields = [date("days"), date("due"), decimal("price"), decimal("whole")];
    let schema = json!({"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": fields}]});
    let payload = update(Json::Null, json!({"id": 1, "days": 2, "due": 2, "price": "Dw==", "whole": "FA=="}));
    let _worker = run(kafka, "declared", rules, &[(Json::Null, json!({"schema": schema, "payload": payload}))]);
    assert_eq!(kafka.reader("declared", 1).wait_for(1).values(0), json!([["s1", 2, "1970-01-03T00:00:00Z", "1.5", 2]]));
}

fn timed_table(kafka: &Kafka) {
    let rules = "CREATE TABLE T (id INT, note TEXT, at TIMESTAMP) KEY id TIME at;
        SELECT (SELECT COUNT(*) FROM T t) AS count, (SELECT MAX(t.note) FROM T t) AS note FROM E FILTER id = 9";
    let row = |id, note| update(Json::Null, json!({"id": id, "note": note, "at": "2025-01-01"}));
    let mut changes = [
        row(1, "old"),
        json!({"op": "t"}),
        row(2, "big"),
        row(2, "__debezium_unavailable_value"),
        update(Json::Null, json!({"id": 9})),
    ];
    changes[1]["source"] = changes[0]["source"].clone();
    changes[4]["source"]["ts_ms"] = json!(1_750_000_000_000_i64);
    let _worker = run(kafka, "timed", rules, &changes.map(|change| (Json::Null, change)));
    assert_eq!(kafka.reader("timed", 1).wait_for(1).values(0), json!([["s1", 1, "big"]]));
}

fn mongo(kafka: &Kafka) {
    let rules = "CREATE TABLE T (id TEXT, n INT) KEY id;
        SELECT p._op, p.id, p.own_id, p.n, p.born, p.price, p._before.n AS was, (SELECT SUM(t.n) FROM T t) AS total FROM people p";
    let change = |id: Json, operation: &str, before: Option<&str>, after: Option<&str>| {
        let source = json!({"connector": "mongodb", "collection": "people", "ts_ms": 1000});
        (json!({"id": id.to_string()}), json!({"op": operation, "before": before, "after": after, "source": source}))
    };
    let first = r#"{"_id": {"$oid": "5f1"}, "id": 9, "n": {"$numberLong": "3"}, "born": {"$date": 86400000}, "price": {"$numberDecimal": "1.50"}, "odd": NaN}"#;
    let messages = [
        change(json!({"$oid": "5f1"}), "c", None, Some(first)),
        change(json!("b"), "u", Some(r#"{"_id": "b", "n": {"$numberLong": "1"}}"#), Some(r#"{"_id": "b", "n": 20}"#)),
        change(json!({"$oid": "5f2"}), "r", None, Some(r#"{"_id": {"$oid": "5f2"}, "n": 100}"#)),
        change(json!("b"), "u", None, None),
        change(json!({"$oid": "5f1"}), "d", None, None),
        (json!({"id": r#"{"$oid": "5f2"}"#}), Json::Null),
    ];
    let _worker = run(kafka, "mongo", rules, &messages);
    let expected = json!([
        ["s1", "insert", "5f1", 9, 3, "1970-01-02T00:00:00Z", 1.5, null, 20],
        ["s1", "update", "b", null, 20, null, null, 1, 20],
        ["s1", "snapshot", "5f2", null, 100, null, null, null, 20],
        ["s1", "delete", "5f1", null, null, null, null, null, 20],
    ]);
    assert_eq!(kafka.reader("mongo", 1).wait_for(4).values(0), expected);
    assert!(kafka.reader("mongo-dead-letters", 1).wait_for(2).reasons().iter().all(|own| own.contains("capture.mode")));
}
