use fearless_simd::{Simd, u8x32};

use super::*;
use crate::kernel::flock::{self, Flock};
use crate::kernel::rank::{Float, Ladder, Rungs};
use crate::kernel::splits::{Child, Rule, Splits, Test};
use crate::kernel::walk::{ABREAST, Block, walk, walk_abreast};

/// Two numbers, then codes whose sets are kept as bits, then codes whose sets are listed.
const WIDTH: usize = 4;
const FAR_APART: u32 = 1000;

/// A tree as plain data.
struct Naive(Vec<(Rule, [Child; 2])>);

impl Naive {
    /// Half of the splits extend the latest, so that rows arrive at very different times.
    fn new(rng: &mut Rng, splits: usize, features: usize) -> Self {
        let (mut nodes, mut open) = (Vec::<(Rule, [Child; 2])>::new(), Vec::<(usize, usize)>::new());
        for split in 0..splits {
            if split > 0 {
                let at =
                    if rng.below(2) == 0 { open.len() - 1 - rng.below(2) } else { rng.below(open.len()) };
                let (parent, side) = open.remove(at);
                nodes[parent].1[side] = Child::Split(split);
            }
            let feature = rng.below(features);
            let test = match feature {
                0 | 1 => Test::Threshold(rng.below(20) as f64 * 0.1),
                2 => Test::Levels((0..64).filter(|_| rng.below(2) == 0).collect()),
                _ => {
                    Test::Levels((0..8).filter(|_| rng.below(2) == 0).map(|code| code * FAR_APART).collect())
                }
            };
            let rule = Rule { feature, test, missing_right: rng.below(2) == 0 };
            nodes.push((rule, [2 * split, 2 * split + 1].map(Child::Leaf)));
            open.extend([(split, 0), (split, 1)]);
        }
        Self(nodes)
    }

    fn packed(&self) -> Splits {
        let mut splits = Splits::default();
        self.0.iter().for_each(|(rule, _)| _ = splits.push(rule));
        for (split, (_, children)) in self.0.iter().enumerate() {
            (0..2).for_each(|side| splits.set_child(split, side, children[side]));
        }
        splits
    }

    fn leaf<F: Float>(&self, row: &[F]) -> u32 {
        let mut node = if self.0.is_empty() { Child::Leaf(0) } else { Child::Split(0) };
        loop {
            let (rule, children) = match node {
                Child::Leaf(leaf) => return leaf as u32,
                Child::Split(split) => &self.0[split],
            };
            let value: f64 = row[rule.feature].into();
            let right = match &rule.test {
                _ if value.is_nan() => rule.missing_right,
                Test::Threshold(threshold) => value > *threshold,
                Test::Levels(codes) => codes.contains(&(value as u32)) != rule.missing_right,
            };
            node = children[usize::from(right)];
        }
    }
}

/// Numbers fall on thresholds, and some codes lie past the end of every set.
fn table<F: Float>(rng: &mut Rng, rows: usize, has_missing: bool) -> Vec<F> {
    let value = |at: usize| match at % WIDTH {
        _ if has_missing && rng.below(6) == 0 => f64::NAN,
        0 | 1 => {
            [rng.below(20) as f64 * 0.1, f64::INFINITY, f64::NEG_INFINITY][rng.below(20).saturating_sub(17)]
        }
        2 => rng.below(140) as f64,
        _ => rng.below(10) as f64 * f64::from(FAR_APART),
    };
    (0..rows * WIDTH).map(value).map(F::nearest).collect()
}

fn check<F: Float>(len: usize, rng: &mut Rng) {
    let mut leaves = Vec::new();
    for (features, has_missing) in [(2, false), (2, true), (WIDTH, false), (WIDTH, true)] {
        let values = table::<F>(rng, 2 * len.max(1), has_missing);
        for sizes in [&[0, 5, 0, 0, 60, 1, 0][..], &[], &[0], &[1], &[90], &[2; 17]] {
            let naive: Vec<_> = sizes.iter().map(|&splits| Naive::new(rng, splits, features)).collect();
            let packed: Vec<_> = naive.iter().map(Naive::packed).collect();
            let trees: Vec<_> = packed.iter().collect();
            for rows in [(0..len as u32).collect(), draws(rng, len, 2 * len)] {
                let shift =
                    walk(&trees, Block { values: &values, width: WIDTH, has_missing }, &rows, &mut leaves);
                for (tree, naive) in naive.iter().enumerate() {
                    let naive: Vec<_> =
                        rows.iter().map(|&row| naive.leaf(&values[row as usize * WIDTH..])).collect();
                    assert_eq!(leaves[tree << shift..][..len], naive, "tree {tree} of {sizes:?}");
                }
            }
        }
    }
}

#[test]
fn every_row_reaches_its_leaf_in_every_tree() {
    let counts = [0, 1, 2, 7, 8, 9, 127, 128, 129, 135, 137, 257];
    for_each_of(&counts, check::<f32>);
    for_each_of(&counts, check::<f64>);
}

#[test]
fn rows_abreast_reach_the_same_leaves() {
    for_each_of(&[0, 1, 5, 90], |splits, rng| {
        for has_missing in [false, true] {
            let (naive, rows) = (Naive::new(rng, splits, 2), table::<f64>(rng, ABREAST, has_missing));
            let values = [0, 1].map(|feature| std::array::from_fn(|row| rows[row * WIDTH + feature]));
            let leaves: Vec<_> = rows.chunks(WIDTH).map(|row| naive.leaf(row)).collect();
            assert_eq!(walk_abreast(&naive.packed(), &values, has_missing)[..], leaves);
        }
    });
}

