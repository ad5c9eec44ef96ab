//! Which elements are records, which names are lists, and that nothing else goes unmentioned.

use serde_json::json;

use crate::{run, run_on_file};

/// Shaped like an EPCIS document.
fn document(events: &str) -> String {
    format!(
        "<?xml version='1.0'?>\n<e:Document xmlns:e='urn:x' version='2' created='2025-01-01T00:00:00Z'>\n\
         <Header><sender>plant</sender></Header>\n<Body><EventList>{events}</EventList></Body></e:Document>"
    )
}

fn event(name: &str, step: &str, tags: &[&str]) -> String {
    let tags: String = tags.iter().map(|tag| format!("<epc>{tag}</epc>")).collect();
    format!(
        "<{name}><step>{step}</step><epcList>{tags}</epcList><refs><ref type='a'>1</ref><ref type='b'>2</ref></refs></{name}>"
    )
}

#[test]
fn elements_name_their_types_and_nest() {
    let xml = "<log><A n='1'><tag>x</tag><tag>y &amp; z</tag></A><B><at unit='m'>2.5</at></B></log>";
    assert_eq!(
        run("SELECT * FROM A; SELECT at.value, at.unit FROM B", &[], xml).expect(0, &[]).rows(),
        json!([[1, ["x", "y & z"]], [2.5, "m"]])
    );
}

#[test]
fn a_name_that_repeats_anywhere_in_a_file_is_a_list_everywhere() {
    let events = event("ObjectEvent", "a", &["long"]).repeat(40_000) + &event("ObjectEvent", "a", &["x", "y"]);
    let rules = "SELECT MIN(LENGTH(epcList.epc)), MAX(LENGTH(epcList.epc)) FROM E BATCH 50000";
    assert_eq!(run_on_file(rules, &[], document(&events)).expect(0, &[]).rows(), json!([[1, 2]]));
    run(rules, &[], &document(&events)).expect(0, &["<epc> repeats for the first time"]);
}

#[test]
fn a_declaration_says_whether_a_lone_element_is_a_list() {
    let read = |declared: &str, xml| run(&format!("CREATE EVENT R (v {declared}); SELECT v FROM R"), &[], xml);
    let lone = read("LIST", "<l><r><v>a</v></r><r><v><w>1</w></v></r><r><v>[1, 2]</v></r></l>");
    assert_eq!(lone.expect_no_warning().rows(), json!([[["a"]], [[{"w": 1}]], [[1, 2]]]));
    let text = read("TEXT", "<l><r><v>a</v></r><r><v>b</v><v>c</v></r></l>");
    assert_eq!(text.expect(1, &["rejected"]).rows(), json!([["a"]]));
}

#[test]
fn a_sibling_is_a_record_if_it_shares_a_field_and_else_is_reported() {
    let newer = format!("<extension>{}</extension>", event("TransformationEvent", "d", &[]));
    let [first, second] = ["b", "c"].map(|step| event("ObjectEvent", step, &[]));
    let xml =
        document(&[event("AggregationEvent", "a", &[]), first, "\n<Note>hi</Note>".into(), second, newer].concat());
    let all = run("SELECT step FROM E", &[], &xml).expect(0, &["<stdin>:3: <Header> is skipped", "<stdin>:5: <Note>"]);
    assert_eq!(all.rows(), json!([["a"], ["b"], ["c"], ["d"]]));
    assert_eq!(run("SELECT step FROM ObjectEvent", &[], &xml).rows(), json!([["b"], ["c"]]));
    assert_eq!(run("SELECT step FROM AggregationEvent", &[], &xml).rows(), json!([["a"]]));
    let chosen = run("SELECT step FROM E", &["--element", "ObjectEvent"], &xml);
    assert_eq!(chosen.expect(0, &["<AggregationEvent> is skipped"]).rows(), json!([["b"], ["c"]]));
}

#[test]
fn a_document_with_one_event_gives_it() {
    let documents = [
        document(&event("ObjectEvent", "a", &["x", "y"])),
        document("<ObjectEvent><step>a</step><sensors><at time='1'/><at time='2'/></sensors></ObjectEvent>"),
        "<scan><time>2025-01-01</time><step>a</step><at x='1'/><at x='2'/></scan>".to_owned(),
        "<log><body><scan><step>a</step><at><x>1</x></at></scan></body></log>".to_owned(),
        "<scan><step>a</step><at><x>1</x></at></scan>".to_owned(),
        "<scan step='a'/>".to_owned(),
    ];
    for xml in &documents {
        assert!(run("SELECT * FROM E", &[], xml).stdout.contains(r#""step":"a""#), "{xml}");
    }
    let with_items = "<order><step>a</step><item sku='1'/><item sku='2'/></order>";
    assert_eq!(run("SELECT step, LENGTH(item) FROM E", &[], with_items).expect_no_warning().rows(), json!([["a", 2]]));
    assert_eq!(run("SELECT sku FROM E", &[], with_items).expect(0, &["<step> is skipped"]).rows(), json!([[1], [2]]));
}

#[test]
fn a_long_header_neither_hides_the_records_nor_counts_as_one() {
    let xml = format!("<log><about>{}</about><r n='1'/><r n='2'/></log>", "<p>words</p>".repeat(20_000));
    let done = run_on_file("SELECT n FROM E", &["--max-record", "64K"], xml);
    assert_eq!(done.expect(0, &["is skipped"]).rows(), json!([[1], [2]]));
}

#[test]
fn a_lone_wrapper_does_not_hide_the_records() {
    let count = |rules, xml: String| run(rules, &[], &xml).stdout.lines().count();
    let tests = |count| {
        format!(
            "<suites><suite name='s'><with><setting name='a'/></with>{}<out>done</out></suite></suites>",
            "<test name='t'/>".repeat(count)
        )
    };
    assert_eq!(count("SELECT name FROM E", tests(3)), 3);
    assert_eq!(count("SELECT * FROM E", tests(12)), 12);
    let entries = "<entry><title>a</title></entry>".repeat(3);
    assert_eq!(
        count("SELECT title FROM E", format!("<feed><title>b</title><link to='1'/><link to='2'/>{entries}</feed>")),
        3
    );
    let track = format!("<trk><name>t</name><seg>{}</seg></trk>", "<pt lat='1'/>".repeat(12));
    let route = format!("<gpx><about><time>2025-01-01</time></about><wpt lat='2'><name>w</name></wpt>{track}</gpx>");
    assert_eq!(count("SELECT * FROM E", route), 12);
}

#[test]
fn an_optional_attribute_is_pointed_out_and_a_prefix_keeps_twins_apart() {
    let prices = "<l><r><p in='EUR'>5</p></r><r><p>7</p></r></l>";
    let done = run("SELECT COALESCE(p.value, p) FROM E", &[], prices).expect(0, &["read COALESCE(p.value, p)"]);
    assert_eq!(done.rows(), json!([[5], [7]]));
    let titles = "<l><r><title>a</title></r><r><i:title>B</i:title><title>b</title></r></l>";
    assert_eq!(run("SELECT title, `i:title` FROM E", &[], titles).rows(), json!([["a", null], ["b", "B"]]));
}
