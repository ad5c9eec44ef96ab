//! Bytes become UTF-8 here, before any parser sees them.
//!
//! A named encoding is the only one tried. With none, there are two guesses: UTF-16 by the first bytes, and
//! Windows-1252 for bytes that are not UTF-8. What was guessed or did not fit is marked, so that a reader can reject
//! the one record that holds it.

use std::collections::VecDeque;
use std::io::Read;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::options::NamedEncoding;

/// What a stretch of text held beyond ASCII.
#[derive(Clone, Copy, Default)]
pub struct Marks {
    has_sound: bool,
    has_unsound: bool,
}

impl std::ops::BitOr for Marks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { has_sound: self.has_sound | other.has_sound, has_unsound: self.has_unsound | other.has_unsound }
    }
}

pub enum Verdict {
    Sound,
    Doubtful(&'static str),
    Rejected(String),
}

pub struct Decoder {
    encoding: &'static Encoding,
    is_named: bool,
    is_ascii: bool,
    /// The start of a character that the next block ends.
    unfinished: Vec<u8>,
    /// The last character beyond ASCII was a guess.
    is_guessing: bool,
    /// Where the guessed and the replaced characters are in the text, from those not yet passed.
    unsound: VecDeque<u64>,
    written: u64,
    pub passed: u64,
    marks: Marks,
}

impl Decoder {
    /// `start` is the input's first three bytes.
    pub fn new(start: &[u8], named: Option<NamedEncoding>) -> Self {
        let encoding = match (named.map(|named| named.encoding), start) {
            // The name `utf-16` leaves the byte order to the mark.
            (Some(named), [0xfe, 0xff, ..]) if named == UTF_16LE => UTF_16BE,
            (Some(named), _) => named,
            (None, [0xff, 0xfe, ..] | [1..0x80, 0, 1..=0xff, ..]) => UTF_16LE,
            (None, [0xfe, 0xff, ..] | [0, 1..0x80, 0, ..]) => UTF_16BE,
            (None, _) => UTF_8,
        };
        let (unfinished, unsound, marks) = Default::default();
        let (is_named, is_ascii) = (named.is_some(), named.is_some_and(|named| named.is_ascii));
        Self { encoding, is_named, is_ascii, unfinished, is_guessing: false, unsound, written: 0, passed: 0, marks }
    }

    /// A warning, if the input starts with the byte order mark of an encoding that it is not read in.
    pub fn overruled_mark(&self, start: &[u8]) -> Option<String> {
        let (marked, _) = Encoding::for_bom(start).filter(|(marked, _)| *marked != self.encoding)?;
        let (marked, named) = (marked.name(), self.encoding.name());
        Some(format!("it is marked as {marked}, and read as {named} since --encoding says so"))
    }

    /// What [`Self::append`] takes its blocks from.
    pub fn source(&self, encoded: Box<dyn Read>) -> Box<dyn Read> {
        let other_than_utf8 = Some(self.encoding).filter(|encoding| *encoding != UTF_8);
        Box::new(DecodeReaderBytesBuilder::new().encoding(other_than_utf8).bom_sniffing(false).build(encoded))
    }

    /// Appends a block to `text`, which stays valid UTF-8. An empty block is the end.
    pub fn append(&mut self, block: &[u8], text: &mut Vec<u8>) {
        if block.is_ascii() && self.unfinished.is_empty() {
            self.written += block.len() as u64;
            return text.extend_from_slice(block);
        }
        let bytes = [&std::mem::take(&mut self.unfinished), block].concat();
        // This check is several times quicker than the walk by chunks.
        if let Ok(valid) = str::from_utf8(&bytes) {
            return self.append_valid(valid, text);
        }
        let mut chunks = bytes.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            self.append_valid(chunk.valid(), text);
            match chunk.invalid() {
                [] => {}
                rest @ [0xc2..=0xf4, ..] if chunks.peek().is_none() && !block.is_empty() => {
                    self.unfinished = rest.into()
                }
                _ if self.is_named => self.append_unsound("\u{fffd}", text),
                invalid => self.guess(invalid, text),
            }
        }
    }

    fn append_valid(&mut self, mut valid: &str, text: &mut Vec<u8>) {
        while self.is_guessing
            && let Some((at, next)) = valid.char_indices().find(|(_, c)| !c.is_ascii())
        {
            let (ascii, rest) = valid.split_at(at);
            let (bytes, rest) = rest.split_at(next.len_utf8());
            let ends_a_word = ascii.as_bytes().last().or(text.last()).is_some_and(u8::is_ascii_alphabetic);
            self.is_guessing = is_utf8_by_accident(bytes.as_bytes(), ends_a_word);
            if self.is_guessing {
                self.written += ascii.len() as u64;
                text.extend_from_slice(ascii.as_bytes());
                self.guess(bytes.as_bytes(), text);
                valid = rest;
            }
        }
        if self.encoding != UTF_8 {
            self.unsound.extend(valid.match_indices('\u{fffd}').map(|(at, _)| self.written + at as u64));
        }
        self.written += valid.len() as u64;
        text.extend_from_slice(valid.as_bytes());
    }

