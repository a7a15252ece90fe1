//! Writes and reads the bulk of a tree in postcard's encoding, an array at a time.

use super::splits::{Split, Splits};

/// A value that arrays hold. Its bytes are those that serde and postcard give it.
pub trait Packed: Sized {
    /// The fewest bytes that one takes, and the most.
    const BYTES: [usize; 2];
    /// Returns its length. The bytes after that are overwritten too.
    fn pack(&self, out: &mut Window) -> usize;
    /// With its length, which is [`FAULT`] or more if the bytes make no sense.
    fn unpack(bytes: &Window) -> (Self, usize);
}

/// Room for any value, and for a word after each of its parts.
pub type Window = [u8; 40];
const FAULT: usize = 64;

const MORE: u64 = 0x80_8080_8080;

#[inline(always)]
fn word(bytes: &Window, at: usize) -> u64 {
    u64::from_le_bytes(*bytes[at % 32..].first_chunk().expect("a window has room"))
}

#[inline(always)]
pub fn put_float(value: f64, out: &mut Window, at: usize) -> usize {
    out[at % 32..][..8].copy_from_slice(&value.to_le_bytes());
    at + 8
}

#[inline(always)]
pub fn float(bytes: &Window, at: &mut usize) -> f64 {
    *at += 8;
    f64::from_bits(word(bytes, *at - 8))
}

/// Seven bits to a byte, lowest first. The top bit says that more follow. No branch depends on the
/// length.
#[inline(always)]
pub fn put_number(value: u32, out: &mut Window, at: usize) -> usize {
    let mut bytes = u64::from(value);
    for group in 0..4 {
        bytes += bytes & !0x7f << (8 * group);
    }
    let last = (bytes | 1).ilog2() & !7;
    out[at % 32..][..8].copy_from_slice(&(bytes | MORE & ((1 << last) - 1)).to_le_bytes());
    at + 1 + last as usize / 8
}

#[inline(always)]
pub fn number(bytes: &Window, at: &mut usize) -> u32 {
    let (word, mut value) = (word(bytes, *at), 0);
    for group in 0..5 {
        value |= word >> group & 0x7f << (7 * group);
        if word >> (8 * group) & 0x80 == 0 && value >> 32 == 0 {
            *at += group + 1;
            return value as u32;
        }
    }
    *at |= FAULT;
    0
}

impl Packed for u32 {
    const BYTES: [usize; 2] = [1, 5];

    // Neighbours have much the same size, so here a branch is foreseen.
    #[inline(always)]
    fn pack(&self, out: &mut Window) -> usize {
        if *self < 0x80 {
            out[0] = *self as u8;
            return 1;
        }
        put_number(*self, out, 0)
    }

    #[inline(always)]
    fn unpack(bytes: &Window) -> (Self, usize) {
        let mut at = 0;
        (number(bytes, &mut at), at)
    }
}

impl Packed for Split {
    const BYTES: [usize; 2] = [11, 23];

    #[inline(always)]
    fn pack(&self, out: &mut Window) -> usize {
        let at = put_float(self.threshold, out, 0);
        let at = put_number(self.flagged_feature, out, at);
        self.links.into_iter().fold(at, |at, link| put_number((link << 1 ^ link >> 31) as u32, out, at))
    }

    #[inline(always)]
    fn unpack(bytes: &Window) -> (Self, usize) {
        let mut at = 0;
        let (threshold, flagged_feature) = (float(bytes, &mut at), number(bytes, &mut at));
        let links = [number(bytes, &mut at), number(bytes, &mut at)]
            .map(|link| (link >> 1) as i32 ^ -(link as i32 & 1));
        (Self { threshold, flagged_feature, links }, at)
    }
}

/// Appends values to bytes.
pub struct Packer {
    /// They go on past `end`, so that a value need not ask for room.
    bytes: Vec<u8>,
    end: usize,
}

impl Packer {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { end: bytes.len(), bytes }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.bytes.truncate(self.end);
        self.bytes
    }

    #[inline(always)]
    fn room(&mut self, length: usize) -> &mut [u8] {
        if self.bytes.len() < self.end + length {
            self.bytes.resize(self.end + length + 4096, 0);
        }
        &mut self.bytes[self.end..]
    }

    #[inline(always)]
    fn write<T: Packed>(&mut self, values: &[T]) {
        for values in values.chunks(256) {
            let (room, mut end) = (self.room(values.len() * T::BYTES[1] + size_of::<Window>()), 0);
            values
                .iter()
                .for_each(|value| end += value.pack(room[end..].first_chunk_mut().expect("made room")));
            self.end += end;
        }
    }

    #[inline(always)]
    pub fn floats(&mut self, values: &[f64]) {
        self.count(values.len());
        let length = size_of_val(values);
        self.room(length)[..length].copy_from_slice(bytemuck::cast_slice(values));
        self.end += length;
    }

    #[inline(always)]
    pub fn count(&mut self, mut count: usize) {
        // Each whole group of 28 bits is four bytes that say more follow.
        while count >> 32 > 0 {
            self.write(&[count as u32 | 0xf << 28]);
            (self.end, count) = (self.end - 1, count >> 28);
        }
        self.write(&[count as u32]);
    }

    #[inline(always)]
    pub fn array<T: Packed>(&mut self, values: &[T]) {
        self.count(values.len());
        self.write(values);
    }

    pub fn splits(&mut self, splits: &Splits) {
        self.array(&splits.splits);
        self.array(&splits.levels);
    }
}

/// The bytes that have yet to be read.
pub struct Unpacker<'a>(pub &'a [u8]);

pub type Unpacked<T> = Result<T, &'static str>;

const SENSELESS: &str = "a part of it is cut short or makes no sense";

impl Unpacker<'_> {
    /// Any value, by way of serde.
    #[inline(always)]
    pub fn value<T: serde::de::DeserializeOwned>(&mut self) -> Unpacked<T> {
        let value;
        (value, self.0) = postcard::take_from_bytes(self.0).map_err(|_| SENSELESS)?;
        Ok(value)
    }

    #[inline(always)]
    pub fn count(&mut self) -> Unpacked<usize> {
        let [count @ ..0x80, rest @ ..] = self.0 else { return self.value() };
        self.0 = rest;
        Ok((*count).into())
    }

    #[inline(always)]
    pub fn array<T: Packed>(&mut self) -> Unpacked<Vec<T>> {
        let count = self.count()?;
        if count > self.0.len() / T::BYTES[0] {
            return Err(SENSELESS);
        }
        let (bytes, mut at, mut lengths, mut last) = (self.0, 0, 0, [0; size_of::<Window>()]);
        let next = |_| {
            let rest = &bytes[bytes.len().min(at)..];
            let (value, length) = T::unpack(match rest.first_chunk() {
                Some(window) => window,
                None => padded(rest, &mut last),
            });
            (at, lengths) = (at + length, lengths | length);
            value
        };
        let values = (0..count).map(next).collect();
        self.0 = bytes.get(at..).filter(|_| lengths < FAULT).ok_or(SENSELESS)?;
        Ok(values)
    }

    #[inline(always)]
    pub fn floats(&mut self) -> Unpacked<Vec<f64>> {
        let length = self.count()?.saturating_mul(8);
        let bytes = self.0.split_off(..length).ok_or(SENSELESS)?;
        Ok(bytes.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect())
    }

    pub fn splits(&mut self) -> Unpacked<Splits> {
        Splits::checked(self.array()?, self.array()?)
    }
}

#[cold]
fn padded<'a>(rest: &[u8], window: &'a mut Window) -> &'a Window {
    window[..rest.len()].copy_from_slice(rest);
    window
}
