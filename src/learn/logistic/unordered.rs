//! A sum of floats that has the same bits in any order and any grouping.
//!
//! Each term is cut into digits at fixed binary places. The three highest places that any term
//! reaches are summed as integers without carries, which keeps 80 bits or more of the largest term.

use serde::{Deserialize, Serialize};

/// The bits of a digit, which leave room for 2²³ terms.
const WIDTH: u32 = 40;
/// The place at which the digits count the terms that are +∞ or NaN, and -∞ or NaN.
const NOT_FINITE: u8 = u8::MAX;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Unordered {
    /// The place of the first digit. Place 0 starts at the least bit that a float can have.
    top: u8,
    digits: [i64; 3],
}

impl From<f64> for Unordered {
    fn from(value: f64) -> Self {
        if !value.is_finite() {
            let digits = [i64::from(value != f64::NEG_INFINITY), i64::from(value != f64::INFINITY), 0];
            return Self { top: NOT_FINITE, digits };
        }
        let (exponent, fraction) = ((value.abs().to_bits() >> 52) as u32, value.to_bits() & ((1 << 52) - 1));
        let (mantissa, lowest) = (fraction | u64::from(exponent > 0) << 52, exponent.saturating_sub(1));
        let top = (lowest + 52) / WIDTH;
        let bits = u128::from(mantissa) << (lowest + 2 * WIDTH - top * WIDTH);
        let sign = if value < 0.0 { -1 } else { 1 };
        let digit = |place: u32| sign * ((bits >> (place * WIDTH)) as i64 & ((1 << WIDTH) - 1));
        Self { top: top as u8, digits: [2, 1, 0].map(digit) }
    }
}

impl Unordered {
    pub fn add(&mut self, mut other: Self) {
        if other.top > self.top {
            std::mem::swap(self, &mut other);
        }
        let below = self.digits.iter_mut().skip(usize::from(self.top - other.top));
        below.zip(other.digits).for_each(|(sum, digit)| *sum += digit);
    }

    pub fn value(self) -> f64 {
        let [high, middle, low] = self.digits;
        if self.top == NOT_FINITE {
            return if middle == 0 {
                f64::INFINITY
            } else if high == 0 {
                f64::NEG_INFINITY
            } else {
                f64::NAN
            };
        }
        let upper = (i128::from(high) << WIDTH) + i128::from(middle);
        // Only a sum of very many terms is too long for an integer, and its last digit is then lost in rounding.
        let whole = upper.checked_mul(1 << WIDTH).and_then(|upper| upper.checked_add(low.into()));
        let whole = whole.map_or_else(|| upper as f64 * (1_u64 << WIDTH) as f64, |whole| whole as f64);
        // The scale may be beyond a float's range, but its halves are not.
        let exponent = (i32::from(self.top) - 2) * WIDTH as i32 - 1074;
        let half = f64::from_bits(((1023 + exponent / 2) as u64) << 52);
        whole * half * half
    }
}
