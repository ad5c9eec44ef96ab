//! The elements of a document that are records, one at a time. Whatever else holds data is reported.
//!
//! Entities other than XML's own five are never expanded, and nothing outside the file is read.

use std::borrow::Cow;
use std::collections::{HashSet, VecDeque};
use std::io::{BufRead, Read, Take};

use anyhow::{Result, anyhow, bail};
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use crate::text::{Marks, Source, too_long};
use crate::types::Types;

const DEEPEST: usize = 100;
const MOST_SKIPPED_NAMES_REPORTED: usize = 10;

/// Counts the lines that the parser has taken.
struct Counted {
    source: Source,
    line: u64,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.source.read(buffer)
    }
}

impl BufRead for Counted {
    fn fill_buf(&mut self) -> std::io::Result<&[u8]> {
        self.source.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        if count > 0 {
            self.line +=
                self.source.fill_buf().map_or(0, |taken| memchr::memchr_iter(b'\n', &taken[..count]).count() as u64);
            self.source.consume(count);
        }
    }
}

#[derive(Default)]
pub struct Element {
    pub name: String,
    prefix: String,
    pub text: String,
    /// Attributes, then child elements.
    pub children: Vec<Element>,
    attributes: usize,
    pub line: u64,
    marks: Marks,
    /// Why it cannot be used.
    pub flaw: Option<String>,
}

/// The names and raw values of the attributes that are not about namespaces or schemas.
pub fn data_attributes<'a>(start: &'a BytesStart) -> impl Iterator<Item = Result<(&'a str, Cow<'a, str>)>> {
    let mut all = start.attributes();
    all.with_checks(false);
    all.filter_map(|attribute| match attribute {
        Ok(own) if own.key.as_namespace_binding().is_some() || own.key.0.starts_with("xsi:") => None,
        Ok(own) => Some(Ok((own.key.local_name().into_inner(), own.value))),
        Err(error) => Some(Err(error.into())),
    })
}

impl Element {
    pub fn plain(name: &str, text: String) -> Self {
        Self { name: name.to_owned(), text, ..Self::default() }
    }

    fn opened(start: &BytesStart, line: u64, marks: Marks) -> Result<Self> {
        let attribute = |(name, value): (_, Cow<str>)| Ok(Self::plain(name, unescape(&value)?.into_owned()));
        let children: Vec<_> = data_attributes(start).map(|own| attribute(own?)).collect::<Result<_>>()?;
        let name = start.local_name().into_inner().to_owned();
        let prefix = start.name().prefix().map(|prefix| prefix.into_inner().to_owned()).unwrap_or_default();
        Ok(Self { name, prefix, attributes: children.len(), children, line, marks, ..Self::default() })
    }

    fn append(&mut self, text: &str, marks: Marks) {
        self.text.push_str(text);
        self.marks = self.marks | marks;
    }

    /// `<itunes:title>` beside `<title>` is another field, and no repeat of it.
    fn keep_telling_prefixes(&mut self) {
        if self.children.iter().any(|child| !child.prefix.is_empty()) {
            let children = &mut self.children[self.attributes..];
            let bare = children.iter().filter(|child| child.prefix.is_empty());
            let bare: HashSet<String> = bare.map(|child| child.name.clone()).collect();
            for child in children.iter_mut().filter(|child| !child.prefix.is_empty() && bare.contains(&child.name)) {
                child.name = format!("{}:{}", child.prefix, child.name);
            }
        }
    }

    fn has_data(&self) -> bool {
        !self.text.trim().is_empty() || self.children.iter().any(Self::has_data)
    }
}

/// What makes an element a record.
#[derive(Clone, Default)]
pub struct RecordKind {
    pub name: String,
    /// An element of another name is one too if it has one of these fields, and stands within one of these parents.
    pub fields: HashSet<String>,
    pub parents: HashSet<String>,
    /// `--element` chose, so no other name will do.
    pub is_given: bool,
}

pub struct Elements {
    parser: quick_xml::Reader<Take<Counted>>,
    buffer: Vec<u8>,
    limit: usize,
    kind: RecordKind,
    /// From the root inward.
    open: Vec<Element>,
    /// How many of them are known to be no record, nor part of one. These keep no children.
    wrappers: usize,
    is_in_record: bool,
    /// Where the first of the others starts.
    kept_from: u64,
    found: VecDeque<Element>,
    has_had_record: bool,
    has_ended: bool,
    skipped: HashSet<String>,
}

impl Elements {
    pub fn new(source: Source, kind: RecordKind, limit: usize) -> Self {
        let mut parser = quick_xml::Reader::from_reader(Counted { source, line: 1 }.take(0));
        parser.config_mut().expand_empty_elements = true;
        let (buffer, open, found, skipped) = Default::default();
        Self {
            parser,
            buffer,
            limit,
            kind,
            open,
            wrappers: 0,
            is_in_record: false,
            kept_from: 0,
            found,
            has_had_record: false,
            has_ended: false,
            skipped,
        }
    }

    fn source(&mut self) -> &mut Source {
        &mut self.parser.get_mut().get_mut().source
    }

    fn line(&self) -> u64 {
        self.parser.get_ref().get_ref().line
    }

    pub fn position(&self) -> u64 {
        self.parser.buffer_position()
    }

