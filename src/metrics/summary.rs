//! Everything in a report that needs the rows.

use super::delong::class_variance;
use super::sample::Sample;
use super::sweep::{Segment, sweep};
use crate::error::ensure;
use crate::exec::PerWorker;
use crate::kernel::math::{larger, ln, smaller, sum, sum_pairs};
use crate::{Exec, Result, dispatch};

/// Blocks end wherever the ROC curve has gone this much further, along both axes together.
const BLOCK_LENGTH: f64 = 1.0 / 1024.0;

/// Neighbouring scores, merged. Weights are multiplied by [`Sample::scale`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Block {
    pub weights: [f64; 2],
    /// The sums of the rows' squared weights.
    pub squares: [f64; 2],
    /// The sum of weight times score.
    pub mass: f64,
}

/// What is undefined is NaN.
#[derive(Clone, Debug)]
pub struct Summary {
    /// Each class's weight under the threshold, then at or over it, times [`Sample::scale`].
    pub cells: [[f64; 2]; 2],
    /// The sums of the squares of the same weights.
    pub squares: [[f64; 2]; 2],
    pub auc: f64,
    pub auc_variance: f64,
    pub average_precision: f64,
    pub log_loss: f64,
    pub brier: f64,
    /// Whether any row's probability of its own class was raised to the floor.
    pub floored: bool,
    pub distinct_scores: usize,
    pub lowest: f64,
    pub highest: f64,
    /// From the highest scores down: a few thousand at most, which is enough to draw curves from.
    pub outline: Vec<Block>,
}

/// One class's sums over a segment.
#[derive(Default)]
struct ClassSums {
    cells: [f64; 2],
    squares: [f64; 2],
    /// The other class's weight above the segment. Placements are counted from here, in weight.
    origin: f64,
    /// Weight times placement, then squared weight times placement and times its square.
    placed: [f64; 3],
    log_loss: f64,
    brier: f64,
    floored: bool,
}

struct Part {
    classes: [ClassSums; 2],
    precision: f64,
    len: usize,
    ends: (f64, f64),
    outline: Vec<Block>,
}

impl Sample<'_> {
    /// In the log loss, probabilities are kept at least `floor` away from 0 and 1.
    pub fn summary(&self, threshold: f64, floor: f64, exec: &Exec) -> Result<Summary> {
        ensure!(!threshold.is_nan(), "The threshold is NaN. It must be a number.");
        ensure!(floor.is_normal() && floor > 0.0 && floor < 0.5, "The floor {floor} is not in (0, 0.5).");
        let scratch = PerWorker::new(exec);
        let parts = sweep(self, exec, |segment, worker| {
            scratch.with(worker, Vec::new, |scratch| dispatch!(_ => part(segment, threshold, floor, scratch)))
        })?;
        let total = |of: &dyn Fn(&ClassSums) -> f64| {
            [0, 1].map(|class| parts.iter().map(|part| of(&part.classes[class])).sum::<f64>())
        };
        let cells = [0, 1].map(|side| total(&|sums| sums.cells[side]));
        let squares = [0, 1].map(|side| total(&|sums| sums.squares[side]));
        let weights = [0, 1].map(|class| cells[0][class] + cells[1][class]);
        // Pairs in the right order, then in the wrong one. Their ratio is exact when either is 0.
        let pairs = total(&|sums| sums.placed[0] + sums.origin * (sums.cells[0] + sums.cells[1]));
        let means = pairs.map(|own| own / (pairs[0] + pairs[1]));
        let variance = |class: usize| {
            let other = weights[1 - class];
            let spread = total(&|sums| {
                let gap = sums.origin - means[class] * other;
                sums.placed[2] + gap * (2.0 * sums.placed[1] + gap * (sums.squares[0] + sums.squares[1]))
            });
            let squares = squares[0][class] + squares[1][class];
            class_variance(spread[class] / (other * other), weights[class], squares)
        };
        let (highest, lowest) = (parts[0].ends.0, parts[parts.len() - 1].ends.1);
        let are_probabilities = lowest >= 0.0 && highest <= 1.0;
        let mean_loss = |[negative, positive]: [f64; 2]| match are_probabilities {
            true => (negative + positive) / (weights[0] + weights[1]),
            false => f64::NAN,
        };
        let precision = parts.iter().map(|part| part.precision).sum::<f64>() / weights[1];
        Ok(Summary {
            cells,
            squares,
            auc: means[0],
            auc_variance: if means[0].is_nan() { f64::NAN } else { variance(0) + variance(1) },
            average_precision: smaller(1.0, precision),
            log_loss: mean_loss(total(&|sums| sums.log_loss)),
            brier: mean_loss(total(&|sums| sums.brier)),
            floored: are_probabilities
                && parts.iter().flat_map(|part| &part.classes).any(|sums| sums.floored),
            distinct_scores: parts.iter().map(|part| part.len).sum(),
            lowest,
            highest,
            outline: parts.into_iter().flat_map(|part| part.outline).collect(),
        })
    }
}

