use super::*;
use crate::kernel::rank::Ladder;

#[test]
fn ranks_count_the_cuts_below() {
    for_each_length(|len, rng| {
        let cuts: Vec<f64> = (0..len.min(255)).map(|cut| cut as f64 * 0.1 - 3.0).collect();
        let mut values: Vec<f64> = (0..len).map(|_| rng.below(300) as f64 * 0.1 - 3.0).collect();
        values
            .iter_mut()
            .step_by(5)
            .zip([f64::NAN, f64::INFINITY, f64::NEG_INFINITY])
            .for_each(|(value, odd)| *value = odd);
        let singles: Vec<f32> = values.iter().map(|&value| value as f32).collect();
        let naive = |value: f64| {
            if value.is_nan() { 255 } else { cuts.iter().filter(|&&cut| cut < value).count() as u8 }
        };
        let (ladder, mut ranks) = (Ladder::new(&cuts), vec![0; len]);
        dispatch!(simd => ladder.rank(simd, &values, 255, &mut ranks));
        assert_eq!(ranks, values.iter().map(|&value| naive(value)).collect::<Vec<_>>());
        assert_eq!(ranks, values.iter().map(|&value| ladder.rank_one(value, 255)).collect::<Vec<_>>());
        dispatch!(simd => ladder.rank(simd, &singles, 255, &mut ranks));
        assert_eq!(ranks, singles.iter().map(|&value| naive(value.into())).collect::<Vec<_>>());
    });
}

#[test]
fn values_on_and_beside_each_cut_are_ranked_for_any_number_of_cuts() {
    for_each_of(&[0, 1, 15, 16, 17, 32, 33, 239, 240, 254], |count, rng| {
        let mut cuts = reals(rng, count);
        cuts.sort_by(f64::total_cmp);
        let ladder = Ladder::new(&cuts);
        let naive = |value: f64| cuts.iter().filter(|&&cut| cut < value).count() as u8;
        let doubles = cuts.iter().flat_map(|&cut| [cut.next_down(), cut, cut.next_up()]);
        let singles =
            cuts.iter().map(|&cut| cut as f32).flat_map(|cut| [cut.next_down(), cut, cut.next_up()]);
        // Whole vectors of values take another path.
        for len in [0, 1].map(|odd| (3 * count + 1).next_multiple_of(32) + odd) {
            let doubles: Vec<f64> =
                doubles.clone().chain(std::iter::repeat(f64::INFINITY)).take(len).collect();
            let singles: Vec<f32> = singles.clone().chain(std::iter::repeat(f32::MIN)).take(len).collect();
            let mut ranks = vec![0; len];
            dispatch!(simd => ladder.rank(simd, &doubles, 255, &mut ranks));
            assert_eq!(ranks, doubles.iter().map(|&value| naive(value)).collect::<Vec<_>>());
            dispatch!(simd => ladder.rank(simd, &singles, 255, &mut ranks));
            assert_eq!(ranks, singles.iter().map(|&value| naive(value.into())).collect::<Vec<_>>());
        }
    });
}
