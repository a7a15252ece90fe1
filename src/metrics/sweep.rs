//! One pass over the distinct scores, from the highest down, in segments that threads share.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::FxHashMap;

use super::buckets::{Buckets, Entry, Load};
use super::sample::{CHUNK, Sample, score_of};
use crate::exec::PerWorker;
use crate::kernel::order::Sorter;
use crate::{Exec, Result};

/// With up to this many distinct scores, counting them in a table beats sorting the rows.
const FEW_SCORES: usize = CHUNK / 4;

/// At least one distinct score, descending, with what each class has at each. Weights are scaled.
pub(super) struct Segment<'a> {
    pub scores: &'a [f64],
    pub weights: [&'a [f64]; 2],
    /// The sums of the rows' squared weights.
    pub squares: [&'a [f64]; 2],
    /// The weight at higher scores than these, and at all scores. They are summed in another order
    /// than `weights`, so their last digits may not agree.
    pub above: [f64; 2],
    pub totals: [f64; 2],
}

/// Maps the segments in order.
pub(super) fn sweep<R: Send>(
    sample: &Sample,
    exec: &Exec,
    visit: impl Fn(&Segment, usize) -> R + Sync,
) -> Result<Vec<R>> {
    if let Some(runs) = count_few_scores(sample, exec)? {
        let totals = [0, 1].map(|class| runs.weights[class].iter().sum());
        return Ok(vec![visit(&runs.segment(runs.scores.len(), true, [0.0; 2], totals), 0)]);
    }
    if sample.is_weighted() {
        sweep_entries::<u64, R>(sample, exec, |segment, _, worker| visit(segment, worker))
    } else {
        sweep_entries::<(), R>(sample, exec, |segment, _, worker| visit(segment, worker))
    }
}

/// Maps the segments in order, each with its rows.
pub(super) fn sweep_entries<L: Load, R: Send>(
    sample: &Sample,
    exec: &Exec,
    visit: impl Fn(&Segment, &[Entry<L>], usize) -> R + Sync,
) -> Result<Vec<R>> {
    let buckets = Buckets::<L>::deal(sample, exec)?;
    let totals = buckets.above[buckets.above.len() - 1];
    let scratch = PerWorker::<(Vec<Entry<L>>, Sorter<L>, Runs)>::new(exec);
    let sort_and_visit = |bucket, worker| {
        exec.check()?;
        scratch.with(worker, Default::default, |(entries, sorter, runs)| {
            entries.clear();
            entries.reserve(buckets.pieces(bucket).map(<[_]>::len).sum());
            buckets.pieces(bucket).for_each(|piece| entries.extend_from_slice(piece));
            let sorted = sorter.sort(entries);
            let len = runs.merge_ties(sample, sorted, buckets.sign(bucket));
            let segment = runs.segment(len, sample.is_weighted(), buckets.above[bucket], totals);
            Ok(visit(&segment, sorted, worker))
        })
    };
    exec.map_if(sample.rows() > CHUNK / 4, buckets.filled(), sort_and_visit).into_iter().collect()
}

/// What a segment borrows.
#[derive(Default)]
struct Runs {
    scores: Vec<f64>,
    weights: [Vec<f64>; 2],
    squares: [Vec<f64>; 2],
}

impl Runs {
    fn segment(&self, len: usize, has_squares: bool, above: [f64; 2], totals: [f64; 2]) -> Segment<'_> {
        let weights = self.weights.each_ref().map(|weights| &weights[..len]);
        let squares = if has_squares { self.squares.each_ref().map(|each| &each[..len]) } else { weights };
        Segment { scores: &self.scores[..len], weights, squares, above, totals }
    }

    /// Returns the number of distinct scores. Whether a row ties with the last is unpredictable,
    /// so nothing branches on it.
    fn merge_ties<L: Load>(&mut self, sample: &Sample, sorted: &[Entry<L>], sign: u64) -> usize {
        let span = (sorted[sorted.len() - 1].0 >> 1) - (sorted[0].0 >> 1);
        let most = (sorted.len() as u64).min(span + 1) as usize;
        let Self { scores, weights: [negative, positive], squares: [negative_2, positive_2] } = self;
        let [scores, negative, positive, negative_2, positive_2] =
            [scores, negative, positive, negative_2, positive_2].map(|column| {
                column.resize(column.len().max(most), 0.0);
                &mut column[..most]
            });
        let masked = |value: f64, mask: u64| f64::from_bits(value.to_bits() & mask);
        let (mut at, mut previous, mut sums) = (0, sorted[0].0 >> 1, [0.0; 4]);
        let (sample, is_weighted) = (*sample, sample.is_weighted());
        for &(word, load) in sorted {
            let (key, weight) = (word >> 1, load.weight(&sample));
            let is_new = u64::from(key != previous);
            (at, previous) = (at + is_new as usize, key);
            let (kept, is_negative) = (is_new.wrapping_sub(1), (word & 1).wrapping_sub(1));
            let own = [masked(weight, is_negative), masked(weight, !is_negative)];
            sums[0] = masked(sums[0], kept) + own[0];
            sums[1] = masked(sums[1], kept) + own[1];
            (scores[at], negative[at], positive[at]) = (score_of(key | sign), sums[0], sums[1]);
            if is_weighted {
                sums[2] = masked(sums[2], kept) + own[0] * own[0];
                sums[3] = masked(sums[3], kept) + own[1] * own[1];
                (negative_2[at], positive_2[at]) = (sums[2], sums[3]);
            }
        }
        at + 1
    }
}

