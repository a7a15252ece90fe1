//! A column's distinct values, ascending, in half the memory where that loses nothing.

use std::ops::Range;

/// Fewer values than this are not worth narrowing.
const NARROW_FROM: usize = 4096;

pub enum Sorted {
    Single(Box<[f32]>),
    Double(Box<[f64]>),
}

impl From<Box<[f64]>> for Sorted {
    fn from(values: Box<[f64]>) -> Self {
        if values.len() >= NARROW_FROM && values.iter().all(|&value| f64::from(value as f32) == value) {
            Self::Single(values.iter().map(|&value| value as f32).collect())
        } else {
            Self::Double(values)
        }
    }
}

impl Sorted {
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Self::Single(values) => values.len(),
            Self::Double(values) => values.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn bytes(&self) -> usize {
        self.len() * if let Self::Single(_) = self { 4 } else { 8 }
    }

    #[inline(always)]
    pub fn at(&self, rank: usize) -> f64 {
        match self {
            Self::Single(values) => values[rank].into(),
            Self::Double(values) => values[rank],
        }
    }

    /// The first of some `ranks` whose value is over `threshold`, or their end.
    #[inline(always)]
    pub fn first_over(&self, ranks: Range<usize>, threshold: f64) -> usize {
        ranks.start
            + match self {
                Self::Single(values) => values[ranks].partition_point(|&value| f64::from(value) <= threshold),
                Self::Double(values) => values[ranks].partition_point(|&value| value <= threshold),
            }
    }
}
