//! The variance of an area under the ROC curve, after DeLong, DeLong and Clarke-Pearson (1988).
//!
//! A row's *placement* is the share of the other class that scores above it, with ties counting
//! half. The area is the negatives' mean placement, and one less the positives'.

/// One class's part of the variance. `spread` sums each row's squared weight times its placement's
/// squared distance from the mean. Equal weights of any size give the sample variance over the
/// number of rows. It is NaN for fewer than two rows.
pub(super) fn class_variance(spread: f64, weight: f64, squares: f64) -> f64 {
    let pairs = weight * weight - squares;
    if pairs > 0.0 { spread.max(0.0) / pairs } else { f64::NAN }
}
