//! The fast way in: a serializer that writes an event's fields straight into its row, if the event has the shape
//! that its type had last. Anything else is refused, and then takes the general way.

use serde::ser::{Serialize, SerializeMap, SerializeStruct, Serializer};

use super::mapping::{Mapping, Target};
use super::refusals::refuses;
use super::scalar::{NotPlain, ScalarWriter};
use crate::value::{Text, Unfit, Value, refuse, to_value};

pub struct RowWriter<'a> {
    /// Those of the fields that are yet to come.
    targets: std::slice::IterMut<'a, Target>,
    row: &'a mut [Value],
}

impl<'a> RowWriter<'a> {
    #[inline(always)]
    pub fn new(mapping: &'a mut Mapping, row: &'a mut [Value]) -> Self {
        Self { targets: mapping.targets.iter_mut(), row }
    }

    #[inline(always)]
    fn write<T: Serialize + ?Sized>(&mut self, place: u32, value: &T) -> Result<(), Unfit> {
        match self.row.get_mut(place as usize) {
            Some(slot) => value.serialize(ScalarWriter(slot)).or_else(|NotPlain| write_any(slot, value)),
            None => Ok(()),
        }
    }

    #[inline(always)]
    fn finish(&self) -> Result<(), Unfit> {
        if self.targets.len() == 0 { Ok(()) } else { another_shape() }
    }
}

#[inline(never)]
fn write_any<T: Serialize + ?Sized>(slot: &mut Value, value: &T) -> Result<(), Unfit> {
    to_value(value).map(|value| *slot = value)
}

#[cold]
fn learn_name(target: &mut Target, name: &'static str) -> Result<(), Unfit> {
    if !target.name.is(name) {
        return another_shape();
    }
    target.known_name = name;
    Ok(())
}

fn another_shape<T>() -> Result<T, Unfit> {
    refuse("another shape")
}

impl Serializer for RowWriter<'_> {
    type Ok = ();
    type Error = Unfit;
    type SerializeMap = Self;
    type SerializeStruct = Self;

    #[inline]
    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self, Unfit> {
        Ok(self)
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Self, Unfit> {
        Ok(self)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, event: &T) -> Result<(), Unfit> {
        event.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, event: &T) -> Result<(), Unfit> {
        event.serialize(self)
    }

    refuses!(Unfit, another_shape(); serialize_str(&str) -> ());
    refuses!(Unfit, another_shape(); scalars);
    refuses!(Unfit, another_shape(); the rest);
}

impl SerializeStruct for RowWriter<'_> {
    type Ok = ();
    type Error = Unfit;

    #[inline(always)]
    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<(), Unfit> {
        let Some(target) = self.targets.next() else { return another_shape() };
        if !std::ptr::eq(target.known_name, name) {
            learn_name(target, name)?;
        }
        self.write(target.place, value)
    }

    #[inline]
    fn end(self) -> Result<(), Unfit> {
        self.finish()
    }
}

impl SerializeMap for RowWriter<'_> {
    type Ok = ();
    type Error = Unfit;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Unfit> {
        match self.targets.as_slice().first() {
            Some(expected) => key.serialize(NameCheck(&expected.name)),
            None => another_shape(),
        }
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Unfit> {
        let place = self.targets.next().map_or(Target::NOWHERE, |target| target.place);
        self.write(place, value)
    }

    #[inline]
    fn end(self) -> Result<(), Unfit> {
        self.finish()
    }
}

/// Accepts only a map's key that is this text.
struct NameCheck<'a>(&'a Text);

impl Serializer for NameCheck<'_> {
    type Ok = ();
    type Error = Unfit;

    #[inline(always)]
    fn serialize_str(self, name: &str) -> Result<(), Unfit> {
        if self.0.is(name) { Ok(()) } else { another_shape() }
    }

    fn serialize_some<T: Serialize + ?Sized>(self, _: &T) -> Result<(), Unfit> {
        another_shape()
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, name: &T) -> Result<(), Unfit> {
        name.serialize(self)
    }

    refuses!(Unfit, another_shape(); records);
    refuses!(Unfit, another_shape(); scalars);
    refuses!(Unfit, another_shape(); the rest);
}
