//! Decides one boosted tree's splits from histograms, wherever they were filled. Only the
//! smaller child's is needed, as its sibling's comes by subtraction.

use super::search::{Choice, Outputs, Question, Searcher, Totals};
use super::shard::Squares;
use super::{Grower, Grown, Memory};
use crate::data::groups::Group;
use crate::grow::Cut;
use crate::grow::router::child_node;
use crate::kernel::cells::{COUNT, Cell, Prefixes, SUMS, WEIGHT};
use crate::kernel::fill::Workspace;
use crate::kernel::quantize::{Extent, Quantizer};
use crate::kernel::scan::Least;
use crate::kernel::scores::{Order, Regularized, UNBOUNDED};
use crate::model::Rule;
use crate::rng::{Purpose, Rng};
use crate::{Exec, Result, room};

/// Less work than this, counted in histogram adds, is not worth sharing.
pub const PARALLEL_WORK: usize = 4_000;
/// Beyond this many bytes, open nodes do without a histogram and both children are filled.
const HISTOGRAM_BUDGET: usize = 1 << 30;

/// Running sums for each group.
pub type Histogram = Vec<Prefixes>;

#[derive(Default)]
pub struct Scratch {
    pub fill: (Workspace<u64>, Workspace<Cell>),
    searcher: Searcher,
    /// Clear between uses.
    pub cells: Vec<Cell>,
}

pub struct Node {
    pub id: usize,
    pub total: Totals,
    pub squares: Squares,
    /// What monotonic constraints leave for its value, on the integers' scale.
    pub bounds: [f64; 2],
    /// The features above it, if interactions are constrained.
    path: Vec<usize>,
    /// Its draws depend on its place in the tree, and not on the order of splitting.
    rng: Rng,
    /// Whether it is to be searched, and if so in which columns; None for all.
    wanted: Option<Option<Vec<bool>>>,
    pub histogram: Option<Histogram>,
    pub choice: Option<Choice>,
}

/// A split whose children are yet to be searched.
pub struct Divided {
    pub rule: Rule,
    pub cut: Cut,
    pub gain: f64,
    pub children: [Node; 2],
    smaller: usize,
}

impl Divided {
    /// Each child to fill, and any sibling that holds their parent's histogram and squares.
    pub fn fills(&mut self) -> impl Iterator<Item = (&mut Node, Option<&mut Node>)> {
        let [small, large] = self.children.get_disjoint_mut([self.smaller, 1 - self.smaller]).expect("two");
        let fills = if large.histogram.is_some() {
            [Some((small, Some(large))), None]
        } else {
            [small, large].map(|child| child.wanted.is_some().then_some((child, None)))
        };
        fills.into_iter().flatten()
    }
}

pub struct Decider<'a> {
    pub grower: &'a Grower<'a>,
    pub memory: &'a mut Memory,
    pub quantizer: Quantizer,
    /// If any column is tested.
    pub squares_scale: Option<[f64; 3]>,
    root_rows: f64,
    divisions: usize,
    /// If set, any allowed cut will do, and this decides between columns that tie.
    pub lot: Option<u64>,
    /// A node of fewer rows keeps no histogram, as filling both its children is quicker.
    pub fewest_kept: f64,
    /// Gathers all but the splits.
    pub grown: Grown,
    pub exec: &'a Exec<'a>,
}

