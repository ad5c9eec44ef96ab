//! Pipes that stay open, close early, or are interrupted.

use std::io::{BufRead, BufReader, Write};
use std::process::Child;

use crate::command;

/// Its input stays open.
fn start(rules: &str, flags: &[&str], input: &str) -> Child {
    let mut child = command(&[&["run", "-e", rules], flags].concat()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    child
}

#[cfg(unix)]
fn named_pipe(folder: &tempfile::TempDir) -> String {
    let path = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    path.to_str().unwrap().to_owned()
}

fn next_line(from: &mut impl std::io::Read) -> String {
    BufReader::with_capacity(1, from).lines().next().unwrap().unwrap()
}

#[test]
fn a_row_is_written_as_soon_as_it_is_known() {
    for input in ["{\"n\": 1}\n", "n,m\n1,2\n", "[{\"n\": 1},\n"] {
        let mut child = start("SELECT n FROM R", &[], input);
        assert_eq!(next_line(child.stdout.as_mut().unwrap()), r#"{"_type":"s1","n":1}"#);
        child.wait().unwrap();
    }
}

#[test]
fn a_quiet_pipe_fires_deadlines_with_idle_and_else_suggests_it() {
    let (rule, input) = ("EACH SEQ(R r, NOT R) WITHIN 20 ms DO SELECT r.n", "{\"n\": 1, \"ts\": 0}\n");
    for flags in [&["--idle", "5ms"][..], &["--idle", "5ms", "--threads", "0"], &["--clock", "system"]] {
        let mut child = start(rule, flags, input);
        assert!(next_line(child.stdout.as_mut().unwrap()).ends_with(r#""n":1}"#));
        child.wait().unwrap();
    }
    let mut child = start(rule, &[], input);
    assert!(next_line(child.stderr.as_mut().unwrap()).contains("--idle"));
    child.wait().unwrap();
}

#[test]
fn a_closed_output_ends_the_run_quietly() {
    let mut child = start("SELECT n FROM R", &[], "");
    drop(child.stdout.take());
    while child.stdin.as_mut().unwrap().write_all(b"{\"n\": 1}\n").is_ok() {}
    let done = child.wait_with_output().unwrap();
    assert_eq!((done.status.code(), done.stderr), (Some(0), Vec::new()));
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_the_input_and_prints_what_is_due() {
    let mut child = start(
        "SELECT n FROM R FILTER n = 2; SELECT SUM(n) AS sum FROM R BATCH 9",
        &[],
        "{\"n\": 1}\n{\"n\": 2}\n{\"n\"",
    );
    next_line(child.stdout.as_mut().unwrap());
    std::process::Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert_eq!(next_line(child.stdout.as_mut().unwrap()), r#"{"_type":"s2","sum":3}"#);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_record_that_may_be_continued_goes_out_when_the_pipe_falls_quiet() {
    for input in ["1\n 2\n", "1\r\n 2\r\n", "1\n 2\nunfinished"] {
        let mut child = start("SELECT line FROM R", &["--input-format", "lines", "--continues", "^ "], input);
        assert_eq!(next_line(child.stdout.as_mut().unwrap()), r#"{"_type":"s1","line":"1\n 2"}"#);
        child.wait().unwrap();
    }
}

#[cfg(unix)]
#[test]
fn a_silent_pipe_holds_back_the_others_unless_the_wait_is_bounded() {
    let folder = tempfile::tempdir().unwrap();
    let path = named_pipe(&folder);
    let (rules, named) = ("SELECT n FROM R LAST 1 h", path.as_str());
    let adapted = "ON INPUT INSERT INTO R SELECT n, ts FROM M WHERE n > 0; SELECT n FROM R LAST 1 h";
    let event = |n: i64| format!("{{\"n\": {n}, \"ts\": {}}}\n", n * 3_600_000);

    let mut child = start(adapted, &["-", named, "--pipe-wait", "20ms", "-q"], &event(1));
    let expect = |child: &mut Child, n: i64| {
        assert!(next_line(child.stdout.as_mut().unwrap()).ends_with(&format!(r#""n":{n}}}"#)));
    };
    expect(&mut child, 1);
    let mut quiet = std::fs::File::create(&path).unwrap();
    // It falls silent in the middle of a record.
    quiet.write_all((event(2) + "\n{\"n\": 0").as_bytes()).unwrap();
    expect(&mut child, 2);
    child.stdin.as_mut().unwrap().write_all(event(3).as_bytes()).unwrap();
    expect(&mut child, 3);
    quiet.write_all(b"}").unwrap();
    drop(quiet);
    assert!(child.wait().unwrap().success());

    // It ends with `--idle`, which would make the records that are held late.
    let mut child = start(rules, &["-", named, "--pipe-wait", "1h", "--idle", "20ms"], &event(1));
    expect(&mut child, 1);
    child.kill().unwrap();
    child.wait().unwrap();

    let mut child = start(rules, &["-", named, "--idle", "20ms"], &event(2));
    assert!(next_line(child.stderr.as_mut().unwrap()).contains("--pipe-wait"));
    std::fs::write(&path, event(1)).unwrap();
    expect(&mut child, 1);
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
}

#[cfg(unix)]
#[test]
fn a_flag_that_does_nothing_is_named_while_the_pipes_are_open() {
    let folder = tempfile::tempdir().unwrap();
    let path = named_pipe(&folder);
    let (timed, named) = ("SELECT n FROM R LAST 1 h", path.as_str());
    for (rules, args, flag) in [
        (timed, &["-", "--pipe-wait", "1s"][..], "--pipe-wait"),
        ("SELECT n FROM R", &["-", named, "--pipe-wait", "1s"], "--pipe-wait"),
        (timed, &["-", named, "--pipe-wait", "1s", "--continues", "^ "], "--continues"),
    ] {
        let mut child = start(rules, args, "{\"n\": 1, \"ts\": 1}\n");
        if flag == "--continues" {
            // It is known to be unused once each input has shown its format.
            std::fs::write(&path, "{\"n\": 2, \"ts\": 2}\n").unwrap();
        }
        let said = next_line(child.stderr.as_mut().unwrap());
        assert!(said.contains(&format!("{flag} applies to none of the inputs")), "{said}");
        child.kill().unwrap();
        child.wait().unwrap();
    }
}

#[cfg(unix)]
#[test]
fn with_a_bounded_wait_pipes_and_a_file_are_still_merged_by_time() {
    let events = |numbers: [u8; 3]| numbers.map(|n| format!("{{\"n\": {n}, \"ts\": {n}}}\n")).concat();
    let folder = tempfile::tempdir().unwrap();
    let (file, pipe) = (folder.path().join("file.jsonl"), named_pipe(&folder));
    std::fs::write(&file, events([1, 4, 9])).unwrap();
    let arrow = start("SELECT n, ts FROM R", &["--format", "arrow"], &events([3, 7, 8])).wait_with_output().unwrap();

    let flags = [file.to_str().unwrap(), "-", &pipe, "--pipe-wait", "1h", "--type-field", "none"];
    let child = start("SELECT n FROM R LAST 1 h", &flags, &events([2, 5, 6]));
    std::fs::write(&pipe, arrow.stdout).unwrap();
    let done = child.wait_with_output().unwrap();
    let numbers = String::from_utf8(done.stdout)
        .unwrap()
        .lines()
        .map(|row| row.rsplit(':').next().unwrap().replace('}', ""))
        .collect::<String>();
    assert_eq!(numbers, "123456789", "{}", String::from_utf8_lossy(&done.stderr));
}
