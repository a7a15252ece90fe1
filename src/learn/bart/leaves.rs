//! A tree's leaves, given the partial residual of the other trees.

use rand_distr::StandardNormal;

use super::residual::Residual;
use super::tree::Tree;
use crate::rng::Rng;

#[derive(Clone, Copy)]
pub struct Variances {
    pub noise: f64,
    /// The noise's over that of a leaf's prior: the weight of rows that the prior is worth.
    pub prior_weight: f64,
}

/// The likelihood with the leaves' values integrated out, less what all trees have in common.
/// Its square is `factor * e^exponent`.
#[derive(Clone, Copy)]
pub struct Evidence {
    pub factor: f64,
    pub exponent: f64,
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// Of its rows' residuals, weighted.
    sum: f64,
    value: f64,
    /// As a leaf, its posterior mean, and its posterior variance as a share of the noise's.
    mean: f64,
    share: f64,
}

impl Node {
    #[inline(always)]
    fn new(sum: f64, value: f64, weight: f64, variances: Variances) -> Self {
        let share = 1.0 / (weight + variances.prior_weight);
        Self { sum, value, mean: (sum + weight * value) * share, share }
    }

    #[inline(always)]
    fn draw(&self, variances: Variances, rng: &mut Rng) -> f64 {
        self.mean + (variances.noise * self.share).sqrt() * rng.sample(StandardNormal)
    }
}

/// Every node is treated as if it were a leaf, and the others are then ignored: on small tables
/// that is quicker than a branch.
#[derive(Default)]
pub struct Leaves(Vec<Node>);

impl Leaves {
    /// `residual` must have measured the lighter child of each split.
    #[inline(always)]
    pub fn weigh(&mut self, tree: &Tree, residual: &Residual, variances: Variances) -> Evidence {
        if self.0.len() < tree.nodes() {
            self.0.resize(tree.nodes(), Node::default());
        }
        let (nodes, mut explained, mut evidence) =
            (&mut self.0[..], 0.0, Evidence { factor: 1.0, exponent: 0.0 });
        let mut count = |node: &Node, weight: f64, is_inner: bool| {
            let as_leaf = [
                node.mean * node.mean * (weight + variances.prior_weight),
                variances.prior_weight * node.share,
            ];
            let [fit, factor] = [as_leaf, [0.0, 1.0]][usize::from(is_inner)];
            explained += fit;
            evidence.factor *= factor;
            if evidence.factor < 1e-100 {
                evidence.exponent += std::mem::replace(&mut evidence.factor, 1.0).ln();
            }
        };
        let weight = residual.rows_of(tree, 0).weight;
        nodes[0] = Node::new(residual.total(), tree.base, weight, variances);
        count(&nodes[0], weight, !tree.splits.is_empty());
        for (at, split) in tree.splits.iter().enumerate() {
            let (parent, lighter) = (nodes[split.node as usize], split.lighter());
            let sum = residual.measured(split.rows(lighter));
            for (side, sum, value) in [
                (lighter, sum, parent.value + f64::from(split.step)),
                (1 - lighter, parent.sum - sum, parent.value),
            ] {
                let node = Node::new(sum, value, split.weights[side], variances);
                count(&node, split.weights[side], split.inner[side]);
                nodes[2 * at + 1 + side] = node;
            }
        }
        Evidence { exponent: evidence.exponent + explained / variances.noise, ..evidence }
    }

    /// Gives the tree that was last weighed new values.
    #[inline(always)]
    pub fn draw(&mut self, tree: &mut Tree, residual: &mut Residual, variances: Variances, rng: &mut Rng) {
        let nodes = &mut self.0[..];
        if tree.splits.is_empty() {
            nodes[0].value = nodes[0].draw(variances, rng);
        }
        for (at, split) in tree.splits.iter_mut().enumerate().rev() {
            let mut values = [0.0; 2];
            for (side, node) in nodes[2 * at + 1..][..2].iter().enumerate() {
                values[side] = [node.draw(variances, rng), node.value][usize::from(split.inner[side])];
            }
            let lighter = split.lighter();
            let step = (values[lighter] - values[1 - lighter]) as f32;
            residual.add(split.rows(lighter), split.step - step);
            (split.step, nodes[split.node as usize].value) = (step, values[1 - lighter]);
        }
        residual.add_to_all(tree.base - nodes[0].value);
        tree.base = nodes[0].value;
    }
}
