use super::*;
use crate::kernel::levels::{MOST_RANKS, rank, rising};

fn ranks_of(keys: &[f64]) -> Vec<u32> {
    let mut ranks = vec![7; 20];
    let count = dispatch!(simd => rank(simd, keys, &mut ranks));
    assert!(ranks.len() == keys.len() && ranks.iter().all(|&rank| (rank as usize) < count));
    ranks
}

#[test]
fn the_places_of_rises_are_found() {
    for_each_length(|len, rng| {
        for rare in [1, 2, 20] {
            let steps: Vec<bool> = (0..len).map(|_| rng.below(rare) == 0).collect();
            let mut running: Vec<f64> = steps.iter().map(|&step| step.into()).collect();
            (1..len).for_each(|place| running[place] += running[place - 1]);
            let mut places = vec![0; len];
            let found = dispatch!(simd => rising(simd, &running, &mut places));
            assert!(
                (0..len as u32).filter(|&place| steps[place as usize]).eq(places[..found].iter().copied())
            );
        }
    });
}

#[test]
fn few_keys_are_ranked_as_a_stable_sort_would() {
    for_each_of(&[2, 7, 8, 9, 30, 100, MOST_RANKS], |len, rng| {
        let mut keys: Vec<f64> =
            (0..len).map(|_| rng.below(9) as f64 + rng.below(3) as f64 * 1e-13).collect();
        keys[len / 2] = -1e300;
        let (mut order, ranks) = (Vec::from_iter(0..len), ranks_of(&keys));
        order.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
        assert!(order.iter().map(|&place| ranks[place]).eq(0..len as u32));
    });
}

#[test]
fn many_keys_keep_their_order_and_no_rank_is_crowded_at_any_scale() {
    for_each_of(&[MOST_RANKS + 1, 5000], |len, rng| {
        let mut keys = reals(rng, len);
        keys[0] = 50.0;
        let (mut order, ranks) = (Vec::from_iter(0..len), ranks_of(&keys));
        order.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
        assert!(order.iter().map(|&place| ranks[place]).is_sorted());
        assert!(order.chunk_by(|&a, &b| ranks[a] == ranks[b]).all(|alike| alike.len() < len / 20));
        assert_eq!(ranks.iter().filter(|&&rank| rank == ranks[0]).count(), 1);
        assert_eq!(ranks_of(&keys.iter().map(|key| key * 2f64.powi(-200)).collect::<Vec<_>>()), ranks);
        ranks
    });
}

#[test]
fn equal_keys_can_be_parted_and_no_key_causes_a_panic() {
    for_each_of(&[2, 5000], |len, _| {
        assert_eq!(ranks_of(&vec![0.0; len])[..2], [0, 1]);
        for odd in [f64::NAN, f64::INFINITY, -f64::MAX] {
            ranks_of(&(0..len).map(|place| if place % 2 == 0 { odd } else { 1.0 }).collect::<Vec<_>>());
        }
    });
}
