//! What the rules want of the inputs, and the types that have come so far.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, ensure};
use epl::same_name;
use lisep::{EventSender, Handle, StatementInfo, Text, TimeReader, TypeInfo};

use crate::input::Input;
use crate::observer::Watch;
use crate::options::{Checked, InputFormat};

/// What all inputs of a reading have in common.
pub struct Session {
    pub engine: Handle,
    pub options: Arc<Checked>,
    pub watch: Watch,
    /// The types that ordinary statements read.
    pub read_types: Vec<String>,
    /// What each adapter reads and makes.
    adapters: Vec<(String, String)>,
    /// Those that are read, and that no statement makes.
    pub input_types: Vec<String>,
    pub time_reader: TimeReader,
    pub time_fields: Vec<Text>,
    pub needs_time: bool,
    /// Inputs that have an end are put in time order.
    pub sorts: bool,
    /// An input with no usual time field is searched for another, even if no time is needed.
    pub seeks_time: bool,
    /// A log's format is for some of the inputs, and the others are told by their content.
    pub has_other_inputs: bool,
    pub is_of_a_message: bool,
    /// The flags that have applied to an input.
    pub flags_used: RefCell<BTreeSet<&'static str>>,
    /// The fields of unusual names that have been taken for the time.
    pub times_found: RefCell<BTreeSet<String>>,
    /// Every type that has come, in order of appearance.
    pub known: RefCell<Vec<Rc<KnownType>>>,
}

pub struct KnownType {
    pub name: String,
    pub sender: EventSender,
    pub declared: Option<TypeInfo>,
    /// By an ordinary statement.
    pub is_read: bool,
    pub is_adapted: bool,
    /// `None` if all its fields may be seen.
    fields_seen: Option<Vec<String>>,
    pub is_table: bool,
    /// The declared `TIMESTAMP` fields.
    pub timestamps: Vec<Text>,
}

impl KnownType {
    pub fn is_timed_table(&self) -> bool {
        self.is_table && self.declared.as_ref().is_some_and(TypeInfo::declares_time)
    }

    /// Whether it would matter if the field were left out of a file's record, which is never late.
    pub fn shows(&self, field: &str) -> bool {
        is_among(field, self.fields_seen.as_deref())
    }
}

/// Also if it is a part of one, or one is a part of it.
pub fn is_among(field: &str, seen: Option<&[String]>) -> bool {
    let leads_to = |outer: &str, inner: &str| {
        let dot = inner.match_indices('.').nth(outer.matches('.').count()).map_or(inner.len(), |(dot, _)| dot);
        same_name(outer, &inner[..dot])
    };
    seen.is_none_or(|seen| seen.iter().any(|own| leads_to(own, field) || leads_to(field, own)))
}

impl Session {
    pub fn new(engine: &Handle, statements: &[StatementInfo], options: &Arc<Checked>, watch: Watch) -> Result<Self> {
        let read: BTreeSet<&str> = statements.iter().flat_map(StatementInfo::reads).collect();
        let made: BTreeSet<&str> = statements.iter().filter_map(StatementInfo::produces).collect();
        let (adapters, others): (Vec<_>, Vec<_>) = statements.iter().partition(|own| own.is_adapter());
        let link = |own: &StatementInfo| Some((own.reads().next()?.to_owned(), own.produces()?.to_owned()));
        let time_fields = options.time_field.as_deref().map_or(engine.config().time_fields(), |field| vec![field]);
        Ok(Self {
            engine: engine.clone(),
            options: Arc::clone(options),
            watch,
            read_types: BTreeSet::from_iter(others.into_iter().flat_map(StatementInfo::reads))
                .iter()
                .map(ToString::to_string)
                .collect(),
            adapters: adapters.into_iter().filter_map(link).collect(),
            input_types: read.difference(&made).map(ToString::to_string).collect(),
            time_reader: engine.config().time_reader()?,
            time_fields: time_fields.into_iter().map(Text::from).collect(),
            needs_time: false,
            sorts: false,
            seeks_time: false,
            has_other_inputs: false,
            is_of_a_message: false,
            flags_used: RefCell::default(),
            times_found: RefCell::default(),
            known: RefCell::default(),
        })
    }

    /// Returns its number among the known ones.
    pub fn add_type(&self, name: &str) -> Result<usize, String> {
        let sender = self.engine.sender(name).map_err(|error| error.to_string())?;
        let declared = self.engine.declared_type(name);
        let timestamps = declared.iter().flat_map(TypeInfo::fields).filter(|(_, keyword)| *keyword == "TIMESTAMP");
        let timestamps = timestamps.map(|(field, _)| field.into()).collect();
        let (is_read, is_adapted, is_table) =
            (self.is_read(name), self.adapted_to(name).next().is_some(), self.is_table(name));
        let fields_seen = self.fields_seen(name).filter(|_| is_read || is_adapted);
        let (mut known, name) = (self.known.borrow_mut(), name.to_owned());
        known.push(Rc::new(KnownType {
            name,
            sender,
            declared,
            is_read,
            is_adapted,
            fields_seen,
            is_table,
            timestamps,
        }));
        Ok(known.len() - 1)
    }

