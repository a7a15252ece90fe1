//! One fitted tree: compact splits, and beside them what its leaves hold.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Child, Rule, Splits};
use crate::error::ensure;
use crate::{Result, room};

/// The training rows that reached a leaf. Figures for inner nodes are summed from these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Support {
    pub rows: u32,
    pub weight: f64,
    pub impurity: f64,
}

/// Equal leaves share a record, and equal supports are stored once: most leaves of a fully
/// grown tree are one of a few kinds.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tree {
    splits: Splits,
    width: usize,
    values: Vec<f64>,
    support_of: Vec<u32>,
    supports: Vec<Support>,
    /// Each split's impurity and then its values, where the leaves do not determine them.
    inner: Vec<f64>,
    /// Each split's gain, in a tree that has no impurity.
    pub(crate) gains: Vec<f64>,
    /// Whether the splits were made best first, which decides how nodes are numbered.
    pub(crate) grown_by_gain: bool,
}

impl Tree {
    pub fn splits(&self) -> &Splits {
        &self.splits
    }

    /// How many values each leaf has.
    pub fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    pub fn values(&self, record: usize) -> &[f64] {
        &self.values[record * self.width..][..self.width]
    }

    #[inline(always)]
    pub(super) fn all_values(&self) -> &[f64] {
        &self.values
    }

    pub fn support(&self, record: usize) -> Support {
        self.supports[self.support_of[record] as usize]
    }

    pub fn records(&self) -> usize {
        self.support_of.len()
    }

    /// Fails unless memory would hold so many more trees of about this one's size.
    pub(crate) fn ensure_room_for(&self, trees: usize) -> Result<()> {
        let bytes = size_of::<Self>()
            + 20 * self.splits.len()
            + 8 * self.values.len()
            + size_of_val(&self.supports[..]);
        room::ensure(0.9 * bytes as f64 * trees as f64, || {
            format!("Growing {trees} more trees of {} splits each", self.splits.len())
        })
    }

    pub(super) fn inner(&self, split: usize) -> Option<(f64, &[f64])> {
        let figures = self.inner.chunks_exact(self.width + 1).nth(split)?;
        Some((figures[0], &figures[1..]))
    }

    pub(crate) fn with_inner(self, inner: Vec<f64>) -> Self {
        Self { inner, ..self }
    }

    /// The same tree with other values, of any one width, for its leaf records.
    pub(crate) fn with_values(&self, values: Vec<f64>) -> Self {
        let width = values.len() / self.records();
        Self {
            width,
            values,
            inner: if width == self.width { self.inner.clone() } else { Vec::new() },
            ..self.clone()
        }
    }

    /// The same tree over other feature numbers.
    pub(super) fn with_features(&self, renumber: impl Fn(usize) -> usize) -> Self {
        let mut splits = Splits::default();
        for rule in (0..self.splits.len()).map(|split| self.splits.rule(split)) {
            splits.push(&Rule { feature: renumber(rule.feature), ..rule });
        }
        for (place, child) in self.splits.nodes().skip(1).enumerate() {
            splits.set_child(place / 2, place % 2, child);
        }
        Self { splits, ..self.clone() }
    }

    pub(super) fn check(&self) -> Result<()> {
        let records = self.support_of.len();
        let mut children = self.splits.nodes();
        let fits =
            records > 0 && self.width > 0 && records.checked_mul(self.width) == Some(self.values.len());
        ensure!(
            fits && children.all(|child| !matches!(child, Child::Leaf(record) if record >= records)),
            "a leaf is out of range"
        );
        ensure!(
            self.support_of.iter().all(|&support| (support as usize) < self.supports.len()),
            "a leaf's counts are out of range"
        );
        Ok(())
    }
}

/// Collects leaf records while a tree grows.
pub struct Leaves {
    tree: Tree,
    pure_supports: FxHashMap<(u32, u64), u32>,
    one_class: FxHashMap<(u32, u32, u64), usize>,
}

impl Leaves {
    pub fn new(width: usize) -> Self {
        let tree = Tree {
            splits: Splits::default(),
            width,
            values: Vec::new(),
            support_of: Vec::new(),
            supports: Vec::new(),
            inner: Vec::new(),
            gains: Vec::new(),
            grown_by_gain: false,
        };
        Self { tree, pure_supports: FxHashMap::default(), one_class: FxHashMap::default() }
    }

    fn support(&mut self, support: Support) -> u32 {
        let supports = &mut self.tree.supports;
        let mut add = || {
            supports.push(support);
            supports.len() as u32 - 1
        };
        if support.impurity != 0.0 {
            return add();
        }
        *self
            .pure_supports
            .entry((support.rows, support.weight.to_bits().rotate_left(20)))
            .or_insert_with(add)
    }

    /// Adds a record of its own and returns its index.
    #[inline]
    pub fn push(&mut self, values: &[f64], support: Support) -> usize {
        let support = self.support(support);
        self.record(values, support)
    }

    #[inline]
    fn record(&mut self, values: &[f64], support: u32) -> usize {
        // A call to copy one value costs more than the rest.
        match values {
            &[value] => self.tree.values.push(value),
            _ => self.tree.values.extend(values),
        }
        self.tree.support_of.push(support);
        self.tree.support_of.len() - 1
    }

    /// The record of a leaf whose rows are all of one class.
    #[inline]
    pub fn one_class(&mut self, class: usize, support: Support) -> usize {
        let key = (class as u32, support.rows, support.weight.to_bits().rotate_left(20));
        if let Some(&record) = self.one_class.get(&key) {
            return record;
        }
        let values: Vec<f64> = (0..self.tree.width).map(|other| f64::from(other == class)).collect();
        let record = self.push(&values, support);
        self.one_class.insert(key, record);
        record
    }

    /// Makes room to append all of these.
    pub fn reserve_for<'a>(&mut self, others: impl Iterator<Item = &'a Self> + Clone) {
        let records: usize = others.clone().map(|other| other.tree.records() - other.one_class.len()).sum();
        self.tree.values.reserve(records * self.tree.width);
        self.tree.support_of.reserve(records);
        self.tree.supports.reserve(others.map(|other| other.tree.supports.len()).sum());
    }

    /// Adds another's records, and returns the index that each has here.
    pub fn append(&mut self, other: Self) -> Vec<usize> {
        let supports: Vec<u32> = other.tree.supports.iter().map(|&support| self.support(support)).collect();
        let mut classes = vec![None; other.tree.records()];
        other.one_class.iter().for_each(|(&(class, ..), &record)| classes[record] = Some(class as usize));
        let add = |(record, class): (usize, Option<usize>)| match class {
            Some(class) => self.one_class(class, other.tree.support(record)),
            None => self.record(other.tree.values(record), supports[other.tree.support_of[record] as usize]),
        };
        classes.into_iter().enumerate().map(add).collect()
    }

    pub fn finish(self, splits: Splits) -> Tree {
        let mut tree = Tree { splits, ..self.tree };
        tree.splits.shrink_to_fit();
        tree.values.shrink_to_fit();
        tree.support_of.shrink_to_fit();
        tree.supports.shrink_to_fit();
        tree
    }
}
