//! Scores cuts by absolute error, which needs each side's median and so cannot be summed.
//!
//! Rows join the left side cell by cell in a Fenwick tree over the order of their targets.
//! The right side is the whole node less that, so one sweep serves both.

use super::summary::Summary;
use crate::data::Target;
use crate::kernel::cells::{SUMS, WEIGHT};
use crate::kernel::scores::Order;

/// A weight and a weighted sum of targets, both whole numbers.
type Mass = [f64; 2];

#[derive(Default)]
pub struct Medians(Vec<Output>);

struct Output {
    /// Each row's place in order of target, and its mass.
    rows: Vec<(usize, Mass)>,
    /// The targets in order, on the summary's scale.
    values: Vec<f64>,
    whole: Fenwick,
    error: f64,
}

struct Fenwick {
    sums: Vec<Mass>,
    total: Mass,
}

impl Fenwick {
    fn new(len: usize) -> Self {
        Self { sums: vec![[0.0; 2]; len + 1], total: [0.0; 2] }
    }

    fn add(&mut self, place: usize, mass: Mass) {
        self.total = plus(self.total, mass, 1.0);
        let mut at = place + 1;
        while let Some(sum) = self.sums.get_mut(at) {
            *sum = plus(*sum, mass, 1.0);
            at += at & at.wrapping_neg();
        }
    }
}

fn plus(a: Mass, b: Mass, times: f64) -> Mass {
    [a[0] + times * b[0], a[1] + times * b[1]]
}

/// The number of values that together weigh too little by `within`, and their mass.
fn descend(len: usize, sums: &impl Fn(usize) -> Mass, within: impl Fn(f64) -> bool) -> (usize, Mass) {
    let (mut place, mut below) = (0, [0.0; 2]);
    for step in (0..=len.ilog2()).rev().map(|bit| 1 << bit) {
        if place + step < len && within(below[0] + sums(place + step)[0]) {
            (place, below) = (place + step, plus(below, sums(place + step), 1.0));
        }
    }
    (place, below)
}

/// The absolute error about the median, and if `located`, that median.
fn deviation(values: &[f64], total: Mass, located: bool, sums: impl Fn(usize) -> Mass) -> (f64, f64) {
    let (place, below) = descend(values.len(), &sums, |weight| 2.0 * weight < total[0]);
    let error = values[place] * (2.0 * below[0] - total[0]) + total[1] - 2.0 * below[1];
    let upper =
        if located { descend(values.len(), &sums, |weight| 2.0 * weight <= total[0]).0 } else { place };
    (error, (values[place] + values[upper]) / 2.0)
}

impl Medians {
    pub fn set(&mut self, target: &Target, rows: &[u32], summary: &Summary) {
        let Target::Values(outputs) = target else { unreachable!("absolute error is for values") };
        let output = |(index, targets): (usize, &Vec<f64>)| {
            let mut order: Vec<usize> = (0..rows.len()).collect();
            order.sort_by(|&a, &b| targets[rows[a] as usize].total_cmp(&targets[rows[b] as usize]));
            let mut output = Output {
                rows: vec![(0, [0.0; 2]); rows.len()],
                values: Vec::new(),
                whole: Fenwick::new(rows.len()),
                error: 0.0,
            };
            for (place, row) in order.into_iter().enumerate() {
                let totals = summary.cells()[row].totals(summary.count_bits);
                let mass = [
                    totals[WEIGHT],
                    summary.spread.get(index * rows.len() + row).map_or(totals[SUMS], |spread| spread.1),
                ];
                output.rows[row] = (place, mass);
                output.values.push(mass[1] / mass[0]);
                output.whole.add(place, mass);
            }
            output.error = deviation(&output.values, output.whole.total, false, |at| output.whole.sums[at]).0;
            output
        };
        self.0 = outputs.iter().enumerate().map(output).collect();
    }

    /// Sets each score to the fall in error when the rows up to that cell go left. Rows in later
    /// cells than there are scores go right, or all left if `rest_left`.
    pub fn score(&self, places: &[u32], rest_left: bool, order: Order, scores: &mut [f64]) {
        let cuts = scores.len();
        let turn = |place: u32| if rest_left && place as usize >= cuts { 0 } else { place as usize };
        let mut joining: Vec<(usize, usize)> =
            places.iter().map(|&place| turn(place)).zip(0..self.0[0].rows.len()).collect();
        joining.sort_unstable();
        scores.fill(0.0);
        for Output { rows, values, whole, error } in &self.0 {
            let (mut left, mut joining) = (Fenwick::new(rows.len()), joining.iter().peekable());
            let mut gain = 0.0;
            for (cut, score) in scores.iter_mut().enumerate() {
                let before = left.total;
                while let Some(&(_, row)) = joining.next_if(|(turn, _)| *turn <= cut) {
                    left.add(rows[row].0, rows[row].1);
                }
                if left.total != before {
                    let located = order.sign != 0.0;
                    let on_left = deviation(values, left.total, located, |at| left.sums[at]);
                    let on_right = deviation(values, plus(whole.total, left.total, -1.0), located, |at| {
                        plus(whole.sums[at], left.sums[at], -1.0)
                    });
                    let allowed = !located || order.allows(on_left.1, on_right.1);
                    gain = if allowed { (error - on_left.0 - on_right.0).max(0.0) } else { f64::NAN };
                }
                *score += gain;
            }
        }
    }
}
