//! How far a forest's trees scatter around their mean: for new rows, and out of bag.
//!
//! A row's spread is the standard deviation of the training targets in the leaves that it
//! reaches, between the leaves and within them. It hints at the noise there.

use super::reach::{Buffers, Excerpt, Reached, by_block, row_bytes};
use super::{Calibration, Errors, effects};
use crate::data::{Dataset, Rows, Table, Target, select};
use crate::error::ensure;
use crate::exec::PerWorker;
use crate::kernel::math::{larger, scale_under};
use crate::model::{Criterion, Link, Prediction, Tree};
use crate::rng::{Purpose, Rng};
use crate::{Error, Exec, Forest, Model, Resampling, Result};

/// This many errors place a 90% interval's coverage to within half a point.
const MOST_ROWS: usize = 4096;
/// A very wide table gives fewer rows, down to the least, so that their copy stays small.
const MOST_BYTES: usize = 32 << 20;
const LEAST_ROWS: usize = 1024;

/// Sums over trees, of deviations from any one point.
#[derive(Clone, Copy, Default)]
struct Moments {
    sum: f64,
    squares: f64,
    within: f64,
}

impl Moments {
    #[inline(always)]
    fn add(&mut self, deviation: f64) {
        self.sum += deviation;
        self.squares += deviation * deviation;
    }

    fn spread(self, trees: f64) -> f64 {
        let between = (self.squares - self.sum * self.sum / trees) / larger(trees - 1.0, 1.0);
        (larger(between, 0.0) + self.within / trees).sqrt()
    }
}

/// Roughly the variance in a leaf of one output, of targets multiplied by `scale`.
#[inline(always)]
fn variance_within(tree: &Tree, record: usize, criterion: Criterion, scale: f64) -> f64 {
    let impurity = tree.support(record).impurity * scale;
    let variance = match criterion {
        Criterion::Absolute => impurity * impurity,
        Criterion::Poisson => 2.0 * impurity * (tree.values(record)[0] * scale),
        _ => impurity * scale,
    };
    if variance > 0.0 && variance < 1e30 { variance } else { 0.0 }
}

impl Model {
    /// For each row, a regression forest's prediction of each output and then each one's spread.
    pub fn predict_with_spread(&self, table: &Table, exec: &Exec) -> Result<Prediction> {
        let (trees, outputs, criterion) = (self.trees(), self.baseline().len(), self.impurity().criterion);
        ensure!(*self.link() == Link::Mean && !trees.is_empty(), "Only a forest has a spread.");
        let features = self.schema().bind(table, &Rows::Range(0..table.rows()), exec)?;
        // Squares stay in range whatever the target's unit.
        let sizes = trees.iter().take(8).flat_map(|tree| [tree.values(0), tree.values(tree.records() - 1)]);
        let size = sizes.flatten().fold(0.0, |size, value| larger(size, value.abs()));
        let scale = if size > 0.0 { scale_under(size, 1) } else { 1.0 };
        type Sums = Vec<(f64, f64, Moments)>;
        let values =
            by_block(self, &features, (2 * outputs, 16_384), exec, |mut visit, sums: &mut Sums, out| {
                let rows = visit.rows();
                sums.clear();
                sums.resize(rows * outputs, Default::default());
                visit.each_tree(|index, leaves| {
                    let tree = &*trees[index];
                    for (output, sums) in sums.chunks_mut(rows).enumerate() {
                        for ((total, first, moments), &leaf) in sums.iter_mut().zip(leaves) {
                            let value = tree.values(leaf as usize)[output];
                            *first = if index == 0 { value } else { *first };
                            *total += value;
                            moments.add((value - *first) * scale);
                            if outputs == 1 {
                                moments.within += variance_within(tree, leaf as usize, criterion, scale);
                            }
                        }
                    }
                })?;
                for (output, sums) in sums.chunks(rows).enumerate() {
                    for (out, (total, _, moments)) in out.chunks_mut(2 * outputs).zip(sums) {
                        out[output] = total / trees.len() as f64;
                        out[outputs + output] = moments.spread(trees.len() as f64) / scale;
                    }
                }
                Ok(())
            })?;
        Ok(Prediction { values, width: 2 * outputs, unseen: features.unseen().to_vec() })
    }
}

/// What one tree says of the calibration rows that it did not draw, in the dataset's units.
struct Votes {
    places: Vec<u16>,
    /// For each output in turn, each row's leaf value less its target.
    deviations: Vec<f32>,
    /// The places whose leaves have a variance of their own.
    within: Vec<(u16, f32)>,
}

