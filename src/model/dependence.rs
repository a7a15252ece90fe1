//! Partial dependence of a sum of trees, in one pass over the rows however large the grid is.
//!
//! A row with some features set to a grid point is in a region if the point passes the tests of
//! those features and the row passes the others. So a region's part of the mean is its amount,
//! times the share of rows that pass the other tests, at each point that passes its own.

use std::ops::Range;

use super::Prediction;
use super::regions::{Additive, Marks, Regions};
use crate::data::{Features, Rows, Schema, Table, Unseen};
use crate::error::ensure;
use crate::kernel::bitmap::{ROWS, each_row, first_rows};
use crate::{Exec, Result, dispatch};

/// Rows are summed in up to this many runs, whatever the number of threads.
const MOST_RUNS: usize = 64;
const LEAST_RUN_ROWS: usize = 4096;

/// The mean raw output with `features` set to each row of `grid`, which has just those columns.
pub struct Dependence<'a> {
    pub features: &'a [usize],
    pub grid: &'a Table<'a>,
    /// The rows to average over. With none, other splits go both ways by their training weights.
    pub table: Option<&'a Table<'a>>,
    pub weights: Option<&'a [f64]>,
}

/// A [`Dependence`] read through a model's schema.
pub(super) struct Bound<'a> {
    query: &'a Dependence<'a>,
    grid: Features<'a>,
    rows: Option<Features<'a>>,
}

impl<'a> Dependence<'a> {
    pub(super) fn bind(&'a self, schema: &Schema, exec: &Exec) -> Result<Bound<'a>> {
        let all = |table: &Table| Rows::Range(0..table.rows());
        let rows = self.table.map(|table| schema.bind(table, &all(table), exec)).transpose()?;
        let grid = schema.select(self.features).bind(self.grid, &all(self.grid), exec)?;
        ensure!(
            grid.sparse().is_none() && grid.rows() > 0,
            "The grid must be dense, with at least one point."
        );
        ensure!(self.table.is_none_or(|table| table.rows() > 0), "X has no rows to average over.");
        let fits = |weights: &[f64]| {
            Some(weights.len()) == self.table.map(Table::rows)
                && weights.iter().all(|&weight| weight >= 0.0)
                && weights.iter().sum::<f64>().is_normal()
        };
        ensure!(
            self.weights.is_none_or(fits),
            "sample_weight must have a finite weight for each row of X, with none negative and not all zero."
        );
        Ok(Bound { query: self, grid, rows })
    }
}

impl Bound<'_> {
    pub fn points(&self) -> usize {
        self.grid.rows()
    }

    pub fn unseen(&self) -> Vec<Unseen> {
        let others = self
            .rows
            .iter()
            .flat_map(Features::unseen)
            .filter(|each| !self.query.features.contains(&each.column));
        self.grid.unseen().iter().chain(others).cloned().collect()
    }

    fn grid_column(&self, feature: usize) -> Option<usize> {
        self.query.features.iter().position(|&other| other == feature)
    }

    /// For each region, the share of rows that pass its tests of features outside the grid.
    pub fn shares(&self, regions: &Regions, exec: &Exec) -> Result<Vec<f64>> {
        let outside = |&feature: &usize| self.grid_column(feature).is_none().then_some(feature);
        let columns: Vec<_> = regions.features.iter().map(outside).collect();
        let Some(features) = &self.rows else { return Ok(regions.covers(|slot| columns[slot].is_some())) };
        let rows = features.rows();
        let run_rows = rows.div_ceil(MOST_RUNS).max(LEAST_RUN_ROWS).next_multiple_of(ROWS);
        let mut totals = vec![0.0; regions.len()];
        for starts in (0..rows).step_by(run_rows).collect::<Vec<_>>().chunks(4 * exec.threads()) {
            let runs = exec.try_map(starts, |&start, _| {
                let mut sums = vec![0.0; regions.len()];
                let run = start..rows.min(start + run_rows);
                locate(regions, features, &columns, run, exec, |block, members| match self.query.weights {
                    Some(weights) => add_weights(&weights[block], members, &mut sums),
                    None => dispatch!(_ => for (sum, bits) in sums.iter_mut().zip(members) {
                        *sum += f64::from(bits.count_ones());
                    }),
                })?;
                Ok(sums)
            })?;
            runs.iter().for_each(|sums| totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum));
        }
        Ok(totals.iter().map(|total| total / totals[0]).collect())
    }

    /// Calls `visit` with each block of grid points and, for each region, those that pass its
    /// tests of the grid's features.
    pub fn locate_points(
        &self,
        regions: &Regions,
        exec: &Exec,
        visit: impl FnMut(Range<usize>, &[u64]),
    ) -> Result<()> {
        let columns: Vec<_> = regions.features.iter().map(|&feature| self.grid_column(feature)).collect();
        locate(regions, &self.grid, &columns, 0..self.points(), exec, visit)
    }
}

