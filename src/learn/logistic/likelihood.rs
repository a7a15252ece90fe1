//! The negative log-likelihood and its derivatives, each from one pass over the rows.
//!
//! Everything here is a sum over rows and knows of no penalty or solver, so the results for
//! several tables with the same columns and centres add up.

use super::design::{Design, Pass, Tile, total};
use crate::data::Rows;
use crate::kernel::logit::{add_by_lane, probabilities, residuals};
use crate::kernel::tile::{LANES, Upcoming, add_rows};
use crate::linalg::{add_scaled, dot};
use crate::{Exec, Result};

/// A row that is badly wrong pulls hard but has no curvature. A column of few rows would leap, so
/// coordinate descent takes each row's own class to have at least this probability.
const LEAST_CHANCE: f64 = 0.05;

/// The answers, one for each of a design's rows.
#[derive(Clone, Copy)]
pub struct Outcomes<'a> {
    pub labels: &'a [u32],
    pub weights: Option<&'a [f64]>,
    /// One for each function.
    pub offset: Option<&'a [f64]>,
    /// Each class's total weight, none of them 0.
    pub totals: &'a [f64],
}

impl Outcomes<'_> {
    /// Two classes have one function, their log-odds. Otherwise each class has one.
    pub fn functions(&self) -> usize {
        if self.totals.len() == 2 { 1 } else { self.totals.len() }
    }

    pub fn weight(&self) -> f64 {
        self.totals.iter().sum()
    }
}

#[derive(Clone, Copy)]
pub struct Likelihood<'a> {
    pub design: &'a Design<'a>,
    pub outcomes: Outcomes<'a>,
    pub exec: &'a Exec<'a>,
}

/// Working memory for one tile.
#[derive(Default)]
pub struct Work {
    pub scores: Vec<f64>,
    pub weights: Vec<f64>,
    pub labels: Vec<u32>,
    pub spare: Vec<f64>,
    losses: Vec<f64>,
}

/// The Hessian at one point, as what each row contributes to it.
pub struct Curvature {
    /// Tile by tile. With two classes the weight times both probabilities, otherwise each
    /// class's probability.
    by_tile: Vec<f64>,
    pub diagonal: Vec<f64>,
}

/// The loss at some parameters, and its gradient.
#[derive(Clone)]
pub struct Evaluated {
    pub parameters: Vec<f64>,
    pub loss: f64,
    pub gradient: Vec<f64>,
    /// For each function, the sum of its rows' curvatures.
    pub curvatures: Vec<f64>,
}

/// The first pass over a design, which also measures its columns and settles their centres.
pub fn first_pass(
    design: &mut Design,
    outcomes: Outcomes,
    parameters: Vec<f64>,
    exec: &Exec,
) -> Result<Evaluated> {
    let (columns, width) = (design.columns(), design.dense_columns());
    let (mut first, mut squares) = Likelihood { design, outcomes, exec }.evaluate_and(
        parameters,
        columns + width,
        |tile, weights, sums| {
            let (squares, sums) = sums.split_at_mut(columns);
            tile.add_squares(weights, squares);
            add_rows(tile.dense, weights, sums, Upcoming::default());
        },
    )?;
    let sums = squares.split_off(columns);
    let shifts = design.settle(squares, &sums);
    if let Some(intercept) = design.intercept {
        for (parameters, gradient) in
            first.parameters.chunks_exact_mut(columns).zip(first.gradient.chunks_exact_mut(columns))
        {
            parameters[intercept] += dot(&shifts, parameters);
            let slope = gradient[intercept];
            add_scaled(gradient, -slope, &shifts);
        }
    }
    Ok(first)
}

