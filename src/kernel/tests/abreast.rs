use super::*;
use crate::kernel::abreast::{Abreast, COLUMNS, PACKED_CLASSES, REACH, Winner, packed, scatter_by_columns};
use crate::kernel::cells::COPIES;
use crate::kernel::pairwise::COUNT_BITS;
use crate::kernel::scan::{Least, NO_SCORE};

#[test]
fn several_columns_are_summed_in_one_pass() {
    for_each_length(|len, rng| {
        let (rows, stats) = (some_rows(rng, len), row_cells(rng, len, 16));
        let bytes = |bound| draws(rng, 2 * len, bound).into_iter().map(|byte| byte as u8).collect::<Vec<_>>();
        let all = [2, 256, 7, 1].map(bytes);
        let all: Vec<(&[u8], usize)> = all.iter().map(Vec::as_slice).zip([0, 2, 258, 265]).collect();
        for (count, copies) in (1..=4).flat_map(|count| [(count, 1), (count, COPIES)]) {
            let (columns, size) = (&all[..count], all[count - 1].1 + REACH);
            let (mut cells, mut naive) = (vec![Cell::default(); copies * size], vec![Cell::default(); size]);
            scatter_by_columns(columns, &rows, &stats, copies > 1, &mut cells);
            for (column, start) in columns {
                rows.iter()
                    .zip(&stats)
                    .for_each(|(&row, &stat)| naive[start + usize::from(column[row as usize])] += stat);
            }
            assert_eq!(cells.chunks(copies).map(Cell::sum).collect::<Vec<_>>(), naive);
            assert!(panics(|| scatter_by_columns(columns, &rows, &stats, copies > 1, &mut cells[1..])));
            let short = [(&all[0].0[..rows[len - 1] as usize], 0)];
            assert!(panics(|| scatter_by_columns(&short, &rows, &stats, copies > 1, &mut cells)));
        }
    });
}

const MISSING: u32 = 6;

/// The first of a column's best cuts, by trying each.
fn naive_best(keys: &[u32], cells: &[Cell], least: Least) -> (f64, Option<Winner>) {
    let (total, mut best) = (total_where(cells, COUNT_BITS, |_| true), (NO_SCORE, None));
    let has_missing = keys.contains(&MISSING);
    for (right, cut) in [true, false].into_iter().flat_map(|right| (0..MISSING).map(move |cut| (right, cut)))
    {
        let left =
            total_where(
                cells,
                COUNT_BITS,
                |row| if keys[row] == MISSING { !right } else { keys[row] <= cut },
            );
        let lesser = |lane: usize| left[lane].min(total[lane] - left[lane]);
        let gap = left[SUMS] * total[WEIGHT] - left[WEIGHT] * total[SUMS];
        let score = gap * gap / (left[WEIGHT] * (total[WEIGHT] - left[WEIGHT]));
        if keys.contains(&cut)
            && lesser(COUNT) >= least.count
            && lesser(WEIGHT) >= least.weight
            && score > best.0
        {
            best = (
                score,
                Some(Winner { cut, missing_right: has_missing.then_some(right), left_weight: left[WEIGHT] }),
            );
        }
    }
    best
}

#[test]
fn columns_side_by_side_get_the_cuts_that_they_get_alone() {
    for_each_of(&[2, 3, 4, 7, 16, 31, 32], |len, rng| {
        let (mut whole, mut abreast) = (Abreast::default(), Abreast::default());
        for _ in 0..60 {
            let columns = [7, 1, 2, 6, 7, 3, 7, 6].map(|bound| draws(rng, len, bound));
            let (cells, lanes) =
                (row_cells(rng, len, COUNT_BITS), (rng.bits() as u32 & 0xff) >> rng.below(6));
            let least = Least { count: 1.0 + rng.below(2) as f64, weight: 2.5 * rng.below(2) as f64 };
            let backwards: Vec<u32> = (0..len as u32).rev().collect();
            (0..COLUMNS).for_each(|lane| whole.set_column(lane, &columns[lane], &backwards, MISSING));
            abreast.set_from(&whole, &backwards.iter().map(|&row| row as u8).collect::<Vec<_>>());
            let total = total_where(&cells, COUNT_BITS, |_| true);
            let (varying, (score, tied)) =
                dispatch!(simd => (abreast.survey(simd), abreast.score(simd, lanes, &cells, &total, least)));
            let naive = columns.each_ref().map(|keys| naive_best(keys, &cells, least));
            let is_used = |lane: &usize| lanes >> lane & 1 != 0;
            assert_eq!(
                score,
                (0..COLUMNS).filter(is_used).map(|lane| naive[lane].0).fold(NO_SCORE, f64::max)
            );
            for (lane, (own, winner)) in naive.into_iter().enumerate() {
                assert_eq!(
                    varying >> lane & 1 != 0,
                    columns[lane].iter().any(|&key| key != columns[lane][0])
                );
                let wins = is_used(&lane) && own == score;
                assert!(score == NO_SCORE || wins == (tied >> lane & 1 != 0));
                assert!(!wins || winner.is_none_or(|winner| winner == abreast.winner(lane, score)));
            }
        }
    });
}

#[test]
fn packed_classes_score_as_the_sum_of_their_own_scores() {
    for_each_of(&[3, 8, 31, 32], |len, rng| {
        for _ in 0..60 {
            let (keys, classes) = (draws(rng, len, MISSING as usize), draws(rng, len, PACKED_CLASSES));
            let weights: Vec<u32> = (0..len).map(|_| 255 / len as u32 - rng.below(3) as u32).collect();
            let cell = |row: usize| {
                Cell::new(packed(classes[row] as usize, weights[row]), weights[row].into(), 1, COUNT_BITS)
            };
            let cells: Vec<Cell> = (0..len).map(cell).collect();
            let weigh = |keep: &dyn Fn(usize) -> bool| {
                (0..len).filter(|&row| keep(row)).map(|row| f64::from(weights[row])).sum::<f64>()
            };
            let naive = |cut: u32| {
                let (left, all) = (weigh(&|row| keys[row] <= cut), weigh(&|_| true));
                let gap = |class| {
                    weigh(&|row| classes[row] == class && keys[row] <= cut) * all
                        - left * weigh(&|row| classes[row] == class)
                };
                (0..PACKED_CLASSES as u32).map(|class| gap(class) * gap(class)).sum::<f64>()
                    / (left * (all - left))
            };
            let mut abreast = Abreast::default();
            abreast.is_packed = true;
            abreast.set_column(0, &keys, &(0..len as u32).collect::<Vec<_>>(), MISSING);
            let (total, least) =
                (total_where(&cells, COUNT_BITS, |_| true), Least { count: 1.0, weight: 0.0 });
            dispatch!(simd => abreast.survey(simd));
            let (best, _) = dispatch!(simd => abreast.score(simd, 1, &cells, &total, least));
            assert_eq!(best, (0..MISSING).map(naive).fold(NO_SCORE, f64::max));
            abreast.try_only([2; COLUMNS]);
            let (only, _) = dispatch!(simd => abreast.score(simd, 1, &cells, &total, least));
            assert_eq!(only, naive(2).max(NO_SCORE));
        }
    });
}