/// Finds each region's rows, a block at a time. A split on a slot with no column sends all rows
/// both ways.
fn locate(
    regions: &Regions,
    features: &Features,
    columns: &[Option<usize>],
    rows: Range<usize>,
    exec: &Exec,
    mut visit: impl FnMut(Range<usize>, &[u64]),
) -> Result<()> {
    let (mut marks, mut members) = (Marks::default(), vec![0; regions.len()]);
    let both_ways: Vec<bool> =
        (0..regions.splits.len()).map(|split| columns[regions.slot(split)].is_none()).collect();
    for first in rows.clone().step_by(ROWS) {
        exec.check()?;
        let block = first..rows.end.min(first + ROWS);
        marks.answer(regions, features, columns, block.clone());
        members[0] = first_rows(block.len());
        for (split, (division, &both_ways)) in regions.splits.iter().zip(&both_ways).enumerate() {
            let (whole, right) = (members[division.region as usize], marks.right[division.rule as usize]);
            let all = u64::from(both_ways).wrapping_neg();
            members[2 * split + 1..][..2].copy_from_slice(&[whole & (!right | all), whole & (right | all)]);
        }
        visit(block, &members);
    }
    Ok(())
}

/// Adds the weight of each set of rows, from the sums of every subset of each eight.
fn add_weights(weights: &[f64], members: &[u64], sums: &mut [f64]) {
    let mut subsets = [[0.0; 256]; ROWS / 8];
    for (subsets, weights) in subsets.iter_mut().zip(weights.chunks(8)) {
        for (bit, weight) in weights.iter().enumerate() {
            let (without, with) = subsets.split_at_mut(1 << bit);
            with.iter_mut().zip(without).for_each(|(with, without)| *with = *without + weight);
        }
    }
    for (sum, bits) in sums.iter_mut().zip(members) {
        *sum += bits
            .to_le_bytes()
            .iter()
            .zip(&subsets)
            .map(|(&byte, subsets)| subsets[usize::from(byte)])
            .sum::<f64>();
    }
}

impl Additive<'_> {
    /// The mean of each raw output at each grid point.
    pub fn dependence(&self, query: &Dependence, exec: &Exec) -> Result<Prediction> {
        let (bound, width) = (query.bind(self.schema, exec)?, self.baseline.len());
        let mut values = self.baseline.repeat(bound.points());
        // With many rows, the threads share out the rows of one part instead.
        let by_part = query.table.is_none_or(|table| table.rows() < 4 * LEAST_RUN_ROWS * exec.threads());
        for wave in self.waves(exec) {
            let parts = exec.map_if(by_part, wave, |part, _| {
                let regions = (self.part)(part);
                let (shares, own) = (bound.shares(&regions, exec)?, regions.outputs.len());
                let mut means = vec![0.0; bound.points() * own];
                bound.locate_points(&regions, exec, |block, members| {
                    for (region, (&bits, &share)) in members.iter().zip(&shares).enumerate() {
                        for (lane, &amount) in regions.amounts(region).iter().enumerate() {
                            let points = each_row(if amount == 0.0 || share == 0.0 { 0 } else { bits });
                            points.for_each(|point| {
                                means[(block.start + point) * own + lane] += share * amount
                            });
                        }
                    }
                })?;
                Ok::<_, crate::Error>((regions.outputs, means))
            });
            for part in parts {
                let (outputs, means) = part?;
                for (values, means) in values.chunks_mut(width).zip(means.chunks(outputs.len())) {
                    values[outputs.clone()].iter_mut().zip(means).for_each(|(value, mean)| *value += mean);
                }
            }
        }
        Ok(Prediction { values, width, unseen: bound.unseen() })
    }
}
