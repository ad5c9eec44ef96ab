//! Syslog: RFC 5424, and RFC 3164 as daemons write it to files, with either spelling of the time.
//!
//! syslog_loose reads only the first. In the second it would take a message's leading `-` or `[…]` for a header.

use std::borrow::Cow;

use lisep::{Record, Text, Timestamp, Value};
use syslog_loose::{ProcId, StructuredElement, Variant};

use super::years::{Day, Years};
use super::{Fields, Layout};
use crate::input::Input;
use crate::observer::Watch;
use crate::options::NamedEncoding;
use crate::session::Session;
use crate::text::{Entries, Lines, Source};
use crate::times::TimeColumn;
use crate::types::Types;

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const LONGEST_TAG: usize = 48;
const MOST_REPEATS: u32 = 10_000;
/// A message holds the engine until it is read, and its size alone would allow a billion.
const MOST_REPEATS_OF_A_MESSAGE: u32 = 1_000_000;

pub struct Syslog {
    input: Input,
    encoding: Option<NamedEncoding>,
    watch: Watch,
    /// From the first time that has no year.
    years: Option<Years>,
    times: TimeColumn,
    repeats: u32,
    /// Of a message.
    repeats_left: Option<u32>,
}

/// A time as written.
enum Stamp<'a> {
    Iso(&'a str),
    Traditional { year: Option<i16>, day: Day, clock: &'a str },
}

impl Syslog {
    pub fn new(input: &Input, encoding: Option<NamedEncoding>, session: &Session) -> Self {
        let (times, watch) = (TimeColumn::new(session.time_reader.without_format()), session.watch.unnoticed());
        let repeats_left = session.is_of_a_message.then_some(MOST_REPEATS_OF_A_MESSAGE);
        Self { input: input.clone(), encoding, watch, years: None, times, repeats: 0, repeats_left }
    }

    /// Of lines that start with an ISO time, which many logs do, only those with a tag.
    pub fn fits(line: &str) -> bool {
        let (priority, rest) = priority(line);
        let has_tag = |rest| split_header(rest).1.is_some_and(|(_, pid)| pid.is_some());
        (priority.is_some() && rest.starts_with("1 "))
            || stamp(rest).is_some_and(|(stamp, rest)| matches!(stamp, Stamp::Traditional { .. }) || has_tag(rest))
    }

    /// A file is read twice, since its last line decides the year of its first.
    fn survey(&self) -> Option<Years> {
        let changed = self.input.size().and(self.input.path())?.metadata().ok()?.modified().ok()?;
        let (mut lines, mut line) =
            (Lines::new(Source::open(&self.input, self.encoding, &self.watch).ok()?, 64), Vec::new());
        let days = std::iter::from_fn(|| {
            lines.next(&mut line).ok()??;
            Some(match stamp(priority(Entries::trim(line.utf8_chunks().next().map_or("", |own| own.valid()))).1) {
                Some((Stamp::Traditional { year: None, day, .. }, _)) => Some(day),
                _ => None,
            })
        });
        Some(Years::of_a_file(changed, days.flatten()))
    }

    fn time(&mut self, stamp: Stamp) -> Result<Timestamp, String> {
        let text = match stamp {
            Stamp::Iso(text) => Cow::from(text),
            Stamp::Traditional { year, day, clock } => {
                if year.is_none() && self.years.is_none() {
                    self.years = Some(self.survey().unwrap_or_default());
                }
                let year = year.or_else(|| Some(self.years.as_mut()?.year_of(day))).unwrap_or_default();
                format!("{year:04}-{:02}-{:02} {clock}", day.0, day.1).into()
            }
        };
        self.times.read(&(&*text).into()).map_err(|error| error.to_string())
    }
}

impl Layout for Syslog {
    fn parse(&mut self, text: &str, fields: &mut Fields) -> Result<(), String> {
        let (priority, rest) = priority(text);
        let mut add = |name: &str, value: Value| fields.push((name.into(), value));
        if rest.starts_with("1 ") {
            structured(rest, &mut add)?;
        } else {
            let (stamp, rest) = stamp(rest).ok_or("it is no line of syslog: it does not start with a time")?;
            let (host, tag, message) = split_header(rest);
            let (count, message) = repeated(message).unwrap_or((1, message));
            if count > MOST_REPEATS {
                return Err(format!("it stands for {count} lines, more than the limit of {MOST_REPEATS}"));
            }
            if let Some(left) = &mut self.repeats_left {
                *left = left.checked_sub(count - 1).ok_or_else(|| {
                    format!(
                        "with it, the message's lines repeat more than the limit of {MOST_REPEATS_OF_A_MESSAGE} times"
                    )
                })?;
            }
            add("time", self.time(stamp)?.into());
            self.repeats = count - 1;
            add("host", host.into());
            add("app", tag.map(|(app, _)| app).into());
            add(
                "pid",
                tag.and_then(|(_, pid)| pid).map(|pid| pid.parse::<i64>().map_or(pid.into(), Value::Int)).into(),
            );
            add("message", message.into());
        }
        if let Some(priority) = priority {
            add("facility", (priority >> 3).into());
            add("severity", (priority & 7).into());
        }
        Ok(())
    }

    /// `journalctl` marks each boot, and the journal's start.
    fn take_header(&mut self, text: &str, _: &Types) -> bool {
        text.starts_with("-- ") && text.trim_end().ends_with(" --")
    }

    fn take_repeats(&mut self) -> u32 {
        std::mem::take(&mut self.repeats)
    }
}

/// The count and the message of the one line that rsyslog writes for several equal ones.
fn repeated(message: &str) -> Option<(u32, &str)> {
    let (count, rest) = message.strip_prefix("message repeated ")?.split_once(" times: [")?;
    Some((count.parse().ok().filter(|count| *count > 0)?, rest.trim_end().strip_suffix(']')?.trim_start()))
}

/// The number in `<…>` if there is one, and the rest. Over TCP, a count of bytes may come first.
fn priority(line: &str) -> (Option<i64>, &str) {
    let split = || {
        let uncounted = line.trim_start_matches(|c: char| c.is_ascii_digit()).trim_start();
        let (number, rest) = uncounted.strip_prefix('<')?.split_once('>')?;
        Some((Some(number.parse::<u8>().ok().filter(|number| *number <= 191)?.into()), rest.trim_start()))
    };
    split().unwrap_or((None, line.trim_start()))
}

fn word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_at(text.find([' ', '\t', '\n']).unwrap_or(text.len()));
    (word, rest.trim_start())
}

