//! A record as few bytes: without the fields that nothing sees, and with numbers for the names of the others.

use std::collections::HashMap;

use lisep::{Text, Timestamp, Value};

use crate::event::Event;
use crate::packed::{pack_number, pack_text, pack_value, unpack_number, unpack_tagged, unpack_text};
use crate::session::KnownType;

/// The names beyond these are spelt out in each record.
const MOST_NAME_BYTES: usize = 1 << 20;
const END: u64 = 0;
const SPELT_OUT: u64 = 1;
const FIRST_NAME: u64 = 2;
/// In the place of a value that is the record's time.
const OWN_TIME: u8 = b'o';

/// The numbers of an input, a type and an adapter.
type Origin = (usize, usize, u64);

#[derive(Default)]
pub struct Packer {
    origins: Vec<Origin>,
    origin_numbers: HashMap<Origin, usize>,
    last_origin: usize,
    names: Vec<Text>,
    name_bytes: usize,
    numbers: HashMap<String, u64>,
    /// By type, the names of its last record, each with its number if it is kept.
    latest: Vec<Vec<(Text, Option<u64>)>>,
}

impl Packer {
    pub fn pack(&mut self, record: &Event, known: &KnownType, out: &mut Vec<u8>) {
        let origin = (record.input, record.event_type, record.adapter);
        if self.origins.get(self.last_origin) != Some(&origin) {
            self.last_origin = *self.origin_numbers.entry(origin).or_insert(self.origins.len());
            self.origins.extend((self.last_origin == self.origins.len()).then_some(origin));
        }
        pack_number(record.line, out);
        pack_number(self.last_origin as u64, out);
        self.latest.resize_with(self.latest.len().max(record.event_type + 1), Vec::new);
        for (at, (name, value)) in record.fields.iter().enumerate() {
            let number = match self.latest[record.event_type].get(at) {
                Some((own, number)) if own == name => *number,
                _ => self.learn(record.event_type, at, name, known),
            };
            let Some(number) = number else { continue };
            pack_number(number, out);
            if number == SPELT_OUT {
                pack_text(name, out);
            }
            match value {
                Value::Timestamp(time) if record.time == Some(*time) => out.push(OWN_TIME),
                _ => pack_value(value, out),
            }
        }
        pack_number(END, out);
    }

    #[cold]
    fn learn(&mut self, event_type: usize, at: usize, name: &Text, known: &KnownType) -> Option<u64> {
        let number = known.shows(name).then(|| match self.numbers.get(&**name) {
            Some(number) => *number,
            None if self.name_bytes + name.len() > MOST_NAME_BYTES => SPELT_OUT,
            None => {
                self.name_bytes += name.len() + size_of::<Text>();
                self.names.push(name.clone());
                *self.numbers.entry(name.to_string()).or_insert(FIRST_NAME + self.names.len() as u64 - 1)
            }
        });
        let latest = &mut self.latest[event_type];
        latest.resize(latest.len().max(at + 1), (name.clone(), number));
        latest[at] = (name.clone(), number);
        number
    }

    pub fn unpack(&self, time: i64, bytes: &mut &[u8], record: &mut Event) -> Option<()> {
        record.reset(unpack_number(bytes)?);
        (record.input, record.event_type, record.adapter) = *self.origins.get(unpack_number(bytes)? as usize)?;
        record.time = Timestamp::from_micros(time);
        loop {
            let name = match unpack_number(bytes)? {
                END => return Some(()),
                SPELT_OUT => unpack_text(bytes)?.into(),
                number => self.names.get((number - FIRST_NAME) as usize)?.clone(),
            };
            // Made in their place, the values that most records have are not moved through the stack.
            record.fields.push((name, Value::Null));
            let (_, place) = record.fields.last_mut()?;
            let mut put = |value: Value| std::mem::forget(std::mem::replace(place, value));
            match bytes.split_off_first()? {
                &OWN_TIME => put(record.time.into()),
                b'i' => put(Value::Int(unpack_number(bytes)? as i64)),
                tag => put(unpack_tagged(*tag, bytes)?),
            }
        }
    }
}
