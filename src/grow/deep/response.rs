//! One tree's view of its rows, and a node's figures from their true weights and targets.

use super::Task;
use crate::data::Target;
use crate::kernel::math::{sum_pairs, x_ln_x};
use crate::kernel::scores::UNBOUNDED;
use crate::model::{Criterion, Impurity, Leaves, Support};
use crate::quantile::{Between, quantile};

/// A row's tag travels with it. It holds the row's draws, above its class if there are two.
pub struct Response<'a> {
    pub task: Task<'a>,
    pub impurity: Impurity,
    pub two_classes: Option<&'a [u32]>,
}

/// What a node predicts, in the user's units.
#[derive(Default)]
pub struct Figures {
    pub values: Vec<f64>,
    pub support: Support,
    weighted: Vec<(f64, f64)>,
}

#[inline(always)]
pub fn draws_of_class(tags: &[u32], class: u32) -> u32 {
    tags.iter().map(|tag| if tag & 1 == class { tag >> 1 } else { 0 }).sum()
}

impl<'a> Response<'a> {
    pub fn new(task: Task<'a>, impurity: Impurity) -> Self {
        let two_classes = match task.target {
            Target::Classes(outputs) if impurity.classes == [2] => Some(&outputs[0].labels[..]),
            _ => None,
        };
        Self { task, impurity, two_classes }
    }

    #[inline(always)]
    pub fn tag(&self, row: usize, draws: u32) -> u32 {
        draws << 1 | self.two_classes.map_or(0, |labels| labels[row])
    }

    #[inline(always)]
    pub fn weight(&self, row: u32, tag: u32) -> f64 {
        f64::from(tag >> 1) * self.task.weights.map_or(1.0, |weights| weights[row as usize])
    }

    #[inline(always)]
    pub fn total_weight(&self, rows: &[u32], tags: &[u32]) -> f64 {
        match self.task.weights {
            None => tags.iter().map(|tag| tag >> 1).sum::<u32>().into(),
            Some(_) => sum_pairs(rows, tags, |row, tag| self.weight(row, tag)),
        }
    }

    #[inline(always)]
    pub fn is_pure(&self, rows: &[u32], tags: &[u32]) -> bool {
        fn same<T: PartialEq>(values: &[T], rows: &[u32]) -> bool {
            rows[1..].iter().all(|&row| values[row as usize] == values[rows[0] as usize])
        }
        match self.task.target {
            _ if self.two_classes.is_some() => {
                tags.chunks(16).all(|some| some.iter().fold(0, |any, tag| any | (tag ^ tags[0])) & 1 == 0)
            }
            Target::Classes(outputs) => outputs.iter().all(|output| same(&output.labels, rows)),
            Target::Values(outputs) => outputs.iter().all(|values| same(values, rows)),
        }
    }

    pub fn in_user_units(&self, impurity: f64) -> f64 {
        let unit = self.task.target_unit;
        impurity * unit * if self.impurity.criterion == Criterion::Variance { unit } else { 1.0 }
    }

    fn support(&self, rows: &[u32], weight: f64) -> Support {
        Support { rows: rows.len() as u32, weight: weight * self.task.weight_unit, impurity: 0.0 }
    }

    /// The class, if there is one output and all the rows share it.
    #[inline(always)]
    fn one_class(&self, rows: &[u32], tags: &[u32]) -> Option<(usize, Support)> {
        let Target::Classes(outputs) = self.task.target else { return None };
        (outputs.len() == 1 && self.is_pure(rows, tags)).then(|| {
            let class =
                if self.two_classes.is_some() { tags[0] & 1 } else { outputs[0].labels[rows[0] as usize] };
            (class as usize, self.support(rows, self.total_weight(rows, tags)))
        })
    }

