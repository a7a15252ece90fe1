//! Drawing and weighing rows for a tree.

use crate::data::{Labels, Target};
use crate::rng::Rng;
use crate::{Exec, Result};

/// Draws rows with replacement, in proportion to their weights.
pub struct Bootstrap {
    rows: usize,
    /// With unequal weights: their running sum, scaled to end at `rows`, and for each whole
    /// number the first row that ends beyond it.
    weighted: Option<(Vec<f64>, Vec<u32>)>,
}

impl Bootstrap {
    pub fn new(rows: usize, weights: Option<&[f64]>) -> Self {
        let unequal = weights.filter(|weights| weights.iter().any(|&weight| weight != weights[0]));
        let weighted = unequal.map(|weights| {
            let (mut running, scale) = (0.0, rows as f64 / weights.iter().sum::<f64>());
            let (mut ends, mut firsts) = (Vec::with_capacity(rows), vec![0; rows + 2]);
            for weight in weights {
                running += weight;
                ends.push(running * scale);
                firsts[((running * scale).ceil() as usize).min(rows + 1)] += 1;
            }
            ends[rows - 1] = f64::INFINITY;
            let mut ended = 0;
            for first in &mut firsts {
                ended += *first;
                *first = ended.min(rows as u32 - 1);
            }
            (ends, firsts)
        });
        Self { rows, weighted }
    }

    /// How many times each row is drawn.
    pub fn draw(&self, draws: usize, mut rng: Rng, exec: &Exec) -> Result<Vec<u32>> {
        const CHECK_EVERY: usize = 1 << 20;
        let mut counts = vec![0; self.rows];
        for done in (0..draws).step_by(CHECK_EVERY) {
            exec.check()?;
            for _ in done..draws.min(done + CHECK_EVERY) {
                let row = match &self.weighted {
                    None => rng.below(self.rows),
                    Some((ends, firsts)) => {
                        let point = rng.unit() * self.rows as f64;
                        // The first two steps take no branch, and are nearly always enough.
                        let mut row = firsts[point as usize] as usize;
                        row += usize::from(ends[row] <= point);
                        row += usize::from(ends[row] <= point);
                        row + ends[row..].iter().take_while(|&&end| end <= point).count()
                    }
                };
                counts[row] += 1;
            }
        }
        Ok(counts)
    }
}

/// Weights that apply within each tree, after its rows are drawn.
#[derive(Clone, Debug, Default)]
pub enum ClassWeights {
    #[default]
    Equal,
    /// One for each class of a single output.
    Given(Vec<f64>),
    /// Evens out the classes of each tree's own sample.
    BalancedSubsample,
}

impl ClassWeights {
    /// Each row's weight times its classes' weights, or None if classes weigh the same.
    pub(crate) fn of_rows(
        &self,
        target: &Target,
        draws: &[u32],
        weights: Option<&[f64]>,
    ) -> Option<Vec<f64>> {
        let (Target::Classes(outputs), Self::Given(_) | Self::BalancedSubsample) = (target, self) else {
            return None;
        };
        let mut weights = weights.map_or_else(|| vec![1.0; draws.len()], <[f64]>::to_vec);
        for Labels { labels, classes } in outputs {
            let mut by_class = vec![0.0; *classes];
            if let Self::Given(given) = self {
                by_class
                    .iter_mut()
                    .zip(given)
                    .for_each(|(weight, given)| *weight = given.max(f64::MIN_POSITIVE));
            } else {
                labels
                    .iter()
                    .zip(draws)
                    .for_each(|(&label, &draws)| by_class[label as usize] += f64::from(draws));
                let even = by_class.iter().sum::<f64>()
                    / by_class.iter().filter(|&&drawn| drawn > 0.0).count() as f64;
                by_class.iter_mut().for_each(|drawn| *drawn = even / drawn.max(1.0));
            }
            weights.iter_mut().zip(labels).for_each(|(weight, &label)| *weight *= by_class[label as usize]);
        }
        Some(weights)
    }
}
