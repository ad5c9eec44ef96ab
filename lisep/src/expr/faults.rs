//! The trouble that an evaluation meets.

use crate::model::{Notice, NoticeKind};
use crate::value::Value;

/// The kinds of trouble that make a result `NULL` or skip an event, each of which a statement warns of once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Faults(u16);

impl Faults {
    pub const DIVISION: Self = Self(1);
    pub const OVERFLOW: Self = Self(1 << 1);
    pub const CAST: Self = Self(1 << 2);
    pub const MISMATCH: Self = Self(1 << 3);
    pub const AMBIGUITY: Self = Self(1 << 4);
    pub const HOST_PANIC: Self = Self(1 << 5);
    pub const BAD_PATTERN: Self = Self(1 << 6);
    pub const NULL_KEY: Self = Self(1 << 7);
    pub const MIXED_KEY: Self = Self(1 << 8);
    pub const DATE_AS_TEXT: Self = Self(1 << 9);
    pub const TOO_LARGE: Self = Self(1 << 10);
    pub const FORMAT: Self = Self(1 << 11);
    pub const SEVERAL_ROWS: Self = Self(1 << 12);
    pub const OUT_OF_ORDER: Self = Self(1 << 13);
    pub const NO_LIST: Self = Self(1 << 14);

    const MESSAGES: [&str; 15] = [
        "a division by zero gave NULL",
        "an overflow, or an argument out of range, gave NULL",
        "a value could not be converted, and gave NULL",
        "mismatched types, such as text and a number, gave NULL; CAST converts one to the other",
        "two sources have a field that is named without its source, and the first was taken; write `alias.field`",
        "a host function panicked, and gave NULL",
        "a regular expression from the data is invalid, and gave NULL",
        "an event was skipped because its key is NULL",
        "its key has had mismatched types, such as text and a number, which never match; CREATE EVENT can make it TEXT everywhere",
        "a date was compared as text with a field that is spelt another way; CAST the field, or declare it TIMESTAMP",
        "text or a list would have passed the limit of 16 MiB, at 16 bytes an element, or lambdas that of 10 million calls, and gave NULL",
        "a format or a part of a date is invalid or does not fit its values, and gave NULL",
        "a subquery that stands for one value found several rows, and gave NULL; compare the table's whole KEY, or add ORDER BY and LIMIT 1",
        "rows came in another order than the ORDER BY of OVER or MATCH_RECOGNIZE states, and were taken as they came; if that names the time field, `lateness` or --sort puts them in order",
        "it has no list to UNNEST, and gave no row; others like it will go unreported, so write an adapter for its shape, or a FILTER that passes it over",
    ];

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Notes the fault, and gives the result that goes with it.
    #[cold]
    pub fn fail(&mut self, fault: Self) -> Value {
        self.0 |= fault.0;
        Value::Null
    }

    pub fn with(self, more: Self) -> Self {
        Self(self.0 | more.0)
    }

    /// Adds `more`, and returns a notice for each kind that is new.
    pub fn absorb(&mut self, more: Self) -> impl Iterator<Item = Notice> + use<> {
        let new = more.0 & !self.0;
        self.0 |= more.0;
        Self::MESSAGES.into_iter().enumerate().filter(move |(bit, _)| new & (1 << bit) != 0).map(|(bit, message)| {
            Notice::new(
                if Self(1 << bit) == Self::HOST_PANIC { NoticeKind::Panic } else { NoticeKind::Warning },
                message,
            )
        })
    }
}

/// A byte for each of a key's first eight parts, with a bit for each kind of value but `NULL`.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct KeyKinds(u64);

impl KeyKinds {
    #[inline(always)]
    pub fn of<'a>(key: impl IntoIterator<Item = &'a Value>) -> Self {
        let bit = |(part, at): (&Value, u32)| u64::from(!part.is_null()) << (8 * at + u32::from(part.rank()));
        Self(key.into_iter().zip(0..8).map(bit).sum())
    }

    /// Tells whether any kind is new.
    #[inline(always)]
    pub fn add(&mut self, more: Self) -> bool {
        let before = self.0;
        self.0 |= more.0;
        before != self.0
    }

    pub fn is_mixed(self) -> bool {
        self.0.to_le_bytes().iter().any(|part| part.count_ones() > 1)
    }
}
