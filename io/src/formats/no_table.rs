//! Text that is read as CSV for want of a flag, and is no table.

use lisep::Text;

use super::cells::Logfmt;
use super::logs::{Combined, Syslog};

pub const FOR_ANY_LOG: &str =
    "if it is a log, give --input-format lines, or --pattern with a named group for each field";

/// If most of its first lines are in a format that has a name. A table's header is in none.
pub fn known_log(start: &str) -> Option<String> {
    type Fits = fn(&str) -> bool;
    const LOGS: [(Fits, &str, &str); 3] = [
        (Combined::fits, "an access log", "combined"),
        (Syslog::fits, "syslog", "syslog"),
        (Logfmt::fits, "logfmt", "logfmt"),
    ];
    let lines: Vec<_> = start.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).take(20).collect();
    let is_header = |line: &&str| line.contains([',', ';', '\t', '|']) && !line.contains(|c: char| c.is_ascii_digit());
    let (_, what, format) =
        LOGS.iter().find(|(fits, ..)| lines.iter().filter(|line| fits(line)).count() * 2 > lines.len())?;
    (!lines.first().is_some_and(is_header))
        .then(|| format!("this is read as CSV, and looks like {what}; give --input-format {format}"))
}

/// If the header is more like a line of a log. `reads_line` is whether the rules read a field `line`.
pub fn other_log(names: &[Text], start: &str, reads_line: bool) -> Option<String> {
    let words = |name: &Text| name.split_whitespace().count();
    let has_clock = |name: &Text| {
        name.as_bytes().windows(4).any(|own| own[1] == b':' && [0, 2, 3].iter().all(|at| own[*at].is_ascii_digit()))
    };
    let is_log = match names {
        _ if reads_line && !names.iter().any(|name| name.eq_ignore_ascii_case("line")) => names.len() < 3,
        [only]
            if start
                .lines()
                .skip(1)
                .find(|line| !line.trim().is_empty())
                .is_none_or(|line| line.trim().contains(' ')) =>
        {
            words(only) > 2 || (words(only) > 1 && only.contains(|c: char| c.is_ascii_digit() || ":=".contains(c)))
        }
        _ => false,
    };
    let spaces = if names.len() == 1 { "; if spaces separate its columns, give --delimiter ' '" } else { "" };
    (is_log || (names.iter().any(has_clock) && names.iter().any(|name| words(name) > 2)))
        .then(|| format!("this is read as CSV, with this line for its header; {FOR_ANY_LOG}{spaces}"))
}
