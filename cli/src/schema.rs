//! `lisep schema`: the declarations that fit a file, from its values as `lisep run` reads them.

use std::rc::Rc;

use anyhow::{Result, bail};
use epl::Span;
use epl::ast::{Expr, ExprKind, Name, Type, TypeDeclaration};
use lisep::internal::TimeReader;
use lisep::{Engine, Value};

use crate::args::{Schema, Settings};
use crate::input::{Events, Input, Plan, Record, Watch};
use crate::rules::Setup;
use crate::stderr;

/// A pipe may never end.
const MOST_RECORDS_OF_A_PIPE: u64 = 10_000;
const MOST_FIELDS: usize = 2000;

#[derive(Default)]
struct Seen {
    fields: Vec<(String, Option<Type>)>,
    time_field: Option<String>,
}

pub fn infer(args: &Schema) -> Result<String> {
    let setup = Setup::new(&Settings { times: args.times.clone(), ..Settings::default() })?;
    let (time_reader, input) = (TimeReader::new(&setup.config)?, Input::parse(&args.input));
    let engine = Engine::init(setup.config.all_threads(0))?;
    let plan = Rc::new(Plan {
        engine: engine.handle(),
        reading: args.reading.clone(),
        watch: Watch::none(),
        read_types: Vec::new(),
        input_types: input.stem().is_none().then(|| "Event".to_owned()).into_iter().collect(),
        time_reader: time_reader.clone(),
        time_field: setup.time_field,
        has_event_clock: true,
        needs_time: false,
        known: Default::default(),
    });
    let (mut events, mut record, mut types) = (Events::open(&plan, &input, 0)?, Record::default(), Vec::<Seen>::new());
    let (mut records, mut flawed) = (0, 0);
    while (records < MOST_RECORDS_OF_A_PIPE || input.size().is_some()) && events.next(&mut record)? {
        records += 1;
        if record.flaw.is_some() {
            flawed += 1;
            continue;
        }
        types.resize_with(types.len().max(record.event_type + 1), Seen::default);
        let seen = &mut types[record.event_type];
        seen.time_field = seen.time_field.take().or(record.time.and(events.time_field.as_deref()).map(str::to_owned));
        for (name, value) in
            record.fields.iter().filter(|(name, _)| !["_type", "_time", "_id", "_causes"].contains(&&**name))
        {
            seen.add(name, value, &time_reader);
        }
    }
    if flawed > 0 {
        stderr::warning(&format!("{} could not be read; `lisep run` says why", stderr::count(flawed, "record")));
    }
    let declarations: Vec<_> =
        plan.known.borrow().iter().zip(types).filter_map(|(known, seen)| seen.declaration(&known.name)).collect();
    if declarations.is_empty() {
        bail!("{} has no records with fields", input.name());
    }
    Ok(declarations.iter().map(|declaration| format!("{declaration};\n")).collect())
}

impl Seen {
    fn add(&mut self, name: &str, value: &Value, times: &TimeReader) {
        if self.fields.len() < MOST_FIELDS && !self.fields.iter().any(|(known, _)| known == name) {
            self.fields.push((name.to_owned(), None));
        }
        let Some((_, known)) = self.fields.iter_mut().find(|(known, _)| known == name) else { return };
        let own = match value {
            Value::Null => return,
            Value::Bool(_) => Type::Bool,
            Value::Int(_) => Type::Int,
            Value::Float(_) => Type::Float,
            Value::Timestamp(_) => Type::Timestamp,
            Value::List(_) => Type::List,
            Value::Record(_) => Type::Record,
            Value::Text(text)
                if *known != Some(Type::Text) && text.contains(':') && times.clone().read(value).is_ok() =>
            {
                Type::Timestamp
            }
            _ => Type::Text,
        };
        *known = Some(match (known.unwrap_or(own), own) {
            (before, now) if before == now => now,
            (Type::Int | Type::Float, Type::Int | Type::Float) => Type::Float,
            _ => Type::Text,
        });
    }

    fn declaration(self, event_type: &str) -> Option<TypeDeclaration> {
        let name = |text: &str| Name { text: text.to_owned(), span: Span::default() };
        let fields: Vec<_> =
            self.fields.iter().map(|(field, known)| (name(field), known.unwrap_or(Type::Text))).collect();
        let time = self
            .time_field
            .filter(|field| field != "_time")
            .map(|field| Expr { kind: ExprKind::Path(vec![name(&field)]), span: Span::default() });
        (!fields.is_empty()).then(|| TypeDeclaration { name: name(event_type), fields, time, key: Vec::new() })
    }
}
