//! The encoding of everything that is stored. docs/storage.md describes it; users' data depends on it.
//!
//! Each type lists its stored fields in a fixed order, so moving, renaming or adding a field in memory changes
//! nothing here. Changing a list changes the format, and needs a new version with a way to read the old one.

mod seal;
mod values;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use ahash::AHashMap;
pub use seal::{open_snapshot, seal, seal_snapshot, unseal};

use crate::value::{Record, Shape, Text};

/// Of snapshots, and of all else in a data directory.
pub const FORMAT_VERSION: u32 = 2;

/// The bytes are not what this release writes.
#[derive(Debug)]
pub struct Malformed;

pub type Decoded<T> = Result<T, Malformed>;

pub fn checksum(bytes: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot(bytes)
}

#[derive(Default)]
pub struct Encoder {
    pub bytes: Vec<u8>,
    shapes: Vec<Arc<Shape>>,
    /// A trace is written once, so that those who shared it still do.
    trace_numbers: AHashMap<u64, usize>,
    /// Traces are written with their identities, by which they are known in other pieces.
    names_traces: bool,
    /// For the highest byte of those identities.
    pub mark: u8,
}

#[derive(Default)]
pub struct Decoder<'a> {
    bytes: &'a [u8],
    /// Of the format that the bytes were written in.
    version: u32,
    shapes: Vec<Arc<Shape>>,
    traces: Vec<Record>,
    depth: usize,
    /// These two are of all the pieces that it has read, which then share them again.
    recent_shapes: VecDeque<Arc<Shape>>,
    named_traces: AHashMap<u64, Record>,
}

impl Encoder {
    pub fn for_state() -> Self {
        Self { names_traces: true, ..Self::default() }
    }

    /// Starts a piece that can be read without those before it.
    pub fn clear(&mut self) -> &mut Self {
        self.bytes.clear();
        self.shapes.clear();
        if !self.trace_numbers.is_empty() {
            self.trace_numbers = AHashMap::new();
        }
        self
    }

    #[inline]
    pub fn put<T: Stored>(&mut self, value: &T) -> &mut Self {
        value.put(self);
        self
    }

    #[inline]
    pub fn number(&mut self, mut number: u64) -> &mut Self {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
        self
    }

    #[inline]
    pub fn blob(&mut self, bytes: &[u8]) -> &mut Self {
        self.number(bytes.len() as u64).bytes.extend_from_slice(bytes);
        self
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.blob(text.as_bytes())
    }

    pub fn list<T>(&mut self, items: impl IntoIterator<Item = T>, mut put: impl FnMut(T, &mut Self)) -> &mut Self {
        let items: Vec<T> = items.into_iter().collect();
        self.number(items.len() as u64);
        items.into_iter().for_each(|item| put(item, self));
        self
    }

    #[inline]
    pub fn all<'a, T: Stored + 'a>(&mut self, items: impl ExactSizeIterator<Item = &'a T>) -> &mut Self {
        self.number(items.len() as u64);
        items.for_each(|item| item.put(self));
        self
    }
}

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::of_version(FORMAT_VERSION, bytes)
    }

    pub fn of_version(version: u32, bytes: &'a [u8]) -> Self {
        Self { bytes, version, ..Self::default() }
    }

    /// Goes on to another piece.
    pub fn move_to<'b>(self, bytes: &'b [u8]) -> Decoder<'b> {
        let Self { version, mut shapes, mut traces, recent_shapes, named_traces, .. } = self;
        shapes.clear();
        traces.clear();
        Decoder { bytes, version, shapes, traces, depth: 0, recent_shapes, named_traces }
    }

    pub fn version(&self) -> u32 {
        self.version
    }

    pub fn rest(&self) -> &'a [u8] {
        self.bytes
    }

    pub fn is_at_end(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    pub fn get<T: Stored>(&mut self) -> Decoded<T> {
        T::get(self)
    }

    /// A value that formats before `version` lack.
    pub fn get_since<T: Stored + Default>(&mut self, version: u32) -> Decoded<T> {
        if self.version < version { Ok(T::default()) } else { self.get() }
    }

    #[inline]
    fn fixed<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        let (first, rest) = self.bytes.split_first_chunk().ok_or(Malformed)?;
        self.bytes = rest;
        Ok(*first)
    }

    #[inline]
    pub fn number(&mut self) -> Decoded<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.fixed()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Malformed)
    }

    pub fn blob(&mut self) -> Decoded<&'a [u8]> {
        let length = self.get()?;
        let (blob, rest) = self.bytes.split_at_checked(length).ok_or(Malformed)?;
        self.bytes = rest;
        Ok(blob)
    }

    pub fn text(&mut self) -> Decoded<&'a str> {
        str::from_utf8(self.blob()?).map_err(|_| Malformed)
    }

    pub fn list<T, C: FromIterator<T>>(&mut self, mut get: impl FnMut(&mut Self) -> Decoded<T>) -> Decoded<C> {
        (0..self.number()?).map(|_| get(self)).collect()
    }

    /// Reads a list into the first of these places.
    pub fn fill<T: Stored>(&mut self, places: &mut [T]) -> Decoded<()> {
        let places = places.get_mut(..self.get::<usize>()?).ok_or(Malformed)?;
        places.iter_mut().try_for_each(|place| self.get().map(|item| *place = item))
    }

    /// Fails unless the next value is this one.
    pub fn expect<T: Stored + PartialEq>(&mut self, expected: T) -> Decoded<()> {
        if self.get::<T>()? == expected { Ok(()) } else { Err(Malformed) }
    }
}

