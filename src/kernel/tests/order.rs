use super::*;
use crate::kernel::order::{SIGN, Sorter, counts_to_starts, find_buckets, floors};

#[test]
fn each_key_finds_the_last_floor_under_it() {
    for_each_of(&LENGTHS[..15], |len, rng| {
        for rows in [len, 20_000, 100_000] {
            let drawn = draws(rng, 997, 1 << 32);
            let floors = floors(rows, |row| u64::from(drawn[row % 997]) << 32);
            assert!(floors.is_sorted() && floors[0] == 0 && floors.contains(&SIGN));
            let key = |_| {
                let floor = floors[rng.below(floors.len())];
                [floor, floor.wrapping_sub(1), rng.bits()][rng.below(3)]
            };
            let (keys, mut buckets): (Vec<u64>, _) = ((0..len).map(key).collect(), vec![9; len]);
            find_buckets(&floors, &keys, &mut buckets);
            let naive = keys.iter().map(|key| floors.iter().rposition(|floor| floor <= key));
            assert!(naive.eq(buckets.into_iter().map(|bucket| Some(bucket.into()))));
        }
    });
    assert!(panics(|| find_buckets(&[0, 1, 2], &[0; 8], &mut [0; 8])));
}

#[test]
fn buckets_are_even_and_a_common_key_has_its_own() {
    let (mut rng, common) = (Rng::new(1, Purpose::Features, 0), 1 << 62);
    let keys: Vec<u64> = (0..1 << 16).map(|row| if row % 2 == 0 { common } else { rng.bits() }).collect();
    let floors = floors(keys.len(), |row| keys[row]);
    assert!(floors.contains(&common) && floors.contains(&(common + 1)));
    for ends in floors.windows(2).filter(|ends| ends[0] != common) {
        assert!(keys.iter().filter(|key| (ends[0]..ends[1]).contains(key)).count() < 3 * 4096);
    }
}

#[test]
fn starts_are_the_counts_before() {
    for_each_of(&LENGTHS[..14], |len, rng| {
        let counts = draws(rng, len, 9);
        let mut starts = counts.clone();
        dispatch!(_ => counts_to_starts(&mut starts));
        assert!((0..len).map(|at| counts[..at].iter().sum::<u32>()).eq(starts));
    });
}

#[test]
fn the_sorter_orders_even_crowded_and_equal_keys() {
    let spreads: [fn(&mut Rng) -> u64; 5] = [
        Rng::bits,
        |rng| rng.bits() >> rng.below(64),
        |rng| rng.below(700) as u64,
        |rng| (rng.below(200) as u64) << 40 | rng.below(50) as u64,
        |rng| u64::MAX - rng.below(2) as u64,
    ];
    for_each_of(&[0, 1, 2, 9, 2047, 2048, 2049, 9001], |len, rng| {
        let mut sorter = Sorter::default();
        spreads.map(|spread| {
            let mut pairs: Vec<(u64, u32)> = (0..len as u32).map(|row| (spread(rng), row)).collect();
            let sorted = sorter.sort(&mut pairs.clone()).to_vec();
            assert!(sorted.is_sorted_by_key(|pair| pair.0 >> 1));
            let mut kept = sorted.clone();
            kept.sort_unstable();
            pairs.sort_unstable();
            assert!(kept == pairs);
            sorted
        })
    });
}
