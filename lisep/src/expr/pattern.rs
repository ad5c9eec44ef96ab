//! `LIKE` patterns and regular expressions. Both run in time linear in the text.

use regex::Regex;
use regex_syntax::hir::literal::Extractor;
use regex_syntax::hir::{Hir, HirKind};

#[derive(Debug, Clone)]
pub enum TextPattern {
    Regex(Regex),
    /// What stands between the `%`s of a `LIKE` with no `_`.
    Pieces(Vec<String>),
}

impl PartialEq for TextPattern {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Regex(own), Self::Regex(other)) => own.as_str() == other.as_str(),
            (Self::Pieces(own), Self::Pieces(other)) => own == other,
            _ => false,
        }
    }
}

/// Bytes of which every text that matches has some.
pub struct Needles {
    pub any_of: Vec<Vec<u8>>,
    pub are_at_start: bool,
}

impl Needles {
    fn shortest(&self) -> usize {
        self.any_of.iter().map(Vec::len).min().unwrap_or(0)
    }

    /// Any part of a concatenation must be found, and so must what follows it.
    fn of(pattern: &Hir) -> Option<Self> {
        const MOST_PARTS_TRIED: usize = 16;
        let parts = if let HirKind::Concat(parts) = pattern.kind() { parts } else { std::slice::from_ref(pattern) };
        let from = |first: usize| {
            let starts = Extractor::new().limit_total(64).extract(&Hir::concat(parts[first..].to_vec()));
            let any_of = starts.literals()?.iter().map(|start| start.as_bytes().to_vec()).collect();
            Some(Self { any_of, are_at_start: false })
        };
        let all = (0..parts.len().min(MOST_PARTS_TRIED)).filter_map(from);
        all.max_by_key(|needles| (needles.shortest().min(8), std::cmp::Reverse(needles.any_of.len())))
    }
}

impl TextPattern {
    pub fn regex(pattern: &str) -> Result<Self, regex::Error> {
        Regex::new(pattern).map(Self::Regex)
    }

    /// `%` is any run of characters, and `_` any one.
    pub fn like(pattern: &str) -> Result<Self, regex::Error> {
        if !pattern.contains('_') {
            return Ok(Self::Pieces(pattern.split('%').map(str::to_owned).collect()));
        }
        let translate = |c: char| match c {
            '%' => ".*".to_owned(),
            '_' => ".".to_owned(),
            other => regex::escape(other.encode_utf8(&mut [0; 4])),
        };
        Self::regex(&format!("(?s)^{}$", pattern.chars().map(translate).collect::<String>()))
    }

    #[inline]
    pub fn is_match(&self, text: &str) -> bool {
        let pieces = match self {
            Self::Regex(regex) => return regex.is_match(text),
            Self::Pieces(pieces) => pieces,
        };
        let [first, middle @ .., last] = &pieces[..] else { return pieces[0] == text };
        let inner = text.strip_prefix(&**first).and_then(|rest| rest.strip_suffix(&**last));
        inner.is_some_and(|inner| match middle {
            [only] => inner.contains(&**only),
            _ => middle.iter().try_fold(inner, |rest, piece| Some(rest.split_once(&**piece)?.1)).is_some(),
        })
    }

    /// The whole match counts as one.
    pub fn groups(&self) -> usize {
        if let Self::Regex(regex) = self { regex.captures_len() } else { 1 }
    }

    pub fn group<'a>(&self, text: &'a str, group: usize) -> Option<&'a str> {
        let Self::Regex(regex) = self else { return None };
        Some(regex.captures(text)?.get(group)?.as_str())
    }

    pub fn needles(&self) -> Option<Needles> {
        let needles = match self {
            Self::Regex(regex) => Needles::of(&regex_syntax::parse(regex.as_str()).ok()?),
            Self::Pieces(pieces) => {
                let (place, longest) = pieces.iter().enumerate().rev().max_by_key(|(_, piece)| piece.len())?;
                Some(Needles { any_of: vec![longest.as_bytes().to_vec()], are_at_start: place == 0 })
            }
        };
        needles.filter(|needles| needles.shortest() > 0)
    }
}

pub type Compile = fn(&str) -> Result<TextPattern, regex::Error>;
