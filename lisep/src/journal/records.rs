//! A frame's body: its inputs and its rows.

use std::sync::Arc;

use ahash::AHashMap;

use super::Stream;
use crate::codec::{Decoded, Decoder, Encoder, Malformed, Stored};
use crate::data::{Input, Succession};
use crate::model::{DeclarationKind, Heading, OwnedRow, Rows};
use crate::plan::Request;
use crate::time::NO_TIME;
use crate::value::{Record, Text, Value};

const KINDS: [DeclarationKind; 4] =
    [DeclarationKind::Type, DeclarationKind::Table, DeclarationKind::Context, DeclarationKind::Hierarchy];

impl Stored for Input {
    fn put(&self, out: &mut Encoder) {
        match self {
            Self::Event { event_type, time, tag, fields, horizon: Some(limit), .. } => {
                out.number(8).put(event_type).put(time).put(tag).put(fields).put(limit)
            }
            Self::Event { event_type, time, tag, fields, adapter: None, .. } => {
                out.number(0).put(event_type).put(time).put(tag).put(fields)
            }
            Self::Event { event_type, time, tag, fields, adapter: Some(rank), .. } => {
                out.number(7).put(event_type).put(time).put(tag).put(fields).put(rank)
            }
            Self::Deletion { table, time, key } => out.number(1).put(table).put(time).put(key),
            Self::Rejected { event_type, fields } => out.number(2).put(event_type).put(fields),

            Self::Advance(time) => out.number(3).put(time),
            Self::Script { request, last_serial, succession, rows } => {
                let single = request.single.as_ref().map(|id| id.as_ref().map(ToString::to_string));
                out.number(9)
                    .text(&request.text)
                    .put(&(single, request.replaces, *last_serial))
                    .put(succession)
                    .put(rows)
            }
            Self::RemoveStatement(id, succession) => out.number(10).text(id).put(succession),
            Self::Replacement { table, rows } => out.number(11).put(table).put(rows),
            Self::Rewind(rewind, refill) => out.number(12).put(rewind).put(&**refill),
            Self::RemoveDeclaration(kind, name) => {
                out.number(6).put(&KINDS.iter().position(|own| own == kind).expect("all kinds are listed")).put(name)
            }
        };
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        let succession = |is_stored, input: &mut Decoder| if is_stored { input.get() } else { Ok(Succession::Silent) };
        Ok(match input.number()? {
            kind @ (0 | 7 | 8) => {
                let (event_type, time, tag, fields) = (input.get()?, input.get()?, input.get()?, input.get()?);
                let (adapter, horizon) =
                    ((kind == 7).then(|| input.get()).transpose()?, (kind == 8).then(|| input.get()).transpose()?);
                Self::Event { event_type, time, tag, fields, adapter, horizon }
            }
            1 => Self::Deletion { table: input.get()?, time: input.get()?, key: input.get()? },
            2 => Self::Rejected { event_type: input.get()?, fields: input.get()? },
            3 => Self::Advance(input.get()?),
            kind @ (4 | 9) => {
                let request = Request::new(input.text()?);
                let (single, replaces, last_serial) = input.get::<(Option<Option<String>>, _, _)>()?;
                let single = single.map(|id| id.as_deref().map(Into::into));
                let (succession, rows) =
                    (succession(kind == 9, input)?, if kind == 9 { input.get()? } else { Vec::new() });
                let is_forced = matches!(succession, Succession::Warm(_));
                Self::Script {
                    request: Request { single, replaces, is_forced, ..request },
                    last_serial,
                    succession,
                    rows,
                }
            }
            kind @ (5 | 10) => Self::RemoveStatement(input.text()?.into(), succession(kind == 10, input)?),
            11 => Self::Replacement { table: input.get()?, rows: input.get()? },
            12 => Self::Rewind(input.get()?, Arc::new(input.get()?)),
            6 => Self::RemoveDeclaration(*KINDS.get(input.get::<usize>()?).ok_or(Malformed)?, input.get()?),

            _ => return Err(Malformed),
        })
    }
}

impl Stored for Succession {
    fn put(&self, out: &mut Encoder) {
        match self {
            Self::Silent => out.number(0),
            Self::Cold => out.number(1),
            Self::Warm(refill) => out.number(2).put(&**refill),
        };
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        match input.number()? {
            0 => Ok(Self::Silent),
            1 => Ok(Self::Cold),
            2 => input.get().map(|refill| Self::Warm(Arc::new(refill))),
            _ => Err(Malformed),
        }
    }
}

