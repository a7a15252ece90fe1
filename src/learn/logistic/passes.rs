//! The passes over the rows, from which the likelihood and its derivatives come.
//!
//! Each gives sums or maxima over rows and knows of no penalty or solver, so the answers of several
//! tables with the same columns and centres join into that of all their rows.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::hessian::Weighing;
use super::matrix::{Matrix, Pass, Tile, total};
use super::sample::Outcomes;
use crate::data::Rows;
use crate::kernel::logit::{add_by_lane, probabilities, residuals};
use crate::kernel::tile::{LANES, Upcoming, add_rows};
use crate::{Exec, Result};

/// A row that is badly wrong pulls hard but has no curvature. A column of few rows would leap, so
/// coordinate descent takes each row's own class to have at least this probability.
const LEAST_CHANCE: f64 = 0.05;

pub type Vector<'a> = Cow<'a, [f64]>;

/// Each is described at the method of [`Block`] that answers it.
#[derive(Serialize, Deserialize)]
pub enum Request<'a> {
    Evaluate { parameters: Vector<'a>, measure: bool },
    Grams { weighing: Weighing<'a>, rows: usize, all: usize, size: usize },
    Curvature { parameters: Vector<'a> },
    Product { parameters: Vector<'a>, vector: Vector<'a>, by_tile: Vector<'a> },
    Leverage { parameters: Vector<'a>, root: Cow<'a, [Vec<f64>]> },
    Margins { parameters: Vector<'a>, direction: Vector<'a> },
    Spans,
}

#[derive(Default)]
pub struct Answer {
    pub sums: Vec<Vec<f64>>,
    pub maxima: Vec<f64>,
    /// Values for each row, which never leave the process that has the rows.
    pub by_tile: Vec<f64>,
}

/// Some rows with their outcomes.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub matrix: &'a Matrix<'a>,
    pub outcomes: Outcomes<'a>,
    pub centres: &'a [f64],
    /// The place of its first row among all.
    pub first: usize,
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

impl Block<'_> {
    pub fn answer(&self, request: &Request) -> Result<Answer> {
        let summed = |sums| Answer { sums: vec![sums], ..Answer::default() };
        match request {
            Request::Evaluate { parameters, measure } => self.evaluate(parameters, *measure),
            Request::Grams { weighing, rows, all, size } => self.grams(weighing, (*rows, *all), *size),
            Request::Curvature { parameters } => self.curvature(parameters),
            Request::Product { parameters, vector, by_tile } => {
                self.product(parameters, vector, by_tile).map(summed)
            }
            Request::Leverage { parameters, root } => self.leverage(parameters, root).map(summed),
            Request::Margins { parameters, direction } => self.margins(parameters, direction),
            Request::Spans => self.spans(),
        }
    }

    /// The number of parameters.
    fn size(&self) -> usize {
        self.outcomes.functions() * self.matrix.extent().columns
    }

    /// A pass that takes scores and sums a parameter vector's worth.
    pub fn pass(&self) -> Pass<'static> {
        self.matrix.pass(2 * self.outcomes.functions(), self.size())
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

    /// The gradient; the loss and each function's curvature; and with `measure`, the columns'
    /// weighted sums of squares and then the dense ones' sums.
    fn evaluate(&self, parameters: &[f64], measure: bool) -> Result<Answer> {
        let extent = self.matrix.extent();
        let more = if measure { extent.columns + extent.width } else { 0 };
        let (size, totals) = (self.size(), LANES * (1 + self.outcomes.functions()));
        let pass = Pass { summed: size + totals + more, ..self.pass() };
        let mut gradient = self.sum(&pass, |tile, sums, work: &mut Work| {
            let (sums, others) = sums.split_at_mut(size + totals);
            let (gradient, totals) = sums.split_at_mut(size);
            self.read(tile, parameters, work);
            if measure {
                let (squares, sums) = others.split_at_mut(extent.columns);
                tile.add_squares(&work.weights, squares);
                add_rows(tile.dense, &work.weights, sums, Upcoming::default());
            }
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
        let totals = gradient.split_off(size).chunks(LANES).map(|lanes| lanes.iter().sum()).collect();
        Ok(Answer { sums: vec![gradient, totals, others], ..Answer::default() })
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

    /// The Hessian's diagonal, and what each row contributes to the Hessian: with two classes the
    /// weight times both probabilities, otherwise each class's probability.
    fn curvature(&self, parameters: &[f64]) -> Result<Answer> {
        let start = || (vec![0.0; self.size()], Vec::new(), Vec::new(), Work::default());
        let parts = self.fold(&self.pass(), start, |tile, (diagonal, by_tile, own, work)| {
            self.read_probabilities(tile, parameters, work);
            own.clear();
            self.own_curvatures(work, own);
            tile.add_squares(own, diagonal);
            by_tile.extend_from_slice(if self.outcomes.functions() == 1 { own } else { &work.scores });
        })?;
        let by_tile = parts.iter().map(|part| &part.1[..]).collect::<Vec<_>>().concat();
        Ok(Answer { by_tile, sums: vec![total(parts.into_iter().map(|part| part.0))], maxima: Vec::new() })
    }

    /// The Hessian times a vector, without forming the Hessian. `by_tile` is what
    /// [`Self::curvature`] gave, and is worked out again if it is empty.
    fn product(&self, parameters: &[f64], vector: &[f64], by_tile: &[f64]) -> Result<Vec<f64>> {
        let functions = self.outcomes.functions();
        self.sum(&self.pass(), |tile, sums, (work, fresh): &mut (Work, Vec<f64>)| {
            let rows = tile.padded();
            let own = if by_tile.is_empty() {
                self.read_probabilities(tile, parameters, work);
                fresh.clear();
                if functions == 1 {
                    self.own_curvatures(work, fresh);
                } else {
                    fresh.extend_from_slice(&work.scores);
                }
                &fresh[..]
            } else {
                &by_tile[tile.places.get(0) * functions..][..functions * rows]
            };
            let Work { scores, weights, spare: means, .. } = work;
            tile.scores(vector, scores);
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

    /// The gradient of `-½ ln det H` for two classes, given the rows of a root of `H`'s inverse.
    fn leverage(&self, parameters: &[f64], root: &[Vec<f64>]) -> Result<Vec<f64>> {
        let pass = self.matrix.pass(root.len() + 2, self.size());
        self.sum(&pass, |tile, sums, (work, factors): &mut (Work, Vec<f64>)| {
            factors.clear();
            factors.resize(tile.padded(), 0.0);
            for row in root {
                tile.scores(row, &mut work.scores);
                factors.iter_mut().zip(&work.scores).for_each(|(sum, score)| *sum += score * score);
            }
            self.read_probabilities(tile, parameters, work);
            let (first, second) = work.scores.split_at(tile.padded());
            for (row, factor) in factors.iter_mut().enumerate() {
                *factor *= work.weights[row] * first[row] * second[row] * (second[row] - 0.5);
            }
            tile.add_rows(factors, sums);
        })
    }

    /// For each function, a value for each row, as in [`Self::curvature`].
    pub fn by_function(&self, parameters: &[f64]) -> Result<Vec<Vec<f64>>> {
        let functions = self.outcomes.functions();
        let start = || (vec![Vec::new(); functions], Vec::new(), Work::default());
        let parts = self.fold(&self.pass(), start, |tile, (columns, own, work)| {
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
