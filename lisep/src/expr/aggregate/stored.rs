//! How an accumulator is stored. Version 1 has the tags up to 5.

use std::collections::VecDeque;

use super::Accumulator;
use super::distinct::Distinct;
use crate::codec::{Decoded, Decoder, Encoder, Malformed, Stored};

impl Accumulator {
    /// Gives the values that will leave again the places that they have after a load.
    pub fn move_places(&mut self, moved: impl Fn(u32) -> u32) {
        match self {
            Self::Candidate(place, _) => *place = moved(*place),
            Self::Candidates(first, held) => {
                *first = moved(*first);
                held.iter_mut().for_each(|(place, _)| *place = moved(*place));
            }
            _ => {}
        }
    }
}

impl Stored for Accumulator {
    fn put(&self, out: &mut Encoder) {
        match self {
            Self::Count(count) => out.number(0).put(count),
            Self::Distinct(all) => match &**all {
                Distinct::Many(counts) => out.number(1).put(counts),
                Distinct::Few(counts) => out.number(6).all(counts.iter()),
            },
            Self::Sum(sum) => out.number(2).put(sum),
            Self::Spread(spread) => out.number(3).put(spread),
            Self::Numbers(numbers) => out.number(4).put(numbers),
            Self::Candidates(_, held) => out.number(5).put(held),
            Self::Empty => out.number(7),
            Self::Ints(count, sum) => out.number(8).put(count).put(sum),
            Self::Floats(count, sum) => out.number(9).put(count).put(sum),
            Self::Candidate(place, only) => out.number(10).put(place).put(only),
            Self::Repeated(count, only) => out.number(11).put(count).put(only),
            Self::SpreadOfPanes(spread) => out.number(12).put(spread),
            Self::Rare(rare) => out.number(13).put(rare),
        };
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        Ok(match input.number()? {
            0 => Self::Count(input.get()?),
            1 => Self::Distinct(Box::new(Distinct::Many(input.get()?))),
            2 => Self::Sum(input.get()?),
            3 => Self::Spread(input.get()?),
            4 => Self::Numbers(input.get()?),
            // Version 1 counts places up for ever, and only their differences matter.
            5 => {
                let held: VecDeque<(u32, _)> = input.list(|input| Ok((input.number()? as u32, input.get()?)))?;
                Self::Candidates(held.front().map_or(0, |(first, _)| *first), Box::new(held))
            }
            6 => Self::Distinct(Box::new(Distinct::Few(input.list(Decoder::get)?))),
            7 => Self::Empty,
            8 => Self::Ints(input.get()?, input.get()?),
            9 => Self::Floats(input.get()?, input.get()?),
            10 => Self::Candidate(input.get()?, input.get()?),
            11 => Self::Repeated(input.get()?, input.get()?),
            12 => Self::SpreadOfPanes(input.get()?),
            13 => Self::Rare(input.get()?),
            _ => return Err(Malformed),
        })
    }
}
