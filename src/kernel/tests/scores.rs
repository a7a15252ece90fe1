use super::*;
use crate::kernel::scan::{Least, Score, scan};
use crate::kernel::scores::{
    Entropy, Misclassified, Newton, Order, Ordered, Poisson, Regularized, UNBOUNDED, Variance,
};

const ROWS: [usize; 8] = [2, 3, 4, 5, 6, 9, 33, 130];

/// The totals, by lane, of the rows up to each row.
struct Node(Vec<Vec<f64>>);

impl Node {
    /// Each row has `width` targets.
    fn new(rng: &mut Rng, rows: usize, width: usize, targets: impl Fn(&mut Rng) -> Vec<f64>) -> Self {
        let mut running = vec![0.0; SUMS + width];
        let add_row = |_| {
            let weight = 1.0 + rng.below(3) as f64;
            let row = [1.0, weight].into_iter().chain(targets(rng).into_iter().map(|target| weight * target));
            running.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
            running.clone()
        };
        Self((0..rows).map(add_row).collect())
    }

    fn total(&self) -> &[f64] {
        &self.0[self.0.len() - 1]
    }

    /// Scans each cut alone, then all together. `naive` gets the totals of both sides.
    fn check(
        &self,
        criterion: impl Score,
        naive: impl Fn(&[f64], &[f64]) -> Option<f64>,
    ) -> Vec<Option<f64>> {
        let (total, cuts) = (self.total(), self.0.len() - 1);
        let mut prefixes = Prefixes::new(total.len(), cuts + 1);
        for (cut, left) in self.0.iter().enumerate() {
            left.iter().enumerate().for_each(|(lane, &sum)| prefixes.lane_mut(lane)[cut] = sum);
        }
        let least = Least { count: 1.0, weight: 1.0 };
        let best_of = |cuts| dispatch!(simd => scan::<_, false>(simd, criterion, &prefixes, cuts, total, least, f64::MIN));
        let scores: Vec<_> = (0..cuts).map(|cut| best_of(cut..cut + 1).map(|best| best.score)).collect();
        for (left, &score) in self.0.iter().zip(&scores) {
            let naive =
                naive(left, &total.iter().zip(left).map(|(all, left)| all - left).collect::<Vec<_>>());
            assert_eq!(score.is_some(), naive.is_some());
            assert_close(score.unwrap_or(0.0), naive.unwrap_or(0.0), 1e-10);
        }
        let top = scores.iter().flatten().copied().reduce(f64::max);
        let first = scores.iter().position(|&score| score.is_some() && score == top);
        assert_eq!(best_of(0..cuts).map(|best| (best.score, best.cut)), top.zip(first));
        scores
    }

    /// How much more the sides are worth apart than together.
    fn gain(&self, left: &[f64], right: &[f64], worth: impl Fn(&[f64]) -> f64) -> f64 {
        worth(left) + worth(right) - worth(self.total())
    }

    fn variance(&self, left: &[f64], right: &[f64]) -> f64 {
        let explained = |side: &[f64]| side[SUMS..].iter().map(|sum| sum * sum / side[WEIGHT]).sum();
        self.total()[WEIGHT] * self.gain(left, right, explained)
    }
}

#[test]
fn criteria_for_numbers_follow_their_formulas() {
    for_each_of(&ROWS, |rows, rng| {
        [1, 3].map(|width| {
            let node = Node::new(rng, rows, width, |rng| wholes(rng, width));
            let counts =
                Node::new(rng, rows, width, |rng| wholes(rng, width).iter().map(|y| y.max(0.0)).collect());
            let likelihood =
                |side: &[f64]| side[SUMS..].iter().map(|sum| sum * (sum / side[WEIGHT]).ln()).sum();
            let poisson = |left: &[f64], right: &[f64]| {
                left.iter().chain(right).all(|&sum| sum > 0.0).then(|| counts.gain(left, right, likelihood))
            };
            [
                node.check(Variance, |left, right| Some(node.variance(left, right))),
                counts.check(Poisson, poisson),
            ]
        })
    });
}