    pub fn has_more_at_hand(&mut self) -> bool {
        !self.found.is_empty() || self.source().has_more_at_hand()
    }

    /// The next record, which may be flawed.
    pub fn next(&mut self, types: &Types) -> Result<Option<Element>> {
        while self.found.is_empty() && !self.has_ended {
            let Err(error) = self.step(types) else { continue };
            self.has_ended = true;
            if self.source().is_stopped() {
                break;
            }
            if !self.has_had_record {
                return Err(anyhow!("line {}: {error}", self.line()));
            }
            let line = self.open.get(self.wrappers).map_or(self.line(), |broken| broken.line);
            let flaw = Some(format!("{error}; nothing after it can be read"));
            self.found.push_back(Element { line, flaw, ..Element::default() });
        }
        if !self.has_had_record && self.kind.is_given && !self.source().is_stopped() {
            bail!("it has no <{}> element", self.kind.name);
        }
        Ok(self.found.pop_front())
    }

    fn step(&mut self, types: &Types) -> Result<()> {
        let (line, position) = (self.line(), self.position());
        if !self.is_in_record {
            self.parser.get_mut().set_limit(self.limit as u64);
            if self.open.len() > self.wrappers && position - self.kept_from > self.limit as u64 {
                self.take_open_for_wrappers();
            }
        }
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.clear();
        let event = self.parser.read_event_into(&mut buffer);
        if self.parser.get_ref().limit() == 0 {
            bail!(too_long(self.limit));
        }
        let marks = self.source().take_marks();
        match (event?, self.open.len(), self.open[self.wrappers..].last_mut()) {
            (Event::Start(_), DEEPEST.., _) => bail!("it is nested deeper than the limit of {DEEPEST} levels"),
            (Event::Start(start), depth, _) => {
                let element = Element::opened(&start, line, marks)?;
                if !self.is_in_record
                    && (element.name == self.kind.name || (depth > 0 && types.is_one_of_several_read(&element.name)))
                {
                    self.take_open_for_wrappers();
                    (self.is_in_record, self.has_had_record) = (true, true);
                }
                if depth == self.wrappers {
                    self.kept_from = position;
                }
                self.open.push(element);
            }
            (Event::End(_), ..) => self.close(),
            (Event::Text(text), _, Some(element)) => element.append(&text.xml10_content(), marks),
            (Event::CData(text), _, Some(element)) => element.append(&text.xml10_content(), marks),
            (Event::GeneralRef(name), _, Some(element)) => element.append(&unescape(&format!("&{};", &*name))?, marks),
            (Event::Eof, 1.., _) => bail!("the XML is cut off"),
            (Event::Eof, ..) => self.has_ended = true,
            _ => {}
        }
        self.buffer = buffer;
        Ok(())
    }

    fn close(&mut self) {
        let Some(mut element) = self.open.pop() else { return };
        element.keep_telling_prefixes();
        match (self.open.len() < self.wrappers, self.open.get_mut(self.wrappers..).and_then(<[_]>::last_mut)) {
            (true, _) => self.wrappers -= 1,
            (_, Some(parent)) => {
                parent.marks = parent.marks | element.marks;
                parent.children.push(element);
            }
            _ if std::mem::take(&mut self.is_in_record) => self.accept(element),
            _ => self.adopt_or_skip(element, self.wrappers),
        }
    }

    fn take_open_for_wrappers(&mut self) {
        while let Some(wrapper) = self.open.get_mut(self.wrappers) {
            let children = wrapper.children.split_off(wrapper.attributes);
            self.wrappers += 1;
            children.into_iter().for_each(|child| self.adopt_or_skip(child, self.wrappers));
        }
    }

    fn accept(&mut self, mut record: Element) {
        record.flaw = self.source().misfit(record.marks, record.line);
        self.found.push_back(record);
    }

    /// For an element of another name that stands in the first `depth` open ones.
    fn adopt_or_skip(&mut self, element: Element, depth: usize) {
        let is_among_records = self.open[..depth].iter().any(|above| self.kind.parents.contains(&above.name));
        if is_among_records && self.shared_fields(&element) > 0 {
            self.accept(element);
        } else if is_among_records && self.holds_a_record(&element) {
            let inner = element.children.into_iter().skip(element.attributes);
            inner.for_each(|child| self.adopt_or_skip(child, depth));
        } else if element.has_data()
            && (self.has_had_record || !self.kind.is_given || depth > 0)
            && self.skipped.len() < MOST_SKIPPED_NAMES_REPORTED
            && self.skipped.insert(element.name.clone())
        {
            let reason = match &*self.kind.name {
                "" => "no element with fields was found at the start".to_owned(),
                name => format!("the records are <{name}>"),
            };
            let warning = format!("<{}> is skipped, since {reason}; --element chooses", element.name);
            self.source().messages.warn(element.line, &warning);
        }
    }

    fn shared_fields(&self, element: &Element) -> usize {
        element.children.iter().filter(|child| self.kind.fields.contains(&child.name)).count()
    }

    /// As the `extension` does in which older EPCIS documents keep newer kinds of event.
    fn holds_a_record(&self, element: &Element) -> bool {
        let is_wrapper = element.children.iter().all(|child| !child.children.is_empty());
        is_wrapper && element.children.iter().any(|child| self.shared_fields(child) > 1 || self.holds_a_record(child))
    }
}
