use std::hint::black_box;

use super::*;
use crate::kernel::math;

#[test]
fn exp_and_ln_match_the_standard_library() {
    for step in -6900..6900 {
        let x = f64::from(step) * 0.1003;
        assert!((math::exp(x) / x.exp() - 1.0).abs() < 1e-15, "exp({x})");
        assert!((math::ln(x.exp()) - x.exp().ln()).abs() <= 1e-15 * x.abs().max(0.1), "ln(exp({x}))");
    }
    assert_eq!((math::exp(0.0), math::ln(1.0)), (1.0, 0.0));
}

#[test]
fn a_bound_on_a_logarithm_is_judged_as_the_logarithm_would() {
    let ends = [0.0, 5e-324, 1e-310, f64::MAX, f64::INFINITY];
    for x in (-6900..6900).map(|step| (f64::from(step) * 0.1003).exp()).chain(ends) {
        let near = (-20..20).map(|step| x.ln() + f64::from(step) * 0.004);
        for bound in near.chain([-1e9, -720.0, 0.0, 720.0, 1e9, f64::NAN]) {
            assert_eq!(math::ln_exceeds(x, bound), x.ln() > bound, "{x} and {bound}");
        }
    }
}

#[test]
fn the_normal_tail_has_ten_digits() {
    for step in -3600..3600 {
        let x = f64::from(step) / 100.0;
        let (density, beyond) = math::normal(x);
        assert!(
            (beyond / (statrs::function::erf::erfc(x / 2f64.sqrt()) / 2.0) - 1.0).abs() < 1e-9,
            "tail({x})"
        );
        assert!((density * (x * x / 2.0).exp() * std::f64::consts::TAU.sqrt() - 1.0).abs() < 1e-12);
    }
}

#[test]
fn vectorised_loops_give_the_bits_of_single_calls() {
    #[inline(always)]
    fn all(x: f64) -> [f64; 5] {
        let (density, beyond) = math::normal(x);
        [math::exp(30.0 * x), math::ln(x * x), math::x_ln_x(x * x), density, beyond]
    }
    for_each_length(|len, rng| {
        let (values, mut found) = (reals(rng, len), vec![[0.0; 5]; len]);
        dispatch!(_ => for (found, value) in found.iter_mut().zip(&values) {
            *found = all(30.0 * value);
        });
        assert!(values.iter().map(|value| black_box(all(black_box(30.0 * value)))).eq(found));
    });
}

#[test]
fn rounding_and_scaling_are_exact() {
    for_each_length(|len, rng| {
        for value in reals(rng, len).into_iter().chain([0.5, -0.5, 0.75, -0.625]) {
            let value = value * (1u64 << rng.below(52)) as f64;
            let (whole, back, scale) = dispatch!(_ => (math::round(value), math::float(math::round(value)), math::scale_under(value, 20)));
            assert_eq!((whole, back), (value.round_ties_even() as i64, value.round_ties_even()));
            assert!((524_288.0..1_048_576.0).contains(&(value.abs() * scale)) && scale.to_bits() << 12 == 0);
            assert_eq!(
                (math::smaller(value, 0.1), math::larger(value, 0.1)),
                (value.min(0.1), value.max(0.1))
            );
        }
    });
}

#[test]
fn sums_in_lanes_equal_plain_sums() {
    for_each_length(|len, rng| {
        let (firsts, seconds) = (reals(rng, len), reals(rng, len + 9));
        let (sum, product, largest) = dispatch!(_ => {
            (math::sum(&firsts), math::sum_pairs(&firsts, &seconds, |a, b| a * b), math::fold(&firsts, f64::abs, math::larger))
        });
        assert_close(sum, firsts.iter().sum(), 1e-12);
        assert_close(product, firsts.iter().zip(&seconds).map(|(a, b)| a * b).sum(), 1e-12);
        assert_eq!(largest, firsts.iter().fold(0.0, |most, value| value.abs().max(most)));
        (sum, product)
    });
}
