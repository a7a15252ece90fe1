//! How far to believe a split by levels.
//!
//! Ordering m levels by their own rows' targets gains about m times the noise even when the
//! column is random, so it would win splits that it does not deserve. Its gain is therefore
//! scaled by the share of the spread between levels that chance does not explain.

use super::screen::{Column, screen, signals};
use crate::data::Target;
use crate::{Exec, Result};

/// Standard deviations above chance that a spread must be. A trusted column needs one fewer.
const MARGIN: f64 = 3.0;
/// At this many standard deviations an effect is proven, and its column is allowed about the luck
/// that a numeric column has.
const PROOF: f64 = 5.0;
const NUMERIC_LUCK: f64 = 12.0;
/// With whole levels of this many rows, a chance split does little harm, and it may reveal an interaction.
const HARMLESS_ROWS: f64 = 64.0;
/// Up to these rows and levels a column is taken at its word, because no test could pass.
const UNTESTABLE: (usize, usize) = (32, 32);
/// Up to these it is once it shows any sign of mattering: so few levels have little room for luck.
const BELIEVED: [(usize, usize); 2] = [(usize::MAX, 2), (256, 8)];

/// What all the training rows say about one categorical column.
#[derive(Clone)]
pub struct Evidence {
    /// The share of the spread between levels that is taken for real effects.
    trust: f64,
    /// The trust, once the effect is proven.
    proven: f64,
    /// Each code's rows; empty if the column is always believed.
    rows: Vec<u32>,
    /// Whether it shows any sign of mattering, if only together with other columns.
    is_plausible: bool,
}

#[derive(Clone, Copy)]
pub struct Belief {
    /// For the split's gain. At 0 the split is not made.
    pub factor: f64,
    /// Whether nothing speaks for the column, so that it should not crowd out another.
    pub is_chance: bool,
}

impl Evidence {
    /// For each column that splits by subsets of levels, what `rows` training rows say about it.
    pub fn gather(
        columns: &[Column],
        target: &Target,
        weights: Option<&[f64]>,
        rows: usize,
        exec: &Exec,
    ) -> Result<Vec<Option<Box<Self>>>> {
        let unordered: Vec<_> =
            columns.iter().enumerate().filter_map(|(at, column)| Some((at, column.levels?))).collect();
        let mut all: Vec<_> = columns.iter().map(|_| None).collect();
        if unordered.is_empty() {
            return Ok(all);
        }
        let (signals, weight) = (signals(target), |row| weights.map_or(1.0, |weights| weights[row]));
        let mut weighed = exec.try_map(&unordered, |&(at, _), _| {
            let Column { codes, count, .. } = columns[at];
            let mut evidence = Self { trust: 0.0, proven: 0.0, rows: vec![0; count], is_plausible: false };
            (0..rows).for_each(|row| evidence.rows[codes.get(row) as usize] += 1);
            for signal in &signals {
                evidence.weigh((0..rows).map(|row| (codes.get(row), weight(row), weight(row) * signal(row))));
            }
            Ok(evidence)
        })?;
        let is_within = |levels: usize, most: &(usize, usize)| rows <= most.0 && levels <= most.1;
        let is_believable = |levels| BELIEVED.iter().any(|most| is_within(levels, most));
        let may_gain = |levels| is_believable(levels) || rows as f64 >= HARMLESS_ROWS * levels as f64;
        let pairs = unordered.iter().zip(&mut weighed);
        let (doubted, pending): (Vec<_>, Vec<_>) = pairs
            .filter(|((_, levels), evidence)| !evidence.is_plausible && may_gain(*levels))
            .map(|((at, _), evidence)| (at, evidence))
            .unzip();
        if !doubted.is_empty() {
            let signs = screen(columns, &doubted, target, rows, exec)?;
            pending.into_iter().zip(signs).for_each(|(evidence, sign)| evidence.is_plausible = sign);
        }
        for ((at, levels), mut evidence) in unordered.into_iter().zip(weighed) {
            if is_within(levels, &UNTESTABLE) || (evidence.is_plausible && is_believable(levels)) {
                evidence = Self { trust: 1.0, proven: 1.0, rows: Vec::new(), is_plausible: true };
            }
            all[at] = Some(Box::new(evidence));
        }
        Ok(all)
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
        if self.proven < 0.99 {
            let (noise_share, deviations) = spread(self.rows.len(), rows);
            if deviations > MARGIN {
                self.trust = self.trust.max(1.0 - noise_share);
            }
            if deviations > PROOF {
                self.proven = self.trust;
            }
            self.is_plausible |= self.trust > 0.0;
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
            - self.proven * NUMERIC_LUCK;
        let belief = if by_chance <= 0.0 { 1.0 } else { 1.0 - by_chance / spread };
        let is_harmless = self.is_plausible && rows * whole >= HARMLESS_ROWS * levels;
        let least = if is_harmless { 1.0 } else { self.proven } / levels;
        Belief { factor: belief.max(least), is_chance: belief.max(self.trust) <= 0.0 }
    }
}

/// The share of the spread between levels that is noise, and the spread's standard deviations above chance.
/// `rows` yields each row's level, weight and weighted target.
fn spread(levels: usize, rows: impl Iterator<Item = (u32, f64, f64)> + Clone) -> (f64, f64) {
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
    ((within / between).clamp(0.0, 1.0), signal / variance.sqrt())
}
