use std::array::from_fn;

use super::*;
use crate::kernel::blend::{Blend, Board, LEAVES, Other, Plane, ROWS, STRIP, add_leaves, read_strip};

const PLANES: usize = 8;

fn board(rng: &mut Rng) -> Board {
    let mut board = Board::new(PLANES);
    board.0.iter_mut().for_each(|plane| plane.0 = from_fn(|_| rng.bits() as u8));
    board
}

fn bytes_of(board: &Board, row: usize) -> [u8; PLANES] {
    from_fn(|plane| board.0[plane].0[row])
}

#[test]
fn blends_act_on_each_row_alone() {
    for_each_of(&[0, 1, 2, 3, 9, 255], |len, rng| {
        let blend = |_| {
            let (plane, leaves) = (4 + rng.below(3) as u16, [rng.bits() as u8, rng.bits() as u8]);
            let other =
                [Other::Leaf(leaves[0]), Other::Plane(plane), Other::Fresh(plane, leaves)][rng.below(3)];
            let cut = [i8::MIN, i8::MAX, rng.bits() as i8, rng.bits() as i8][rng.below(4)];
            Blend { test: rng.below(4) as u32, cut, flipped: rng.below(2) == 1, other }
        };
        let blends: Vec<Blend> = (0..len).map(blend).collect();
        let mut board = board(rng);
        let before: Vec<_> = (0..ROWS).map(|row| bytes_of(&board, row)).collect();
        dispatch!(simd => board.run(simd, &blends, 7));
        for (row, mut bytes) in before.into_iter().enumerate() {
            let mut latest = 0;
            for blend in &blends {
                let other = match blend.other {
                    Other::Leaf(leaf) => leaf,
                    Other::Plane(plane) => bytes[usize::from(plane)],
                    Other::Fresh(aside, [first, second]) => {
                        bytes[usize::from(aside)] = std::mem::replace(&mut latest, first);
                        second
                    }
                };
                if (bytes[blend.test as usize] as i8 > blend.cut) != blend.flipped {
                    latest = other;
                }
            }
            bytes[7] = latest;
            assert_eq!(bytes_of(&board, row), bytes);
        }
    });
}

#[test]
fn members_of_a_set_are_marked() {
    for_each_length(|_, rng| {
        let (mut board, set): (_, [u8; 32]) = (board(rng), from_fn(|_| rng.bits() as u8));
        board.0[2].0 = from_fn(|row| (row * 37) as u8);
        dispatch!(simd => board.mark_members(simd, 2, &set, 5));
        assert_eq!(board.0[5].0, board.0[2].0.map(|code| set[usize::from(code / 8)] >> (code % 8) & 1));
    });
}

#[test]
fn leaves_are_added_in_the_order_of_their_trees() {
    for_each_of(&[0, 8, 16, 248, ROWS], |len, rng| {
        let (board, mut totals) = (board(rng), reals(rng, len));
        let values: [[f64; LEAVES]; 4] = from_fn(|_| from_fn(|_| rng.unit()));
        let leaves: [&Plane; 4] = from_fn(|tree| &board.0[tree]);
        let add =
            |row: usize, total: f64, tree: usize| total + values[tree][usize::from(leaves[tree].0[row])];
        let naive: Vec<f64> = (0..len)
            .map(|row| [0, 1, 2, 3, 2].into_iter().fold(totals[row], |total, tree| add(row, total, tree)))
            .collect();
        dispatch!(_ => {
            add_leaves(leaves, values.each_ref(), &mut totals);
            add_leaves([leaves[2]], [&values[2]], &mut totals);
        });
        assert_eq!(totals, naive);
    });
}

#[test]
fn a_strip_holds_its_columns() {
    for_each_of(&[1, 3, 4, 7, 255, 256], |rows, rng| {
        let (width, first) = (STRIP + 5, rng.below(6));
        let (values, mut columns) = (draws(rng, rows * width, 1000), [[0; ROWS]; STRIP]);
        dispatch!(simd => read_strip(simd, &values, width, first, &mut columns));
        for (at, column) in columns.iter().enumerate() {
            assert!(column[..rows].iter().eq(values.iter().skip(first + at).step_by(width)));
        }
        assert!(panics(|| dispatch!(simd => read_strip(simd, &values, width, 6, &mut columns))));
    });
}
