//! Grows one boosted tree: fills the smaller child's histogram and gets its sibling's by
//! subtraction.
//!
//! Threads share a histogram either by rows, each filling its own shard's cells to be added
//! up, or by groups of columns. Sums are integers, so both give the same tree.

use super::search::{Choice, Question, Searcher, Totals, accumulate};
use super::shard::{Shard, Squares};
use super::{Grower, Grown, Memory, route};
use crate::grow::Splitter;
use crate::grow::router::child_node;
use crate::kernel::cells::{COUNT, Cell, Prefixes, SUMS, WEIGHT};
use crate::kernel::fill::Workspace;

use crate::kernel::quantize::{Extent, Quantizer};
use crate::kernel::scan::Least;
use crate::kernel::scores::{Order, Regularized, UNBOUNDED};
use crate::model::Rule;
use crate::rng::Rng;
use crate::{Exec, Result, dispatch, room};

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
    pub id: usize,
    pub total: Totals,
    squares: Squares,
    /// What monotonic constraints leave for its value, on the integers' scale.
    bounds: [f64; 2],
    /// The features above it, if interactions are constrained.
    path: Vec<usize>,
    /// Whether it is to be searched, and if so in which columns; None for all.
    wanted: Option<Option<Vec<bool>>>,
    pub histogram: Option<Histogram>,
    pub choice: Option<Choice>,
}

pub struct BinnedSplitter<'a> {
    pub grower: &'a Grower<'a>,
    memory: &'a mut Memory,
    pub shards: &'a mut [Shard],
    output: usize,
    pub quantizer: Quantizer,
    /// If any column is tested.
    squares_scale: Option<[f64; 3]>,
    rng: Rng,
    root_rows: f64,
    /// If set, any allowed cut will do, and this decides between columns that tie.
    pub lot: Option<u64>,
    /// Gathers all but the splits.
    pub grown: Grown,
    exec: &'a Exec<'a>,
}

impl<'a> BinnedSplitter<'a> {
    pub fn new(
        grower: &'a Grower<'a>,
        memory: &'a mut Memory,
        shards: &'a mut [Shard],
        (output, extent, quantizer): (usize, &Extent, Quantizer),
        rng: Rng,
        exec: &'a Exec<'a>,
    ) -> Self {
        let squares_scale = memory.tests_levels().then(|| Squares::scales(extent));
        let grown = Grown::default();
        Self {
            grower,
            memory,
            shards,
            output,
            quantizer,
            squares_scale,
            rng,
            root_rows: 0.0,
            lot: None,
            grown,
            exec,
        }
    }

    fn least(&self) -> Least {
        Least {
            count: self.grower.rules.min_samples_leaf as f64,
            weight: self.grower.rules.min_hessian * self.quantizer.scales[0],
        }
    }

    fn penalties(&self, bounds: [f64; 2]) -> Regularized {
        let (rules, [hessians, gradients]) = (&self.grower.rules, self.quantizer.scales);
        Regularized { l1: rules.l1 * gradients, l2: rules.l2 * hessians, order: Order { sign: 0.0, bounds } }
    }

    /// How many times larger a gain is on the integers' scale.
    pub fn gain_scale(&self) -> f64 {
        self.quantizer.scales[1] * (self.quantizer.scales[1] / self.quantizer.scales[0])
    }

    fn node(&mut self, id: usize, total: Totals, bounds: [f64; 2], path: Vec<usize>, search: bool) -> Node {
        let wanted = search.then(|| self.grower.draw_columns(&path, &mut self.rng));
        Node { id, total, squares: Squares::default(), bounds, path, wanted, histogram: None, choice: None }
    }

