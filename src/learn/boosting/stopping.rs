//! Early stopping, and the rows held out for it.

use crate::Result;
use crate::data::{Dataset, Target};
use crate::error::ensure;
use crate::rng::{Purpose, Rng};

#[derive(Clone, Copy, Debug)]
pub enum Validation {
    /// Judge by the training rows.
    None,
    /// Hold out this share of the rows, the same share of each class.
    Share(f64),
    /// Hold out this many rows, likewise.
    Rows(usize),
}

/// Each kind of tree stops by the rule of its scikit-learn namesake.
#[derive(Clone, Copy, Debug)]
pub struct EarlyStopping {
    pub validation: Validation,
    pub patience: usize,
    pub tolerance: f64,
}

impl EarlyStopping {
    /// None of the last `patience` scores beats the one before them by `tolerance`.
    pub(super) fn has_stalled(&self, scores: &[f64]) -> bool {
        let Some(before) = scores.len().checked_sub(self.patience.saturating_add(1)) else { return false };
        !scores[before + 1..].iter().any(|&score| score > scores[before] + self.tolerance)
    }

    /// Classic boosting's rule: the latest score beats none of the `patience` before it.
    pub(super) fn has_fallen(&self, scores: &[f64]) -> bool {
        let [_, earlier @ .., latest] = scores else { return false };
        earlier.len() >= self.patience
            && !earlier[earlier.len() - self.patience..].iter().any(|score| latest - self.tolerance > *score)
    }

    /// The places of the training rows and of the held-out ones. Every class keeps a row in training.
    pub fn split(&self, data: &Dataset, seed: u64) -> Result<Option<[Vec<u32>; 2]>> {
        let rows = data.rows().len();
        let wanted = match self.validation {
            Validation::None => return Ok(None),
            Validation::Share(share) => (share * rows as f64).ceil() as usize,
            Validation::Rows(rows) => rows,
        };
        let (labels, classes) = match &data.target {
            Target::Classes(outputs) => (Some(&outputs[0].labels), outputs[0].classes),
            Target::Values(_) => (None, 1),
        };
        let class = |row: usize| labels.map_or(0, |labels| labels[row] as usize);
        let mut unseen = vec![0; classes];
        (0..rows).for_each(|row| unseen[class(row)] += 1);
        let mut before = 0;
        let share_of = |count: &usize| {
            let share = |rows_so_far: usize| rows_so_far * wanted.min(rows) / rows;
            before += count;
            (share(before) - share(before - count)).min(count.saturating_sub(1))
        };
        let mut to_hold: Vec<usize> = unseen.iter().map(share_of).collect();
        ensure!(
            wanted < rows && to_hold.iter().any(|&count| count > 0),
            "validation_fraction cannot hold out {wanted} of these {rows} rows and leave each class a row to train on. \
             Change it, or turn early stopping off."
        );
        let (mut rng, mut parts) = (Rng::new(seed, Purpose::Validation, 0), [Vec::new(), Vec::new()]);
        for row in 0..rows {
            let held = usize::from(rng.below(unseen[class(row)]) < to_hold[class(row)]);
            unseen[class(row)] -= 1;
            to_hold[class(row)] -= held;
            parts[held].push(row as u32);
        }
        Ok(Some(parts))
    }
}
