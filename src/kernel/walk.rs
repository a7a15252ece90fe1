//! The splits of a tree, and the walk that takes rows down them.
//!
//! Many (tree, row) pairs advance a level at a time, so no branch depends on the data and
//! the cache misses of different pairs overlap.

use serde::{Deserialize, Serialize};

use super::rank::Float;

/// Set in a link that ends at a leaf. Any other link is the distance to a later split.
const LEAF: u32 = 1 << 31;
const MISSING_RIGHT: u32 = 1 << 31;
const BY_LEVEL: u32 = 1 << 30;
const LISTED: u32 = 1 << 29;
pub const MAX_FEATURES: usize = LISTED as usize;

/// The question that a split asks of one feature.
#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    /// Values above the threshold go right.
    Threshold(f64),
    /// These level codes, sorted, go the other way than missing values. All others follow them.
    Levels(Vec<u32>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub feature: usize,
    pub test: Test,
    pub missing_right: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Child {
    Split(usize),
    /// An index into the tree's leaf records, which equal leaves may share.
    Leaf(usize),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[repr(C, packed(4))]
struct Split {
    /// For a split by level, its bits are a start and a length in `Splits::levels`.
    threshold: f64,
    flagged_feature: u32,
    links: [u32; 2],
}

impl Split {
    fn feature(self) -> usize {
        (self.flagged_feature % LISTED) as usize
    }

    fn words(self) -> std::ops::Range<usize> {
        let bits = self.threshold.to_bits();
        let start = (bits >> 32) as usize;
        start..start + bits as u32 as usize
    }

    #[inline(always)]
    fn goes_right(self, value: f64, levels: &[u32]) -> bool {
        let missing_right = self.flagged_feature & MISSING_RIGHT != 0;
        if self.flagged_feature & BY_LEVEL == 0 {
            return (value > self.threshold) | (value.is_nan() & missing_right);
        }
        let (words, code) = (&levels[self.words()], if value.is_nan() { u32::MAX } else { value as u32 });
        let named = if self.flagged_feature & LISTED != 0 {
            words.binary_search(&code).is_ok()
        } else {
            // The last word is always zero.
            words[(code as usize / 32).min(words.len() - 1)] >> (code % 32) & 1 != 0
        };
        named != missing_right
    }
}

/// The splits of one tree, parents before children. With none, the tree is leaf 0.
///
/// Invariant, which the walk trusts: every link to a split lands in `splits`, and every
/// feature is under `features`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Splits {
    splits: Vec<Split>,
    levels: Vec<u32>,
    #[serde(skip)]
    features: usize,
}

#[derive(Deserialize)]
struct Unchecked {
    splits: Vec<Split>,
    levels: Vec<u32>,
}

impl TryFrom<Unchecked> for Splits {
    type Error = &'static str;

    fn try_from(Unchecked { splits, levels }: Unchecked) -> Result<Self, Self::Error> {
        let mut parents = vec![0u32; splits.len()];
        for (index, split) in splits.iter().enumerate() {
            for link in split.links.into_iter().filter(|link| link & LEAF == 0) {
                *parents
                    .get_mut(index + link as usize)
                    .filter(|_| link > 0)
                    .ok_or("a link leaves its tree")? += 1;
            }
            if split.flagged_feature & BY_LEVEL != 0 && levels.get(split.words()).is_none_or(<[_]>::is_empty)
            {
                return Err("a set of levels is out of range");
            }
        }
        if parents.iter().skip(1).any(|&count| count != 1) {
            return Err("the splits do not form a tree");
        }
        let features = splits.iter().map(|split| split.feature() + 1).max().unwrap_or(0);
        Ok(Self { splits, levels, features })
    }
}

impl Splits {
    pub fn len(&self) -> usize {
        self.splits.len()
    }

    pub fn is_empty(&self) -> bool {
        self.splits.is_empty()
    }

    /// One more than the highest feature that is tested.
    pub fn features(&self) -> usize {
        self.features
    }

    pub fn root(&self) -> Child {
        if self.is_empty() { Child::Leaf(0) } else { Child::Split(0) }
    }

    /// Adds a split whose children are both leaf 0, and returns its index.
    #[inline]
    pub fn push(&mut self, rule: &Rule) -> usize {
        self.splits.push(Split { threshold: 0.0, flagged_feature: 0, links: [LEAF; 2] });
        self.set_rule(self.len() - 1, rule);
        self.len() - 1
    }

    #[inline]
    pub fn set_rule(&mut self, index: usize, rule: &Rule) {
        assert!(rule.feature < MAX_FEATURES);
        let (threshold, flags) = match &rule.test {
            Test::Threshold(threshold) => (*threshold, 0),
            Test::Levels(codes) => self.store_levels(codes),
        };
        let flagged_feature =
            rule.feature as u32 | flags | if rule.missing_right { MISSING_RIGHT } else { 0 };
        self.splits[index] = Split { threshold, flagged_feature, ..self.splits[index] };
        self.features = self.features.max(rule.feature + 1);
    }

    /// Stores a bit set, or a list where that is much smaller.
    fn store_levels(&mut self, codes: &[u32]) -> (f64, u32) {
        let (start, words) = (self.levels.len(), codes.last().map_or(0, |&last| last as usize / 32 + 1) + 1);
        let listed = words > 9 + codes.len();
        if listed {
            self.levels.extend(codes);
        } else {
            self.levels.resize(start + words, 0);
            codes.iter().for_each(|&code| self.levels[start + code as usize / 32] |= 1 << (code % 32));
        }
        let bits = (start as u64) << 32 | (self.levels.len() - start) as u64;
        (f64::from_bits(bits), BY_LEVEL | if listed { LISTED } else { 0 })
    }

    #[inline]
    pub fn set_child(&mut self, parent: usize, side: usize, child: Child) {
        let (link, flag) = match child {
            Child::Leaf(record) => (record, LEAF),
            Child::Split(index) => {
                assert!(parent < index && index < self.len());
                (index - parent, 0)
            }
        };
        assert!(link < LEAF as usize);
        self.splits[parent].links[side] = link as u32 | flag;
    }

    pub fn shrink_to_fit(&mut self) {
        self.splits.shrink_to_fit();
        self.levels.shrink_to_fit();
    }

    pub fn feature(&self, index: usize) -> usize {
        self.splits[index].feature()
    }

    pub fn children(&self, index: usize) -> [Child; 2] {
        let child = |link: u32| {
            if link & LEAF == 0 {
                Child::Split(index + link as usize)
            } else {
                Child::Leaf((link ^ LEAF) as usize)
            }
        };
        self.splits[index].links.map(child)
    }

    pub fn rule(&self, index: usize) -> Rule {
        let split = self.splits[index];
        let test = if split.flagged_feature & BY_LEVEL == 0 {
            Test::Threshold(split.threshold)
        } else if split.flagged_feature & LISTED != 0 {
            Test::Levels(self.levels[split.words()].to_vec())
        } else {
            let words = &self.levels[split.words()];
            let codes = 0..32 * words.len() as u32;
            Test::Levels(codes.filter(|code| words[*code as usize / 32] >> (code % 32) & 1 != 0).collect())
        };
        Rule { feature: split.feature(), test, missing_right: split.flagged_feature & MISSING_RIGHT != 0 }
    }
}

/// Rows of `width` values each.
#[derive(Clone, Copy)]
pub struct Block<'a, F> {
    pub values: &'a [F],
    pub width: usize,
    /// If false, NaN goes left at every split by threshold.
    pub has_missing: bool,
}

