//! Takes rows down trees.
//!
//! Many (tree, row) pairs advance together, so no branch depends on the data and each one's
//! next split is fetched while the others take their step.

use fearless_simd::{i32x8, mask32x8, prelude::*};

use super::rank::Float;
use super::splits::{Split, Splits, WORDS};
use crate::dispatch;

/// Rows of `width` values each.
#[derive(Clone, Copy)]
pub struct Block<'a, F> {
    pub values: &'a [F],
    pub width: usize,
    /// If false, NaN goes left at every split by threshold.
    pub has_missing: bool,
}

/// Pairs in flight, and the steps that they take between looks for those that have arrived.
const WALKERS: usize = 128;
const STEPS: usize = 3;

/// One number for each walker, with room for a whole last vector.
type Lane = [i32; WALKERS + 8];

/// Sets `leaves[(tree << shift) + i]` to the leaf record that `rows[i]` reaches in each tree,
/// and returns `shift`.
pub fn walk<F: Float>(trees: &[&Splits], block: Block<F>, rows: &[u32], leaves: &mut Vec<u32>) -> u32 {
    let shift = rows.len().next_power_of_two().ilog2();
    let highest = dispatch!(simd => super::keys::highest(simd, rows)) as usize + 1;
    assert!(highest.saturating_mul(block.width) <= block.values.len().min(u32::MAX as usize));
    // A walker counts its pair, and the words into its tree, in 32 bits.
    let fits = |tree: &&Splits| tree.features() <= block.width && tree.len() <= u32::MAX as usize / WORDS;
    assert!(trees.len() <= i32::MAX as usize >> shift && trees.iter().all(fits));
    leaves.resize(trees.len() << shift, 0);
    let walk = Walk { trees, block, rows, shift };
    // SAFETY: the assertions above.
    unsafe {
        if let [tree] = trees {
            // Reading a tree in order is far quicker than meeting its splits one by one.
            if rows.len() >= tree.len() / 8 {
                tree.splits
                    .iter()
                    .step_by(3)
                    .for_each(|split| _ = std::hint::black_box(split.flagged_feature));
            }
            let (splits, levels) = (tree.splits.as_ptr(), &tree.levels[..]);
            walk.run_by_kind(leaves, move |_| (splits, levels));
        } else {
            walk.run_by_kind(leaves, move |pair| {
                let tree = trees.get_unchecked(pair as u32 as usize >> shift);
                (tree.splits.as_ptr(), &tree.levels[..])
            });
        }
    }
    shift
}

/// The leaf record that one row reaches. With too few pairs to keep walkers busy, it is quicker to
/// branch, and let the processor guess ahead.
#[inline(always)]
pub fn walk_alone(tree: &Splits, values: &[f64], has_missing: bool) -> u32 {
    if tree.is_empty() {
        return 0;
    }
    let (mut at, is_plain) = (tree.splits.as_ptr(), !has_missing && !tree.has_levels());
    loop {
        // SAFETY: a row starts at the root and follows only links to splits.
        let split = unsafe { &*at };
        let value = values[split.feature()];
        let goes_right =
            if is_plain { value > split.threshold } else { split.goes_right(value, &tree.levels) };
        // The hint keeps this a branch.
        let link = if goes_right { std::hint::black_box(split.links[1]) } else { split.links[0] };
        if link < 0 {
            return !link as u32;
        }
        at = at.wrapping_byte_add(4 * link as usize);
    }
}

/// How many rows [`walk_abreast`] takes.
pub const ABREAST: usize = 16;

/// The leaf records that some rows reach, given their values feature by feature. Every split must be by
/// a threshold.
#[inline(never)]
pub fn walk_abreast(tree: &Splits, values: &[[f64; ABREAST]], has_missing: bool) -> [u32; ABREAST] {
    #[inline(always)]
    fn run(
        tree: &Splits,
        values: &[[f64; ABREAST]],
        goes_right: impl Fn(&Split, f64) -> bool,
    ) -> [u32; ABREAST] {
        assert!(!tree.has_levels() && tree.features() <= values.len());
        let (mut places, mut links, mut all) = ([tree.splits.as_ptr(); ABREAST], [!0; ABREAST], 0);
        while all >= 0 && !tree.is_empty() {
            all = !0;
            for (row, (place, link)) in places.iter_mut().zip(&mut links).enumerate() {
                // SAFETY: a row starts at the root and follows only links to splits, whose features
                // were checked above. The volatile write keeps these as plain loads.
                unsafe {
                    let split = &**place;
                    *link = split.links
                        [usize::from(goes_right(split, values.get_unchecked(split.feature())[row]))];
                    std::ptr::write_volatile(place, place.byte_add(4 * (*link).max(0) as usize));
                }
                all &= *link;
            }
        }
        links.map(|link| !link as u32)
    }
    if has_missing {
        run(tree, values, |split, value| split.is_above(value))
    } else {
        run(tree, values, |split, value| value > split.threshold)
    }
}

