//! A series' trees on boosting's histograms: what goes into them, and what the leaves hold.

use std::borrow::Cow;
use std::ops::Range;

use crate::data::Target;
use crate::data::bins::{Bins, Edges};
use crate::grow::binned::{Exact, ExactTree, Grower, Interactions, Memory, Rules, Shard};
use crate::grow::deep::{Ground, Task, Thresholds};
use crate::kernel::cells::{COPIES, scatter_moments};
use crate::kernel::quantize::Extent;
use crate::loss::BLOCK;
use crate::model::{Criterion, Leaves, Support, Tree};
use crate::rng::Rng;
use crate::{Exec, Result, dispatch};

/// With fewer rows, setting histograms up costs more than they save.
const FROM_ROWS: usize = 1024;
/// Scanning a node's cell costs as much as adding this many rows to one.
const CELL_COST: usize = 3;
/// A column costs a node as much as so many cells.
const COLUMN_CELLS: usize = 24;
/// What a level costs on sorted rows, in the same additions: for a row, and for a value other than zero.
const ROW_COST: usize = 4;
const ENTRY_COST: usize = 1;
const MOST_CELLS: usize = 1 << 20;
const MOST_SPLITS: usize = 255;

pub struct Histograms {
    grower: Grower<'static>,
    memory: Memory,
}

impl Histograms {
    pub fn suit(Ground { data, growth, columns, .. }: &Ground) -> bool {
        let splits = growth.size.most_leaves() - 1;
        let levels = splits.ilog2() as usize + 1;
        let (rows, cells) =
            (data.rows().len(), columns.iter().map(|column| column.values.len() + 1).sum::<usize>());
        (growth.criterion, growth.thresholds) == (Criterion::Variance, Thresholds::All)
            && growth.monotonic.is_empty()
            && growth.max_features.is_none_or(|features| features >= columns.len())
            && rows >= FROM_ROWS
            && splits <= MOST_SPLITS
            && cells <= MOST_CELLS
            && CELL_COST * splits * cells <= levels * rows * columns.len()
            && CELL_COST * splits * (cells + COLUMN_CELLS * columns.len())
                <= levels
                    * (ROW_COST * rows
                        + ENTRY_COST * columns.iter().map(|column| column.nonzeros(rows)).sum::<usize>())
    }

    pub fn new(Ground { data, growth, columns, evidence, .. }: &Ground, exec: &Exec) -> Result<Self> {
        static ANY: Interactions = Interactions::Any;
        let edges = columns.iter().zip(evidence).enumerate().map(|(feature, (column, evidence))| Edges {
            feature,
            cuts: (1..column.values.len()).map(|rank| rank as f64 - 0.5).collect(),
            by_level: evidence.is_some() && !column.values.is_empty(),
        });
        let bins = Bins {
            rows: data.rows().len(),
            edges: edges.collect(),
            columns: columns.iter().map(|column| column.ranks.clone()).collect(),
        };
        let rules = Rules {
            size: growth.size,
            min_samples_leaf: growth.min_samples_leaf.max(1),
            min_hessian: 0.0,
            min_gain: 0.0,
            l1: 0.0,
            l2: 0.0,
            max_features: 1.0,
            monotonic: &[],
            interactions: &ANY,
        };
        let (grower, memory) =
            Grower::with_evidence(Cow::Owned(bins), columns.len(), evidence.clone(), rules, exec)?;
        Ok(Self { grower, memory })
    }

    /// Marks every row's leaf too. None if the tree needs more precision than histograms have.
    pub fn grow(
        &mut self,
        ground: &Ground,
        task: Task,
        shards: &mut [Shard],
        rng: Rng,
        exec: &Exec,
    ) -> Result<Option<Tree>> {
        let (growth, extent) = (ground.growth, set_pairs(task, shards, exec));
        if !extent.total.iter().all(|total| total.is_finite()) || extent.total[0] < 1e-20 {
            return Ok(None);
        }
        // Gini impurity is twice the variance of a class's indicator.
        let unit =
            if let Target::Classes(_) = task.target { 2.0 } else { task.target_unit * task.target_unit };
        self.grower.rules.min_hessian = growth.min_weight_fraction_leaf * extent.total[0];
        self.grower.rules.min_gain = growth.min_impurity_decrease * extent.total[0] / unit;
        let exact = Exact {
            columns: &ground.columns,
            min_samples_split: growth.min_samples_split,
            target: &|row| target(task, row),
        };
        let Some(ExactTree { splits, firsts }) =
            self.grower.grow_exact(exact, shards, &mut self.memory, &extent, rng, exec)?
        else {
            return Ok(None);
        };
        let origins: Vec<f64> = firsts.into_iter().map(|row| target(task, row)).collect();
        let by_shard = exec.map_if(true, shards, |shard, _| {
            if shard.sampled.is_some() {
                shard.router.replay(&splits, |split| ground.route(&splits.rule(split)));
            } else {
                shard.router.mark_leaves(&splits);
            }
            moments(task, shard, &origins)
        });
        let mut totals = vec![[0.0; 4]; origins.len()];
        for block in by_shard.iter().flat_map(|blocks| blocks.chunks(origins.len())) {
            totals.iter_mut().zip(block).for_each(|(total, more)| *total = add(*total, more));
        }
        let mut leaves = Leaves::new(task.target.width());
        for ([rows, weight, sum, squares], origin) in totals.into_iter().zip(origins) {
            let (shift, rows) = (sum / weight, rows as u32);
            let impurity = (squares / weight - shift * shift).max(0.0) * unit;
            let support = Support { rows, weight: weight * task.weight_unit, impurity };
            match task.target {
                Target::Classes(_) => leaves.push(
                    &[1.0 - origin - shift, origin + shift].map(|share| share.clamp(0.0, 1.0)),
                    support,
                ),
                Target::Values(_) => leaves.push(&[(origin + shift) * task.target_unit], support),
            };
        }
        let mut tree = leaves.finish(splits);
        tree.grown_by_gain = growth.size.max_leaves.is_some();
        Ok(Some(tree))
    }
}