pub trait Stored: Sized {
    fn put(&self, out: &mut Encoder);

    fn get(input: &mut Decoder) -> Decoded<Self>;
}

/// Stores a struct as the listed fields, which must be all that it has. Those after `since 2:` were added in that
/// version of the format, and have their default when an older one is read.
macro_rules! stored {
    ($name:ident $(<$($parameter:ident),+>)? { $($field:tt),* $(,)? $(; since $version:literal: $($added:ident),+)* }) => {
        impl $(<$($parameter: $crate::codec::Stored),+>)? $crate::codec::Stored for $name $(<$($parameter),+>)? {
            fn put(&self, out: &mut $crate::codec::Encoder) {
                $(out.put(&self.$field);)*
                $($(out.put(&self.$added);)+)*
            }

            fn get(input: &mut $crate::codec::Decoder) -> $crate::codec::Decoded<Self> {
                Ok(Self { $($field: input.get()?,)* $($($added: input.get_since($version)?,)+)* })
            }
        }
    };
}

pub(crate) use stored;

macro_rules! scalars {
    ($($kind:ty: |$value:ident, $out:ident| $put:expr, |$input:ident| $get:expr;)*) => {$(
        impl Stored for $kind {
            #[inline]
            fn put(&self, $out: &mut Encoder) {
                let $value = self;
                $put;
            }

            #[inline]
            fn get($input: &mut Decoder) -> Decoded<Self> {
                $get
            }
        }
    )*};
}

fn narrowed<T: TryFrom<u64>>(input: &mut Decoder) -> Decoded<T> {
    input.number()?.try_into().map_err(|_| Malformed)
}

scalars! {
    bool: |truth, out| out.number((*truth).into()), |input| Ok(input.number()? != 0);
    u8: |number, out| out.number((*number).into()), |input| narrowed(input);
    u16: |number, out| out.number((*number).into()), |input| narrowed(input);
    u32: |number, out| out.number((*number).into()), |input| narrowed(input);
    u64: |number, out| out.number(*number), |input| input.number();
    usize: |number, out| out.number(*number as u64), |input| narrowed(input);
    i32: |int, out| out.put(&i64::from(*int)), |input| input.get::<i64>()?.try_into().map_err(|_| Malformed);
    i64: |int, out| out.number((*int << 1 ^ *int >> 63) as u64),
        |input| input.number().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
    i128: |int, out| out.bytes.extend_from_slice(&int.to_le_bytes()), |input| input.fixed().map(Self::from_le_bytes);
    f64: |float, out| out.bytes.extend_from_slice(&float.to_le_bytes()), |input| input.fixed().map(Self::from_le_bytes);
    String: |text, out| out.text(text), |input| input.text().map(Self::from);
    Text: |text, out| out.blob(text.bytes()), |input| input.text().map(Self::from);
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),*))*) => {$(
        impl<$($part: Stored),*> Stored for ($($part,)*) {
            fn put(&self, _out: &mut Encoder) {
                $(self.$index.put(_out);)*
            }

            fn get(_input: &mut Decoder) -> Decoded<Self> {
                Ok(($($part::get(_input)?,)*))
            }
        }
    )*};
}

tuples! { () (A 0, B 1) (A 0, B 1, C 2) }

macro_rules! lists {
    ($($list:ty $(: $bound:path)?;)*) => {$(
        impl<T: Stored $(+ $bound)?> Stored for $list {
            fn put(&self, out: &mut Encoder) {
                out.all(self.iter());
            }

            fn get(input: &mut Decoder) -> Decoded<Self> {
                input.list(T::get)
            }
        }
    )*};
}

lists! { Vec<T>; VecDeque<T>; Box<[T]>; BTreeSet<T>: Ord;  }

impl<T: Stored> Stored for Option<T> {
    fn put(&self, out: &mut Encoder) {
        out.all(self.iter());
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        input.get::<bool>()?.then(|| input.get()).transpose()
    }
}

impl<T: Stored> Stored for Box<T> {
    fn put(&self, out: &mut Encoder) {
        out.put(&**self);
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        input.get().map(Self::new)
    }
}

impl<T: Stored> Stored for [T; 2] {
    fn put(&self, out: &mut Encoder) {
        out.put(&self[0]).put(&self[1]);
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        Ok([input.get()?, input.get()?])
    }
}

impl<K: Stored + Ord, V: Stored> Stored for BTreeMap<K, V> {
    fn put(&self, out: &mut Encoder) {
        out.list(self, |(key, value), out| _ = out.put(key).put(value));
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        input.list(Decoder::get::<(K, V)>)
    }
}
