//! Partial dependence of a sum of trees, in one pass over the rows however large the grid is.
//!
//! A row with some features set to a grid point is in a region if the point passes the tests of
//! those features and the row passes the others. So a region's part of the mean is its amount,
//! times the share of rows that pass the other tests, at each point that passes its own.
//! Where a link comes before the mean, each row's sum is carried along the grid instead, and changes
//! only at the points where a region is entered or left.

mod locate;

use std::ops::Range;

pub(super) use locate::{Locator, Members, blocks};

use super::regions::{Additive, Regions};
use super::{Link, Model, Prediction};
use crate::data::{Features, Rows, Schema, Table, Unseen};
use crate::error::ensure;
use crate::kernel::bitmap::{ROWS, each_row};
use crate::{Error, Exec, Result, dispatch};

/// Rows are summed in up to this many runs, whatever the number of threads.
const MOST_RUNS: usize = 64;
/// The fewest rows in a run that has a sum for each region.
const LEAST_RUN_ROWS: usize = 4096;

/// Asks for the mean response with `features` set to each row of `grid`, which has just those columns.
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
    total_weight: f64,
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
        let count = self.table.map_or(0, Table::rows) as f64;
        Ok(Bound {
            query: self,
            grid,
            rows,
            total_weight: self.weights.map_or(count, |weights| weights.iter().sum()),
        })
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

    /// Finds the grid points that pass each region's tests of the grid's features.
    pub fn on_grid<'b>(&'b self, regions: &'b Regions) -> Locator<'b> {
        Locator::new(regions, &self.grid, |feature| self.grid_column(feature))
    }

    /// Finds the rows that pass each region's tests of the other features.
    pub fn on_rows<'b>(&'b self, regions: &'b Regions) -> Result<Locator<'b>> {
        let rows = self
            .rows
            .as_ref()
            .ok_or_else(|| Error::Invalid("This response needs rows to average over.".into()))?;
        Ok(Locator::new(regions, rows, |feature| self.grid_column(feature).is_none().then_some(feature)))
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.query.weights.map_or(1.0, |weights| weights[row])
    }

    /// Has `add` put each run of at least `least_rows` rows into `size` weighted sums, and returns
    /// their means over all rows.
    pub fn means(
        &self,
        size: usize,
        least_rows: usize,
        exec: &Exec,
        add: impl Fn(Range<usize>, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Vec<f64>> {
        let rows = self.query.table.map_or(0, Table::rows);
        let run_rows = rows.div_ceil(MOST_RUNS).max(least_rows).next_multiple_of(ROWS);
        let mut totals = vec![0.0; size];
        for starts in (0..rows).step_by(run_rows).collect::<Vec<_>>().chunks(2 * exec.threads()) {
            let runs = exec.try_map(starts, |&start, _| {
                let mut sums = vec![0.0; size];
                add(start..rows.min(start + run_rows), &mut sums).map(|()| sums)
            })?;
            runs.iter().for_each(|sums| totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum));
        }
        totals.iter_mut().for_each(|total| *total /= self.total_weight);
        Ok(totals)
    }

    /// For each region, the share of rows that pass its tests of features outside the grid.
    pub fn shares(&self, regions: &Regions, exec: &Exec) -> Result<Vec<f64>> {
        if self.rows.is_none() {
            return Ok(regions.covers(|slot| self.grid_column(regions.features[slot]).is_none()));
        }
        let locator = self.on_rows(regions)?;
        self.means(regions.len(), LEAST_RUN_ROWS, exec, |run, sums| {
            let mut members = Members::default();
            blocks(run).try_for_each(|block| {
                let members = locator.locate(block.clone(), &mut members);
                match self.query.weights {
                    Some(weights) => add_weights(&weights[block], members, sums),
                    None => dispatch!(_ => for (sum, bits) in sums.iter_mut().zip(members) {
                        *sum += f64::from(bits.count_ones());
                    }),
                }
                exec.check()
            })
        })
    }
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
                let (locator, mut members) = (bound.on_grid(&regions), Members::default());
                for block in blocks(0..bound.points()) {
                    exec.check()?;
                    for (region, (&bits, &share)) in
                        locator.locate(block.clone(), &mut members).iter().zip(&shares).enumerate()
                    {
                        for (lane, &amount) in regions.amounts(region).iter().enumerate() {
                            let points = each_row(if amount == 0.0 || share == 0.0 { 0 } else { bits });
                            points.for_each(|point| {
                                means[(block.start + point) * own + lane] += share * amount
                            });
                        }
                    }
                }
                Ok::<_, Error>((regions.outputs.clone(), means))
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

impl Model {
    /// The mean prediction at each grid point.
    pub fn dependence(&self, query: &Dependence, exec: &Exec) -> Result<Prediction> {
        let additive = self.additive()?;
        if matches!(self.link, Link::Identity | Link::Mean) {
            return additive.dependence(query, exec);
        }
        let (bound, outputs) = (query.bind(&self.schema, exec)?, self.baseline.len());
        let (points, width) = (bound.points(), self.link.width(outputs));
        let all = exec.try_map(0..additive.sizes.len(), |part, _| Ok((additive.part)(part)))?;
        let parts = exec.try_map(&all, |regions, _| {
            let adds = |&region: &usize| regions.amounts(region).iter().any(|&amount| amount != 0.0);
            let terms: Vec<usize> = (0..regions.len()).filter(adds).collect();
            Ok((regions, terms, bound.on_rows(regions)?, bound.on_grid(regions).crossings()))
        })?;
        let values = bound.means(points * width, ROWS, exec, |run, sums| {
            // By point, row and output: the change in the raw sum from the point before.
            let (mut steps, mut members) = (vec![0.0; points * ROWS * outputs], Members::default());
            let (mut linked, mut means, mut is_step) =
                (vec![0.0; ROWS * width], vec![0.0; width], vec![false; points]);
            for block in blocks(run) {
                for (regions, terms, locator, crossings) in &parts {
                    exec.check()?;
                    let members = locator.locate(block.clone(), &mut members);
                    for &region in terms.iter().filter(|&&region| members[region] != 0) {
                        for (point, sign) in crossings.of(region) {
                            is_step[point] = true;
                            for (output, amount) in regions.outputs.clone().zip(regions.amounts(region)) {
                                let steps = &mut steps[point * ROWS * outputs + output..];
                                each_row(members[region])
                                    .for_each(|row| steps[row * outputs] += sign * amount);
                            }
                        }
                    }
                }
                let mut raw = self.baseline.repeat(block.len());
                for (point, (steps, sums)) in
                    steps.chunks_mut(ROWS * outputs).zip(sums.chunks_mut(width)).enumerate()
                {
                    if std::mem::take(&mut is_step[point]) || point == 0 {
                        raw.iter_mut().zip(steps).for_each(|(raw, step)| *raw += std::mem::take(step));
                        self.link.apply(&raw, outputs, self.trees.len(), &mut linked[..block.len() * width]);
                        for (column, mean) in means.iter_mut().enumerate() {
                            let values = linked[column..].iter().step_by(width);
                            *mean =
                                block.clone().zip(values).map(|(row, value)| bound.weight(row) * value).sum();
                        }
                    }
                    sums.iter_mut().zip(&means).for_each(|(sum, mean)| *sum += mean);
                }
            }
            Ok(())
        })?;
        Ok(Prediction { values, width, unseen: bound.unseen() })
    }
}