fn target(task: Task, row: usize) -> f64 {
    match task.target {
        Target::Values(outputs) => outputs[0][row],
        Target::Classes(outputs) => outputs[0].labels[row].into(),
    }
}

/// The weights and the targets of a block of rows.
#[inline(always)]
fn read<'a>(
    task: Task<'a>,
    rows: Range<usize>,
    [weights, labels]: &'a mut [[f64; BLOCK]; 2],
) -> [&'a [f64]; 2] {
    #[inline(always)]
    fn floats<'a>(whole: &[u32], out: &'a mut [f64]) -> &'a mut [f64] {
        out.iter_mut().zip(whole).for_each(|(out, &whole)| *out = f64::from(whole as i32));
        &mut out[..whole.len()]
    }
    let weights = floats(&task.draws[rows.clone()], weights);
    if let Some(own) = task.weights {
        weights.iter_mut().zip(&own[rows.clone()]).for_each(|(weight, own)| *weight *= own);
    }
    match task.target {
        Target::Values(outputs) => [weights, &outputs[0][rows]],
        Target::Classes(outputs) => [weights, floats(&outputs[0].labels[rows], labels)],
    }
}

/// Gives the shards each row's weight and weighted target, and says which rows are drawn.
fn set_pairs(task: Task, shards: &mut [Shard], exec: &Exec) -> Extent {
    // An offset that all the targets share would use up their precision.
    let some = (0..16).map(|part| target(task, part * task.draws.len() / 16));
    let centre =
        0f64.clamp(some.clone().fold(f64::INFINITY, f64::min), some.fold(f64::NEG_INFINITY, f64::max));
    let by_shard = exec.map_if(true, shards, |shard, _| {
        let (draws, mut buffers) = (&task.draws[shard.rows()], [[0.0; BLOCK]; 2]);
        shard.sampled = dispatch!(_ => {
            let any_left_out = draws.iter().fold(false, |any, &draws| any | (draws == 0));
            any_left_out.then(|| draws.iter().map(|&draws| draws > 0).collect())
        });
        let blocks = shard.blocks().zip(shard.pairs[0].chunks_mut(BLOCK)).map(|(rows, pairs)| {
            dispatch!(simd => {
                let [weights, targets] = read(task, rows, &mut buffers);
                for (pair, (&weight, target)) in pairs.iter_mut().zip(weights.iter().zip(targets)) {
                    *pair = [weight as f32, (weight * (target - centre)) as f32];
                }
                Extent::of(simd, pairs)
            })
        });
        blocks.collect::<Vec<_>>()
    });
    by_shard.into_iter().flatten().fold(Extent::default(), Extent::join)
}

fn add(total: [f64; 4], more: &[f64; 4]) -> [f64; 4] {
    std::array::from_fn(|lane| total[lane] + more[lane])
}

/// For each block and each marked leaf, the moments of its targets about the leaf's origin.
fn moments(task: Task, shard: &Shard, origins: &[f64]) -> Vec<[f64; 4]> {
    let (mut buffers, mut cells, mut sums) =
        ([[0.0; BLOCK]; 2], vec![[[0.0; 4]; COPIES]; origins.len()], Vec::new());
    for (rows, leaves) in shard.blocks().zip(shard.router.leaves().chunks(BLOCK)) {
        dispatch!(simd => {
            let [weights, targets] = read(task, rows, &mut buffers);
            scatter_moments(simd, leaves, (weights, targets), origins, &mut cells);
        });
        sums.extend(cells.iter_mut().map(|copies| std::mem::take(copies).iter().fold([0.0; 4], add)));
    }
    sums
}
