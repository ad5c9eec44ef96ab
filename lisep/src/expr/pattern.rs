//! `LIKE` patterns and regular expressions. Both run in time linear in the text.

use regex::Regex;

#[derive(Debug, Clone)]
pub struct TextPattern(pub Regex);

impl PartialEq for TextPattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl TextPattern {
    pub fn regex(pattern: &str) -> Result<Self, regex::Error> {
        Regex::new(pattern).map(Self)
    }

    /// `%` is any run of characters, and `_` any one.
    pub fn like(pattern: &str) -> Result<Self, regex::Error> {
        let translate = |c: char| match c {
            '%' => ".*".to_owned(),
            '_' => ".".to_owned(),
            other => regex::escape(other.encode_utf8(&mut [0; 4])),
        };
        Self::regex(&format!("(?s)^{}$", pattern.chars().map(translate).collect::<String>()))
    }
}

pub type Compile = fn(&str) -> Result<TextPattern, regex::Error>;
