//! The files that a checkpoint names beside itself. Each is written once, and later checkpoints go on naming it.
//!
//! ```text
//! file:  piece | piece | …        piece:  length u64 | sealed bytes
//! ```

use std::sync::mpsc::Receiver;

use super::Medium;
use crate::codec::{seal, stored, unseal};
use crate::error::Error;

const MAGIC: &[u8; 8] = b"LiSEPpce";
const SUFFIX: &str = ".state";
/// Pieces that are at hand share a sync.
const MOST_PIECES_IN_A_COMMIT: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Attachment {
    pub number: u64,
    /// At 0 there is no file.
    pub size: u64,
}

stored!(Attachment { number, size });

pub fn attachment_of(name: &str) -> Option<u64> {
    name.strip_suffix(SUFFIX)?.parse().ok().filter(|number| Attachment { number: *number, size: 0 }.name() == name)
}

impl Attachment {
    pub fn name(&self) -> String {
        format!("{:012}{SUFFIX}", self.number)
    }

    /// They are on disk when it returns.
    pub fn write(medium: &dyn Medium, number: u64, pieces: Receiver<Vec<u8>>) -> Result<Self, Error> {
        let (mut own, mut bytes) = (Self { number, size: 0 }, Vec::new());
        for first in &pieces {
            for piece in [first].into_iter().chain(pieces.try_iter().take(MOST_PIECES_IN_A_COMMIT - 1)) {
                let sealed = seal(MAGIC, &[&piece]);
                bytes.extend((sealed.len() as u64).to_le_bytes().iter().chain(&sealed));
            }
            let written = medium.commit(&own.name(), own.size, &bytes, own.size == 0);
            written.map_err(|error| medium.failure("write", &own.name(), &error))?;
            own.size += bytes.len() as u64;
            bytes.clear();
        }
        Ok(own)
    }

    pub fn read(&self, medium: &dyn Medium, mut each: impl FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        let (name, mut offset) = (self.name(), 0);
        let lost = || Error::Damaged(format!("{} is missing, damaged or cut short", medium.describe(&name)));
        let read = |offset: u64, length: u64| match medium.read(&name, offset, length) {
            Ok(bytes) if bytes.len() as u64 == length => Ok(bytes),
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(medium.failure("read", &name, &error)),
            _ => Err(lost()),
        };
        while offset < self.size {
            let length = read(offset, 8)?.first_chunk().map_or(0, |length| u64::from_le_bytes(*length));
            let sealed = read(offset + 8, length)?;
            each(unseal(MAGIC, &medium.describe(&name), &sealed)?.rest())?;
            offset += 8 + length;
        }
        Ok(())
    }
}
