//! Means, draws and intervals, for a block of rows at a time.

use super::interval::Tail;
use super::{Binned, Draws, Posterior, Response};
use crate::data::{Rows, Table};
use crate::error::ensure;
use crate::exec::PerWorker;
use crate::kernel::Simd;
use crate::kernel::bitmap::{ROWS, Word, first_rows, slot, sum_terms};
use crate::kernel::math::{self, normal};
use crate::model::Prediction;
use crate::{Error, Exec, Result, dispatch};

/// The mean's terms are summed in single precision this many at a time.
const TERMS_AT_ONCE: usize = 512;

/// One block of the rows to predict, and a worker's memory for it.
struct Block<'a> {
    columns: &'a [Binned],
    places: &'a [u32],
    index: usize,
    rows: usize,
    marks: Vec<u64>,
    regions: Vec<u64>,
    /// Each row's draws of one stage's sum.
    sums: Vec<f32>,
}

impl Block<'_> {
    /// Finds the rows of each of a chain's regions.
    #[inline(always)]
    fn locate<S: Simd>(&mut self, simd: S, chain: &Draws) {
        let word = Word { bits: first_rows(self.rows), index: self.index as u32 };
        self.marks.resize(chain.rules.len(), 0);
        for (rule, out) in chain.rules.iter().zip(&mut self.marks) {
            *out = rule.marker(&self.columns[self.places[rule.column as usize] as usize]).mark(simd, word);
        }
        self.regions.resize(self.regions.len().max(2 * chain.splits.len() + 1), u64::MAX);
        let (regions, marks) = (&mut self.regions[..], &self.marks[..]);
        for (split, division) in chain.splits.iter().enumerate() {
            let (whole, marks) = (regions[division.region as usize], marks[division.rule as usize]);
            regions[2 * split + 1..][..2].copy_from_slice(&[whole & !marks, whole & marks]);
        }
    }

    fn mean(&mut self, chains: &[Draws], out: &mut [f64]) {
        for chain in chains {
            let (regions, amounts) = chain.mean();
            dispatch!(simd => {
                self.locate(simd, chain);
                for terms in regions.chunks(TERMS_AT_ONCE).zip(amounts.chunks(TERMS_AT_ONCE)) {
                    let part = sum_terms(simd, &self.regions, terms);
                    out.iter_mut().enumerate().for_each(|(row, out)| *out += f64::from(part.0[slot(row)]));
                }
            });
        }
        out.iter_mut().for_each(|out| *out /= chains.len() as f64);
    }

    fn sum_each_draw(&mut self, chains: &[Draws], exec: &Exec) -> Result<()> {
        let (draws, mut draw) = (chains.len() * chains[0].len(), 0);
        self.sums.resize(self.rows * draws, 0.0);
        for chain in chains {
            exec.check()?;
            dispatch!(simd => {
                self.locate(simd, chain);
                chain.replay(#[inline(always)] |terms| {
                    let sums = sum_terms(simd, &self.regions, terms);
                    (0..self.rows).for_each(|row| self.sums[row * draws + draw] = sums.0[slot(row)]);
                    draw += 1;
                });
            });
        }
        Ok(())
    }
}

impl Posterior {
    /// The posterior mean of the value, or of each class's probability.
    pub fn predict(&self, table: &Table, exec: &Exec) -> Result<Prediction> {
        let Response::Value { center, scale, .. } = self.response else {
            return self
                .reduce(table, 0, 1, exec, |draws, out| out[0] = math::sum(draws) / draws.len() as f64);
        };
        self.by_block(table, 1, exec, |block, out| {
            block.mean(&self.stages[0], out);
            out.iter_mut().for_each(|out| *out = center + scale * *out);
            Ok(())
        })
    }

    /// Each row's draws, chain after chain. With two classes they are of the second one's
    /// probability, and with more they come class by class.
    pub fn predict_draws(&self, table: &Table, exec: &Exec) -> Result<Prediction> {
        self.reduce(table, self.implied(), self.chains * self.draws, exec, |draws, out| {
            out.copy_from_slice(draws)
        })
    }

    /// The ends of a central credible interval for what [`Self::predict_draws`] draws.
    pub fn mean_interval(&self, table: &Table, coverage: f64, exec: &Exec) -> Result<Prediction> {
        let tail = tail(coverage)?;
        self.reduce(table, self.implied(), 2, exec, |draws, out| out.copy_from_slice(&tail.of_draws(draws)))
    }

