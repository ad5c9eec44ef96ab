//! Logs, by `--input-format` and `--pattern`.

use std::fmt::Write as _;

use serde_json::json;

use crate::{ROOT, run, run_on_file};

const ALL: &str = "SELECT * FROM Log";

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/examples/data/logs/{name}")).unwrap()
}

#[test]
fn access_logs_have_their_escapes_undone_and_their_additions_kept() {
    let log = sample("access.log")
        + r#"shop.example:443 10.0.0.1, 10.0.0.2 - a [b] [03/Mar/2025:23:59:59 -0530] "GET /a b HTTP/1.1" 200 1 "\xFF" "old "bare" 0.25 "x"
::1 who "" [2025-03-03T09:00:00+01:00] "-" 408 -
::1 - - [03/Mar/2025:09:00:00 +0100] "GET / HTTP/1.1" 200 1 "-" "cut
::1 - - [31/Feb/2025:09:00:00 +0100] "GET / HTTP/1.1" 200 1
"#;
    let rules = "SELECT client, user, time, method, path, bytes, referer, agent, host, ident, rest FROM Log";
    let done = run(rules, &["--input-format", "combined"], &log)
        .expect(1, &[":9: rejected", "never closed", ":10: rejected", "no day 31"]);
    let expected = json!([
        [
            "203.0.113.7",
            null,
            "2025-03-03T08:10:41Z",
            "GET",
            "/café/admin",
            153,
            null,
            "scanner \"2.1\"",
            null,
            null,
            null
        ],
        ["203.0.113.7", null, "2025-03-03T08:10:41Z", null, "\u{16}\u{3}\u{1}", 157, null, null, null, null, null],
        [
            "2001:db8::5",
            "deploy",
            "2025-03-03T08:12:00Z",
            "HEAD",
            "/health",
            null,
            null,
            "curl/8.14.1",
            null,
            null,
            null
        ],
        [
            "10.0.0.1, 10.0.0.2",
            "a [b]",
            "2025-03-04T05:29:59Z",
            "GET",
            "/a b",
            1,
            "\\xFF",
            "old \"bare",
            "shop.example:443",
            null,
            "0.25 \"x\""
        ],
        ["::1", null, "2025-03-03T08:00:00Z", null, null, null, null, null, null, "who", null]
    ]);
    assert_eq!(done.rows().as_array().unwrap()[3..], expected.as_array().unwrap()[..]);
}

#[test]
fn syslog_is_read_in_both_forms() {
    let flags = ["--input-format", "syslog", "--zone", "+02:00", "--time-format", "%d.%m.%Y", "files/syslog.log"];
    let done = run(ALL, &flags, "").expect(1, &[":7: rejected: its structured data", ":8: rejected"]);
    let data = json!({"a@1": {"path": "C:\\new\\", "q": "\"x]", "n": ["1", "2"]}, "b": {}});
    let expected = json!([
        ["2025-03-03T08:00:00.250Z", "gate", "app", 71, "café", "ID4", data, 20, 5],
        [null, null, null, null, "", null, null, 1, 5],
        ["2025-03-03T07:00:01Z", "gate", "su", null, "- [x y=\"z\"] stays", 4, 2],
        ["2025-03-03T07:00:02.500Z", null, "cron", 12, "no host"],
        ["2025-03-03T08:00:03Z", "gate", "Some App", 9, "a space"],
        ["2025-03-03T09:00:04Z", "gate", null, null, "-- MARK --"]
    ]);
    assert_eq!(done.rows(), expected);
}

#[test]
fn a_time_with_no_year_comes_before_the_last_change_of_its_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "Dec 31 23:59:59 h a: old\nJan  1 00:00:01 h a: new\n").unwrap();
    let late_in_2020 = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_609_416_000 - 86_400);
    file.as_file().set_modified(late_in_2020).unwrap();
    let done = run("SELECT time FROM Log", &["--input-format", "syslog", file.path().to_str().unwrap()], "");
    assert_eq!(done.rows(), json!([["2019-12-31T23:59:59Z"], ["2020-01-01T00:00:01Z"]]));
}

