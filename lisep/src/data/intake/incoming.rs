//! The forms in which an event can come: anything that serializes, and values that need no serializing.

use serde::Serialize;

use super::Intake;
use crate::data::Events;
use crate::value::{MAX_DEPTH, Record, Shape, Text, Value, to_value};

pub trait Incoming {
    /// Appends its row to `events`. On an error the row is left for the caller to cut off.
    fn write(&self, intake: &mut Intake, whole: bool, events: &mut Events) -> Result<(), String>;

    fn to_value(&self) -> Result<Value, String>;
}

impl<T: Serialize + ?Sized> Incoming for T {
    #[inline(always)]
    fn write(&self, intake: &mut Intake, whole: bool, events: &mut Events) -> Result<(), String> {
        intake.write(self, whole, events)
    }

    fn to_value(&self) -> Result<Value, String> {
        to_value(self).map_err(|unfit| unfit.to_string())
    }
}

/// Values under the names that another record has.
pub struct Alike<'a>(pub &'a Record, pub &'a [Value]);

impl Incoming for Alike<'_> {
    #[inline(always)]
    fn write(&self, intake: &mut Intake, whole: bool, events: &mut Events) -> Result<(), String> {
        intake.write_fields(self.0.shape(), self.1, whole, events);
        Ok(())
    }

    fn to_value(&self) -> Result<Value, String> {
        Ok(Record::new(self.0.shape().clone(), self.1).into())
    }
}

pub struct Pairs<'a>(pub &'a [(Text, Value)]);

impl Incoming for Pairs<'_> {
    #[inline]
    fn write(&self, intake: &mut Intake, whole: bool, events: &mut Events) -> Result<(), String> {
        if self.0.iter().any(|(_, value)| value.is_counted() && value.depth() >= MAX_DEPTH.into()) {
            return Err(format!("it is nested deeper than the limit of {MAX_DEPTH} levels"));
        }
        let keeps_whole = whole || intake.layout.keeps_whole;
        let names = || self.0.iter().map(|(name, _)| name);
        if !intake.choose_mapping(keeps_whole, |known| known.names.iter().eq(names())) {
            intake.add_mapping(keeps_whole, Shape::of(names().cloned()));
        }
        intake.write_values(self.0.iter().map(|(_, value)| value), events);
        Ok(())
    }

    fn to_value(&self) -> Result<Value, String> {
        Ok(self.0.iter().cloned().collect::<Record>().into())
    }
}
