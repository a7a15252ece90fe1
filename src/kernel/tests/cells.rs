use super::*;
use crate::kernel::cells::{COPIES, scatter_by_column, scatter_moments};

#[test]
fn a_cell_holds_its_largest_totals_exactly() {
    for_each_of(&[1, 6, 12, 13, 32], |count_bits, _| {
        let count_bits = count_bits as u32;
        let (count, weight, sum) =
            ((1 << count_bits) - 1, (1 << Cell::weight_bits(count_bits)) - 1, 1 - (1 << 50));
        let (mut cells, mut prefixes) = ([Cell::default(); 4], Prefixes::new(3, 4));
        (cells[1], cells[2]) = (Cell::new(-7, 1, 1, count_bits), Cell::new(sum, weight, count, count_bits));
        assert_eq!(cells[2].totals(count_bits), [count, weight, sum].map(|total| total as f64));
        let child = cells[1];
        cells[2] -= child;
        dispatch!(simd => prefixes.accumulate(simd, &mut cells, count_bits));
        assert_eq!(at(&prefixes, 1), [1.0, 1.0, -7.0]);
        assert_eq!(at(&prefixes, 3), [count, weight, sum].map(|total| total as f64));
    });
}

#[test]
fn rows_reach_the_cell_of_their_rank() {
    for_each_length(|len, rng| {
        let ranks: Vec<u16> = draws(rng, 2 * len, 20).iter().map(|&rank| rank as u16).collect();
        let (rows, stats, mut cells) = (some_rows(rng, len), row_cells(rng, len, 14), [Cell::default(); 20]);
        dispatch!(simd => scatter_by_column(simd, &ranks, &rows, &stats, &mut cells));
        for (rank, cell) in cells.iter().enumerate() {
            let naive = total_where(&stats, 14, |at| usize::from(ranks[rows[at] as usize]) == rank);
            assert_eq!(cell.totals(14), naive);
        }
    });
}

#[test]
fn moments_are_summed_about_each_leaf_s_origin() {
    for_each_length(|len, rng| {
        let (leaves, targets, origins) = (draws(rng, len, 5), reals(rng, len), reals(rng, 5));
        let weights: Vec<f64> = reals(rng, len).iter().map(|weight| weight.max(0.0)).collect();
        let [mut cells, mut naive] = [[[[0.5; 4]; COPIES]; 5]; 2];
        dispatch!(simd => scatter_moments(simd, &leaves, (&weights, &targets), &origins, &mut cells));
        for row in 0..len {
            let (leaf, weight) = (leaves[row] as usize, weights[row]);
            let distance = targets[row] - origins[leaf];
            let moments = [f64::from(weight > 0.0), weight, weight * distance, weight * distance * distance];
            naive[leaf][row % COPIES].iter_mut().zip(moments).for_each(|(sum, moment)| *sum += moment);
        }
        assert_eq!(cells, naive);
    });
}

#[test]
fn prefixes_are_accumulated_subtracted_and_given_the_missing_rows() {
    for_each_length(|len, rng| {
        let lanes: Vec<Vec<f64>> = (0..5).map(|_| wholes(rng, len)).collect();
        let mut own = Prefixes::new(5, len);
        (0..5).for_each(|lane| own.lane_mut(lane)[..len].copy_from_slice(&lanes[lane]));
        let (mut running, mut moved) = (own.clone(), Prefixes::default());
        let (cuts, total) = (len / 3..len, wholes(rng, 5));
        let sibling = dispatch!(simd => {
            running.accumulate_sums(simd, len);
            moved.set_missing_left(&running, cuts.clone(), &total);
            let mut sibling = running.clone();
            sibling.subtract(&own);
            sibling
        });
        assert_eq!(moved.lanes(), 5);
        for (lane, values) in lanes.iter().enumerate() {
            let mut naive = values.clone();
            if lane >= SUMS {
                (1..len).for_each(|cut| naive[cut] += naive[cut - 1]);
            }
            assert_eq!(running.lane(lane)[..len], naive);
            assert!((0..len).all(|cut| sibling.lane(lane)[cut] == naive[cut] - values[cut]));
            let missing = total[lane] - naive[len - 1];
            assert!(cuts.clone().all(|cut| moved.lane(lane)[cut - cuts.start] == naive[cut] + missing));
        }
    });
}

#[test]
fn a_sibling_is_what_its_parent_has_beyond_the_child() {
    for_each_length(|len, rng| {
        let [child, sibling] = [(); 2].map(|()| row_cells(rng, 4 * len, 20));
        let mut both = child.clone();
        both.iter_mut().zip(&sibling).for_each(|(cell, other)| *cell += *other);
        let ([mut own, mut parent], mut cells) = ([(); 2].map(|()| Prefixes::new(3, 4 * len)), child.clone());
        dispatch!(simd => {
            parent.accumulate(simd, &mut both, 20);
            own.accumulate_within(simd, &mut cells, 20, &mut parent);
        });
        for cut in [0, len, 4 * len - 1] {
            assert_eq!(at(&own, cut), total_where(&child, 20, |cell| cell <= cut));
            assert_eq!(at(&parent, cut), total_where(&sibling, 20, |cell| cell <= cut));
        }
        assert!(cells.iter().all(|cell| *cell == Cell::default()));
    });
}
