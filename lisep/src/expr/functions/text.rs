use std::net::IpAddr;

use fish_printf::{Arg, Error, ToArg};

use super::{Outcome, pattern, text, whole};
use crate::expr::built::{Built, MOST_ELEMENTS, check_length, join, within_limit};
use crate::expr::{Faults, TextPattern};
use crate::value::Value;

pub fn length(value: &Value) -> Outcome {
    Ok(Value::Int(if let Value::List(list) = value { list.len() } else { text(value)?.chars().count() } as i64))
}

pub fn extract(compiled: Option<&TextPattern>, args: &[Value]) -> Outcome {
    let group = usize::try_from(args.get(2).map_or(Ok(0), whole)?).map_err(|_| Faults::OVERFLOW)?;
    Ok(pattern(compiled, &args[1], TextPattern::regex)?.group(text(&args[0])?, group).into())
}

/// Positions count characters from 1, and those before 1 hold nothing.
pub fn substring(args: &[Value]) -> Outcome {
    let (text, from, length) = (text(&args[0])?, whole(&args[1])?, args.get(2).map(whole).transpose()?);
    if length.is_some_and(i64::is_negative) {
        return Err(Faults::OVERFLOW);
    }
    let end = length.map_or(i64::MAX, |length| from.saturating_add(length)).max(1);
    let start = from.clamp(1, end);
    Ok(text.chars().skip(start as usize - 1).take((end - start) as usize).collect::<String>().into())
}

/// The characters between two places, which count from 0 and may lie outside the text.
fn between(text: &str, start: i64, end: i64) -> Outcome {
    let (start, end) = (start.max(0), end.max(start).max(0));
    Ok(text.chars().skip(start as usize).take((end - start) as usize).collect::<String>().into())
}

fn count(text: &str) -> i64 {
    text.chars().count() as i64
}

/// A negative start counts from the end, and a negative length goes back from the start.
pub fn substring_from_either_end(args: &[Value]) -> Outcome {
    let (text, from, length) = (text(&args[0])?, whole(&args[1])?, args.get(2).map(whole).transpose()?);
    let start = if from < 0 { count(text) + from } else { from - 1 };
    let end = length.map_or(i64::MAX, |length| start.saturating_add(length));
    between(text, start.min(end), start.max(end))
}

pub fn left(text: &str, length: i64) -> Outcome {
    between(text, 0, if length < 0 { count(text) + length } else { length })
}

pub fn right(text: &str, length: i64) -> Outcome {
    between(text, if length < 0 { length.saturating_neg() } else { count(text) - length }, i64::MAX)
}

pub fn position(text: &str, part: &str) -> Outcome {
    Ok(Value::Int(text.find(part).map_or(0, |at| count(&text[..at]) + 1)))
}

pub fn pad(args: &[Value], is_left: bool) -> Outcome {
    let (own, length, filling) = (text(&args[0])?, whole(&args[1])?, args.get(2).map_or(Ok(" "), text)?);
    let missing = match usize::try_from(length.saturating_sub(count(own))) {
        Ok(0) | Err(_) => return between(own, 0, length),
        Ok(_) if filling.is_empty() => return Err(Faults::OVERFLOW),
        Ok(missing) => check_length(missing).map(|()| missing)?,
    };
    let padding: String = filling.chars().cycle().take(missing).collect();
    check_length(own.len() + padding.len())?;
    Ok(if is_left { padding + own } else { own.to_owned() + &padding }.into())
}

pub fn trim(args: &[Value], (start, end): (bool, bool)) -> Outcome {
    let characters: Option<ahash::AHashSet<char>> = args.get(1).map(text).transpose()?.map(|all| all.chars().collect());
    let goes = |c: char| characters.as_ref().map_or(c.is_whitespace(), |all| all.contains(&c));
    Ok(text(&args[0])?.trim_start_matches(|c| start && goes(c)).trim_end_matches(|c| end && goes(c)).into())
}

pub fn concat(args: &[Value]) -> Outcome {
    let present = || args.iter().filter(|part| !part.is_null());
    if present().next().is_none() || present().any(|part| part.as_list().is_none()) {
        return join(args, "");
    }
    within_limit(present().filter_map(Value::as_list).flatten().take(MOST_ELEMENTS).cloned().collect())
}

pub fn concat_with_separator(args: &[Value]) -> Outcome {
    if args[0].is_null() {
        return Ok(Value::Null);
    }
    join(args[1..].iter().flat_map(|part| part.as_list().unwrap_or(std::slice::from_ref(part))), text(&args[0])?)
}

