//! What each kind of BPMN element makes lawful, and what its faults are called.

use super::{deviations, translate};

/// `elements`, and the flows of paths such as `S > A > E, A > B`. An id with no element is a task of that name, or by
/// its first letters a start or end event, or an exclusive or parallel gateway.
fn flow(paths: &str, elements: &str) -> String {
    let mut xml = elements.to_owned();
    for path in paths.split(", ") {
        let ids: Vec<&str> = path.split(" > ").collect();
        for id in &ids {
            let tag = match id.trim_end_matches(char::is_numeric) {
                "start" => "startEvent",
                "end" => "endEvent",
                "xor" => "exclusiveGateway",
                "and" => "parallelGateway",
                _ => "task",
            };
            if !xml.contains(&format!(" id='{id}'")) {
                xml += &format!("<{tag} id='{id}' name='{id}'/>");
            }
        }
        xml.extend(
            ids.windows(2).map(|pair| format!("<sequenceFlow sourceRef='{}' targetRef='{}'/>", pair[0], pair[1])),
        );
    }
    xml
}

#[track_caller]
fn check(processes: &[String], side_file: &str, traces: &[(&str, &[&str])]) {
    let process = |(number, inside)| format!("<process id='p{number}'>{inside}</process>");
    let processes: String = processes.iter().enumerate().map(process).collect();
    let model = format!("<definitions xmlns='{BPMN}'>{processes}</definitions>");
    let rules = translate(&model, side_file).expect(0, &[]).stdout;
    for (steps, expected) in traces {
        assert_eq!(deviations(&rules, ["case", "activity"], steps), *expected, "{steps}");
    }
}

fn timer(tag: &str, attributes: &str, duration: &str) -> String {
    format!(
        "<{tag} {attributes}><timerEventDefinition><timeDuration>{duration}</timeDuration></timerEventDefinition></{tag}>"
    )
}

const LINE: &str = "start > A > S > B > end";
const BPMN: &str = "http://www.omg.org/spec/BPMN/20100524/MODEL";

#[test]
fn a_sub_process_or_a_call_shows_by_its_name_or_by_its_tasks() {
    let inside = flow("start1 > X > Y > end1", "");
    let traces: &[(&str, &[&str])] = &[
        ("A, X, Y, B", &[]),
        ("A, S, B", &[]),
        ("A, S, X, Y, B", &[]),
        ("A, X, Y, S, B", &[]),
        ("A, Y, B", &["skipped X"]),
        ("A, X, B", &["skipped S or Y"]),
        ("A, X, S, B", &["skipped Y"]),
        ("A, X, Y", &["skipped B"]),
    ];
    check(&[flow(LINE, &format!("<subProcess id='S' name='S'>{inside}</subProcess>"))], "", traces);
    let call = "<callActivity id='S' name='S' calledElement='p1'/>";
    check(&[flow(LINE, call), inside.clone()], "", &traces[..7]);
    let traces: &[(&str, &[&str])] =
        &[("X, Y", &[]), ("X, Y, B", &["skipped S or A"]), ("A, X, Y", &["skipped S or B"])];
    check(&[flow(LINE, call), inside.clone()], "", traces);
    let twice = format!("{call}<callActivity id='T' name='T' calledElement='p1'/>");
    check(
        &[flow("start > S > A > T > end", &twice), inside],
        "",
        &[("X, Y, A, X, Y", &[]), ("X, Y, A", &["skipped T or X"])],
    );
    check(&[flow(LINE, call)], "", &[("A, Other, Another, B", &[]), ("A, S, B", &[]), ("A, B", &["skipped S"])]);
}

