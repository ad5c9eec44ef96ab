//! Noticing an object that only wraps its records.

use std::collections::HashSet;

use jiter::{Jiter, JiterResult, Peek};

use crate::text::Source;

const DEEPEST: usize = 8;

/// A list of objects.
#[derive(Default)]
pub struct List {
    pub path: String,
    bytes: usize,
    elements: usize,
    /// In lower case, those of its first element.
    names: HashSet<String>,
}

#[derive(Default)]
struct Survey {
    longest: List,
    /// In lower case, the object's own.
    names: HashSet<String>,
    /// Of the text, which may end before the object does.
    length: usize,
}

impl Survey {
    /// With the object's length, if it has an end.
    fn of(text: &[u8]) -> (Self, Option<usize>) {
        let (mut survey, mut parser) = (Self { length: text.len(), ..Self::default() }, Jiter::new(text));
        let outcome = survey.object(&mut parser, "", 0);
        (survey, outcome.ok().map(|()| parser.current_index()))
    }

    fn object(&mut self, parser: &mut Jiter, outer: &str, depth: usize) -> JiterResult<()> {
        let mut next = parser.next_object_bytes()?.map(name_of);
        while let Some(name) = next {
            self.names.extend((depth == 0).then(|| name.to_lowercase()));
            match parser.peek()? {
                Peek::Object if depth < DEEPEST => self.object(parser, &format!("{outer}{name}."), depth + 1)?,
                Peek::Array => {
                    let (mut list, start) = (List::default(), parser.current_index());
                    let outcome = count(parser, &mut list);
                    list.bytes = if outcome.is_ok() { parser.current_index() } else { self.length } - start;
                    if list.elements > 0 && list.bytes > self.longest.bytes {
                        self.longest = List { path: format!("{outer}{name}"), ..list };
                    }
                    outcome?;
                }
                other => parser.known_skip(other)?,
            }
            next = parser.next_key_bytes()?.map(name_of);
        }
        Ok(())
    }
}

/// Names are taken as bytes: with a second caller, the parser's reading of a name is no longer inlined for records.
fn name_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn count(parser: &mut Jiter, list: &mut List) -> JiterResult<()> {
    let mut next = parser.known_array()?;
    while let Some(kind) = next {
        list.elements += usize::from(kind == Peek::Object);
        if kind == Peek::Object && list.elements == 1 {
            let mut name = parser.next_object_bytes()?.map(name_of);
            while let Some(own) = name {
                list.names.insert(own.to_lowercase());
                parser.next_skip()?;
                name = parser.next_key_bytes()?.map(name_of);
            }
        } else {
            parser.known_skip(kind)?;
        }
        next = parser.array_step()?;
    }
    Ok(())
}

/// In the object that the text starts with.
pub fn longest_list(text: &[u8]) -> Option<List> {
    Some(Survey::of(text).0.longest).filter(|list| list.elements > 0)
}

/// `read` has the fields that the rules name, in lower case.
pub fn advice(start: &str, source: &Source, read: &HashSet<String>) -> Option<String> {
    let (Survey { longest: list, names, length }, end) = Survey::of(start.as_bytes());
    let is_opened = read.iter().any(|field| format!("{}.", list.path.to_lowercase()).starts_with(&format!("{field}.")));
    let is_written_for_it = read.iter().any(|field| list.names.contains(field) && !names.contains(field));
    let is_alone = end.is_none_or(|end| source.has_ended() && start[end..].trim().is_empty());
    let is_the_bulk = list.elements > 1 && list.bytes * 2 > end.unwrap_or(length);
    (!is_opened && (is_written_for_it || (is_alone && is_the_bulk && read.is_disjoint(&names)))).then(|| {
        format!("this object is read as one record; for the elements of its list, give --element {}", list.path)
    })
}
