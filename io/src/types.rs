//! Which type each record of an input has.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use epl::same_name;

use crate::input::Input;
use crate::session::{KnownType, Session};

/// One input's way to its records' types.
pub struct Types {
    pub session: Rc<Session>,
    pub is_fixed: bool,
    pub default: Option<String>,
    by_spelling: HashMap<String, usize>,
    last: Option<usize>,
}

impl Types {
    pub fn new(session: &Rc<Session>, input: &Input) -> Self {
        let (default, is_fixed) = (session.default_type(input), input.event_type.is_some());
        Self { session: Rc::clone(session), is_fixed, default, by_spelling: HashMap::new(), last: None }
    }

    /// The type of its first records, if it has had some and the rules read none of them.
    pub fn only_unread_type(&self) -> Option<String> {
        let numbers = || self.by_spelling.values().copied();
        numbers()
            .min()
            .filter(|_| numbers().all(|number| !(self.get(number).is_read || self.get(number).is_adapted)))
            .map(|first| self.get(first).name.clone())
    }

    /// The number of the type of a record that names this one.
    pub fn resolve(&mut self, written: Option<&str>) -> Result<usize, String> {
        let name = written.filter(|_| !self.is_fixed).or(self.default.as_deref());
        let name = name.ok_or_else(|| {
            format!("it has no `{}`; give the input a type, as in TYPE=-", self.session.options.type_field)
        })?;
        if let Some(last) = self.last.filter(|last| self.session.known.borrow()[*last].name == name) {
            return Ok(last);
        }
        let number = number_of(&self.session, &mut self.by_spelling, name)?;
        Ok(*self.last.insert(number))
    }

    /// That of an adapter's row.
    pub fn named(&mut self, name: &str) -> Result<usize, String> {
        number_of(&self.session, &mut self.by_spelling, name)
    }

    pub fn note_use(&self, flags: &[&'static str]) {
        self.session.flags_used.borrow_mut().extend(flags);
    }

    pub fn get(&self, number: usize) -> Rc<KnownType> {
        Rc::clone(&self.session.known.borrow()[number])
    }

    /// Whether the rules need a type of this name from outside, and the input may give it.
    pub fn is_named_input(&self, name: &str) -> bool {
        !self.is_fixed && self.session.input_types.iter().any(|read| same_name(read, name))
    }

    /// Whether an XML element's name should be taken for its type.
    pub fn is_one_of_several_read(&self, name: &str) -> bool {
        self.session.input_types.len() > 1 && self.is_named_input(name)
    }

    /// In lower case, the fields that the rules name or declare.
    pub fn fields_read(&self) -> HashSet<String> {
        let named = self.session.input_types.iter().flat_map(|name| self.session.engine.fields_read(name));
        named.chain(self.session.options.time_field.clone()).map(|field| field.to_lowercase()).collect()
    }

    /// The other fields that may hold the time.
    pub fn time_fields(&self) -> HashSet<String> {
        let usual = self.session.time_fields.iter().filter(|_| self.session.options.time_field.is_none());
        usual.map(ToString::to_string).collect()
    }
}

fn number_of(session: &Session, by_spelling: &mut HashMap<String, usize>, name: &str) -> Result<usize, String> {
    if let Some(known) = by_spelling.get(name) {
        return Ok(*known);
    }
    session.add_type(name).inspect(|number| _ = by_spelling.insert(name.to_owned(), *number))
}