#[inline(always)]
fn part(segment: &Segment, threshold: f64, floor: f64, scratch: &mut Vec<f64>) -> Part {
    let Segment { scores, weights, squares, above, .. } = *segment;
    let len = scores.len();
    scratch.resize(scratch.len().max(3 * len), 0.0);
    let (of_negatives, rest) = scratch.split_at_mut(len);
    let (of_positives, rest) = rest.split_at_mut(len);
    let (precisions, negative, positive) = (&mut rest[..len], &weights[0][..len], &weights[1][..len]);
    let mut passed = [0.0; 2];
    for at in 0..len {
        of_negatives[at] = passed[1] + 0.5 * positive[at];
        of_positives[at] = passed[0] + 0.5 * negative[at];
        passed = [passed[0] + negative[at], passed[1] + positive[at]];
        let right = above[1] + passed[1];
        precisions[at] = right / larger(right + (above[0] + passed[0]), f64::MIN_POSITIVE);
    }

    let precision = sum_pairs(positive, precisions, |weight, precision| weight * precision);
    let cut = scores.partition_point(|&score| score >= threshold);
    let ends = (scores[0], scores[len - 1]);
    let mut classes = <[ClassSums; 2]>::default();
    for (class, placements) in [&*of_negatives, &*of_positives].into_iter().enumerate() {
        let (sums, weights, squares) = (&mut classes[class], weights[class], squares[class]);
        sums.cells = [sum(&weights[cut..]), sum(&weights[..cut])];
        sums.squares = [sum(&squares[cut..]), sum(&squares[..cut])];
        sums.origin = above[1 - class];
        sums.placed = [
            sum_pairs(weights, placements, |weight, placement| weight * placement),
            sum_pairs(squares, placements, |square, placement| square * placement),
            sum_pairs(squares, placements, |square, placement| square * placement * placement),
        ];
        if ends.0 <= 1.0 && ends.1 >= 0.0 {
            let (label, sign) = (class as f64, 2.0 * class as f64 - 1.0);
            let own = |score: f64| (1.0 - label) + sign * score;
            for (log, &score) in rest[..len].iter_mut().zip(scores) {
                *log = ln(smaller(larger(own(score), floor), 1.0 - floor));
            }
            sums.log_loss = -sum_pairs(weights, &rest[..len], |weight, log| weight * log);
            sums.brier =
                sum_pairs(weights, scores, |weight, score| weight * (score - label) * (score - label));
            sums.floored = own(ends.0).min(own(ends.1)) < floor
                && weights.iter().zip(scores).any(|(&weight, &score)| own(score) < floor && weight > 0.0);
        }
    }
    Part { classes, precision, len, ends, outline: outline(segment) }
}

#[inline(always)]
fn outline(segment: &Segment) -> Vec<Block> {
    const STRETCH: usize = 128;
    let Segment { scores, weights, squares, totals, .. } = *segment;
    let steps = totals.map(|total| if total > 0.0 { 1.0 / total } else { 0.0 });
    let is_full = |block: &Block| block.weights[0] * steps[0] + block.weights[1] * steps[1] >= BLOCK_LENGTH;
    let (mut blocks, mut block) = (Vec::new(), Block::default());
    for start in (0..scores.len()).step_by(STRETCH) {
        let stretch = start..scores.len().min(start + STRETCH);
        // Among many rows, most stretches fit into the block whole.
        let mut longer = block;
        for class in 0..2 {
            let own = &weights[class][stretch.clone()];
            longer.weights[class] += sum(own);
            longer.squares[class] += sum(&squares[class][stretch.clone()]);
            longer.mass += sum_pairs(own, &scores[start..], |weight, score| weight * score);
        }
        if !is_full(&longer) {
            block = longer;
            continue;
        }
        for at in stretch {
            for class in 0..2 {
                block.weights[class] += weights[class][at];
                block.squares[class] += squares[class][at];
            }
            block.mass += scores[at] * (weights[0][at] + weights[1][at]);
            if is_full(&block) {
                blocks.push(std::mem::take(&mut block));
            }
        }
    }
    blocks.extend((block.weights != [0.0; 2]).then_some(block));
    blocks
}
