//! Each kernel against a naive twin, on every instruction set and at awkward lengths.

use super::cells::{COUNT, Cell, Prefixes, SUMS, WEIGHT, scatter};
use super::fill::{Listed, PANEL_SLACK, Panel, Workspace, fill_listed, fill_panel};
use super::keys::Keys;
use super::partition::{SLACK, Sides, partition};
use super::quantize::{Extent, Pair, Quantizer};
use super::rank::Ladder;
use super::scan::{Least, NO_SCORE, scan};
use super::scores::Variance;
use super::{math, on_each_instruction_set, pairwise};
use crate::dispatch;
use crate::rng::{Purpose, Rng};

const LENGTHS: [usize; 12] = [1, 2, 7, 8, 9, 31, 32, 33, 64, 255, 1025, 9001];

fn for_each_length(test: impl Fn(usize, &mut Rng)) {
    on_each_instruction_set(|| {
        LENGTHS.iter().for_each(|&len| test(len, &mut Rng::new(1, Purpose::Features, len)))
    });
}

fn draws(rng: &mut Rng, len: usize, bound: usize) -> Vec<u32> {
    (0..len).map(|_| rng.below(bound) as u32).collect()
}

fn row_cells(rng: &mut Rng, len: usize, count_bits: u32) -> Vec<Cell> {
    (0..len)
        .map(|_| Cell::new(rng.below(2001) as i64 - 1000, 1 + rng.below(3) as i64, 1, count_bits))
        .collect()
}

fn total_where(cells: &[Cell], count_bits: u32, keep: impl Fn(usize) -> bool) -> [f64; 3] {
    let kept: Vec<Cell> = (0..cells.len()).filter(|&row| keep(row)).map(|row| cells[row]).collect();
    Cell::sum(&kept).totals(count_bits)
}

fn at(prefixes: &Prefixes, cut: usize) -> [f64; 3] {
    [COUNT, WEIGHT, SUMS].map(|lane| prefixes.lane(lane)[cut])
}

#[test]
fn exp_and_ln_match_the_standard_library() {
    for step in -6900..6900 {
        let x = f64::from(step) * 0.1003;
        assert!((math::exp(x) / x.exp() - 1.0).abs() < 1e-15, "exp({x})");
        assert!((math::ln(x.exp()) - x.exp().ln()).abs() <= 1e-15 * x.abs().max(0.1), "ln(exp({x}))");
    }
    assert_eq!((math::exp(0.0), math::ln(1.0)), (1.0, 0.0));
}

#[test]
fn ranks_count_the_cuts_below() {
    for_each_length(|len, rng| {
        let cuts: Vec<f64> = (0..len.min(255)).map(|cut| cut as f64 * 0.1 - 3.0).collect();
        let mut values: Vec<f64> = (0..len).map(|_| rng.below(300) as f64 * 0.1 - 3.0).collect();
        values
            .iter_mut()
            .step_by(5)
            .zip([f64::NAN, f64::INFINITY, f64::NEG_INFINITY])
            .for_each(|(value, odd)| *value = odd);
        let singles: Vec<f32> = values.iter().map(|&value| value as f32).collect();
        let naive = |value: f64| {
            if value.is_nan() { 255 } else { cuts.iter().filter(|&&cut| cut < value).count() as u8 }
        };
        let (ladder, mut ranks) = (Ladder::new(&cuts), vec![0; len]);
        dispatch!(simd => ladder.rank(simd, &values, 255, &mut ranks));
        assert_eq!(ranks, values.iter().map(|&value| naive(value)).collect::<Vec<_>>());
        dispatch!(simd => ladder.rank(simd, &singles, 255, &mut ranks));
        assert_eq!(ranks, singles.iter().map(|&value| naive(value.into())).collect::<Vec<_>>());
    });
}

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
fn the_scan_finds_the_first_best_cut() {
    for_each_length(|len, rng| {
        let (rows, places) = (row_cells(rng, len, 14), draws(rng, len, 37));
        let (total, least) = (total_where(&rows, 14, |_| true), Least { count: 2.0, weight: 5.0 });
        let (mut cells, mut prefixes) = ([Cell::default(); 40], Prefixes::new(3, 40));
        let best = dispatch!(simd => {
            scatter(simd, &places, &rows, &mut cells);
            prefixes.accumulate(simd, &mut cells, 14);
            scan::<_, false>(simd, Variance, &prefixes, 1..35, &total, least, NO_SCORE)
        });
        let mut naive = None::<(f64, usize)>;
        for cut in 1..35 {
            let left = total_where(&rows, 14, |row| places[row] as usize <= cut);
            assert_eq!(at(&prefixes, cut), left);
            let [count, weight, sum] = left;
            let score =
                (sum * total[WEIGHT] - weight * total[SUMS]).powi(2) / (weight * (total[WEIGHT] - weight));
            let allowed = count.min(total[COUNT] - count) >= 2.0 && weight.min(total[WEIGHT] - weight) >= 5.0;
            if allowed && naive.is_none_or(|best| score > best.0) {
                naive = Some((score, cut));
            }
        }
        assert_eq!((best.map(|best| (best.score, best.cut)), cells), (naive, [Cell::default(); 40]));
    });
}