/// All the runs, unless there are too many scores or too few rows for a table to pay.
fn count_few_scores(sample: &Sample, exec: &Exec) -> Result<Option<Runs>> {
    /// For each class, the sum of weights and of their squares.
    type Table = FxHashMap<u64, [[f64; 2]; 2]>;
    if sample.rows() < CHUNK {
        return Ok(None);
    }
    // A failed attempt must cost little beside the sort.
    let most = FEW_SCORES.min(sample.rows() / 64);
    let (gave_up, scratch) = (AtomicBool::new(false), PerWorker::<Vec<u64>>::new(exec));
    let count = |rows: std::ops::Range<usize>, keys: &mut Vec<u64>| {
        let (mut table, sample) = (Table::default(), *sample);
        sample.read_keys(rows.clone(), keys)?;
        for (row, &key) in rows.zip(&*keys) {
            // A key's low bits are often all alike, and the hash needs them not to be.
            let sums = &mut table.entry(key ^ key >> 32).or_default()[sample.class(row)];
            let weight = sample.weight(row);
            *sums = [sums[0] + weight, sums[1] + weight * weight];
            if table.len() > most {
                gave_up.store(true, Relaxed);
                break;
            }
        }
        Ok(table)
    };
    let tables = exec.try_map(sample.chunks(), |rows, worker| match gave_up.load(Relaxed) {
        true => Ok(Table::default()),
        false => scratch.with(worker, Vec::new, |keys| count(rows, keys)),
    })?;
    if gave_up.into_inner() {
        return Ok(None);
    }
    let mut whole = Table::default();
    for (key, own) in tables.into_iter().flatten() {
        let sums = whole.entry(key).or_default().as_flattened_mut();
        sums.iter_mut().zip(own.as_flattened()).for_each(|(sum, own)| *sum += own);
        if whole.len() > 4 * FEW_SCORES {
            return Ok(None);
        }
    }
    let mut found: Vec<_> = whole.into_iter().map(|(mixed, sums)| (mixed ^ mixed >> 32, sums)).collect();
    found.sort_unstable_by_key(|run| run.0);
    let columns = |power: usize| [0, 1].map(|class| found.iter().map(|run| run.1[class][power]).collect());
    let scores = found.iter().map(|run| score_of(run.0)).collect();
    Ok(Some(Runs { scores, weights: columns(0), squares: columns(1) }))
}