#[test]
fn a_flock_of_sparse_rows_reaches_the_same_leaves() {
    for_each_of(&[1, 2, 33, 63, 64], |len, rng| {
        let (mut flock, mut leaves) = (Flock::default(), Vec::new());
        for (lowest, sparsity) in [(0.0, 1), (0.0, 4), (-1.0, 4), (1.0, 30), (-1.0, 1000)] {
            let mut naive = [0, 90, 1, 0, 7].map(|splits| Naive::new(rng, splits, 2));
            for (rule, _) in naive.iter_mut().flat_map(|naive| &mut naive.0) {
                rule.test = Test::Threshold(rng.below(9) as f64 * 0.5 - 1.5);
            }
            let value = |_| f64::from(rng.below(sparsity) == 0) * (lowest + rng.below(5) as f64 * 0.5);
            let values: Vec<f64> = (0..2 * len).map(value).collect();
            let stored = (0..2 * len as u32).filter(|&at| values[at as usize] != 0.0 || at % 7 == 0);
            let entries: Vec<_> = stored.map(|at| (at / 2, at % 2, values[at as usize])).collect();
            flock.set(len, 2, &entries.repeat(2));
            flock.walk(&naive.each_ref().map(Naive::packed).each_ref(), &mut leaves);
            for (naive, leaves) in naive.iter().zip(leaves.chunks(flock::MOST_ROWS)) {
                assert_eq!(leaves[..len], values.chunks(2).map(|row| naive.leaf(row)).collect::<Vec<_>>());
            }
        }
    });
}

#[test]
fn packed_splits_give_back_their_rules_and_children() {
    let words = |codes: &[u32]| {
        let mut splits = Splits::default();
        splits.push(&Rule { feature: 0, test: Test::Levels(codes.to_vec()), missing_right: false });
        splits.levels
    };
    assert_eq!((words(&[1, 34]), words(&[1, FAR_APART])), (vec![2, 4, 0], vec![1, FAR_APART]));
    for_each_of(&[0, 1, 2, 90], |len, rng| {
        let naive = Naive::new(rng, len, WIDTH);
        let bytes = postcard::to_stdvec(&naive.packed()).unwrap();
        for splits in [naive.packed(), postcard::from_bytes(&bytes).unwrap()] {
            let nodes: Vec<_> =
                (0..splits.len()).map(|split| (splits.rule(split), splits.children(split))).collect();
            assert_eq!(nodes, naive.0);
            assert_eq!(splits.features(), (0..len).map(|split| splits.feature(split) + 1).max().unwrap_or(0));
            assert_eq!(
                (splits.nodes().count(), splits.nodes().filter_map(Child::split).count()),
                (2 * len + 1, len)
            );
        }
    });
}

#[test]
fn links_rows_and_features_out_of_reach_are_refused() {
    let mut splits = Naive::new(&mut Rng::new(1, Purpose::Features, 0), 30, WIDTH).packed();
    let run = |len: usize, width: usize, row: u32| {
        let block = Block { values: &vec![0.0; len], width, has_missing: false };
        walk::<f64>(&[&splits], block, &[row], &mut Vec::new())
    };
    run(2 * WIDTH, WIDTH, 1);
    assert!(panics(|| run(2 * WIDTH - 1, WIDTH, 1)) && panics(|| run(99, WIDTH - 1, 1)));
    assert!(panics(|| run(99, WIDTH, u32::MAX)) && panics(|| run(2, usize::MAX / 2 + 2, 1)));
    assert!([3, 30].iter().all(|&child| panics(|| splits.set_child(3, 0, Child::Split(child)))));
    for link in [0, 1, 5, i32::MAX] {
        splits.splits[29].links[0] = link;
        assert!(postcard::from_bytes::<Splits>(&postcard::to_stdvec(&splits).unwrap()).is_err());
    }
}

/// A cell that another thread keeps writing to: each read finds another value.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Restless(u8);

thread_local!(static WRITER: std::cell::RefCell<Rng> = Rng::new(2, Purpose::Features, 0).into());

impl From<Restless> for f64 {
    fn from(_: Restless) -> f64 {
        [f64::NAN, -1.0, 0.0, 1.0, 33.0, 3000.0, f64::INFINITY][WRITER.with_borrow_mut(|rng| rng.below(7))]
    }
}

impl Float for Restless {
    fn nearest(_: f64) -> Self {
        Self(0)
    }

    fn ladder(_: &Ladder) -> &Rungs<Self> {
        unreachable!("the walk ranks nothing")
    }

    fn count_below<S: Simd>(self, _: S, _: &[Self; 16]) -> usize {
        unreachable!("the walk ranks nothing")
    }

    fn count_below_each<S: Simd>(_: S, _: &[Self; 32], _: &[Self]) -> u8x32<S> {
        unreachable!("the walk ranks nothing")
    }
}

#[test]
fn values_that_change_between_reads_still_lead_to_a_leaf() {
    for_each_of(&[1, 9, 129], |len, rng| {
        for (features, has_missing) in [(2, false), (2, true), (WIDTH, true)] {
            let trees = [40, 0, 3].map(|splits| Naive::new(rng, splits, features).packed());
            let (values, rows) = (table::<Restless>(rng, len, false), draws(rng, len, len));
            let (block, mut leaves) =
                (Block { values: &values, width: WIDTH, has_missing }, vec![u32::MAX; 999]);
            let shift = walk(&trees.each_ref(), block, &rows, &mut leaves);
            for (tree, leaves) in trees.iter().zip(leaves.chunks(1 << shift)) {
                assert!(
                    leaves[..len]
                        .iter()
                        .all(|&leaf| tree.nodes().any(|node| node == Child::Leaf(leaf as usize)))
                );
            }
        }
    });
}
