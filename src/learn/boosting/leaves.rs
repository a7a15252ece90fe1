//! The values of a boosted tree's leaves, and the constant that boosting starts from.

use serde::{Deserialize, Serialize};

use super::Scores;
use crate::grow::binned::Shard;
use crate::kernel::cells::{Cell, scatter};
use crate::kernel::math::{larger, round, scale_under};
use crate::kernel::quantize::{Extent, Quantizer};
use crate::kernel::scores::{Order, UNBOUNDED};
use crate::model::{Child, Splits};
use crate::quantile::{Between, quantile};
use crate::{Exec, Loss, Result, dispatch};

/// Sums over a leaf's sampled rows, in wide integers whatever the histograms used.
#[derive(Clone, Copy)]
pub struct LeafSums {
    pub rows: u32,
    pub weight: f64,
    pub hessian: f64,
    pub gradient: f64,
}

/// Turns rows into the integers that are summed by leaf.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LeafScales {
    wide: Quantizer,
    /// If rows have weights.
    weight: Option<f64>,
}

impl LeafScales {
    /// For cells that take at most `held` rows.
    pub fn new(extent: &Extent, held: usize, total_weight: Option<f64>) -> Self {
        Self { wide: Quantizer::wide(extent, held), weight: total_weight.map(|total| scale_under(total, 50)) }
    }

    pub fn read(&self, [rows, hessian, gradient, weight]: [i64; 4]) -> LeafSums {
        LeafSums {
            rows: rows as u32,
            weight: self.weight.map_or(rows as f64, |scale| weight as f64 / scale),
            hessian: hessian as f64 / self.wide.scales[0],
            gradient: gradient as f64 / self.wide.scales[1],
        }
    }
}

/// Does `mark` to each shard, then sums its rows by their marked leaves.
pub fn sum_leaves(
    scores: &mut Scores,
    output: usize,
    leaves: usize,
    mark: impl Fn(&mut Shard) + Sync,
    exec: &Exec,
) -> Vec<LeafSums> {
    let weights = scores.objective.weights;
    let scales = LeafScales::new(&scores.extents[output], scores.len(), weights.map(|_| scores.total_weight));
    let sums = leaf_integers((&mut scores.shards, weights), output, (leaves, scales), mark, exec);
    sums.into_iter().map(|sums| scales.read(sums)).collect()
}

/// Sums again, in floats, the marked leaves that are too light for the whole tree's integers.
pub fn refine_light_leaves(scores: &Scores, output: usize, sums: &mut [LeafSums]) {
    const LEAST_UNITS_IN_A_ROW: f64 = 65_536.0;
    let scale = Quantizer::wide(&scores.extents[output], scores.len()).scales[0];
    let is_light = |leaf: &LeafSums| leaf.hessian * scale < LEAST_UNITS_IN_A_ROW * f64::from(leaf.rows);
    if !sums.iter().any(is_light) {
        return;
    }
    let mut floats = vec![[0.0; 2]; sums.len()];
    for shard in &scores.shards {
        for (row, (&leaf, pair)) in shard.router.leaves().iter().zip(&shard.pairs[output]).enumerate() {
            if shard.sampled.as_ref().is_none_or(|sampled| sampled[row]) {
                floats[leaf as usize].iter_mut().zip(pair).for_each(|(sum, &own)| *sum += f64::from(own));
            }
        }
    }
    for (leaf, floats) in sums.iter_mut().zip(floats).filter(|(leaf, _)| is_light(leaf)) {
        [leaf.hessian, leaf.gradient] = floats;
    }
}

/// As [`sum_leaves`] without a pass over the rows, if the grower's `totals` have all that is needed.
pub fn known_sums(scores: &Scores, output: usize, totals: &[[f64; 3]]) -> Option<Vec<LeafSums>> {
    let scales = LeafScales::new(&scores.extents[output], scores.len(), None);
    let read = |&[rows, hessian, gradient]: &[f64; 3]| {
        scales.read([rows, hessian, gradient, 0.0].map(|sum| sum as i64))
    };
    (!totals.is_empty() && scores.objective.weights.is_none()).then(|| totals.iter().map(read).collect())
}

/// As [`sum_leaves`], before [`LeafScales::read`].
pub fn leaf_integers(
    (shards, row_weights): (&mut [Shard], Option<&[f64]>),
    output: usize,
    (leaves, LeafScales { wide, weight }): (usize, LeafScales),
    mark: impl Fn(&mut Shard) + Sync,
    exec: &Exec,
) -> Vec<[i64; 4]> {
    const STEP: usize = 256;
    const TURNS: usize = 8;
    let weight_scale = weight.unwrap_or(1.0);
    let by_shard = exec.map_if(true, shards, |shard, _| {
        mark(shard);
        // Neighbouring rows often share a leaf, so they take turns among copies of its cell.
        // One more leaf takes the rows that are not sampled.
        let (mut cells, mut weights) = (vec![Cell::default(); TURNS * (leaves + 1)], vec![0; TURNS * (leaves + 1)]);
        let (mut rows, mut places) = ([Cell::default(); STEP], [0; STEP]);
        dispatch!(simd => for (step, (marks, pairs)) in shard.router.leaves().chunks(STEP).zip(shard.pairs[output].chunks(STEP)).enumerate() {
            let places = &mut places[..marks.len()];
            places.iter_mut().zip(marks).zip(0..).for_each(|((place, leaf), row)| *place = leaf * TURNS as u32 + row % TURNS as u32);
            for (place, &sampled) in places.iter_mut().zip(shard.sampled.as_ref().map_or(&[][..], |sampled| &sampled[step * STEP..])) {
                *place = if sampled { *place } else { (TURNS * leaves) as u32 };
            }
            wide.cells(simd, pairs, &mut rows);
            scatter(simd, places, &rows, &mut cells);
            for (&place, weight) in places.iter().zip(row_weights.map_or(&[][..], |weights| &weights[shard.rows().start + step * STEP..])) {
                weights[place as usize] += round(larger(weight * weight_scale, 1.0));
            }
        });
        (cells, weights)
    });
    let sums = |leaf: usize| {
        let (mut cell, mut weight) = (Cell::default(), 0);
        for (cells, weights) in &by_shard {
            cell += Cell::sum(&cells[TURNS * leaf..][..TURNS]);
            weight += weights[TURNS * leaf..][..TURNS].iter().sum::<i64>();
        }
        let [rows, hessian, gradient] = cell.parts(wide.count_bits);
        [rows, hessian, gradient, weight]
    };
    (0..leaves).map(sums).collect()
}

