//! Histogram cells, and the running sums that the split scan reads.
//!
//! Invariant: every statistic is an integer and every total is under 2^51, so sums are
//! exact as `i64` and as `f64`, in any order, and a sibling can be had by subtraction.

use std::ops::{AddAssign, Range, SubAssign};

use fearless_simd::{f64x4, i64x2, i64x4, prelude::*, u64x4};
use serde::{Deserialize, Serialize};

use super::math::ROUNDER;
use super::memory::Aligned;

/// A weight above a row count, then a sum of targets or gradients. One vector add updates all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[repr(C, align(16))]
pub struct Cell(pub [i64; 2]);

impl Cell {
    #[inline(always)]
    pub fn new(sum: i64, weight: i64, count: i64, count_bits: u32) -> Self {
        Self([weight << count_bits | count, sum])
    }

    /// Count, weight and sum, in the order of the lanes of [`Prefixes`].
    #[inline(always)]
    pub fn parts(self, count_bits: u32) -> [i64; 3] {
        let [packed, sum] = self.0;
        [packed & ((1 << count_bits) - 1), packed >> count_bits, sum]
    }

    #[inline(always)]
    pub fn totals(self, count_bits: u32) -> [f64; 3] {
        self.parts(count_bits).map(|total| total as f64)
    }

    /// How many bits a total weight may take above a count of `count_bits`.
    pub fn weight_bits(count_bits: u32) -> u32 {
        (62 - count_bits).min(50)
    }

    #[inline(always)]
    pub fn sum(cells: &[Self]) -> Self {
        let mut total = Self::default();
        cells.iter().for_each(|&cell| total += cell);
        total
    }

    #[inline(always)]
    pub(super) fn add<S: Simd>(&mut self, other: i64x2<S>) {
        self.0 = (i64x2::simd_from(other.simd, self.0) + other).into();
    }
}

impl AddAssign for Cell {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.0 = [0, 1].map(|half| self.0[half].wrapping_add(other.0[half]));
    }
}

impl SubAssign for Cell {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        self.0 = [0, 1].map(|half| self.0[half].wrapping_sub(other.0[half]));
    }
}

/// Adds each row's statistics to the cell that `places` names.
#[inline(always)]
pub fn scatter<S: Simd>(simd: S, places: &[u32], rows: &[Cell], cells: &mut [Cell]) {
    for (&place, row) in places.iter().zip(rows) {
        cells[place as usize].add(i64x2::simd_from(simd, row.0));
    }
}

/// Rows take turns among this many copies of a cell, so that those of one cell do not wait in line.
pub const COPIES: usize = 4;

/// Adds each row's statistics to the cell that its rank in `column` names.
#[inline(always)]
pub fn scatter_by_column<S: Simd, T: Copy + Into<usize>>(
    simd: S,
    column: &[T],
    rows: &[u32],
    stats: &[Cell],
    cells: &mut [Cell],
) {
    for (&row, stat) in rows.iter().zip(stats) {
        cells[column[row as usize].into()].add(i64x2::simd_from(simd, stat.0));
    }
}

/// Adds each row to its leaf's count, weight, and weighted sums of the distance from the leaf's
/// origin and of its square. A row of no weight is not counted.
#[inline(always)]
pub fn scatter_moments<S: Simd>(
    simd: S,
    leaves: &[u32],
    (weights, targets): (&[f64], &[f64]),
    origins: &[f64],
    cells: &mut [[[f64; 4]; COPIES]],
) {
    #[inline(always)]
    fn add<S: Simd>(
        simd: S,
        leaves: &[u32; 4],
        [weights, targets]: [&[f64; 4]; 2],
        origins: &[f64],
        cells: &mut [[[f64; 4]; COPIES]],
    ) {
        let (weight, zero) = (f64x4::simd_from(simd, *weights), f64x4::splat(simd, 0.0));
        let origin = [
            origins[leaves[0] as usize],
            origins[leaves[1] as usize],
            origins[leaves[2] as usize],
            origins[leaves[3] as usize],
        ];
        let distance = f64x4::simd_from(simd, *targets) - f64x4::simd_from(simd, origin);
        let (count, sum) = (weight.simd_gt(zero).select(zero + 1.0, zero), weight * distance);
        let (even, odd) = (count.interleave(sum), weight.interleave(sum * distance));
        let ((first, second), (third, fourth)) = (even.0.interleave(odd.0), even.1.interleave(odd.1));
        for (copy, row) in [first, second, third, fourth].into_iter().enumerate() {
            let cell = &mut cells[leaves[copy] as usize][copy];
            *cell = (f64x4::simd_from(simd, *cell) + row).into();
        }
    }
    let ((fours, rest), (weights, last_weights), (targets, last_targets)) =
        (leaves.as_chunks(), weights.as_chunks(), targets.as_chunks());
    for (leaves, (weights, targets)) in fours.iter().zip(weights.iter().zip(targets)) {
        add(simd, leaves, [weights, targets], origins, cells);
    }
    let padded = |values: &[f64]| std::array::from_fn(|row| values.get(row).copied().unwrap_or(0.0));
    let leaves = std::array::from_fn(|row| rest.get(row).copied().unwrap_or(0));
    add(simd, &leaves, [&padded(last_weights), &padded(last_targets)], origins, cells);
}

pub const COUNT: usize = 0;
pub const WEIGHT: usize = 1;
/// The first lane of sums: one for a gradient or a target, more for classes or outputs.
pub const SUMS: usize = 2;

/// For each candidate cut, the totals of the rows to its left: one lane per statistic.
#[derive(Clone, Default)]
pub struct Prefixes {
    values: Aligned,
    stride: usize,
    lanes: usize,
}

