//! XML: a record per repeated element, with its attributes and children as fields.
//!
//! Entities other than XML's own five are never expanded, and nothing outside the file is read.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, Read, Take};

use anyhow::{Result, anyhow, bail};
use lisep::{Text, Value};
use quick_xml::events::{BytesStart, Event};

use super::number::plain;
use super::{Row, Rows};
use crate::args::{Decimal, Reading};
use crate::input::Types;
use crate::input::bytes::{Bytes, Messages};
use crate::input::lines::too_long;

const DEEPEST: usize = 100;
const MOST_NAMES: usize = 20_000;

pub fn is_xml(start: &str) -> bool {
    let first_line = start.lines().next().unwrap_or_default();
    start.starts_with("<?")
        || start.starts_with("<!")
        || (start.starts_with('<') && ![">,", ">;", ">\t"].iter().any(|between| first_line.contains(between)))
}

/// Counts the lines that the parser has taken.
struct Counted {
    bytes: Bytes,
    line: u64,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.bytes.read(buffer)
    }
}

impl BufRead for Counted {
    fn fill_buf(&mut self) -> std::io::Result<&[u8]> {
        self.bytes.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        if count > 0 {
            self.line +=
                self.bytes.fill_buf().map_or(0, |taken| memchr::memchr_iter(b'\n', &taken[..count]).count() as u64);
            self.bytes.consume(count);
        }
    }
}

#[derive(Default)]
struct Element {
    name: String,
    text: String,
    /// Attributes, then child elements.
    children: Vec<Element>,
}

pub struct Elements {
    parser: quick_xml::Reader<Take<Counted>>,
    buffer: Vec<u8>,
    messages: Messages,
    limit: usize,
    type_field: Text,
    record_name: String,
    /// The depth of the open elements, and that of the records once one has been seen.
    depth: usize,
    record_depth: Option<usize>,
    has_mentioned_others: bool,
    has_ended: bool,
    names: Vec<Text>,
    columns: HashMap<String, usize>,
}

/// The shallowest element with fields that recurs in the sample; failing that, the first with plain fields.
fn repeated_element(sample: &str) -> String {
    let mut parser = quick_xml::Reader::from_str(sample);
    parser.config_mut().expand_empty_elements = true;
    // Each open element's name, and whether it has fields. Each closed one that has, by depth and order.
    let (mut open, mut closed) = (Vec::<(String, bool)>::new(), Vec::new());
    loop {
        match parser.read_event() {
            Ok(Event::Start(start)) => {
                open.last_mut().into_iter().for_each(|parent| parent.1 = true);
                open.push((
                    String::from_utf8_lossy(start.local_name().as_ref()).into_owned(),
                    start.attributes().next().is_some(),
                ));
            }
            Ok(Event::End(_)) => {
                closed.extend(open.pop().filter(|(_, has_fields)| *has_fields).map(|(name, _)| (open.len(), name)))
            }
            Ok(Event::Eof) | Err(_) => break,
            Ok(_) => {}
        }
    }
    closed.sort_by_key(|(depth, _)| *depth);
    let mut seen = HashSet::new();
    let repeated = closed.iter().find(|element| !seen.insert(*element));
    repeated
        .or(closed.iter().find(|(depth, _)| *depth > 0))
        .or(closed.first())
        .map(|(_, name)| name.clone())
        .unwrap_or_default()
}

impl Elements {
    pub fn new(bytes: Bytes, sample: &str, reading: &Reading) -> Self {
        let messages = bytes.messages.clone();
        let mut parser = quick_xml::Reader::from_reader(Counted { bytes, line: 1 }.take(0));
        parser.config_mut().expand_empty_elements = true;
        Self {
            parser,
            buffer: Vec::new(),
            messages,
            limit: reading.max_record,
            type_field: reading.type_field.as_str().into(),
            record_name: reading.element.clone().unwrap_or_else(|| repeated_element(sample)),
            depth: 0,
            record_depth: None,
            has_mentioned_others: false,
            has_ended: false,
            names: Vec::new(),
            columns: HashMap::new(),
        }
    }

    fn line(&self) -> u64 {
        self.parser.get_ref().get_ref().line
    }

    fn opened(messages: &Messages, start: &BytesStart, line: u64) -> Result<Element> {
        let mut element =
            Element { name: messages.decode(start.local_name().as_ref(), line).into_owned(), ..Element::default() };
        for attribute in start.attributes().with_checks(false) {
            let attribute = attribute?;
            if attribute.key.as_namespace_binding().is_none() && !attribute.key.as_ref().starts_with(b"xsi:") {
                let text = quick_xml::escape::unescape(&messages.decode(&attribute.value, line))?.into_owned();
                element.children.push(Element {
                    name: messages.decode(attribute.key.local_name().as_ref(), line).into_owned(),
                    text,
                    children: Vec::new(),
                });
            }
        }
        Ok(element)
    }

