//! Chooses the edges of boosting's bins. A value equal to a cut is in the bin below it.
//!
//! Invariant: a sparse column gets the cuts of its dense copy, to the bit. So does a column in
//! partitions, but for the rounding of its weights' sums.

use serde::{Deserialize, Serialize};

use super::bins::{BLOCK_ROWS, Binning};
use super::distinct::Distinct;
use super::features::Values;
use super::{Rows, View};
use crate::kernel::rank::Float;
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

impl Binning {
    /// The stream that marks the sample among so many rows, and the sample's size.
    pub fn sample(&self, rows: usize) -> (Rng, usize) {
        (Rng::new(self.seed, Purpose::BinSample, 0), SAMPLE.max(16 * self.max_bins).min(rows))
    }

    fn most_counted(&self) -> usize {
        FEW_DISTINCT.max(self.max_bins + 1)
    }

    /// A column with fewer values that are not 0 cannot be split.
    pub(super) fn least_nonzero(&self) -> usize {
        self.least_rows.min(FEW_DISTINCT)
    }

    /// None if no split of this column could leave `least_rows` on each side.
    pub(super) fn cuts(
        &self,
        [all, sample]: [Amount; 2],
        Counted { mut tally, nonzero, complete }: Counted,
        sampled: impl FnOnce() -> Sampled,
    ) -> Option<Vec<f64>> {
        if complete && (nonzero < self.least_nonzero() || (tally.len() == 1 && nonzero == all.rows)) {
            return None;
        }
        tally.sort_unstable_by_key(|entry| ordered_bits(entry.0));
        let tally = if complete {
            with_zero(tally, nonzero < all.rows, all.weight)
        } else {
            sampled().tally(sample, tally)
        };
        Some(quantile_cuts(&tally, self.max_bins))
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Amount {
    pub rows: usize,
    pub weight: f64,
}

/// A column's values that are not 0, NaN among them.
#[derive(Serialize, Deserialize)]
pub(super) struct Counted {
    /// In order of appearance.
    tally: Tally,
    /// How many rows have one.
    nonzero: usize,
    /// Whether there were few enough to count all.
    complete: bool,
}

/// Tallies values until they are too many.
struct Counter {
    distinct: Distinct,
    weights: Vec<f64>,
    limit: usize,
    nonzero: usize,
}

impl Counter {
    fn new(binning: &Binning) -> Self {
        Self { distinct: Distinct::new(), weights: Vec::new(), limit: binning.most_counted(), nonzero: 0 }
    }

    /// Takes a value that is not 0, and returns whether there is room for more.
    #[inline(always)]
    fn add(&mut self, value: f64, weight: f64) -> bool {
        let number = self.distinct.number((if value.is_nan() { f64::NAN } else { value }).to_bits());
        match self.weights.get_mut(number) {
            Some(sum) => *sum += weight,
            None => self.weights.push(weight),
        }
        self.nonzero += 1;
        number < self.limit
    }

    fn finish(self) -> Counted {
        let complete = self.weights.len() <= self.limit;
        let values = self.distinct.keys().iter().map(|&bits| f64::from_bits(bits));
        Counted { tally: values.zip(self.weights).collect(), nonzero: self.nonzero, complete }
    }
}

impl Counted {
    /// Takes in the rows that follow.
    pub fn append(&mut self, later: &Self, binning: &Binning) {
        if self.complete {
            let mut counter = Counter::new(binning);
            self.tally.iter().chain(&later.tally).all(|&(value, weight)| counter.add(value, weight));
            *self = Self { nonzero: self.nonzero + later.nonzero, ..counter.finish() };
        }
    }
}

/// The sampled rows' values that are not 0.
#[derive(Serialize, Deserialize)]
pub(super) struct Sampled {
    keys: Vec<u64>,
    /// Empty if all are 1.
    weights: Vec<f64>,
}

impl Sampled {
    pub fn append(&mut self, later: Self) {
        self.keys.extend(later.keys);
        self.weights.extend(later.weights);
    }

    /// The values in `seen` join with no weight, so a sample cannot make a column look constant.
    fn tally(self, sample: Amount, seen: Tally) -> Tally {
        let Self { mut keys, weights } = self;
        let has_zero = keys.len() < sample.rows;
        let mut tally: Tally = if weights.is_empty() {
            keys.sort_unstable();
            // With room for zero.
            let mut tally = Vec::with_capacity(keys.len() + 1);
            tally.extend(
                keys.chunk_by(|a, b| a == b).map(|run| (from_ordered_bits(run[0]), run.len() as f64)),
            );
            tally
        } else {
            let mut keyed: Vec<_> = keys.into_iter().zip(weights).collect();
            keyed.sort_unstable_by_key(|entry| entry.0);
            let run =
                |run: &[(u64, f64)]| (from_ordered_bits(run[0].0), run.iter().map(|entry| entry.1).sum());
            keyed.chunk_by(|a, b| a.0 == b.0).map(run).collect()
        };
        if tally.len() < seen.len() {
            tally.extend(seen.into_iter().map(|(value, _)| (value, 0.0)));
            tally.sort_by_key(|entry| ordered_bits(entry.0));
            tally.dedup_by_key(|entry| entry.0.to_bits());
        }
        with_zero(tally, has_zero, sample.weight)
    }
}

/// Reads what cuts are chosen from.
pub(super) struct Reader<'a> {
    rows: &'a Rows<'a>,
    weights: Option<&'a [f64]>,
    /// The places of the sampled rows, and their rows in the table.
    sample: (&'a [u32], Vec<u32>),
}

impl<'a> Reader<'a> {
    pub fn new(rows: &'a Rows<'a>, weights: Option<&'a [f64]>, sample: &'a [u32]) -> Self {
        let sampled = sample.iter().map(|&place| rows.get(place as usize) as u32).collect();
        Self { rows, weights, sample: (sample, sampled) }
    }

    /// Of all the rows, and of the sample.
    pub fn amounts(&self) -> [Amount; 2] {
        [Rows::Range(0..self.rows.len()), Rows::List(self.sample.0)].map(|places| {
            let weigh = |weights: &[f64]| places.iter().map(|place| weights[place]).sum();
            Amount { rows: places.len(), weight: self.weights.map_or(places.len() as f64, weigh) }
        })
    }

    /// Counts neighbouring columns, which share cache lines in a table of rows. They take turns at
    /// each block of rows, until one has so many values that its own counts need the cache more.
    pub fn count(&self, columns: &[Option<Values>], binning: &Binning) -> Vec<Option<Counted>> {
        const CROWDED: usize = BLOCK_ROWS / 2;
        let (mut counted, mut open) = (Vec::new(), Vec::new());
        for (column, values) in columns.iter().enumerate() {
            counted.push(None);
            match values {
                Some(Values::Dense(view)) => open.push((column, view, Counter::new(binning))),
                Some(Values::Sparse(entries)) => {
                    let mut counter = Counter::new(binning);
                    entries.iter().all(|&(place, value)| counter.add(value, self.weight(place as usize)));
                    counted[column] = Some(counter.finish());
                }
                None => {}
            }
        }
        let mut starts = (0..self.rows.len()).step_by(BLOCK_ROWS);
        while !open.is_empty()
            && let Some(start) = starts.next()
        {
            let is_crowded = |(_, view, counter): &mut (usize, &View, Counter)| {
                self.count_block(view, start, counter);
                counter.weights.len() > CROWDED
            };
            for (column, view, mut counter) in open.extract_if(.., is_crowded) {
                starts.clone().all(|start| self.count_block(view, start, &mut counter));
                counted[column] = Some(counter.finish());
            }
        }
        open.into_iter().for_each(|(column, _, counter)| counted[column] = Some(counter.finish()));
        counted
    }

    /// Returns whether there is room for more.
    fn count_block(&self, view: &View, start: usize, counter: &mut Counter) -> bool {
        if view.dtype().fits_f32() {
            self.count_as::<f32>(view, start, counter)
        } else {
            self.count_as::<f64>(view, start, counter)
        }
    }

    fn count_as<F: Float>(&self, view: &View, start: usize, counter: &mut Counter) -> bool {
        let rows = self.rows.slice(start..self.rows.len().min(start + BLOCK_ROWS));
        let (mut values, mut nonzero, mut found) = ([F::default(); BLOCK_ROWS], [0u8; BLOCK_ROWS], 0);
        view.read(&rows, &mut values);
        // Zeros need no counting, and are dropped without a branch.
        for (at, &value) in values[..rows.len()].iter().enumerate() {
            nonzero[found % BLOCK_ROWS] = at as u8;
            found += usize::from(value != F::default());
        }
        nonzero[..found]
            .iter()
            .all(|&at| counter.add(values[usize::from(at)].into(), self.weight(start + usize::from(at))))
    }

    #[inline(always)]
    fn weight(&self, place: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[place])
    }

    pub fn sample(&self, values: &Values) -> Sampled {
        let (places, rows) = &self.sample;
        let mut sampled = Sampled { keys: Vec::new(), weights: Vec::new() };
        let mut take = |keys: &mut Vec<u64>, place: u32, value: f64| {
            if value != 0.0 {
                keys.push(ordered_bits(if value.is_nan() { f64::NAN } else { value }));
                sampled.weights.extend(self.weights.map(|weights| weights[place as usize]));
            }
            true
        };
        match values {
            Values::Dense(view) => {
                sampled.keys.reserve(rows.len());
                view.all(&Rows::List(rows), |at, value| take(&mut sampled.keys, places[at], value))
            }
            Values::Sparse(entries) => entries
                .iter()
                .filter(|entry| places.binary_search(&entry.0).is_ok())
                .all(|&(place, value)| take(&mut sampled.keys, place, value)),
        };
        sampled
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
    if cuts.len() + 1 < max_bins
        && let Some(pair) = tally.windows(2).find(|pair| 2.0 * pair[1].1 > total)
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