#[test]
fn logfmt_is_typed_as_columns_are() {
    let log =
        sample("app.logfmt") + "web[1]: level=a level=b path=\"C:\\dir\" port=007 url=/?a=b\nplain words\nmsg=\"open\n";
    let rules = "SELECT level, msg, took, retry, user, rest, path, url FROM Log";
    let done = run(rules, &["--input-format", "logfmt"], &log).expect(1, &[":4: rejected", ":5: rejected"]);
    let expected = json!([
        ["info", "listening on \"all\"", null, null, null, null, null, null],
        ["error", "query failed", 1.5, true, null, null, null, null],
        ["b", null, null, null, null, "web[1]:", "C:\\dir", "/?a=b"]
    ]);
    assert_eq!(done.rows(), expected);
}

#[test]
fn zeek_is_read_by_its_headers_wherever_they_stand() {
    let other = "#separator \\x7c\n#set_separator|;\n#unset_field|?\n#path|dns\n#fields|ts|query|ttls\n#types|time|string|vector[interval]\n\
        1.5|a\\x7cb\\\\|1.5;?\n2|\\x3f|?\n3|(empty)|(empty)\n4|short\nsoon|x|1\n";
    let rules = "SELECT id.orig_h, service, local_orig, tunnel_parents FROM conn; SELECT ts, query, ttls FROM dns";
    let done = run(rules, &[], &(sample("conn.log") + other)).expect(1, &["it has 2 cells", "its `ts` is not"]);
    let expected = json!([
        ["10.0.0.5", "ssl", true, []],
        ["10.0.0.9", "dns", true, null],
        ["10.0.0.5", null, false, ["Ca1", "Cb2"]],
        ["1970-01-01T00:00:01.500Z", "a|b\\", [1.5, null]],
        ["1970-01-01T00:00:02Z", "?", null],
        ["1970-01-01T00:00:03Z", "", []]
    ]);
    assert_eq!(done.rows(), expected);
}

#[test]
fn a_pattern_takes_continued_lines_up_to_the_limit() {
    let flags = ["--pattern", r"^(?<n>\d+)(?: (?<text>.*))?$", "--continues", r"^\s", "--max-record", "20"];
    let done = run(ALL, &flags, " stray\n1 a\n b\n\n c\n2\n3 long\n 0123456789\n 0123456789\n4 d");
    let done = done.expect(1, &[":1: rejected: it does not match", ":7: rejected: it is longer than 20"]);
    assert_eq!(done.rows(), json!([[1, "a\n b\n c"], [2, null], [4, "d"]]));
    run(ALL, &["--pattern", r"\d+"], "").expect(2, &["no named group"]);
    run(ALL, &["--pattern", "(?<a>"], "").expect(2, &["--pattern: unclosed group"]);
}

#[test]
fn each_way_of_saving_a_log_gives_the_same_rows() {
    let logs = [
        ("access.log", "combined"),
        ("auth.log", "syslog"),
        ("app.logfmt", "logfmt"),
        ("conn.log", "zeek"),
        ("service.log", "lines"),
    ];
    for (name, format) in logs {
        let (text, flags) = (sample(name), ["--input-format", format]);
        let clean = run_on_file(ALL, &flags, &text).expect_no_warning().rows();
        let wide: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let others = [text.replace('\n', "\r\n"), text.replace('\n', "\n \n"), format!("\u{feff}{}", text.trim_end())];
        for saved in others.map(String::into_bytes).into_iter().chain([wide]) {
            assert_eq!(run_on_file(ALL, &flags, saved).expect_no_warning().rows(), clean, "{name}");
        }
    }
}

/// A file of this size is parsed on threads, and only for the fields that are read.
#[test]
fn a_large_file_gives_what_a_pipe_gives() {
    let (mut access, mut zeek) = (String::new(), String::new());
    for n in 0..30_000 {
        let time = format!("0{}/Mar/2025:{:02}:{:02}:00 +0{}00", 1 + n / 9000, n / 400 % 24, n % 60, n / 20_000);
        let end = if n % 7001 == 0 { "\"cut" } else { "" };
        writeln!(access, "10.0.0.{} - - [{time}] \"GET /{n} HTTP/1.1\" 200 {n} {end}", n % 9).unwrap();
        if n % 11_000 == 0 {
            let names = if n == 11_000 { "bytes\tclient" } else { "client\tbytes" };
            writeln!(zeek, "#fields\tts\t{names}\tpadding\n#types\ttime\tcount\tcount\tstring").unwrap();
        }
        writeln!(zeek, "{}\t{}\t{n}\t{:40}", n % 977 * 100, n % 9, "x").unwrap();
    }
    let rules = "SELECT client, SUM(bytes), MAX(T(l)) FROM Log l BATCH 99999 GROUP BY client";
    for (log, format) in [(access, "combined"), (zeek, "zeek")] {
        let flags = ["--input-format", format];
        let (file, pipe) = (run_on_file(rules, &flags, &log), run(rules, &flags, &log));
        let sorted = |done: &crate::Done| {
            std::collections::BTreeSet::from_iter(done.rows().as_array().unwrap().iter().map(ToString::to_string))
        };
        assert_eq!((sorted(&file), file.status), (sorted(&pipe), pipe.status));
        assert!(sorted(&file).len() >= 9);
    }
}

