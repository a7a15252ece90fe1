use super::*;
use crate::kernel::keys::Keys;
use crate::kernel::pairwise::{self, FewRows};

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

/// Two outputs of two classes each, on rows that are scattered over a column.
fn check_classes<const VECTORS: usize>(len: usize, rng: &mut Rng) {
    const MISSING: u32 = 5;
    for bound in [1, 5, 6] {
        let (column, rows) = (draws(rng, 2 * len, bound), some_rows(rng, len));
        let values: Vec<u32> = rows.iter().map(|&row| column[row as usize]).collect();
        let cells = row_cells(rng, len, pairwise::COUNT_BITS);
        let spread: Vec<(u32, f64)> =
            (0..2 * len).map(|at| ((at / len * 2 + rng.below(2)) as u32, rng.below(99) as f64)).collect();
        let (mut few, mut keys, mut prefixes) = (FewRows::default(), Keys::default(), Prefixes::default());
        few.set(&rows);
        let kind = dispatch!(simd => {
            keys.set_vectors(len, &few.gather::<_, _, VECTORS>(simd, &column));
            let vectors = keys.vectors::<_, VECTORS>(simd);
            pairwise::sum_up_to_each(simd, &vectors, keys.as_slice(), &cells, &spread, SUMS + 4, &mut prefixes);
            pairwise::classify(&vectors, MISSING)
        });
        assert_eq!(keys.as_slice(), values);
        assert_eq!(kind, (values.iter().all(|&key| key == values[0]), values.contains(&MISSING)));
        for (cut, class) in (0..len).flat_map(|cut| (0..4).map(move |class| (cut, class))) {
            let left =
                (0..2 * len).filter(|&at| spread[at].0 as usize == class && values[at % len] <= values[cut]);
            assert_eq!(prefixes.lane(SUMS + class)[cut], left.map(|at| spread[at].1).sum::<f64>());
        }
        let short = &column[..rows[len - 1] as usize];
        assert!(panics(|| dispatch!(simd => _ = few.gather::<_, _, VECTORS>(simd, short))));
    }
}

#[test]
fn classes_are_summed_in_every_number_of_vectors() {
    for_each_of(&[1, 2, 7, 8], check_classes::<1>);
    for_each_of(&[9, 15, 16], check_classes::<2>);
    for_each_of(&[17, 24], check_classes::<3>);
    for_each_of(&[25, 31, 32], check_classes::<4>);
}