impl Prefixes {
    pub fn new(lanes: usize, cuts: usize) -> Self {
        let mut prefixes = Self::default();
        prefixes.reshape(lanes, cuts);
        prefixes
    }

    /// Leaves the contents unspecified. Each lane has slack for a whole last vector.
    #[inline(always)]
    pub fn reshape(&mut self, lanes: usize, cuts: usize) {
        (self.lanes, self.stride) = (lanes, cuts.next_multiple_of(4) + 4);
        self.values.reach(lanes * self.stride);
    }

    #[inline(always)]
    pub fn lanes(&self) -> usize {
        self.lanes
    }

    #[inline(always)]
    pub fn lane(&self, lane: usize) -> &[f64] {
        &self.values[lane * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn lane_mut(&mut self, lane: usize) -> &mut [f64] {
        &mut self.values[lane * self.stride..][..self.stride]
    }

    /// Every lane from [`SUMS`] on, and the distance from one to the next.
    #[inline(always)]
    pub fn sums_mut(&mut self) -> (&mut [f64], usize) {
        (&mut self.values[SUMS * self.stride..self.lanes * self.stride], self.stride)
    }

    /// Sets the first three lanes to the running sums of `cells`, a whole number of fours,
    /// and clears the cells.
    #[inline(always)]
    pub fn accumulate<S: Simd>(&mut self, simd: S, cells: &mut [Cell], count_bits: u32) {
        self.accumulate_and_subtract::<S, false>(simd, cells, count_bits, [&mut [], &mut [], &mut []]);
    }

    /// The same, and in that one pass turns the `parent`'s sums into the sibling's.
    #[inline(always)]
    pub fn accumulate_within<S: Simd>(
        &mut self,
        simd: S,
        cells: &mut [Cell],
        count_bits: u32,
        parent: &mut Self,
    ) {
        self.accumulate_and_subtract::<S, true>(simd, cells, count_bits, parent.fours(cells.len() / 4));
    }

    #[inline(always)]
    fn fours(&mut self, count: usize) -> [&mut [[f64; 4]]; 3] {
        let (counts, others) = self.values.split_at_mut(self.stride);
        let (weights, sums) = others.split_at_mut(self.stride);
        [
            &mut counts.as_chunks_mut().0[..count],
            &mut weights.as_chunks_mut().0[..count],
            &mut sums.as_chunks_mut().0[..count],
        ]
    }

    #[inline(always)]
    fn accumulate_and_subtract<S: Simd, const SUBTRACT: bool>(
        &mut self,
        simd: S,
        cells: &mut [Cell],
        count_bits: u32,
        parent: [&mut [[f64; 4]]; 3],
    ) {
        #[inline(always)]
        fn float<S: Simd>(values: i64x4<S>) -> f64x4<S> {
            (values + ROUNDER.to_bits() as i64).bitcast::<f64x4<S>>() - ROUNDER
        }
        let (cells, rest) = cells.as_chunks_mut::<4>();
        assert!(rest.is_empty());
        let (lanes, mut running) = (self.fours(cells.len()), i64x4::splat(simd, 0));
        for (at, four) in cells.iter_mut().enumerate() {
            // Only one add waits for the four before.
            let first = i64x2::simd_from(simd, four[0].0);
            let second = first + i64x2::simd_from(simd, four[1].0);
            let third = second + i64x2::simd_from(simd, four[2].0);
            let fourth = third + i64x2::simd_from(simd, four[3].0);
            *four = [Cell::default(); 4];
            let (packed, total) =
                (running + first.combine(second)).deinterleave(running + third.combine(fourth));
            running += fourth.combine(fourth);
            let count = float(packed & ((1i64 << count_bits) - 1));
            let weight = float((packed.bitcast::<u64x4<S>>() >> count_bits).bitcast());
            let totals = [count, weight, float(total)];
            for lane in 0..3 {
                lanes[lane][at] = totals[lane].into();
                if SUBTRACT {
                    parent[lane][at] = (f64x4::simd_from(simd, parent[lane][at]) - totals[lane]).into();
                }
            }
        }
    }

    /// Turns the first `cuts` entries of each lane of sums into running sums.
    #[inline(always)]
    pub fn accumulate_sums<S: Simd>(&mut self, simd: S, cuts: usize) {
        self.accumulate_lanes(simd, SUMS, cuts);
    }

    /// The same for every lane from the `first` on.
    #[inline(always)]
    pub fn accumulate_lanes<S: Simd>(&mut self, simd: S, first: usize, cuts: usize) {
        for lane in first..self.lanes {
            let lane = self.lane_mut(lane);
            let mut carry = f64x4::splat(simd, 0.0);
            for four in &mut lane.as_chunks_mut::<4>().0[..cuts.div_ceil(4)] {
                let mut running = f64x4::simd_from(simd, *four);
                running += running.shift_elements_right::<1>(0.0);
                running += running.shift_elements_right::<2>(0.0);
                *four = (running + carry).into();
                carry += running[3];
            }
        }
    }

    /// Turns a parent's sums into those of the sibling of `child`.
    #[inline(always)]
    pub fn subtract(&mut self, child: &Self) {
        for (value, part) in self.values.iter_mut().zip(&*child.values) {
            *value -= part;
        }
    }

    /// Copies the cuts of one column with its missing rows moved to the left. The last cut
    /// must have every other row on its left.
    #[inline(always)]
    pub fn set_missing_left(&mut self, source: &Self, cuts: Range<usize>, total: &[f64]) {
        self.reshape(source.lanes, cuts.len());
        for (lane, total) in total.iter().enumerate() {
            let lefts = &source.lane(lane)[cuts.clone()];
            let missing = total - lefts[lefts.len() - 1];
            for (out, left) in self.lane_mut(lane).iter_mut().zip(lefts) {
                *out = left + missing;
            }
        }
    }
}
