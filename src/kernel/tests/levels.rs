use super::*;
use crate::kernel::levels::{Ranker, rising};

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

fn near_ties(rng: &mut Rng, len: usize) -> Vec<f64> {
    (0..len).map(|_| 1.0 + rng.below(9) as f64 + rng.below(3) as f64 * 1e-13).collect()
}

#[test]
fn keys_are_ranked_as_a_stable_sort_would() {
    for_each_length(|len, rng| {
        let mut ranker = Ranker::default();
        for oddity in [0.5, 1e5, 1e300, -f64::MAX, f64::INFINITY] {
            let (mut keys, mut order) = (near_ties(rng, len), Vec::from_iter(0..len));
            keys[len / 2] = oddity;
            order.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
            let ranks = dispatch!(simd => ranker.rank(simd, &keys).to_vec());
            assert!(order.iter().map(|&place| ranks[place]).eq(0..len as u32));
        }
    });
}

#[test]
fn ranks_stay_in_range_among_keys_that_are_not_numbers() {
    for_each_length(|len, rng| {
        let mut keys = near_ties(rng, len);
        keys.iter_mut().step_by(3).for_each(|key| *key = f64::NAN);
        let ranks = dispatch!(simd => Ranker::default().rank(simd, &keys).to_vec());
        assert!(ranks.iter().all(|&rank| (rank as usize) < len));
    });
}
