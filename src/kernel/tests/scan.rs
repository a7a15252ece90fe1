use super::*;
use crate::kernel::cells::scatter;
use crate::kernel::scan::{Least, NO_SCORE, scan};
use crate::kernel::scores::{Given, Newton, Variance};
use crate::kernel::sieve::sieved_scan;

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

#[test]
fn the_sieve_changes_no_result() {
    for_each_of(&[3, 40, 500, 3000], |len, rng| {
        for (l2, shift, least_rows) in
            [(0.0, 0, 1.0), (0.0, 1 << 30, 1.0), (50.0, 0, 20.0), (1e9, 1 << 20, 2.0)]
        {
            let row = |_| Cell::new(shift + rng.below(2001) as i64 - 1000, 1 + rng.below(9) as i64, 1, 14);
            let rows: Vec<Cell> = (0..len).map(row).collect();
            let (mut cells, mut prefixes) = ([Cell::default(); 1024], Prefixes::new(3, 1024));
            let (places, total) = (draws(rng, len, 1024), total_where(&rows, 14, |_| true));
            let (least, newton) = (Least { count: least_rows, weight: 1.0 }, Newton { l2 });
            dispatch!(simd => {
                scatter(simd, &places, &rows, &mut cells);
                prefixes.accumulate(simd, &mut cells, 14);
                let top = scan::<_, false>(simd, newton, &prefixes, 3..1021, &total, least, NO_SCORE);
                let top = top.map_or(0.0, |top| top.score);
                for to_beat in [NO_SCORE, top / 2.0, top.next_down(), top] {
                    let plain = scan::<_, false>(simd, newton, &prefixes, 3..1021, &total, least, to_beat);
                    assert_eq!(sieved_scan(simd, newton, &prefixes, 3..1021, &total, least, to_beat), plain);
                }
            });
        }
    });
}
