//! Grows one boosted tree: fills the smaller child's histogram and gets its sibling's by
//! subtraction.
//!
//! Threads share a histogram either by rows, each filling its own shard's cells to be added
//! up, or by groups of columns. Sums are integers, so both give the same tree.

use super::search::{Choice, Question, Searcher, Totals, accumulate};
use super::shard::{Route, Shard, child_node};
use super::{Grower, Memory};
use crate::grow::{Cut, Splitter};
use crate::kernel::cells::{COUNT, Cell, Prefixes, WEIGHT};
use crate::kernel::fill::Workspace;
use crate::kernel::quantize::Quantizer;
use crate::kernel::scan::{Least, Newton};
use crate::model::Rule;
use crate::rng::Rng;
use crate::{Exec, Result, dispatch};

/// Less work than this, counted in histogram adds, is not worth sharing.
const PARALLEL_WORK: usize = 8_000;
/// Beyond this many bytes, open nodes do without a histogram and both children are filled.
const HISTOGRAM_BUDGET: usize = 1 << 30;

/// Running sums for each group.
pub type Histogram = Vec<Prefixes>;

#[derive(Default)]
pub struct Scratch {
    fill: (Workspace<u64>, Workspace<Cell>),
    searcher: Searcher,
    /// Clear between uses.
    cells: Vec<Cell>,
}

pub struct Node {
    id: usize,
    total: Totals,
    squares: i64,
    histogram: Option<Histogram>,
    choice: Option<Choice>,
}

pub struct BinnedSplitter<'a> {
    pub grower: &'a Grower<'a>,
    pub memory: &'a mut Memory,
    pub shards: &'a mut [Shard],
    pub output: usize,
    pub quantizer: Quantizer,
    /// For squared gradients, if any column is tested.
    pub squares_scale: Option<f64>,
    pub rng: Rng,
    /// Each split so far.
    pub cuts: Vec<Cut>,
    pub leaves: usize,
    pub exec: &'a Exec<'a>,
}

/// A node to search, with the columns drawn for it.
struct Wanted {
    allowed: Option<Vec<bool>>,
}

impl BinnedSplitter<'_> {
    fn least(&self) -> Least {
        Least {
            count: self.grower.rules.min_samples_leaf as f64,
            weight: self.grower.rules.min_hessian * self.quantizer.scales[0],
        }
    }

    fn wanted(&mut self) -> Wanted {
        let (bins, mut unseen) = (self.grower.bins, self.grower.features);
        let mut to_draw = self.grower.rules.max_features;
        // The binned columns come first in the draw; the rest could not split anyway.
        let mut draw = |_| {
            let drawn = self.rng.below(unseen) < to_draw;
            (unseen, to_draw) = (unseen - 1, to_draw - usize::from(drawn));
            drawn
        };
        Wanted {
            allowed: (self.grower.rules.max_features < self.grower.features)
                .then(|| (0..bins.edges.len()).map(&mut draw).collect()),
        }
    }

    /// Makes `first` in every shard, then fills `node`'s histogram. If a sibling is given, it
    /// holds their parent's histogram and totals, which become its own. Searches those wanted.
    fn examine(
        &mut self,
        first: &(dyn Fn(&mut Shard) + Sync),
        moved: usize,
        node: (&mut Node, Option<Wanted>),
        sibling: Option<(&mut Node, Option<Wanted>)>,
    ) {
        let (least, Self { grower, memory, shards, output, quantizer, squares_scale, exec, .. }) =
            (self.least(), self);
        let (groups, id, (node, wanted)) = (&grower.groups, node.0.id, node);
        let (fill_work, scan_work) = (node.total[COUNT] as usize * grower.adds_per_row, 6 * grower.cells);
        let by_groups = groups.len() >= 2 * exec.threads()
            || shards.len() == 1
            || (groups.len() >= exec.threads() && fill_work < 4 * scan_work);
        let parallel = moved + if by_groups { 0 } else { fill_work } >= PARALLEL_WORK;
        let by_rows = parallel && !by_groups;

        let Memory { partials, scratch, spare_histograms, histograms_made, evidence } = &mut **memory;
        let shard_squares =
            exec.map_if(parallel, shards.iter_mut().zip(partials.iter_mut()), |(shard, partial), worker| {
                first(shard);
                if by_rows {
                    partial.resize(groups.len(), Vec::new());
                    for (group, cells) in groups.iter().zip(partial) {
                        cells.resize(group.filled_cells(), Cell::default());
                        scratch.with(worker, Scratch::default, |scratch| {
                            shard.fill(id, *output, group, quantizer, &mut scratch.fill, cells)
                        });
                    }
                }
                squares_scale.map_or(0, |scale| shard.squares(id, *output, scale))
            });
        node.squares = shard_squares.iter().sum();

        let mut histogram = spare_histograms.pop().unwrap_or_else(|| {
            *histograms_made += 1;
            groups.iter().map(|group| Prefixes::new(3, group.scanned_cells())).collect()
        });
        let (mut sibling, sibling_wanted) =
            sibling.map_or((None, None), |(sibling, wanted)| (Some(sibling), wanted));
        if let Some(sibling) = &mut sibling {
            sibling.squares -= node.squares;
        }
        let squares = [node.squares, sibling.as_ref().map_or(0, |sibling| sibling.squares)];
        let sibling_total = sibling.as_ref().map(|sibling| sibling.total);
        let newton = Newton { l2: grower.rules.l2 * quantizer.scales[0] };
        let search = |searcher: &mut Searcher,
                      group,
                      prefixes: &Prefixes,
                      total,
                      squares: i64,
                      wanted: &Option<Wanted>| {
            let squares =
                squares_scale.map_or(0.0, |scale| squares as f64 / scale * quantizer.scales[1].powi(2));
            let allowed = wanted.as_ref()?.allowed.as_deref();
            searcher.search(
                &Question { bins: grower.bins, total, newton, least, allowed, evidence, squares },
                group,
                prefixes,
            )
        };
        let mut parents = sibling.iter_mut().flat_map(|sibling| sibling.histogram.iter_mut().flatten());
        let mut filled: Vec<_> = partials
            .iter_mut()
            .take(if by_rows { shards.len() } else { 0 })
            .map(|partial| partial.iter_mut())
            .collect();
        let tasks = groups.iter().zip(&mut histogram).map(|(group, prefixes)| {
            (group, prefixes, parents.next(), filled.iter_mut().flat_map(Iterator::next).collect::<Vec<_>>())
        });
        let parallel = scan_work + if by_rows { 0 } else { fill_work } >= PARALLEL_WORK;
        let results = exec.map_if(parallel, tasks, |(group, prefixes, parent, mut filled), worker| {
            scratch.with(worker, Scratch::default, |Scratch { fill, searcher, cells }| {
                let cells = if let [cells, others @ ..] = &mut filled[..] {
                    dispatch!(_ => for other in others {
                        cells.iter_mut().zip(other.iter_mut()).for_each(|(cell, other)| *cell += std::mem::take(other));
                    });
                    &mut cells[..]
                } else {
                    cells.resize(cells.len().max(group.filled_cells()), Cell::default());
                    let cells = &mut cells[..group.filled_cells()];
                    shards.iter().for_each(|shard| shard.fill(id, *output, group, quantizer, fill, cells));
                    cells
                };
                let total = accumulate(group, cells, quantizer.count_bits, prefixes);
                let own = search(searcher, group, prefixes, total, squares[0], &wanted);
                let siblings = parent.zip(sibling_total).filter(|_| sibling_wanted.is_some()).and_then(|(parent, total)| {
                    dispatch!(_ => parent.subtract(prefixes));
                    search(searcher, group, parent, total, squares[1], &sibling_wanted)
                });
                (total, own, siblings)
            })
        });
        node.histogram = Some(histogram);
        for (total, own, siblings) in results {
            node.total = total;
            own.into_iter().for_each(|choice| choice.offer(&mut node.choice));
            siblings
                .into_iter()
                .zip(&mut sibling)
                .for_each(|(choice, sibling)| choice.offer(&mut sibling.choice));
        }
    }

    fn release(&mut self, node: &mut Node) {
        self.memory.spare_histograms.extend(node.histogram.take());
    }
}

