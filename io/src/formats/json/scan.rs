//! Where a value ends, by its brackets and quotes alone, so that a mistake inside it costs no other.

use std::io::{self, BufRead};

use crate::text::Source;

/// Finds the end of one value in a sequence or an array of them.
#[derive(Default)]
pub struct Scan {
    pub line: u64,
    pub first_line: Option<u64>,
    pub is_complete: bool,
    /// It stands within an object, so text that is the whole value ends with its quote.
    pub is_member: bool,
    depth: u64,
    is_in_string: bool,
    is_escaped: bool,
}

impl Scan {
    pub fn from_line(line: u64) -> Self {
        Self { line, ..Self::default() }
    }

    /// Appends the next value to `text`, as far as that stays near the limit.
    pub fn read(
        &mut self,
        source: &mut Source,
        text: &mut Vec<u8>,
        limit: usize,
        is_in_array: &mut bool,
    ) -> io::Result<()> {
        while !self.is_complete {
            let available = source.fill_buf()?;
            if available.is_empty() {
                break;
            }
            let (mut start, mut used, has_room) = (0, 0, text.len() <= limit);
            while used < available.len() && !self.is_complete {
                if self.is_in_string && !self.is_escaped {
                    let plain = available[used..].iter().position(|byte| matches!(byte, b'"' | b'\\' | b'\n'));
                    used = plain.map_or(available.len() - 1, |length| used + length);
                }
                if !self.take(available[used], is_in_array) {
                    text.extend_from_slice(if has_room { &available[start..used] } else { &[] });
                    start = used + 1;
                }
                used += 1;
            }
            text.extend_from_slice(if has_room { &available[start..used] } else { &[] });
            source.consume(used);
        }
        Ok(())
    }

    /// Returns whether the byte belongs to the value.
    #[inline]
    fn take(&mut self, byte: u8, is_in_array: &mut bool) -> bool {
        self.line += u64::from(byte == b'\n');
        match byte {
            _ if self.is_in_string => {
                // A string cannot hold a line break, so a lost quote costs one record.
                self.is_in_string = byte != b'\n' && (self.is_escaped || byte != b'"');
                self.is_escaped = !self.is_escaped && byte == b'\\';
                self.is_complete = self.is_member && self.depth == 0 && !self.is_in_string;
            }
            b'[' if self.first_line.is_none() && !*is_in_array => {
                *is_in_array = true;
                return false;
            }
            b']' | b',' | b' ' | b'\t' | b'\r' | b'\n' if self.depth == 0 => {
                *is_in_array &= byte != b']';
                self.is_complete = self.first_line.is_some() && !matches!(byte, b' ' | b'\t');
                return false;
            }
            b'"' => self.is_in_string = true,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.is_complete = self.depth == 0;
            }
            _ => {}
        }
        self.first_line.get_or_insert(self.line);
        true
    }
}
