use super::*;
use crate::kernel::tile::{
    LANES, Upcoming, add_rows, add_squares, centre_columns, centre_rows, scale_rows, score_rows, sparse_add,
    sparse_dot,
};

const COUNTS: [usize; 9] = [1, 2, 3, 4, 5, 7, 8, 9, 33];

#[test]
fn rows_and_columns_of_either_type_fill_the_same_tile() {
    for_each_of(&COUNTS, |count, rng| {
        for (rows, gap) in [(4, 0), (12, 0), (36, 3)] {
            let (width, stride) = ((count + 1).next_multiple_of(LANES), count + gap);
            // Nothing follows the last row, and what lies between rows must not get in.
            let value = |at: usize| if at % stride < count { rng.unit() as f32 } else { f32::NAN };
            let singles: Vec<f32> = (0..rows * stride - gap).map(value).collect();
            let (doubles, centres): (Vec<f64>, _) =
                (singles.iter().map(|&value| value.into()).collect(), reals(rng, width));
            let starts = || (0..rows).rev().map(|row| row * stride);
            let raw = |row: usize, column| {
                if column < count { doubles[(rows - 1 - row) * stride + column] } else { 0.0 }
            };
            let naive: Vec<f64> =
                (0..rows * width).map(|at| raw(at / width, at % width) - centres[at % width]).collect();

            let mut tiles = [(); 3].map(|()| vec![9.0; rows * width]);
            let mut upcoming = Upcoming::new(doubles.as_ptr_range().end, 1000);
            dispatch!(simd => {
                centre_rows(simd, (&singles, count), starts(), upcoming.take(2), &centres, &mut tiles[0]);
                centre_rows(simd, (&doubles, count), starts(), upcoming, &centres, &mut tiles[1]);
            });
            for first in (0..width).step_by(LANES) {
                let columns: Vec<_> = (0..LANES * rows).map(|at| raw(at % rows, first + at / rows)).collect();
                centre_columns(&columns, &centres, first, &mut tiles[2]);
            }
            assert!(tiles.iter().all(|tile| *tile == naive), "{rows} rows of {count}");
        }
    });
}

#[test]
fn every_product_equals_its_plain_loop() {
    for_each_of(&[4, 8, 12, 36], |width, rng| {
        [4, 12, 132].map(|rows| {
            let (tile, coefficients, factors) =
                (reals(rng, rows * width), reals(rng, width), reals(rng, rows));
            let (mut scaled, mut scores) = (vec![9.0; tile.len()], vec![9.0; rows]);
            scale_rows(&tile, &factors, &mut scaled);
            assert!((0..tile.len()).all(|at| scaled[at] == tile[at] * factors[at / width]));
            score_rows(&tile, &coefficients, &mut scores, Upcoming::default());
            for (row, &score) in tile.chunks(width).zip(&scores) {
                assert_close(score, row.iter().zip(&coefficients).map(|(a, b)| a * b).sum(), 1e-13);
            }

            let [mut sums, mut squares, mut in_parts] = [(); 3].map(|()| vec![1.0; width]);
            add_rows(&tile, &factors, &mut sums, Upcoming::default());
            add_squares(&tile, &factors, &mut squares);
            for column in 0..width {
                let down = |power| {
                    (0..rows).map(|row| factors[row] * tile[row * width + column].powi(power)).sum::<f64>()
                };
                assert_close(sums[column], 1.0 + down(1), 1e-13);
                assert_close(squares[column], 1.0 + down(2), 1e-13);
            }
            for (part, factors) in tile.chunks(8 * width).zip(factors.chunks(8)) {
                add_rows(part, factors, &mut in_parts, Upcoming::default());
            }
            assert_eq!(in_parts, sums);
            (scores, sums, squares)
        })
    });
}

#[test]
fn sparse_products_equal_dense_ones() {
    for_each_length(|len, rng| {
        let (places, values, mut dense) = (some_rows(rng, len), reals(rng, len), reals(rng, 2 * len));
        let mut spread = vec![0.0; 2 * len];
        places.iter().zip(&values).for_each(|(&at, &value)| spread[at as usize] = value);
        let product = dispatch!(_ => sparse_dot(&places, &values, &dense));
        assert_close(product, spread.iter().zip(&dense).map(|(a, b)| a * b).sum(), 1e-12);
        let naive: Vec<f64> = dense.iter().zip(&spread).map(|(sum, value)| sum + 0.3 * value).collect();
        dispatch!(_ => sparse_add(&places, &values, 0.3, &mut dense));
        assert_eq!(dense, naive);
        product
    });
}