    /// Does `first` to every shard, which moves `moved` rows, then fills `node`'s histogram. If
    /// a sibling is given, it holds their parent's histogram and squares, which become its own.
    fn examine(
        &mut self,
        first: &(dyn Fn(&mut Shard) + Sync),
        moved: usize,
        node: &mut Node,
        mut sibling: Option<&mut Node>,
    ) {
        let (least, penalties, min_gain) =
            (self.least(), self.penalties(UNBOUNDED), self.grower.rules.min_gain * self.gain_scale());
        let Self { grower, memory, shards, output, quantizer, squares_scale, root_rows, lot, exec, .. } =
            self;
        let (groups, id) = (&grower.groups, node.id);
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
                squares_scale.map_or_else(Squares::default, |scales| shard.squares(id, *output, &scales))
            });
        node.squares = shard_squares.into_iter().fold(Squares::default(), Squares::plus);

        let mut histogram = spare_histograms.pop().unwrap_or_else(|| {
            *histograms_made += 1;
            groups.iter().map(|group| Prefixes::new(3, group.scanned_cells())).collect()
        });
        let mut parent_histogram = sibling.as_mut().and_then(|sibling| {
            sibling.squares = sibling.squares.minus(node.squares);
            sibling.histogram.take()
        });
        let search = |searcher: &mut Searcher, group, prefixes: &Prefixes, total: Totals, node: &Node| {
            let question = Question {
                bins: &grower.bins,
                total,
                lot: lot.map(|lot| lot.wrapping_add(node.id as u64)),
                penalties: Regularized { order: Order { sign: 0.0, bounds: node.bounds }, ..penalties },
                monotonic: grower.rules.monotonic,
                min_gain,
                sampled: root_rows.max(total[COUNT]) / grower.bins.rows as f64,
                least,
                allowed: node.wanted.as_ref()?.as_deref(),
                evidence,
                squares: squares_scale.map_or(0.0, |scales| {
                    let [hessians, gradients] = quantizer.scales;
                    let mean = total[SUMS] / gradients / (total[WEIGHT] / hessians);
                    node.squares.about(mean, &scales) * gradients * gradients
                }),
            };
            searcher.search(&question, group, prefixes)
        };
        let mut parents = parent_histogram.iter_mut().flatten();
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
                let own = search(searcher, group, prefixes, total, node);
                let siblings = parent.zip(sibling.as_deref().filter(|sibling| sibling.wanted.is_some())).and_then(|(parent, sibling)| {
                    dispatch!(_ => parent.subtract(prefixes));
                    search(searcher, group, parent, sibling.total, sibling)
                });
                (total, own, siblings)
            })
        });
        node.histogram = Some(histogram);
        if let Some(sibling) = &mut sibling {
            sibling.histogram = parent_histogram;
        }
        for (total, own, siblings) in results {
            node.total = total;
            own.into_iter().for_each(|choice| choice.offer(&mut node.choice));
            siblings
                .into_iter()
                .zip(&mut sibling)
                .for_each(|(choice, sibling)| choice.offer(&mut sibling.choice));
        }
    }

    /// For the next two histograms, unless there are spare ones.
    fn ensure_room(&self) -> Result<()> {
        let (needed, cells) = (2usize.saturating_sub(self.memory.spare_histograms.len()), self.grower.cells);
        room::ensure(24.0 * (needed * cells) as f64, || format!("A histogram of {cells} bins"))
    }

    fn release(&mut self, node: &mut Node) {
        self.memory.spare_histograms.extend(node.histogram.take());
    }
}

impl Splitter for BinnedSplitter<'_> {
    type Node = Node;

    fn root(&mut self) -> Result<Node> {
        let (rows, output, quantizer) = (self.grower.bins.rows, self.output, self.quantizer);
        self.ensure_room()?;
        let mut root = self.node(0, [rows as f64, 0.0, 0.0], UNBOUNDED, Vec::new(), true);
        self.examine(&|shard| shard.begin(output, &quantizer), rows, &mut root, None);
        self.root_rows = root.total[COUNT];
        Ok(root)
    }

    fn gain(node: &Node) -> Option<f64> {
        node.choice.as_ref().map(|choice| choice.gain)
    }

    fn split(&mut self, mut parent: Node, search: bool) -> Result<(Rule, [Node; 2])> {
        self.exec.check()?;
        self.ensure_room()?;
        let Choice { cut, left, gain, .. } = parent.choice.take().expect("a node with a gain");
        let (rules, least, penalties) = (&self.grower.rules, self.least(), self.penalties(parent.bounds));
        let totals = [left, [0, 1, 2].map(|lane| parent.total[lane] - left[lane])];
        let order = Order {
            sign: rules.monotonic.get(cut.feature).map_or(0.0, |&sign| sign.into()),
            bounds: parent.bounds,
        };
        let bounds = order.divide(totals.map(|total| penalties.node(total[WEIGHT], total[SUMS]).0));
        let mut children = [0, 1].map(|side| {
            let can_split = search
                && totals[side][COUNT] >= 2.0 * least.count
                && totals[side][WEIGHT] >= 2.0 * least.weight;
            let path = rules.interactions.extend(&parent.path, cut.feature);
            self.node(child_node(self.grown.cuts.len(), side), totals[side], bounds[side], path, can_split)
        });
        let smaller = usize::from(totals[1][COUNT] < totals[0][COUNT]);
        let rule = cut.rule(smaller == 0);
        self.grown.cuts.push(cut);
        self.grown.gains.push(gain / self.gain_scale());

        let (route, parent_id, moved) =
            (route(&rule, &self.grower.bins), parent.id, parent.total[COUNT] as usize);
        let partition = |shard: &mut Shard| shard.router.split(parent_id, &route);
        let [small, large] = children.get_disjoint_mut([smaller, 1 - smaller]).expect("two sides");
        if small.wanted.is_none() && large.wanted.is_none() {
            self.exec.map_if(moved >= PARALLEL_WORK, self.shards.iter_mut(), |shard, _| partition(shard));
            self.release(&mut parent);
        } else if parent.histogram.is_some() {
            (large.histogram, large.squares) = (parent.histogram, parent.squares);
            self.examine(&partition, moved, small, Some(large));
        } else {
            self.examine(&partition, moved, small, None);
            self.examine(&|_| {}, 0, large, None);
        }
        let in_use = self.memory.histograms_made - self.memory.spare_histograms.len();
        if in_use * 24 * self.grower.cells > HISTOGRAM_BUDGET {
            self.release(small);
        }
        Ok((rule, children))
    }

    fn leaf(&mut self, mut node: Node) -> usize {
        self.release(&mut node);
        let [hessians, gradients] = self.quantizer.scales;
        self.grown.bounds.push(node.bounds.map(|bound| bound * hessians / gradients));
        self.grown.bounds.len() - 1
    }
}