    /// The ends of a central interval for a new observation. Without `weights`, each row has
    /// the mean weight of the training rows.
    pub fn observation_interval(
        &self,
        table: &Table,
        coverage: f64,
        weights: Option<&[f64]>,
        exec: &Exec,
    ) -> Result<Prediction> {
        let Response::Value { center, scale, weight } = self.response else {
            return Err(Error::Invalid("A classifier has intervals only for its probabilities.".into()));
        };
        ensure!(
            weights.is_none_or(
                |weights| weights.len() == table.rows() && weights.iter().all(|&weight| weight > 0.0)
            ),
            "sample_weight must have a positive weight for each row of X: at weight 0, noise has no bound."
        );
        let tail = tail(coverage)?;
        let precisions: Vec<f64> =
            self.stages[0].iter().flat_map(|chain| &chain.noise).map(|noise| 1.0 / noise).collect();
        self.by_block(table, 2, exec, |block, out| {
            block.sum_each_draw(&self.stages[0], exec)?;
            for (row, (sums, out)) in block.sums.chunks(precisions.len()).zip(out.chunks_mut(2)).enumerate() {
                let sharpness = weights.map_or(1.0, |weights| {
                    (weights[block.index * ROWS + row].sqrt() / weight.sqrt()).clamp(1e-100, 1e100)
                });
                let draws: Vec<f64> = sums.iter().map(|&sum| sum.into()).collect();
                let ends = dispatch!(_simd => tail.of_mixture(&draws, &precisions, sharpness));
                out.copy_from_slice(&ends.map(|end| center + scale * end));
            }
            Ok(())
        })
    }

    /// How many leading outputs follow from the others, and are not worth their memory.
    pub(super) fn implied(&self) -> usize {
        usize::from(matches!(self.response, Response::Class { classes: 2, .. }))
    }

    /// Has `reducer` turn each row's draws of each output after the `skipped` into `width` values.
    fn reduce(
        &self,
        table: &Table,
        skipped: usize,
        width: usize,
        exec: &Exec,
        reducer: impl Fn(&[f64], &mut [f64]) + Sync,
    ) -> Result<Prediction> {
        let outputs = if let Response::Class { classes, .. } = self.response { classes - skipped } else { 1 };
        let count = self.chains * self.draws;
        self.by_block(table, outputs * width, exec, |block, out| {
            let mut emit = |row: usize, output: u32, draws: &[f64]| {
                if let Some(output) = (output as usize).checked_sub(skipped) {
                    reducer(draws, &mut out[(row * outputs + output) * width..][..width]);
                }
            };
            let mut draws = vec![0.0; count];
            match &self.response {
                Response::Value { center, scale, .. } => {
                    block.sum_each_draw(&self.stages[0], exec)?;
                    for (row, sums) in block.sums.chunks(count).enumerate() {
                        draws.iter_mut().zip(sums).for_each(|(draw, &sum)| *draw = center + scale * f64::from(sum));
                        emit(row, 0, &draws);
                    }
                }
                Response::Class { order, offsets, .. } => {
                    let mut rests = vec![1.0; block.rows * count];
                    for ((chains, offset), &class) in self.stages.iter().zip(offsets).zip(order) {
                        block.sum_each_draw(chains, exec)?;
                        for (row, (sums, rests)) in block.sums.chunks(count).zip(rests.chunks_mut(count)).enumerate() {
                            dispatch!(_simd => for ((draw, rest), &sum) in draws.iter_mut().zip(rests).zip(sums) {
                                (*draw, *rest) = share_out(*rest, offset + f64::from(sum));
                            });
                            emit(row, class, &draws);
                        }
                    }
                    rests.chunks(count).enumerate().for_each(|(row, rests)| emit(row, order[offsets.len()], rests));
                }
            }
            Ok(())
        })
    }

    /// Has `predict` fill in `width` zeros for each row of each block.
    fn by_block(
        &self,
        table: &Table,
        width: usize,
        exec: &Exec,
        predict: impl Fn(&mut Block, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Prediction> {
        let (rows, (tested, places)) = (Rows::Range(0..table.rows()), self.tested());
        let mut values = crate::room::results(rows.len(), width)?;
        let features = self.schema.bind(table, &rows, exec)?;
        let columns = &Binned::columns(tested.like(&features, rows, exec)?);
        let blocks = PerWorker::new(exec);
        let make = || Block {
            columns,
            places,
            index: 0,
            rows: 0,
            marks: Vec::new(),
            regions: Vec::new(),
            sums: Vec::new(),
        };
        exec.try_map(values.chunks_mut(ROWS * width).enumerate(), |(index, out), worker| {
            blocks.with(worker, make, |block| {
                (block.index, block.rows) = (index, out.len() / width);
                predict(block, out)
            })
        })?;
        Ok(Prediction { values, width, unseen: features.unseen().to_vec() })
    }
}

/// Parts the chance that remains at a stage into that of its class and that of the later ones.
#[inline(always)]
pub(super) fn share_out(rest: f64, probit: f64) -> (f64, f64) {
    // The smaller chance would be lost if it were taken from the larger.
    let small = rest * normal(probit.abs()).1;
    if probit > 0.0 { (rest - small, small) } else { (small, rest - small) }
}

fn tail(coverage: f64) -> Result<Tail> {
    ensure!(
        0.0 < coverage && coverage < 1.0,
        "coverage is {coverage}, but must be between 0 and 1, such as 0.9."
    );
    Ok(Tail::new(coverage))
}
