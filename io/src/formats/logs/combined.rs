//! nginx's and Apache's access logs: the combined format, the common one that it extends, and their usual additions.
//!
//! ```text
//! [host] client ident user [time] "request" status bytes ["referer" "agent"] [rest]
//! ```

use lisep::{Text, TimeReader, Timestamp, Value};

use super::escapes::unescape;
use super::{Fields, Layout, parser_of};
use crate::formats::ahead::LineParser;

const NAMES: [&str; 13] = [
    "client", "user", "time", "method", "path", "protocol", "status", "bytes", "referer", "agent", "host", "ident",
    "rest",
];
const TIME: usize = 2;
const NUMBERS: std::ops::Range<usize> = 6..8;
/// Those after these are there only where a line has them.
const ALWAYS_THERE: usize = 10;

#[derive(Clone)]
pub struct Combined {
    /// The fields that are given, each with its place in `NAMES`.
    wanted: Vec<(usize, Text)>,
    times: TimeReader,
    /// The date and the offset of the last line, and the midnight that they mean, in microseconds.
    day: Option<([u8; 11], [u8; 5], i64)>,
}

impl Combined {
    pub fn new(times: &TimeReader, is_wanted: impl Fn(&str) -> bool) -> Self {
        let wanted = NAMES.into_iter().enumerate().filter(|(at, name)| *at == TIME || is_wanted(name));
        Self { wanted: wanted.map(|(at, name)| (at, name.into())).collect(), times: times.without_format(), day: None }
    }

    pub fn fits(line: &str) -> bool {
        split(line).is_ok()
    }

    fn time(&mut self, text: &str) -> Result<Timestamp, String> {
        // As in `10/Oct/2000:13:55:36 -0700`.
        let usual = match text.as_bytes() {
            [date @ .., b':', a, b, b':', c, d, b':', e, f, b' ', sign, g, h, i, j] => {
                let part = |tens: &u8, ones: &u8, most: i64| {
                    (tens.is_ascii_digit() && ones.is_ascii_digit())
                        .then(|| i64::from((tens - b'0') * 10 + (ones - b'0')))
                        .filter(|own| *own < most)
                };
                let seconds = || Some(part(a, b, 24)? * 3600 + part(c, d, 60)? * 60 + part(e, f, 60)?);
                <[u8; 11]>::try_from(date)
                    .ok()
                    .zip(seconds())
                    .map(|(date, seconds)| (date, [*sign, *g, *h, *i, *j], seconds * 1_000_000))
            }
            _ => None,
        };
        if let Some(((date, offset, since), day)) = usual.zip(self.day)
            && (date, offset) == (day.0, day.1)
            && let Some(time) = Timestamp::from_micros(day.2 + since)
        {
            return Ok(time);
        }
        let time = self.times.clone().read(&text.into()).map_err(|error| error.to_string())?;
        self.day = usual
            .filter(|(_, offset, _)| b"+-".contains(&offset[0]))
            .map(|(date, offset, since)| (date, offset, time.as_micros() - since));
        Ok(time)
    }
}

