//! Schema Registry's framing. Avro's own library writes the messages, and a stand-in serves the schemas.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde_json::{Value as Json, json};

use crate::{Kafka, metric, output_of, peer};

const RULES: &str = "CREATE TABLE T (id INT, name TEXT) KEY id;
    SELECT id, amount, at, due, more, (SELECT COUNT(*) FROM T t) AS known FROM E";
const GUID: &str = "00010203-0405-0607-0809-0a0b0c0d0e0f";

fn place() -> Json {
    json!({"type": "record", "name": "Place", "namespace": "shop", "fields": [{"name": "city", "type": "string"}, {"name": "within", "type": ["null", "Place"]}]})
}

fn order() -> Json {
    let more = json!({"type": "record", "name": "More", "fields": [
        {"name": "place", "type": "Place"},
        {"name": "kind", "type": {"type": "enum", "name": "Kind", "symbols": ["NEW", "USED"]}},
        {"name": "sizes", "type": {"type": "array", "items": "float"}},
        {"name": "flags", "type": {"type": "map", "values": "boolean"}},
        {"name": "code", "type": {"type": "fixed", "name": "Code", "size": 2}},
        {"name": "weight", "type": "double"}]});
    json!({"type": "record", "name": "shop.Order", "fields": [
        {"name": "id", "type": "long"},
        {"name": "amount", "type": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}]},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "due", "type": {"type": "int", "connect.name": "io.debezium.time.Date"}},
        {"name": "more", "type": more}]})
}

/// Its first two answers are failures. Returns its address.
fn registry() -> String {
    let decimal = json!({"type": "string", "title": "org.apache.kafka.connect.data.Decimal", "connect.parameters": {"scale": "1"}});
    let of_json = json!({"type": "object", "properties": {"amount": {"oneOf": [{"type": "null"}, decimal]}}});
    let order = json!({"schema": order().to_string(), "references": [{"name": "shop.Place", "subject": "a place", "version": 3}]});
    let pages = json!({
        "/schemas/ids/1": order,
        format!("/schemas/guids/{GUID}"): order,
        "/subjects/a%20place/versions/3?deleted=true": {"schema": place().to_string()},
        "/schemas/ids/2": {"schemaType": "JSON", "schema": of_json.to_string()},
        "/schemas/ids/3": {"schemaType": "PROTOBUF", "schema": "message Order {}"},
        "/schemas/ids/4": {"schemaType": "AVRO", "schema": "\"long\""},
    });
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (count, mut stream) in listener.incoming().flatten().enumerate() {
            let head = Vec::from_iter(
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
            );
            let (status, body) = match pages.get(head[0].split(' ').nth(1).unwrap()) {
                _ if count < 2 => (503, json!({})),
                // Of me:secret.
                _ if !head.iter().any(|line| line.ends_with(": Basic bWU6c2VjcmV0")) => {
                    (401, json!({"error_code": 401}))
                }
                Some(page) => (200, page.clone()),
                None => (404, json!({"error_code": 40403, "message": "Schema not found"})),
            };
            let _ = write!(stream, "HTTP/1.1 {status} \r\nConnection: close\r\n\r\n{body}");
        }
    });
    address
}

fn framed(id: u8, bytes: &[u8]) -> Vec<u8> {
    [&[0, 0, 0, 0, id], bytes].concat()
}

#[test]
fn framed_json_and_avro_are_read_and_protobuf_is_refused_by_name() {
    let kafka = Kafka::start();
    ["in", "table"].iter().for_each(|topic| kafka.create(topic, 1));
    let more = json!({"place": {"city": "Köln", "within": {"shop.Place": {"city": "EU", "within": null}}}, "kind": "USED", "sizes": [0.1, -2.0], "flags": {"gift": true}, "code": "ab", "weight": 0.3});
    let value =
        json!({"id": -5_000_000_000_i64, "amount": {"bytes": "\u{cf}\u{c7}"}, "at": 1500, "due": 2, "more": more});
    let lines = format!("schema {}\nschema {}\n{value}\nschema \"long\"\n7", place(), order());
    let bytes = |hex: &str| {
        Vec::from_iter((0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()))
    };
    let [avro, seven] =
        <[_; 2]>::try_from(Vec::from_iter(output_of(&mut peer(&["avro", &kafka.file(&lines)])).lines().map(bytes)))
            .unwrap();

    kafka.put("table", 0, "", framed(2, br#"{"id": 7}"#));
    kafka.put("table", 0, "", framed(2, br#"{"id": 8}"#));
    kafka.put("table", 0, framed(4, &seven), "");
    kafka.put("in", 0, "", framed(1, &avro));
    let guid = Vec::from_iter([1].into_iter().chain(0..16));
    let headers = OwnedHeaders::new().insert(Header { key: "__value_schema_id", value: Some(&guid) });
    kafka
        .producer
        .send(BaseRecord::<(), _>::to("in").payload(&avro).headers(headers))
        .map_err(|(error, _)| error)
        .unwrap();
    for message in
        [framed(3, &[0, 8, 1]), framed(9, &avro), framed(1, &avro[..20]), framed(2, br#"{"id": 2, "amount": "Dw=="}"#)]
    {
        kafka.put("in", 0, "", message);
    }
    let start = |name: &str, flags: &str| {
        kafka.worker(RULES, &format!("--group {name} --output {name} --key id --table T=table --input in{flags}"))
    };
    let address = registry();
    let worker = start("with", &format!(" --schema-registry {address}/ -X basic.auth.user.info=me:secret"));
    worker.wait_to_say("running partitions");
    let more = json!({"place": {"city": "Köln", "within": {"city": "EU", "within": null}}, "kind": "USED", "sizes": [0.1, -2.0], "flags": {"gift": true}, "code": "YWI=", "weight": 0.3});
    let row = json!(["s1", -5_000_000_000_i64, -123.45, "1970-01-01T00:00:01.500Z", "1970-01-03T00:00:00Z", more, 1]);
    assert_eq!(kafka.reader("with", 1).wait_for(3).values(0), json!([row, row, ["s1", 2, 1.5, null, null, null, 1]]));
    let reasons = [
        "schema 3 cannot be used: it is Protobuf, and only Avro and JSON are read",
        "the Schema Registry has no schemas/ids/9",
        "as Avro of schema 1, it is shorter than its schema says",
    ];
    assert_eq!(kafka.reader("with-dead-letters", 1).wait_for(3).reasons(), reasons);
    worker.wait_to_say("messages of `in` go to the dead letters: schema 3");
    assert_eq!(metric(&worker, "failures"), 1.0);

    let mut refused = start("refused", &format!(" -X schema.registry.url={address}"));
    assert_eq!(refused.wait(), Some(2));
    refused.wait_to_say("basic.auth.user.info=USER:PASSWORD");

    for (name, flags) in [("without", ""), ("parts", " --element list")] {
        let worker = start(name, flags);
        worker.wait_to_say("for Avro give --schema-registry, and Protobuf is not read");
        if flags.is_empty() {
            assert_eq!(kafka.reader(name, 1).wait_for(1).values(0), json!([["s1", 2, "Dw==", null, null, null, 2]]));
            kafka.put("in", 0, "", framed(2, br#"{"list": [{"id": 3}]}"#));
        } else {
            crate::support::wait_for("its element", || {
                kafka.reader(name, 1).wait_for(1).rows(0).into_iter().find(|row| row["id"] == 3)
            });
        }
    }
}