    /// Adds a leaf that has no bounds, and returns its record.
    #[inline]
    pub fn record(&self, rows: &[u32], tags: &[u32], figures: &mut Figures, leaves: &mut Leaves) -> usize {
        if let (Target::Values(outputs), &[row]) = (self.task.target, rows)
            && let [values] = &outputs[..]
        {
            let support = self.support(rows, self.weight(row, tags[0]));
            return leaves.push(&[values[row as usize] * self.task.target_unit], support);
        } else if let Some((class, support)) = self.one_class(rows, tags) {
            return leaves.one_class(class, support);
        }
        self.describe(rows, tags, UNBOUNDED, figures);
        leaves.push(&figures.values, figures.support)
    }

    /// The last value, which is the one that constraints are about, is clipped to `bounds`.
    pub fn describe(&self, rows: &[u32], tags: &[u32], bounds: [f64; 2], figures: &mut Figures) {
        let (Figures { values, support, weighted }, weight) = (figures, self.total_weight(rows, tags));
        *support = self.support(rows, weight);
        values.clear();
        match self.task.target {
            Target::Classes(_) if self.two_classes.is_some() => {
                let of_class = |class| match self.task.weights {
                    None => draws_of_class(tags, class).into(),
                    Some(_) => {
                        sum_pairs(rows, tags, |row, tag| f64::from(tag & 1 == class) * self.weight(row, tag))
                    }
                };
                values.extend([of_class(0) / weight, of_class(1) / weight]);
                support.impurity = self.impurity.of_shares(values);
            }
            Target::Classes(outputs) => {
                for output in outputs {
                    let start = values.len();
                    values.resize(start + output.classes, 0.0);
                    rows.iter().zip(tags).for_each(|(&row, &tag)| {
                        values[start + output.labels[row as usize] as usize] += self.weight(row, tag)
                    });
                    let total: f64 = values[start..].iter().sum();
                    values[start..].iter_mut().for_each(|share| *share /= total);
                }
                support.impurity = self.impurity.of_shares(values);
            }
            Target::Values(outputs) => {
                for output in outputs {
                    let (value, impurity) = self.centre(output, rows, tags, weight, weighted);
                    values.push(value * self.task.target_unit);
                    support.impurity += self.in_user_units(impurity) / outputs.len() as f64;
                }
            }
        }
        if bounds != UNBOUNDED {
            let last = values.len() - 1;
            values[0] = if last == 0 { values[0] } else { 1.0 - values[last].clamp(bounds[0], bounds[1]) };
            values[last] = values[last].clamp(bounds[0], bounds[1]);
        }
    }

    /// One output's best constant, and the impurity about it.
    #[inline(always)]
    fn centre(
        &self,
        output: &[f64],
        rows: &[u32],
        tags: &[u32],
        weight: f64,
        weighted: &mut Vec<(f64, f64)>,
    ) -> (f64, f64) {
        #[inline(always)]
        fn mean(
            response: &Response,
            output: &[f64],
            rows: &[u32],
            tags: &[u32],
            weight: f64,
            f: impl Fn(f64) -> f64,
        ) -> f64 {
            sum_pairs(rows, tags, |row, tag| response.weight(row, tag) * f(output[row as usize])) / weight
        }
        let first = output[rows[0] as usize];
        if rows.len() == 1 {
            return (first, 0.0);
        } else if self.impurity.criterion == Criterion::Absolute {
            weighted.clear();
            weighted.extend(
                rows.iter().zip(tags).map(|(&row, &tag)| (output[row as usize], self.weight(row, tag))),
            );
            let median = quantile(weighted, 0.5, Between::Average);
            return (median, mean(self, output, rows, tags, weight, |value| (value - median).abs()));
        }
        let centre = first + mean(self, output, rows, tags, weight, |value| value - first);
        let impurity = match self.impurity.criterion {
            Criterion::Poisson if centre > 0.0 => {
                centre * mean(self, output, rows, tags, weight, |value| x_ln_x(value / centre))
            }
            _ => mean(self, output, rows, tags, weight, |value| (value - centre) * (value - centre)),
        };
        (centre, impurity)
    }
}
