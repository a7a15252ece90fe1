use super::*;
use crate::kernel::cells::scatter;
use crate::kernel::scan::{Least, NO_SCORE, scan};
use crate::kernel::scores::{Given, Variance};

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
fn ties_go_to_the_first_cut_or_if_shuffled_to_the_fewest_rows() {
    for_each_of(&[1, 2, 3, 4, 5, 31, 33, 64], |len, rng| {
        let (counts, scores) = (draws(rng, len, 9), draws(rng, len, 3));
        // What lies around the cuts would win if it counted.
        let mut prefixes = Prefixes::new(3, len + 1);
        for (lane, value) in [(COUNT, 1.0), (WEIGHT, 1.0), (SUMS, 9.0)] {
            prefixes.lane_mut(lane).fill(value);
        }
        for cut in 0..len {
            prefixes.lane_mut(COUNT)[1 + cut] = counts[cut].into();
            prefixes.lane_mut(SUMS)[1 + cut] = scores[cut].into();
        }
        let (total, least) = ([8.0, 2.0, 0.0], Least { count: 1.0, weight: 1.0 });
        for to_beat in [NO_SCORE, 1.0, 2.0] {
            let found = dispatch!(simd => [
                scan::<_, false>(simd, Given, &prefixes, 1..1 + len, &total, least, to_beat),
                scan::<_, true>(simd, Given, &prefixes, 1..1 + len, &total, least, to_beat),
            ]);
            let allowed =
                || (0..len).filter(|&cut| (1..8).contains(&counts[cut]) && f64::from(scores[cut]) > to_beat);
            let naive = [
                allowed().min_by_key(|&cut| !scores[cut]),
                allowed().min_by_key(|&cut| (!scores[cut], counts[cut])),
            ];
            assert_eq!(found.map(|best| best.map(|best| best.cut - 1)), naive);
        }
    });
}
