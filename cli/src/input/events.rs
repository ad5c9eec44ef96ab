//! Records become events: each gets its type, and its time in `_time`.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use lisep::internal::TimeReader;
use lisep::{Error, EventSender, Handle, Text, Timestamp, TypeInfo, Value};

use super::times::{TimeColumn, doubt};
use super::{Input, Reader, Record, Watch, same_name};
use crate::args::Reading;
use crate::stderr;

const TIME_FIELDS: [&str; 5] = ["_time", "timestamp", "@timestamp", "time", "ts"];
/// How far ahead a pipe is read for a date that settles day and month, and an input for its first time.
const LOOK_AHEAD: usize = 100_000;

/// What all inputs of a run have in common.
pub struct Plan {
    pub engine: Handle,
    pub reading: Reading,
    pub watch: Watch,
    /// The types that statements read, and those of them that no statement makes.
    pub read_types: Vec<String>,
    pub input_types: Vec<String>,
    pub time_reader: TimeReader,
    pub time_field: Option<String>,
    pub has_event_clock: bool,
    pub needs_time: bool,
    /// Every type that has come, in order of appearance.
    pub known: RefCell<Vec<Rc<KnownType>>>,
}

pub struct KnownType {
    pub name: String,
    pub sender: EventSender,
    pub declared: Option<TypeInfo>,
    pub is_read: bool,
    is_table: bool,
    /// The declared `TIMESTAMP` fields.
    timestamps: Vec<Text>,
}

impl Plan {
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
    plan: Rc<Plan>,
    is_fixed: bool,
    default: Option<String>,
    by_spelling: HashMap<String, usize>,
    last: Option<usize>,
}

impl Types {
    /// The number of the type of a record that names this one.
    pub(super) fn resolve(&mut self, written: Option<&str>) -> Result<usize, String> {
        let name = written.filter(|_| !self.is_fixed).or(self.default.as_deref());
        let name = name.ok_or_else(|| {
            format!("it has no `{}`; give the input a type, as in TYPE=-", self.plan.reading.type_field)
        })?;
        if let Some(last) = self.last.filter(|last| self.plan.known.borrow()[*last].name == name) {
            return Ok(last);
        }
        self.last = self.by_spelling.get(name).copied();
        if let Some(known) = self.last {
            return Ok(known);
        }
        let sender = self.plan.engine.sender(name).map_err(|error| error.to_string())?;
        let declared = self.plan.engine.declared_type(name);
        let timestamps = declared
            .iter()
            .flat_map(TypeInfo::fields)
            .filter(|(_, keyword)| *keyword == "TIMESTAMP")
            .map(|(field, _)| field.into())
            .collect();
        let (is_read, is_table) =
            (self.plan.read_types.iter().any(|read| same_name(read, name)), self.plan.is_table(name));
        let mut known = self.plan.known.borrow_mut();
        known.push(Rc::new(KnownType { name: name.to_owned(), sender, declared, is_read, is_table, timestamps }));
        self.by_spelling.insert(name.to_owned(), known.len() - 1);
        Ok(known.len() - 1)
    }

    pub(super) fn get(&self, number: usize) -> Rc<KnownType> {
        Rc::clone(&self.plan.known.borrow()[number])
    }

    /// Whether the rules need a type of this name from outside, and the input may give it.
    pub(super) fn is_named_input(&self, name: &str) -> bool {
        !self.is_fixed && self.plan.input_types.iter().any(|read| same_name(read, name))
    }

    /// Whether an XML element's name should be taken for its type.
    pub(super) fn is_one_of_several_read(&self, name: &str) -> bool {
        self.plan.input_types.len() > 1 && self.is_named_input(name)
    }

    /// In lower case, the fields that the rules name or declare.
    pub(super) fn fields_read(&self) -> HashSet<String> {
        let named = self.plan.input_types.iter().flat_map(|name| self.plan.engine.fields_read(name));
        named.chain(self.plan.time_field.clone()).map(|field| field.to_lowercase()).collect()
    }

    /// The other fields that may hold the time.
    pub(super) fn time_fields(&self) -> HashSet<String> {
        TIME_FIELDS.into_iter().filter(|_| self.plan.time_field.is_none()).map(str::to_owned).collect()
    }
}

/// Where the type and the time are in records that have these names.
#[derive(Default)]
struct MetaPlaces {
    names: Vec<Text>,
    event_type: Option<usize>,
    time: Option<usize>,
}

pub struct Events {
    plan: Rc<Plan>,
    pub input: Input,
    number: usize,
    reader: Box<dyn Reader>,
    types: Types,
    /// Its rows are a table's starting state, and do not move the clock.
    is_table_file: bool,
    type_field: Text,
    time_fields: Vec<Text>,
    times: Vec<(Text, TimeColumn)>,
    ahead: VecDeque<Record>,
    has_had_time: bool,
    /// The first time that was not needed and could not be read: its line, and why. It is said if others can be read.
    unread_time: Option<(u64, String)>,
    has_mentioned_unread_time: bool,
    places: MetaPlaces,
    /// The field that last gave a time.
    pub time_field: Option<Text>,
}