impl Likelihood<'_> {
    /// The number of parameters.
    pub fn size(&self) -> usize {
        self.outcomes.functions() * self.design.columns()
    }

    /// A pass that takes scores and sums a parameter vector's worth.
    pub fn pass(&self) -> Pass<'static> {
        self.design.pass(2 * self.outcomes.functions(), self.size())
    }

    /// Gets a tile's weights, labels, and scores with their offsets.
    pub fn read(&self, tile: &Tile, parameters: &[f64], work: &mut Work) {
        let Outcomes { labels, weights, offset, .. } = self.outcomes;
        tile.gather(weights, &mut work.weights);
        work.labels.clear();
        match &tile.places {
            Rows::Range(range) => work.labels.extend_from_slice(&labels[range.clone()]),
            places => work.labels.extend(places.iter().map(|place| labels[place])),
        }
        work.labels.resize(tile.padded(), 0);
        tile.scores(parameters, &mut work.scores);
        let (Some(offset), functions) = (offset, self.outcomes.functions()) else { return };
        for (function, scores) in work.scores.chunks_exact_mut(tile.padded()).enumerate() {
            let offsets = tile.places.iter().map(|place| offset[place * functions + function]);
            scores.iter_mut().zip(offsets).for_each(|(score, offset)| *score += offset);
        }
    }

    /// The same, with every class's probability in place of the scores.
    pub fn read_probabilities(&self, tile: &Tile, parameters: &[f64], work: &mut Work) {
        self.read(tile, parameters, work);
        probabilities(&mut work.scores, tile.padded(), &mut work.spare);
    }

    pub fn evaluate(&self, parameters: Vec<f64>) -> Result<Evaluated> {
        self.evaluate_and(parameters, 0, |_, _, _| {}).map(|(evaluated, _)| evaluated)
    }

    /// In the same pass, `also` adds to `more` further sums, given a tile and its weights.
    fn evaluate_and(
        &self,
        parameters: Vec<f64>,
        more: usize,
        also: impl Fn(&Tile, &[f64], &mut [f64]) + Sync,
    ) -> Result<(Evaluated, Vec<f64>)> {
        let (size, totals) = (self.size(), LANES * (1 + self.outcomes.functions()));
        let pass = Pass { summed: size + totals + more, ..self.pass() };
        let mut gradient = self.design.sum(&pass, self.exec, |tile, sums, work: &mut Work| {
            let (sums, others) = sums.split_at_mut(size + totals);
            let (gradient, totals) = sums.split_at_mut(size);
            self.read(tile, &parameters, work);
            also(tile, &work.weights, others);
            work.losses.resize(tile.padded(), 0.0);
            residuals(&mut work.scores, &work.labels, &work.weights, &mut work.losses, &mut work.spare);
            add_by_lane(&mut totals[..LANES], &work.losses, &work.losses, |loss, _| loss);
            for (sums, residuals) in
                totals[LANES..].chunks_exact_mut(LANES).zip(work.scores.chunks_exact(tile.padded()))
            {
                add_by_lane(sums, residuals, &work.weights, |residual, weight| {
                    residual.abs() * (1.0 - residual.abs() / (weight + f64::MIN_POSITIVE))
                });
            }
            tile.add_rows(&work.scores, gradient);
        })?;
        let others = gradient.split_off(size + totals);
        let mut curvatures: Vec<f64> =
            gradient.split_off(size).chunks(LANES).map(|lanes| lanes.iter().sum()).collect();
        let loss = curvatures.remove(0);
        Ok((Evaluated { parameters, loss, gradient, curvatures }, others))
    }

    /// Appends, for each function, what each row adds to its own block of the Hessian. It needs
    /// [`Self::read_probabilities`].
    pub fn own_curvatures(&self, work: &Work, out: &mut Vec<f64>) {
        let classes = || work.scores.chunks_exact(work.weights.len());
        let rows = |class| work.weights.iter().zip(classes().nth(class).expect("a class"));
        match self.outcomes.functions() {
            1 => {
                out.extend(rows(1).zip(&work.scores).map(|((weight, second), first)| weight * first * second))
            }
            count => out
                .extend((0..count).flat_map(rows).map(|(weight, own)| weight * own * (1.0 - own).max(1e-16))),
        }
    }

    pub fn curvature(&self, parameters: &[f64]) -> Result<Curvature> {
        let start = || (vec![0.0; self.size()], Vec::new(), Vec::new(), Work::default());
        let parts =
            self.design.fold(&self.pass(), self.exec, start, |tile, (diagonal, by_tile, own, work)| {
                self.read_probabilities(tile, parameters, work);
                own.clear();
                self.own_curvatures(work, own);
                tile.add_squares(own, diagonal);
                by_tile.extend_from_slice(if self.outcomes.functions() == 1 { own } else { &work.scores });
            })?;
        let by_tile = parts.iter().map(|part| &part.1[..]).collect::<Vec<_>>().concat();
        Ok(Curvature { by_tile, diagonal: total(parts.into_iter().map(|part| part.0)) })
    }

    /// The Hessian times a vector, without forming the Hessian.
    pub fn product(&self, curvature: &Curvature, vector: &[f64]) -> Result<Vec<f64>> {
        let functions = self.outcomes.functions();
        self.design.sum(&self.pass(), self.exec, |tile, sums, work: &mut Work| {
            let (Work { scores, weights, spare: means, .. }, rows) = (work, tile.padded());
            tile.scores(vector, scores);
            let own = &curvature.by_tile[tile.places.get(0) * functions..][..scores.len()];
            if functions > 1 {
                tile.gather(self.outcomes.weights, weights);
                means.clear();
                means.resize(rows, 0.0);
                for (scores, own) in scores.chunks_exact(rows).zip(own.chunks_exact(rows)) {
                    means
                        .iter_mut()
                        .zip(scores.iter().zip(own))
                        .for_each(|(mean, (score, own))| *mean += score * own);
                }
                for scores in scores.chunks_exact_mut(rows) {
                    let by_row = scores.iter_mut().zip(means.iter().zip(&*weights));
                    by_row.for_each(|(score, (mean, weight))| *score = weight * (*score - mean));
                }
            }
            scores.iter_mut().zip(own).for_each(|(score, own)| *score *= own);
            tile.add_rows(scores, sums);
        })
    }

    /// For each function, a value for each row, as in [`Curvature`].
    pub fn by_function(&self, parameters: &[f64]) -> Result<Vec<Vec<f64>>> {
        let functions = self.outcomes.functions();
        let start = || (vec![Vec::new(); functions], Vec::new(), Work::default());
        let parts = self.design.fold(&self.pass(), self.exec, start, |tile, (columns, own, work)| {
            self.read_probabilities(tile, parameters, work);
            if functions == 1 {
                own.clear();
                let (firsts, seconds) = work.scores.split_at(tile.padded());
                for (row, &label) in work.labels.iter().enumerate() {
                    let (right, wrong) =
                        if label == 0 { (firsts[row], seconds[row]) } else { (seconds[row], firsts[row]) };
                    own.push(work.weights[row] * wrong * right.max(LEAST_CHANCE));
                }
            }
            let runs = if functions == 1 { own } else { &mut work.scores }.chunks_exact(tile.padded());
            columns
                .iter_mut()
                .zip(runs)
                .for_each(|(column, run)| column.extend_from_slice(&run[..tile.places.len()]));
        })?;
        let whole =
            |function: usize| parts.iter().map(|part| &part.0[function][..]).collect::<Vec<_>>().concat();
        Ok((0..functions).map(whole).collect())
    }
}