#[test]
fn small_nodes_are_ordered_and_summed_by_comparing_every_pair() {
    for_each_length(|len, rng| {
        let (len, bits) = (len.min(64), pairwise::COUNT_BITS);
        let (values, rows) = (draws(rng, len, 20), row_cells(rng, len, bits));
        let (mut keys, mut places, mut prefixes) = (Keys::default(), [0; 96], Prefixes::default());
        keys.set(len, |keys| keys.copy_from_slice(&values));
        dispatch!(simd => keys.place_in_order(simd, &mut places));
        let smaller = |key: &u32| values.iter().filter(|other| *other < key).count() as u32;
        assert_eq!(places[..len], values.iter().map(smaller).collect::<Vec<_>>());
        if len <= pairwise::MOST_ROWS {
            let mut few = pairwise::FewRows::default();
            few.set(&(0..len as u32).collect::<Vec<_>>());
            dispatch!(simd => pairwise::sum_up_to_each(simd, &few.gather::<_, _, 4>(simd, &values), &values, &rows, &[], 3, &mut prefixes));
            (0..len).for_each(|cut| {
                assert_eq!(at(&prefixes, cut), total_where(&rows, bits, |row| values[row] <= values[cut]))
            });
        }
    });
}

#[test]
fn every_layout_and_cell_width_fills_the_same_histogram() {
    for_each_length(|len, rng| {
        for width in [1, 5, 12, 13, 17, 25, 32] {
            // Mostly one bin and one extreme gradient, so that narrow cells fill to the brim.
            let bin = |rng: &mut Rng| if rng.below(500) == 0 { rng.below(256) as u8 } else { 255 };
            let bins: Vec<u8> = (0..2 * len * width + PANEL_SLACK).map(|_| bin(rng)).collect();
            let pair = |rng: &mut Rng| {
                if rng.below(500) == 0 { [rng.unit() as f32, rng.unit() as f32] } else { [0.99999, -0.99999] }
            };
            let pairs: Vec<Pair> = (0..2 * len).map(|_| pair(rng)).collect();
            let rows: Vec<u32> = (0..len).map(|row| (2 * row + rng.below(2)) as u32).collect();
            let slots: Vec<_> = (0..width).map(|column| 256 * column..256 * (column + 1)).collect();
            let cells: Vec<u32> = bins
                .iter()
                .enumerate()
                .map(|(at, &bin)| (at % width * 256) as u32 + u32::from(bin))
                .collect();
            let starts: Vec<usize> = (0..=2 * len).map(|row| row * width).collect();
            let (panel, extent) = (
                Panel { bins: &bins, stride: width, cells: &slots },
                dispatch!(simd => Extent::of(simd, &pairs)),
            );
            for quantizer in
                [Quantizer::wide(&extent, 2 * len), Quantizer::narrow(&extent, 2 * len).expect("even sizes")]
            {
                let [mut naive, mut by_panel, mut by_list] =
                    [(); 3].map(|()| vec![Cell::default(); 256 * width]);
                for &row in &rows {
                    cells[row as usize * width..][..width]
                        .iter()
                        .for_each(|&cell| naive[cell as usize] += quantizer.cell(pairs[row as usize]));
                }
                dispatch!(simd => {
                    fill_listed(simd, Listed { starts: &starts, cells: &cells }, &rows, &pairs, &quantizer, &mut by_list);
                    if quantizer.is_narrow() {
                        let mut stats = vec![0; pairs.len()];
                        quantizer.pack(simd, &pairs, &mut stats);
                        fill_panel(simd, panel, &rows, &stats, &quantizer, &mut Workspace::default(), &mut by_panel);
                    } else {
                        let mut stats = vec![Cell::default(); pairs.len()];
                        quantizer.cells(simd, &pairs, &mut stats);
                        fill_panel(simd, panel, &rows, &stats, &quantizer, &mut Workspace::default(), &mut by_panel);
                    }
                });
                assert!(by_panel == naive && by_list == naive, "{len} rows of {width} with {quantizer:?}");
            }
        }
    });
}