impl Events {
    pub fn open(plan: &Rc<Plan>, input: &Input, number: usize) -> Result<Self> {
        let default = plan.default_type(input);
        let is_table_file = default.as_ref().is_some_and(|name| plan.is_table(name));
        let is_fixed = input.event_type.is_some();
        let types = Types { plan: Rc::clone(plan), is_fixed, default, by_spelling: HashMap::new(), last: None };
        Ok(Self {
            reader: super::open(input, &plan.reading, &plan.watch, &types)
                .with_context(|| format!("cannot read {}", input.name()))?,
            is_table_file,
            types,
            type_field: plan.reading.type_field.as_str().into(),
            time_fields: plan
                .time_field
                .as_deref()
                .map_or(TIME_FIELDS.map(Text::from).into(), |field| vec![field.into()]),
            plan: Rc::clone(plan),
            input: input.clone(),
            number,
            times: Vec::new(),
            ahead: VecDeque::new(),
            has_had_time: false,
            unread_time: None,
            has_mentioned_unread_time: false,
            places: MetaPlaces::default(),
            time_field: None,
        })
    }

    /// Fills in the next record, which may be flawed. Returns false at the end.
    pub fn next(&mut self, record: &mut Record) -> Result<bool> {
        self.advance(record).with_context(|| format!("cannot use {}", self.input.name()))
    }

    /// The type of its first records, if it has had some and the rules read none of them.
    pub fn only_unread_type(&self) -> Option<String> {
        let numbers = || self.types.by_spelling.values().copied();
        numbers()
            .min()
            .filter(|_| numbers().all(|number| !self.types.get(number).is_read))
            .map(|first| self.types.get(first).name.clone())
    }

    fn advance(&mut self, record: &mut Record) -> Result<bool> {
        match self.ahead.pop_front() {
            Some(next) => *record = next,
            None if self.reader.next(record, &mut self.types)? => {}
            None => return Ok(false),
        }
        record.input = self.number;
        if record.flaw.is_some() {
            return Ok(true);
        }
        if !record.fields.iter().map(|(name, _)| name).eq(&self.places.names) {
            self.places = MetaPlaces {
                names: record.fields.iter().map(|(name, _)| name.clone()).collect(),
                event_type: record.position(&self.type_field),
                time: self.time_fields.iter().find_map(|field| record.position(field)),
            };
        }
        let written = self.places.event_type.map(|at| &record.fields[at].1).filter(|name| !name.is_null());
        let printed = written.filter(|name| name.as_str().is_none()).map(Value::to_string);
        let outcome = match self.types.resolve(printed.as_deref().or(written.and_then(Value::as_str))) {
            Ok(number) => {
                record.event_type = number;
                self.give_time(record, &self.types.get(number))?
            }
            Err(reason) => Err(reason),
        };
        if let Err(reason) = outcome {
            record.spoil(reason, &serde_json::to_string(&*record)?);
        }
        Ok(true)
    }

    /// The outer error is the input's, and the inner the record's.
    fn give_time(&mut self, record: &mut Record, known: &KnownType) -> Result<Result<(), String>> {
        let is_required = self.plan.needs_time && known.is_read && !known.is_table;
        for field in &known.timestamps {
            let Some(at) = record.position(field) else { continue };
            match self.read_time(record, at, true)? {
                Ok(time) => record.fields[at].1 = time.into(),
                Err(reason) => return Ok(Err(reason)),
            }
        }
        if known.declared.as_ref().is_some_and(TypeInfo::declares_time) {
            // If it has none, sending it will say why.
            record.time = known.sender.time_of(record).ok();
            self.time_field = known.declared.as_ref().and_then(TypeInfo::time_field).map(Text::from);
            return Ok(Ok(()));
        }

        let position = self.places.time.filter(|_| !(known.is_table && self.is_table_file));
        if let Some(at) = position.filter(|at| self.plan.has_event_clock || record.fields[*at].1.as_str().is_some()) {
            match self.read_time(record, at, is_required)? {
                Ok(time) => record.time = time,
                Err(reason) if is_required => return Ok(Err(reason)),
                Err(reason) => drop(self.unread_time.get_or_insert((record.line, reason))),
            }
            let (name, value) = &mut record.fields[at];
            if let Some(time) = record.time {
                self.has_had_time = true;
                self.time_field = Some(name.clone());
                // A field that is declared as something else stays that.
                if known.declared.is_none() {
                    *value = time.into();
                }
            }
            if let Some((line, reason)) = &self.unread_time
                && self.time_field.is_some()
                && !std::mem::replace(&mut self.has_mentioned_unread_time, true)
            {
                stderr::warning(&format!("{}:{line}: {reason}; such records go on with no time", self.input.name()));
            }
        }
        if is_required && record.time.is_none() {
            self.require_time_field(record, position.is_some())?;
            return Ok(Err(format!(
                "it has no time in `{}`",
                self.time_fields.iter().map(|field| &**field).collect::<Vec<_>>().join("`, `")
            )));
        }
        // With no time field at all, there is none for `_time` to overrule.
        if self.places.time.is_none() && self.plan.time_field.is_none() {
            return Ok(Ok(()));
        }
        let meta = Text::from(TIME_FIELDS[0]);
        match record.fields.iter_mut().find(|(name, _)| *name == meta) {
            Some((_, value)) => *value = record.time.into(),
            None => record.fields.push((meta, record.time.into())),
        }
        Ok(Ok(()))
    }

