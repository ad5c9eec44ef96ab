//! The fast way through JSON Lines: an object that has the names of the one before it, and only plain values.
//! Anything else, mistakes included, is left to the general parser.

use lisep::{Text, Value};

/// Any integer with this many digits fits 64 bits.
const SAFE_DIGITS: usize = 18;

/// Appends the fields of the object that `line` starts with, and returns its length. It may append some and then fail.
#[inline]
pub fn object(line: &str, names: &[Text], fields: &mut Vec<(Text, Value)>) -> Option<usize> {
    let mut cursor = Cursor { line, at: 0 };
    let mut opener = b'{';
    for name in names {
        cursor.skip(std::mem::replace(&mut opener, b','))?;
        cursor.string().filter(|own| *own == &**name)?;
        cursor.skip(b':')?;
        fields.push((name.clone(), Value::Null));
        cursor.value(&mut fields.last_mut()?.1)?;
    }
    (opener == b',' && cursor.peek() == b'}').then_some(cursor.at + 1)
}

struct Cursor<'a> {
    line: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn peek(&self) -> u8 {
        self.line.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn take(&mut self, byte: u8) -> bool {
        let is_there = self.peek() == byte;
        self.at += usize::from(is_there);
        is_there
    }

    /// A mark, and the space that many writers put after it.
    #[inline(always)]
    fn skip(&mut self, mark: u8) -> Option<()> {
        (self.peek() == mark).then(|| self.at += 1)?;
        while self.peek() == b' ' {
            self.at += 1;
        }
        Some(())
    }

    #[inline(always)]
    fn string(&mut self) -> Option<&'a str> {
        let rest = self.line.as_bytes().get(self.at..)?.strip_prefix(b"\"")?;
        let (start, length) = (self.at + 1, plain_length(rest));
        self.at = start + length + 1;
        self.line.get(start..start + length).filter(|_| rest.get(length) == Some(&b'"'))
    }

    /// Writes in place, since moving a value that has just been put together stalls the processor.
    #[inline(always)]
    fn value(&mut self, null: &mut Value) -> Option<()> {
        let mut set = |value| std::mem::forget(std::mem::replace(null, value));
        match self.peek() {
            b'"' => set(self.string()?.into()),
            b't' => self.word("true").map(|()| set(true.into()))?,
            b'f' => self.word("false").map(|()| set(false.into()))?,
            b'n' => self.word("null")?,
            _ => {
                let (start, is_negative) = (self.at, self.take(b'-'));
                let digits = self.digits().filter(|digits| matches!(digits, [_] | [b'1'..=b'9', ..]))?;
                if self.take(b'.') {
                    self.digits()?;
                    set(self.line.get(start..self.at)?.parse::<f64>().ok()?.into());
                } else {
                    let digits = (digits.len() <= SAFE_DIGITS).then_some(digits)?;
                    let size = digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
                    set(if is_negative { -size } else { size }.into());
                }
            }
        }
        Some(())
    }

    fn word(&mut self, word: &str) -> Option<()> {
        self.line.get(self.at..)?.starts_with(word).then(|| self.at += word.len())
    }

    #[inline(always)]
    fn digits(&mut self) -> Option<&'a [u8]> {
        let rest = self.line.as_bytes().get(self.at..)?;
        let length = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += length;
        (length > 0).then(|| &rest[..length])
    }
}

/// How many bytes come before a quote, a backslash or a control character. It tests eight at a time.
#[inline(always)]
fn plain_length(bytes: &[u8]) -> usize {
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    // The lowest byte that is under the limit is the lowest whose top bit this sets.
    let under = |word: u64, limit: u8| word.wrapping_sub(each(limit)) & !word & each(0x80);
    let (words, rest) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().map(|word| u64::from_le_bytes(*word)).enumerate() {
        let stops = under(word ^ each(b'"'), 1) | under(word ^ each(b'\\'), 1) | under(word, b' ');
        if stops != 0 {
            return index * 8 + stops.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + rest.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).count()
}

#[cfg(test)]
mod tests {
    use super::super::json::parse_value;
    use super::*;

    #[test]
    fn whatever_it_accepts_the_general_parser_reads_the_same() {
        let names = ["a", "a longer náme", "c"].map(Text::from);
        let samples = [
            r#"{"a":-120,"a longer náme":"some text of more than 16 bytes","c":0.250}"#,
            r#"{"a": true, "a longer náme": null, "c": "é"}"#,
            r#"{"a":999999999999999999,"a longer náme":false,"c":-0}"#,
        ];
        let mut accepted = 0;
        for sample in samples {
            assert_eq!(object(sample, &names, &mut Vec::new()), Some(sample.len()));
            let marks = (0..128).map(char::from).chain(['é']).map(String::from).chain([String::new()]);
            for mark in marks {
                for (at, old) in sample.char_indices() {
                    for end in [at, at + old.len_utf8(), sample.len()] {
                        let (line, mut fields) = ([&sample[..at], &mark, &sample[end..]].concat(), Vec::new());
                        let Some(length) = object(&line, &names, &mut fields) else { continue };
                        let ours = Ok::<Value, String>(lisep::Record::from_iter(fields).into());
                        assert_eq!(format!("{ours:?}"), format!("{:?}", parse_value(&line.as_bytes()[..length])));
                        accepted += 1;
                    }
                }
            }
        }
        assert!(accepted > 1000);
        assert_eq!(object("}", &[], &mut Vec::new()), None);
    }
}
