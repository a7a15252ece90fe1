//! The splits of a tree, packed for the walk.

use serde::{Deserialize, Serialize};

const MISSING_RIGHT: u32 = 1 << 31;
const BY_LEVEL: u32 = 1 << 30;
const LISTED: u32 = 1 << 29;
pub const MAX_FEATURES: usize = LISTED as usize;

/// The question that a split asks of one feature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Test {
    /// Values above the threshold go right.
    Threshold(f64),
    /// These level codes, sorted, go the other way than missing values. All others follow them.
    Levels(Vec<u32>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

impl Child {
    pub fn split(self) -> Option<usize> {
        if let Self::Split(split) = self { Some(split) } else { None }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[repr(C, packed(4))]
pub(super) struct Split {
    /// For a split by level, its bits are a start and a length in `Splits::levels`.
    pub(super) threshold: f64,
    pub(super) flagged_feature: u32,
    /// The distance in words to a later split, or the complement of a leaf record.
    pub(super) links: [i32; 2],
}

pub(super) const WORDS: usize = size_of::<Split>() / 4;

impl Split {
    pub(super) fn feature(self) -> usize {
        (self.flagged_feature % LISTED) as usize
    }

    fn words(self) -> std::ops::Range<usize> {
        let bits = self.threshold.to_bits();
        let start = (bits >> 32) as usize;
        start..start + bits as u32 as usize
    }

    #[inline(always)]
    pub(super) fn is_above(self, value: f64) -> bool {
        (value > self.threshold) | (value.is_nan() & (self.flagged_feature & MISSING_RIGHT != 0))
    }

    #[inline(always)]
    pub(super) fn goes_right(self, value: f64, levels: &[u32]) -> bool {
        let missing_right = self.flagged_feature & MISSING_RIGHT != 0;
        if self.flagged_feature & BY_LEVEL == 0 {
            return self.is_above(value);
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
    pub(super) splits: Vec<Split>,
    pub(super) levels: Vec<u32>,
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
        let (mut parents, mut unclaimed) = (vec![0u32; splits.len()], levels.len());
        for (index, split) in splits.iter().enumerate() {
            for words in split.links.into_iter().filter_map(|link| usize::try_from(link).ok()) {
                let child =
                    parents.get_mut(index + words / WORDS).filter(|_| words > 0 && words % WORDS == 0);
                *child.ok_or("a link leaves its tree")? += 1;
            }
            if split.flagged_feature & BY_LEVEL != 0 {
                let set = levels.get(split.words()).filter(|set| (1..=unclaimed).contains(&set.len()));
                let set = set.ok_or("a set of levels is out of range")?;
                unclaimed -= set.len();
                if split.flagged_feature & LISTED != 0 && !set.is_sorted() {
                    return Err("a list of levels is out of order");
                }
            }
        }
        if parents.iter().skip(1).any(|&count| count != 1) {
            return Err("the splits do not form a tree");
        }
        let features = splits.iter().map(|split| split.feature() + 1).max().unwrap_or(0);
        Ok(Self { splits, levels, features })
    }
}

#[inline]
fn narrow(link: usize) -> i32 {
    i32::try_from(link).expect("a tree has fewer splits than training has rows")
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

    pub fn has_levels(&self) -> bool {
        !self.levels.is_empty()
    }

    pub fn root(&self) -> Child {
        if self.is_empty() { Child::Leaf(0) } else { Child::Split(0) }
    }

    /// The root, then each split's children in turn.
    pub fn nodes(&self) -> impl Iterator<Item = Child> {
        [self.root()].into_iter().chain((0..self.len()).flat_map(|split| self.children(split)))
    }

    /// Adds a split whose children are both leaf 0, and returns its index.
    #[inline]
    pub fn push(&mut self, rule: &Rule) -> usize {
        self.splits.push(Split { threshold: 0.0, flagged_feature: 0, links: [!0; 2] });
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

    /// The split must already be by a threshold.
    #[inline]
    pub fn set_threshold(&mut self, index: usize, threshold: f64) {
        assert!(self.splits[index].flagged_feature & BY_LEVEL == 0);
        self.splits[index].threshold = threshold;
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
        self.splits[parent].links[side] = match child {
            Child::Leaf(record) => !narrow(record),
            Child::Split(index) => {
                assert!(parent < index && index < self.len());
                narrow((index - parent) * WORDS)
            }
        };
    }

    /// Adds another tree's splits, which nothing links to yet. `record` gives each of its leaves a
    /// new record, from the new index of its parent, its side and its old record.
    pub fn append(&mut self, other: &Self, mut record: impl FnMut(usize, usize, usize) -> usize) {
        let (first, moved) = (self.len(), (self.levels.len() as u64) << 32);
        self.splits.extend(&other.splits);
        self.levels.extend(&other.levels);
        self.features = self.features.max(other.features);
        for (index, split) in self.splits.iter_mut().enumerate().skip(first) {
            if split.flagged_feature & BY_LEVEL != 0 {
                split.threshold = f64::from_bits(split.threshold.to_bits() + moved);
            }
            for (side, link) in split.links.iter_mut().enumerate().filter(|(_, link)| **link < 0) {
                *link = !narrow(record(index, side, !*link as usize));
            }
        }
    }

    pub fn reserve(&mut self, splits: usize) {
        self.splits.reserve_exact(splits);
    }

    pub fn shrink_to_fit(&mut self) {
        self.splits.shrink_to_fit();
        self.levels.shrink_to_fit();
    }

    pub fn feature(&self, index: usize) -> usize {
        self.splits[index].feature()
    }

    pub fn children(&self, index: usize) -> [Child; 2] {
        let child = |link: i32| {
            if link < 0 { Child::Leaf(!link as usize) } else { Child::Split(index + link as usize / WORDS) }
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