impl Layout for Combined {
    fn parse(&mut self, text: &str, fields: &mut Fields) -> Result<(), String> {
        let parts = split(text).map_err(|flaw| format!("it is no line of an access log: {flaw}"))?;
        let time = self.time(parts[TIME])?;
        for (at, name) in self.wanted.iter().filter(|(at, _)| *at < ALWAYS_THERE || !is_absent(parts[*at])) {
            fields.push((name.clone(), Value::Null));
            let last = fields.len() - 1;
            match parts[*at] {
                _ if *at == TIME => fields[last].1 = time.into(),
                part if is_absent(part) => {}
                part if NUMBERS.contains(at) => {
                    fields[last].1 = Value::Int(part.bytes().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
                }
                part => fields[last].1 = (&*unescape(part)).into(),
            }
        }
        Ok(())
    }

    fn parser(&self) -> Option<LineParser> {
        parser_of(self.clone())
    }
}

#[inline(always)]
fn is_absent(part: &str) -> bool {
    matches!(part, "" | "-" | "\"\"" | "\"-\"")
}

/// The parts as written, in the order of `NAMES`.
fn split(line: &str) -> Result<[&str; NAMES.len()], &'static str> {
    const USUAL_TIME: usize = "10/Oct/2000:13:55:36 -0700".len();
    const NO_TIME: &str = "it has no [time] before a quoted request";
    // A user's name may hold anything but a bare quote.
    let quote =
        memchr::memchr_iter(b'"', line.as_bytes()).find(|at| line.as_bytes()[..*at].ends_with(b"] ")).ok_or(NO_TIME)?;
    let bracket = match quote.checked_sub(USUAL_TIME + 3) {
        Some(at) if line.as_bytes()[at] == b'[' => at,
        _ => line[..quote].rfind('[').ok_or(NO_TIME)?,
    };
    let [host, client, ident, user] =
        split_head(line[..bracket].trim_ascii()).ok_or("it has no client and user before its time")?;
    let (request, rest) = quoted(&line[quote..])?;
    let ((status, rest), [method, path, protocol]) = (word(rest), split_request(request));
    let (bytes, rest) = word(rest);
    let is_number =
        |part: &str| part == "-" || ((1..19).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit()));
    if !is_number(status) || !is_number(bytes) {
        return Err("its request is not followed by a status and a size");
    }
    let (referer, rest) = if rest.starts_with('"') { quoted(rest)? } else { ("", rest) };
    let (agent, rest) = if rest.starts_with('"') { quoted(rest)? } else { ("", rest) };
    let time = &line[bracket + 1..quote - 2];
    Ok([client, user, time, method, path, protocol, status, bytes, referer, agent, host, ident, rest.trim_ascii_end()])
}

/// The first word, and the text from the next on.
#[inline(always)]
fn word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_at(text.bytes().position(|byte| byte.is_ascii_whitespace()).unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

/// The client may be a list, as `X-Forwarded-For` is, and the user may have spaces.
fn split_head(head: &str) -> Option<[&str; 4]> {
    if let Some(client) = head.strip_suffix(" - -").filter(|client| !client.bytes().any(|byte| byte == b' ')) {
        return Some(["", client, "", ""]);
    }
    let (first, rest) = word(head);
    let ((second, rest), dash) = (word(rest), || head.split_once(" - "));
    let Some((before, user)) = (second != "-").then(dash).flatten() else {
        return (!rest.is_empty()).then_some(["", first, second, rest]);
    };
    let gap = before.rmatch_indices(' ').find(|(at, _)| !before[..*at].ends_with(','));
    Some(gap.map_or(["", before, "", user], |(at, _)| [&before[..at], &before[at + 1..], "", user]))
}

/// What is not HTTP, such as the start of a TLS handshake, is all path.
fn split_request(request: &str) -> [&str; 3] {
    let (method, rest) = word(request);
    if rest.is_empty() || !method.bytes().all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(&byte)) {
        return ["", request, ""];
    }
    let last = rest.bytes().rposition(|byte| byte == b' ').filter(|at| rest[at + 1..].starts_with("HTTP/"));
    last.map_or([method, rest, ""], |at| [method, &rest[..at], &rest[at + 1..]])
}

/// What the quotes at the start hold, and the text from the next word on. Old servers left inner quotes bare.
#[inline(always)]
fn quoted(text: &str) -> Result<(&str, &str), &'static str> {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while let Some(next) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += next + 1;
        if bytes[at - 1] == b'\\' {
            at += 1;
        } else if bytes.get(at).is_none_or(u8::is_ascii_whitespace) {
            return Ok((&text[1..at - 1], text[at..].trim_ascii_start()));
        }
    }
    Err("it has a quote that is never closed")
}
