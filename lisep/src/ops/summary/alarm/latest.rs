//! Each key's latest event, in a fraction of a record's memory.
//!
//! Events with the same names share arrays, and a field that is a part of the key, or the time, is not kept again.

use std::sync::Arc;

use crate::keyed::{Slab, Strided};
use crate::value::{Record, Shape, Value, heap_bytes};

/// Events of yet other forms are kept as records.
const MOST_FORMS: usize = 64;

/// Where one event is.
#[derive(Clone, Copy)]
#[repr(Rust, packed)]
pub struct Place {
    form: u8,
    row: u32,
}

/// That of no event.
impl Default for Place {
    fn default() -> Self {
        Self { form: u8::MAX, row: 0 }
    }
}

/// What is known of an event without keeping it.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    pub key: &'a [Value],
    pub time: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Kept,
    Time,
    Key(usize),
}

struct Form {
    /// `None` for whole records.
    shape: Option<Arc<Shape>>,
    fields: Vec<Field>,
    rows: Slab<()>,
    values: Strided<Value>,
}

#[derive(Default)]
pub struct Latest(Vec<Form>);

impl Known<'_> {
    #[inline(always)]
    fn is(self, field: Field, value: &Value) -> bool {
        match field {
            Field::Kept => true,
            Field::Time => matches!(value, Value::Timestamp(own) if own.as_micros() == self.time),
            Field::Key(part) => self.key[part] == *value,
        }
    }

    fn field_for(self, value: &Value) -> Field {
        // Among floats, and so in lists, 0 is equal to -0.
        let parts = (0..self.key.len()).filter(|_| matches!(value, Value::Text(_) | Value::Int(_))).map(Field::Key);
        parts.chain([Field::Time]).find(|field| self.is(*field, value)).unwrap_or(Field::Kept)
    }
}

impl Form {
    #[inline(always)]
    fn takes<'v>(&mut self, shape: &Arc<Shape>, values: impl Iterator<Item = &'v Value>, known: Known) -> bool {
        match &mut self.shape {
            Some(own) if Arc::ptr_eq(own, shape) => {}
            Some(own) if own == shape => *own = Arc::clone(shape),
            _ => return false,
        }
        self.fields.iter().zip(values).all(|(field, value)| known.is(*field, value))
    }
}

impl Latest {
    /// Keeps an event in the place of the `former` one.
    #[inline]
    pub fn put<'v>(
        &mut self,
        former: Place,
        shape: &Arc<Shape>,
        values: impl Iterator<Item = &'v Value> + Clone,
        known: Known,
    ) -> Place {
        let fits =
            self.0.get_mut(usize::from(former.form)).is_some_and(|form| form.takes(shape, values.clone(), known));
        let place = if fits {
            former
        } else {
            self.remove(former);
            self.new_place(shape, values.clone().map(|value| known.field_for(value)).collect())
        };
        let form = &mut self.0[usize::from(place.form)];
        let row = form.values.reach(place.row);
        if form.shape.is_some() {
            let kept = form.fields.iter().zip(values).filter(|(field, _)| **field == Field::Kept);
            row.iter_mut().zip(kept).for_each(|(own, (_, value))| own.assign(value));
        } else {
            row[0] = Record::new(Arc::clone(shape), Vec::from_iter(values.cloned())).into();
        }
        place
    }

    #[inline(never)]
    fn new_place(&mut self, shape: &Arc<Shape>, fields: Vec<Field>) -> Place {
        let known =
            self.0.iter().position(|form| form.shape.as_ref().is_none_or(|own| form.fields == fields && own == shape));
        let form = known.unwrap_or_else(|| {
            let (shape, fields) =
                if self.0.len() < MOST_FORMS { (Some(Arc::clone(shape)), fields) } else { (None, vec![Field::Kept]) };
            let values = Strided::new(fields.iter().filter(|field| **field == Field::Kept).count());
            self.0.push(Form { shape, fields, rows: Slab::default(), values });
            self.0.len() - 1
        });
        Place { form: form as u8, row: self.0[form].rows.insert(()) }
    }

    pub fn get(&self, place: Place, known: Known) -> Value {
        let Form { shape, fields, values, .. } = &self.0[usize::from(place.form)];
        let mut kept = values[place.row].iter().cloned();
        let Some(shape) = shape else { return kept.next().into() };
        let value = |field: &Field| match *field {
            Field::Kept => kept.next().into(),
            Field::Time => Value::instant(known.time),
            Field::Key(part) => known.key[part].clone(),
        };
        Record::new(Arc::clone(shape), Vec::from_iter(fields.iter().map(value))).into()
    }

    pub fn remove(&mut self, place: Place) {
        let Some(form) = self.0.get_mut(usize::from(place.form)) else { return };
        form.values[place.row].iter_mut().for_each(|value| value.set(Value::Null));
        form.rows.free(place.row);
        if form.rows.shrink_if_empty() {
            form.values.clear();
        }
    }

    /// It goes by the event alone, since its form depends on the other keys. A trace has the same text.
    pub fn bytes_of(&self, place: Place, known: Known, is_traced: bool) -> usize {
        let form = &self.0[usize::from(place.form)];
        let row = &form.values[place.row];
        let values =
            row.first().and_then(Value::as_record).filter(|_| form.shape.is_none()).map_or(row, Record::values);
        let kept = || values.iter().filter(|value| known.field_for(value) == Field::Kept);
        kept().count() * size_of::<Value>() + if is_traced { 0 } else { heap_bytes(kept()) }
    }

    #[inline(always)]
    pub fn prefetch(&self, place: Place) {
        self.0[usize::from(place.form)].values.prefetch(place.row);
    }
}
