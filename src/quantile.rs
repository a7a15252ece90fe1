//! Weighted quantiles, in the three conventions that scikit-learn's trees and boosting use.

/// What to return when a quantile falls between two values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Between {
    Lower,
    /// Their midpoint, if the weight divides exactly there.
    Average,
    /// Interpolate by place, as NumPy does. Weights are taken to be equal.
    Linear,
}

/// The `share` quantile of some (value, weight) pairs, at least one, which it reorders.
pub fn quantile(pairs: &mut [(f64, f64)], share: f64, between: Between) -> f64 {
    let by_value = |a: &(f64, f64), b: &(f64, f64)| a.0.total_cmp(&b.0);
    let lowest = |pairs: &[(f64, f64)]| pairs.iter().map(|pair| pair.0).reduce(f64::min);
    if between == Between::Linear {
        let place = share * (pairs.len() - 1) as f64;
        let (_, &mut (value, _), above) = pairs.select_nth_unstable_by(place as usize, by_value);
        return value + place.fract() * (lowest(above).unwrap_or(value) - value);
    }
    let weight = |pairs: &[(f64, f64)]| pairs.iter().map(|pair| pair.1).sum::<f64>();
    let (mut wanted, mut start, mut end) = (share * weight(pairs), 0, pairs.len());
    while end - start > 1 {
        let middle = (start + end) / 2;
        pairs[start..end].select_nth_unstable_by(middle - start, by_value);
        match weight(&pairs[start..middle]) {
            below if below >= wanted => end = middle,
            below => (start, wanted) = (middle, wanted - below),
        }
    }
    let (value, own_weight) = pairs[start];
    match lowest(&pairs[end..])
        .filter(|_| between == Between::Average && own_weight <= wanted * (1.0 + 1e-12))
    {
        Some(next) => value / 2.0 + next / 2.0,
        None => value,
    }
}

#[cfg(test)]
mod tests {
    use super::{Between, quantile};

    #[test]
    fn whole_weights_act_as_repeats() {
        let pairs = [(5.0, 1.0), (-1.0, 3.0), (9.0, 2.0), (2.0, 2.0)];
        let repeated = [-1.0, -1.0, -1.0, 2.0, 2.0, 5.0, 9.0, 9.0];
        for place in 1..8 {
            let at = |between| quantile(&mut pairs.clone(), place as f64 / 8.0, between);
            assert_eq!(at(Between::Lower), repeated[place - 1]);
            assert_eq!(at(Between::Average), (repeated[place - 1] + repeated[place]) / 2.0);
        }
    }

    #[test]
    fn linear_quantiles_interpolate() {
        let mut pairs = [8.0, 0.0, 4.0].map(|value| (value, 1.0));
        let found = [0.0, 0.25, 0.5, 1.0].map(|share| quantile(&mut pairs, share, Between::Linear));
        assert_eq!(found, [0.0, 2.0, 4.0, 8.0]);
    }
}
