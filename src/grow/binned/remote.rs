//! Grows one boosted tree on rows that other machines hold.
//!
//! A round trip costs as much as filling a large node, so each one splits every node that the
//! tree is likely to need. The tree is still exactly the best-first one.

use std::collections::BinaryHeap;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::decider::{Decider, Divided, Node, PARALLEL_WORK, Scratch};
use super::route;
use super::search::{Outputs, Totals, complete};
use super::shard::{Shard, Squares};
use crate::Result;
use crate::data::bins::Bins;
use crate::data::groups::{Group, cell_starts};
use crate::grow::{Cut, Splitter};
use crate::kernel::cells::Cell;
use crate::kernel::quantize::Quantizer;
use crate::model::Rule;
use crate::rng::Rng;

/// The most splits in a batch, and the most cells unless one node has more.
const MOST_SPLITS: usize = 128;
const MOST_CELLS: usize = 1 << 21;

/// What each machine is to do with its rows.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub output: usize,
    quantizer: Quantizer,
    squares_scale: Option<[f64; 3]>,
    pub begins_tree: bool,
    /// The nodes to split, in order, and their rules.
    splits: Vec<(usize, Rule)>,
    /// The nodes to sum then. Each gives its squares, and each bin's count, hessian and gradient.
    pub filled: Vec<usize>,
}

/// Runs of integers that all of a machine's shards add to.
pub struct Sums {
    runs: Vec<Mutex<Vec<i64>>>,
    spare: Mutex<Vec<Scratch>>,
}

impl Sums {
    pub fn new(runs: usize, width: usize) -> Self {
        Self { runs: (0..runs).map(|_| Mutex::new(vec![0; width])).collect(), spare: Mutex::default() }
    }

    /// Adds to a run, from its `first` group of `N` on. Sums at wrongly guessed scales may wrap.
    #[inline(always)]
    pub fn add<const N: usize>(&self, run: usize, first: usize, values: impl Iterator<Item = [i64; N]>) {
        let mut run = self.runs[run].lock().expect("a worker panicked");
        for (sum, value) in run.as_chunks_mut::<N>().0[first..].iter_mut().zip(values) {
            sum.iter_mut().zip(value).for_each(|(sum, value)| *sum = sum.wrapping_add(value));
        }
    }

    pub fn finish(self) -> Vec<i64> {
        self.runs.into_iter().flat_map(|run| run.into_inner().expect("a worker panicked")).collect()
    }
}

impl Batch {
    /// How many integers each filled node gives.
    pub fn width(bins: &Bins) -> usize {
        3 + 3 * bins.edges.iter().map(|edges| edges.missing_bin() + 1).sum::<usize>()
    }

    /// Moves one shard's rows, and adds them to a run of `sums` for each filled node.
    pub fn apply(&self, shard: &mut Shard, (bins, groups): (&Bins, &[Group]), sums: &Sums) {
        if self.begins_tree {
            shard.begin(self.output, &self.quantizer);
        }
        self.splits.iter().for_each(|(node, rule)| shard.router.split(*node, &route(rule, bins)));
        let spare = || sums.spare.lock().expect("a worker panicked");
        let (popped, starts) = (spare().pop(), cell_starts(bins, &Vec::from_iter(0..bins.edges.len())));
        let mut scratch = popped.unwrap_or_default();
        for (run, &node) in
            self.filled.iter().enumerate().filter(|(_, node)| !shard.router.rows_of(**node).is_empty())
        {
            sums.add(
                run,
                0,
                self.squares_scale.iter().map(|scales| shard.squares(node, self.output, scales).0),
            );
            for group in groups {
                let Scratch { fill, cells, .. } = &mut scratch;
                cells.clear();
                cells.resize(group.filled_cells(), Cell::default());
                Shard::fill(
                    std::slice::from_ref(shard),
                    (node, self.output),
                    group,
                    &self.quantizer,
                    fill,
                    cells,
                );
                complete(group, cells);
                for (place, &column) in group.columns.iter().enumerate() {
                    let cells = cells[group.cells_of(place)].iter();
                    sums.add(
                        run,
                        1 + starts[column],
                        cells.map(|cell| cell.parts(self.quantizer.count_bits)),
                    );
                }
            }
        }
        spare().push(scratch);
    }
}