/// Up to `most` of `count` places in order, one at random from each of equal runs.
fn scattered(count: usize, most: usize, seed: u64) -> Vec<u32> {
    let (runs, mut rng) = (count.min(most), Rng::new(seed, Purpose::Validation, 1));
    let start = |run: usize| run * count / runs;
    (0..runs).map(|run| (start(run) + rng.below(start(run + 1) - start(run))) as u32).collect()
}

impl Forest {
    /// Like [`Forest::extend`], and calibrates intervals on the out-of-bag errors of a few
    /// thousand rows. Any `earlier` trees must have been drawn from the same rows.
    pub fn extend_calibrated(
        &self,
        earlier: Option<&Model>,
        data: &Dataset,
        exec: &Exec,
    ) -> Result<(Model, Calibration)> {
        let Target::Values(targets) = &data.target else {
            return Err(Error::Invalid("Intervals need a numeric target.".into()));
        };
        let most = (MOST_BYTES / row_bytes(&data.features)).clamp(LEAST_ROWS, MOST_ROWS);
        let chosen = scattered(data.rows().len(), most, *self.earlier_seeds.first().unwrap_or(&self.seed));
        let listed: Vec<u32> = chosen.iter().map(|&place| data.rows().get(place as usize) as u32).collect();
        let rows = if listed.len() == data.features.rows() { data.rows() } else { Rows::List(&listed) };
        let (mut buffers, scratch) = (Buffers::default(), PerWorker::new(exec));
        let excerpt = Excerpt::new(&data.features, rows, &mut buffers);
        let targets: Vec<_> = targets.iter().map(|values| select(values, &chosen)).collect();
        let (unit, scale) = (data.target_unit, 1.0 / data.target_unit);
        let vote = |tree: &Tree, draws: &[u32], worker| {
            scratch.with(worker, <(Vec<u32>, Reached)>::default, |(out, reached)| {
                out.resize(chosen.len(), 0);
                let mut count = 0;
                for (place, &row) in (0..).zip(&chosen) {
                    out[count] = place;
                    count += usize::from(draws[row as usize] == 0);
                }
                let out = &out[..count];
                let leaves = excerpt.leaves(&[tree.splits()], out, reached).next().unwrap_or_default();
                let pairs = || out.iter().zip(leaves).map(|(&place, &leaf)| (place as usize, leaf as usize));
                let mut deviations = Vec::with_capacity(count * targets.len());
                for (output, targets) in targets.iter().enumerate() {
                    deviations.extend(
                        pairs().map(|(at, leaf)| (tree.values(leaf)[output] * scale - targets[at]) as f32),
                    );
                }
                let within = pairs()
                    .filter(|&(_, leaf)| targets.len() == 1 && tree.support(leaf).impurity > 0.0)
                    .map(|(at, leaf)| {
                        (at as u16, variance_within(tree, leaf, self.growth.criterion, scale) as f32)
                    });
                Votes {
                    places: out.iter().map(|&at| at as u16).collect(),
                    deviations,
                    within: within.collect(),
                }
            })
        };
        let (model, votes) = self.extend_and_look(earlier, data, Some(vote), exec)?;
        let errors_of = |(output, targets): (usize, &Vec<f64>)| {
            let mut sums = vec![(0usize, Moments::default()); chosen.len()];
            for Votes { places, deviations, within } in &votes {
                for (&at, &deviation) in places.iter().zip(&deviations[output * places.len()..]) {
                    let (trees, moments) = &mut sums[usize::from(at)];
                    *trees += 1;
                    moments.add(deviation.into());
                }
                within
                    .iter()
                    .for_each(|&(at, variance)| sums[usize::from(at)].1.within += f64::from(variance));
            }
            let (mut errors, mut spreads, mut kept) = (Errors::default(), Vec::new(), Vec::new());
            // A spread takes two trees.
            for (at, &(trees, moments)) in
                sums.iter().enumerate().filter(|(_, sums)| sums.0 >= votes.len().min(2))
            {
                let error = -moments.sum / trees as f64;
                errors.predicted.push((targets[at] - error) * unit);
                errors.errors.push(error * unit);
                errors.weights.extend(data.weights.as_ref().map(|weights| weights[chosen[at] as usize]));
                spreads.push(moments.spread(trees as f64) * unit);
                kept.push(at as u32);
            }
            errors.spreads = Some(spreads);
            if let Some(Resampling { groups, .. }) = &self.resampling {
                errors.set_groups(
                    kept.iter().filter_map(|&at| groups.get(chosen[at as usize] as usize).copied()),
                );
            }
            Ok(Errors { noise: effects::fit(data, &select(&listed, &kept), &errors, exec)?, ..errors })
        };
        Ok((model, Calibration::of(targets.iter().enumerate().map(errors_of).collect::<Result<_>>()?)))
    }
}
