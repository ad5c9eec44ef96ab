//! Files that are parsed on several threads, and more keys than memory.

use crate::{Done, run, run_on_file};

const LINES: usize = 40_000;

/// A pipe is read on one thread.
#[track_caller]
fn same_as_a_pipe(text: &str) -> Done {
    assert!(text.len() > 1 << 20);
    let (rules, folder) = ("SELECT * FROM A; SELECT * FROM B", tempfile::tempdir().unwrap());
    let [of_file, of_pipe] = ["file", "pipe"].map(|name| folder.path().join(name).display().to_string());
    let (file, pipe) = (run_on_file(rules, &["--rejects", &of_file], text), run(rules, &["--rejects", &of_pipe], text));
    assert!(file.status == pipe.status && file.stdout == pipe.stdout);
    // All but the name of the input, and the time taken.
    let said = |text: &str| {
        let lines = text.lines().filter(|line| !line.contains(" out, in ") && !line.contains("the first at"));
        lines
            .map(|line| {
                line.split_once("\"line\"").or(line.splitn(3, ':').last().map(|rest| ("", rest))).unwrap().1.to_owned()
            })
            .collect::<Vec<_>>()
    };
    assert_eq!(said(&file.stderr), said(&pipe.stderr));
    let [of_file, of_pipe] = [of_file, of_pipe].map(|path| said(&std::fs::read_to_string(path).unwrap()));
    assert!(!of_file.is_empty() && of_file == of_pipe);
    file
}

fn with_oddities(ordinary: impl Fn(usize) -> String, oddities: &[&str], ending: &str) -> String {
    let line = |n: usize| if n % 1999 == 1998 { oddities[n / 1999 % oddities.len()].to_owned() } else { ordinary(n) };
    (0..LINES).map(line).collect::<Vec<_>>().join(ending)
}

#[test]
fn json_lines_are_read_as_on_one_thread() {
    let long = format!(r#"{{"_type": "A", "long": "{}"}}"#, "x".repeat(300_000));
    let two = r#"{"_type": "A", "n": -1} {"_type": "B", "n": -2}"#;
    let oddities =
        ["", r#"{"cut": "#, two, "\u{feff}{\"_type\": \"A\"}", "{\"_type\": \"A\"}\r{\"_type\": \"B\"}", "[1]", &long];
    for ending in ["\n", "\r\n"] {
        let done = same_as_a_pipe(&with_oddities(
            |n| format!(r#"{{"_type": "A", "n": {n}, "t": "é{n}"}}"#),
            &oddities,
            ending,
        ));
        assert!(done.stdout.lines().count() > LINES - 10);
    }
}

#[test]
fn tables_are_read_as_on_one_thread() {
    let oddities =
        ["", "A,1,\"two\nA,2,lines,\n\",", "A,3", "_type,n,note,late", "B,007,x,", "A,many,x,", "A,4,\"stray,"];
    let ordinary = |n: usize| format!("A,{n},a note of some length,{}", if n > 30_000 { "1.5" } else { "" });
    for ending in ["\n", "\r\n"] {
        let done = same_as_a_pipe(&format!("_type,n,note,late{ending}{}", with_oddities(ordinary, &oddities, ending)));
        assert!(done.stdout.contains(r#""late":1.5"#));
    }
}

#[test]
fn a_byte_of_another_encoding_far_into_a_file_is_told_with_its_line() {
    let mut bytes = with_oddities(|n| format!(r#"{{"n": {n}, "note": "of some length"}}"#), &["{}"], "\n").into_bytes();
    bytes.extend(b"\n{\"note\": \"caf\xe9\"}\n{}\n");
    let done = run_on_file("SELECT note FROM A FILTER note LIKE 'c%'", &[], bytes);
    assert!(done.stdout.contains("café") && done.stderr.contains(&format!(":{}: this is not UTF-8", LINES + 1)));
}

#[test]
fn more_keys_than_the_budget_end_with_a_report() {
    let keys: String = (0..LINES).map(|k| format!("{{\"k\": {k}}}\n")).collect();
    let done = run("SELECT k FROM A LAST 2 PER k HAVING COUNT(*) > 1", &["--max-memory", "1M", "--stats"], &keys);
    assert_eq!(done.status, 1);
    for words in ["over 80% of `max_memory` (1024 KiB)", "starts afresh", "a larger --max-memory", "keys forgotten"] {
        assert!(done.stderr.contains(words), "{}", done.stderr);
    }
}