fn stamp(text: &str) -> Option<(Stamp<'_>, &str)> {
    let (first, rest) = word(text);
    let is_clock = |word: &str| word.starts_with(|c: char| c.is_ascii_digit()) && word.matches(':').nth(1).is_some();
    if first.starts_with(|c: char| c.is_ascii_digit()) && first.get(4..5) == Some("-") {
        let (clock, after) = word(rest);
        let with_clock = &text[..text.len() - rest.len() + clock.len()];
        let (time, rest) =
            if first.contains(':') { (first, rest) } else { is_clock(clock).then_some((with_clock, after))? };
        return Some((Stamp::Iso(time), rest));
    }
    let month = MONTHS.iter().position(|month| month.eq_ignore_ascii_case(first))? as i8 + 1;
    let (day, rest) = word(rest);
    let day = (month, day.parse().ok().filter(|day| (1..=31).contains(day))?);
    // Some devices add a year, on either side of the clock.
    let year = |text| {
        let (year, rest) = word(text);
        year.parse().ok().filter(|year| (1970..2200).contains(year)).map_or((None, text), |year| (Some(year), rest))
    };
    let (before, rest) = year(rest);
    let (clock, rest) = word(rest);
    let (year, rest) = if before.is_some() { (before, rest) } else { year(rest) };
    is_clock(clock).then_some((Stamp::Traditional { year, day, clock: clock.trim_end_matches(':') }, rest))
}

