//! The states that are too large for an accumulator itself, and too rare to have a variant there.

use super::AggregateFunction as Function;
use super::comoments::Comoments;
use super::sketch::Sketch;
use super::spread::Spread;
use super::weighted::Weighted;
use crate::codec::{Decoded, Decoder, Encoder, Malformed, Stored};
use crate::value::Value;

#[derive(Clone)]
pub enum Rare {
    Pairs(Spread<Comoments, Comoments>),
    Hashes(Sketch),
    Bins(Sketch),
    /// The last row's key and rank, and the number of rows.
    Ranks(Value, i64, i64),
    Weighted(Weighted),
}

impl Rare {
    pub fn new(function: Function) -> Box<Self> {
        Box::new(match function {
            Function::RoughCountDistinct => Self::Hashes(Sketch::default()),
            Function::RoughQuantile(_) => Self::Bins(Sketch::default()),
            Function::TimeWeightedAvg => Self::Weighted(Weighted::default()),
            Function::Rank | Function::DenseRank => Self::Ranks(Value::Null, 0, 0),
            _ => Self::Pairs(*Spread::of(Comoments::default(), false)),
        })
    }

    /// `None` if the value is not of a type that it takes.
    pub fn push(&mut self, function: Function, value: &Value, slides: bool) -> Option<()> {
        match self {
            Self::Pairs(pairs) => pairs.push(pair(value)?, slides),
            Self::Hashes(sketch) => sketch.add_hash(value, slides),
            Self::Bins(sketch) => sketch.add_number(value.as_f64()?),
            Self::Weighted(mean) => {
                let [number, Value::Timestamp(time)] = value.as_list()? else { return None };
                mean.push(number.as_f64()?, time.as_micros());
            }
            Self::Ranks(key, rank, rows) => {
                *rows += 1;
                if *rows == 1 || !key.is_same(value) {
                    (*key, *rank) = (value.clone(), if function == Function::Rank { *rows } else { *rank + 1 });
                }
            }
        }
        Some(())
    }

    pub fn evict(&mut self, oldest: &Value) {
        match self {
            Self::Pairs(pairs) if pair(oldest).is_some() => pairs.evict(),
            Self::Hashes(sketch) => sketch.remove_hash(oldest),
            Self::Bins(sketch) => oldest.as_f64().into_iter().for_each(|number| sketch.remove_number(number)),
            _ => {}
        }
    }

    pub fn enter(&mut self, pane: &Self) {
        match (self, pane) {
            (Self::Pairs(pairs), Self::Pairs(more)) => pairs.push(more.moments(), true),
            (Self::Hashes(sketch), Self::Hashes(more)) => sketch.enter(more),
            (Self::Bins(sketch), Self::Bins(more)) => {
                sketch.enter(more);
                sketch.keep_to_the_bins();
            }
            _ => {}
        }
    }

    pub fn leave(&mut self, pane: &Self) {
        match (self, pane) {
            (Self::Pairs(pairs), _) => pairs.evict(),
            (Self::Hashes(sketch), Self::Hashes(fewer)) | (Self::Bins(sketch), Self::Bins(fewer)) => {
                sketch.leave(fewer)
            }
            _ => {}
        }
    }

    pub fn result(&self, function: Function) -> Value {
        match (self, function) {
            (Self::Pairs(pairs), Function::Slope) => pairs.moments().slope().into(),
            (Self::Pairs(pairs), _) => pairs.moments().correlation().into(),
            (Self::Bins(sketch), Function::RoughQuantile(fraction)) => sketch.quantile(fraction).into(),
            (Self::Hashes(sketch) | Self::Bins(sketch), _) => sketch.distinct().into(),
            (Self::Ranks(_, rank, _), _) => (*rank).into(),
            (Self::Weighted(mean), _) => mean.mean().into(),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Pairs(pairs) => pairs.heap_bytes(),
            Self::Hashes(sketch) | Self::Bins(sketch) => sketch.heap_bytes(),
            Self::Ranks(key, ..) => key.heap_bytes(),
            Self::Weighted(_) => 0,
        }
    }
}

fn pair(value: &Value) -> Option<Comoments> {
    let [y, x] = value.as_list()? else { return None };
    Some(Comoments::of([y.as_f64()?, x.as_f64()?]))
}

impl Stored for Rare {
    fn put(&self, out: &mut Encoder) {
        match self {
            Self::Pairs(pairs) => out.number(0).put(pairs),
            Self::Hashes(sketch) => out.number(1).put(sketch),
            Self::Bins(sketch) => out.number(2).put(sketch),
            Self::Ranks(key, rank, rows) => out.number(3).put(key).put(rank).put(rows),
            Self::Weighted(mean) => out.number(4).put(mean),
        };
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        Ok(match input.number()? {
            0 => Self::Pairs(input.get()?),
            1 => Self::Hashes(input.get()?),
            2 => Self::Bins(input.get()?),
            3 => Self::Ranks(input.get()?, input.get()?, input.get()?),
            4 => Self::Weighted(input.get()?),
            _ => return Err(Malformed),
        })
    }
}