    /// Fails if no record within reach has a time field.
    fn require_time_field(&mut self, record: &Record, has_field: bool) -> Result<()> {
        let fields = self.time_fields.clone();
        if !(has_field
            || self.has_had_time
            || self.look_ahead(|next| fields.iter().any(|field| next.position(field).is_some()))?)
        {
            let names: Vec<&str> = record.fields.iter().take(20).map(|(name, _)| &**name).collect();
            let missing = self
                .plan
                .time_field
                .as_ref()
                .map_or("it has no time field".to_owned(), |field| format!("it has no field `{field}`"));
            bail!(
                "the rules use time, and {missing}; name one with --time (it has {}), or use the time of arrival with --clock system",
                names.join(", ")
            );
        }
        self.has_had_time = true;
        Ok(())
    }

    /// Reads ahead, as far as that needs no waiting, until a record passes `is_found`.
    fn look_ahead(&mut self, mut is_found: impl FnMut(&Record) -> bool) -> Result<bool> {
        let mut has_found = self.ahead.iter().any(&mut is_found);
        while !has_found && self.ahead.len() < LOOK_AHEAD && self.reader.has_more_at_hand() {
            let mut next = Record::default();
            if !self.reader.next(&mut next, &mut self.types)? {
                break;
            }
            has_found = is_found(&next);
            self.ahead.push_back(next);
        }
        Ok(has_found)
    }

    fn read_time(
        &mut self,
        record: &Record,
        at: usize,
        is_required: bool,
    ) -> Result<Result<Option<Timestamp>, String>> {
        let (name, value) = &record.fields[at];
        if value.is_null() {
            return Ok(Ok(None));
        }
        let known = self.times.iter().position(|(own, _)| own == name);
        let is_new = known.is_none();
        let index = known.unwrap_or_else(|| {
            self.times.push((name.clone(), TimeColumn::new(self.plan.time_reader.clone())));
            self.times.len() - 1
        });
        let mut outcome = self.times[index].1.read(value);
        if outcome.is_err() && value.as_str().is_some_and(|text| self.times[index].1.reader.is_ambiguous(text)) {
            let is_first = !std::mem::replace(&mut self.times[index].1.has_been_searched, true);
            if is_first {
                self.times[index].1.reader = self.learn_date_order(name, self.times[index].1.reader.clone())?;
                outcome = self.times[index].1.read(value);
            }
            let advice = "no date shows whether the day or the month comes first; say which with --time-format, as in '%d/%m/%Y %H:%M'";
            match &outcome {
                Err(_) if is_required => bail!("line {}: `{value}` is ambiguous: {advice}", record.line),
                Err(_) if is_first => self.warn(record, &format!("`{name}` stays text, since {advice}")),
                _ => {}
            }
        }
        if is_new
            && let Ok(time) = outcome
            && let Some(advice) = doubt(value, time)
        {
            self.warn(record, &format!("`{value}` is counted from 1970, as {time}; {advice}"));
        }
        if self.times[index].1.crosses_new_year(value) {
            self.warn(record, "times with no year are all read in 2000, so those after New Year come first; add the year, or split the input here");
        }
        if outcome.is_ok() && self.times[index].1.repeated_times == 1 {
            self.times[index].1.repeated_times += 1;
            self.warn(
                record,
                &format!(
                    "`{value}` comes twice as daylight saving ends; such times are placed by the rows before them"
                ),
            );
        }
        let advice = if value.as_str().is_some() { "--time-format" } else { "--time-unit and --time-format" };
        Ok(outcome.map(Some).map_err(|error: Error| format!("field `{name}`: {error} (see {advice})")))
    }

    fn warn(&self, record: &Record, message: &str) {
        stderr::warning(&format!("{}:{}: {message}", self.input.name(), record.line));
    }

    /// Shows the reader this field's later dates, until one exists only one way round.
    fn learn_date_order(&mut self, field: &Text, mut reader: TimeReader) -> Result<TimeReader> {
        let mut settles = |record: &Record| {
            record.position(field).into_iter().for_each(|at| drop(reader.read(&record.fields[at].1)));
            reader.date_order().is_some()
        };
        if self.input.size().is_some() {
            let mut again = super::open(&self.input, &self.plan.reading, &self.plan.watch.unnoticed(), &self.types)?;
            let mut record = Record::default();
            while again.next(&mut record, &mut self.types)? && !settles(&record) {}
        } else {
            self.look_ahead(settles)?;
        }
        Ok(reader)
    }
}
