//! Several columns of one node at once, which share the cost of its rows.

use std::hint::select_unpredictable;

use fearless_simd::{f64x4, i32x8, i64x2, mask32x8, prelude::*};

use super::cells::{COPIES, Cell, SUMS, WEIGHT};
use super::keys::highest;
use super::pairwise::{COUNT_BITS, MOST_ROWS};
use super::scan::{Least, NO_SCORE};
use crate::dispatch;

pub const COLUMNS: usize = 8;
/// A small node's weights fit in bytes, so one sum can hold those of all but one of so many classes.
pub const PACKED_CLASSES: usize = 5;
/// How many cells a byte can name.
pub const REACH: usize = 256;

/// Adds each row's statistics to a cell for each of up to four columns: the one that is as far
/// beyond the column's start as its byte says. If `copied`, each cell is [`COPIES`] in a row, among
/// which rows take turns. There must be [`REACH`] cells from each start on.
#[inline(never)]
pub fn scatter_by_columns(
    columns: &[(&[u8], usize)],
    rows: &[u32],
    stats: &[Cell],
    copied: bool,
    cells: &mut [Cell],
) {
    macro_rules! by_count {
        ($($count:literal)*) => {
            dispatch!(simd => match (columns.len(), copied) {
                $(($count, false) => scatter::<_, $count, 1>(simd, columns, rows, stats, cells),
                ($count, true) => scatter::<_, $count, COPIES>(simd, columns, rows, stats, cells),)*
                _ => unreachable!("one to four columns"),
            })
        };
    }
    by_count!(1 2 3 4);
}

#[inline(always)]
fn scatter<S: Simd, const COUNT: usize, const TURNS: usize>(
    simd: S,
    columns: &[(&[u8], usize)],
    rows: &[u32],
    stats: &[Cell],
    cells: &mut [Cell],
) {
    let (last, room, cells) = (highest(simd, rows) as usize, cells.len() / TURNS, cells.as_mut_ptr());
    let mut ends = [(std::ptr::null(), cells); COUNT];
    for (end, &(column, start)) in ends.iter_mut().zip(&columns[..COUNT]) {
        assert!(last < column.len() && start.saturating_add(REACH) <= room);
        *end = (column.as_ptr(), cells.wrapping_add(TURNS * start));
    }
    let add = |row: u32, stat: &Cell, turn: usize| {
        let stat = i64x2::simd_from(simd, stat.0);
        for (column, cells) in ends {
            // SAFETY: the assertion above, for any byte and any turn under `TURNS`.
            unsafe { (*cells.add(TURNS * usize::from(*column.add(row as usize)) + turn)).add(stat) };
        }
    };
    let ((turns, rest), (stat_turns, stat_rest)) = (rows.as_chunks::<TURNS>(), stats.as_chunks::<TURNS>());
    for (rows, stats) in turns.iter().zip(stat_turns) {
        for turn in 0..TURNS {
            add(rows[turn], &stats[turn], turn);
        }
    }
    rest.iter().zip(stat_rest).for_each(|(&row, stat)| add(row, stat, 0));
}

/// What a row of one of [`PACKED_CLASSES`] adds to the sum.
#[inline(always)]
pub fn packed(class: usize, weight: u32) -> i64 {
    ((u64::from(weight) << (8 * class)) as u32).into()
}

/// The ranks of a small node, with a column in each lane. As in [`super::pairwise`], each row's
/// rank is a candidate cut. The steps are to set the keys, survey, score, and ask for a winner.
#[derive(Clone, Default)]
#[repr(align(32))]
pub struct Abreast {
    keys: [[i32; COLUMNS]; MOST_ROWS],
    /// With missing values on the right, then on the left.
    tried: [[Tried; MOST_ROWS]; 2],
    /// Each column's best score with missing values on the right.
    tops: [f64; COLUMNS],
    missing: [i32; COLUMNS],
    rows: usize,
    /// Whether the cells' sums are of [`packed`] weights.
    pub is_packed: bool,
    /// If set, the only cut that each column tries.
    only: Option<[i32; COLUMNS]>,
    /// A bit for each column that has missing values.
    gappy: u32,
}

/// One row's cuts: their scores, and the weight above the count of the rows to their left.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Tried {
    scores: [[f64; 4]; 2],
    lefts: [i32; COLUMNS],
}

