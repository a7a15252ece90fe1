//! The node being searched, and how its cuts are scored.

use super::absolute::Medians;
use super::ahead::Ahead;
use super::stored::Stored;
use super::summary::Summary;
use super::{Ground, Thresholds};
use crate::dispatch;
use crate::kernel::Simd;
use crate::kernel::cells::{Prefixes, SUMS};
use crate::kernel::pairwise::MOST_ROWS;
use crate::kernel::scan::{Best, Least, Score, scan};
use crate::kernel::scores::{Entropy, Given, Misclassified, Order, Ordered, Poisson, Variance};
use crate::model::Criterion;

#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub thresholds: Thresholds,
    pub ground: &'a Ground<'a>,
    pub rows: &'a [u32],
    pub summary: &'a Summary,
    /// Set only for absolute error.
    pub medians: &'a Medians,
    /// Set only if a column is sparse.
    pub stored: &'a Stored,
    pub least: Least,
    /// The share of the training rows that the tree was given.
    pub sampled: f64,
    /// On the summary's scale.
    pub bounds: [f64; 2],
    /// For random thresholds.
    pub seed: u64,
}

impl Question<'_> {
    pub fn criterion(&self) -> Criterion {
        self.ground.growth.criterion
    }

    #[inline(always)]
    pub fn ahead(&self, feature: u32) -> Option<Ahead<'_>> {
        self.ground.is_far.then(|| Ahead::new(&self.ground.columns[feature as usize], self.rows))?
    }

    pub fn order(&self, feature: usize) -> Order {
        Order {
            sign: self.ground.growth.monotonic.get(feature).map_or(0.0, |&sign| sign.into()),
            bounds: self.bounds,
        }
    }

    #[inline(always)]
    pub fn scan_by<S: Simd>(
        &self,
        simd: S,
        score: impl Score,
        prefixes: &Prefixes,
        cuts: usize,
        to_beat: f64,
    ) -> Option<Best> {
        // Only the pairwise kernel shuffles cuts, and elsewhere in its nodes the rule picks the same.
        if self.summary.is_few && cuts <= MOST_ROWS {
            scan::<S, true>(simd, score, prefixes, 0..cuts, &self.summary.total, self.least, to_beat)
        } else {
            scan::<S, false>(simd, score, prefixes, 0..cuts, &self.summary.total, self.least, to_beat)
        }
    }

    /// The best of a feature's first so many cuts.
    #[inline(always)]
    pub fn scan<S: Simd>(
        &self,
        simd: S,
        feature: usize,
        prefixes: &Prefixes,
        cuts: usize,
        to_beat: f64,
    ) -> Option<Best> {
        if self.is_plain_variance() {
            self.scan_by(simd, Variance, prefixes, cuts, to_beat)
        } else {
            self.scan_otherwise(self.order(feature), prefixes, cuts, to_beat)
        }
    }

    /// Kept out of line, so that the usual criterion's code stays small.
    #[inline(never)]
    fn scan_otherwise(&self, order: Order, prefixes: &Prefixes, cuts: usize, to_beat: f64) -> Option<Best> {
        let Summary { total, ends, .. } = self.summary;
        dispatch!(simd => match self.criterion() {
            Criterion::Variance => self.scan_by(simd, Ordered(Variance, order), prefixes, cuts, to_beat),
            Criterion::Entropy => self.scan_by(simd, Ordered(Entropy::new(total, ends.len()), order), prefixes, cuts, to_beat),
            Criterion::Error => self.scan_by(simd, Ordered(Misclassified { ends }, order), prefixes, cuts, to_beat),
            Criterion::Poisson => self.scan_by(simd, Ordered(Poisson, order), prefixes, cuts, to_beat),
            Criterion::Absolute => self.scan_by(simd, Given, prefixes, cuts, to_beat),
        })
    }

    /// Whether several columns can be searched side by side.
    #[inline(always)]
    pub fn may_go_abreast(&self) -> bool {
        self.summary.is_few
            && (self.summary.has_one_lane() || self.summary.is_bytewise)
            && self.is_plain_variance()
    }

    #[inline(always)]
    fn is_plain_variance(&self) -> bool {
        self.criterion() == Criterion::Variance && self.ground.growth.monotonic.is_empty()
    }

    /// Where rows far outnumber a column's values, it is quickest to give each value a cell
    /// without first finding the node's range. This is the most values for which that holds.
    #[inline(always)]
    pub fn most_by_rank(&self) -> usize {
        if self.summary.is_few || !self.summary.has_one_lane() || self.criterion() == Criterion::Absolute {
            return 0;
        }
        match self.thresholds {
            Thresholds::Spread => (self.rows.len() / 2).min(1 << self.cell_bits()),
            Thresholds::All => self.rows.len() / 2,
            Thresholds::Random => 0,
        }
    }

    /// The base-2 logarithm of the most cells worth scanning, each of which costs a few rows.
    #[inline(always)]
    pub fn cell_bits(&self) -> u32 {
        match self.summary.total.len() - SUMS {
            1 => self.rows.len().ilog2().clamp(6, 10),
            lanes => (self.rows.len() / lanes).max(1).ilog2().clamp(5, 10),
        }
    }
}
