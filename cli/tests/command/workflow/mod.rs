mod elements;
mod game;
mod twin;

use serde_json::json;

use crate::{Done, ROOT, lisep, run};

/// The kind and the step of each deviation in one case whose steps are a minute apart; `wait` passes two hours.
fn deviations(rules: &str, [case, activity]: [&str; 2], steps: &str) -> Vec<String> {
    let mut minutes = 0;
    let event = |step| {
        minutes += if step == "wait" { 120 } else { 1 };
        format!("{}\n", json!({case: 1, activity: step, "ts": minutes * 60_000}))
    };
    let rows = run(rules, &["--until", "1975-01-01T00:00:00Z"], &steps.split(", ").map(event).collect::<String>())
        .expect(0, &[])
        .rows();
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| format!("{} {}", row[1].as_str().unwrap(), row[2].as_str().unwrap()))
        .collect()
}

fn translate(model: &str, side_file: &str) -> Done {
    let (file, side) = (tempfile::NamedTempFile::new().unwrap(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, model).and(std::fs::write(&side, side_file)).unwrap();
    lisep(&["workflow", file.path().to_str().unwrap(), "--map", side.path().to_str().unwrap()], "")
}

const CLAIM: &str = include_str!("../../models/claim.bpmn");

#[test]
fn the_plants_route_rules_are_the_generated_ones() {
    let rules =
        lisep(&["workflow", &format!("{ROOT}/examples/plant/line.bpmn"), "--horizon", "1d"], "").expect(0, &[]).stdout;
    assert_eq!(rules, std::fs::read_to_string(format!("{ROOT}/examples/plant/route.epl")).unwrap());
    assert_eq!(lisep(&["check", "-e", &rules], "").expect(0, &[]).stderr, "");
    let traces: [(&str, &[&str]); 6] = [
        ("r2, r1, r1, r6, r3, r4, r5, r7, r3, r4, r5, r7, r8", &[]),
        ("r1, r6, r3, r4, r5, r7, r8", &["skipped Liners Preinstall"]),
        (
            "r1, r2, r6, r5, r3, r4, r7, r8",
            &["skipped Foaming", "out of order Foaming", "skipped Condensation Assembly"],
        ),
        ("r1, r2, r6, r3, r4, r5, r7, r3, r4, r7, r8", &["skipped Condensation Assembly"]),
        ("r1, r2, wait, r6, r3, wait, r4, r5, r7, r8", &["overdue Body Assembly", "overdue Foaming"]),
        ("r1, r2, r6, r3, r4, r5, r7", &["skipped Foaming or Packaging"]),
    ];
    traces
        .into_iter()
        .for_each(|(steps, expected)| assert_eq!(deviations(&rules, ["EPC", "Loc"], steps), expected, "{steps}"));
}

#[test]
fn an_event_log_is_checked_by_activity_name() {
    let rules = translate(CLAIM, "").expect(0, &["funds"]).stdout;
    let traces: [(&str, &[&str]); 7] = [
        ("Register claim, Inspect, Remind, Pay", &[]),
        ("Register claim, Estimate'); --, wait, Pay", &[]),
        ("Register claim, wait, Remind, Remind, Inspect, Pay", &["overdue Inspect"]),
        ("Register claim, Pay", &["skipped Inspect or Estimate'); --", "overdue Inspect"]),
        ("Inspect, Register claim, Inspect, Pay", &["skipped Register claim", "out of order Register claim"]),
        ("Register claim, Inspect, Estimate'); --, Pay", &["out of order Estimate'); --"]),
        ("Register claim, Inspect, Pay, Pay", &["repeated Pay"]),
    ];
    traces
        .into_iter()
        .for_each(|(steps, expected)| assert_eq!(deviations(&rules, ["case", "activity"], steps), expected, "{steps}"));
}

#[test]
fn a_side_file_gives_readers_limits_and_fields() {
    let side = "case = 'tag'\n[activities]\nregister = { readers = ['a'] }\nInspect = { readers = ['b', 'c'], limit = '5 min' }";
    let rules = translate(CLAIM, side).expect(0, &["activity pay", "no reader"]).stdout;
    assert_eq!(deviations(&rules, ["tag", "Loc"], "a, b, wait, c"), ["overdue Inspect"]);
    translate(CLAIM, "[activities.Inspct]").expect(2, &["did you mean `Inspect`?"]);
}

#[test]
fn a_broken_model_says_what_is_wrong() {
    translate("a,b\n1,2", "").expect(2, &["not BPMN"]);
    translate("<html></html>", "").expect(2, &["not BPMN"]);
    translate(&CLAIM[..CLAIM.len() / 2], "").expect(2, &["cut short"]);
    translate(&CLAIM.replace("targetRef=\"pay\"", "targetRef=\"gone\""), "").expect(2, &["`f8` is dangling", "`gone`"]);
}