/// Ranks up to `cut` go left.
#[derive(Debug, PartialEq)]
pub struct Winner {
    pub cut: u32,
    /// None if no value is missing.
    pub missing_right: Option<bool>,
    pub left_weight: f64,
}

impl Abreast {
    #[inline(always)]
    pub fn set_column<T: Copy + Into<u32>>(&mut self, lane: usize, column: &[T], rows: &[u32], missing: u32) {
        (self.missing[lane], self.rows) = (missing as i32, rows.len());
        for (keys, &row) in self.keys[..rows.len()].iter_mut().zip(rows) {
            keys[lane] = column[row as usize].into() as i32;
        }
    }

    /// Whether one lane's keys, as they were set, differ.
    #[inline(always)]
    pub fn varies(&self, lane: usize) -> bool {
        self.keys[..self.rows].iter().any(|keys| keys[lane] != self.keys[0][lane])
    }

    /// Takes some of another's rows, by their places there.
    #[inline(always)]
    pub fn set_from(&mut self, other: &Self, places: &[u8]) {
        (self.missing, self.is_packed, self.rows) = (other.missing, other.is_packed, places.len());
        for (keys, &place) in self.keys[..places.len()].iter_mut().zip(places) {
            *keys = other.keys[usize::from(place) % MOST_ROWS];
        }
    }

    /// A key as it was set, until the cuts are scored.
    #[inline(always)]
    pub fn key(&self, place: u8, lane: usize) -> u32 {
        self.keys[usize::from(place) % MOST_ROWS][lane] as u32
    }

    /// A bit for each lane whose keys vary. Lanes that were not set have any bit.
    #[inline(always)]
    pub fn survey<S: Simd>(&mut self, simd: S) -> u32 {
        self.only = None;
        let first = i32x8::simd_from(simd, self.keys[0]);
        let (mut low, mut high) = (first, first);
        for keys in &self.keys[1..self.rows] {
            (low, high) = (low.min(i32x8::simd_from(simd, *keys)), high.max(i32x8::simd_from(simd, *keys)));
        }
        let varying = low.simd_lt(high).to_bitmask() as u32;
        self.gappy = high.simd_eq(i32x8::simd_from(simd, self.missing)).to_bitmask() as u32 & varying;
        varying
    }

    /// Each lane's lowest key, and its highest but for missing values.
    #[inline(always)]
    pub fn spans<S: Simd>(&self, simd: S) -> [[i32; COLUMNS]; 2] {
        let missing = i32x8::simd_from(simd, self.missing);
        let (mut low, mut high) = (missing, i32x8::splat(simd, 0));
        for keys in &self.keys[..self.rows] {
            let keys = i32x8::simd_from(simd, *keys);
            (low, high) = (low.min(keys), high.max(keys | keys.simd_eq(missing).to_vector()));
        }
        [low.into(), high.into()]
    }

    /// Until the next survey, each lane tries only one cut.
    #[inline(always)]
    pub fn try_only(&mut self, cuts: [i32; COLUMNS]) {
        self.only = Some(cuts);
    }

    /// The highest [`super::scores::Variance`] of an allowed cut in some `lanes`, or
    /// [`NO_SCORE`], and a bit for each lane that has it.
    #[inline(always)]
    pub fn score<S: Simd>(
        &mut self,
        simd: S,
        lanes: u32,
        cells: &[Cell],
        total: &[f64],
        least: Least,
    ) -> (f64, u32) {
        let (keys, missing) = (&mut self.keys[..self.rows], i32x8::simd_from(simd, self.missing));
        let mut top = [f64x4::splat(simd, NO_SCORE); 2];
        for (side, tried) in self.tried.iter_mut().enumerate() {
            let cuts = self.only.as_ref().map_or(&*keys, std::slice::from_ref);
            try_cuts(simd, keys, cuts, lanes, (cells, self.is_packed), total, least, tried, &mut top);
            if side == 1 {
                break;
            }
            top[0].store_slice(&mut self.tops[..4]);
            top[1].store_slice(&mut self.tops[4..]);
            if self.gappy & lanes == 0 {
                break;
            }
            for keys in &mut *keys {
                let vector = i32x8::simd_from(simd, *keys);
                *keys = (vector | vector.simd_eq(missing).to_vector()).into();
            }
        }
        let score = top[0].max(top[1]).reduce_max();
        (score, (top[0].simd_eq(score).to_bitmask() | top[1].simd_eq(score).to_bitmask() << 4) as u32)
    }

