//! The backslashes of nginx, Apache and Zeek, which write bytes.

use std::borrow::Cow;

/// Text whose bytes are not UTF-8 stays as it was written, so that none is lost.
pub fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let (mut bytes, mut rest) = (Vec::with_capacity(text.len()), text.as_bytes());
    while let Some((byte, length)) = first(rest) {
        bytes.push(byte);
        rest = &rest[length..];
    }
    String::from_utf8(bytes).map_or(text.into(), Cow::Owned)
}

/// The byte that this starts with, and the length of its spelling.
fn first(rest: &[u8]) -> Option<(u8, usize)> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|digit| digit as u8);
    let escaped = match rest {
        [b'\\', b'x', high, low, ..] => digit(high).zip(digit(low)).map(|(high, low)| (high << 4 | low, 4)),
        [b'\\', letter, ..] => {
            b"\"\\bnrtv".iter().position(|own| own == letter).map(|at| (b"\"\\\x08\n\r\t\x0b"[at], 2))
        }
        _ => None,
    };
    escaped.or(rest.first().map(|byte| (*byte, 1)))
}
