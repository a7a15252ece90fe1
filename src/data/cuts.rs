//! Chooses the edges of boosting's bins. A value equal to a cut is in the bin below it.
//!
//! Invariant: a sparse column gets the cuts of its dense copy, to the bit.

use super::distinct::Distinct;

use super::Rows;
use super::features::Values;
use crate::rng::{Purpose, Rng};

/// Columns with up to this many distinct values are counted whole, by hashing.
pub(super) const FEW_DISTINCT: usize = 4096;
/// The others are cut at the quantiles of at most this many rows.
const SAMPLE: usize = 200_000;

/// Sorts as the number does, with -0 equal to 0.
#[inline(always)]
pub(super) fn ordered_bits(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
}

#[inline(always)]
pub(super) fn from_ordered_bits(key: u64) -> f64 {
    f64::from_bits(key ^ ((!key as i64 >> 63) as u64 | 1 << 63))
}

/// A threshold that `low` is at or under and `high` is over: the midpoint, if there is one.
pub fn between(low: f64, high: f64) -> f64 {
    let middle = low / 2.0 + high / 2.0;
    if low <= middle && middle < high { middle } else { low }
}

/// Distinct values in ascending order, each with its weight.
type Tally = Vec<(f64, f64)>;

pub(super) struct Cutter<'a> {
    rows: &'a Rows<'a>,
    weights: Option<&'a [f64]>,
    total_weight: f64,
    /// The places of the sampled rows, their rows in the table, and their total weight.
    sample: (Vec<u32>, Vec<u32>, f64),
    max_bins: usize,
    least_rows: usize,
}

impl<'a> Cutter<'a> {
    pub fn new(
        rows: &'a Rows<'a>,
        weights: Option<&'a [f64]>,
        max_bins: usize,
        least_rows: usize,
        seed: u64,
    ) -> Self {
        let size = SAMPLE.max(16 * max_bins).min(rows.len());
        let chosen = Rng::new(seed, Purpose::BinSample, 0).choose(size, rows.len());
        let places: Vec<u32> = (0..rows.len() as u32).filter(|&place| chosen[place as usize]).collect();
        let sampled = places.iter().map(|&place| rows.get(place as usize) as u32).collect();
        let sample_weight =
            weights.map_or(size as f64, |weights| places.iter().map(|&place| weights[place as usize]).sum());
        let total_weight = weights.map_or(rows.len() as f64, |weights| weights.iter().sum());
        Self { rows, weights, total_weight, sample: (places, sampled, sample_weight), max_bins, least_rows }
    }

    /// None if no split of this column could leave `least_rows` on each side.
    pub fn cuts(&self, values: &Values) -> Option<Vec<f64>> {
        let enough_nonzero = self.least_rows.min(FEW_DISTINCT);
        if matches!(values, Values::Sparse(entries) if entries.len() < enough_nonzero) {
            return None;
        }
        let (counted, nonzero, complete) = self.count(values);
        let tally = if complete {
            if nonzero < enough_nonzero || (counted.len() == 1 && nonzero == self.rows.len()) {
                return None;
            }
            with_zero(counted, nonzero < self.rows.len(), self.total_weight)
        } else {
            self.tally_sample(values, counted)
        };
        Some(quantile_cuts(&tally, self.max_bins))
    }

