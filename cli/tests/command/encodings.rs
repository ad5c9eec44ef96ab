//! Every format is decoded the same way.

use serde_json::json;

use crate::{Done, lisep, run_on_file};

/// Each format's start, what stands before, between and after a record's two values, between records, and its end.
const FORMATS: [[&str; 6]; 6] = [
    ["a,b\n", "", ",", "", "\n", "\n"],
    ["a,b\n", "\"", "\n\",", "", "\n", "\n"],
    ["", "{\"a\": \"", "\", \"b\": \"", "\"}", "\n", "\n"],
    ["[", "{\"a\": \"", "\", \"b\": \"", "\"}", ",", "]"],
    ["[\n", "{\n\"a\": \"", "\",\n\"b\": \"", "\"\n}", ",\n", "\n]"],
    ["<log>", "<r a='", "'>\n<b>", "</b></r>", "", "</log>"],
];

fn in_every_format(records: &[[&[u8]; 2]], flags: &[&str]) -> impl Iterator<Item = Done> {
    FORMATS.into_iter().map(move |format| {
        let [start, before, within, after, between, end] = format.map(str::as_bytes);
        let records: Vec<_> = records.iter().map(|[a, b]| [before, a, within, b, after].concat()).collect();
        run_on_file("SELECT a, b FROM R", flags, [start, &records.join(between), end].concat())
    })
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_record_that_mixes_utf8_with_other_bytes_is_rejected_alone() {
    let records: [[&[u8]; 2]; 4] = [
        [b"caf\xc3\xa9", b"\xef\xbf\xbd"],
        [b"caf\xc3\xa9", b"\xff"],
        [b"th\xe9", b"\xab\xa0th\xe9\xa0\xbb"],
        [b"x", b"y"],
    ];
    for done in in_every_format(&records, &[]) {
        let done = done.expect(1, &["mixes UTF-8", "1 record rejected", "Windows-1252"]);
        assert_eq!(done.rows(), json!([["café", "\u{fffd}"], ["thé", "«\u{a0}thé\u{a0}»"], ["x", "y"]]));
    }
}

#[test]
fn windows_1252_that_spells_utf8_by_accident_stays_itself() {
    let done = run_on_file("SELECT b FROM R", &[], b"a;b\nJ\xf6rg;Ma\xdf\xb2\nx;caf\xe9\xa0\x96\nx;CAF\xc9\xae\n\x1a");
    assert_eq!(done.expect(0, &["Windows-1252"]).rows(), json!([["Maß²"], ["café\u{a0}–"], ["CAFÉ®"]]));
}

#[test]
fn a_named_encoding_is_the_only_one_tried() {
    for done in in_every_format(&[[b"caf\xc3\xa9", b"x"], [b"th\xe9", b"y"]], &["--encoding", "utf-8"]) {
        assert_eq!(done.expect(1, &["not UTF-8, which --encoding names"]).rows(), json!([["café", "x"]]));
    }
    for done in in_every_format(&[[b"\x93\xfa", b"x"], [b"\xa0", b"y"]], &["--encoding", "shift_jis"]) {
        assert_eq!(done.expect(1, &["not Shift_JIS"]).rows(), json!([["日", "x"]]));
    }
    for done in in_every_format(&[[b"caf\xc3\xa9", b"x"], [b"tea", b"y"]], &["--encoding", "us-ascii"]) {
        assert_eq!(done.expect(1, &["not ASCII"]).rows(), json!([["tea", "y"]]));
    }
    let read = |encoding, bytes: &[u8]| run_on_file("SELECT b FROM R", &["--encoding", encoding], bytes);
    let marked = read("windows-1251", b"\xff\xfe,b\nx,\xe4\xe0\n").expect(0, &["marked as UTF-16LE"]);
    assert_eq!(marked.rows(), json!([["да"]]));
    read("utf-8", &utf16("a,b\nx,y\n")).expect(2, &["not text in UTF-8"]);
    let big_endian: Vec<u8> = "\u{feff}a,b\nx,é\n".encode_utf16().flat_map(u16::to_be_bytes).collect();
    assert_eq!(read("utf-16", &big_endian).expect_no_warning().rows(), json!([["é"]]));
}

#[test]
fn utf16_needs_no_mark() {
    for mark in ["", "\u{feff}"] {
        let done = run_on_file("SELECT a FROM R", &[], utf16(&format!("{mark}a,b\né,1\n")));
        assert_eq!(done.expect_no_warning().rows(), json!([["é"]]));
    }
    run_on_file("SELECT a FROM R", &[], [utf16("a,b\nx,1"), vec![b'2']].concat()).expect(0, &[":2: a character here"]);
}

#[test]
fn lines_that_a_stray_quote_gave_back_are_still_checked() {
    let done = run_on_file("SELECT a FROM R", &[], b"a,b\nx,y\n\"oops,y\n\xc3\xa9,\xff\nz,y\n");
    assert_eq!(done.expect(1, &[":3: rejected", ":4: rejected: it mixes"]).rows(), json!([["x"], ["z"]]));
}

#[test]
fn rules_are_decoded_as_inputs_are() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let run = |rules: &[u8]| {
        std::fs::write(&file, rules).unwrap();
        lisep(&["run", file.path().to_str().unwrap()], "{}")
    };
    assert_eq!(run(b"SELECT 'th\xe9' FROM R").expect(0, &["Windows-1252"]).rows(), json!([["thé"]]));
    run(b"\nSELECT 'caf\xc3\xa9 \xff' FROM R").expect(2, &["line 2: it mixes"]);
}
