//! The end of an unpenalised fit, whose optimum may lie at infinity.
//!
//! Near a finite optimum Newton's step hardly moves any row. Where classes are separated, it keeps
//! widening some rows' margins by about 1 and narrows none, however little that gains.

use super::conjugate::Conjugate;
use super::descent::{Descent, Goal, Stepper};
use super::likelihood::Likelihood;
use super::passes::{Answer, Block, Request, Work};
use crate::Result;
use crate::linalg::Symmetric;

/// A fall of this share of a row's mean weight is small enough to look for separation.
pub const SUSPECT_FALL: f64 = 1e-6;
/// A row with a margin past this is as good as certain, and may lose a little of it.
const CERTAIN: f64 = 20.0;

pub struct Ending {
    pub converged: bool,
    /// The columns that separate the classes, the clearest first.
    pub separating: Vec<usize>,
    /// At the final point, if it can be formed.
    pub hessian: Option<Symmetric>,
}

/// How a step changes the margins of rows' own classes over the others.
#[derive(Clone, Copy)]
struct Margins {
    narrowed: f64,
    widened: f64,
    /// The least margin before the step, offsets aside.
    least: f64,
}

impl Margins {
    const NONE: Self = Self { narrowed: 0.0, widened: 0.0, least: f64::INFINITY };

    fn of(likelihood: &Likelihood, parameters: &[f64], direction: &[f64]) -> Result<Self> {
        let request = Request::Margins { parameters: parameters.into(), direction: direction.into() };
        let maxima = likelihood.ask(request)?.maxima;
        Ok(Self { narrowed: maxima[0], widened: maxima[1], least: -maxima[2] })
    }

    fn only_widen(&self, slack: f64) -> bool {
        self.least > 0.0 || self.widened >= 0.5 && self.narrowed <= slack * self.widened
    }
}

/// Takes exact Newton steps until the goal is reached or the classes prove separated.
pub fn finish(descent: &mut Descent, goal: Goal) -> Result<Ending> {
    let (objective, likelihood) = (descent.objective, &descent.objective.likelihood);
    let suspect = SUSPECT_FALL * likelihood.classes.weight() / likelihood.design.rows() as f64;
    let mut conjugate = (!likelihood.has_hessian()).then(|| Conjugate::new(f64::INFINITY));
    if conjugate.is_some()
        && let separating @ [_, ..] = &separating_alone(likelihood)?[..]
    {
        return Ok(Ending { converged: false, separating: separating.to_vec(), hessian: None });
    }
    let mut previous = f64::INFINITY;
    loop {
        let (enough, mut hessian, mut lost) = (goal.relative * descent.scale(), None, Vec::new());
        let direction = match &mut conjugate {
            Some(conjugate) => {
                conjugate.direction(objective, &descent.point, enough)?.expect("it never gives up")
            }
            None => {
                let exact = hessian.insert(likelihood.hessian(&descent.point.parameters, usize::MAX)?);
                let factor = objective.factor(exact.clone());
                // Curvature vanishes only where rows have become certain.
                lost.extend((0..exact.size).filter(|&at| factor.skips(at) && !objective.fixed[at]));
                let mut direction: Vec<f64> = descent.point.gradient.iter().map(|slope| -slope).collect();
                factor.solve(&mut direction);
                objective.project(&mut direction);
                direction
            }
        };
        let fall = descent.fall(&direction);
        let is_small = fall <= enough || descent.is_rounding(fall, previous);
        let is_last = descent.iterations >= descent.max_iter;
        let margins = (is_small || is_last || fall <= suspect)
            .then(|| Margins::of(likelihood, &descent.point.parameters, &direction))
            .transpose()?;
        let is_still = is_small && margins.is_some_and(|margins| margins.widened < 0.5);
        // An outlier on its own side looks separated at first, but for the others' slight losses.
        let is_plain = margins.is_some_and(|margins| margins.only_widen(1e-11));
        if is_still
            || is_plain
            || is_last
            || descent.is_rounding(fall, previous)
            || descent.step(&direction)?.is_none()
        {
            let slack = if hessian.is_some() { 1e-6 } else { 1e-3 };
            let separated =
                margins.filter(|margins| is_plain || fall <= suspect && margins.only_widen(slack));
            let mut separating = Vec::new();
            if separated.is_some() || !lost.is_empty() && fall <= suspect {
                separating = separating_alone(likelihood)?;
                if separating.is_empty()
                    || separated.is_some_and(|margins| margins.least <= 0.0)
                        && likelihood.classes.functions() == 1
                {
                    let is_complete = separated.is_some_and(|margins| margins.least > 0.0);
                    let along = if is_complete { &descent.point.parameters } else { &direction };
                    separating.extend(separated.iter().flat_map(|_| moved_columns(likelihood, along)));
                }
                separating.extend(lost.iter().map(|at| at % likelihood.design.columns()));
            }
            let converged =
                separating.is_empty() && (is_small || !is_last && fall <= 1e-14 * descent.scale());
            return Ok(Ending { converged, separating, hessian });
        }
        previous = fall;
    }
}

