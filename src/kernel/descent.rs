//! Takes some of a block's rows the rest of the way down trees, each from a split of its own.

use std::mem::MaybeUninit;

use super::blend::{LEAVES, Plane, ROWS};
use super::rank::Float;
use super::splits::{Child, Split, Splits, WORDS};
use super::walk::Block;

/// Trees that are descended together, so that the few rows that go far have company.
pub const TREES: usize = 4;

/// The nodes of a tree at which rows may start.
pub struct Descent {
    /// As links from the root.
    starts: Box<[i32; LEAVES]>,
    /// How many splits the tree has.
    splits: usize,
}

impl Descent {
    pub fn new(tree: &Splits, nodes: &[Child]) -> Self {
        assert!(tree.len() <= i32::MAX as usize / WORDS && nodes.len() <= LEAVES);
        let mut starts = Box::new([!0; LEAVES]);
        for (start, &node) in starts.iter_mut().zip(nodes) {
            *start = match node {
                Child::Leaf(record) => !i32::try_from(record).expect("a link held it"),
                Child::Split(index) => {
                    assert!(index < tree.len());
                    (index * WORDS) as i32
                }
            };
        }
        Self { starts, splits: tree.len() }
    }
}

/// For each of up to [`TREES`] trees, sets the leaf record that each row reaches from the node whose
/// number it has in that tree's plane.
#[inline(always)]
pub fn descend<F: Float>(
    trees: &[(&Splits, &Descent)],
    numbers: &[Plane],
    block: Block<F>,
    records: &mut [[u32; ROWS]; TREES],
) {
    if trees.iter().any(|tree| tree.0.has_levels()) {
        run(trees, numbers, block, records, |split, value, tree| {
            split.goes_right(value, &trees[tree].0.levels)
        });
    } else if block.has_missing {
        run(trees, numbers, block, records, |split, value, _| split.is_above(value));
    } else {
        run(trees, numbers, block, records, |split, value, _| value > split.threshold);
    }
}

/// A row on its way down a tree.
#[derive(Clone, Copy)]
struct Walker {
    split: *const Split,
    /// Where the row begins in the block.
    start: u32,
    /// Among the records of all the trees.
    place: u32,
}

#[inline(always)]
fn run<F: Float>(
    trees: &[(&Splits, &Descent)],
    numbers: &[Plane],
    block: Block<F>,
    records: &mut [[u32; ROWS]; TREES],
    goes_right: impl Fn(&Split, f64, usize) -> bool,
) {
    assert!(trees.len() <= TREES && block.values.len() <= u32::MAX as usize);
    let (mut walkers, mut live) = ([MaybeUninit::<Walker>::uninit(); TREES * ROWS], 0);
    let records = records.as_flattened_mut();
    for (index, (&(tree, descent), numbers)) in trees.iter().zip(numbers).enumerate() {
        assert!(tree.len() == descent.splits && tree.features() <= block.width);
        for (row, &number) in numbers.0[..block.values.len() / block.width].iter().enumerate() {
            let (link, place) = (descent.starts[usize::from(number)], index * ROWS + row);
            let split = tree.splits.as_ptr().wrapping_byte_offset((link as isize).wrapping_mul(4));
            records[place] = !link as u32;
            walkers[live % (TREES * ROWS)].write(Walker {
                split,
                start: (row * block.width) as u32,
                place: place as u32,
            });
            live += usize::from(link >= 0);
        }
    }
    while live > 0 {
        for at in 0..std::mem::take(&mut live) {
            // SAFETY: the live walkers were written, and no more are kept than have been read. They
            // start at splits and follow only links to splits, whose features their rows have.
            unsafe {
                let walker = walkers.get_unchecked(at).assume_init();
                let split = &*walker.split;
                let value = *block.values.get_unchecked(walker.start as usize + split.feature());
                let link =
                    split.links[usize::from(goes_right(split, value.into(), walker.place as usize / ROWS))];
                *records.get_unchecked_mut(walker.place as usize) = !link as u32;
                let split = walker.split.wrapping_byte_offset((link as isize).wrapping_mul(4));
                walkers.get_unchecked_mut(live).write(Walker { split, ..walker });
                live += usize::from(link >= 0);
            }
        }
    }
}
