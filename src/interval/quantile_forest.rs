//! Meinshausen's quantile regression forest: each tree shares one vote among the training rows in
//! the leaf that a new row reaches, whether it drew them or not.
//!
//! Invariant: shares are integers, so a quantile does not depend on the way that it was found.

use serde::{Deserialize, Serialize};

use super::pool::{Pool, Run};
use super::reach::by_block;
use crate::data::{Dataset, Rows, Table, Target};
use crate::error::ensure;
use crate::kernel::memory::prefetch;
use crate::model::Prediction;
use crate::{Error, Exec, Model, Result, Saved};

/// One tree's vote.
const VOTE: f64 = (1u64 << 31) as f64;
/// A block of rows holds its leaf in every tree: at most this many in all.
const BLOCK_PAIRS: usize = 1 << 19;
/// Leaves are pooled whole if they hold at most this many rows each for each quantile, on average.
const GATHERED: usize = 32;

#[derive(Serialize, Deserialize)]
pub struct QuantileForest {
    outputs: Vec<Output>,
}

#[derive(Serialize, Deserialize)]
struct Output {
    /// The training targets in order.
    values: Vec<f64>,
    trees: Vec<Members>,
}

/// The training rows in each leaf of a tree.
#[derive(Serialize, Deserialize)]
struct Members {
    /// Where each leaf record's rows start, and where the last ends.
    starts: Vec<u32>,
    /// Their places in `values`, rising within a leaf.
    ranks: Vec<u32>,
    /// The part of the vote that goes to a leaf's rows up to each one. Empty for equal weights.
    running: Vec<u32>,
}

impl Members {
    /// `leaves` gives each row's record, and `order` the rows by their targets.
    fn new(records: usize, leaves: &[u32], order: &[u32], weights: Option<&[f64]>) -> Self {
        let mut starts = vec![0u32; records + 1];
        leaves.iter().for_each(|&leaf| starts[leaf as usize] += 1);
        (0..records).for_each(|record| starts[record + 1] += starts[record]);
        let mut ranks = vec![0; order.len()];
        for (rank, &row) in order.iter().enumerate().rev() {
            let start = &mut starts[leaves[row as usize] as usize];
            *start -= 1;
            ranks[*start as usize] = rank as u32;
        }
        let mut running = Vec::with_capacity(weights.map_or(0, <[f64]>::len));
        if let Some(weights) = weights {
            for leaf in starts.windows(2).map(|ends| &ranks[ends[0] as usize..ends[1] as usize]) {
                let weights = || leaf.iter().map(|&rank| weights[order[rank as usize] as usize]);
                let (total, mut so_far) = (weights().sum::<f64>(), 0.0);
                running.extend(weights().map(|weight| {
                    so_far += weight;
                    (so_far / total * VOTE) as u32
                }));
            }
        }
        Self { starts, ranks, running }
    }
}

#[derive(Default)]
struct Work<'a> {
    /// For each row, where its leaf's rows start and end in each tree.
    spans: Vec<[u32; 2]>,
    runs: Vec<Run<'a>>,
    narrowed: Vec<Run<'a>>,
    cuts: Vec<usize>,
    pool: Pool,
}

impl<'a> Work<'a> {
    fn solve(&mut self, output: &'a Output, row: usize, shares: &[f64], out: &mut [f64]) -> Result<()> {
        let Self { spans, runs, narrowed, cuts, pool } = self;
        let trees = output.trees.len();
        for (tree, span) in output.trees.iter().zip(&spans[(row + 1) * trees..]) {
            prefetch(tree.ranks.as_ptr().wrapping_add(span[0] as usize));
        }
        runs.clear();
        for (tree, &[start, end]) in output.trees.iter().zip(&spans[row * trees..]) {
            let span = start as usize..end as usize;
            let (ranks, running) = (&tree.ranks[span.clone()], tree.running.get(span).unwrap_or_default());
            if !ranks.is_empty() {
                runs.push(Run {
                    ranks,
                    running,
                    each: VOTE / f64::from(end - start),
                    from: 0,
                    to: ranks.len(),
                });
            }
        }
        ensure!(!runs.is_empty(), "A row's leaves hold none of the rows of the last fit. Fit afresh.");
        // Rounding takes under two units from a leaf's running share, and must not move a tie.
        let wanted = shares.iter().map(|share| ((share * VOTE - 2.0) * runs.len() as f64).max(1.0) as u64);
        let mut out = out.iter_mut();
        let mut found =
            |rank: u32| out.next().into_iter().for_each(|out| *out = output.values[rank as usize]);
        if runs.iter().map(|run| run.to).sum::<usize>() <= GATHERED * runs.len() * shares.len() {
            pool.select(runs, wanted, found);
        } else {
            for wanted in wanted {
                narrowed.clone_from(runs);
                let wanted = Pool::narrow(narrowed, wanted, cuts);
                pool.select(narrowed, [wanted].into_iter(), &mut found);
            }
        }
        Ok(())
    }
}

