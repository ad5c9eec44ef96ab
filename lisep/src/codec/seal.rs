//! The wrapping of a stored file, which tells damage and newer formats.

use super::{Decoder, FORMAT_VERSION, Malformed, checksum};
use crate::error::Error;

const SNAPSHOT: &[u8; 8] = b"LiSEPsnp";

/// `magic | version | contents | checksum of all that`
pub fn seal(magic: &[u8; 8], contents: &[&[u8]]) -> Vec<u8> {
    let mut sealed = Vec::with_capacity(20 + contents.iter().map(|part| part.len()).sum::<usize>());
    [magic, &FORMAT_VERSION.to_le_bytes()[..]].iter().chain(contents).for_each(|part| sealed.extend_from_slice(part));
    sealed.extend(checksum(&sealed).to_le_bytes());
    sealed
}

pub fn unseal<'a>(magic: &[u8; 8], what: &str, sealed: &'a [u8]) -> Result<Decoder<'a>, Error> {
    let parts = sealed
        .split_last_chunk()
        .and_then(|(all, sum)| Some((all, all.strip_prefix(magic)?.split_first_chunk()?, sum)));
    let Some((all, (version, contents), sum)) = parts else {
        return Err(Error::Damaged(format!("{what} is not LiSEP's, or is cut short")));
    };
    match u32::from_le_bytes(*version) {
        version if version > FORMAT_VERSION => Err(Error::Damaged(format!(
            "{what} has format version {version}, and this release reads up to {FORMAT_VERSION}; use a newer LiSEP"
        ))),
        _ if checksum(all) != u64::from_le_bytes(*sum) => {
            Err(Error::Damaged(format!("{what} is damaged: its checksum is wrong")))
        }
        version => Ok(Decoder::of_version(version, contents)),
    }
}

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        Self::Damaged("the stored state is malformed".to_owned())
    }
}

pub fn seal_snapshot(contents: &[&[u8]]) -> Vec<u8> {
    seal(SNAPSHOT, contents)
}

pub fn open_snapshot(snapshot: &[u8]) -> Result<Decoder<'_>, Error> {
    unseal(SNAPSHOT, "the snapshot", snapshot)
}