pub fn replace(text: &str, old: &str, new: &str) -> Outcome {
    if old.is_empty() {
        return Ok(text.into());
    }
    let mut built = Built::default();
    text.split(old)
        .enumerate()
        .try_for_each(|(at, kept)| built.add(format_args!("{}{kept}", if at == 0 { "" } else { new })))?;
    built.finish()
}

/// The arguments are the text, the pattern, what to write, and whether to replace every match.
pub fn replace_matches(compiled: Option<&TextPattern>, args: &[Value]) -> Outcome {
    let (own, template, most) = (text(&args[0])?, text(&args[2])?, if args[3] == true.into() { usize::MAX } else { 1 });
    let TextPattern::Regex(regex) = &*pattern(compiled, &args[1], TextPattern::regex)? else {
        return Err(Faults::BAD_PATTERN);
    };
    let (mut built, mut done) = (Built::default(), 0);
    for groups in regex.captures_iter(own).take(most) {
        let found = groups.get(0).map_or(done..done, |all| all.range());
        built.add(&own[done..found.start])?;
        let mut rest = template;
        while let Some((plain, escaped)) = rest.split_once('\\') {
            let written = match escaped.bytes().next() {
                Some(digit @ b'0'..=b'9') => groups.get(usize::from(digit - b'0')).map_or("", |group| group.as_str()),
                Some(b'\\') => "\\",
                _ => return Err(Faults::BAD_PATTERN),
            };
            built.add(format_args!("{plain}{written}"))?;
            rest = &escaped[1..];
        }
        built.add(rest)?;
        done = found.end;
    }
    built.add(&own[done..])?;
    built.finish()
}

/// With no separator, each character is one.
fn pieces<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    let is_by_character = separator.is_empty() && !text.is_empty();
    text.split(separator).filter(move |piece| !(is_by_character && piece.is_empty())).take(text.len() + 1)
}

pub fn split(text: &str, separator: &str) -> Outcome {
    within_limit(pieces(text, separator).take(MOST_ELEMENTS).map(Value::from).collect())
}

pub fn split_part(text: &str, separator: &str, place: i64) -> Outcome {
    let skipped = if place < 0 { pieces(text, separator).count() as i64 + place } else { place - 1 };
    Ok(usize::try_from(skipped).ok().and_then(|skipped| pieces(text, separator).nth(skipped)).unwrap_or("").into())
}

/// `%s` takes any value, and `%d` a float that is whole.
pub fn printf(args: &[Value]) -> Outcome {
    let (format, values) = (text(&args[0])?, &args[1..]);
    let mut conversions = format.split("%%").flat_map(|part| part.split('%').skip(1)).flat_map(|directive| {
        let end = directive.find(|c: char| c.is_ascii_alphabetic() && !"hlLjzt".contains(c)).unwrap_or(0);
        directive[..end].matches('*').map(|_| false).chain([directive[end..].starts_with('s')])
    });
    let argument = |value: &Value| match (value, conversions.next()) {
        (Value::Int(int), Some(false)) => int.to_arg(),
        (Value::Float(float), Some(false)) => value
            .as_i64()
            .filter(|_| *float != 0.0 || float.is_sign_positive())
            .map_or(Arg::Float(*float), ToArg::to_arg),
        (Value::Bool(truth), Some(false)) => i64::from(*truth).to_arg(),
        _ => Arg::String(value.to_string()),
    };
    let mut built = Built::default();
    match fish_printf::printf_c_locale(&mut built, format, &mut Vec::from_iter(values.iter().map(argument))) {
        Ok(_) => built.finish(),
        Err(Error::Fmt(_) | Error::Overflow) => Err(Faults::TOO_LARGE),
        Err(_) => Err(Faults::FORMAT),
    }
}

/// An IPv4 address counts as the IPv6 one that it is mapped to.
fn address(text: &str) -> Option<(u128, u32)> {
    Some(match text.trim().parse().ok()? {
        IpAddr::V4(own) => (own.to_ipv6_mapped().to_bits(), 32),
        IpAddr::V6(own) => (own.to_bits(), 128),
    })
}

/// Its address, and how many bits of it are free.
pub fn network(text: &str) -> Option<(u128, u32)> {
    let (own, prefix) = text.split_once('/').map_or((text, None), |(own, prefix)| (own, Some(prefix)));
    let (own, bits) = address(own)?;
    Some((own, bits.checked_sub(prefix.map_or(Some(bits), |prefix| prefix.trim().parse().ok())?)?))
}

pub fn is_in_network(own: &str, networks: &Value) -> Outcome {
    let (own, _) = address(own).ok_or(Faults::CAST)?;
    for cidr in networks.as_list().unwrap_or(std::slice::from_ref(networks)) {
        let (network, free) = network(text(cidr)?).ok_or(Faults::CAST)?;
        if (own ^ network).checked_shr(free).unwrap_or(0) == 0 {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}
