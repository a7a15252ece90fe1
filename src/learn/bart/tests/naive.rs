//! The prior and the likelihood written out directly, by listing every tree.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

/// A column's values are `0..values`, and NaN if it has gaps.
#[derive(Clone, Copy)]
pub enum Kind {
    Ordered { values: u8, gaps: bool },
    Levels(u8),
}

/// A column, a cut or a bit set of levels, and whether missing values go right.
pub type Test = (usize, u8, bool);

/// Names a split by its test and the way that leads to it.
pub fn name(way: u64, test: Test) -> u64 {
    FxBuildHasher
        .hash_one((way, test, way.rotate_left(17) ^ 0x9e37))
        .rotate_left(29)
        .wrapping_mul(0x2545_f491_4f6c_dd1d)
}

#[derive(Clone)]
pub struct Listed {
    /// The sum of its splits' names.
    pub name: u64,
    pub prior: f64,
    /// Each leaf's rows.
    pub leaves: Vec<Vec<usize>>,
}

pub struct Space {
    pub kinds: Vec<Kind>,
    /// Rows end to end.
    pub values: Vec<f64>,
    pub max_depth: usize,
    pub alpha: f64,
    pub beta: f64,
}

impl Space {
    /// Every combination of values, `copies` times.
    pub fn new(kinds: &[Kind], copies: usize, max_depth: usize) -> Self {
        let mut rows = vec![Vec::new(); copies];
        for kind in kinds {
            let (Kind::Ordered { values, .. } | Kind::Levels(values)) = *kind;
            let gap = matches!(kind, Kind::Ordered { gaps: true, .. }).then_some(f64::NAN);
            let values = (0..values).map(f64::from).chain(gap);
            rows =
                values.flat_map(|value| rows.iter().map(move |row| [&row[..], &[value]].concat())).collect();
        }
        Self { kinds: kinds.to_vec(), values: rows.concat(), max_depth, alpha: 0.8, beta: 0.7 }
    }

    pub fn rows(&self) -> usize {
        self.values.len() / self.kinds.len()
    }

    pub fn trees(&self, shares: &[f64]) -> Vec<Listed> {
        let cuts = |kind: &Kind| match *kind {
            Kind::Ordered { values, gaps } => (0, values - u8::from(!gaps)),
            Kind::Levels(_) => (0, 1),
        };
        self.below(0, 0, (0..self.rows()).collect(), self.kinds.iter().map(cuts).collect(), shares)
    }

    fn below(
        &self,
        way: u64,
        depth: usize,
        rows: Vec<usize>,
        cuts: Vec<(u8, u8)>,
        shares: &[f64],
    ) -> Vec<Listed> {
        let open: Vec<usize> = (0..cuts.len()).filter(|&column| cuts[column].0 < cuts[column].1).collect();
        let can_split = depth < self.max_depth && !open.is_empty();
        let splits = if can_split { self.alpha * (1.0 + depth as f64).powf(-self.beta) } else { 0.0 };
        let mut trees = vec![Listed { name: 0, prior: 1.0 - splits, leaves: vec![rows.clone()] }];
        for &column in open.iter().filter(|_| can_split) {
            let (start, end) = cuts[column];
            let chosen = splits * shares[column] / open.iter().map(|&other| shares[other]).sum::<f64>();
            let tests: Vec<(u8, bool, f64)> = match self.kinds[column] {
                Kind::Levels(levels) => {
                    (0..1 << levels).map(|set| (set, false, 0.5f64.powi(levels.into()))).collect()
                }
                Kind::Ordered { values, gaps } => {
                    let each = 1.0 / f64::from(end - start);
                    let ways = |cut| match (gaps, cut + 1 == values) {
                        (true, false) => vec![(cut, false, each / 2.0), (cut, true, each / 2.0)],
                        _ => vec![(cut, gaps, each)],
                    };
                    (start..end).flat_map(ways).collect()
                }
            };
            for (cut, missing_right, chance) in tests {
                let split = name(way, (column, cut, missing_right));
                let [lefts, rights] = [false, true].map(|side| {
                    let goes_right = |value: f64| match self.kinds[column] {
                        Kind::Levels(_) => cut >> value as u8 & 1 == 1,
                        Kind::Ordered { .. } => value > cut.into() || (value.is_nan() && missing_right),
                    };
                    let own =
                        rows.iter().filter(|&row| goes_right(self.values[row * cuts.len() + column]) == side);
                    let mut cuts = cuts.clone();
                    if let Kind::Ordered { .. } = self.kinds[column] {
                        cuts[column] = if side { (cut + 1, end) } else { (start, cut) };
                    }
                    self.below(split ^ u64::from(side), depth + 1, own.copied().collect(), cuts, shares)
                });
                for (left, right) in
                    lefts.iter().flat_map(|left| rights.iter().map(move |right| (left, right)))
                {
                    trees.push(Listed {
                        name: split.wrapping_add(left.name).wrapping_add(right.name),
                        prior: chosen * chance * left.prior * right.prior,
                        leaves: [&left.leaves[..], &right.leaves[..]].concat(),
                    });
                }
            }
        }
        trees
    }
}

/// The likelihood of `y` with the leaves' values integrated out, up to a constant.
pub fn likelihood(tree: &Listed, y: &[f64], weights: &[f64], noise: f64, leaf: f64) -> f64 {
    let of_leaf = |rows: &Vec<usize>| {
        let [weight, sum] =
            [0, 1].map(|power| rows.iter().map(|&row| weights[row] * y[row].powi(power)).sum::<f64>());
        let precision = weight / noise.powi(2) + leaf.powi(-2);
        (0.5 * (sum / noise.powi(2)).powi(2) / precision).exp() / (leaf * precision.sqrt())
    };
    tree.leaves.iter().map(of_leaf).product()
}
