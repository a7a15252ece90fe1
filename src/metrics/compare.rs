//! Two scores for the same rows: the areas under their ROC curves, and how surely they differ.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::delong::class_variance;
use super::sample::{Sample, Scores};
use super::sweep::sweep_entries;
use crate::{Exec, Result};

/// Of the first area, the second, and the first less the second. What is undefined is NaN.
#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    pub estimates: [f64; 3],
    pub variances: [f64; 3],
}

impl<'a> Sample<'a> {
    pub fn compare(&self, second: Scores<'a>, exec: &Exec) -> Result<Comparison> {
        let both = [self.placements(exec)?, self.with_scores(second)?.placements(exec)?];
        let placements = |row: usize| {
            let [first, second] = both.each_ref().map(|each| f64::from_bits(each[row].load(Relaxed)));
            [first, second, first - second]
        };
        let sums = self.sum_by_class(exec, |row, _, weight| {
            let [first, second, gap] = placements(row);
            [weight * first, weight * second, weight * gap, weight]
        })?;
        let means = sums.map(|sums| [0, 1, 2].map(|which| sums[which] / sums[3]));
        let spreads = self.sum_by_class(exec, |row, class, weight| {
            let (own, square) = (placements(row), weight * weight);
            let spread = |which: usize| square * (own[which] - means[class][which]).powi(2);
            [spread(0), spread(1), spread(2), square]
        })?;
        let variance = |class: usize, which: usize| {
            class_variance(spreads[class][which], sums[class][3], spreads[class][3])
        };
        let area = |which: usize| means[0][which] / (means[0][which] + means[1][which]);
        Ok(Comparison {
            estimates: [area(0), area(1), means[0][2]],
            variances: [0, 1, 2].map(|which| variance(0, which) + variance(1, which)),
        })
    }

    /// The bits of each row's placement. Threads write to rows all over, so these are atomic.
    fn placements(&self, exec: &Exec) -> Result<Vec<AtomicU64>> {
        let placements: Vec<_> = (0..self.rows()).map(|_| AtomicU64::new(0)).collect();
        sweep_entries::<usize, ()>(self, exec, |segment, entries, _| {
            let mut passed = segment.above;
            for (at, tied) in entries.chunk_by(|a, b| a.0 >> 1 == b.0 >> 1).enumerate() {
                let weights = segment.weights.map(|weights| weights[at]);
                let shares =
                    [1, 0].map(|other| (passed[other] + 0.5 * weights[other]) / segment.totals[other]);
                for &(word, row) in tied {
                    placements[row].store(shares[(word & 1) as usize].to_bits(), Relaxed);
                }
                passed = [passed[0] + weights[0], passed[1] + weights[1]];
            }
        })?;
        Ok(placements)
    }

    /// `terms` gets a row, its class and its weight.
    fn sum_by_class(
        &self,
        exec: &Exec,
        terms: impl Fn(usize, usize, f64) -> [f64; 4] + Sync,
    ) -> Result<[[f64; 4]; 2]> {
        let add =
            |sums: &mut [f64], terms: &[f64]| sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        let parts = exec.try_map(self.chunks(), |rows, _| {
            let mut sums = [[0.0; 4]; 2];
            for row in rows {
                let class = self.class(row);
                add(&mut sums[class], &terms(row, class, self.weight(row)));
            }
            Ok(sums)
        })?;
        let mut sums = [[0.0; 4]; 2];
        parts.iter().for_each(|part| add(sums.as_flattened_mut(), part.as_flattened()));
        Ok(sums)
    }
}