    fn next_element(&mut self, types: &Types, first_line: &mut u64) -> Result<Option<Element>> {
        let mut open: Vec<Element> = Vec::new();
        loop {
            if open.is_empty() {
                self.parser.get_mut().set_limit(self.limit as u64);
                *first_line = self.line();
            }
            self.buffer.clear();
            let line = self.line();
            let event = self.parser.read_event_into(&mut self.buffer);
            if self.parser.get_ref().limit() == 0 {
                bail!(too_long(self.limit));
            }
            match (event?, open.last_mut()) {
                (Event::Start(_), _) if self.depth >= DEEPEST => {
                    bail!("it is nested deeper than the limit of {DEEPEST} levels")
                }
                (Event::Start(start), parent) => {
                    let element = Self::opened(&self.messages, &start, line)?;
                    let is_sibling = self.record_depth == Some(self.depth);
                    if parent.is_some()
                        || element.name == self.record_name
                        || (self.depth > 0 && types.is_one_of_several_read(&element.name))
                    {
                        self.record_depth = self.record_depth.or(Some(self.depth));
                        open.push(element);
                    } else if is_sibling && !std::mem::replace(&mut self.has_mentioned_others, true) {
                        self.messages.warn(
                            line,
                            &format!(
                                "<{}> is skipped, since the records are <{}>; --element chooses",
                                element.name, self.record_name
                            ),
                        );
                    }
                    self.depth += 1;
                }
                (Event::End(_), _) => {
                    self.depth = self.depth.saturating_sub(1);
                    match (open.pop(), open.last_mut()) {
                        (Some(child), Some(parent)) => parent.children.push(child),
                        (Some(record), None) => return Ok(Some(record)),
                        _ => {}
                    }
                }
                (Event::Text(text), Some(element)) => element.text.push_str(&self.messages.decode(&text, line)),
                (Event::CData(text), Some(element)) => element.text.push_str(&self.messages.decode(&text, line)),
                (Event::GeneralRef(name), Some(element)) => {
                    element
                        .text
                        .push_str(&quick_xml::escape::unescape(&format!("&{};", String::from_utf8_lossy(&name)))?);
                }
                (Event::Eof, _) if self.depth > 0 => bail!("the XML is cut off"),
                (Event::Eof, _) => return Ok(None),
                _ => {}
            }
        }
    }

    fn column(&mut self, name: &str) -> Result<usize> {
        if let Some(column) = self.columns.get(name) {
            return Ok(*column);
        }
        if self.names.len() >= MOST_NAMES {
            bail!("its records have more different fields than the limit of {MOST_NAMES}");
        }
        self.names.push(name.into());
        self.columns.insert(name.to_owned(), self.names.len() - 1);
        Ok(self.names.len() - 1)
    }
}

/// An element's fields by name, in order of first appearance. Its own text, beside attributes, is `value`.
fn fields(mut element: Element) -> Vec<Vec<Element>> {
    if !element.text.trim().is_empty() {
        element.children.push(Element { name: "value".to_owned(), text: element.text, children: Vec::new() });
    }
    let (mut groups, mut places) = (Vec::<Vec<Element>>::new(), HashMap::new());
    for child in element.children {
        let place = *places.entry(child.name.clone()).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(child);
    }
    groups
}

/// A name that recurs gives a list.
fn structured(alike: Vec<Element>) -> (Text, Value) {
    let name = alike[0].name.as_str().into();
    let to_value = |element: Element| match element.text.trim() {
        _ if !element.children.is_empty() => {
            fields(element).into_iter().map(structured).collect::<lisep::Record>().into()
        }
        "" => Value::Null,
        text => plain(text, Decimal::Point).filter(|_| !text.contains(',')).unwrap_or_else(|| text.into()),
    };
    let mut values: Vec<Value> = alike.into_iter().map(to_value).collect();
    (name, if values.len() == 1 { values.remove(0) } else { values.into_iter().collect() })
}

impl Rows for Elements {
    fn next(&mut self, row: &mut Row, types: &Types) -> Result<bool> {
        let mut line = 0;
        let outcome = if self.has_ended { Ok(None) } else { self.next_element(types, &mut line) };
        row.reset(line);
        self.has_ended = !matches!(outcome, Ok(Some(_)));
        let element = match outcome {
            Ok(Some(element)) => element,
            _ if self.parser.get_ref().get_ref().bytes.is_stopped() => return Ok(false),
            Ok(None) if self.record_depth.is_none() && !self.record_name.is_empty() => {
                bail!("it has no <{}> element", self.record_name)
            }
            Ok(None) => return Ok(false),
            Err(error) if self.record_depth.is_none() => return Err(anyhow!("line {}: {error}", self.line())),
            Err(error) => {
                row.flaw = Some(format!("{error}; nothing after it can be read"));
                return Ok(true);
            }
        };
        if types.is_one_of_several_read(&element.name)
            && !element.children.iter().any(|child| child.name == *self.type_field)
        {
            row.push(self.column(&self.type_field.clone())?, &element.name);
        }
        for alike in fields(element) {
            match &alike[..] {
                [only] if only.children.is_empty() => row.push(self.column(&only.name)?, &only.text),
                _ => row.structured.push(structured(alike)),
            }
        }
        Ok(true)
    }

    fn names(&self) -> &[Text] {
        &self.names
    }

    fn has_more_at_hand(&mut self) -> bool {
        self.parser.get_mut().get_mut().bytes.has_more_at_hand()
    }
}