/// The columns that a direction is made of, the largest first.
fn moved_columns(likelihood: &Likelihood, direction: &[f64]) -> Vec<usize> {
    let design = likelihood.design;
    let size = |column: usize| {
        let largest =
            direction[column..].iter().step_by(design.columns()).fold(0.0, |most, step| step.abs().max(most));
        largest * design.squares[column].sqrt()
    };
    let mut sizes: Vec<_> = (0..design.columns()).map(|column| (size(column), column)).collect();
    sizes.sort_by(|a, b| b.0.total_cmp(&a.0));
    sizes.iter().take_while(|(size, _)| *size > 1e-5 * sizes[0].0).map(|&(_, column)| column).collect()
}

/// The least and greatest values, and how many.
type Span = (f64, f64, usize);
const EMPTY: Span = (f64::INFINITY, f64::NEG_INFINITY, 0);

#[inline(always)]
fn join(a: Span, b: Span) -> Span {
    (a.0.min(b.0), a.1.max(b.1), a.2 + b.2)
}

/// The columns in which some class lies wholly on one side of all the others.
fn separating_alone(likelihood: &Likelihood) -> Result<Vec<usize>> {
    let (design, classes) = (likelihood.design, likelihood.classes.totals.len());
    let (columns, Answer { sums, maxima, .. }) = (design.columns(), likelihood.ask(Request::Spans)?);
    let stored = |class: usize, column: usize| {
        let at = class * columns + column;
        (-maxima[2 * at], maxima[2 * at + 1], sums[0][at] as usize)
    };
    let separates = |&column: &usize| {
        let with_zeros = |class| match stored(class, column) {
            span if span.2 < stored(class, 0).2 => join(span, (0.0, 0.0, 0)),
            span => span,
        };
        let spans: Vec<Span> = (0..classes).map(with_zeros).collect();
        // Without an intercept, the only threshold is 0.
        let is_below = |a: Span, b: Span| {
            a.0 < b.1 && if design.intercept.is_some() { a.1 <= b.0 } else { a.1 <= 0.0 && 0.0 <= b.0 }
        };
        (0..classes).any(|class| {
            let others =
                (0..classes).filter(|&other| other != class).map(|other| spans[other]).fold(EMPTY, join);
            is_below(spans[class], others) || is_below(others, spans[class])
        })
    };
    Ok((0..columns).filter(separates).collect())
}

impl Block<'_> {
    /// The fields of [`Margins`], with the least negated.
    pub fn margins(&self, parameters: &[f64], direction: &[f64]) -> Result<Answer> {
        let join = |a: Margins, b: Margins| Margins {
            narrowed: a.narrowed.max(b.narrowed),
            widened: a.widened.max(b.widened),
            least: a.least.min(b.least),
        };
        let (functions, mut plain) = (self.outcomes.functions(), *self);
        plain.outcomes.offset = None;
        let start = || (Margins::NONE, Work::default());
        let parts = plain.fold(&plain.pass(), start, |tile, (found, work)| {
            plain.read(tile, parameters, work);
            tile.scores(direction, &mut work.spare);
            for (row, &label) in work.labels.iter().enumerate().take(tile.places.len()) {
                for other in (0..functions).filter(|&other| functions == 1 || other != label as usize) {
                    let margin = |scores: &[f64]| match (functions, label) {
                        (1, 0) => -scores[row],
                        (1, _) => scores[row],
                        _ => {
                            scores[label as usize * tile.padded() + row] - scores[other * tile.padded() + row]
                        }
                    };
                    let (least, widened) = (margin(&work.scores), margin(&work.spare));
                    *found = join(
                        *found,
                        Margins { narrowed: if least < CERTAIN { -widened } else { 0.0 }, widened, least },
                    );
                }
            }
        })?;
        let all = parts.into_iter().map(|part| part.0).fold(Margins::NONE, join);
        Ok(Answer { maxima: vec![all.narrowed, all.widened, -all.least], ..Answer::default() })
    }

    /// The span of each class's stored values in each column, with the least negated.
    pub fn spans(&self) -> Result<Answer> {
        let (labels, classes, extent) = (self.outcomes.labels, self.outcomes.classes, self.matrix.extent());
        let (columns, width) = (extent.columns, extent.width);
        let start = || vec![EMPTY; classes * columns];
        let parts = self.fold(&self.matrix.pass(4, 3 * classes * columns), start, |tile, spans| {
            let mut add = |row: usize, column: usize, value: f64| {
                let span = &mut spans[labels[tile.places.get(row)] as usize * columns + column];
                *span = join(*span, (value, value, 1));
            };
            for (row, values) in tile.dense.chunks_exact(width).enumerate().take(tile.places.len()) {
                values.iter().enumerate().for_each(|(column, &value)| add(row, column, value));
            }
            tile.each_sparse(|row, columns, values| {
                columns.iter().zip(values).for_each(|(&at, &value)| add(row, at as usize, value))
            });
        })?;
        let spans = (0..classes * columns).map(|at| parts.iter().map(|part| part[at]).fold(EMPTY, join));
        let (ends, counts): (Vec<_>, _) = spans.map(|span| ([-span.0, span.1], span.2 as f64)).unzip();
        Ok(Answer { sums: vec![counts], maxima: ends.into_flattened(), by_tile: Vec::new() })
    }
}
