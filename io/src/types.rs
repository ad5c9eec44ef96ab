//! Which type each record has, and what the rules want of it.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use anyhow::Result;
use epl::same_name;
use lisep::{EventSender, Handle, StatementInfo, Text, TimeReader, TypeInfo};

use crate::input::Input;
use crate::observer::Watch;
use crate::options::Options;

/// What all inputs of a reading have in common.
pub struct Session {
    pub engine: Handle,
    pub options: Options,
    pub watch: Watch,
    /// The types that statements read, and those of them that no statement makes.
    read_types: Vec<String>,
    pub input_types: Vec<String>,
    pub time_reader: TimeReader,
    pub time_fields: Vec<Text>,
    pub needs_time: bool,
    /// Every type that has come, in order of appearance.
    pub known: RefCell<Vec<Rc<KnownType>>>,
}

pub struct KnownType {
    pub name: String,
    pub sender: EventSender,
    pub declared: Option<TypeInfo>,
    pub is_read: bool,
    pub is_table: bool,
    /// The declared `TIMESTAMP` fields.
    pub timestamps: Vec<Text>,
}

impl Session {
    pub fn new(engine: &Handle, statements: &[StatementInfo], options: &Options, watch: Watch) -> Result<Self> {
        options.named_encoding()?;
        let read: BTreeSet<&str> = statements.iter().flat_map(StatementInfo::reads).collect();
        let made: BTreeSet<&str> = statements.iter().filter_map(StatementInfo::produces).collect();
        let time_fields = options.time_field.as_deref().map_or(engine.config().time_fields(), |field| vec![field]);
        Ok(Self {
            engine: engine.clone(),
            options: options.clone(),
            watch,
            read_types: read.iter().map(ToString::to_string).collect(),
            input_types: read.difference(&made).map(ToString::to_string).collect(),
            time_reader: engine.config().time_reader()?,
            time_fields: time_fields.into_iter().map(Text::from).collect(),
            needs_time: false,
            known: RefCell::default(),
        })
    }

    pub fn is_table(&self, name: &str) -> bool {
        self.engine.declared_type(name).is_some_and(|declared| declared.is_table())
    }

    /// The type of an input's records that name none.
    pub fn default_type(&self, input: &Input) -> Option<String> {
        let streams: Vec<_> = self.input_types.iter().filter(|name| !self.is_table(name)).collect();
        let only_stream =
            streams.first().filter(|_| streams.len() == 1 && !input.stem().is_some_and(|stem| self.is_table(stem)));
        input.event_type.clone().or(only_stream.map(|name| (*name).clone())).or(input.stem().map(str::to_owned))
    }
}

/// One input's way to its records' types.
pub struct Types {
    session: Rc<Session>,
    is_fixed: bool,
    default: Option<String>,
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
            .filter(|_| numbers().all(|number| !self.get(number).is_read))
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
        self.last = self.by_spelling.get(name).copied();
        if let Some(known) = self.last {
            return Ok(known);
        }
        let sender = self.session.engine.sender(name).map_err(|error| error.to_string())?;
        let declared = self.session.engine.declared_type(name);
        let timestamps = declared.iter().flat_map(TypeInfo::fields).filter(|(_, keyword)| *keyword == "TIMESTAMP");
        let timestamps = timestamps.map(|(field, _)| field.into()).collect();
        let (is_read, is_table) =
            (self.session.read_types.iter().any(|read| same_name(read, name)), self.session.is_table(name));
        let mut known = self.session.known.borrow_mut();
        known.push(Rc::new(KnownType { name: name.to_owned(), sender, declared, is_read, is_table, timestamps }));
        self.by_spelling.insert(name.to_owned(), known.len() - 1);
        Ok(known.len() - 1)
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
