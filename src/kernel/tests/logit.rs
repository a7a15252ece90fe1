use super::*;
use crate::kernel::logit::{add_by_lane, probabilities, residuals};

#[test]
fn losses_derivatives_and_chances_are_those_of_the_softmax() {
    for_each_of(&LENGTHS[..15], |rows, rng| {
        let mut spare = vec![9.0; 5];
        [2, 3, 5].map(|classes| {
            // Of two classes, the first has no score of its own.
            let unscored = usize::from(classes == 2);
            let scores: Vec<f64> =
                reals(rng, rows * (classes - unscored)).iter().map(|score| 8.0 * score).collect();
            let (labels, weights) =
                (draws(rng, rows, classes), (0..rows).map(|_| rng.unit()).collect::<Vec<_>>());
            let (mut slopes, mut chances, mut losses) = (scores.clone(), scores.clone(), vec![9.0; rows]);
            residuals(&mut slopes, &labels, &weights, &mut losses, &mut spare);
            probabilities(&mut chances, rows, &mut spare);
            for (row, (&label, weight)) in labels.iter().zip(&weights).enumerate() {
                let odds = |class: usize| {
                    class.checked_sub(unscored).map_or(1.0, |at| scores[at * rows + row].exp())
                };
                let total: f64 = (0..classes).map(odds).sum();
                assert_close(losses[row], -weight * (odds(label as usize) / total).ln(), 1e-14);
                for class in 0..classes {
                    assert_close(chances[class * rows + row], odds(class) / total, 1e-14);
                    if let Some(at) = class.checked_sub(unscored) {
                        let slope = odds(class) / total - f64::from(class == label as usize);
                        assert_close(slopes[at * rows + row], weight * slope, 1e-14);
                    }
                }
            }
            (slopes, chances, losses)
        })
    });
}

#[test]
fn losses_and_derivatives_keep_their_precision_far_from_zero() {
    let close = |a: f64, b: f64| (a - b).abs() <= 1e-13 * b.abs();
    let log_odds = [-300.0, -40.0, -1.5, 0.0, 1e-9, 2.0, 45.0, 300.0];
    let (labels, weights) = ([1; 8], [3.0; 8]);
    // A third class that is out of reach leaves the problem of two.
    let three = [[0.0; 8], log_odds, [-1e4; 8]].concat();
    let [best, baseline] = on_each_instruction_set(|| {
        [(log_odds.to_vec(), 0), (three.clone(), 8)].map(|(scores, second)| {
            let (mut slopes, mut chances, mut losses) = (scores.clone(), scores, [0.0; 8]);
            residuals(&mut slopes, &labels, &weights, &mut losses, &mut Vec::new());
            probabilities(&mut chances, 8, &mut Vec::new());
            for (row, score) in log_odds.into_iter().enumerate() {
                assert!(close(losses[row], 3.0 * (-score).exp().ln_1p()));
                assert!(close(slopes[second + row], -3.0 / (1.0 + score.exp())));
                assert!(close(chances[row], 1.0 / (1.0 + score.exp())));
            }
            (slopes, chances, losses)
        })
    });
    assert_eq!(best, baseline);
}

#[test]
fn pairs_take_turns_at_four_sums() {
    for_each_length(|len, rng| {
        let (firsts, seconds, mut sums) = (reals(rng, 4 * len), reals(rng, 4 * len), reals(rng, 4));
        let mut naive = sums.clone();
        (0..4 * len).for_each(|at| naive[at % 4] += firsts[at] * seconds[at]);
        add_by_lane(&mut sums, &firsts, &seconds, |first, second| first * second);
        assert_eq!(sums, naive);
    });
}