    fn guess(&mut self, bytes: &[u8], text: &mut Vec<u8>) {
        self.is_guessing = true;
        self.append_unsound(&WINDOWS_1252.decode_without_bom_handling(bytes).0, text);
    }

    fn append_unsound(&mut self, characters: &str, text: &mut Vec<u8>) {
        self.unsound.extend(characters.char_indices().map(|(at, _)| self.written + at as u64));
        self.written += characters.len() as u64;
        text.extend_from_slice(characters.as_bytes());
    }

    /// Takes each piece of the text in turn, as a reader goes past it.
    #[inline]
    pub fn pass(&mut self, piece: &[u8]) {
        self.passed += piece.len() as u64;
        if !encoding_rs::mem::is_ascii(piece) {
            let unsound = self.unsound.drain(..self.unsound.partition_point(|at| *at < self.passed)).count();
            // Most pieces need no count. One that starts within a character may hold no other.
            let starts = || piece.iter().filter(|byte| **byte >= 0xc0).count();
            let has_sound = (unsound == 0 && !matches!(piece[0], 0x80..0xc0)) || starts() > unsound;
            self.marks = self.marks | Marks { has_sound, has_unsound: unsound > 0 };
        }
    }

    /// Whether this text, which is at that position, would be judged sound.
    pub fn is_sound(&self, position: u64, text: &[u8]) -> bool {
        let next_unsound = self.unsound.get(self.unsound.partition_point(|at| *at < position));
        next_unsound.is_none_or(|at| *at >= position + text.len() as u64) && (!self.is_ascii || text.is_ascii())
    }

    /// Those of what was passed since the last call.
    #[inline]
    pub fn take_marks(&mut self) -> Marks {
        std::mem::take(&mut self.marks)
    }

    /// What to do with a record that has these marks.
    #[inline]
    pub fn judge(&self, marks: Marks) -> Verdict {
        if self.is_ascii && (marks.has_sound || marks.has_unsound) {
            Verdict::Rejected("it has bytes that are not ASCII, which --encoding names".to_owned())
        } else if !marks.has_unsound {
            Verdict::Sound
        } else if self.is_named {
            Verdict::Rejected(format!("it has bytes that are not {}, which --encoding names", self.encoding.name()))
        } else if self.encoding != UTF_8 {
            Verdict::Doubtful("a character here is damaged, and is read as U+FFFD")
        } else if marks.has_sound {
            Verdict::Rejected("it mixes UTF-8 with bytes that are not UTF-8".to_owned())
        } else {
            Verdict::Doubtful("this is not UTF-8, so such text is read as Windows-1252")
        }
    }
}

/// In Windows-1252, a word's last letter and the marks after it can spell UTF-8, as in `„Gruß“` and `« café »`.
fn is_utf8_by_accident(character: &[u8], ends_a_word: bool) -> bool {
    const LAST_LETTERS: &[u8] = b"\xc9\xd3\xdf\xe0\xe1\xe8\xe9\xed";
    const CLOSING_MARKS: &[u8] = b"\x85\x92\x93\x94\xa0\xab\xbb";
    const DASHES_AND_SIGNS: &[u8] = b"\x86\x91\x96\x97\xa9\xae\xb0\xb2\xb3\xb4\xb9";
    let is_mark = |byte| CLOSING_MARKS.contains(byte) || (ends_a_word && DASHES_AND_SIGNS.contains(byte));
    LAST_LETTERS.contains(&character[0]) && character[1..].iter().all(is_mark)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn where_the_blocks_end_changes_nothing() {
        let bytes = [b"\x84Gru\xdf\x93 caf\xe9\n", "é€😀\u{fffd}頻\n".as_bytes(), b"\xc3\xa9\xff\n\xe2\x82"].concat();
        for size in 1..=bytes.len() {
            let (mut decoder, mut text) = (Decoder::new(&bytes, None), Vec::new());
            bytes.chunks(size).chain([&[][..]]).for_each(|block| decoder.append(block, &mut text));
            assert_eq!(str::from_utf8(&text), Ok("„Gruß“ café\né€😀\u{fffd}頻\néÿ\nâ‚"));
            let marks = text.split_inclusive(|byte| *byte == b'\n').map(|line| {
                decoder.pass(line);
                let marks = decoder.take_marks();
                (marks.has_sound, marks.has_unsound)
            });
            assert_eq!(marks.collect::<Vec<_>>(), [(false, true), (true, false), (true, true), (false, true)]);
        }
    }
}
