//! XML: a record per repeated element, with its attributes and children as fields.

mod choice;
mod elements;
mod lists;

use std::collections::VecDeque;

use anyhow::Result;
use choice::Candidates;
use elements::{Element, Elements, RecordKind};
use epl::same_name;
use lisep::Text;
use lists::Lists;

use super::names::Names;
use super::row::{Row, Rows};
use crate::formats::parse_json;
use crate::input::Input;
use crate::observer::Messages;
use crate::options::Options;
use crate::text::Source;
use crate::types::Types;

/// How far a document is read for its first element with fields, and a pipe for the names that repeat.
const BYTES_AHEAD: usize = 4 << 20;

pub fn is_xml(start: &str) -> bool {
    let first_line = start.lines().next().unwrap_or_default();
    start.starts_with("<?")
        || start.starts_with("<!")
        || (start.starts_with('<') && ![">,", ">;", ">\t"].iter().any(|between| first_line.contains(between)))
}

pub struct Document {
    elements: Elements,
    /// Records that were read ahead, and the failure that ended them.
    ahead: VecDeque<Element>,
    failure: Option<anyhow::Error>,
    lists: Lists,
    messages: Messages,
    type_field: Text,
    /// The rules read a type that one of the records' elements is named after.
    are_names_types: bool,
    names: Names,
}

/// Also returns whether the rules read a type that such an element is named after.
fn record_kind(source: &mut Source, options: &Options, types: &Types) -> Result<(RecordKind, bool)> {
    if let Some(name) = options.element.clone() {
        return Ok((RecordKind { name, is_given: true, ..RecordKind::default() }, false));
    }
    let candidates = loop {
        let sample = source.sample()?;
        let candidates = Candidates::of(&sample);
        if candidates.can_choose() || sample.len() >= BYTES_AHEAD || !source.read_more()? {
            break candidates;
        }
    };
    let Some(chosen) = candidates.choose(&types.fields_read(), &types.time_fields()) else {
        return Ok((RecordKind::default(), false));
    };
    let (name, fields, parents) = (chosen.name.clone(), chosen.fields.clone(), chosen.parents.clone());
    let kind = RecordKind { name, fields, parents, is_given: false };
    Ok((kind, candidates.alike(chosen).any(|candidate| types.is_named_input(&candidate.name))))
}

impl Document {
    pub fn new(mut source: Source, input: &Input, options: &Options, types: &Types) -> Result<Self> {
        let (kind, are_names_types) = record_kind(&mut source, options, types)?;
        let encoding = options.named_encoding()?;
        let again = input.size().map(|_| Source::open(input, encoding, &source.messages.watch.unnoticed()));
        let mut document = Self {
            messages: source.messages.clone(),
            elements: Elements::new(source, kind.clone(), options.max_record),
            ahead: VecDeque::new(),
            failure: None,
            lists: Lists::default(),
            type_field: options.type_field.as_str().into(),
            are_names_types,
            names: Names::default(),
        };
        if let Some(again) = again {
            // What fails here fails again when it is read for good.
            let mut all = Elements::new(again?, kind, options.max_record);
            while let Ok(Some(record)) = all.next(types) {
                document.survey(&record, types)?;
            }
        }
        while input.size().is_none()
            && document.elements.position() < BYTES_AHEAD as u64
            && document.elements.has_more_at_hand()
            && let Some(record) =
                document.elements.next(types).map_err(|error| document.failure = Some(error)).ok().flatten()
        {
            document.survey(&record, types)?;
            document.ahead.push_back(record);
        }
        Ok(document)
    }

    fn survey(&mut self, record: &Element, types: &Types) -> Result<()> {
        self.are_names_types |= types.is_named_input(&record.name);
        self.learn(record)
    }

    fn learn(&mut self, record: &Element) -> Result<()> {
        self.lists.learn(record, &mut |warning| self.messages.warn(record.line, &warning))
    }

    fn column(&mut self, name: &str) -> Result<usize> {
        self.names.column(name).map_err(anyhow::Error::msg)
    }

    fn fill(&mut self, row: &mut Row, record: Element, types: &mut Types) -> Result<()> {
        self.learn(&record)?;
        let written = record.children.iter().find(|child| same_name(&child.name, &self.type_field));
        let is_name_the_type = written.is_none()
            && (types.is_one_of_several_read(&record.name)
                || (self.are_names_types && !types.is_named_input(&record.name)));
        if is_name_the_type {
            row.push(self.column(&self.type_field.clone())?, &record.name);
        }
        let type_name = written.map(|child| child.text.trim()).or(is_name_the_type.then_some(&record.name));
        let known = types.resolve(type_name.filter(|name| !name.is_empty())).ok().map(|number| types.get(number));
        let declared = known.as_ref().and_then(|known| known.declared.as_ref());
        for field in self.lists.fields(record) {
            let first = &field.alike[0];
            let is_list = match declared.and_then(|own| own.fields().find(|(name, _)| same_name(name, &first.name))) {
                _ if field.alike.len() > 1 => true,
                // A cell may spell its list in JSON, as in CSV.
                Some((_, "LIST")) => !parse_json(first.text.as_bytes()).is_ok_and(|own| own.as_list().is_some()),
                Some(_) => false,
                None => self.lists.is_list(&field),
            };
            if is_list || !first.children.is_empty() {
                row.structured.push(self.lists.value(field, is_list));
            } else {
                row.push(self.column(&first.name)?, &first.text);
            }
        }
        Ok(())
    }
}

impl Rows for Document {
    fn next(&mut self, row: &mut Row, types: &mut Types) -> Result<bool> {
        let next = match self.ahead.pop_front() {
            Some(record) => Some(record),
            None => self.failure.take().map_or_else(|| self.elements.next(types), Err)?,
        };
        let Some(mut record) = next else { return Ok(false) };
        row.reset(record.line);
        row.flaw = record.flaw.take();
        if row.flaw.is_none() {
            self.fill(row, record, types)?;
        }
        Ok(true)
    }

    fn names(&self) -> &[Text] {
        &self.names.all
    }

    fn has_more_at_hand(&mut self) -> bool {
        !self.ahead.is_empty() || self.elements.has_more_at_hand()
    }
}