#[test]
fn a_repeating_activity_may_run_no_times() {
    let inside = flow("start1 > X > Y > end1", "");
    for (characteristics, never) in [
        ("<multiInstanceLoopCharacteristics/>", &[][..]),
        ("<standardLoopCharacteristics/>", &[]),
        ("<standardLoopCharacteristics testBefore='false'/>", &["skipped S"]),
        (
            "<multiInstanceLoopCharacteristics><loopCardinality>3</loopCardinality></multiInstanceLoopCharacteristics>",
            &["skipped S"],
        ),
    ] {
        let task = format!("<userTask id='S' name='S'>{characteristics}</userTask>");
        check(
            &[flow(LINE, &task)],
            "",
            &[("A, S, S, S, B", &[]), ("A, B", never), ("A, S, B, S", &["out of order S", "skipped B"])],
        );
    }
    for (is_sequential, interleaved) in [(false, &[][..]), (true, &["repeated X", "repeated Y"])] {
        let characteristics = format!("<multiInstanceLoopCharacteristics isSequential='{is_sequential}'/>");
        let traces = [("A, B", &[][..]), ("A, X, Y, X, Y, B", &[]), ("A, X, X, Y, Y, B", interleaved)];
        check(&[flow(LINE, &format!("<subProcess id='S'>{characteristics}{inside}</subProcess>"))], "", &traces);
    }
    check(&[flow("start > S", "<task id='S' name='S'><standardLoopCharacteristics/></task>")], "", &[("S, S", &[])]);
}

#[test]
fn an_interruption_excuses_what_is_left() {
    let handler =
        format!("<subProcess triggeredByEvent='true' id='H'>{}</subProcess>", flow("start1 > Undo > Tell", ""));
    let traces: &[(&str, &[&str])] = &[
        ("A, Undo, Tell", &[]),
        ("A, S", &["skipped B"]),
        ("A, Undo", &["skipped Tell"]),
        ("A, Undo, Tell, S, B", &["out of order S"]),
        ("A, wait, S, B", &["overdue S"]),
    ];
    check(&[flow(LINE, &handler)], "activities.S.limit = '1 h'", traces);

    let failing =
        flow("start1 > X > xor > Y > end1, xor > fail", "<endEvent id='fail'><errorEventDefinition/></endEvent>");
    let inner = format!("<subProcess id='S'>{failing}</subProcess>");
    let caught = format!("{inner}<boundaryEvent id='caught' attachedToRef='S'><errorEventDefinition/></boundaryEvent>");
    check(&[flow(&format!("{LINE}, caught > Mend"), &caught)], "", &[("A, X, Mend", &[]), ("A, X", &["skipped Y"])]);
    check(&[flow(LINE, &inner)], "", &[("A, X", &[]), ("A, X, B", &["skipped Y"])]);
    let call = caught.replace(&inner, "<callActivity id='S' calledElement='p1'/>");
    let traces: &[(&str, &[&str])] = &[("A, X, Mend", &[]), ("X", &[]), ("A, X", &["skipped B or Mend"])];
    check(&[flow(&format!("{LINE}, caught > Mend"), &call), failing], "", traces);
}

#[test]
fn a_terminate_end_event_excuses_only_the_cases_that_reach_it() {
    let stop = "<endEvent id='stop'><terminateEventDefinition/></endEvent>";
    let traces: &[(&str, &[&str])] = &[("A, No", &[]), ("A", &["skipped B or No"]), ("A, B", &["skipped C"])];
    check(&[flow("start > A > xor > B > C > end, xor > No > stop", stop)], "", traces);
    let traces: &[(&str, &[&str])] =
        &[("B, Check, No", &[]), ("B, Check, Yes", &["skipped C"]), ("Check, Yes", &["skipped B"])];
    check(&[flow("start > and > B > C > end, and > Check > xor > Yes, xor > No > stop", stop)], "", traces);
}

