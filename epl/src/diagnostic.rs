//! Mistakes in a statement, as plain data.

use std::fmt;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// A range of bytes in the parsed text.
///
/// All spans are equal, so that syntax trees compare by meaning and not by layout.
#[derive(Debug, Clone, Copy, Default)]
pub struct Span {
    /// The first byte.
    pub start: usize,
    /// The byte after the last.
    pub end: usize,
}

impl PartialEq for Span {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Span {
    /// From the start of this span to the end of `last`.
    #[doc(hidden)]
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }
}

/// An error or a warning about a place in a statement.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Diagnostic {
    /// What is wrong.
    pub message: String,
    /// Where.
    pub span: Span,
    /// The likely fix.
    pub help: Option<String>,
    /// The statement runs all the same.
    pub is_warning: bool,
}

impl Diagnostic {
    /// A mistake that stops the statement.
    #[doc(hidden)]
    pub fn error(span: Span, message: impl Into<String>) -> Self {
        Self { message: message.into(), span, help: None, is_warning: false }
    }

    /// A likely slip.
    #[doc(hidden)]
    pub fn warning(span: Span, message: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::error(span, message) }
    }

    /// Adds the likely fix.
    #[must_use]
    #[doc(hidden)]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Suggests the candidate that `name` is likeliest to be a misspelling of, if any.
    #[must_use]
    #[doc(hidden)]
    pub fn suggest<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        match nearest(name, candidates) {
            Some(candidate) => self.help(format!("did you mean `{candidate}`?")),
            None => self,
        }
    }

    /// The line and the column (in characters) within `source`, both from 1.
    pub fn position(&self, source: &str) -> (usize, usize) {
        let before = &source[..boundary(source, self.span.start)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1)
    }

    /// The message, the line with a caret under the place, and the fix. `origin` names the source, such as a file.
    pub fn render(&self, source: &str, origin: &str) -> String {
        let level = if self.is_warning { Level::WARNING } else { Level::ERROR };
        let start = boundary(source, self.span.start);
        let place = start..boundary(source, self.span.end).max(start);
        let snippet = Snippet::source(source).path(origin).annotation(AnnotationKind::Primary.span(place));
        let mut report = level.primary_title(&self.message).element(snippet);
        let help = self.help.as_ref().map(|help| help.replace(char::is_control, " "));
        if let Some(help) = &help {
            report = report.element(Level::HELP.message(help));
        }
        Renderer::plain().render(&[report])
    }
}

fn boundary(source: &str, offset: usize) -> usize {
    (0..=offset.min(source.len())).rev().find(|&at| source.is_char_boundary(at)).unwrap_or(0)
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl std::error::Error for Diagnostic {}

/// The candidate that `name` is likeliest to be a misspelling of.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_COMPARED: usize = 128;
    let name = name.to_lowercase();
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().max(name.len()) <= LONGEST_COMPARED)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= name.chars().count().div_ceil(4).min(name.len().saturating_sub(1)))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}
