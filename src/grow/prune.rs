//! Pruning a grown tree, by cost and complexity or by its error on other rows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::data::{Dataset, Target};
use crate::error::ensure;
use crate::model::{Link, Nodes, Tree, likeliest};
use crate::{Exec, Model, Result};

/// One step of cost-complexity pruning.
#[derive(Clone, Copy, Debug)]
pub struct WeakestLink {
    /// The price of a leaf at which this node becomes one.
    pub alpha: f64,
    /// The leaves' total weighted impurity after that.
    pub impurity: f64,
    node: Option<usize>,
}

/// The whole tree at a price of 0, then each step down to the root.
fn weakest_links(nodes: &Nodes) -> Vec<WeakestLink> {
    let (count, parents) = (nodes.kinds.len(), nodes.parents());
    // The risk and the number of each node's remaining leaves.
    let mut branches: Vec<(f64, f64)> = (0..count).map(|node| (nodes.risk(node), 1.0)).collect();
    for node in (0..count).rev() {
        if let Some([left, right]) = nodes.children[node] {
            branches[node] = (branches[left].0 + branches[right].0, branches[left].1 + branches[right].1);
        }
    }
    // The bits of numbers that are not negative sort as the numbers do.
    let price = |node: usize, (risk, leaves): (f64, f64)| {
        (((nodes.risk(node) - risk) / (leaves - 1.0)).max(0.0) + 0.0).to_bits()
    };
    let inner = (0..count).filter(|&node| nodes.children[node].is_some());
    let mut heap: BinaryHeap<_> = inner.map(|node| Reverse((price(node, branches[node]), node))).collect();
    let (mut gone, mut links) =
        (vec![false; count], vec![WeakestLink { alpha: 0.0, impurity: branches[0].0, node: None }]);
    while let Some(Reverse((queued, node))) = heap.pop() {
        // Pruning below a node only raises its price, so it is queued again only when met.
        if gone[node] {
            continue;
        } else if price(node, branches[node]) > queued {
            heap.push(Reverse((price(node, branches[node]), node)));
            continue;
        }
        let mut below = vec![node];
        while let Some(node) = below.pop() {
            below.extend(
                nodes.children[node]
                    .filter(|_| !std::mem::replace(&mut gone[node], true))
                    .into_iter()
                    .flatten(),
            );
        }
        let (more_risk, fewer_leaves) = (nodes.risk(node) - branches[node].0, branches[node].1 - 1.0);
        for above in std::iter::successors(Some(node), |&node| (node > 0).then(|| parents[node])) {
            branches[above] = (branches[above].0 + more_risk, branches[above].1 - fewer_leaves);
        }
        let alpha = f64::from_bits(queued).max(links[links.len() - 1].alpha);
        links.push(WeakestLink { alpha, impurity: branches[0].0, node: Some(node) });
    }
    links
}

pub fn by_cost(nodes: &Nodes, alpha: f64) -> Tree {
    let mut collapsed = vec![false; nodes.kinds.len()];
    weakest_links(nodes)
        .iter()
        .filter(|link| link.alpha <= alpha)
        .filter_map(|link| link.node)
        .for_each(|node| collapsed[node] = true);
    nodes.collapse(&collapsed)
}

impl Model {
    fn only_tree(&self) -> Result<Nodes<'_>> {
        ensure!(
            self.trees().len() == 1,
            "Only a single tree can be pruned, but this model has {}.",
            self.trees().len()
        );
        Ok(self.nodes(0))
    }

    pub fn pruning_path(&self) -> Result<Vec<WeakestLink>> {
        Ok(weakest_links(&self.only_tree()?))
    }

    /// Reduced-error pruning: a node becomes a leaf unless its branch does better on `data`,
    /// by misclassified weight or by the criterion's own error.
    pub fn pruned_on(&self, data: &Dataset, exec: &Exec) -> Result<Self> {
        let (nodes, impurity) = (self.only_tree()?, self.impurity());
        let fits =
            data.target.class_counts() == impurity.classes && data.target.width() == self.baseline().len();
        ensure!(fits, "y must have the outputs and classes that the tree was fitted to.");
        let leaves =
            self.of_tree(self.trees()[0].numbered()).sum(&Link::Identity, &data.features, None, exec)?;
        let (parents, mut errors) = (nodes.parents(), vec![0.0; nodes.kinds.len()]);
        for (place, row) in data.rows().iter().enumerate() {
            let weight = data.weights.as_ref().map_or(1.0, |weights| weights[place]);
            for node in
                std::iter::successors(Some(leaves[row] as usize), |&node| (node > 0).then(|| parents[node]))
            {
                let predicted = nodes.values_of(node);
                errors[node] += weight
                    * match &data.target {
                        Target::Classes(outputs) => {
                            let guesses = impurity.outputs(predicted).map(likeliest);
                            guesses
                                .zip(outputs)
                                .filter(|(guess, output)| output.labels[place] as usize != *guess)
                                .count() as f64
                        }
                        Target::Values(outputs) => outputs
                            .iter()
                            .zip(predicted)
                            .map(|(values, &guess)| {
                                impurity.divergence(&[values[place] * data.target_unit], &[guess])
                            })
                            .sum(),
                    };
            }
        }
        let mut collapsed = vec![false; errors.len()];
        for node in (0..errors.len()).rev() {
            if let Some([left, right]) = nodes.children[node] {
                let branch = errors[left] + errors[right];
                collapsed[node] = errors[node] <= branch * (1.0 + 1e-12);
                errors[node] = errors[node].min(branch);
            }
        }
        Ok(self.of_tree(nodes.collapse(&collapsed)))
    }
}
