//! Looks for any sign that a categorical column matters: alone, once the other columns are
//! allowed for, or together with some of them.
//!
//! A chance split may reveal an interaction, but a tree that has run out of real splits would
//! go on to fit noise with it. So only a column with such a sign gets the benefit of the doubt.

use rustc_hash::FxHashMap;
use statrs::distribution::{ChiSquared, ContinuousCDF};

use crate::data::Target;
use crate::data::codes::Codes;
use crate::rng::{Purpose, Rng};
use crate::{Exec, Result};

const MOST_ROWS: usize = 4096;
const MOST_CONTEXTS: usize = 32;
/// An ordered column is cut into groups of at least this many rows, and into at most so many.
const GROUPS: (usize, usize) = (40, 8);
/// The chance that a random column passes, for its own effect and for all its interactions.
const FALSE_ALARMS: [f64; 2] = [0.02, 0.01];

pub struct Column<'a> {
    pub codes: &'a Codes,
    /// Every code is under this.
    pub count: usize,
    /// If it splits by subsets of levels, how many it has. Pooled ones count one by one.
    pub levels: Option<usize>,
}

/// A number for each sampled row, from 0 on without gaps.
#[derive(Clone)]
struct Groups {
    of_row: Vec<u32>,
    count: usize,
}

impl Groups {
    fn new(keys: impl Iterator<Item = u64>) -> Self {
        let mut numbers = FxHashMap::default();
        let number = |key| {
            let next = numbers.len() as u32;
            *numbers.entry(key).or_insert(next)
        };
        Self { of_row: keys.map(number).collect(), count: numbers.len() }
    }

    fn within(&self, outer: &Self) -> Self {
        Self::new(
            self.of_row
                .iter()
                .zip(&outer.of_row)
                .map(|(&own, &outer)| u64::from(outer) << 32 | u64::from(own)),
        )
    }

    /// Each group's rows, sum, and sum of squares.
    fn moments(&self, values: &[f64]) -> Vec<[f64; 3]> {
        let mut moments = vec![[0.0; 3]; self.count];
        for (&group, value) in self.of_row.iter().zip(values) {
            let [rows, sum, squares] = &mut moments[group as usize];
            (*rows, *sum, *squares) = (*rows + 1.0, *sum + value, *squares + value * value);
        }
        moments
    }

    fn center(&self, values: &mut [f64]) {
        let means: Vec<f64> = self.moments(values).iter().map(|[rows, sum, _]| sum / rows).collect();
        values.iter_mut().zip(&self.of_row).for_each(|(value, &group)| *value -= means[group as usize]);
    }

    /// Gives each group a mean of 0 and a variance of 1, or else all zeros.
    fn standardized(&self, values: &[f64]) -> Vec<f64> {
        let mut values = values.to_vec();
        self.center(&mut values);
        let scale = |&[rows, _, squares]: &[f64; 3]| {
            if squares > 0.0 { ((rows - 1.0) / squares).sqrt() } else { 0.0 }
        };
        let scales: Vec<f64> = self.moments(&values).iter().map(scale).collect();
        values.iter().zip(&self.of_row).map(|(value, &group)| value * scales[group as usize]).collect()
    }

    /// The chance that random levels would differ as much inside the groups of `context`, by
    /// which `values` are standardized.
    fn chance(&self, context: &Self, values: &[f64]) -> f64 {
        let mut cells = vec![[0.0; 2]; self.count * context.count];
        for ((&level, &group), &value) in self.of_row.iter().zip(&context.of_row).zip(values) {
            let [rows, sum] = &mut cells[group as usize * self.count + level as usize];
            (*rows, *sum) = (*rows + f64::from(value != 0.0), *sum + value);
        }
        let present = |cells: &[[f64; 2]]| cells.iter().filter(|cell| cell[0] > 0.0).count();
        let freedom: usize = cells.chunks(self.count).map(|cells| present(cells).saturating_sub(1)).sum();
        let spread: f64 = cells.iter().filter(|cell| cell[0] > 0.0).map(|[rows, sum]| sum * sum / rows).sum();
        ChiSquared::new(freedom as f64).map_or(1.0, |by_chance| by_chance.sf(spread))
    }
}

