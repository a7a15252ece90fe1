//! Weighted quantiles of the rows of many leaves, each of which has its rows in order.

const BUCKETS: usize = 64;
/// Halving stops when leaves have this many rows left, on average.
const FEW_ROWS: usize = 4;

/// A leaf's rows from `from` to `to`, which are those still in question.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub ranks: &'a [u32],
    pub running: &'a [u32],
    /// Each row's part of the vote, with equal weights.
    pub each: f64,
    pub from: usize,
    pub to: usize,
}

impl Run<'_> {
    /// The part of the vote that the leaf's first rows have.
    #[inline(always)]
    fn share(&self, rows: usize) -> u64 {
        let equal = || (rows as u32 as f64 * self.each) as u32;
        self.running.get(rows.wrapping_sub(1)).map_or_else(equal, |&share| share).into()
    }
}

/// Rows of many leaves, in lists by bucket of rank, so that only the buckets that hold a
/// quantile are ever sorted.
#[derive(Default)]
pub struct Pool {
    /// A rank, a share, and the entry before it in its bucket.
    entries: Vec<[u32; 3]>,
    bucket: Vec<(u32, u32)>,
}

impl Pool {
    /// The lowest and the highest rank in some runs, none of them empty.
    fn span(runs: &[Run]) -> (u32, u32) {
        let ends = runs.iter().map(|run| (run.ranks[run.from], run.ranks[run.to - 1]));
        ends.fold((u32::MAX, 0), |(low, high), (first, last)| (low.min(first), high.max(last)))
    }

    /// For each share that is `wanted`, finds the first rank at which the runs reach it.
    pub fn select(&mut self, runs: &[Run], wanted: impl Iterator<Item = u64>, mut found: impl FnMut(u32)) {
        let (low, high) = Self::span(runs);
        let shift = (u32::BITS - (high - low).leading_zeros()).saturating_sub(BUCKETS.ilog2());
        let (mut shares, mut heads) = ([0u64; BUCKETS], [u32::MAX; BUCKETS]);
        self.entries.clear();
        for run in runs {
            let mut before = run.share(run.from);
            for (at, &rank) in (run.from..).zip(&run.ranks[run.from..run.to]) {
                let (bucket, after) = (((rank - low) >> shift) as usize % BUCKETS, run.share(at + 1));
                let previous = std::mem::replace(&mut heads[bucket], self.entries.len() as u32);
                self.entries.push([rank, (after - before) as u32, previous]);
                shares[bucket] += after - before;
                before = after;
            }
        }
        (1..BUCKETS).for_each(|bucket| shares[bucket] += shares[bucket - 1]);
        let mut sorted = usize::MAX;
        for wanted in wanted {
            let bucket = shares.partition_point(|&share| share < wanted).min(BUCKETS - 1);
            if std::mem::replace(&mut sorted, bucket) != bucket {
                self.bucket.clear();
                let mut next = heads[bucket];
                while let Some(&[rank, share, previous]) = self.entries.get(next as usize) {
                    self.bucket.push((rank, share));
                    next = previous;
                }
                self.bucket.sort_unstable_by_key(|entry| entry.0);
            }
            let mut so_far = if bucket == 0 { 0 } else { shares[bucket - 1] };
            let reaches = self.bucket.iter().find(|entry| {
                so_far += u64::from(entry.1);
                so_far >= wanted
            });
            found(reaches.map_or(high, |entry| entry.0));
        }
    }

    /// Drops the half of the ranks that does not reach `wanted` until few rows are left, and
    /// returns what is wanted of those.
    pub fn narrow(runs: &mut Vec<Run>, mut wanted: u64, cuts: &mut Vec<usize>) -> u64 {
        while runs.iter().map(|run| run.to - run.from).sum::<usize>() > FEW_ROWS * runs.len() {
            let (low, high) = Self::span(runs);
            let middle = low + (high - low) / 2;
            let cut =
                |run: &Run| run.from + run.ranks[run.from..run.to].partition_point(|&rank| rank <= middle);
            cuts.clear();
            cuts.extend(runs.iter().map(cut));
            let below: u64 =
                runs.iter().zip(&*cuts).map(|(run, &cut)| run.share(cut) - run.share(run.from)).sum();
            for (run, &cut) in runs.iter_mut().zip(&*cuts) {
                *(if below >= wanted { &mut run.to } else { &mut run.from }) = cut;
            }
            wanted -= if below >= wanted { 0 } else { below };
            runs.retain(|run| run.from < run.to);
        }
        wanted
    }
}
