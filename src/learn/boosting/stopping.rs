//! Early stopping, and the rows held out for it.

use serde::{Deserialize, Serialize};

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

    /// The places of the training rows and of the held-out ones.
    pub fn split(&self, data: &Dataset, seed: u64) -> Result<Option<[Vec<u32>; 2]>> {
        let (rows, labels) = (data.rows().len(), labels_of(&data.target));
        let mut counts = vec![
            if labels.is_some() { 0 } else { rows };
            data.target.class_counts().first().map_or(1, |&classes| classes)
        ];
        labels.into_iter().flatten().for_each(|&label| counts[label as usize] += 1);
        Ok(self.holding(counts, seed)?.map(|mut holding| holding.deal(labels, rows)))
    }

    /// From each class's rows, or those of a regression. Every class keeps a row in training.
    pub fn holding(&self, unseen: Vec<usize>, seed: u64) -> Result<Option<Holding>> {
        let rows: usize = unseen.iter().sum();
        let wanted = match self.validation {
            Validation::None => return Ok(None),
            Validation::Share(share) => (share * rows as f64).ceil() as usize,
            Validation::Rows(rows) => rows,
        };
        let mut before = 0;
        let share_of = |count: &usize| {
            let share = |rows_so_far: usize| rows_so_far * wanted.min(rows) / rows;
            before += count;
            (share(before) - share(before - count)).min(count.saturating_sub(1))
        };
        let to_hold: Vec<usize> = unseen.iter().map(share_of).collect();
        ensure!(
            wanted < rows && to_hold.iter().any(|&count| count > 0),
            "validation_fraction cannot hold out {wanted} of these {rows} rows and leave each class a row to train on. \
             Change it, or turn early stopping off."
        );
        Ok(Some(Holding { rng: Rng::new(seed, Purpose::Validation, 0), unseen, to_hold }))
    }
}

pub fn labels_of(target: &Target) -> Option<&[u32]> {
    if let Target::Classes(outputs) = target { Some(&outputs[0].labels) } else { None }
}

/// Holds out rows as they come, so that one partition can go on where another stopped.
#[derive(Clone, Serialize, Deserialize)]
pub struct Holding {
    rng: Rng,
    /// For each class.
    unseen: Vec<usize>,
    to_hold: Vec<usize>,
}

impl Holding {
    /// The places, among the next `rows`, of the training rows and of the held-out ones.
    pub fn deal(&mut self, labels: Option<&[u32]>, rows: usize) -> [Vec<u32>; 2] {
        let (Self { rng, unseen, to_hold }, mut parts) = (self, [Vec::new(), Vec::new()]);
        for row in 0..rows {
            let class = labels.map_or(0, |labels| labels[row] as usize);
            let held = usize::from(rng.below(unseen[class]) < to_hold[class]);
            unseen[class] -= 1;
            to_hold[class] -= held;
            parts[held].push(row as u32);
        }
        parts
    }

    /// How many rows are yet to be held out.
    pub fn left(&self) -> usize {
        self.to_hold.iter().sum()
    }
}
