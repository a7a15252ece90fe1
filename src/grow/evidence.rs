//! How far to believe a split by levels.
//!
//! Ordering m levels by their own rows' targets gains about m times the noise even when the
//! column is random, so it would win splits that it does not deserve. Its gain is therefore
//! scaled by the share of the spread between levels that chance does not explain.

use crate::data::codes::Codes;

/// Standard deviations above chance that a spread must be. A trusted column needs one fewer.
const MARGIN: f64 = 3.0;
/// A column with a proven effect is allowed about the luck that a numeric column has.
const NUMERIC_LUCK: f64 = 12.0;
/// With whole levels of this many rows, a chance split does no harm, and it may reveal an interaction.
const HARMLESS_ROWS: f64 = 64.0;
/// Up to these rows and levels a column is taken at its word. Two levels are only a flag, and
/// on a small table no test could pass.
const BELIEVED: [(usize, usize); 3] = [(usize::MAX, 2), (256, 8), (32, 32)];

/// What all the training rows say about one categorical column.
pub struct Evidence {
    /// The share of the spread between levels that is taken for real effects.
    trust: f64,
    /// Each code's rows; empty if the column is always believed.
    rows: Vec<u32>,
}

#[derive(Clone, Copy)]
pub struct Belief {
    /// For the split's gain. At 0 the split is not made.
    pub factor: f64,
    /// Whether nothing speaks for the column, so that it should not crowd out another.
    pub is_chance: bool,
}

impl Evidence {
    /// `levels` counts pooled levels one by one. `codes` has `rows` codes under `count`.
    pub fn new(levels: usize, codes: &Codes, count: usize, rows: usize) -> Self {
        if BELIEVED.iter().any(|most| rows <= most.0 && levels <= most.1) {
            return Self { trust: 1.0, rows: Vec::new() };
        }
        let mut counts = vec![0; count];
        (0..rows).for_each(|row| counts[codes.get(row) as usize] += 1);
        Self { trust: 0.0, rows: counts }
    }

    pub fn is_tested(&self) -> bool {
        !self.rows.is_empty()
    }

    pub fn doubt(&self) -> f64 {
        1.0 - self.trust
    }

    /// Raises the trust if the levels explain a target. `rows` yields each row's code, weight
    /// and weighted target.
    pub fn weigh(&mut self, rows: impl Iterator<Item = (u32, f64, f64)> + Clone) {
        if self.doubt() > 0.01 {
            self.trust = self.trust.max(1.0 - noise_share(self.rows.len(), rows));
        }
    }

    /// How to take a node that has `rows` rows with these `codes`.
    /// `spread` is in units of one row's noise, and the tree
    /// was given `sampled` of the training rows.
    pub fn belief(
        &self,
        codes: impl ExactSizeIterator<Item = usize>,
        rows: f64,
        sampled: f64,
        spread: f64,
    ) -> Belief {
        let (levels, freedom) = (codes.len() as f64, codes.len() as f64 - 1.0);
        // Trust was earned on whole levels, so it counts only as far as the node holds them whole.
        let whole = (rows / (sampled * codes.map(|code| f64::from(self.rows[code])).sum::<f64>())).min(1.0);
        let by_chance = (freedom + (MARGIN - self.trust) * (2.0 * freedom).sqrt())
            * (1.0 - self.trust * whole)
            - self.trust * NUMERIC_LUCK;
        let belief = if by_chance <= 0.0 { 1.0 } else { 1.0 - by_chance / spread };
        let least = if rows * whole >= HARMLESS_ROWS * levels { 1.0 } else { self.trust } / levels;
        Belief { factor: belief.max(least), is_chance: belief.max(self.trust) <= 0.0 }
    }
}

/// The share of the spread between levels that is noise, or 1 if all of it may be.
/// `rows` yields each row's level, weight and weighted target.
fn noise_share(levels: usize, rows: impl Iterator<Item = (u32, f64, f64)> + Clone) -> f64 {
    let (weight, sum) = rows.clone().fold((0.0, 0.0), |(weight, sum), row| (weight + row.1, sum + row.2));
    let mut moments = vec![[0.0; 5]; levels];
    for (level, row_weight, value) in rows {
        let centred = value - row_weight * sum / weight;
        let terms = [1.0, row_weight, centred, centred * centred, (centred * centred) * (centred * centred)];
        moments[level as usize].iter_mut().zip(terms).for_each(|(moment, term)| *moment += term);
    }
    // `signal` sums the products of pairs of rows in a level, which is 0 on average by chance.
    let (mut signal, mut variance, mut between, mut within) = (0.0, 0.0, 0.0, 0.0);
    for [rows, weight, sum, squares, fourths] in
        moments.into_iter().filter(|level| level[0] > 1.0 && level[1] > 0.0)
    {
        signal += (sum * sum - squares) / weight;
        variance += 2.0 * (squares * squares - fourths) / (weight * weight);
        between += sum * sum / weight;
        within += (squares * rows - sum * sum) / ((rows - 1.0) * weight);
    }
    if signal > MARGIN * variance.sqrt() { (within / between).clamp(0.0, 1.0) } else { 1.0 }
}