/// Rows that wait for a commit.
#[derive(Default)]
pub struct RowBuffer {
    pub out: Encoder,
    /// Each is written once, and then named by its number. With it, how many rows it has here.
    pub headings: Vec<(Arc<Heading>, u64)>,
    by_address: AHashMap<usize, usize>,
}

impl RowBuffer {
    pub fn add(&mut self, rows: &Rows) {
        let heading = rows.heading;
        let number = *self.by_address.entry(Arc::as_ptr(heading).addr()).or_insert(self.headings.len());
        self.out.put(&number);
        if number == self.headings.len() {
            self.out.put(&heading.rank).text(&heading.statement).put(&heading.produces);
            self.headings.push((Arc::clone(heading), 0));
        }
        self.headings[number].1 += rows.len() as u64;
        self.out.put(&rows.time).put(&rows.sequence).put(&rows.len());
        for row in rows.values.chunks_exact(heading.width) {
            let (shape, values) = heading.fields(row);
            self.out.record(shape, values).all(heading.causes_of(row).iter());
        }
    }
}

/// A stored row's values are a record of its columns, and its causes.
pub fn stored_heading(statement: &str, rank: u64, produces: Option<Text>) -> Arc<Heading> {
    Arc::new(Heading { statement: statement.into(), rank, produces, columns: None, width: 2, has_causes: true })
}

fn sections(body: &[u8]) -> Decoded<(Decoder<'_>, Decoder<'_>)> {
    let mut rows = Decoder::new(body);
    Ok((Decoder::new(rows.blob()?), rows))
}

pub fn inputs(body: &[u8]) -> Decoded<Vec<Input>> {
    let (mut section, _) = sections(body)?;
    std::iter::from_fn(|| (!section.is_at_end()).then(|| section.get())).collect()
}

pub fn rows(body: &[u8], is_wanted: impl Fn(&Heading) -> bool) -> Decoded<Vec<OwnedRow>> {
    let ((_, mut input), mut headings, mut rows) = (sections(body)?, Vec::new(), Vec::new());
    while !input.is_at_end() {
        let number: usize = input.get()?;
        if number == headings.len() {
            let (rank, statement) = (input.get()?, input.text()?);
            let heading = stored_heading(statement, rank, input.get()?);
            headings.push((is_wanted(&heading), heading));
        }
        let (is_wanted, heading) = headings.get(number).ok_or(Malformed)?;
        let (time, first, count) = input.get::<(i64, u64, u64)>()?;
        for sequence in first..first.saturating_add(count) {
            let values = [input.get::<Record>()?.into(), input.list(Value::get)?];
            let row = || OwnedRow { heading: Arc::clone(heading), sequence, time, values: values.into() };
            rows.extend(is_wanted.then(row));
        }
    }
    Ok(rows)
}

/// A stream's rows in this frame, numbered from `first`. A type's sent events come before its derived ones.
pub fn rows_of(stream: &Stream, first: u64, body: &[u8]) -> Decoded<Vec<OwnedRow>> {
    let name = match stream {
        Stream::Statement(rank) => return rows(body, |heading| heading.rank == *rank),
        Stream::Type(name) => name,
    };
    let mut heading = None;
    let mut sent = Vec::new();
    for input in inputs(body)? {
        let (event_type, time, event, rows) = match input {
            Input::Event { event_type, time, fields, adapter: None | Some(0), .. } => {
                (event_type, time, Some(fields), Vec::new())
            }
            Input::Replacement { table, rows } => (table, NO_TIME, None, rows),
            _ => continue,
        };
        for fields in event.into_iter().chain(rows).filter(|_| event_type.to_lowercase() == *name) {
            let heading = Arc::clone(heading.get_or_insert_with(|| stored_heading(&event_type, 0, None)));
            let own = fields.iter().filter(|(name, _)| !["_type", "_time"].contains(name));
            let fields: Record = own.map(|(name, value)| (name, value.clone())).collect();
            sent.push(OwnedRow { heading, sequence: 0, time, values: [fields.into(), Value::Null].into() });
        }
    }
    let derived = rows(body, |heading| heading.produces.as_ref().is_some_and(|made| made.to_lowercase() == *name))?;
    Ok(sent.into_iter().chain(derived).zip(first..).map(|(row, sequence)| OwnedRow { sequence, ..row }).collect())
}
