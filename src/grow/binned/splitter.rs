//! Grows one boosted tree on the rows of this machine.
//!
//! Threads share a histogram either by rows, each filling its own shard's cells to be added
//! up, or by groups of columns. Sums are integers, so both give the same tree.

use std::iter::repeat;
use std::slice::from_ref;

use super::decider::{Decider, Divided, Node, PARALLEL_WORK, Scratch};
use super::route;
use super::search::accumulate;
use super::shard::{Shard, Squares};
use crate::grow::Splitter;
use crate::kernel::cells::{COUNT, Cell};
use crate::model::Rule;
use crate::rng::Rng;
use crate::{Exec, Result, dispatch};

pub struct BinnedSplitter<'a> {
    pub decider: Decider<'a>,
    pub shards: &'a mut [Shard],
    pub output: usize,
    pub rng: Rng,
}

impl BinnedSplitter<'_> {
    /// Does `first` to every shard, which moves `moved` rows, then fills and searches `node`.
    fn examine(
        &mut self,
        first: &(dyn Fn(&mut Shard) + Sync),
        moved: usize,
        (node, sibling): (&mut Node, Option<&mut Node>),
    ) {
        let Self { decider, shards, output, .. } = self;
        let Decider { grower, quantizer, squares_scale, exec, .. } = *decider;
        let (groups, id, output) = (&grower.groups, node.id, *output);
        let (fill_work, scan_work) = (node.total[COUNT] as usize * grower.adds_per_row, grower.scan_work);
        let by_groups = groups.len() >= 2 * exec.threads()
            || shards.len() == 1
            || exec.is_alone()
            || (groups.len() >= exec.threads() && fill_work < 4 * scan_work);
        let parallel = moved + if by_groups { 0 } else { fill_work } >= PARALLEL_WORK;
        let by_rows = parallel && !by_groups;

        let scratch = &decider.memory.scratch;
        let shard_squares = exec.map_if(parallel, shards.iter_mut(), |shard, worker| {
            first(shard);
            if by_rows {
                let mut partial = std::mem::take(&mut shard.partial);
                partial.resize(groups.len(), Vec::new());
                for (group, cells) in groups.iter().zip(&mut partial) {
                    cells.resize(group.filled_cells(), Cell::default());
                    scratch.with(worker, Scratch::default, |scratch| {
                        Shard::fill(
                            from_ref(shard),
                            (id, output),
                            group,
                            &quantizer,
                            &mut scratch.fill,
                            cells,
                        )
                    });
                }
                shard.partial = partial;
            }
            squares_scale.map_or_else(Squares::default, |scales| shard.squares(id, output, &scales))
        });
        node.squares = shard_squares.into_iter().fold(Squares::default(), Squares::plus);

        let parallel = scan_work + if by_rows { 0 } else { fill_work } >= PARALLEL_WORK;
        if by_rows {
            let (first, others) = shards.split_first_mut().expect("a shard");
            join_partials(first, others, exec);
            decider.search(
                (node, sibling),
                parallel,
                first.partial.iter_mut(),
                |group, cells, _, prefixes| accumulate(group, cells, quantizer.count_bits, prefixes),
            );
        } else {
            decider.search(
                (node, sibling),
                parallel,
                repeat(&**shards),
                |group, shards, scratch, prefixes| {
                    let Scratch { fill, cells, .. } = scratch;
                    cells.resize(cells.len().max(group.filled_cells()), Cell::default());
                    let cells = &mut cells[..group.filled_cells()];
                    Shard::fill(shards, (id, output), group, &quantizer, fill, cells);
                    accumulate(group, cells, quantizer.count_bits, prefixes)
                },
            );
        }
    }
}

/// Moves the others' cells into the first shard's. Many shards would make that one thread's work
/// the larger part of a node's, so they share it.
fn join_partials<'a>(first: &'a mut Shard, others: &'a mut [Shard], exec: &Exec) {
    let cells: usize = first.partial.iter().map(Vec::len).sum();
    let parallel = cells * others.len() >= 4 * PARALLEL_WORK;
    let run = if parallel { cells.div_ceil(exec.threads()).next_multiple_of(64) } else { cells.max(1) };
    let runs = |shard: &'a mut Shard| shard.partial.iter_mut().flat_map(move |cells| cells.chunks_mut(run));
    let mut others: Vec<_> = others.iter_mut().map(runs).collect();
    let tasks =
        runs(first).map(|cells| (cells, others.iter_mut().flat_map(Iterator::next).collect::<Vec<_>>()));
    exec.map_if(parallel, tasks, |(cells, others), _| {
        dispatch!(_ => for other in others {
            cells.iter_mut().zip(other).for_each(|(cell, other)| *cell += std::mem::take(other));
        })
    });
}

impl Splitter for BinnedSplitter<'_> {
    type Node = Node;

    fn root(&mut self) -> Result<Node> {
        let (rows, output, quantizer) = (self.decider.grower.bins.rows, self.output, self.decider.quantizer);
        let mut root = self.decider.root(self.rng.clone())?;
        self.examine(&|shard| shard.begin(output, &quantizer), rows, (&mut root, None));
        Ok(root)
    }

    fn gain(node: &Node) -> Option<f64> {
        node.choice.as_ref().map(|choice| choice.gain)
    }

    fn split(&mut self, parent: Node, search: bool) -> Result<(Rule, [Node; 2])> {
        let (id, moved) = (parent.id, parent.total[COUNT] as usize);
        let mut divided = self.decider.divide(parent, search)?;
        let route = route(&divided.rule, &self.decider.grower.bins);
        let partition = |shard: &mut Shard| shard.router.split(id, &route);
        let mut fills = divided.fills();
        match fills.next() {
            Some(fill) => self.examine(&partition, moved, fill),
            None => {
                self.decider
                    .exec
                    .map_if(moved >= PARALLEL_WORK, self.shards.iter_mut(), |shard, _| partition(shard));
            }
        }
        fills.for_each(|fill| self.examine(&|_| {}, 0, fill));
        let Divided { rule, cut, gain, children, .. } = divided;
        self.decider.keep_split(cut, gain);
        Ok((rule, children))
    }

    fn leaf(&mut self, mut node: Node) -> usize {
        self.decider.release(&mut node);
        self.decider.grown.totals.push(node.total);
        self.decider.keep_leaf(node.bounds)
    }
}
