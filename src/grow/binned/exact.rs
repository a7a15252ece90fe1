//! Grows a least-squares tree with every threshold tried, on a bin for each distinct value.
//!
//! Histograms have one scale for the whole tree. Where that may have hidden a node's best
//! split, this gives up, and the tree is left to the grower that rescales at each node.

use super::decider::{Decider, Node};
use super::search::Choice;
use super::splitter::BinnedSplitter;
use super::{Grower, Memory, Shard};
use crate::data::ranks::RankedColumn;
use crate::grow::{Cut, Division, Splitter, grow};
use crate::kernel::cells::{COUNT, SUMS, WEIGHT};
use crate::kernel::quantize::{Extent, Quantizer};
use crate::model::{Rule, Splits};
use crate::rng::Rng;
use crate::{Exec, Result};

/// A gain must be this share of the node's squared sum, to stand clear of single precision.
const CLEAR_OF_FLOATS: f64 = 1e-9;
/// The sums that a split parts must be this many units a row, to stand clear of integers.
const CLEAR_OF_INTEGERS: f64 = 4096.0;
/// The least that a node's rows may weigh on average, as a share of the root's.
const LIGHTEST: f64 = 1e-3;

/// What such a tree needs beyond boosting's rules. Bins are the ranks of `columns`.
pub struct Exact<'a> {
    pub columns: &'a [RankedColumn],
    pub min_samples_split: usize,
    pub target: &'a dyn Fn(usize) -> f64,
}

pub struct ExactTree {
    pub splits: Splits,
    /// Each leaf's first row.
    pub firsts: Vec<usize>,
}

impl Grower<'_> {
    /// The shards hold each row's weight and weighted target, and their sampled rows are taken
    /// down the tree. None if it gave up.
    pub fn grow_exact(
        &self,
        exact: Exact,
        shards: &mut [Shard],
        memory: &mut Memory,
        extent: &Extent,
        mut rng: Rng,
        exec: &Exec,
    ) -> Result<Option<ExactTree>> {
        let (quantizer, lot) = (Quantizer::wide(extent, self.bins.rows), rng.bits());
        let mut decider = Decider::new(self, memory, (extent, quantizer), exec);
        decider.lot = Some(lot);
        let binned = BinnedSplitter { decider, shards, output: 0, rng };
        let mut splitter =
            ExactSplitter { binned, exact, mean_weight: 0.0, firsts: Vec::new(), gave_up: false };
        let splits = grow(&mut splitter, self.rules.size)?;
        Ok((!splitter.gave_up).then_some(ExactTree { splits, firsts: splitter.firsts }))
    }
}

struct ExactSplitter<'a> {
    binned: BinnedSplitter<'a>,
    exact: Exact<'a>,
    mean_weight: f64,
    firsts: Vec<usize>,
    gave_up: bool,
}

impl ExactSplitter<'_> {
    fn rows(&self, node: &Node) -> impl Iterator<Item = usize> + use<'_> {
        let id = node.id;
        self.binned.shards.iter().flat_map(move |shard| {
            shard.router.rows_of(id).iter().map(|&row| shard.router.rows.start + row as usize)
        })
    }

    fn is_pure(&self, node: &Node) -> bool {
        let mut targets = self.rows(node).map(self.exact.target);
        targets.next().is_some_and(|first| targets.all(|target| target == first))
    }

    /// Takes away a split that must not be made, or cannot be trusted.
    fn vet(&mut self, mut node: Node) -> Node {
        let Some(&Choice { gain, .. }) = node.choice.as_ref() else { return node };
        let [count, weight, sum] = [COUNT, WEIGHT, SUMS].map(|lane| node.total[lane]);
        let is_clear = gain * weight > (CLEAR_OF_FLOATS * sum * sum).max((CLEAR_OF_INTEGERS * count).powi(2))
            && weight >= LIGHTEST * self.mean_weight * count;
        let may_split = count >= self.exact.min_samples_split as f64;
        self.gave_up =
            self.gave_up || node.histogram.is_none() || (may_split && !is_clear && !self.is_pure(&node));
        let least_gain = self.binned.decider.grower.rules.min_gain * self.binned.decider.gain_scale();
        if self.gave_up || !may_split || !is_clear || gain < least_gain {
            node.choice = None;
        }
        node
    }

    /// A node's split by ranks as one by values, midway between those that the node has.
    fn rule(&self, node: &Node) -> Rule {
        let Choice { cut, left, .. } = node.choice.as_ref().expect("a node with a gain");
        let column @ RankedColumn { values, .. } = &self.exact.columns[cut.feature];
        let division = match &cut.division {
            Division::Levels(sides) => Division::Levels(
                [0, 1].map(|side| sides[side].iter().map(|&rank| values.at(rank as usize) as u32).collect()),
            ),
            Division::Threshold(threshold) => {
                let below = (*threshold as usize).min(values.len() - 1);
                let counts = self.counts(node, cut.feature);
                let above = counts[..values.len()].partition_point(|&count| count <= counts[below]);
                Division::Threshold(column.threshold(below as u32, above as u32))
            }
        };
        Cut { division, ..*cut }.rule(2.0 * left[WEIGHT] <= node.total[WEIGHT])
    }

    /// The node's running count of rows over a column's ranks.
    fn counts<'n>(&self, node: &'n Node, column: usize) -> &'n [f64] {
        let mut groups = self.binned.decider.grower.groups.iter().zip(node.histogram.iter().flatten());
        let found = groups.find_map(|(group, prefixes)| {
            Some(&prefixes.lane(COUNT)[group.cells_of(group.columns.binary_search(&column).ok()?)])
        });
        found.expect("an open node keeps its histogram")
    }
}

impl Splitter for ExactSplitter<'_> {
    type Node = Node;

    fn root(&mut self) -> Result<Node> {
        let root = self.binned.root()?;
        self.mean_weight = root.total[WEIGHT] / root.total[COUNT];
        Ok(self.vet(root))
    }

    fn gain(node: &Node) -> Option<f64> {
        BinnedSplitter::gain(node)
    }

    fn split(&mut self, node: Node, search: bool) -> Result<(Rule, [Node; 2])> {
        let rule = self.rule(&node);
        let (_, children) = self.binned.split(node, search && !self.gave_up)?;
        Ok((rule, children.map(|child| self.vet(child))))
    }

    fn leaf(&mut self, node: Node) -> usize {
        let first = self.rows(&node).next().expect("a leaf has rows");
        self.firsts.push(first);
        self.binned.leaf(node)
    }
}
