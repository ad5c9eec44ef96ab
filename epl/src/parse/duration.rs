//! Durations: `5 min`, and SQL's `INTERVAL '5' MINUTE`.

use nom::Parser;
use nom::branch::alt;
use nom::combinator::{eof, opt, peek};
use nom::multi::many1;
use nom::sequence::{preceded, terminated};

use super::error::{blank, expect, fail, no_match};
use super::token::*;
use super::{Input, Parsed};
use crate::Diagnostic;
use crate::ast::{CalendarUnit, Duration, Period, UNITS};

/// A thousand years: adding it to any timestamp is far from overflow.
const LONGEST: i64 = 365_000 * UNITS[0].1;

pub fn duration(input: Input<'_>) -> Parsed<'_, Duration> {
    let plain = (number, unit).map(|((digits, _), unit)| times(&digits, unit));
    let (rest, (micros, span)) = spanned(alt((plain, interval))).parse(input)?;
    if micros > LONGEST {
        return fail(Diagnostic::error(span, "this duration is longer than the limit of 1,000 years"));
    }
    Ok((rest, Duration { micros, span }))
}

pub fn required_duration(input: Input<'_>) -> Parsed<'_, Duration> {
    if let (rest, Some(duration)) = opt(duration).parse(input)? {
        return Ok((rest, duration));
    }
    let (rest, (digits, span)) = expect("a duration, such as `10 s`", number).parse(input)?;
    if let Ok((_, (_, unit))) = spanned(calendar_unit).parse(rest) {
        let help = "only TUMBLE and HOP go by the calendar; here count days, as in `7 d`";
        return fail(Diagnostic::error(span.to(unit), "this duration cannot be in weeks, months or years").help(help));
    }
    let help = match opt(name).parse(rest) {
        Ok((_, Some(word))) if word.is("m") => format!("write `{digits} min`"),
        Ok((_, Some(word))) if word.is("quarter") || word.is("quarters") => {
            "in TUMBLE and HOP, a quarter is `3 months`".to_owned()
        }
        _ => format!("write `{digits} s`, or use `ms`, `min`, `h` or `d`"),
    };
    fail(Diagnostic::error(span, "a duration needs a unit").help(help))
}

pub fn required_period(input: Input<'_>) -> Parsed<'_, Period> {
    let (rest, Some(((count, unit), span))) = opt(spanned(calendar_period)).parse(input)? else {
        return required_duration.map(Period::Fixed).parse(input);
    };
    let most = match unit {
        CalendarUnit::Week => 52_000,
        CalendarUnit::Month => 12_000,
        CalendarUnit::Year => 1000,
    };
    match count.trim().parse().ok().filter(|count| (1..=most).contains(count)) {
        Some(count) => Ok((rest, Period::Calendar(count, unit, span))),
        None => fail(Diagnostic::error(
            span,
            "a duration in weeks, months or years is a whole number, from 1 up to the limit of 1,000 years",
        )),
    }
}

fn calendar_period(input: Input<'_>) -> Parsed<'_, (String, CalendarUnit)> {
    let digits = |i| number.map(|(digits, _)| digits.to_string()).parse(i);
    let in_quotes = |i| {
        let (rest, (inner, _)) = text(i)?;
        let (count, word) = inner.trim().split_once(' ').unwrap_or_default();
        let found = terminated(calendar_unit, eof).parse(Input::from(word));
        found.map(|(_, unit)| (rest, (count.to_owned(), unit))).or_else(|_| no_match(i))
    };
    let interval =
        preceded(keyword("INTERVAL"), alt(((alt((digits, text.map(|(own, _)| own))), calendar_unit), in_quotes)));
    alt(((digits, calendar_unit), interval)).parse(input)
}

fn calendar_unit(input: Input<'_>) -> Parsed<'_, CalendarUnit> {
    use CalendarUnit::*;
    choice(&[("week weeks", Week), ("month months", Month), ("year years", Year)], input)
}

fn unit(input: Input<'_>) -> Parsed<'_, i64> {
    let spellings = [
        ("d day days", UNITS[0].1),
        ("h hour hours", UNITS[1].1),
        ("min mins minute minutes", UNITS[2].1),
        ("s sec secs second seconds", UNITS[3].1),
        ("ms millisecond milliseconds", UNITS[4].1),
    ];
    choice(&spellings, input)
}

fn times(digits: &str, unit: i64) -> i64 {
    match digits.parse::<i64>() {
        Ok(whole) => whole.saturating_mul(unit),
        Err(_) => (digits.parse().unwrap_or(f64::INFINITY) * unit as f64).round() as i64,
    }
}

fn interval_unit(input: Input<'_>) -> Parsed<'_, i64> {
    alt((unit, |i| choice(&[("week weeks", 7 * UNITS[0].1), ("microsecond microseconds", 1)], i))).parse(input)
}

fn interval(input: Input<'_>) -> Parsed<'_, i64> {
    let (start, _) = terminated(keyword("INTERVAL"), peek(alt((number.map(drop), text.map(drop))))).parse(input)?;
    let quantity = alt((text, number.map(|(digits, span)| (digits.to_string(), span))));
    let (rest, ((quantity, span), unit)) = (quantity, opt(interval_unit)).parse(start)?;
    let inner = Input::from(quantity.as_str());
    let micros = match unit {
        Some(unit) => terminated(number, (blank, eof)).map(|(digits, _)| times(&digits, unit)).parse(inner),
        None => {
            let piece = (number, interval_unit).map(|((digits, _), unit)| times(&digits, unit));
            let all = terminated(many1(piece), preceded(blank, eof));
            all.map(|all| all.into_iter().fold(0, i64::saturating_add)).parse(inner)
        }
    };
    micros.map(|(_, micros)| (rest, micros)).or_else(|_| {
        let help = "write `INTERVAL '90' SECOND` or `90 s`; months and years have no one length, so count days";
        fail(
            Diagnostic::error(span, "an INTERVAL is a positive number of weeks, days, hours, minutes or seconds")
                .help(help),
        )
    })
}