/// An application and its process.
type Tag<'a> = (&'a str, Option<&'a str>);

/// The host, the tag and the message. A local program sends no host.
fn split_header(text: &str) -> (Option<&str>, Option<Tag<'_>>, &str) {
    let (first, after) = word(text);
    let is_tag = first.contains('[') || (first.ends_with(':') && !first.ends_with("::"));
    let (host, rest) = if is_tag || first.is_empty() { (None, text) } else { (Some(first), after) };
    let tag = || {
        let (app, rest) = rest.split_at(rest.find([':', '[']).filter(|end| *end > 0)?);
        let (pid, rest) = rest
            .strip_prefix('[')
            .map_or(Some((None, rest)), |own| own.split_once(']').map(|(pid, rest)| (Some(pid), rest)))?;
        let is_numbered = pid.is_some_and(|pid| pid.parse::<u32>().is_ok());
        let is_tag = match rest.strip_prefix(':') {
            _ if app.contains(char::is_whitespace) => is_numbered && app.len() <= LONGEST_TAG && rest.starts_with(':'),
            Some(_) => !pid.is_some_and(|pid| pid.contains(' ')),
            None => is_numbered,
        };
        let message = rest.strip_prefix(':').unwrap_or(rest);
        is_tag.then_some(((app, pid), message.strip_prefix(' ').unwrap_or(message)))
    };
    tag().map_or((host, None, rest), |(tag, message)| (host, Some(tag), message))
}

/// RFC 5424, from its version on.
fn structured(text: &str, add: &mut impl FnMut(&str, Value)) -> Result<(), String> {
    let parsed = syslog_loose::parse_message_with_year_exact(text, |_| 0, Variant::RFC5424);
    let parsed = parsed.map_err(|_| "it is no line of syslog: its header does not follow RFC 5424")?;
    // The parser passes over an element that it cannot read, so each `[` that opens one must be accounted for.
    let header = &text[..text.trim_end().len() - parsed.msg.len()];
    let values = parsed.structured_data.iter().flat_map(|element| &element.params).map(|(_, value)| value);
    let data = header.splitn(7, ' ').nth(6).unwrap_or_default();
    if data.matches('[').count()
        > parsed.structured_data.len() + values.map(|own| own.matches('[').count()).sum::<usize>()
    {
        return Err("its structured data does not follow RFC 5424".to_owned());
    }
    add("time", parsed.timestamp.and_then(|time| Timestamp::from_micros(time.timestamp_micros())).into());
    add("host", parsed.hostname.into());
    add("app", parsed.appname.into());
    add(
        "pid",
        match parsed.procid {
            Some(ProcId::PID(number)) => i64::from(number).into(),
            Some(ProcId::Name(name)) => name.into(),
            None => Value::Null,
        },
    );
    add("message", parsed.msg.trim_start_matches('\u{feff}').into());
    add("msgid", parsed.msgid.into());
    let elements = parsed.structured_data.iter().map(|element| (element.id, parameters(element)));
    add("data", (!parsed.structured_data.is_empty()).then(|| elements.collect::<Record>()).into());
    Ok(())
}

/// One that repeats is a list.
fn parameters(element: &StructuredElement<&str>) -> Record {
    let (mut all, mut places) = (Vec::<(Text, Vec<Value>)>::new(), std::collections::HashMap::new());
    for (name, value) in &element.params {
        let place = *places.entry(name).or_insert(all.len());
        all.extend((place == all.len()).then(|| ((*name).into(), Vec::new())));
        // A backslash before anything else stands for itself.
        let parts = value.split("\\\\").map(|part| part.replace("\\\"", "\"").replace("\\]", "]"));
        all[place].1.push(parts.collect::<Vec<_>>().join("\\").into());
    }
    let single_or_list =
        |mut values: Vec<Value>| if values.len() == 1 { values.remove(0) } else { values.into_iter().collect() };
    all.into_iter().map(|(name, values)| (name, single_or_list(values))).collect()
}