    fn weight(&self, place: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[place])
    }

    /// The nonzero values, NaN among them; how many rows have one; and whether all were read.
    fn count(&self, values: &Values) -> (Tally, usize, bool) {
        let limit = FEW_DISTINCT.max(self.max_bins + 1);
        let (mut distinct, mut nonzero) = (Distinct::new(), 0);
        let mut weights = vec![0.0; limit.min(values.len()) + 2];
        distinct.number(0f64.to_bits());
        let mut add = |place: usize, value: f64| {
            let number = distinct.number((if value.is_nan() { f64::NAN } else { value + 0.0 }).to_bits());
            weights[number] += self.weight(place);
            nonzero += usize::from(number != 0);
            number <= limit
        };
        let complete = match values {
            Values::Dense(view) => view.all(self.rows, add),
            Values::Sparse(entries) => entries.iter().all(|&(place, value)| add(place as usize, value)),
        };
        let mut tally: Tally =
            distinct.keys().iter().map(|&bits| f64::from_bits(bits)).zip(weights).skip(1).collect();
        tally.sort_unstable_by_key(|entry| ordered_bits(entry.0));
        (tally, nonzero, complete)
    }

    /// The values in `seen` join with no weight, so a sample cannot make a column look constant.
    fn tally_sample(&self, values: &Values, seen: Tally) -> Tally {
        let (places, rows, total) = &self.sample;
        let mut sampled: Vec<(u32, f64)> = match values {
            Values::Dense(view) => places.iter().copied().zip(view.to_vec(&Rows::List(rows))).collect(),
            Values::Sparse(entries) => {
                entries.iter().copied().filter(|entry| places.binary_search(&entry.0).is_ok()).collect()
            }
        };
        sampled.retain(|entry| entry.1 != 0.0);
        let key = |value: f64| ordered_bits(if value.is_nan() { f64::NAN } else { value });
        let mut tally: Tally = if self.weights.is_some() {
            let mut keyed: Vec<_> =
                sampled.iter().map(|&(place, value)| (key(value), self.weight(place as usize))).collect();
            keyed.sort_unstable_by_key(|entry| entry.0);
            let run =
                |run: &[(u64, f64)]| (from_ordered_bits(run[0].0), run.iter().map(|entry| entry.1).sum());
            keyed.chunk_by(|a, b| a.0 == b.0).map(run).collect()
        } else {
            let mut keys: Vec<u64> = sampled.iter().map(|entry| key(entry.1)).collect();
            keys.sort_unstable();
            keys.chunk_by(|a, b| a == b).map(|run| (from_ordered_bits(run[0]), run.len() as f64)).collect()
        };
        if tally.len() < seen.len() {
            tally.extend(seen.into_iter().map(|(value, _)| (value, 0.0)));
            tally.sort_by_key(|entry| ordered_bits(entry.0));
            tally.dedup_by_key(|entry| entry.0.to_bits());
        }
        with_zero(tally, sampled.len() < places.len(), *total)
    }
}

/// Gives zero the weight that the other values leave, then drops NaN, which sorts last.
fn with_zero(mut tally: Tally, has_zero: bool, total: f64) -> Tally {
    if has_zero {
        let weight = (total - tally.iter().map(|entry| entry.1).sum::<f64>()).max(0.0);
        tally.insert(tally.partition_point(|entry| entry.0 < 0.0), (0.0, weight));
    }
    tally.pop_if(|entry| entry.0.is_nan());
    tally
}

/// scikit-learn's cuts, and one more under a value that holds most of the weight: without
/// it, rarer values below that one could never be split off.
fn quantile_cuts(tally: &Tally, max_bins: usize) -> Vec<f64> {
    if tally.len() <= max_bins {
        return tally.windows(2).map(|pair| between(pair[0].0, pair[1].0)).collect();
    }
    let (total, bins) = (tally.iter().map(|entry| entry.1).sum::<f64>(), max_bins as f64);
    let (mut cuts, mut below, mut quantile) = (Vec::new(), 0.0, 1.0);
    for pair in tally.windows(2) {
        let [(value, weight), (next, _)] = *pair else { unreachable!("windows of two") };
        below += weight;
        while quantile < bins && quantile * total <= below * bins {
            cuts.push(if quantile * total == below * bins { between(value, next) } else { value });
            quantile += 1.0;
        }
    }
    cuts.dedup();
    if let Some(pair) = tally.windows(2).find(|pair| 2.0 * pair[1].1 > total)
        && cuts.len() + 1 < max_bins
        && !cuts.iter().any(|&cut| pair[0].0 <= cut && cut < pair[1].0)
    {
        let cut = between(pair[0].0, pair[1].0);
        cuts.insert(cuts.partition_point(|&other| other < cut), cut);
    }
    if cuts.is_empty() {
        cuts.push(between(tally[tally.len() - 2].0, tally[tally.len() - 1].0));
    }
    cuts
}
