//! Every statement and pattern printed in the two papers, with its placeholders filled.

use lisep::{Engine, Error};
use serde_json::{Value as Json, json};

use crate::{run, threadless};

#[track_caller]
fn assert_rows(script: &str, events: &[Json], expected: Json) {
    let rows = run(threadless(), script, events);
    let last = Engine::init(threadless()).unwrap().create_statements(script, []).unwrap().pop().unwrap();
    assert_eq!(
        rows.into_iter().filter(|(name, _)| *name == **last.id()).map(|(_, values)| json!(values)).collect::<Json>(),
        expected,
        "{script}"
    );
}

/// The text that the error, or else the last warning, points at.
#[track_caller]
fn assert_points_at(script: &str, spot: &str) {
    let span = match Engine::init(threadless()).unwrap().create_statements(script, []) {
        Err(Error::Statement(mistake)) => mistake.span(),
        outcome => outcome.unwrap()[0].warnings().last().unwrap().span(),
    };
    assert_eq!(&script[span], spot);
}

fn orders(day: &str) -> Vec<Json> {
    let order = |id, amount, dept| json!({"_type": "ns.Order", "id": id, "customerCode": "c", "amount": amount, "dept": dept, "date": id * 10, "ts": day});
    let payment = |id, amount| json!({"_type": "ns.Payment", "orderId": id, "amount": amount, "ts": day});
    vec![order(1, 100, "toys"), order(2, 50_000, "hardware"), payment(2, 7)]
}

#[test]
fn lisep_section_4() {
    let (both, events) = (json!([[1, "c", 100], [2, "c", 50_000]]), orders("2011-01-01T05:00:00Z"));
    let labelled = "SELECT o.id AS 'Order ID', o.customerCode AS 'Customer Code', o.amount AS 'Amount (euro)'";
    let (two, three) =
        ("SELECT o.id, o.customerCode FROM ns.Order o", "SELECT o.id, o.customerCode, o.amount FROM ns.Order o");
    let ending = "WHEN 5 ENDING_ON '2011/01/01 08:00:00:000 CEST'";
    let statements = [
        (format!("{three} BATCH 5"), both.clone()),
        (format!("{labelled} FROM ns.Order o BATCH 5"), both.clone()),
        (format!("{two} BATCH 5 FILTER o.amount > 30000"), json!([[2, "c"]])),
        (format!("{two} BATCH 5 WHERE (o.amount >= 30000) & (o.dept = 'hardware')"), json!([[2, "c"]])),
        (
            format!(
                "{two} BATCH 5, ns.Payment p BATCH 5 INNER_JOIN o, p ON o.id = p.orderId WHERE o.amount > p.amount"
            ),
            json!([[2, "c"]]),
        ),
        (format!("{two} BATCH 5, ns.Payment p BATCH 5 CROSS_JOIN o, p"), json!([[1, "c"], [2, "c"]])),
        (
            format!("{two} BATCH 5 INNER_JOIN o AS a, o AS b ON a.date - b.date < 5"),
            json!([[1, "c"], [1, "c"], [2, "c"]]),
        ),
        (format!("{three} {ending} USING o.date"), both.clone()),
        (format!("{labelled} ORDER BY 'Amount (euro)' DESCENDING FROM ns.Order o BATCH 5"), json!([both[1], both[0]])),
        (format!("{three} {ending} EXPIRES_ON '2011/01/01 09:00:00:000 CEST'"), both.clone()),
    ];
    statements.into_iter().for_each(|(statement, expected)| assert_rows(&statement, &events, expected));

    let january = format!("{three} WHEN 5 WITHIN '2011/01/01 08:30:00:000 CEST' AND '2011/01/31 18:30:00:000 CEST'");
    assert_rows(&january, &[events, orders("2011-01-15T00:00:00Z")].concat(), both);
    let figure_2 = "SELECT o.amount AS 'OA' FROM ns.Order o WHEN 10 STARTING_FROM '2011/12/31 08:00:00:000 GMT' FILTER o.amount > 400";
    assert_rows(figure_2, &orders("2012-01-01T00:00:00Z"), json!([[50_000]]));
}