/// Each row's residual and weight, in order.
fn residuals<'a>(scores: &'a Scores, output: usize) -> impl Iterator<Item = (f64, f64)> + 'a {
    scores
        .shards
        .iter()
        .flat_map(move |shard| shard.rows().zip(&shard.scores[output]))
        .map(|(row, &score)| scores.objective.residual(row, score))
}

/// The best value for each marked leaf under a robust loss.
pub fn centres(scores: &Scores, sums: &[LeafSums], between: Between, exec: &Exec) -> Vec<f64> {
    centres_of(0, scores, sums, between, exec)
}

/// Likewise, for one of several outputs.
pub fn centres_of(
    output: usize,
    scores: &Scores,
    sums: &[LeafSums],
    between: Between,
    exec: &Exec,
) -> Vec<f64> {
    let mut by_leaf: Vec<Vec<_>> = sums.iter().map(|leaf| Vec::with_capacity(leaf.rows as usize)).collect();
    for shard in &scores.shards {
        for (row, (&leaf, &score)) in shard.router.leaves().iter().zip(&shard.scores[output]).enumerate() {
            if shard.sampled.as_ref().is_none_or(|sampled| sampled[row]) {
                by_leaf[leaf as usize].push(scores.objective.residual(shard.rows().start + row, score));
            }
        }
    }
    let objective = scores.objective.of_output(output);
    exec.map_if(scores.shards.len() > 1, &mut by_leaf, |residuals, _| objective.centre(residuals, between))
}

pub fn huber_delta(scores: &Scores) -> f64 {
    let Loss::Huber(share) = scores.objective.loss else { return f64::INFINITY };
    quantile(
        &mut residuals(scores, 0).map(|(residual, weight)| (residual.abs(), weight)).collect::<Vec<_>>(),
        share,
        Between::Lower,
    )
}

/// Clips leaf values that were not what the splits were checked on, so that they keep order.
pub fn make_monotonic(splits: &Splits, signs: &[i8], sums: &[LeafSums], values: &mut [f64]) {
    let mut means = vec![(0.0, 0.0); splits.len()];
    let mean_of = |child, means: &[(f64, f64)], values: &[f64]| match child {
        Child::Split(split) => means[split],
        Child::Leaf(leaf) => (values[leaf], sums[leaf].weight),
    };
    for split in (0..splits.len()).rev() {
        let [(left, left_weight), (right, right_weight)] =
            splits.children(split).map(|child| mean_of(child, &means, values));
        means[split] =
            (left + (right - left) * right_weight / (left_weight + right_weight), left_weight + right_weight);
    }
    let mut bounds = vec![UNBOUNDED; splits.len()];
    for split in 0..splits.len() {
        let order = Order { sign: signs[splits.feature(split)].into(), bounds: bounds[split] };
        let children = splits.children(split);
        for (child, [low, high]) in
            children.into_iter().zip(order.divide(children.map(|child| mean_of(child, &means, values).0)))
        {
            match child {
                Child::Split(child) => bounds[child] = [low, high],
                Child::Leaf(leaf) => values[leaf] = values[leaf].clamp(low, high),
            }
        }
    }
}

/// The constant raw scores of least loss, given the offset, in the user's units.
pub fn best_constant(scores: &mut Scores, exec: &Exec) -> Result<Vec<f64>> {
    const MOST_STEPS: usize = 200;
    let (objective, unit) = (scores.objective, scores.units.score);
    if objective.loss.is_robust() {
        scores.set(&vec![0.0; objective.outputs()], None, exec);
        let centre = |output| {
            objective
                .of_output(output)
                .centre(&mut residuals(scores, output).collect::<Vec<_>>(), Between::Linear)
        };
        return Ok((0..objective.outputs()).map(|output| centre(output) * unit).collect());
    }
    let mut baseline: Vec<f64> = objective.baseline().iter().map(|score| score * unit).collect();
    if scores.part.offset.is_none() || objective.loss == Loss::Custom {
        return Ok(baseline);
    }
    // Newton's method, with steps short enough for an exponential, and halved where classes
    // all move at once.
    let (longest, damping) = (
        if objective.loss == Loss::Squared { f64::INFINITY } else { 1.0 },
        if baseline.len() > 1 { 0.5 } else { 1.0 },
    );
    for _ in 0..MOST_STEPS {
        exec.check()?;
        scores.set(&baseline, None, exec);
        scores.differentiate(&mut None, true, exec)?;
        let mut largest = 0f64;
        for (output, score) in baseline.iter_mut().enumerate() {
            let all = sum_leaves(scores, output, 1, |shard| shard.router.leaves_mut().fill(0), exec)[0];
            let step = (-all.gradient / all.hessian).clamp(-longest, longest);
            (*score, largest) = (*score + damping * step * unit, largest.max(step.abs()));
        }
        if largest < 1e-7 {
            break;
        }
    }
    Ok(baseline)
}
