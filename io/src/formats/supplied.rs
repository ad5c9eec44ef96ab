//! Records that a program has made.

use std::sync::Mutex;

use anyhow::{Context, Result};

use super::Reader;
use crate::event::Event;
use crate::input::{Filler, Input, Supply};
use crate::observer::Watch;
use crate::types::Types;

/// `None` after the last.
struct Supplied(Option<Filler>);

#[cfg_attr(not(feature = "arrow"), allow(unused_variables))]
pub fn open(supply: &Mutex<Option<Supply>>, input: &Input, watch: &Watch, types: &Types) -> Result<Box<dyn Reader>> {
    match supply.lock().ok().and_then(|mut own| own.take()).context("it has been read before")? {
        Supply::Events(events) => Ok(Box::new(Supplied(Some(events)))),
        #[cfg(feature = "arrow")]
        Supply::Batches(batches) => super::batches::open(crate::columns::Table::of(batches), input, watch, types),
    }
}

impl Reader for Supplied {
    fn next(&mut self, record: &mut Event, _: &mut Types) -> Result<bool> {
        self.0.take_if(|fill| fill(record).is_none());
        Ok(self.0.is_some())
    }

    fn has_more_at_hand(&mut self) -> bool {
        true
    }
}
