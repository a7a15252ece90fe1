//! Draws of the partial dependence: each draw is averaged over the rows on its own.

use std::ops::Range;

use super::predict::share_out;
use super::{Posterior, Response};
use crate::error::ensure;
use crate::kernel::bitmap::{Floats, ROWS, Word, add_where, slot, sum_terms};
use crate::kernel::math::sum;
use crate::model::dependence::{Bound, Members, blocks};
use crate::model::{Dependence, Prediction};
use crate::{Exec, Result, dispatch};

const MOST_VALUES: usize = 1 << 28;

impl Posterior {
    /// For each grid point, the means over the rows of what [`Self::predict_draws`] gives.
    pub fn dependence_draws(&self, query: &Dependence, exec: &Exec) -> Result<Prediction> {
        let outputs =
            if let Response::Class { classes, .. } = self.response { classes - self.implied() } else { 1 };
        let (bound, width) = (query.bind(&self.schema, exec)?, outputs * self.chains * self.draws);
        ensure!(
            bound.points().saturating_mul(width) <= MOST_VALUES,
            "{width} draws at each of {} grid points take too much memory. Lower grid_resolution.",
            bound.points()
        );
        let by_chain =
            exec.map_if(self.chains >= exec.threads(), 0..self.chains, |chain, _| match &self.response {
                Response::Value { center, scale, .. } => {
                    self.mean_values(&bound, chain, [*center, *scale], exec)
                }
                Response::Class { order, offsets, .. } => {
                    self.mean_chances(&bound, chain, (order, offsets), outputs, exec)
                }
            });
        let by_chain: Vec<Vec<f64>> = by_chain.into_iter().collect::<Result<_>>()?;
        let size = bound.points() * outputs;
        let draws = |place: usize| by_chain.iter().flat_map(move |means| means[place..].iter().step_by(size));
        Ok(Prediction { values: (0..size).flat_map(draws).copied().collect(), width, unseen: bound.unseen() })
    }

    /// By draw and point.
    fn mean_values(
        &self,
        bound: &Bound,
        chain: usize,
        [center, scale]: [f64; 2],
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        let (chain, points) = (&self.stages[0][chain], bound.points());
        let regions = self.regions(0, chain);
        let (shares, locator) = (bound.shares(&regions, exec)?, bound.on_grid(&regions));
        let (mut means, mut members, mut scaled) =
            (vec![0.0; self.draws * points], Members::default(), Vec::new());
        for block in blocks(0..points) {
            exec.check()?;
            let (members, mut reader) = (locator.locate(block.clone(), &mut members), chain.reader());
            dispatch!(simd => for means in means.chunks_mut(points) {
                let (terms, amounts) = reader.read();
                scaled.clear();
                scaled.extend(terms.iter().zip(amounts).map(|(&region, amount)| amount * shares[region as usize] as f32));
                let sums = sum_terms(simd, members, (terms, &scaled));
                for (row, mean) in means[block.clone()].iter_mut().enumerate() {
                    *mean = center + scale * f64::from(sums.0[slot(row)]);
                }
            });
        }
        Ok(means)
    }

    /// By draw, point and output. Chances are worked out again only where a draw's sums change.
    fn mean_chances(
        &self,
        bound: &Bound,
        chain: usize,
        (order, offsets): (&[u32], &[f64]),
        outputs: usize,
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        let (points, stages, skipped) = (bound.points(), offsets.len(), self.implied());
        let regions: Vec<_> =
            (0..stages).map(|stage| self.regions(stage, &self.stages[stage][chain])).collect();
        let locators = regions.iter().map(|regions| bound.on_rows(regions)).collect::<Result<Vec<_>>>()?;
        let crossings: Vec<_> = regions.iter().map(|regions| bound.on_grid(regions).crossings()).collect();
        let add_block = |block: Range<usize>,
                         members: &mut [Members],
                         steps: &mut [Floats],
                         sums: &mut [f64]| {
            let members: Vec<_> = locators
                .iter()
                .zip(members)
                .map(|(locator, members)| locator.locate(block.clone(), members))
                .collect();
            let mut readers: Vec<_> = self.stages.iter().map(|chains| chains[chain].reader()).collect();
            let (mut weights, mut is_step) = ([0.0; ROWS], vec![false; points]);
            block.enumerate().for_each(|(place, row)| weights[slot(place)] = bound.weight(row));
            let (mut probits, mut means) = (vec![[0.0; ROWS]; stages], vec![0.0; outputs + skipped]);
            for sums in sums.chunks_mut(points * outputs) {
                exec.check()?;
                dispatch!(simd => {
                    for (stage, reader) in readers.iter_mut().enumerate() {
                        let (terms, amounts) = reader.read();
                        probits[stage] = [offsets[stage]; ROWS];
                        for (&region, &amount) in terms.iter().zip(amounts) {
                            let word = [Word { bits: members[stage][region as usize], index: 0 }];
                            for (point, sign) in crossings[stage].of(region as usize) {
                                add_where(simd, &mut &word[..], sign as f32 * amount, &mut steps[point * stages + stage..]);
                                is_step[point] = true;
                            }
                        }
                    }
                    for (point, sums) in sums.chunks_mut(outputs).enumerate() {
                        if std::mem::take(&mut is_step[point]) || point == 0 {
                            let (mut rests, mut chances) = (weights, [0.0; ROWS]);
                            for (stage, probits) in probits.iter_mut().enumerate() {
                                let steps = std::mem::replace(&mut steps[point * stages + stage], Floats::ZERO);
                                for row in 0..ROWS {
                                    probits[row] += f64::from(steps.0[row]);
                                    (chances[row], rests[row]) = share_out(rests[row], probits[row]);
                                }
                                means[order[stage] as usize] = sum(&chances);
                            }
                            means[order[stages] as usize] = sum(&rests);
                        }
                        sums.iter_mut().zip(&means[skipped..]).for_each(|(sum, mean)| *sum += mean);
                    }
                });
            }
            Ok(())
        };
        bound.means(self.draws * points * outputs, ROWS, exec, |run, sums| {
            let mut members: Vec<_> = (0..stages).map(|_| Members::default()).collect();
            let mut steps = vec![Floats::ZERO; points * stages];
            blocks(run).try_for_each(|block| add_block(block, &mut members, &mut steps, sums))
        })
    }
}
