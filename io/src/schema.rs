//! The declarations that fit an input, from its values as they are read.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail};
use epl::Span;
use epl::ast::{Expr, ExprKind, Name, Type, TypeDeclaration};
use lisep::{Clock, Config, Engine, TimeReader, Value};

use crate::event::Event;
use crate::events::Events;
use crate::input::Input;
use crate::observer::{Observer, Watch, as_io_error, count};
use crate::options::{Checked, Options};
use crate::session::Session;

/// A pipe may never end.
const MOST_RECORDS_OF_A_PIPE: u64 = 10_000;
const MOST_FIELDS: usize = 2000;

#[derive(Default)]
struct Seen {
    fields: Vec<(String, Option<Type>)>,
    time_field: Option<String>,
}

/// A `CREATE EVENT` for each type in the input. Of `config`, the settings for times count.
pub fn declarations(
    config: Config,
    input: &Input,
    options: &Options,
    observer: Arc<dyn Observer>,
) -> io::Result<String> {
    infer(config, input, options, Watch::new(observer)).map_err(as_io_error)
}

fn infer(config: Config, input: &Input, options: &Options, watch: Watch) -> Result<String> {
    let engine = Engine::init(config.all_threads(0).clock(Clock::Event))?;
    let mut session = Session::new(&engine, &[], &Checked::new(options)?, watch)?;
    session.seeks_time = true;
    session.input_types.extend(input.stem().is_none().then(|| "Event".to_owned()));
    let session = Rc::new(session);
    let (mut events, mut record, mut types) = (Events::open(&session, input, 0)?, Event::default(), Vec::<Seen>::new());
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
            seen.add(name, value, &session.time_reader);
        }
    }
    session.warn_of_unused(session.options.flags_of_formats());
    if flawed > 0 {
        session.watch.warn(&format!("{} could not be read; `lisep run` says why", count(flawed, "record")));
    }
    let declarations: Vec<_> =
        session.known.borrow().iter().zip(types).filter_map(|(known, seen)| seen.declaration(&known.name)).collect();
    if declarations.is_empty() {
        bail!("{} has no records with fields", input.name);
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
