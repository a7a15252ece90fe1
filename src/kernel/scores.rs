//! The criteria that the scan can score cuts by.

use fearless_simd::{f64x4, prelude::*};

use super::cells::{SUMS, WEIGHT};
use super::math::{ln, x_ln_x};
use super::scan::{Candidates, Score};

/// The fall in squared error over all lanes of sums, times the node's weight. On class
/// weights this is the Gini criterion.
#[derive(Clone, Copy)]
pub struct Variance;

impl Score for Variance {
    #[inline(always)]
    fn score<S: Simd>(&self, cuts: &Candidates<S>) -> f64x4<S> {
        let weight = cuts.total[WEIGHT];
        let gap = cuts.left_sum * weight - cuts.left_weight * cuts.total[SUMS];
        let mut squares = gap * gap;
        for lane in SUMS + 1..cuts.total.len() {
            let gap = cuts.left(lane) * weight - cuts.left_weight * cuts.total[lane];
            squares += gap * gap;
        }
        squares / (cuts.left_weight * cuts.right_weight)
    }
}

/// The sum of G² / (H + λ) over both sides, for gradient sums G and hessian sums H.
#[derive(Clone, Copy)]
pub struct Newton {
    pub l2: f64,
}

impl Score for Newton {
    #[inline(always)]
    fn score<S: Simd>(&self, cuts: &Candidates<S>) -> f64x4<S> {
        let (left, right) = (cuts.left_sum, cuts.left_sum - cuts.total[SUMS]);
        let (left_weight, right_weight) = (cuts.left_weight + self.l2, cuts.right_weight + self.l2);
        (left * left * right_weight + right * right * left_weight) / (left_weight * right_weight)
    }
}

#[inline(always)]
fn each<S: Simd>(values: f64x4<S>, f: impl Fn(f64) -> f64) -> f64x4<S> {
    let mut lanes = values.to_array();
    lanes.iter_mut().for_each(|lane| *lane = f(*lane));
    f64x4::simd_from(values.simd, lanes)
}

#[inline(always)]
fn only_where<S: Simd>(allowed: <f64x4<S> as SimdBase<S>>::Mask, score: f64x4<S>) -> f64x4<S> {
    allowed.select(score, f64x4::splat(score.simd, f64::NAN))
}

/// The fall in entropy, in nats, times weight. One lane of sums means two classes.
#[derive(Clone, Copy)]
pub struct Entropy {
    outputs: f64,
    unsplit: f64,
}

impl Entropy {
    pub fn new(total: &[f64], outputs: usize) -> Self {
        let implied = if total.len() == SUMS + 1 { x_ln_x(total[WEIGHT] - total[SUMS]) } else { 0.0 };
        let classes: f64 = total[SUMS..].iter().map(|&weight| x_ln_x(weight)).sum();
        Self { outputs: outputs as f64, unsplit: classes + implied - outputs as f64 * x_ln_x(total[WEIGHT]) }
    }
}

impl Score for Entropy {
    #[inline(always)]
    fn score<S: Simd>(&self, cuts: &Candidates<S>) -> f64x4<S> {
        // Each side is summed alone, so that mirrored cuts tie exactly.
        let zero = f64x4::splat(cuts.left_sum.simd, 0.0);
        let (mut left, mut right) = (zero, zero);
        for lane in SUMS..cuts.total.len() {
            left += each(cuts.left(lane), x_ln_x);
            right += each(-cuts.left(lane) + cuts.total[lane], x_ln_x);
        }
        if cuts.total.len() == SUMS + 1 {
            left += each(cuts.left_weight - cuts.left_sum, x_ln_x);
            right += each(cuts.right_weight + cuts.left_sum - cuts.total[SUMS], x_ln_x);
        }
        left -= each(cuts.left_weight, x_ln_x) * self.outputs;
        right -= each(cuts.right_weight, x_ln_x) * self.outputs;
        (left + right - self.unsplit).max(0.0)
    }
}

/// The fall in misclassified weight, a whole number, plus a fraction that breaks ties by Gini.
/// Without it a tree would shed one row at a time wherever no cut lowers the error.
#[derive(Clone, Copy)]
pub struct Misclassified<'a> {
    /// Where each output's lanes end. One lane of sums means two classes.
    pub ends: &'a [usize],
}

