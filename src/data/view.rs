//! A borrowed column of numbers of any type and stride.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, pod_read_unaligned};
use half::f16;

use super::Level;
use crate::kernel::memory::{prefetch_far, read_strided};
use crate::kernel::rank::Float;

/// A number type that a [`View`] can hold.
pub trait Element: Pod {
    const DTYPE: Dtype;
    fn to_f64(self) -> f64;
    /// Exact even for integers that `f64` would round. None for NaN.
    fn to_level(self) -> Option<Level>;
}

macro_rules! dtypes {
    ($($name:ident $type:ty, $value:ident => $float:expr, $level:expr;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Dtype { $($name),+ }

        $(impl Element for $type {
            const DTYPE: Dtype = Dtype::$name;

            #[inline(always)]
            fn to_f64(self) -> f64 {
                let $value = self;
                $float
            }

            fn to_level(self) -> Option<Level> {
                let $value = self;
                $level
            }
        })+

        /// Runs the body with the alias set to the element type of a [`Dtype`].
        macro_rules! with_element {
            ($dtype:expr, $alias:ident => $body:expr) => {
                match $dtype {
                    $(Dtype::$name => {
                        type $alias = $type;
                        $body
                    })+
                }
            };
        }
    };
}

dtypes! {
    I8 i8, v => v.into(), Some(Level::Integer(v.into()));
    I16 i16, v => v.into(), Some(Level::Integer(v.into()));
    I32 i32, v => v.into(), Some(Level::Integer(v.into()));
    I64 i64, v => v as f64, Some(Level::Integer(v.into()));
    U8 u8, v => v.into(), Some(Level::Integer(v.into()));
    U16 u16, v => v.into(), Some(Level::Integer(v.into()));
    U32 u32, v => v.into(), Some(Level::Integer(v.into()));
    U64 u64, v => v as f64, Some(Level::Integer(v.into()));
    F16 f16, v => v.into(), Level::number(v.into());
    F32 f32, v => v.into(), Level::number(v.into());
    F64 f64, v => v, Level::number(v);
}

impl Dtype {
    pub fn size(self) -> usize {
        with_element!(self, T => size_of::<T>())
    }

    /// Whether every value of this type is exactly an `f32`.
    pub fn fits_f32(self) -> bool {
        self.size() <= 2 || self == Self::F32
    }
}

/// Some of a table's rows, each once. They ascend, except where BART bins them in its own order.
#[derive(Clone, Debug)]
pub enum Rows<'a> {
    Range(Range<usize>),
    List(&'a [u32]),
}

impl Rows<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::List(list) => list.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn get(&self, place: usize) -> usize {
        match self {
            Self::Range(range) => range.start + place,
            Self::List(list) => list[place] as usize,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).map(|place| self.get(place))
    }

    pub fn to_vec(&self) -> Vec<u32> {
        self.iter().map(|row| row as u32).collect()
    }

    pub fn slice(&self, places: Range<usize>) -> Self {
        match self {
            Self::Range(range) => Self::Range(range.start + places.start..range.start + places.end),
            Self::List(list) => Self::List(&list[places]),
        }
    }

    pub fn chunks(&self, size: usize) -> impl Iterator<Item = Self> {
        (0..self.len()).step_by(size).map(move |start| self.slice(start..self.len().min(start + size)))
    }
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    bytes: &'a [u8],
    dtype: Dtype,
    start: usize,
    stride: isize,
    len: usize,
}

impl<'a, T: Element> From<&'a [T]> for View<'a> {
    fn from(values: &'a [T]) -> Self {
        Self::strided(cast_slice(values), T::DTYPE, 0, size_of::<T>() as isize, values.len())
    }
}

impl<'a> View<'a> {
    /// Value `i` begins at byte `start + i * stride`. Reading outside `bytes` panics.
    pub fn strided(bytes: &'a [u8], dtype: Dtype, start: usize, stride: isize, len: usize) -> Self {
        Self { bytes, dtype, start, stride, len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    pub(super) fn stride(&self) -> isize {
        self.stride
    }

    /// The `len` values, `stride` bytes apart, that begin `offset` bytes from this view's first.
    pub(super) fn moved(&self, offset: isize, stride: isize, len: usize) -> Self {
        Self { start: self.start.wrapping_add_signed(offset), stride, len, ..*self }
    }

    /// The values in place, if they are `T`, aligned and side by side.
    pub(super) fn as_slice<T: Element>(&self) -> Option<&'a [T]> {
        let packed = self.dtype == T::DTYPE && self.stride == size_of::<T>() as isize;
        packed
            .then(|| bytemuck::try_cast_slice(&self.bytes[self.start..][..self.len * size_of::<T>()]).ok())?
    }

    #[inline(always)]
    fn get<T: Element>(&self, row: usize) -> T {
        let at = self.start.wrapping_add_signed(row as isize * self.stride);
        pod_read_unaligned(&self.bytes[at..at.wrapping_add(size_of::<T>())])
    }

    pub fn value(&self, row: usize) -> f64 {
        with_element!(self.dtype, T => self.get::<T>(row).to_f64())
    }

    pub fn level(&self, row: usize) -> Option<Level> {
        with_element!(self.dtype, T => self.get::<T>(row).to_level())
    }

    /// Hints that the values of `rows` will be read soon, unless they span more than
    /// `most_bytes`. Rows past the end are harmless.
    pub(super) fn prefetch(&self, rows: Range<usize>, most_bytes: usize) {
        let bytes = rows.len().saturating_mul(self.stride as usize);
        let first =
            self.bytes.as_ptr().wrapping_add(self.start).wrapping_offset(rows.start as isize * self.stride);
        if bytes <= most_bytes {
            (0..bytes).step_by(64).for_each(|at| prefetch_far(first.wrapping_add(at)));
        }
    }

    /// Writes the values of `rows` to the start of `out`.
    pub fn read<F: Float>(&self, rows: &Rows, out: &mut [F]) {
        with_element!(self.dtype, T => {
            let convert = |value: T| F::nearest(value.to_f64());
            match rows {
                Rows::Range(range) => match self.as_slice::<T>() {
                    Some(values) => out.iter_mut().zip(&values[range.clone()]).for_each(|(out, &value)| *out = convert(value)),
                    None => {
                        let start = self.start.wrapping_add_signed(range.start as isize * self.stride);
                        read_strided(self.bytes, start, self.stride, &mut out[..range.len()], convert);
                    }
                },
                Rows::List(list) => out.iter_mut().zip(*list).for_each(|(out, &row)| *out = convert(self.get(row as usize))),
            }
        });
    }

    pub fn to_vec(&self, rows: &Rows) -> Vec<f64> {
        let mut values = vec![0.0; rows.len()];
        self.read(rows, &mut values);
        values
    }

    /// Calls `visit` with the place in `rows` and the value of each, until it returns false.
    #[inline(always)]
    pub fn all(&self, rows: &Rows, mut visit: impl FnMut(usize, f64) -> bool) -> bool {
        const BLOCK: usize = 256;
        let mut values = [0.0; BLOCK];
        rows.chunks(BLOCK).enumerate().all(|(block, rows)| {
            self.read(&rows, &mut values);
            values[..rows.len()].iter().enumerate().all(|(place, &value)| visit(block * BLOCK + place, value))
        })
    }

    /// A key that is equal only for equal values, exact for every type.
    pub(super) fn bits(&self, row: usize) -> u64 {
        match self.dtype {
            Dtype::I64 | Dtype::U64 => self.get(row),
            _ => self.value(row).to_bits(),
        }
    }
}
