//! One `exp` and one `ln` for every platform, and exact scaling by powers of two.
//!
//! They are free of branches and calls, so loops over them vectorise.

/// Adding this to a float under 2^51 leaves the nearest integer in the low bits.
pub const ROUNDER: f64 = 6_755_399_441_055_744.0;

const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;

/// The nearest integer to `value`, which must be under 2^51 in size.
#[inline(always)]
pub fn round(value: f64) -> i64 {
    ((value + ROUNDER).to_bits() as i64).wrapping_sub(ROUNDER.to_bits() as i64)
}

/// `value` as a float; it must be under 2^51 in size.
#[inline(always)]
pub fn float(value: i64) -> f64 {
    f64::from_bits(value.wrapping_add(ROUNDER.to_bits() as i64) as u64) - ROUNDER
}

/// The larger of two numbers, in one instruction where `f64::max` takes three.
#[inline(always)]
pub fn larger<T: PartialOrd>(a: T, b: T) -> T {
    if a > b { a } else { b }
}

#[inline(always)]
pub fn smaller<T: PartialOrd>(a: T, b: T) -> T {
    if a < b { a } else { b }
}

/// The largest power of two whose product with `size` is under `2^bits`, within 2^±1000.
#[inline(always)]
pub fn scale_under(size: f64, bits: u32) -> f64 {
    let exponent = (size.to_bits() >> 52 & 0x7ff) as i64 - 1022;
    let power = (i64::from(bits) - exponent).clamp(-1000, 1000);
    f64::from_bits(((power + 1023) as u64) << 52)
}

/// `e^x` to within a few units in the last place; `x` is clamped to ±700.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let (numerator, denominator) = exp_fraction(x);
    numerator / denominator
}

/// `e^x` before its division, which a caller may merge with one of its own.
#[inline(always)]
pub fn exp_fraction(x: f64) -> (f64, f64) {
    let x = smaller(larger(x, -700.0), 700.0);
    let shifted = x * std::f64::consts::LOG2_E + ROUNDER;
    let whole = shifted - ROUNDER;
    let r = (x - whole * LN_2_HIGH) - whole * LN_2_LOW;
    // The [6/6] Padé approximant, from its even and odd parts.
    let square = r * r;
    let even = (1.0 + square * (5.0 / 44.0)) + (square * square) * (1.0 / 792.0 + square * (1.0 / 665_280.0));
    let odd = r * (0.5 + square * (1.0 / 66.0 + square * (1.0 / 15_840.0)));
    (f64::from_bits((even + odd).to_bits().wrapping_add(shifted.to_bits() << 52)), even - odd)
}

/// The natural logarithm of a positive normal number. Zero gives about -709.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    const LOWEST: u64 = std::f64::consts::FRAC_1_SQRT_2.to_bits();
    let moved = x.to_bits().wrapping_add(1f64.to_bits() - LOWEST);
    let power = float((moved >> 52) as i64 - 1023);
    let mantissa = f64::from_bits((moved & ((1 << 52) - 1)) + LOWEST);
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let square = s * s;
    // Terms are paired, and pairs paired again, so that few operations wait on one another.
    let (fourth, two) = (square * square, |odd: f64| 2.0 / odd + square * (2.0 / (odd + 2.0)));
    let (eighth, four) = (fourth * fourth, |odd: f64| two(odd) + fourth * two(odd + 4.0));
    let series = two(1.0) + fourth * (four(5.0) + eighth * four(13.0));
    power * LN_2_HIGH + (power * LN_2_LOW + s * series)
}

/// Whether `ln x > bound`, for `x` from 0 to infinity. The bits of `x` nearly always tell.
#[inline(always)]
pub fn ln_exceeds(x: f64, bound: f64) -> bool {
    // Read as a number, they are a line through the powers of two, up to 0.0597 under the logarithm.
    let line = (x.to_bits() as i64 - 1f64.to_bits() as i64) as f64 * (std::f64::consts::LN_2 * f64::EPSILON);
    let margin = line + 0.03 - bound;
    if margin.abs() > 0.031 && x.is_normal() { margin > 0.0 } else { x.ln() > bound }
}

/// The standard normal's density at `x`, then the chance of a value above `x`, to ten digits.
#[inline(always)]
pub fn normal(x: f64) -> (f64, f64) {
    /// A Chebyshev fit of `(4 + x) e^(x²/2) P(Z > x)` in `(4 - x) / (4 + x)`, highest power first.
    const TAIL: [f64; 15] = [
        1.31723780351222e-07,
        3.23863702351562e-06,
        -6.81759918823566e-07,
        -3.17070207774977e-05,
        -4.34803655161146e-07,
        0.000228726536734402,
        0.000132475772068465,
        -0.00162993010016054,
        -0.00347941670192412,
        0.00754001780894413,
        0.0603965323949961,
        0.186521872353672,
        0.387137403212704,
        0.607896641629168,
        0.755285130392409,
    ];
    let size = smaller(x.abs(), 37.0);
    let (bell, inverse) = (exp(-0.5 * size * size), 1.0 / (4.0 + size));
    let moved = (4.0 - size) * inverse;
    let tail = TAIL.iter().fold(0.0, |sum, term| sum * moved + term) * inverse * bell;
    (bell * 0.398_942_280_401_432_7, if x > 0.0 { tail } else { 1.0 - tail })
}

/// Folds `f` of each value into eight fixed lanes, then folds the lanes.
#[inline(always)]
pub fn fold<T: Copy>(values: &[T], f: impl Fn(T) -> f64, join: impl Fn(f64, f64) -> f64) -> f64 {
    let (chunks, rest) = values.as_chunks::<8>();
    let mut lanes = [0.0; 8];
    for chunk in chunks {
        for (lane, &value) in lanes.iter_mut().zip(chunk) {
            *lane = join(*lane, f(value));
        }
    }
    rest.iter().map(|&value| f(value)).chain(lanes).fold(0.0, join)
}

#[inline(always)]
pub fn sum(values: &[f64]) -> f64 {
    fold(values, |value| value, |a, b| a + b)
}

/// `x ln x`, which is 0 at 0.
#[inline(always)]
pub fn x_ln_x(x: f64) -> f64 {
    x * ln(larger(x, f64::MIN_POSITIVE))
}

/// Sums `f` of each pair in eight fixed lanes, as far as `firsts` goes.
#[inline(always)]
pub fn sum_pairs<A: Copy, B: Copy>(firsts: &[A], seconds: &[B], f: impl Fn(A, B) -> f64) -> f64 {
    let ((eights, rest), (other_eights, other_rest)) =
        (firsts.as_chunks::<8>(), seconds[..firsts.len()].as_chunks::<8>());
    let mut lanes = [0.0; 8];
    for (firsts, seconds) in eights.iter().zip(other_eights) {
        for lane in 0..8 {
            lanes[lane] += f(firsts[lane], seconds[lane]);
        }
    }
    let [a, b, c, d, e, g, h, i] = lanes;
    rest.iter()
        .zip(other_rest)
        .fold(((a + e) + (b + g)) + ((c + h) + (d + i)), |sum, (&first, &second)| sum + f(first, second))
}