#[test]
fn every_parallel_branch_must_run_in_every_round() {
    for ends in ["B > and1 > end, C > and1", "B > end, C > end1"] {
        let traces: &[(&str, &[&str])] = &[("A, C, B", &[]), ("A, B", &["skipped C"])];
        check(&[flow(&format!("start > A > and > B, and > C, {ends}"), "")], "", traces);
    }
    let block = "and > B > and1, and > C > and1";
    let traces: &[(&str, &[&str])] = &[("B, C, D, C, B, D", &[]), ("B, C, D, B, D", &["skipped C"])];
    check(&[flow(&format!("start > xor > {block} > D > xor1 > end, xor1 > xor"), "")], "", traces);
    let traces: &[(&str, &[&str])] =
        &[("A, B, C, C, B, D", &[]), ("A, B, C, B, D", &["skipped C"]), ("A, B, C, C, D", &["skipped B"; 2])];
    check(&[flow(&format!("start > A > xor > {block} > xor1 > D > end, xor1 > xor"), "")], "", traces);
    check(
        &[flow(&format!("start > xor > {block} > xor1 > end, xor1 > xor"), "")],
        "",
        &[("B, C, C", &["skipped B"; 2])],
    );
}

#[test]
fn a_limit_starts_when_the_case_can_be_at_its_activity() {
    let (side, path) = ("activities.B.limit = '1 h'", "start > A > event > B > end");
    let traces: &[(&str, &[&str])] = &[("A, wait, B", &[]), ("A, wait, wait, B", &["overdue B"])];
    check(&[flow(path, &timer("intermediateCatchEvent", "id='event'", "PT2H"))], side, traces);
    let escalation = timer("boundaryEvent", "id='event' attachedToRef='S'", "PT2H");
    check(&[flow("start > A > S > end, event > B", &escalation)], side, &[("A, wait, B", &["overdue S"])]);
    check(&[flow(path, "<intermediateCatchEvent id='event'/>")], side, &[("A, wait, wait, B", &[])]);
    check(&[flow("start > A > xor > B, xor > C", "")], side, &[("A, wait, C", &[]), ("A, wait, B", &["overdue B"])]);
    let traces: &[(&str, &[&str])] = &[("A, wait, C, B", &[]), ("A, C, wait, B", &["overdue B"])];
    check(&[flow("start > and > A > and1 > B, and > C > and1", "")], side, traces);
    let pause = timer("intermediateCatchEvent", "id='event'", "PT1H");
    let traces: &[(&str, &[&str])] = &[("A, wait, wait, C, B", &[]), ("A, C, wait, wait, B", &["overdue B"])];
    check(&[flow("start > A > and > C > and1 > B, and > event > and1", &pause)], side, traces);

    let inside = format!("<subProcess id='S' name='S'>{}</subProcess>", flow("start1 > X > Y > end1", ""));
    let traces: &[(&str, &[&str])] =
        &[("A, X, Y, B", &[]), ("A, X, wait, Y, B", &["overdue S"]), ("A, X, Y, wait, B", &["overdue B"])];
    check(&[flow(LINE, &inside)], &format!("{side}\nactivities.S.limit = '1 h'"), traces);
    check(&[flow(LINE, &inside)], side, &[("A, S, wait, X, Y, B", &[]), ("A, S, wait, B", &["overdue B"])]);
}

#[test]
fn names_that_look_like_numbers_are_matched() {
    let model = format!(
        "<definitions xmlns='{BPMN}'><process id='p'>{}</process></definitions>",
        flow("start > 10 > 20 > end", "")
    );
    let rules = translate(&model, "").expect(0, &[]).stdout;
    let done = crate::run(&rules, &[], "case,activity,ts\n1,10,1\n1,20,2\n2,20,3\n").expect_no_warning();
    assert_eq!(done.rows(), serde_json::json!([[2, "skipped", "10", "missing before 20"]]));
}

#[test]
fn a_name_with_a_line_break_matches_however_the_log_spaces_it() {
    let traces = ["Check\nthe (new) order", "Check the (new) order", "Check\r\nthe (new) order "]
        .map(|name| format!("A, {name}, B"));
    let model = flow(LINE, "<task id='S' name='Check&#10;the (new) order'/>");
    check(
        &[model],
        "activities.\"Check\\nthe (new) order\".limit = '1 h'",
        &traces.each_ref().map(|trace| (&**trace, &[][..])),
    );
}