#[test]
fn criteria_for_classes_follow_their_formulas() {
    for_each_of(&ROWS, |rows, rng| {
        // One lane stands for two classes; the last case has two outputs.
        [&[SUMS + 1][..], &[SUMS + 3], &[SUMS + 2, SUMS + 5]].map(|ends| {
            let width = ends[ends.len() - 1] - SUMS;
            let outputs =
                || [SUMS].into_iter().chain(ends.iter().copied()).zip(ends).map(|(start, &end)| start..end);
            let node = Node::new(rng, rows, width, |rng| {
                let labels: Vec<_> =
                    outputs().map(|lanes| lanes.start + rng.below(lanes.len().max(2))).collect();
                (SUMS..SUMS + width).map(|lane| f64::from(labels.contains(&lane))).collect()
            });
            let classes = |side: &[f64]| -> Vec<Vec<f64>> {
                let implied = (width == 1).then(|| side[WEIGHT] - side[SUMS]);
                outputs().map(|lanes| side[lanes].iter().copied().chain(implied).collect()).collect()
            };
            let likelihood = |side: &[f64]| {
                let weights = classes(side).concat().into_iter().filter(|&weight| weight > 0.0);
                weights.map(|weight| weight * (weight / side[WEIGHT]).ln()).sum()
            };
            let correct = |side: &[f64]| {
                classes(side).into_iter().map(|each| each.into_iter().fold(0.0, f64::max)).sum()
            };
            let misclassified = |left: &[f64], right: &[f64]| {
                let tie_break =
                    node.variance(left, right) / (4.0 * node.total()[WEIGHT].powi(2) * ends.len() as f64);
                assert!(tie_break < 1.0);
                Some(node.gain(left, right, correct) + tie_break)
            };
            [
                node.check(Entropy::new(node.total(), ends.len()), |left, right| {
                    Some(node.gain(left, right, likelihood))
                }),
                node.check(Misclassified { ends }, misclassified),
            ]
        })
    });
}

#[test]
fn penalties_and_orders_follow_their_formulas() {
    let orders =
        [Order::FREE, Order { sign: 1.0, bounds: UNBOUNDED }, Order { sign: -1.0, bounds: [-0.5, 1.0] }];
    for_each_of(&ROWS, |rows, rng| {
        let (node, l1, l2) = (Node::new(rng, rows, 1, |rng| wholes(rng, 1)), 2.5, 0.75);
        let newton = |side: &[f64]| side[SUMS].powi(2) / (side[WEIGHT] + l2);
        let constrained = orders.map(|order| {
            let ([low, high], sign) = (order.bounds, order.sign);
            let ordered = |left: &[f64], right: &[f64]| {
                let means = [left, right].map(|side| side[SUMS] / side[WEIGHT]);
                let allowed = sign * means[0] <= sign * means[1]
                    && means.iter().all(|mean| (low..=high).contains(mean));
                allowed.then(|| node.variance(left, right))
            };
            let regularized = |left: &[f64], right: &[f64]| {
                let pull = |side: &[f64]| -side[SUMS].signum() * (side[SUMS].abs() - l1).max(0.0);
                let value = |side: &[f64]| (pull(side) / (side[WEIGHT] + l2)).clamp(low, high);
                (sign * value(left) <= sign * value(right))
                    .then(|| pull(left) * value(left) + pull(right) * value(right))
            };
            [
                node.check(Ordered(Variance, order), ordered),
                node.check(Regularized { l1, l2, order }, regularized),
            ]
        });
        (node.check(Newton { l2 }, |left, right| Some(newton(left) + newton(right))), constrained)
    });
}

#[test]
fn children_s_bounds_meet_between_their_values() {
    let divide = |sign, values| Order { sign, bounds: [-1.0, 4.0] }.divide(values);
    assert_eq!(divide(0.0, [0.0, 2.0]), [[-1.0, 4.0]; 2]);
    assert_eq!(divide(1.0, [0.0, 2.0]), [[-1.0, 1.0], [1.0, 4.0]]);
    assert_eq!(divide(-1.0, [9.0, 3.0]), [[4.0, 4.0], [-1.0, 4.0]]);
}