/// Has every machine apply a batch, and returns their sums. A batch that fills nothing may wait.
pub type Ask<'a> = dyn FnMut(Batch) -> Result<Vec<i64>> + 'a;

/// A node that the tree has, or may come to have.
struct Entry {
    id: usize,
    bounds: [f64; 2],
    depth: usize,
    gain: Option<f64>,
    /// Whether it is in the tree, and waits for its turn.
    is_open: bool,
    state: State,
}

enum State {
    Whole(Node),
    Split(Rule, Cut, f64, [usize; 2]),
    Done,
}

pub struct RemoteSplitter<'a, 'ask> {
    decider: Decider<'a>,
    ask: &'a mut Ask<'ask>,
    output: usize,
    rng: Rng,
    entries: Vec<Entry>,
    splits_left: usize,
    /// The node of each leaf record.
    leaves: Vec<usize>,
}

impl<'a, 'ask> RemoteSplitter<'a, 'ask> {
    pub fn new(decider: Decider<'a>, ask: &'a mut Ask<'ask>, output: usize, rng: Rng) -> Self {
        let splits_left = decider.grower.rules.size.max_leaves.map_or(usize::MAX, |leaves| leaves - 1);
        Self { decider, ask, output, rng, entries: Vec::new(), splits_left, leaves: Vec::new() }
    }

    /// Its decider, and the node of each leaf record.
    pub fn finish(mut self) -> (Decider<'a>, Vec<usize>) {
        for entry in &mut self.entries {
            if let State::Whole(node) = &mut entry.state {
                self.decider.release(node);
            }
        }
        (self.decider, self.leaves)
    }

    fn enter(&mut self, node: Node, depth: usize) -> usize {
        let (id, bounds, gain) = (node.id, node.bounds, node.choice.as_ref().map(|choice| choice.gain));
        self.entries.push(Entry { id, bounds, depth, gain, is_open: false, state: State::Whole(node) });
        self.entries.len() - 1
    }

    fn open(&mut self, entry: usize, search: bool) -> (usize, Option<f64>) {
        self.entries[entry].is_open = true;
        (entry, self.entries[entry].gain.filter(|_| search))
    }

    /// Has the machines make `splits`, and searches the nodes that they then fill.
    fn examine(
        &mut self,
        splits: Vec<(usize, Rule)>,
        fills: Vec<(&mut Node, Option<&mut Node>)>,
    ) -> Result<()> {
        let Decider { grower, quantizer, squares_scale, .. } = self.decider;
        let filled = fills.iter().map(|fill| fill.0.id).collect();
        let (output, begins_tree) = (self.output, splits.is_empty());
        let sums = (self.ask)(Batch { output, quantizer, squares_scale, begins_tree, splits, filled })?;
        for (fill, sums) in fills.into_iter().zip(sums.chunks_exact(Batch::width(&grower.bins))) {
            let (squares, mut cells) = sums.as_chunks::<3>().0.split_first().expect("the squares");
            fill.0.squares = Squares(*squares);
            let inputs =
                grower.groups.iter().flat_map(|group| cells.split_off(..group.starts[group.columns.len()]));
            let parallel = grower.scan_work >= 32 * PARALLEL_WORK;
            self.decider.search(fill, parallel, inputs, |group, cells, _, out| accumulate(group, cells, out));
        }
        Ok(())
    }