#[test]
fn lisep_section_6() {
    let events = orders("2011-02-22T07:00:00Z");
    assert_rows(
        "SELECT o.amount AS 'Order Amount' FROM ns.Order o BATCH 10 FILTER o.amount < 200",
        &events,
        json!([[100]]),
    );
    let correlation = "SELECT o.amount AS 'OA' p.amount AS 'PA', ORDER BY 'PA' ASCENDING
        FROM ns.Order o WHEN 10 WITHIN '2011/02/22 08:00:00:000 CEST' AND '2011/02/22 11:30:00:000 CEST',
        ns.Payment p WHEN 10 WITHIN '2011/02/22 08:00:00:000 CEST' AND '2011/02/23 11:30:00:000 CEST'
        INNER_JOIN o p ON o.id = p.orderId, WHERE o.amount < 60000";
    assert_points_at(correlation, "p");
    assert_rows(&correlation.replace("'OA'", "'OA',"), &events, json!([[50_000, 7]]));
}

#[test]
fn lisep_section_7() {
    let reading = json!({"_type": "model.events.TagOutput", "tagId": "t", "eventId": 1, "temperature": 20, "pressure": 990, "humidity": 40});
    let filter =
        "SELECT o.tagId as 'tagId', o.eventId as 'eventId', o.temperature as 'temperature', o.pressure as 'pressure',
        o.humidity as 'humidity' FROM model.events.TagOutput o BATCH 1";
    assert_rows(filter, &[reading], json!([["t", 1, 20, 990, 40]]));
    let fire = "SELECT l.sender Id AS 'sender Id', t.timestamp AS 'T timestamp', l.timestamp AS 'L timestamp', t.value AS 'T value'
        FROM model.events.LightDetected l BATCH 1, model.events.Temperature t BATCH 1 FILTER t.value >= 60
        INNER_JOIN t, l ON t.senderId = l.senderId
        WHERE t.sender Id = 'c1' & (t.timestamp - l.timestamp < 10000 | l.timestamp - t.timestamp < 10000)";
    assert_points_at(fire, "Id");
    let events = [
        json!({"_type": "model.events.LightDetected", "senderId": "c1", "timestamp": 0}),
        json!({"_type": "model.events.Temperature", "senderId": "c1", "value": 70, "timestamp": 60_000}),
    ];
    assert_rows(
        &fire.replace(".sender Id", ".senderId"),
        &events,
        json!([["c1", "1970-01-01T00:01:00Z", "1970-01-01T00:00:00Z", 70]]),
    );
}

/// Events of these types, a second apart from the start of August, with the given fields.
fn trace(steps: &[(&str, Json)]) -> Vec<Json> {
    let event = |((event_type, fields), second): (&(&str, Json), i64)| {
        let mut event = json!({"_type": event_type, "ts": 1_722_470_400_000 + second * 1000, "n": second});
        event.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap_or_default());
        event
    };
    steps.iter().zip(0..).map(event).collect()
}

fn plain(types: &str) -> Vec<Json> {
    trace(&types.split(' ').map(|event_type| (event_type, Json::Null)).collect::<Vec<_>>())
}

#[test]
fn rte_cep_sections_4_and_5() {
    let fridge = |reader, weight| json!({"refrigerator-id": 1, "reader": reader, "weight": weight});
    let events = trace(&[
        ("Shift", json!({"group": "group01"})),
        ("IN_FOAM_ROOM", fridge("05AE", 50)),
        ("OUT_FOAM_ROOM", fridge("06", 54)),
    ]);
    let script = "CREATE CONTEXT work shift INITIATOR Shift(group = 'group01') TERMINATOR Shift DISCARD;
        EACH SEQ (IN_FOAM_ROOM (reader=’05AE’) x, OUT_FOAM_ROOM y) WHERE [refrigerator-id] and x.weight<y.weight
        CONTEXT work shift MODE immediate WITHIN 10 min DO SELECT y.weight";
    assert_rows(script, &events, json!([[54]]));
    assert_points_at("EACH A (reader=’05AE”)", "’05AE”)");

    let reads = trace(&["r3", "r3", "r4", "r5"].map(|place| ("PRIM", json!({"EPC": "x", "Loc": place}))));
    assert_rows(
        "cmprData = DCMPR(PRIM); SELECT Loc, T2 - T1 FROM cmprData",
        &reads,
        json!([["r3", 1000], ["r4", 0], ["r5", 0]]),
    );
    assert_rows(
        "cmprData = DCMPR(PRIM); cmprPath = PCMPR (cmprData); SELECT path.Loc FROM cmprPath",
        &reads,
        json!([[["r3", "r4", "r5"]]]),
    );
    assert_rows(
        "cmprGroup = GCMPR(PRIM) WITHIN 5 s; SELECT COUNT(*), COUNT(DISTINCT gid) FROM cmprGroup BATCH 9",
        &reads,
        json!([[3, 1]]),
    );
    assert_points_at("Condensation Assembly=PRIM (Loc= r5)", "Condensation Assembly");
    assert_points_at("Condensation_Assembly=PRIM (Loc= r5)", "r5");
    let foam = "IN_FOAM_ROOM=PRIM (Loc=”r3”); OUT_FOAM_ROOM=PRIM (Loc=”r4”); FOAM = SEQ (IN_FOAM_ROOM, OUT_FOAM_ROOM) WITHIN 10min";
    assert_rows(&format!("{foam}; SELECT IN_FOAM_ROOM.n FROM FOAM"), &reads, json!([[0], [1]]));
    assert_points_at("Sync=AND (Body, Liners Preinstall)", "Liners Preinstall");
    assert_rows(
        "Sync=AND (Body, Liners_Preinstall); SELECT Body.n FROM Sync",
        &plain("Liners_Preinstall Body"),
        json!([[1]]),
    );
}

