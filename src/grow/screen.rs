//! Looks for any sign that a categorical column matters: alone, once the other columns are
//! allowed for, or together with some of them.
//!
//! A chance split may reveal an interaction, but a tree that has run out of real splits would
//! go on to fit noise with it. So a column loses the benefit of the doubt where all
//! such signs can be looked for and none is found.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ChiSquared, ContinuousCDF};

use crate::data::Target;
use crate::data::codes::Codes;
use crate::rng::{Purpose, Rng, marked};
use crate::{Exec, Result};

const MOST_ROWS: usize = 4096;
/// Among more columns than this, one more hardly adds to the noise that can be fitted.
const MOST_COLUMNS: usize = 64;
/// An ordered column is cut into coarse groups and into fine ones: of at least so many rows, and
/// at most so many.
const GROUPS: [(usize, usize); 2] = [(40, 8), (12, 128)];
/// The mean rows that combinations of levels need in order to show anything.
const CELL_ROWS: usize = 4;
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
    /// Every key is under `bound`.
    fn new(keys: impl Iterator<Item = usize>, bound: usize) -> Self {
        let (mut numbers, mut count) = (vec![0; bound], 0);
        let number = |key: usize| {
            if numbers[key] == 0 {
                count += 1;
                numbers[key] = count;
            }
            numbers[key] - 1
        };
        Self { of_row: keys.map(number).collect(), count: count as usize }
    }

    /// Whether the groups are large enough to show anything.
    fn has_power(&self) -> bool {
        self.count * CELL_ROWS <= self.of_row.len()
    }

    /// Their combinations, if those have power.
    fn within(&self, outer: &Self) -> Option<Self> {
        let pairs = self.of_row.iter().zip(&outer.of_row);
        let keys = pairs.map(|(&own, &outer)| outer as usize * self.count + own as usize);
        self.has_power().then(|| Self::new(keys, self.count * outer.count)).filter(Self::has_power)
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
        let (raw, mut values) = (self.moments(values), values.to_vec());
        self.center(&mut values);
        // What rounding leaves of a constant group is no variance.
        let scale = |([rows, _, squares], raw): ([f64; 3], [f64; 3])| {
            if squares > 1e-20 * raw[2] { ((rows - 1.0) / squares).sqrt() } else { 0.0 }
        };
        let scales: Vec<f64> = self.moments(&values).into_iter().zip(raw).map(scale).collect();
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

/// An output of the target, or the indicator of one of its classes.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Signal {
    output: usize,
    class: u32,
}

impl Signal {
    /// The first few.
    pub fn all(target: &Target) -> Vec<Self> {
        const MOST: usize = 16;
        let Target::Classes(outputs) = target else {
            return (0..target.outputs().min(MOST)).map(|output| Self { output, class: 0 }).collect();
        };
        let classes = outputs.iter().enumerate().flat_map(|(output, labels)| {
            (u32::from(labels.classes == 2)..labels.classes as u32).map(move |class| Self { output, class })
        });
        classes.filter(|signal| outputs[signal.output].labels.contains(&signal.class)).take(MOST).collect()
    }

    #[inline]
    fn of(self, target: &Target, row: usize) -> f64 {
        match target {
            Target::Values(outputs) => outputs[self.output][row],
            Target::Classes(outputs) => f64::from(outputs[self.output].labels[row] == self.class),
        }
    }

    /// Each row's weight and weighted signal.
    pub fn weighted(
        self,
        target: &Target,
        weights: Option<&[f64]>,
        rows: usize,
    ) -> impl Iterator<Item = [f64; 2]> + Clone {
        (0..rows).map(move |row| [1.0, self.of(target, row)].map(|x| x * weights.map_or(1.0, |all| all[row])))
    }
}

/// The rows that [`screen`] reads of a table of this shape.
pub fn screened_rows(rows: usize, columns: usize) -> Vec<u32> {
    let rows = if columns > MOST_COLUMNS { 0 } else { rows };
    marked(Rng::new(0, Purpose::BinSample, 1).marks(rows.min(MOST_ROWS), rows))
}

/// Whether each of the `doubted` columns, which ascend, may matter.
pub fn screen(
    columns: &[Column],
    doubted: &[usize],
    (target, signals): (&Target, &[Signal]),
    rows: usize,
    exec: &Exec,
) -> Result<Vec<bool>> {
    let rows: Vec<usize> = screened_rows(rows, columns.len()).into_iter().map(|row| row as usize).collect();
    if rows.is_empty() {
        return Ok(vec![true; doubted.len()]);
    }
    let grouped = |&Column { codes, count, levels }: &Column, (least_rows, most): (usize, usize)| {
        let groups = if levels.is_some() { count } else { (rows.len() / least_rows).clamp(2, most) };
        Groups::new(rows.iter().map(|&row| codes.get(row) as usize * groups / count), groups)
    };
    let [coarse, fine] =
        GROUPS.map(|size| columns.iter().map(|column| grouped(column, size)).collect::<Vec<_>>());
    let everything = Groups::new(rows.iter().map(|_| 0), 1);
    if doubted.len() > 1
        && doubted
            .iter()
            .try_fold(everything.clone(), |outer, &column| coarse[column].within(&outer))
            .is_none()
    {
        return Ok(vec![true; doubted.len()]);
    }
    let known: Vec<usize> = (0..columns.len())
        .filter(|column| !doubted.contains(column) && coarse[*column].has_power())
        .collect();
    let finer = fine.iter().enumerate().filter(|(column, groups)| groups.count > coarse[*column].count);
    let contexts: Vec<_> =
        coarse.iter().enumerate().chain(finer).filter(|(_, groups)| groups.has_power()).collect();
    // Parity shows only where several other columns are held still at once.
    let all_but = |column: usize| {
        doubted.iter().chain(&known).filter(|&&other| other != column).fold(
            everything.clone(),
            |outer, &other| {
                coarse[other]
                    .within(&outer)
                    .filter(|inner| coarse[column].within(inner).is_some())
                    .unwrap_or(outer)
            },
        )
    };
    let joints = exec.try_map(doubted, |&column, _| Ok(all_but(column)))?;
    let [alone, together] = FALSE_ALARMS.map(|chance| chance / signals.len() as f64);
    let mut signs = vec![false; doubted.len()];
    for signal in signals {
        let mut left: Vec<f64> = rows.iter().map(|&row| signal.of(target, row)).collect();
        known.iter().chain(&known).for_each(|&column| coarse[column].center(&mut left));
        let by_context = exec.try_map(&contexts, |(_, groups), _| Ok(groups.standardized(&left)))?;
        for ((&column, joint), sign) in doubted.iter().zip(&joints).zip(&mut signs) {
            let chance_in = |context: &Groups| coarse[column].chance(context, &context.standardized(&left));
            let mut peers = contexts.iter().zip(&by_context).filter(|((other, _), _)| *other != column);
            *sign = *sign
                || chance_in(&everything) < alone
                || chance_in(joint) < together / 2.0
                || peers.any(|((_, context), values)| {
                    coarse[column].chance(context, values) < together / contexts.len() as f64
                });
        }
    }
    Ok(signs)
}
