//! Which element of a document is a record, judged by the document's start and by what the rules read.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use quick_xml::events::Event;

use super::elements::data_attributes;

/// So many elements of one name are a document's records, rather than a list in its only one.
const MANY: usize = 10;

/// All the elements of one name at one depth.
#[derive(Default)]
pub struct Candidate {
    pub name: String,
    /// The names of their attributes and children.
    pub fields: HashSet<String>,
    /// The names of the elements that they stand in.
    pub parents: HashSet<String>,
    depth: usize,
    closed_with_fields: usize,
    has_attributes: bool,
    has_children: bool,
    /// A child with text and no children of its own, which a mere wrapper lacks.
    has_plain_child: bool,
}

/// The elements that have fields, shallowest first.
pub struct Candidates(Vec<Candidate>);

#[derive(Default)]
struct Open {
    candidate: usize,
    has_attributes: bool,
    has_children: bool,
    has_text: bool,
}

impl Candidates {
    pub fn of(sample: &str) -> Self {
        let mut parser = quick_xml::Reader::from_str(sample);
        parser.config_mut().expand_empty_elements = true;
        let (mut all, mut places, mut open) = (Vec::<Candidate>::new(), HashMap::new(), Vec::<Open>::new());
        loop {
            match (parser.read_event(), open.len(), open.last_mut()) {
                (Ok(Event::Start(start)), depth, parent) => {
                    let name = start.local_name().into_inner().to_owned();
                    let candidate = *places.entry((depth, name.clone())).or_insert(all.len());
                    if candidate == all.len() {
                        all.push(Candidate { name: name.clone(), depth, ..Candidate::default() });
                    }
                    if let Some(parent) = parent {
                        (parent.has_children, all[parent.candidate].has_children) = (true, true);
                        all[parent.candidate].fields.insert(name);
                        let parent = all[parent.candidate].name.clone();
                        all[candidate].parents.insert(parent);
                    }
                    let names = data_attributes(&start).map_while(Result::ok).map(|(name, _)| name.to_owned());
                    let names: Vec<_> = names.collect();
                    let has_attributes = !names.is_empty();
                    all[candidate].has_attributes |= has_attributes;
                    all[candidate].fields.extend(names);
                    open.push(Open { candidate, has_attributes, ..Open::default() });
                }
                (Ok(Event::End(_)), ..) => {
                    let Some(closed) = open.pop() else { break };
                    all[closed.candidate].closed_with_fields +=
                        usize::from(closed.has_attributes || closed.has_children);
                    if let Some(parent) = open.last() {
                        all[parent.candidate].has_plain_child |= closed.has_text && !closed.has_children;
                    }
                }
                (Ok(Event::Text(text)), _, Some(element)) => element.has_text |= !text.trim().is_empty(),
                (Ok(Event::CData(_) | Event::GeneralRef(_)), _, Some(element)) => element.has_text = true,
                (Ok(Event::Eof) | Err(_), ..) => break,
                _ => {}
            }
        }
        all.retain(|candidate| !candidate.fields.is_empty());
        all.sort_by_key(|candidate| candidate.depth);
        Self(all)
    }

    /// Until an element with fields has ended, the start says too little.
    pub fn can_choose(&self) -> bool {
        self.0.iter().any(|candidate| candidate.closed_with_fields > 0)
    }

    /// The element that the document's shape suggests, unless the rules are evidently written for another.
    pub fn choose(&self, named: &HashSet<String>, times: &HashSet<String>) -> Option<&Candidate> {
        let by_shape = self.0.iter().find(|candidate| candidate.repeats() || self.is_one_of_a_list(candidate));
        let by_shape = by_shape.or_else(|| self.richest());
        // A time can show that a few repeats are parts of one record, but not that a record is a mere wrapper.
        let may_go_by_time =
            |own: &Candidate| by_shape.is_none_or(|chosen| !chosen.are_many() && own.depth <= chosen.depth);
        let fit = |own: &Candidate| {
            let count =
                |wanted: &HashSet<_>| own.fields.iter().filter(|field| wanted.contains(&field.to_lowercase())).count();
            let fields_read = count(named) + usize::from(may_go_by_time(own) && count(times) > 0);
            (fields_read, fields_read > 0 && own.repeats())
        };
        let is_settled = by_shape.is_some_and(|chosen| fit(chosen).1);
        let by_rules = self.0.iter().min_by_key(|candidate| Reverse(fit(candidate)));
        by_rules.filter(|other| !is_settled && fit(other) > by_shape.map(fit).unwrap_or_default()).or(by_shape)
    }

    /// The chosen element, and those of other names beside it that share a field with it.
    pub fn alike<'a>(&'a self, chosen: &'a Candidate) -> impl Iterator<Item = &'a Candidate> {
        self.0.iter().filter(|other| {
            other.name == chosen.name
                || (other.depth == chosen.depth
                    && !other.parents.is_disjoint(&chosen.parents)
                    && !other.fields.is_disjoint(&chosen.fields))
        })
    }

    /// It stands once, in a wrapper that is named for its kind, as `EventList` is for `ObjectEvent`, or has its like.
    fn is_one_of_a_list(&self, candidate: &Candidate) -> bool {
        let is_named_for_it = |parent: &String| {
            let parent = parent.to_lowercase();
            let kind = parent.strip_suffix("list").or(parent.strip_suffix('s')).unwrap_or_default();
            let kind = kind.trim_end_matches(['_', '-']);
            !kind.is_empty() && candidate.name.to_lowercase().ends_with(kind)
        };
        let is_wrapped = || {
            let mut above = self.0.iter().take_while(|other| other.depth < candidate.depth);
            !above.any(|other| other.has_plain_child && candidate.parents.contains(&other.name))
        };
        let many = || self.0.iter().filter(|other| other.are_many());
        let is_in_named_list =
            candidate.parents.iter().any(is_named_for_it) && !many().any(|own| own.parents.contains(&candidate.name));
        let has_its_like = || self.alike(candidate).count() > 1 && is_wrapped() && many().next().is_none();
        candidate.closed_with_fields > 0 && candidate.has_plain_child && (is_in_named_list || has_its_like())
    }

    /// For a document in which nothing repeats. The attributes of a root with children describe the document.
    fn richest(&self) -> Option<&Candidate> {
        let has_data =
            |own: &&Candidate| own.has_plain_child || (own.has_attributes && (own.depth > 0 || !own.has_children));
        let closed = self.0.iter().filter(|candidate| candidate.closed_with_fields > 0);
        closed.filter(has_data).min_by_key(|candidate| Reverse(candidate.fields.len()))
    }
}

impl Candidate {
    fn repeats(&self) -> bool {
        self.closed_with_fields > 1
    }

    fn are_many(&self) -> bool {
        self.closed_with_fields >= MANY
    }
}