    fn is_read(&self, name: &str) -> bool {
        self.read_types.iter().any(|read| same_name(read, name))
    }

    /// The types that adapters make of this one.
    fn adapted_to(&self, name: &str) -> impl Iterator<Item = &str> {
        self.adapters.iter().filter(move |(from, _)| same_name(from, name)).map(|(_, into)| &**into)
    }

    /// Those of a type's fields that anything sees. `None` if that may be all.
    pub fn fields_seen(&self, name: &str) -> Option<Vec<String>> {
        // An adapter's rows may be shown whole.
        let is_made = self.adapters.iter().any(|(_, into)| same_name(into, name));
        self.engine.only_fields_seen(name).filter(|_| !is_made).map(|seen| self.with_meta_fields(seen))
    }

    pub fn with_meta_fields(&self, fields: Vec<String>) -> Vec<String> {
        let meta = self.time_fields.iter().map(|field| &**field).chain(["_time", &self.options.type_field]);
        fields.into_iter().chain(meta.map(str::to_owned)).collect()
    }

    /// Whether the events of any type are sent as they are, and have their time in this field if they declare one.
    pub fn times_all_types_alike(&self, field: &str) -> bool {
        let declared = self.engine.declarations().into_iter().filter_map(|own| self.engine.declared_type(own.name()));
        let is_alike = |own: TypeInfo| !own.is_table() && own.time_field().is_some_and(|own| same_name(own, field));
        self.adapters.is_empty() && declared.filter(TypeInfo::declares_time).all(is_alike)
    }

    /// It is a table, or adapters make only tables' rows of it.
    pub fn fills_a_table(&self, name: &str) -> bool {
        let mut made = self.adapted_to(name).peekable();
        self.is_table(name)
            || (made.peek().is_some() && !self.is_read(name) && made.all(|made| self.fills_a_table(made)))
    }

    /// It is a table with `TIME`, or adapters make rows of one of it.
    fn fills_a_timed_table(&self, name: &str) -> bool {
        self.engine.declared_type(name).is_some_and(|declared| declared.is_table() && declared.declares_time())
            || self.adapted_to(name).any(|made| self.fills_a_timed_table(made))
    }

    pub fn is_for_a_timed_table(&self, input: &Input) -> bool {
        self.default_type(input).is_some_and(|name| self.fills_a_timed_table(&name))
    }

    pub fn is_for_a_table(&self, input: &Input) -> bool {
        self.default_type(input).is_some_and(|name| self.fills_a_table(&name))
    }

    /// Whether it is of another kind than a log that is read beside it.
    pub fn is_no_log(&self, input: &Input) -> bool {
        input.has_telling_name() || self.is_for_a_table(input)
    }

    /// The format that has been named for this input's type.
    pub fn format_by_type(&self, input: &Input) -> Option<InputFormat> {
        let own = self.default_type(input)?;
        self.options.formats_by_type.iter().rfind(|(name, _)| same_name(name, &own)).map(|(_, format)| *format)
    }

    pub fn check_formats(&self, inputs: &[Input]) -> Result<()> {
        for (name, _) in &self.options.formats_by_type {
            let is_given = inputs.iter().filter_map(|own| self.default_type(own)).any(|own| same_name(&own, name));
            ensure!(is_given, "--input-format names the type `{name}`, which no input has; give one as {name}=FILE");
        }
        Ok(())
    }

    pub fn warn_of_unused(&self, flags: impl Iterator<Item = (&'static str, &'static str)>) {
        for (flag, scope) in flags.filter(|(flag, _)| !self.flags_used.borrow().contains(flag)) {
            self.watch.warn(&format!("{flag} applies to none of the inputs: it is for {scope}"));
        }
    }

    pub fn is_table(&self, name: &str) -> bool {
        self.engine.declared_type(name).is_some_and(|declared| declared.is_table())
    }

    /// The type of an input's records that name none.
    pub fn default_type(&self, input: &Input) -> Option<String> {
        let mut streams: Vec<_> = self.input_types.iter().filter(|name| !self.is_table(name)).collect();
        if streams.len() > 1 {
            streams.retain(|name| !self.fills_a_table(name));
        }
        let only_stream = streams
            .first()
            .filter(|_| streams.len() == 1 && !input.stem().is_some_and(|stem| self.fills_a_table(stem)));
        input.event_type.clone().or(only_stream.map(|name| (*name).clone())).or(input.stem().map(str::to_owned))
    }
}