#[test]
fn a_log_without_its_flag_draws_a_warning_that_names_it() {
    for (text, words) in [
        (sample("access.log"), "--input-format combined"),
        (sample("auth.log"), "--input-format syslog"),
        (sample("app.logfmt"), "--input-format logfmt"),
        (sample("service.log"), "--pattern"),
        ("the pump has started\nthe pump has stopped\n".to_owned(), "--input-format lines"),
    ] {
        let done = run(ALL, &[], &text);
        assert!(done.stderr.contains(words), "{text}{}", done.stderr);
    }
    for table in ["name\nthe old mill\n", "Temperature in deg C\n1\n", "time,note\n2025-03-03 09:00:00,a=b c=d e=f\n"] {
        run(ALL, &[], table).expect_no_warning();
    }
    run(ALL, &["--input-format", "csv"], "the pump has started\nstopped\n").expect_no_warning();
}

#[test]
fn a_flag_applies_where_it_can_and_else_draws_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    let table = folder.path().join("Top.txt");
    std::fs::write(&table, "id,top\npump,80\n").unwrap();
    let rules = "CREATE TABLE Top (id TEXT, top INT) KEY id; SELECT top FROM Log l JOIN Top t ON l.line = t.id";
    let done = run(rules, &["--input-format", "lines", table.to_str().unwrap(), "-"], "pump\n");
    assert_eq!(done.expect_no_warning().rows(), json!([[80]]));
    for flag in ["--element", "--continues", "--type-field", "--time"] {
        run(ALL, &[flag, "x"], "a,b\n1,2\n").expect(0, &[&format!("{flag} applies to none of the inputs")]);
    }
}

#[test]
fn each_type_may_have_its_own_format() {
    let [web, auth] = [("Web", "access"), ("Auth", "auth")]
        .map(|(name, file)| format!("{name}={ROOT}/examples/data/logs/{file}.log"));
    let rules = "SELECT client FROM Web FILTER status = 404 ONCE WITHIN 1 d; SELECT app FROM Auth ONCE WITHIN 1 d";
    let with =
        |formats: [&str; 2]| run(rules, &[&web, &auth, "--input-format", formats[0], "--input-format", formats[1]], "");
    for formats in [["web=combined", "Auth=syslog"], ["syslog", "Web=combined"]] {
        assert_eq!(with(formats).expect_no_warning().rows(), json!([["CRON"], ["198.51.100.20"]]));
    }
    with(["combined", "syslog"]).expect(2, &["for two formats, give each a type"]);
    with(["combined", "Auht=syslog"]).expect(2, &["`Auht`, which no input has"]);
    run(rules, &["Web=access.log*"], "").expect(2, &["a shell expands no *"]);
}

#[test]
fn a_line_that_stands_for_several_gives_them_all_and_a_boot_mark_none() {
    let line = |message: &str| format!("2025-03-03T08:00:00Z gate sshd[7]: {message}\n");
    let log =
        [line("a [b]"), line("message repeated 2 times: [ a [b]]"), "-- Boot 3f2a --\n".to_owned(), line("c")].concat();
    let read = |log: &str| run("SELECT message FROM Log", &["--input-format", "syslog"], log);
    assert_eq!(read(&log).expect_no_warning().rows(), json!([["a [b]"], ["a [b]"], ["a [b]"], ["c"]]));
    read(&line("message repeated 10001 times: [ a]")).expect(1, &["limit of 10000"]);
}
