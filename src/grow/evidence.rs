//! How far to believe a split by levels.
//!
//! Ordering m levels by their own rows' targets gains about m times the noise even when the
//! column is random, so it would win splits that it does not deserve. Its gain is therefore
//! scaled by the share of the spread between levels that chance does not explain.

use super::screen::{Column, Signal, screen};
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
        let signals = if unordered.is_empty() { Vec::new() } else { Signal::all(target) };
        let weighed = exec.try_map(&unordered, |&(at, _), _| {
            let Column { codes, count, .. } = columns[at];
            let mut counts = vec![0; count];
            (0..rows).for_each(|row| counts[codes.get(row) as usize] += 1);
            let mut evidence = Self::doubted(counts);
            for signal in &signals {
                let weighted = signal.weighted(target, weights, rows);
                evidence.weigh(weighted.enumerate().map(|(row, pair)| (codes.get(row), pair)));
            }
            Ok(evidence)
        })?;
        let screen = |doubted: &[usize]| screen(columns, doubted, (target, &signals), rows, exec);
        Self::settle(columns.len(), unordered, weighed, rows, screen)
    }

    /// From each code's rows, before any weighing.
    pub fn doubted(rows: Vec<u32>) -> Self {
        Self { trust: 0.0, proven: 0.0, rows, is_plausible: false }
    }

    /// Ends the gathering. `unordered` has the place and the levels of each `weighed` column.
    pub fn settle(
        columns: usize,
        unordered: Vec<(usize, usize)>,
        mut weighed: Vec<Self>,
        rows: usize,
        screen: impl FnOnce(&[usize]) -> Result<Vec<bool>>,
    ) -> Result<Vec<Option<Box<Self>>>> {
        let mut all = vec![None; columns];
        let is_within = |levels: usize, most: &(usize, usize)| rows <= most.0 && levels <= most.1;
        let is_believable = |levels| BELIEVED.iter().any(|most| is_within(levels, most));
        let may_gain = |levels| is_believable(levels) || rows as f64 >= HARMLESS_ROWS * levels as f64;
        let pairs = unordered.iter().zip(&mut weighed);
        let (doubted, pending): (Vec<_>, Vec<_>) = pairs
            .filter(|((_, levels), evidence)| !evidence.is_plausible && may_gain(*levels))
            .map(|((at, _), evidence)| (at, evidence))
            .unzip();
        if !doubted.is_empty() {
            let signs = screen(&doubted)?;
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

    /// Whether more weighing could change it.
    pub fn is_open(&self) -> bool {
        self.proven < 0.99
    }

    /// Raises the trust if the levels explain a target. `rows` yields each row's code, with its
    /// weight and weighted target.
    pub fn weigh(&mut self, rows: impl Iterator<Item = (u32, [f64; 2])> + Clone) {
        if self.is_open() {
            self.judge(&moments(self.rows.len(), totals(rows.clone().map(|row| row.1)), rows));
        }
    }

    /// The same from each level's [`moments`].
    pub fn judge(&mut self, moments: &[[f64; 5]]) {
        if !self.is_open() {
            return;
        }
        let (noise_share, deviations) = spread(moments);
        if deviations > MARGIN {
            self.trust = self.trust.max(1.0 - noise_share);
        }
        if deviations > PROOF {
            self.proven = self.trust;
        }
        self.is_plausible |= self.trust > 0.0;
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
        let held: u64 = codes.map(|code| u64::from(self.rows[code])).sum();
        let whole = (rows / (sampled * held as f64)).min(1.0);
        let by_chance = (freedom + (MARGIN - self.trust) * (2.0 * freedom).sqrt())
            * (1.0 - self.trust * whole)
            - self.proven * NUMERIC_LUCK;
        let belief = if by_chance <= 0.0 { 1.0 } else { 1.0 - by_chance / spread };
        let is_harmless = self.is_plausible && rows * whole >= HARMLESS_ROWS * levels;
        let least = if is_harmless { 1.0 } else { self.proven } / levels;
        Belief { factor: belief.max(least), is_chance: belief.max(self.trust) <= 0.0 }
    }
}

/// The sums of the rows' weights and weighted targets.
pub fn totals(rows: impl Iterator<Item = [f64; 2]>) -> [f64; 2] {
    rows.fold([0.0; 2], |[weight, sum], row| [weight + row[0], sum + row[1]])
}

/// Each level's rows, weight, and sums of the first, second and fourth powers of the targets,
/// centred by the [`totals`] of all rows.
pub fn moments(
    levels: usize,
    [weight, sum]: [f64; 2],
    rows: impl Iterator<Item = (u32, [f64; 2])>,
) -> Vec<[f64; 5]> {
    let mut moments = vec![[0.0; 5]; levels];
    for (level, [row_weight, value]) in rows {
        let centred = value - row_weight * sum / weight;
        let terms = [1.0, row_weight, centred, centred * centred, (centred * centred) * (centred * centred)];
        moments[level as usize].iter_mut().zip(terms).for_each(|(moment, term)| *moment += term);
    }
    moments
}

/// The share of the spread between levels that is noise, and the spread's standard deviations above chance.
fn spread(moments: &[[f64; 5]]) -> (f64, f64) {
    // `signal` sums the products of pairs of rows in a level, which is 0 on average by chance.
    let (mut signal, mut variance, mut between, mut within) = (0.0, 0.0, 0.0, 0.0);
    for [rows, weight, sum, squares, fourths] in
        moments.iter().filter(|level| level[0] > 1.0 && level[1] > 0.0)
    {
        signal += (sum * sum - squares) / weight;
        variance += 2.0 * (squares * squares - fourths) / (weight * weight);
        between += sum * sum / weight;
        within += (squares * rows - sum * sum) / ((rows - 1.0) * weight);
    }
    ((within / between).clamp(0.0, 1.0), signal / variance.sqrt())
}