    /// The cut that has a lane's highest `score`. A tie goes to missing values on the right, and
    /// then to the lowest cut.
    #[inline(always)]
    pub fn winner(&self, lane: usize, score: f64) -> Winner {
        let (missing_right, mut lowest) = (self.tops[lane] == score, u64::MAX);
        let cuts = self.only.as_ref().map_or(&self.keys[..self.rows], std::slice::from_ref);
        for (tried, keys) in self.tried[usize::from(!missing_right)].iter().zip(cuts) {
            let cut = u64::from(keys[lane] as u32) << 32 | tried.lefts[lane] as u64;
            lowest =
                lowest.min(select_unpredictable(tried.scores.as_flattened()[lane] == score, cut, u64::MAX));
        }
        Winner {
            cut: (lowest >> 32) as u32,
            missing_right: (self.gappy >> lane & 1 != 0).then_some(missing_right),
            left_weight: (lowest as u32 >> COUNT_BITS).into(),
        }
    }
}

/// Scores each of `cuts`, and raises `top` to each column's best.
#[inline(always)]
#[allow(clippy::too_many_arguments)]
fn try_cuts<S: Simd>(
    simd: S,
    keys: &[[i32; COLUMNS]],
    cuts: &[[i32; COLUMNS]],
    lanes: u32,
    (cells, is_packed): (&[Cell], bool),
    total: &[f64],
    least: Least,
    tried: &mut [Tried; MOST_ROWS],
    top: &mut [f64x4<S>; 2],
) {
    #[inline(always)]
    fn floats<S: Simd>(values: i32x8<S>) -> [f64x4<S>; 2] {
        let mut floats = [0.0; COLUMNS];
        floats.iter_mut().zip(values.to_array()).for_each(|(float, value)| *float = value.into());
        [f64x4::from_slice(values.simd, &floats[..4]), f64x4::from_slice(values.simd, &floats[4..])]
    }
    let (count, weight, sum) = (keys.len() as i32, total[WEIGHT], total[SUMS]);
    let (least_count, least_weight) = (least.count as i32, least.weight.ceil() as i32);
    let (zero, used) = (i32x8::splat(simd, 0), mask32x8::from_bitmask(simd, lanes.into()).to_vector());
    for (pair, tried) in cuts.chunks(2).zip(tried.as_chunks_mut::<2>().0) {
        let cuts = [i32x8::simd_from(simd, pair[0]), i32x8::simd_from(simd, pair[pair.len() - 1])];
        let (mut lefts, mut sums) = ([zero; 2], [zero; 2]);
        for (keys, cell) in keys.iter().zip(cells) {
            for row in 0..2 {
                let is_left = !i32x8::simd_from(simd, *keys).simd_gt(cuts[row]).to_vector();
                lefts[row] += is_left & cell.0[0] as i32;
                sums[row] += is_left & cell.0[1] as i32;
            }
        }
        for row in 0..2 {
            if row == pair.len() {
                break;
            }
            let (counts, weights) = (lefts[row] & ((1 << COUNT_BITS) - 1), lefts[row] >> COUNT_BITS);
            let allowed = counts.min(-counts + count).simd_ge(least_count)
                & weights.min(-weights + weight as i32).simd_ge(least_weight);
            // A cut that is not allowed scores 0 / 0.
            let allowed = allowed.to_vector() & used;
            if is_packed {
                // The gaps of all classes add up to 0, and their squares to under 2^30.
                let (mut last, mut squares) = (zero, zero);
                for shift in [0u32, 8, 16, 24] {
                    let of_class = (sum as u32 >> shift & 0xff) as i32;
                    let gap = ((sums[row] >> shift) & 0xff) * weight as i32 - weights * of_class;
                    (last, squares) = (last + gap, squares + gap * gap);
                }
                sums[row] = squares + last * last;
            }
            let (weights, sums) = (floats(weights & allowed), floats(sums[row] & allowed));
            tried[row].lefts = lefts[row].into();
            for half in 0..2 {
                if half == 1 && lanes >> 4 == 0 {
                    break;
                }
                let gap = sums[half] * weight - weights[half] * sum;
                let squares = if is_packed { sums[half] } else { gap * gap };
                let score = squares / (weights[half] * (-weights[half] + weight));
                top[half] = score.simd_gt(top[half]).select(score, top[half]);
                tried[row].scores[half] = score.into();
            }
        }
    }
}