/// Each of the first few classes or outputs, as a number for any row.
pub fn signals(target: &Target) -> Vec<Box<dyn Fn(usize) -> f64 + Sync + '_>> {
    const MOST: usize = 16;
    match target {
        Target::Values(outputs) => {
            outputs.iter().take(MOST).map(|values| Box::new(move |row| values[row]) as _).collect()
        }
        Target::Classes(outputs) => {
            let classes = outputs.iter().flat_map(|output| {
                (u32::from(output.classes == 2)..output.classes as u32).map(move |class| (output, class))
            });
            let present = classes.filter(|(output, class)| output.labels.contains(class));
            present
                .take(MOST)
                .map(|(output, class)| Box::new(move |row| f64::from(output.labels[row] == class)) as _)
                .collect()
        }
    }
}

/// Whether each of the `doubted` columns, which ascend, shows a sign of mattering.
pub fn screen(
    columns: &[Column],
    doubted: &[usize],
    target: &Target,
    rows: usize,
    exec: &Exec,
) -> Result<Vec<bool>> {
    let chosen = Rng::new(0, Purpose::BinSample, 1).choose(rows.min(MOST_ROWS), rows);
    let rows: Vec<usize> = (0..rows).filter(|&row| chosen[row]).collect();
    let grouped = |column: usize| {
        let Column { codes, count, levels } = columns[column];
        let groups = if levels.is_some() { count } else { (rows.len() / GROUPS.0).clamp(2, GROUPS.1) };
        Groups::new(rows.iter().map(|&row| u64::from(codes.get(row)) * groups as u64 / count as u64))
    };
    let spread_out = |columns: Vec<usize>| {
        columns.iter().copied().step_by(columns.len().div_ceil(MOST_CONTEXTS / 2).max(1)).collect::<Vec<_>>()
    };
    let others =
        spread_out((0..columns.len()).filter(|column| doubted.binary_search(column).is_err()).collect());
    let mut contexts: Vec<_> =
        others.iter().chain(&spread_out(doubted.to_vec())).map(|&column| (column, grouped(column))).collect();
    contexts.retain(|(_, groups)| (2..=rows.len() / 4).contains(&groups.count));
    let (everything, signals) = (Groups::new(rows.iter().map(|_| 0)), signals(target));
    let mut signs = vec![false; doubted.len()];
    for signal in &signals {
        let mut left: Vec<f64> = rows.iter().map(|&row| signal(row)).collect();
        let known = contexts.iter().filter(|(column, _)| others.contains(column));
        known.clone().chain(known).for_each(|(_, groups)| groups.center(&mut left));
        let by_context: Vec<_> = contexts.iter().map(|(_, groups)| groups.standardized(&left)).collect();
        let [alone, together] = FALSE_ALARMS.map(|chance| chance / signals.len() as f64);
        let has_sign = |(&column, &found): (&usize, &bool), _| {
            if found {
                return Ok(true);
            }
            let (levels, peers) = (grouped(column), || {
                contexts.iter().zip(&by_context).filter(|((other, _), _)| *other != column)
            });
            let is_in =
                |context: &Groups, chance| levels.chance(context, &context.standardized(&left)) < chance;
            // Parity shows only where several doubted columns are held still at once.
            let all_doubted = || {
                let held = peers().filter(|((other, _), _)| !others.contains(other));
                held.fold(everything.clone(), |outer, ((_, groups), _)| groups.within(&outer))
            };
            Ok(is_in(&everything, alone)
                || peers().any(|((_, context), values)| {
                    levels.chance(context, values) < together / contexts.len() as f64
                })
                || (doubted.len() > 2
                    && doubted.len() <= MOST_CONTEXTS / 2
                    && is_in(&all_doubted(), together / 2.0)))
        };
        signs = exec.try_map(doubted.iter().zip(&signs), has_sign)?;
    }
    Ok(signs)
}