/// A row on its way down a tree.
#[derive(Clone, Copy)]
struct Walker {
    split: *const Split,
    row_start: u32,
    /// The tree's place in the call, above the row's.
    pair: u32,
}

/// Memory for [`walk`].
#[derive(Default)]
pub struct Walkers(Vec<Walker>);

// SAFETY: the pointers are never read after the call that wrote them.
unsafe impl Send for Walkers {}

/// Sets `leaves[(tree << shift) + i]` to the leaf record that `rows[i]` reaches in each tree,
/// and returns `shift`.
pub fn walk<F: Float>(
    trees: &[&Splits],
    block: Block<F>,
    rows: &[u32],
    walkers: &mut Walkers,
    leaves: &mut Vec<u32>,
) -> u32 {
    let shift = rows.len().next_power_of_two().ilog2();
    let highest = rows.iter().max().map_or(0, |&row| row as usize + 1);
    assert!(highest * block.width <= block.values.len().min(u32::MAX as usize));
    assert!(
        trees.len() << shift <= u32::MAX as usize && trees.iter().all(|tree| tree.features <= block.width)
    );
    leaves.clear();
    leaves.resize(trees.len() << shift, 0);
    let walkers = &mut walkers.0;
    walkers.clear();
    for (place, tree) in trees.iter().enumerate().filter(|(_, tree)| !tree.is_empty()) {
        let (split, first) = (tree.splits.as_ptr(), (place << shift) as u32);
        let start = |(i, &row): (usize, &u32)| Walker {
            split,
            row_start: row * block.width as u32,
            pair: first + i as u32,
        };
        walkers.extend(rows.iter().enumerate().map(start));
    }
    // SAFETY: the assertions above, for walkers that start at the roots.
    unsafe {
        if trees.iter().any(|tree| !tree.levels.is_empty()) {
            advance(walkers, block.values, leaves, |split, value, pair| {
                split.goes_right(value, &trees[pair >> shift].levels)
            });
        } else if block.has_missing {
            advance(walkers, block.values, leaves, |split, value, _| {
                (value > split.threshold) | (value.is_nan() & (split.flagged_feature & MISSING_RIGHT != 0))
            });
        } else {
            advance(walkers, block.values, leaves, |split, value, _| value > split.threshold);
        }
    }
    leaves.iter_mut().for_each(|leaf| *leaf &= !LEAF);
    shift
}

/// # Safety
/// Each walker must point into a live [`Splits`], start a row of `values` that has every
/// feature of that tree, and have a pair within `leaves`.
#[inline(always)]
unsafe fn advance<F: Float>(
    walkers: &mut [Walker],
    values: &[F],
    leaves: &mut [u32],
    goes_right: impl Fn(&Split, f64, usize) -> bool,
) {
    let mut live = walkers.len();
    while live > 0 {
        let mut kept = 0;
        for at in 0..live {
            // SAFETY: `kept <= at < live`. The rest is the caller's promise, which holds for
            // the next level too: a walker is kept only if its link is to a split.
            unsafe {
                let walker = *walkers.get_unchecked(at);
                let split = &*walker.split;
                let value = *values.get_unchecked(walker.row_start as usize + split.feature());
                let link = split.links[usize::from(goes_right(split, value.into(), walker.pair as usize))];
                *leaves.get_unchecked_mut(walker.pair as usize) = link;
                *walkers.get_unchecked_mut(kept) =
                    Walker { split: walker.split.wrapping_add(link as usize), ..walker };
                kept += usize::from(link & LEAF == 0);
            }
        }
        live = kept;
    }
}
