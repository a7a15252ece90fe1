use super::*;
use crate::kernel::climb::{LANES, NO_CUT, climb, tread};

#[test]
fn each_lane_gets_the_best_score_of_its_allowed_cuts() {
    for_each_length(|len, rng| {
        let rows: Vec<[i32; 2]> =
            (0..64).map(|_| [rng.below(201) as i32 - 100, rng.below(4) as i32]).collect();
        let treads: Vec<i64> = rows.iter().map(|&[sum, weight]| tread(sum, weight)).collect();
        let mut rung = |_| rng.below(64) as u32 | if rng.below(3) == 0 { NO_CUT } else { 0 };
        let rungs: Vec<[u32; LANES]> = (0..len).map(|_| std::array::from_fn(&mut rung)).collect();
        for (total, least) in [(3 * len as i32, 1), (len as i32, 1), (2 * len as i32, 9)] {
            let naive = |lane: usize| {
                let (mut sum, mut weight, mut top) = (0, 0, -1f32);
                for rung in rungs.iter().map(|rungs| rungs[lane]) {
                    let row = rows[(rung & !NO_CUT) as usize];
                    (sum, weight) = (sum + row[0], weight + row[1]);
                    if rung < NO_CUT && weight >= least && total - weight >= least {
                        top = top.max(sum as f32 * sum as f32 / (weight as f32 * (total - weight) as f32));
                    }
                }
                top
            };
            assert_eq!(
                dispatch!(simd => climb(simd, &rungs, &treads, total, least)),
                std::array::from_fn(naive)
            );
        }
    });
}