    /// `first`, and the whole nodes that would have their turn if each had one more split below it.
    fn likely(&self, first: usize) -> Vec<usize> {
        let most = (MOST_CELLS / self.decider.grower.cells.max(1)).clamp(1, MOST_SPLITS);
        // Gains are positive, so their bits are in their order.
        let turn = |entry: usize| Some((self.entries[entry].gain?.to_bits(), entry));
        let open = (0..self.entries.len()).filter(|&entry| self.entries[entry].is_open && entry != first);
        let (mut waiting, mut likely) = (open.filter_map(turn).collect::<BinaryHeap<_>>(), vec![first]);
        let mut left = self.splits_left.saturating_sub(2);
        while let Some((_, entry)) = waiting.pop().filter(|_| left > 0 && likely.len() < most) {
            if let State::Split(.., children) = self.entries[entry].state {
                waiting.extend(children.into_iter().filter_map(turn));
                left -= 1;
            } else {
                likely.push(entry);
                left = left.saturating_sub(2);
            }
        }
        likely
    }

    fn split_ahead(&mut self, first: usize) -> Result<()> {
        let (entries, max_depth) = (self.likely(first), self.decider.grower.rules.size.max_depth);
        let mut all = Vec::new();
        for &entry in &entries {
            let Entry { depth, state, .. } = &mut self.entries[entry];
            let State::Whole(node) = std::mem::replace(state, State::Done) else {
                unreachable!("it is whole")
            };
            let search = self.splits_left > 1 && max_depth.is_none_or(|most| *depth + 1 < most);
            all.push(self.decider.divide(node, search)?);
        }
        let split = |(&entry, divided): (&usize, &Divided)| (self.entries[entry].id, divided.rule.clone());
        let splits = entries.iter().zip(&all).map(split).collect();
        self.examine(splits, all.iter_mut().flat_map(Divided::fills).collect())?;
        for (entry, Divided { rule, cut, gain, children, .. }) in entries.into_iter().zip(all) {
            let children = children.map(|child| self.enter(child, self.entries[entry].depth + 1));
            self.entries[entry].state = State::Split(rule, cut, gain, children);
        }
        Ok(())
    }
}

/// Like [`super::search::accumulate`], from sums that may be too large for a [`Cell`].
fn accumulate(group: &Group, cells: &[[i64; 3]], (out, parent): Outputs) -> Totals {
    let totals = std::array::from_fn(|lane| {
        let (out, mut running) = (out.lane_mut(lane), 0);
        for column in group.starts.windows(2) {
            running = 0;
            for (out, cell) in out[column[0]..].iter_mut().zip(&cells[column[0]..column[1]]) {
                running += cell[lane];
                *out = running as f64;
            }
            out[column[1] - 1] = 0.0;
        }
        running as f64
    });
    parent.into_iter().for_each(|parent| parent.subtract(out));
    totals
}

impl Splitter for RemoteSplitter<'_, '_> {
    /// An entry and its gain.
    type Node = (usize, Option<f64>);

    fn root(&mut self) -> Result<Self::Node> {
        let mut root = self.decider.root(self.rng.clone())?;
        self.examine(Vec::new(), vec![(&mut root, None)])?;
        let root = self.enter(root, 0);
        Ok(self.open(root, true))
    }

    fn gain(node: &Self::Node) -> Option<f64> {
        node.1
    }

    fn split(&mut self, (entry, _): Self::Node, search: bool) -> Result<(Rule, [Self::Node; 2])> {
        if let State::Whole(_) = self.entries[entry].state {
            self.split_ahead(entry)?;
        }
        let Entry { is_open, state, .. } = &mut self.entries[entry];
        let State::Split(rule, cut, gain, children) = std::mem::replace(state, State::Done) else {
            unreachable!("it has been split")
        };
        (*is_open, self.splits_left) = (false, self.splits_left - 1);
        self.decider.keep_split(cut, gain);
        Ok((rule, children.map(|child| self.open(child, search))))
    }

    fn leaf(&mut self, (entry, _): Self::Node) -> usize {
        let Entry { id, bounds, is_open, state, .. } = &mut self.entries[entry];
        if let State::Whole(node) = state {
            self.decider.release(node);
        }
        *is_open = false;
        self.leaves.push(*id);
        self.decider.keep_leaf(*bounds)
    }
}
