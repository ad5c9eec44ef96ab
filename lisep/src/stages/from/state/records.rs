//! The state of one key as bytes, which can go to any shard, in this process or another.
//!
//! ```text
//! name (the node's id, the shelf, the key) | body (the key's last use, and its state; empty if it has been removed)
//! ```

use ahash::AHashSet;

use crate::codec::{Decoded, Decoder, Encoder, Malformed, Stored};
use crate::keyed::Key;
use crate::stages::from::node::Node;
use crate::value::Value;

const PIECE: usize = 1 << 20;

pub struct RecordWriter<'a> {
    piece: Encoder,
    part: Encoder,
    sink: &'a mut dyn FnMut(&[u8]),
    pub count: u64,
}

impl<'a> RecordWriter<'a> {
    pub fn new(sink: &'a mut dyn FnMut(&[u8])) -> Self {
        Self { piece: Encoder::default(), part: Encoder::for_state(), sink, count: 0 }
    }

    fn name(&mut self, node: u64, shelf: usize, key: &[Value]) {
        if self.piece.bytes.len() >= PIECE {
            self.flush();
        }
        self.piece.blob(&self.part.clear().put(&(node, shelf)).all(key.iter()).bytes);
        self.count += 1;
    }

    /// It does nothing for an id that is free.
    pub fn key(&mut self, node: &mut Node, shelf: usize, id: u32) {
        let node_id = node.id;
        let Some((holder, own)) = node.holder(shelf) else { return };
        let Some((key, last_use)) = holder.keys(own).and_then(|keys| Some((keys.key_of(id)?, keys.last_use(id))))
        else {
            return;
        };
        self.name(node_id, shelf, key);
        holder.save_key(own, id, self.part.clear().put(&last_use));
        self.piece.blob(&self.part.bytes);
    }

    pub fn all_keys(&mut self, node: &mut Node) {
        for shelf in node.shelves() {
            (0..node.keys(shelf).map_or(0, |keys| keys.end())).for_each(|id| self.key(node, shelf, id));
        }
    }

    pub fn removal(&mut self, node: u64, shelf: usize, key: &[Value]) {
        self.name(node, shelf, key);
        self.piece.blob(&[]);
    }

    pub fn flush(&mut self) {
        if !self.piece.bytes.is_empty() {
            (self.sink)(&self.piece.bytes);
            self.piece.clear();
        }
    }
}

#[derive(Default)]
pub struct RecordReader {
    /// The names that have come, if there may be older records of the same.
    pub seen: Option<AHashSet<u128>>,
    pub follows_usage: bool,
    /// The records stay where they are, so their keys need not be saved again.
    pub are_kept: bool,
    bodies: Option<Decoder<'static>>,
}

impl RecordReader {
    /// `place_of` finds a node among `nodes` by its id. Records of others are out of date.
    pub fn read(
        &mut self,
        piece: &[u8],
        nodes: &mut [&mut [Node]],
        place_of: impl Fn(u64) -> Option<usize>,
    ) -> Decoded<()> {
        let mut records = Decoder::new(piece);
        while !records.is_at_end() {
            let (name, body) = (records.blob()?, records.blob()?);
            let is_newest = self.seen.as_mut().is_none_or(|seen| seen.insert(twox_hash::XxHash3_128::oneshot(name)));
            if !is_newest || body.is_empty() {
                continue;
            }
            let mut input = self.bodies.take().unwrap_or_else(|| Decoder::new(&[])).move_to(name);
            let ((node, shelf), key): (_, Key) = (input.get()?, input.list(Value::get)?);
            let mut input = input.move_to(body);
            if let Some(place) = place_of(node) {
                self.load(nodes[place], shelf, &key, &mut input)?;
            }
            self.bodies = Some(input.move_to(&[]));
        }
        Ok(())
    }

    fn load(&self, parts: &mut [Node], shelf: usize, key: &[Value], input: &mut Decoder) -> Decoded<()> {
        // A statement that has expired has no keys any more.
        if parts[0].keys(shelf).is_none() {
            return Ok(());
        }
        let owner = parts[0].owner_of(shelf, key).ok_or(Malformed)?;
        let ((holder, own), last_use) = (parts[owner].holder(shelf).ok_or(Malformed)?, input.get()?);
        let id = holder.load_key(own, key, input)?;
        if let Some(usage) = holder.keys(own).filter(|_| self.follows_usage).map(|keys| keys.usage()) {
            usage.touch(id, last_use);
            if self.are_kept {
                usage.note_saved(id);
            }
        }
        if input.is_at_end() { Ok(()) } else { Err(Malformed) }
    }
}

/// What the parts have beside their keys.
pub fn save_rests<'a>(parts: impl IntoIterator<Item = &'a mut Node>, out: &mut Encoder) {
    let mut rest = Encoder::default();
    out.list(parts, |part, out| {
        part.save_rest(rest.clear());
        out.blob(&rest.bytes);
    });
}

pub fn load_rests(parts: &mut [Node], input: &mut Decoder) -> Decoded<()> {
    for _ in 0..input.number()? {
        let rest = input.blob()?;
        parts.iter_mut().enumerate().try_for_each(|(at, part)| part.load_rest(&mut Decoder::new(rest), at == 0))?;
    }
    Ok(())
}

/// A node's state on its way to a new node with the same statements, however either is split.
pub struct Parcel {
    rests: Encoder,
    pieces: Vec<Vec<u8>>,
}

impl Parcel {
    pub fn of(parts: &mut [Node]) -> Self {
        Self::marked(parts, 0)
    }

    /// Its traces get the mark of a refill.
    pub fn marked(parts: &mut [Node], mark: u8) -> Self {
        let (mut rests, mut pieces) = (Encoder::default(), Vec::new());
        save_rests(&mut *parts, &mut rests);
        let mut keep = |piece: &[u8]| pieces.push(piece.to_vec());
        let mut writer = RecordWriter::new(&mut keep);
        writer.part.mark = mark;
        parts.iter_mut().for_each(|part| writer.all_keys(part));
        writer.flush();
        Self { rests, pieces }
    }

    #[cfg(feature = "store")]
    pub fn save(&self, out: &mut Encoder) {
        out.blob(&self.rests.bytes).list(&self.pieces, |piece, out| _ = out.blob(piece));
    }

    pub fn load(input: &mut Decoder) -> Decoded<Self> {
        let mut rests = Encoder::default();
        rests.bytes = input.blob()?.to_vec();
        Ok(Self { rests, pieces: input.list(|input| input.blob().map(<[u8]>::to_vec))? })
    }

    pub fn unpack(self, parts: &mut [Node], follows_usage: bool) -> Decoded<()> {
        load_rests(parts, &mut Decoder::new(&self.rests.bytes))?;
        let (mut reader, to) = (RecordReader { follows_usage, ..RecordReader::default() }, &mut [parts]);
        self.pieces.into_iter().try_for_each(|piece| reader.read(&piece, to, |_| Some(0)))
    }
}