impl<'a> Decider<'a> {
    pub fn new(
        grower: &'a Grower<'a>,
        memory: &'a mut Memory,
        (extent, quantizer): (&Extent, Quantizer),
        exec: &'a Exec<'a>,
    ) -> Self {
        let (squares_scale, grown) =
            (memory.tests_levels().then(|| Squares::scales(extent)), Grown::default());
        Self {
            grower,
            memory,
            quantizer,
            squares_scale,
            root_rows: 0.0,
            divisions: 0,
            lot: None,
            fewest_kept: 0.0,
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

    /// It is yet to be searched.
    pub fn root(&self, mut rng: Rng) -> Result<Node> {
        self.ensure_room()?;
        Ok(Node {
            id: 0,
            total: [self.grower.bins.rows as f64, 0.0, 0.0],
            squares: Squares::default(),
            bounds: UNBOUNDED,
            path: Vec::new(),
            wanted: Some(self.grower.draw_columns(&[], &mut rng)),
            rng,
            histogram: None,
            choice: None,
        })
    }

    /// Makes a node's split. Its children are numbered in the order of these calls.
    pub fn divide(&mut self, mut parent: Node, search: bool) -> Result<Divided> {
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
        let seed = parent.rng.bits();
        let mut children = [0, 1].map(|side| {
            let (total, path) = (totals[side], rules.interactions.extend(&parent.path, cut.feature));
            let can_split =
                search && total[COUNT] >= 2.0 * least.count && total[WEIGHT] >= 2.0 * least.weight;
            let mut rng = Rng::new(seed, Purpose::Features, side);
            let wanted = can_split.then(|| self.grower.draw_columns(&path, &mut rng));
            let (id, squares, bounds) = (child_node(self.divisions, side), Squares::default(), bounds[side]);
            Node { id, total, squares, bounds, path, rng, wanted, histogram: None, choice: None }
        });
        self.divisions += 1;
        let smaller = usize::from(totals[1][COUNT] < totals[0][COUNT]);
        if children.iter().any(|child| child.wanted.is_some()) {
            let large = &mut children[1 - smaller];
            (large.histogram, large.squares) = (parent.histogram.take(), parent.squares);
        }
        self.release(&mut parent);
        Ok(Divided { rule: cut.rule(smaller == 0), cut, gain: gain / self.gain_scale(), children, smaller })
    }

    /// Finds the best splits of `node`, whose squares are set, and of any sibling from
    /// [`Divided::fills`]. For each group and its input, `sum` sets the node's running sums.
    pub fn search<T: Send>(
        &mut self,
        (node, mut sibling): (&mut Node, Option<&mut Node>),
        parallel: bool,
        inputs: impl Iterator<Item = T>,
        sum: impl Fn(&Group, T, &mut Scratch, Outputs) -> Totals + Sync,
    ) {
        let (least, penalties, min_gain) =
            (self.least(), self.penalties(UNBOUNDED), self.grower.rules.min_gain * self.gain_scale());
        let Self { grower, memory, quantizer, squares_scale, root_rows, lot, exec, .. } = self;
        let Memory { scratch, spare_histograms, histograms_made, evidence } = &mut **memory;
        let mut histogram = spare_histograms.pop().unwrap_or_else(|| {
            *histograms_made += 1;
            grower.groups.iter().map(|group| Prefixes::new(3, group.scanned_cells())).collect()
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
        let tasks = grower.groups.iter().zip(&mut histogram).zip(inputs).map(|task| (task, parents.next()));
        let results = exec.map_if(parallel, tasks, |(((group, prefixes), input), parent), worker| {
            scratch.with(worker, Scratch::default, |scratch| {
                let wanted = sibling.as_deref().filter(|sibling| sibling.wanted.is_some());
                let mut parent = parent.filter(|_| wanted.is_some());
                let total = sum(group, input, scratch, (prefixes, parent.as_deref_mut()));
                let own = search(&mut scratch.searcher, group, prefixes, total, node);
                let siblings = parent.zip(wanted).and_then(|(parent, sibling)| {
                    search(&mut scratch.searcher, group, parent, sibling.total, sibling)
                });
                (total, own, siblings)
            })
        });
        let in_use = *histograms_made - spare_histograms.len();
        if in_use * 24 * grower.cells > HISTOGRAM_BUDGET && node.id > 0 {
            spare_histograms.push(histogram);
        } else {
            node.histogram = Some(histogram);
        }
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
        *root_rows = root_rows.max(node.total[COUNT]);
        for node in std::iter::once(node).chain(sibling) {
            if node.total[COUNT] < self.fewest_kept {
                spare_histograms.extend(node.histogram.take());
            }
        }
    }

    /// For the next two histograms, unless there are spare ones.
    fn ensure_room(&self) -> Result<()> {
        let (needed, cells) = (2usize.saturating_sub(self.memory.spare_histograms.len()), self.grower.cells);
        room::ensure(24.0 * (needed * cells) as f64, || format!("A histogram of {cells} bins"))
    }

    pub fn release(&mut self, node: &mut Node) {
        self.memory.spare_histograms.extend(node.histogram.take());
    }

    /// Notes that a split is part of the tree.
    pub fn keep_split(&mut self, cut: Cut, gain: f64) {
        self.grown.cuts.push(cut);
        self.grown.gains.push(gain);
    }

    /// Notes a leaf with a node's bounds, and returns its record.
    pub fn keep_leaf(&mut self, bounds: [f64; 2]) -> usize {
        let [hessians, gradients] = self.quantizer.scales;
        self.grown.bounds.push(bounds.map(|bound| bound * hessians / gradients));
        self.grown.bounds.len() - 1
    }
}
