//! A tree's leaves, given the partial residual of the other trees.

use fearless_simd::{f64x2, prelude::*};
use rand_distr::StandardNormal;

use super::residual::Residual;
use super::tree::Tree;
use crate::kernel::Simd;
use crate::rng::Rng;

#[derive(Clone, Copy)]
pub struct Variances {
    pub noise: f64,
    /// The noise's over that of a leaf's prior: the weight of rows that the prior is worth.
    pub prior_weight: f64,
}

/// The likelihood with the leaves' values integrated out, less what all trees have in common.
/// Its square is `factor * e^exponent`.
#[derive(Clone, Copy)]
pub struct Evidence {
    pub factor: f64,
    pub exponent: f64,
}

/// A split's two children.
#[derive(Clone, Copy, Default)]
struct Pair {
    /// Of their rows' residuals, weighted.
    sums: [f64; 2],
    values: [f64; 2],
    /// As leaves, their posterior means, and their posterior variances as shares of the noise's.
    means: [f64; 2],
    shares: [f64; 2],
}

/// Where a node is among the pairs, and in its own. The root is the last of the first.
#[inline(always)]
fn place(node: u32) -> (usize, usize) {
    ((node as usize).div_ceil(2), (node as usize + 1) % 2)
}

/// By `Split::inner`: 1 for each child that is a leaf, else 0.
const IS_LEAF: [[[f64; 2]; 2]; 2] = [[[1.0, 1.0], [1.0, 0.0]], [[0.0, 1.0], [0.0, 0.0]]];

/// Every node is treated as if it were a leaf, and the others are then ignored: on small tables
/// that is quicker than a branch.
#[derive(Default)]
pub struct Leaves(Vec<Pair>);

impl Leaves {
    /// `residual` must have measured the lighter child of each split.
    #[inline(always)]
    pub fn weigh<S: Simd>(
        &mut self,
        simd: S,
        tree: &Tree,
        residual: &Residual,
        variances: Variances,
    ) -> Evidence {
        if self.0.len() <= tree.splits.len() {
            self.0.resize(tree.splits.len() + 1, Pair::default());
        }
        let (pairs, prior_weight) = (&mut self.0[..], variances.prior_weight);
        (pairs[0].sums[1], pairs[0].values[1]) = (residual.total(), tree.base);
        if tree.splits.is_empty() {
            let weight = residual.rows_of(tree, 0).weight;
            let (sum, share) = (residual.total() + weight * tree.base, 1.0 / (weight + prior_weight));
            (pairs[0].means[1], pairs[0].shares[1]) = (sum * share, share);
            return Evidence { factor: prior_weight * share, exponent: sum * sum * share / variances.noise };
        }
        let (mut explained, mut evidence) =
            (f64x2::splat(simd, 0.0), Evidence { factor: 1.0, exponent: 0.0 });
        for (at, split) in tree.splits.iter().enumerate() {
            let ((pair, side), lighter) = (place(split.node), split.lighter());
            let (sum, value) = (pairs[pair].sums[side], pairs[pair].values[side]);
            let weights = f64x2::simd_from(simd, split.weights);
            let is_lighter = f64x2::simd_from(simd, IS_LEAF[lighter][1 - lighter]);
            let measured = f64x2::splat(simd, residual.measured(split.rows(lighter)));
            let sums = is_lighter.simd_gt(0.0).select(measured, -measured + sum);
            let values = is_lighter * f64::from(split.step) + value;
            let (totals, shares) =
                (sums + weights * values, f64x2::splat(simd, 1.0) / (weights + prior_weight));
            let means = totals * shares;
            let is_leaf = IS_LEAF[usize::from(split.inner[0])][usize::from(split.inner[1])];
            let is_leaf = f64x2::simd_from(simd, is_leaf);
            explained += means * totals * is_leaf;
            let factors = is_leaf.simd_gt(0.0).select(shares * prior_weight, f64x2::splat(simd, 1.0));
            evidence.factor *= factors[0] * factors[1];
            if evidence.factor < 1e-100 {
                evidence.exponent += std::mem::replace(&mut evidence.factor, 1.0).ln();
            }
            pairs[at + 1] =
                Pair { sums: sums.into(), values: values.into(), means: means.into(), shares: shares.into() };
        }
        Evidence { exponent: evidence.exponent + (explained[0] + explained[1]) / variances.noise, ..evidence }
    }

    /// Gives the tree that was last weighed new values.
    #[inline(always)]
    pub fn draw<S: Simd>(
        &mut self,
        simd: S,
        tree: &mut Tree,
        residual: &mut Residual,
        variances: Variances,
        rng: &mut Rng,
    ) {
        let pairs = &mut self.0[..];
        if tree.splits.is_empty() {
            let root = &mut pairs[0];
            root.values[1] =
                root.means[1] + (variances.noise * root.shares[1]).sqrt() * rng.sample(StandardNormal);
        }
        for (at, split) in tree.splits.iter_mut().enumerate().rev() {
            let normals = f64x2::simd_from(simd, [rng.sample(StandardNormal), rng.sample(StandardNormal)]);
            let own = &pairs[at + 1];
            let spreads = (f64x2::simd_from(simd, own.shares) * variances.noise).sqrt();
            let drawn: [f64; 2] = (f64x2::simd_from(simd, own.means) + spreads * normals).into();
            let value = |side: usize| [drawn[side], own.values[side]][usize::from(split.inner[side])];
            let (lighter, (pair, side)) = (split.lighter(), place(split.node));
            let heavier = value(1 - lighter);
            let step = (value(lighter) - heavier) as f32;
            residual.add(split.rows(lighter), split.step - step);
            (split.step, pairs[pair].values[side]) = (step, heavier);
        }
        residual.add_to_all(tree.base - pairs[0].values[1]);
        tree.base = pairs[0].values[1];
    }
}
