//! Shapley values of a tree's terms, by quadrature, for up to 64 rows at once.
//!
//! Let each feature be known with chance `t`. A row then passes a path's tests of one feature
//! with chance `w (1 - t) + s t`, where `w` is the share of the training weight that passes them
//! and `s` is 1 if the row does, or else 0. A feature's Shapley value is the integral over `t` of
//! the expected prediction's slope in that feature's own chance. On the way down each edge
//! updates the product of these factors, and on the way up it credits its feature with the
//! change that it made to the slope. The work is one step for each edge and point.

use std::array::from_fn;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f64x8, mask64x8, prelude::*};

use crate::dispatch;

pub const LANES: usize = 8;
/// The most points that one pass over the edges takes.
pub const POINTS: usize = 8;

/// A value for each of a few rows.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Lanes(pub [f64; LANES]);

// SAFETY: it is an array of plain numbers, whose size is a multiple of its alignment.
unsafe impl Zeroable for Lanes {}
// SAFETY: as above.
unsafe impl Pod for Lanes {}

impl Lanes {
    pub const ZERO: Self = Self([0.0; LANES]);

    #[inline(always)]
    fn load<S: Simd>(&self, simd: S) -> f64x8<S> {
        f64x8::load_array_ref(simd, &self.0)
    }
}

/// The rows whose value is above the threshold, or is missing if `missing_too`.
#[inline(always)]
pub fn above<S: Simd>(simd: S, values: &[Lanes], threshold: f64, missing_too: bool) -> u64 {
    let mut bits = 0;
    if missing_too {
        for values in values.iter().rev() {
            bits = bits << LANES | values.load(simd).simd_le(threshold).to_bitmask();
        }
        return !bits;
    }
    for values in values.iter().rev() {
        bits = bits << LANES | values.load(simd).simd_gt(threshold).to_bitmask();
    }
    bits
}

/// A point of a quadrature rule on (0, 1).
#[derive(Clone, Copy)]
pub struct Point {
    pub known: f64,
    /// `1 - known`, to full precision.
    pub unknown: f64,
    pub weight: f64,
}

/// The way into a node. Edges are listed depth first.
#[derive(Clone, Copy)]
pub struct Edge {
    /// Twice the place of its test among the marks, plus 1 if it leads right.
    pub way: u32,
    /// Whose total it adds to.
    pub slot: u32,
    /// The node's depth, from 1.
    pub depth: u32,
    /// The depth of the last edge above it with the same feature, or 0.
    pub earlier: u32,
    /// Its share of its parent's training weight.
    pub share: f64,
    /// The product of the shares of the edges above it with the same feature.
    pub before: f64,
    /// What the node adds to the prediction of its rows.
    pub amount: f64,
}

/// A node on the current path.
#[derive(Clone, Copy, Default)]
struct Open {
    /// The rows that pass all tests of its feature so far, and all but the last.
    passing: [u64; 2],
    slot: usize,
    /// Its edge's change to the slope, for rows that pass it and for those that fail at it.
    slopes: [[f64; POINTS]; 2],
}

/// Working memory, in proportion to the depth.
#[derive(Default)]
pub struct Path {
    open: Vec<Open>,
    /// By depth: the chance of reaching the node, then the expected amount from it and below it.
    levels: Vec<Lanes>,
}

impl Path {
    /// Adds what up to [`POINTS`] points contribute to `totals`, which has `groups` for each slot.
    /// `depth` is the greatest among `edges`, and `marks` has the rows that each test sends right.
    pub fn integrate(
        &mut self,
        (edges, depth): (&[Edge], usize),
        points: &[Point],
        marks: &[u64],
        groups: usize,
        totals: &mut [Lanes],
    ) {
        let levels = (depth + 1) * 2 * groups * points.len();
        self.levels.resize(self.levels.len().max(levels), Lanes::ZERO);
        self.open.resize(self.open.len().max(depth + 1), Open::default());
        macro_rules! by_count {
            ($($count:literal)+) => {
                match points.len() {
                    $($count => dispatch!(simd => self.pass::<_, $count>(simd, edges, points, marks, groups, totals)),)+
                    count => unreachable!("{count} points"),
                }
            };
        }
        by_count!(1 2 3 4 5 6 7 8);
    }