impl Score for Misclassified<'_> {
    #[inline(always)]
    fn score<S: Simd>(&self, cuts: &Candidates<S>) -> f64x4<S> {
        let (zero, weight) = (f64x4::splat(cuts.left_sum.simd, 0.0), cuts.total[WEIGHT]);
        let (mut gain, mut start) = (zero, SUMS);
        for &end in self.ends {
            let (mut left, mut right, mut whole) = (zero, zero, 0f64);
            if cuts.total.len() == SUMS + 1 {
                (left, whole) = (cuts.left_weight - cuts.left_sum, weight - cuts.total[SUMS]);
                right = -left + whole;
            }
            for lane in start..end {
                (left, right) = (left.max(cuts.left(lane)), right.max(-cuts.left(lane) + cuts.total[lane]));
                whole = whole.max(cuts.total[lane]);
            }
            (gain, start) = (gain + left + right - whole, end);
        }
        gain + Variance.score(cuts) / (4.0 * weight * weight * self.ends.len() as f64)
    }
}

/// The fall in half the Poisson deviance. Each side must have a positive mean.
#[derive(Clone, Copy)]
pub struct Poisson;

impl Score for Poisson {
    #[inline(always)]
    fn score<S: Simd>(&self, cuts: &Candidates<S>) -> f64x4<S> {
        let mut score = f64x4::splat(cuts.left_sum.simd, 0.0);
        let mut positive = score.simd_eq(0.0);
        for lane in SUMS..cuts.total.len() {
            let (left, mean) = (cuts.left(lane), cuts.total[lane] / cuts.total[WEIGHT]);
            let right = -left + cuts.total[lane];
            positive &= left.min(right).simd_gt(0.0);
            score += left * each(left / (cuts.left_weight * mean), ln)
                + right * each(right / (cuts.right_weight * mean), ln);
        }
        only_where(positive, score.max(0.0))
    }
}

/// The score is already in the first lane of sums.
#[derive(Clone, Copy)]
pub struct Given;

impl Score for Given {
    #[inline(always)]
    fn score<S: Simd>(&self, cuts: &Candidates<S>) -> f64x4<S> {
        cuts.left_sum
    }
}

/// A monotonic constraint on one split: the value must rise with the feature if `sign` is 1
/// and fall if it is -1, and both sides' values lie within `bounds`.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    pub sign: f64,
    pub bounds: [f64; 2],
}

pub const UNBOUNDED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

impl Order {
    pub const FREE: Self = Self { sign: 0.0, bounds: UNBOUNDED };

    #[inline(always)]
    pub fn allows(&self, left: f64, right: f64) -> bool {
        let [low, high] = self.bounds;
        ((right - left) * self.sign >= 0.0) & (left.min(right) >= low) & (left.max(right) <= high)
    }

    /// The bounds for the children of a split with these values.
    pub fn divide(&self, values: [f64; 2]) -> [[f64; 2]; 2] {
        let [low, high] = self.bounds;
        let middle = (values[0] / 2.0 + values[1] / 2.0).clamp(low, high);
        match self.sign {
            0.0 => [self.bounds; 2],
            1.0 => [[low, middle], [middle, high]],
            _ => [[middle, high], [low, middle]],
        }
    }
}

/// Another score, for the cuts whose means keep an order.
#[derive(Clone, Copy)]
pub struct Ordered<C>(pub C, pub Order);

impl<C: Score> Score for Ordered<C> {
    #[inline(always)]
    fn score<S: Simd>(&self, cuts: &Candidates<S>) -> f64x4<S> {
        let mut score = self.0.score(cuts);
        if self.1.sign != 0.0 {
            let (left, right) =
                (cuts.left_sum / cuts.left_weight, (-cuts.left_sum + cuts.total[SUMS]) / cuts.right_weight);
            for lane in 0..4 {
                score[lane] = if self.1.allows(left[lane], right[lane]) { score[lane] } else { f64::NAN };
            }
        }
        score
    }
}

/// [`Newton`] with an L1 penalty, and with values clipped to an order's bounds.
#[derive(Clone, Copy)]
pub struct Regularized {
    pub l1: f64,
    pub l2: f64,
    pub order: Order,
}

impl Regularized {
    /// A node's value and its score.
    #[inline(always)]
    pub fn node(&self, hessian: f64, gradient: f64) -> (f64, f64) {
        let pull = gradient.clamp(-self.l1, self.l1) - gradient;
        let value = super::math::smaller(
            super::math::larger(pull / (hessian + self.l2), self.order.bounds[0]),
            self.order.bounds[1],
        );
        (value, pull * value)
    }
}

impl Score for Regularized {
    #[inline(always)]
    fn score<S: Simd>(&self, cuts: &Candidates<S>) -> f64x4<S> {
        let mut scores = [0.0; 4];
        for (lane, score) in scores.iter_mut().enumerate() {
            let left = self.node(cuts.left_weight[lane], cuts.left_sum[lane]);
            let right = self.node(cuts.right_weight[lane], cuts.total[SUMS] - cuts.left_sum[lane]);
            *score = if (right.0 - left.0) * self.order.sign >= 0.0 { left.1 + right.1 } else { f64::NAN };
        }
        f64x4::simd_from(cuts.left_sum.simd, scores)
    }
}