#[test]
fn rte_cep_sections_6_and_7() {
    let counts = [
        (
            "AND (RFIDEvent(reader=\"05AE\"), RFIDPartEvent)",
            trace(&[("RFIDPartEvent", Json::Null), ("RFIDEvent", json!({"reader": "05AE"}))]),
            1,
        ),
        ("AND(E1, E2)", plain("E1 E2 E3"), 1),
        ("AND(E1, E3)", plain("E1 E2 E3"), 1),
        ("SEQ (AND (A1, A2), A3)", plain("A3 A2 A1 A3"), 1),
        ("OR (AND (A1, A2), A3)", plain("A3 A2 A1 A3"), 3),
        ("SEQ(E1, E2) WITHIN 2 s", plain("E1 E2 E1 E3 E3"), 1),
        ("AND(E1, E2) WITHIN 2 s", plain("E1 E2 E1 E3 E3"), 2),
        ("OR(E1, E2) WITHIN 2 s", plain("E1 E2 E1 E3 E3"), 3),
        ("SEQ (E1, !E2) WITHIN 2 s", plain("E1 E2 E1 E3 E3"), 1),
        ("SEQ (AND (A, B), C) WITHIN 3 s", plain("A A B C"), 1),
        ("SEQ (AND(A, B) WITHIN 3 s, C) WITHIN 3 s", plain("A A B C"), 1),
        (
            "AND(A, B) WHERE [attr1, attr2]",
            trace(&[("A", 3), ("B", 2), ("B", 3)].map(|(kind, second)| (kind, json!({"attr1": 1, "attr2": second})))),
            1,
        ),
        ("AND(AND(E1, E4), AND(E2, E3))", plain("E1 E2 E3 E4 E4"), 2),
        ("AND(E1, E4)", plain("E1 E3 E4 E4"), 2),
    ];
    counts.into_iter().for_each(|(pattern, events, count)| {
        assert_rows(&format!("CE = {pattern}; SELECT COUNT(*) FROM CE BATCH 9"), &events, json!([[count]]))
    });
    assert_points_at("SEQ (AND (A, B), C) WITHIN 30", "30");
}

#[test]
fn rte_cep_section_8() {
    let typed = |kind, compressor_type| (kind, json!({"compressor_type": compressor_type}));
    let mounted = trace(&[typed("REFRIGERATOR", "x"), typed("COMPRESSOR01", "y"), typed("COMPRESSOR02", "x")]);
    let compressor = "A=AND (REFRIGERATOR, OR (COMPRESSOR01, COMPRESSOR02)) WHERE [compressor_type] INTERVAL 10 min";
    assert_rows(&format!("{compressor}; SELECT COMPRESSOR01.n, COMPRESSOR02.n FROM A"), &mounted, json!([[null, 2]]));
    let work = trace(&["WORKTIME", "QUALITY"].map(|kind| (kind, json!({"person_id": 7, "station": "s"}))));
    assert_rows(
        "EACH SEQ (WORKTIME, QUALITY) WHERE [person_id, station] INTERVAL AUGUST DO SELECT person_id",
        &work,
        json!([[7]]),
    );

    let shipment = "EACH SEQ (TRUCK, EXIT-READING (type != context.type))";
    assert_points_at(shipment, "context.type");
    let loading = trace(
        &[("TRUCK", "a"), ("EXIT-READING", "a"), ("EXIT-READING", "b")]
            .map(|(kind, product)| (kind, json!({"type": product}))),
    );
    let script = format!(
        "CREATE CONTEXT loading INITIATOR TRUCK TERMINATOR AFTER 1 h; {shipment} CONTEXT loading DO SELECT `EXIT-READING`.n"
    );
    assert_rows(&script, &loading, json!([[2]]));
}
