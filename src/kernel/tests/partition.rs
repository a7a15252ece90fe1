use super::*;
use crate::kernel::keys::Keys;
use crate::kernel::partition::{SLACK, Sides, partition};

#[test]
fn partition_is_stable_and_leaves_its_neighbours_alone() {
    for_each_length(|len, rng| {
        let rows: Vec<u32> = (0..(3 + len + SLACK) as u32).map(|row| 2 * row).collect();
        let column: Vec<u8> = draws(rng, 2 * rows.len(), 256).iter().map(|&bin| bin as u8).collect();
        let (node, goes_right) =
            (&rows[3..3 + len], |row: &u32| (101..=250).contains(&column[*row as usize]));
        let bins: Vec<u32> = node.iter().map(|&row| column[row as usize].into()).collect();
        let (right, left): (Vec<u32>, Vec<u32>) = node.iter().partition(|row| goes_right(row));
        for way in 0..4 {
            let (mut sides, mut moved, mut keys) = (Sides::default(), rows.clone(), Keys::default());
            keys.set(len, |keys| keys.copy_from_slice(&bins));
            let middle = dispatch!(simd => {
                match way {
                    0 => sides.set_from_bytes(simd, node, &column, 100, 250),
                    1 => sides.set_between(simd, &bins, 100, 250),
                    2 => sides.set_with(node, |row| goes_right(&row)),
                    _ => _ = keys.cut(simd, 100, 250, &mut sides),
                }
                partition(simd, &mut moved, 3..3 + len, &sides, &mut vec![0; len + SLACK])
            });
            assert_eq!(
                (middle, moved),
                (3 + left.len(), [&rows[..3], &left, &right, &rows[3 + len..]].concat())
            );
        }
    });
}

#[test]
fn every_mask_of_eight_and_every_lopsided_node_is_partitioned() {
    let check = |len: usize, sides: &mut Sides, goes_right: &dyn Fn(u32) -> bool| {
        let mut rows: Vec<u32> = (0..(len + SLACK) as u32).collect();
        let (right, left): (Vec<u32>, Vec<u32>) = rows[..len].iter().partition(|&&row| goes_right(row));
        let naive = (left.len(), [&left, &right, &rows[len..]].concat());
        sides.set_with(&rows[..len], goes_right);
        let middle = dispatch!(simd => partition(simd, &mut rows, 0..len, sides, &mut vec![0; len + SLACK]));
        assert_eq!((middle, rows), naive);
    };
    for_each_of(&[0, 1, 7, 8, 9, 17, 129], |len, _| {
        let mut sides = Sides::default();
        check(len + 40, &mut sides, &|_| true);
        (0..256).for_each(|mask| check(len, &mut sides, &|row| mask >> (row % 8) & 1 == 1));
        for few in 0..10 {
            check(len, &mut sides, &|row| row < few);
            check(len, &mut sides, &|row| row >= few);
        }
    });
}

#[test]
fn too_little_slack_and_the_sides_of_another_node_are_refused() {
    let mut sides = Sides::default();
    sides.set_with(&[0; 9], |_| true);
    let run = |values: usize, node: usize, spare: usize| dispatch!(simd => partition(simd, &mut vec![0; values], 0..node, &sides, &mut vec![0; spare]));
    assert_eq!(run(9 + SLACK, 9, 9 + SLACK), 0);
    assert!(
        panics(|| run(8 + SLACK, 9, 99)) && panics(|| run(99, 9, 8 + SLACK)) && panics(|| run(99, 10, 99))
    );
}
