//! State that has been worked out from the journal, on its way into the running engine.

use std::sync::Arc;

use crate::codec::{Decoded, Decoder, Encoder, Stored, stored};
use crate::plan::Plan;
use crate::value::Value;

/// How a statement gives way to another, or to none.
#[derive(Clone)]
pub enum Succession {
    /// Its alarms are not closed, as in version 1 of the journal, or where its state is not to be trusted.
    #[cfg_attr(not(feature = "store"), allow(dead_code))]
    Silent,
    Cold,
    #[cfg_attr(not(feature = "store"), allow(dead_code))]
    Warm(Arc<Refill>),
}

pub struct Refill {
    /// From's numbers of items and of events, which the state's own are below.
    pub counters: (u64, u64),
    /// The entrance's, if `->>` looks further back than it has.
    pub lineage: Option<Blob>,
    /// From's clock and its time, if that is to be put back.
    pub clock: Option<(Blob, i64)>,
    pub statements: Vec<Refilled>,
}

pub struct Refilled {
    pub name: String,
    /// The keys for which its alarm is active.
    pub active: Vec<Vec<Value>>,
    pub nodes: Blob,
}

pub struct Blob(pub Vec<u8>);

stored!(Refill { counters, lineage, clock, statements });
stored!(Refilled { name, active, nodes });

impl Stored for Blob {
    fn put(&self, out: &mut Encoder) {
        out.blob(&self.0);
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        input.blob().map(|bytes| Self(bytes.to_vec()))
    }
}

/// A refill, and whose it is.
pub struct Swap {
    pub refill: Arc<Refill>,
    /// Each with its place among the refill's statements.
    pub plans: Vec<(usize, Arc<Plan>)>,
}