#[derive(Clone, Copy)]
struct Walk<'a, F> {
    trees: &'a [&'a Splits],
    block: Block<'a, F>,
    rows: &'a [u32],
    shift: u32,
}

impl<'a, F: Float> Walk<'a, F> {
    /// Runs with the cheapest test that these trees and rows allow.
    ///
    /// # Safety
    /// As for [`Self::run`].
    #[inline(always)]
    unsafe fn run_by_kind(
        self,
        leaves: &mut [u32],
        tree_of: impl Fn(i32) -> (*const Split, &'a [u32]) + Copy,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            if self.trees.iter().any(|tree| tree.has_levels()) {
                dispatch!(simd => self.run(simd, leaves, tree_of, |split, value, levels| split.goes_right(value, levels)));
            } else if self.block.has_missing {
                dispatch!(simd => self.run(simd, leaves, tree_of, |split, value, _| split.is_above(value)));
            } else {
                dispatch!(simd => self.run(simd, leaves, tree_of, |split, value, _| value > split.threshold));
            }
        }
    }

    /// # Safety
    /// The block must hold every row with every feature of the trees, and `leaves` every pair.
    /// `tree_of` must give a pair's splits and levels.
    #[inline(always)]
    unsafe fn run<S: Simd>(
        self,
        simd: S,
        leaves: &mut [u32],
        tree_of: impl Fn(i32) -> (*const Split, &'a [u32]),
        goes_right: impl Fn(&Split, f64, &[u32]) -> bool,
    ) {
        // A walker's split is so many words into its tree. Its pair is the tree's place above the row's.
        let [mut words, mut row_starts, mut pairs, mut links, mut arrived]: [Lane; 5] = [[0; _]; 5];
        let (mut live, mut tree, mut next_row, values) = (0, 0, 0, self.block.values);
        loop {
            while live < WALKERS
                && let Some(splits) = self.trees.get(tree)
            {
                let first = (tree << self.shift) + next_row;
                if splits.is_empty() {
                    leaves[first..][..self.rows.len()].fill(0);
                }
                let rows = if splits.is_empty() { &[] } else { &self.rows[next_row..] };
                let joining = rows.len().min(WALKERS - live);
                let lanes = words[live..].iter_mut().zip(&mut row_starts[live..]).zip(&mut pairs[live..]);
                for (((word, row_start), pair), (place, &row)) in
                    lanes.zip(rows[..joining].iter().enumerate())
                {
                    (*word, *row_start, *pair) =
                        (0, (row * self.block.width as u32) as i32, (first + place) as i32);
                }
                (tree, next_row) =
                    if joining == rows.len() { (tree + 1, 0) } else { (tree, next_row + joining) };
                live += joining;
            }
            if live == 0 {
                return;
            }
            for _ in 0..STEPS {
                let walkers = words.iter().zip(&row_starts).zip(&pairs);
                for (link, ((&word, &row_start), &pair)) in links[..live].iter_mut().zip(walkers) {
                    let (splits, levels) = tree_of(pair);
                    // SAFETY: the caller's promise. A walker starts at a root and follows only
                    // links to splits; at a link to a leaf it stays where it is. The volatile
                    // write keeps these as plain loads, which beat the gather instruction.
                    unsafe {
                        let split = &*splits.byte_add(4 * word as u32 as usize);
                        let value = *values.get_unchecked(row_start as u32 as usize + split.feature());
                        std::ptr::write_volatile(
                            link,
                            split.links[usize::from(goes_right(split, value.into(), levels))],
                        );
                    }
                }
                for (words, links) in
                    words.as_chunks_mut().0.iter_mut().zip(&links.as_chunks().0[..live.div_ceil(8)])
                {
                    *words = (i32x8::simd_from(simd, *words) + i32x8::simd_from(simd, *links).max(0)).into();
                }
            }
            let (mut kept, mut done) = (0, 0);
            for at in (0..live).step_by(8) {
                let eight = |lane: &Lane| i32x8::from_slice(simd, &lane[at..at + 8]);
                let (link, pair, present) = (eight(&links), eight(&pairs), (1 << (live - at).min(8)) - 1);
                let at_leaf = link.simd_lt(0).to_bitmask() & present;
                let (stop, go) =
                    (mask32x8::from_bitmask(simd, at_leaf), mask32x8::from_bitmask(simd, at_leaf ^ present));
                pair.compress(stop).store_slice(&mut arrived[done..done + 8]);
                link.compress(stop).store_slice(&mut links[done..done + 8]);
                for lane in [&mut words, &mut row_starts, &mut pairs] {
                    eight(lane).compress(go).store_slice(&mut lane[kept..kept + 8]);
                }
                done += at_leaf.count_ones() as usize;
                kept += (at_leaf ^ present).count_ones() as usize;
            }
            arrived
                .iter()
                .zip(&links[..done])
                .for_each(|(&pair, &link)| leaves[pair as usize] = !link as u32);
            live = kept;
        }
    }
}
