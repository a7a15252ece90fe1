use super::*;
use crate::kernel::keys::{Keys, gather, highest};
use crate::kernel::partition::Sides;

#[test]
fn runs_and_scattered_rows_are_gathered() {
    for_each_length(|len, rng| {
        let column = draws(rng, 2 * len, 1 << 20);
        for rows in [Vec::new(), (len as u32..2 * len as u32).collect(), some_rows(rng, len)] {
            let mut out = vec![-1.0; rows.len() + 1];
            dispatch!(simd => gather(simd, &column, &rows, &mut out, f64::from));
            assert!(rows.iter().map(|&row| f64::from(column[row as usize])).chain([-1.0]).eq(out));
        }
        let mut rows = column;
        assert_eq!(Some(dispatch!(simd => highest(simd, &rows))), rows.iter().copied().max());
        rows[rng.below(len)] = u32::MAX;
        assert_eq!(dispatch!(simd => highest(simd, &rows)), u32::MAX);
    });
}

#[test]
fn a_row_past_the_column_is_refused() {
    for_each_of(&[1, 7, 8, 9, 16], |len, rng| {
        let (rows, mut out) = (some_rows(rng, len), vec![0; len]);
        let column = vec![0u8; rows[len - 1] as usize];
        assert!(panics(|| dispatch!(simd => gather(simd, &column, &rows, &mut out, |byte| byte))));
    });
}

#[test]
fn keys_are_spanned_placed_and_cut() {
    const MISSING: u32 = 2000;
    for_each_length(|len, rng| {
        // Longer keys come first, and what they leave behind must not count.
        let mut keys = Keys::default();
        keys.set(len + 20, |keys| keys.fill(1));
        for has_gaps in [true, false] {
            let mut values: Vec<u32> = draws(rng, len, 1000).iter().map(|key| key + 500).collect();
            if has_gaps {
                values[rng.below(len)] = MISSING;
            }
            keys.set(len, |keys| keys.copy_from_slice(&values));
            assert_eq!(keys.as_slice(), values);
            let among = |keep: &dyn Fn(u32) -> bool| -> Vec<u32> {
                values.iter().copied().filter(|&key| keep(key)).collect()
            };
            let least = |keys: Vec<u32>| keys.into_iter().min().unwrap_or(u32::MAX);
            let most = |keys: Vec<u32>| keys.into_iter().max().unwrap_or(0);
            let (low, cut) = (least(values.clone()), values[rng.below(len)].min(1499));
            let span = dispatch!(simd => keys.span(simd, MISSING));
            assert_eq!(span, (low, most(among(&|key| key != MISSING)), has_gaps));

            let mut places = vec![0; len.next_multiple_of(8)];
            dispatch!(simd => keys.place_on_grid(simd, (low, 3), (MISSING, 777), &mut places));
            let on_grid = |&key: &u32| if key == MISSING { 777 } else { (key - low) / 8 };
            assert_eq!(places[..len], values.iter().map(on_grid).collect::<Vec<_>>());
            dispatch!(_ => keys.place_beside(cut, MISSING, &mut places));
            let beside = |&key: &u32| if key == MISSING { 2 } else { u32::from(key > cut) };
            assert_eq!(places[..len], values.iter().map(beside).collect::<Vec<_>>());

            let neighbours = dispatch!(simd => keys.cut(simd, cut, MISSING - 1, &mut Sides::default()));
            assert_eq!(neighbours, (most(among(&|key| key <= cut)), least(among(&|key| key > cut))));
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
