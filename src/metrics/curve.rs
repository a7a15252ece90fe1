//! What each class has at or over each threshold.

use bytemuck::Zeroable;

use super::sample::{CHUNK, Sample};
use super::sweep::{Segment, sweep};
use crate::error::ensure;
use crate::kernel::memory::zeros;
use crate::{Exec, Result};

/// Every column begins with an entry for calling no row positive, whose score is infinity.
#[derive(Clone, Debug)]
pub struct Curve {
    /// Descending.
    pub scores: Vec<f64>,
    pub tally: Tally,
}

/// For each class, what it has at or over each score. No column ever falls.
#[derive(Clone, Debug)]
pub enum Tally {
    Rows([Vec<i64>; 2]),
    /// Each weight is multiplied by [`Sample::scale`] before it is squared.
    Weights {
        sums: [Vec<f64>; 2],
        squares: [Vec<f64>; 2],
    },
}

/// A segment's scores, then its running sums of weights and, if there are any, of squares.
type Part = Vec<Vec<f64>>;

impl Sample<'_> {
    /// At every distinct score. Given descending `thresholds`, most scores are left out, but never
    /// the lowest one that reaches a threshold, nor the lowest of all.
    pub fn curve(&self, thresholds: Option<&[f64]>, exec: &Exec) -> Result<Curve> {
        ensure!(thresholds.is_none_or(|all| all.is_sorted_by(|a, b| a >= b)), "Thresholds must descend.");
        let parts = sweep(self, exec, |segment, _| part(segment, thresholds, self.is_weighted()))?;
        let mut scores = join(&parts, 0, exec, |_, score| score)?;
        scores[0] = f64::INFINITY;
        let tally = if self.is_weighted() {
            let unit = 1.0 / self.scale();
            let sums = |column| join(&parts, column, exec, |before, own| (before + own) * unit);
            let squares = |column| join(&parts, column, exec, |before, own| before + own);
            Tally::Weights { sums: [sums(1)?, sums(2)?], squares: [squares(3)?, squares(4)?] }
        } else {
            let rows = |column| join(&parts, column, exec, |before, own| (before + own) as i64);
            Tally::Rows([rows(1)?, rows(2)?])
        };
        Ok(Curve { scores, tally })
    }
}

fn part(segment: &Segment, thresholds: Option<&[f64]>, is_weighted: bool) -> Part {
    let Segment { scores, weights, squares, .. } = *segment;
    let running = |values: &[f64]| {
        let mut sum = 0.0;
        let add = |value: &f64| {
            sum += value;
            sum
        };
        values.iter().map(add).collect::<Vec<_>>()
    };
    let sums = weights.into_iter().chain(squares.into_iter().filter(|_| is_weighted)).map(running);
    let columns = std::iter::once(scores.to_vec()).chain(sums);
    let Some(thresholds) = thresholds else { return columns.collect() };
    let over = |score: f64| thresholds.partition_point(|&threshold| threshold > score);
    let within = &thresholds[over(scores[0])..over(scores[scores.len() - 1])];
    let reached = within.iter().map(|&threshold| scores.partition_point(|&score| score >= threshold));
    let mut kept: Vec<_> = reached.chain([scores.len()]).collect();
    kept.dedup();
    columns.map(|column| kept.iter().map(|&count| column[count - 1]).collect()).collect()
}

/// A zero, then one column of every part. `finish` also gets the sum of the earlier parts' ends.
fn join<T: Zeroable + Send>(
    parts: &[Part],
    column: usize,
    exec: &Exec,
    finish: impl Fn(f64, f64) -> T + Sync,
) -> Result<Vec<T>> {
    exec.check()?;
    let len = parts.iter().map(|part| part[column].len()).sum::<usize>();
    let mut joined = zeros(1 + len);
    let (mut rest, mut before) = (&mut joined[1..], 0.0);
    let tasks = parts.iter().map(|part| {
        let own = &part[column];
        let task = (rest.split_off_mut(..own.len()).expect("the lengths add up"), own, before);
        before += own[own.len() - 1];
        task
    });
    exec.map_if(len > CHUNK, tasks, |(out, own, before), _| {
        out.iter_mut().zip(own).for_each(|(out, &own)| *out = finish(before, own));
    });
    Ok(joined)
}
