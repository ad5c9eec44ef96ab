//! The `lisep` command, run as a user would run it.

mod archive;
mod columns;
mod documents;
mod encodings;
mod files;
mod keys;
mod large;
mod logs;
mod manual;
#[path = "../support/mix.rs"]
mod mix;
mod mixes;
mod output;
mod parquet;
mod snapshots;
mod streams;
mod tables;
mod warnings;
mod workflow;
mod xml;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value as Json;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

struct Done {
    status: i32,
    stdout: String,
    stderr: String,
}

fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lisep"));
    command.args(args).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn finish(command: &mut Command, stdin: &str) -> Done {
    let mut child = command.spawn().unwrap();
    let (mut pipe, stdin) = (child.stdin.take().unwrap(), stdin.to_owned());
    std::thread::spawn(move || pipe.write_all(stdin.as_bytes()));
    let done = child.wait_with_output().unwrap();
    Done {
        status: done.status.code().unwrap(),
        stdout: String::from_utf8(done.stdout).unwrap(),
        stderr: String::from_utf8(done.stderr).unwrap(),
    }
}

fn lisep(args: &[&str], stdin: &str) -> Done {
    finish(&mut command(args), stdin)
}

/// `lisep run -e RULES ARGS…`
fn run(rules: &str, args: &[&str], stdin: &str) -> Done {
    lisep(&[&["run", "-e", rules], args].concat(), stdin)
}

/// `lisep run -e RULES FILE ARGS…`, on a file with these bytes.
fn run_on_file(rules: &str, args: &[&str], bytes: impl AsRef<[u8]>) -> Done {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    run(rules, &[&[file.path().to_str().unwrap()], args].concat(), "")
}

impl Done {
    #[track_caller]
    fn expect_no_warning(self) -> Self {
        assert!(self.status == 0 && !self.stderr.contains("warning"), "status {}:\n{}", self.status, self.stderr);
        self
    }

    /// Each row as a list of its columns' values.
    fn rows(&self) -> Json {
        let columns = |line: &str| {
            let row: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
            row.into_iter()
                .filter(|(name, _)| name != "_type" && name != "_time")
                .map(|(_, value)| value)
                .collect::<Json>()
        };
        self.stdout.lines().map(columns).collect()
    }

    #[track_caller]
    fn expect(self, status: i32, words: &[&str]) -> Self {
        assert!(
            self.status == status && words.iter().all(|word| self.stderr.contains(word)),
            "status {}:\n{}{}",
            self.status,
            self.stderr,
            self.stdout
        );
        self
    }
}

#[test]
fn the_conformance_cases_pass_under_every_setting() {
    for flags in ["", "--threads 0", "--threads 4 --chunk 1", "--threads auto"] {
        lisep(&["test", "cases", &format!("{ROOT}/examples"), "--with", flags], "").expect(0, &[]);
    }
}

#[test]
fn a_failing_case_shows_the_difference() {
    let case = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &case,
        "=== doubles\nSELECT n * 3 AS n FROM A\n--- input\n{\"n\": 2}\n--- expect\n{\"_type\": \"s1\", \"n\": 4}\n",
    )
    .unwrap();
    let done = lisep(&["test", case.path().to_str().unwrap()], "").expect(1, &[]);
    assert!(
        ["doubles", "n: expected 4, got 6", "0 passed, 1 failed"].iter().all(|words| done.stdout.contains(words)),
        "{}",
        done.stdout
    );
}

#[test]
fn check_warns_of_likely_slips() {
    let slips = ["without EACH", "nothing bounds", "three or more places", "IS NULL"];
    lisep(&["check", "-e", "SEQ(A a, A b, A(x = NULL) c)"], "").expect(0, &slips);
    lisep(&["check", "-e", "SELECT a FROM R TUMBLE 1 h GROUP BY b"], "").expect(2, &["-e:1:8", "GROUP BY"]);
}

#[test]
fn explain_shows_routes_indexes_and_each_optimisation() {
    let rules = "SELECT a.x FROM A a LAST 5 FILTER a.x = 1 JOIN B b LAST 5 ON a.k = b.k;
        EACH SEQ(AND(A a, B), C) WHERE [k] AND a.x > 1 WITHIN 5 s; EACH OR(AND(A(x > 1), B), D) WHERE [k] WITHIN 5 s;
        EACH SEQ(A a, B b) WHERE a.x = b.x WITHIN 1 s; EACH SEQ(A a, NOT B b) WHERE a.x = b.x WITHIN 1 s; EACH AND(A, B) WITHIN 1 s";
    let shown = lisep(&["explain", "-e", rules], "").expect(0, &[]).stdout;
    let expected = [
        "from -> join -> select -> listeners",
        "a new a looks up b in a hash index",
        "filter index, by equality",
        "partition table by k",
        "AND  [WITHIN 5 s, pushed down; shared with s3]",
        "A a  [filter: a.x > 1",
        "its instances also serve s6; indexed by equality",
        "cancelled by the matches of s4",
        "  C: s2\n",
    ];
    expected.iter().for_each(|words| assert!(shown.contains(words), "{words} is not in\n{shown}"));
}

#[test]
fn flags_win_over_the_settings_file() {
    let settings = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&settings, "zone = 'Asia/Tokyo'\ntime_field = 'at'\nthreads = { join = 2 }").unwrap();
    let hour = |flags: &[&str]| {
        run(
            "SELECT HOUR(at) FROM A",
            &[&["--config", settings.path().to_str().unwrap()], flags].concat(),
            r#"{"at": 0}"#,
        )
        .rows()
    };
    assert_eq!([hour(&[]), hour(&["--zone", "-01:00"])], [serde_json::json!([[9]]), serde_json::json!([[23]])]);
    run("SELECT 1 FROM A", &["--lateness", "5"], "").expect(2, &["--lateness", "unit"]);
    assert!(lisep(&["completions", "bash"], "").stdout.contains("--lateness"));
}