impl Splitter for BinnedSplitter<'_> {
    type Node = Node;

    fn root(&mut self) -> Result<Node> {
        let rows = self.grower.bins.rows;
        let mut root =
            Node { id: 0, total: [rows as f64, 0.0, 0.0], squares: 0, histogram: None, choice: None };
        let wanted = Some(self.wanted());
        let (output, quantizer) = (self.output, self.quantizer);
        self.examine(&|shard| shard.begin(output, &quantizer), rows, (&mut root, wanted), None);
        Ok(root)
    }

    fn gain(node: &Node) -> Option<f64> {
        node.choice.as_ref().map(|choice| choice.gain)
    }

    fn split(&mut self, mut parent: Node, search: bool) -> Result<(Rule, [Node; 2])> {
        self.exec.check()?;
        let Choice { cut, left, .. } = parent.choice.take().expect("a node with a gain");
        let totals = [left, [0, 1, 2].map(|lane| parent.total[lane] - left[lane])];
        let mut children = [0, 1].map(|side| Node {
            id: child_node(self.cuts.len(), side),
            total: totals[side],
            squares: 0,
            histogram: None,
            choice: None,
        });
        let smaller = usize::from(totals[1][COUNT] < totals[0][COUNT]);
        let rule = cut.rule(smaller == 0);
        self.cuts.push(cut);

        let least = self.least();
        let can_split = |total: Totals| {
            search && total[COUNT] >= 2.0 * least.count && total[WEIGHT] >= 2.0 * least.weight
        };
        let mut wanted = totals.map(|total| can_split(total).then(|| self.wanted()));
        let (route, parent_id, moved) =
            (Route::new(&rule, self.grower.bins), parent.id, parent.total[COUNT] as usize);
        let partition = |shard: &mut Shard| shard.split(parent_id, &route);
        let [small, large] = children.get_disjoint_mut([smaller, 1 - smaller]).expect("two sides");
        let (small_wanted, large_wanted) = (wanted[smaller].take(), wanted[1 - smaller].take());
        if small_wanted.is_none() && large_wanted.is_none() {
            self.exec.map_if(moved >= PARALLEL_WORK, self.shards.iter_mut(), |shard, _| partition(shard));
            self.release(&mut parent);
        } else if parent.histogram.is_some() {
            (large.histogram, large.squares) = (parent.histogram, parent.squares);
            self.examine(&partition, moved, (small, small_wanted), Some((large, large_wanted)));
        } else {
            self.examine(&partition, moved, (small, small_wanted), None);
            self.examine(&|_| {}, 0, (large, large_wanted), None);
        }
        let in_use = self.memory.histograms_made - self.memory.spare_histograms.len();
        if in_use * 24 * self.grower.cells > HISTOGRAM_BUDGET {
            self.release(small);
        }
        Ok((rule, children))
    }

    fn leaf(&mut self, mut node: Node) -> usize {
        self.release(&mut node);
        self.leaves += 1;
        self.leaves - 1
    }
}
