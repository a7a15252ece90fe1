//! A tree as a table of nodes with their statistics, summed on demand from its leaves.

use super::{Child, Impurity, Leaves, Splits, Support, Tree};

/// Parents come before children, numbered as scikit-learn numbers them.
pub struct Nodes<'a> {
    tree: &'a Tree,
    pub kinds: Vec<Child>,
    /// None for a leaf.
    pub children: Vec<Option<[usize; 2]>>,
    pub supports: Vec<Support>,
    /// The tree's width of values for each node.
    pub values: Vec<f64>,
}

/// Each node's place in the tree, and its children's numbers.
fn number(tree: &Tree) -> (Vec<Child>, Vec<Option<[usize; 2]>>) {
    let splits = tree.splits();
    if tree.grown_by_gain {
        let kinds: Vec<Child> = splits.nodes().collect();
        let children =
            kinds.iter().map(|kind| kind.split().map(|split| [2 * split + 1, 2 * split + 2])).collect();
        return (kinds, children);
    }
    let (mut kinds, mut children) = (Vec::new(), vec![None::<[usize; 2]>; 2 * splits.len() + 1]);
    let mut stack = vec![(splits.root(), None::<usize>)];
    while let Some((kind, right_of)) = stack.pop() {
        if let Some(parent) = right_of {
            children[parent] = Some([parent + 1, kinds.len()]);
        }
        if let Some([left, right]) = kind.split().map(|split| splits.children(split)) {
            stack.extend([(right, Some(kinds.len())), (left, None)]);
        }
        kinds.push(kind);
    }
    (kinds, children)
}

impl Tree {
    /// The same splits, with each leaf's node number as its one value.
    pub(crate) fn numbered(&self) -> Self {
        let (kinds, children) = number(self);
        let (mut splits, mut leaves) = (self.splits().clone(), Leaves::new(1));
        let mut leaf = |node: usize| Child::Leaf(leaves.push(&[node as f64], Support::default()));
        if splits.is_empty() {
            leaf(0);
        }
        for (split, pair) in kinds.iter().zip(children).filter_map(|(kind, pair)| kind.split().zip(pair)) {
            for (side, child) in
                pair.into_iter().enumerate().filter(|(_, child)| kinds[*child].split().is_none())
            {
                splits.set_child(split, side, leaf(child));
            }
        }
        leaves.finish(splits)
    }
}

impl<'a> Nodes<'a> {
    pub fn new(tree: &'a Tree, impurity: &Impurity) -> Self {
        let ((kinds, children), width) = (number(tree), tree.width());
        let (mut supports, mut values) =
            (vec![Support::default(); kinds.len()], vec![0.0; kinds.len() * width]);
        for node in (0..kinds.len()).rev() {
            let (own, later) = values[node * width..].split_at_mut(width);
            let (split, pair) = match (kinds[node], children[node]) {
                (Child::Split(split), Some(pair)) => (split, pair),
                (Child::Leaf(record) | Child::Split(record), _) => {
                    own.copy_from_slice(tree.values(record));
                    supports[node] = tree.support(record);
                    continue;
                }
            };
            let [(left, left_values), (right, right_values)] =
                pair.map(|child| (supports[child], &later[(child - node - 1) * width..][..width]));
            let weight = left.weight + right.weight;
            // Halving is exact, and keeps the difference of two huge values finite.
            let mix = |of_left: f64, of_right: f64| {
                2.0 * (0.5 * of_left + (0.5 * of_right - 0.5 * of_left) * (right.weight / weight))
            };
            let impurity = if let Some((impurity, stored)) = tree.inner(split) {
                own.copy_from_slice(stored);
                impurity
            } else {
                own.iter_mut()
                    .zip(left_values.iter().zip(right_values))
                    .for_each(|(own, (&left, &right))| *own = mix(left, right));
                if impurity.classes.is_empty() {
                    mix(
                        left.impurity + impurity.divergence(left_values, own),
                        right.impurity + impurity.divergence(right_values, own),
                    )
                } else {
                    impurity.of_shares(own)
                }
            };
            supports[node] = Support { rows: left.rows + right.rows, weight, impurity };
        }
        Self { tree, kinds, children, supports, values }
    }

    pub fn values_of(&self, node: usize) -> &[f64] {
        &self.values[node * self.tree.width()..][..self.tree.width()]
    }

    /// The root is its own parent.
    pub fn parents(&self) -> Vec<usize> {
        let mut parents = vec![0; self.kinds.len()];
        for (node, pair) in self.children.iter().enumerate() {
            pair.iter().flatten().for_each(|&child| parents[child] = node);
        }
        parents
    }

    /// The node's impurity times its share of the tree's weight.
    pub fn risk(&self, node: usize) -> f64 {
        self.supports[node].weight / self.supports[0].weight * self.supports[node].impurity
    }

    /// Each split's feature and the risk that it removes.
    pub fn gains(&self) -> impl Iterator<Item = (usize, f64)> {
        self.kinds.iter().zip(&self.children).enumerate().filter_map(|(node, (kind, pair))| {
            let (split, [left, right]) = kind.split().zip(*pair)?;
            Some((
                self.tree.splits().feature(split),
                (self.risk(node) - self.risk(left) - self.risk(right)).max(0.0),
            ))
        })
    }

    /// The tree again, with each of the `collapsed` nodes a leaf.
    pub(crate) fn collapse(&self, collapsed: &[bool]) -> Tree {
        let (mut splits, mut leaves, mut inner) =
            (Splits::default(), Leaves::new(self.tree.width()), Vec::new());
        let mut stack = vec![(0, None)];
        while let Some((node, place)) = stack.pop() {
            let child =
                match self.kinds[node].split().zip(self.children[node]).filter(|_| !collapsed[node]) {
                    None => Child::Leaf(leaves.push(self.values_of(node), self.supports[node])),
                    Some((old, [left, right])) => {
                        let split = splits.push(&self.tree.splits().rule(old));
                        inner.extend(self.tree.inner(old).into_iter().flat_map(|(impurity, values)| {
                            [impurity].into_iter().chain(values.iter().copied())
                        }));
                        stack.extend([(right, Some((split, 1))), (left, Some((split, 0)))]);
                        Child::Split(split)
                    }
                };
            if let Some((parent, side)) = place {
                splits.set_child(parent, side, child);
            }
        }
        leaves.finish(splits).with_inner(inner)
    }

    /// The tree with its inner nodes' figures stored, so that its leaves' values may change.
    pub(crate) fn pinned(&self) -> Tree {
        let width = self.tree.width() + 1;
        let mut inner = vec![0.0; self.tree.splits().len() * width];
        for (node, split) in
            self.kinds.iter().enumerate().filter_map(|(node, kind)| Some((node, kind.split()?)))
        {
            inner[split * width] = self.supports[node].impurity;
            inner[split * width + 1..][..width - 1].copy_from_slice(self.values_of(node));
        }
        self.tree.clone().with_inner(inner)
    }
}
