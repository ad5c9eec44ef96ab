//! logfmt: `key=value` pairs, with a value in quotes where it has spaces.

use std::borrow::Cow;

use super::names::Names;
use super::row::Row;
use crate::formats::parse_json;

/// The field for the words that are no pairs, such as the time and the source that Heroku puts first.
const OTHER_WORDS: &str = "rest";

#[derive(Default)]
pub struct Logfmt {
    pub names: Names,
    /// By column, the last line that has had it.
    lines: Vec<u64>,
}

/// A key and its value, or a word with no `=`.
type Pair<'a> = (&'a str, Option<Cow<'a, str>>);

impl Logfmt {
    pub fn fits(line: &str) -> bool {
        pairs(line).is_ok_and(|all| all.iter().filter(|(_, value)| value.is_some()).count() > (all.len() / 2).max(1))
    }

    /// A lone word that could be a key is `true`, if it comes after a pair.
    pub fn cut(&mut self, text: &str, row: &mut Row) -> Result<(), String> {
        let all = pairs(text).map_err(|flaw| format!("it is not logfmt: {flaw}"))?;
        let first = all.iter().position(|(_, value)| value.is_some()).ok_or("it is not logfmt: it has no key=value")?;
        let (mut cells, mut words) = (Vec::with_capacity(all.len()), Vec::new());
        for (at, (key, value)) in all.iter().enumerate() {
            let is_key = || {
                key.starts_with(char::is_alphabetic) && key.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
            };
            let is_lone =
                || at > first && all[at - 1].1.is_some() && all.get(at + 1).is_none_or(|next| next.1.is_some());
            match value.as_deref() {
                Some(value) => cells.push((self.names.column(key)?, value)),
                None if is_lone() && is_key() => cells.push((self.names.column(key)?, "true")),
                None => words.push(*key),
            }
        }
        let words = words.join(" ");
        if !words.is_empty() {
            cells.insert(0, (self.names.column(OTHER_WORDS)?, &words));
        }
        // Of a repeated key the last counts, as in JSON.
        self.lines.resize(self.names.all.len(), 0);
        cells.reverse();
        cells.retain(|(column, _)| std::mem::replace(&mut self.lines[*column], row.line) != row.line);
        cells.iter().rev().for_each(|(column, cell)| row.push(*column, cell));
        Ok(())
    }
}

fn pairs(mut text: &str) -> Result<Vec<Pair<'_>>, &'static str> {
    let (mut all, is_gap) = (Vec::new(), |byte: u8| byte <= b' ');
    let split =
        |text, ends: &dyn Fn(u8) -> bool| str::split_at(text, str::bytes(text).position(ends).unwrap_or(text.len()));
    loop {
        let (key, rest) = split(split(text, &|byte| !is_gap(byte)).1, &|byte| is_gap(byte) || byte == b'=');
        let (value, rest) = match rest.strip_prefix('=') {
            None if key.is_empty() => return Ok(all),
            None => (None, rest),
            Some(_) if key.is_empty() || key.contains('"') => return Err("an `=` has no key before it"),
            Some(rest) if rest.starts_with('"') => quoted(rest).map(|(value, rest)| (Some(value), rest))?,
            Some(rest) => {
                let (value, rest) = split(rest, &is_gap);
                (Some(value.into()), rest)
            }
        };
        all.push((key, value));
        text = rest;
    }
}

/// The escapes are JSON's. With any other, such as a Windows path has, only quotes are unescaped.
fn quoted(text: &str) -> Result<(Cow<'_, str>, &str), &'static str> {
    let mut is_escaped = true;
    let closes = |byte| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    };
    let (whole, rest) = text.split_at(text.bytes().position(closes).ok_or("it has a quote that is never closed")? + 1);
    let inner = &whole[1..whole.len() - 1];
    if !inner.contains('\\') {
        return Ok((inner.into(), rest));
    }
    Ok((parse_json(whole.as_bytes()).map_or_else(|_| inner.replace("\\\"", "\""), |own| own.to_string()).into(), rest))
}