#[test]
fn keys_are_placed_among_their_distinct_values() {
    for_each_length(|len, rng| {
        // The wider range is too sparse for a bit set, and is sorted.
        for bound in [100, 1 << 28] {
            let mut values = draws(rng, len, bound);
            values.iter_mut().skip(1).step_by(7).for_each(|key| *key = u32::MAX);
            let mut distinct: Vec<u32> = values.iter().copied().filter(|&key| key != u32::MAX).collect();
            distinct.sort_unstable();
            distinct.dedup();
            let (mut keys, mut places) = (Keys::default(), vec![0; len]);
            keys.set(len, |keys| keys.copy_from_slice(&values));
            let range = (distinct[0], distinct[distinct.len() - 1]);
            assert_eq!(keys.place_distinct(range, &mut Vec::new(), &mut places), distinct.len());
            let smaller = |key: &u32| distinct.partition_point(|other| other < key) as u32;
            assert_eq!(places, values.iter().map(smaller).collect::<Vec<_>>());
        }
    });
}

#[test]
fn the_normal_tail_has_ten_digits() {
    for step in -3600..3600 {
        let x = f64::from(step) / 100.0;
        let (density, beyond) = math::normal(x);
        assert!(
            (beyond / (statrs::function::erf::erfc(x / 2f64.sqrt()) / 2.0) - 1.0).abs() < 1e-9,
            "tail({x})"
        );
        assert!((density * (x * x / 2.0).exp() * std::f64::consts::TAU.sqrt() - 1.0).abs() < 1e-12);
    }
}

#[test]
fn bitmaps_divide_sum_and_add_over_the_rows_that_they_hold() {
    use super::bitmap::{self, Floats, ROWS, Word, slot};
    for_each_length(|len, rng| {
        let words = len.div_ceil(ROWS);
        let codes: Vec<u8> = draws(rng, words * ROWS, 256).into_iter().map(|code| code as u8).collect();
        let (low, set): (u8, [u8; 32]) =
            (1 + rng.below(255) as u8, std::array::from_fn(|_| rng.bits() as u8));
        let high = low + rng.below(256 - usize::from(low)) as u8;
        let holds = |row: usize| {
            row < len
                && (low..=high).contains(&codes[row])
                && set[usize::from(codes[row] / 8)] >> (codes[row] % 8) & 1 == 1
        };
        let all: Vec<_> = (0..words)
            .map(|index| Word { bits: bitmap::first_rows(len - index * ROWS), index: index as u32 })
            .collect();
        let (mut values, mut halves) = (vec![Floats::ZERO; words], [Vec::new(), Vec::new()]);
        let value = |row: usize| (row % 19) as f32 - 4.0;
        (0..words * ROWS).for_each(|row| values[row / ROWS].0[slot(row % ROWS)] = value(row));
        dispatch!(simd => {
            let count = bitmap::divide(&all, &mut halves, len % 2 == 1, |word| {
                let codes = &codes.as_chunks().0[word.index as usize];
                bitmap::between(simd, codes, low, high) & bitmap::among(simd, codes, &set)
            });
            assert_eq!(count as usize, (0..len).filter(|&row| holds(row)).count());
            for (side, half) in halves.iter().enumerate() {
                let own = || (0..len).filter(|&row| usize::from(holds(row)) == side);
                assert_eq!(bitmap::sum_where(simd, &mut &half[..], &values, None), own().map(value).sum::<f32>());
                assert_eq!(bitmap::sum_where(simd, &mut &half[..], &values, Some(&values)), own().map(|row| value(row).powi(2)).sum::<f32>());
            }
            if len % 2 == 1 {
                bitmap::add_where(simd, &mut &halves[1][..], 0.25, &mut values);
            } else {
                bitmap::add_together(simd, [(&halves[1], 1.0), (&halves[1], -0.75)], &mut values);
            }
            let regions = [rng.bits(), rng.bits()];
            let sums = bitmap::sum_terms(simd, &regions, (&[1, 0], &[2.0, 1.0]));
            assert!((0..ROWS).all(|row| sums.0[slot(row)] == ((regions[0] >> row & 1) + 2 * (regions[1] >> row & 1)) as f32));
        });
        assert!(
            (0..words * ROWS).all(
                |row| values[row / ROWS].0[slot(row % ROWS)] == value(row) + 0.25 * f32::from(holds(row))
            )
        );
    });
}