    #[inline(always)]
    fn pass<S: Simd, const Q: usize>(
        &mut self,
        simd: S,
        edges: &[Edge],
        points: &[Point],
        marks: &[u64],
        groups: usize,
        totals: &mut [Lanes],
    ) {
        let known: [f64; Q] = from_fn(|q| points[q].known);
        let unknown: [f64; Q] = from_fn(|q| points[q].unknown);
        let failing_slope = unknown.map(|unknown| -1.0 / unknown);
        let levels = self.levels.as_chunks_mut::<Q>().0.as_chunks_mut::<2>().0;
        levels[..groups].fill([from_fn(|q| Lanes([points[q].weight; LANES])), [Lanes::ZERO; Q]]);
        self.open[0].passing = [u64::MAX; 2];
        let (splat, zero) = (
            #[inline(always)]
            |value: f64| f64x8::splat(simd, value),
            f64x8::splat(simd, 0.0),
        );
        let masks = {
            #[inline(always)]
            |[now, before]: [u64; 2], group: usize| {
                (
                    mask64x8::from_bitmask(simd, now >> (LANES * group)),
                    mask64x8::from_bitmask(simd, before >> (LANES * group)),
                )
            }
        };
        for (at, edge) in edges.iter().enumerate() {
            let (depth, slot) = (edge.depth as usize, edge.slot as usize);
            let next_depth = edges.get(at + 1).map_or(1, |next| next.depth as usize);
            let earlier = self.open[edge.earlier as usize].passing[0];
            let taken = marks[edge.way as usize / 2] ^ u64::from(edge.way % 2).wrapping_sub(1);
            let passing = [earlier & taken, earlier];

            let (after, mut factors, mut slopes) = (edge.before * edge.share, [[0.0; Q]; 2], [[0.0; Q]; 2]);
            for q in 0..Q {
                let (undo, guessed) = (1.0 / (edge.before * unknown[q] + known[q]), after * unknown[q]);
                let (chance, old_slope) = (guessed + known[q], (1.0 - edge.before) * undo);
                (factors[0][q], factors[1][q]) = (chance * undo, guessed * undo);
                (slopes[0][q], slopes[1][q]) =
                    ((1.0 - after) / chance - old_slope, failing_slope[q] - old_slope);
            }

            let (parents, own) = levels[(depth - 1) * groups..][..2 * groups].split_at_mut(groups);
            if next_depth > depth {
                let open = &mut self.open[depth];
                (open.passing, open.slot) = (passing, slot);
                open.slopes[0][..Q].copy_from_slice(&slopes[0]);
                open.slopes[1][..Q].copy_from_slice(&slopes[1]);
                for (group, ([above, _], [chances, sums])) in parents.iter().zip(own).enumerate() {
                    let (passes, passed) = masks(passing, group);
                    for q in 0..Q {
                        let failing = passed.select(splat(factors[1][q]), splat(edge.share));
                        let chance = above[q].load(simd) * passes.select(splat(factors[0][q]), failing);
                        (chances[q].0, sums[q].0) = (chance.into(), (chance * edge.amount).into());
                    }
                }
                continue;
            }

            // A leaf is entered and left in one step.
            let (amounts, failed) =
                (factors.map(|each| each.map(|factor| factor * edge.amount)), edge.share * edge.amount);
            let own_totals = &mut totals[slot * groups..][..groups];
            for (group, ([above, sums], total)) in parents.iter_mut().zip(own_totals).enumerate() {
                let ((passes, passed), mut credit) = (masks(passing, group), zero);
                for q in 0..Q {
                    let failing = passed.select(splat(amounts[1][q]), splat(failed));
                    let sum = above[q].load(simd) * passes.select(splat(amounts[0][q]), failing);
                    sums[q].0 = (sums[q].load(simd) + sum).into();
                    credit += sum * passes.select(splat(slopes[0][q]), splat(slopes[1][q]));
                }
                total.0 = (total.load(simd) + passed.select(credit, zero)).into();
            }

            for depth in (next_depth..depth).rev() {
                let Open { passing, slot, slopes } = &self.open[depth];
                let (parents, own) = levels[(depth - 1) * groups..][..2 * groups].split_at_mut(groups);
                let own_totals = &mut totals[slot * groups..][..groups];
                for (group, (([_, sums], [_, below]), total)) in
                    parents.iter_mut().zip(&*own).zip(own_totals).enumerate()
                {
                    let ((passes, passed), mut credit) = (masks(*passing, group), zero);
                    for q in 0..Q {
                        let sum = below[q].load(simd);
                        sums[q].0 = (sums[q].load(simd) + sum).into();
                        credit += sum * passes.select(splat(slopes[0][q]), splat(slopes[1][q]));
                    }
                    total.0 = (total.load(simd) + passed.select(credit, zero)).into();
                }
            }
        }
    }
}