impl QuantileForest {
    /// Files the rows of `data` in the leaves of a regression forest.
    pub fn new(model: &Model, data: &Dataset, exec: &Exec) -> Result<Self> {
        let Target::Values(targets) = &data.target else {
            return Err(Error::Invalid("Quantiles need a numeric target.".into()));
        };
        let (rows, mut outputs) = (data.rows(), Vec::new());
        let kept = rows.len() as f64 * (model.trees().len() * targets.len()) as f64;
        crate::room::ensure(4.0 * kept, || "Keeping each tree's rows for quantiles=True".into())?;
        let orders = exec.try_map(targets, |targets, _| {
            let mut pairs: Vec<(f64, u32)> = targets.iter().map(|y| y * data.target_unit).zip(0..).collect();
            pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            Ok(pairs.into_iter().unzip::<_, _, Vec<f64>, Vec<u32>>())
        })?;
        outputs.resize_with(targets.len(), Vec::new);
        // A few trees at a time, so that their leaves take little memory beside the result.
        for trees in model.trees().chunks(16.max(exec.threads())) {
            let mut batch = model.truncated(0);
            trees.iter().for_each(|tree| batch.push(tree.clone(), None));
            let leaves =
                by_block(&batch, &data.features, (trees.len(), 32_768), exec, |mut visit, (), out| {
                    visit.each_tree(|tree, leaves| {
                        out[tree..]
                            .iter_mut()
                            .step_by(trees.len())
                            .zip(leaves)
                            .for_each(|(out, &leaf)| *out = leaf);
                    })
                })?;
            for (members, (_, order)) in outputs.iter_mut().zip(&orders) {
                members.extend(exec.try_map(trees.iter().enumerate(), |(at, tree), _| {
                    let leaves: Vec<u32> = rows.iter().map(|row| leaves[row * trees.len() + at]).collect();
                    Ok(Members::new(tree.records(), &leaves, order, data.weights.as_deref()))
                })?);
            }
        }
        let outputs = orders.into_iter().zip(outputs).map(|((values, _), trees)| Output { values, trees });
        Ok(Self { outputs: outputs.collect() })
    }

    /// For each output of each row, the least target at which the votes reach each of `shares`.
    pub fn predict(&self, model: &Model, table: &Table, shares: &[f64], exec: &Exec) -> Result<Prediction> {
        let trees = model.trees().len();
        ensure!(
            !shares.is_empty() && shares.iter().all(|share| (0.0..=1.0).contains(share)),
            "q is {shares:?}, but must be one or more numbers from 0 to 1."
        );
        let is_of_model = |output: &Output| {
            let records = model.trees().iter().map(|tree| tree.records() + 1);
            output.trees.iter().map(|members| members.starts.len()).eq(records)
        };
        ensure!(self.outputs.iter().all(is_of_model), "These quantiles belong to another forest.");
        let features = model.schema().bind(table, &Rows::Range(0..table.rows()), exec)?;
        let width = self.outputs.len() * shares.len();
        crate::room::ensure_results(table.rows(), width)?;
        let mut values = Vec::new();
        for (index, output) in self.outputs.iter().enumerate() {
            let shape = (shares.len(), BLOCK_PAIRS / trees);
            let found = by_block(model, &features, shape, exec, |mut visit, work: &mut Work, out| {
                work.spans.resize(visit.rows() * trees, [0; 2]);
                visit.each_tree(|tree, leaves| {
                    let starts = &output.trees[tree].starts;
                    for (span, &leaf) in work.spans[tree..].iter_mut().step_by(trees).zip(leaves) {
                        *span = [starts[leaf as usize], starts[leaf as usize + 1]];
                    }
                })?;
                for (row, out) in out.chunks_mut(shares.len()).enumerate() {
                    if row % 64 == 63 {
                        exec.check()?;
                    }
                    work.solve(output, row, shares, out)?;
                }
                Ok(())
            })?;
            if width == shares.len() {
                values = found;
                break;
            }
            values.resize(table.rows() * width, 0.0);
            for (row, found) in values.chunks_mut(width).zip(found.chunks(shares.len())) {
                row[index * shares.len()..][..shares.len()].copy_from_slice(found);
            }
        }
        Ok(Prediction { values, width, unseen: features.unseen().to_vec() })
    }
}

impl Saved for QuantileForest {
    const KIND: &str = "quantile forest";

    fn check(&self) -> Result<()> {
        ensure!(!self.outputs.is_empty(), "it has no outputs");
        for Output { values, trees } in &self.outputs {
            ensure!(!trees.is_empty(), "it has no trees");
            for Members { starts, ranks, running } in trees {
                let ends_well = starts.last().is_some_and(|&end| end as usize == ranks.len());
                ensure!(
                    starts.is_sorted() && ends_well && [0, ranks.len()].contains(&running.len()),
                    "a leaf's rows are out of range"
                );
                ensure!(ranks.iter().all(|&rank| (rank as usize) < values.len()), "a rank is out of range");
                for leaf in starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize) {
                    let running = running.get(leaf.clone()).unwrap_or_default();
                    let is_whole = running.last().is_none_or(|&all| f64::from(all) == VOTE);
                    ensure!(
                        ranks[leaf].is_sorted_by(|a, b| a < b) && running.is_sorted() && is_whole,
                        "a leaf's rows are out of order"
                    );
                }
            }
        }
        Ok(())
    }
}
