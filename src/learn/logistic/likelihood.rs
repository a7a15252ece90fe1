//! The negative log-likelihood and its derivatives, as the solvers see them: each from one pass
//! over the rows, wherever those are.

use super::design::Design;
use super::matrix::Matrix;
use super::passes::{Answer, Block, Request};
use super::sample::{Classes, Outcomes};
use crate::linalg::{add_scaled, dot};
use crate::{Exec, Result};

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Here(&'a Matrix<'a>, Outcomes<'a>),
    /// Joins the partitions' answers, given the centres.
    Partitions(&'a (dyn Fn(&[f64], Request) -> Result<Answer> + Sync)),
}

#[derive(Clone, Copy)]
pub struct Likelihood<'a> {
    pub design: &'a Design,
    pub classes: &'a Classes,
    pub source: Source<'a>,
    pub exec: &'a Exec<'a>,
}

/// The Hessian at one point.
pub struct Curvature<'a> {
    parameters: &'a [f64],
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
    (classes, source): (&Classes, Source),
    parameters: Vec<f64>,
    exec: &Exec,
) -> Result<Evaluated> {
    let columns = design.columns();
    let (mut first, mut squares) = Likelihood { design, classes, source, exec }.measure(parameters, true)?;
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

impl<'a> Likelihood<'a> {
    /// The number of parameters.
    pub fn size(&self) -> usize {
        self.classes.functions() * self.design.columns()
    }

    /// Roughly the cycles of one evaluation.
    pub fn work(&self) -> f64 {
        self.design.extent.work(2 * self.classes.functions())
    }

    /// All the rows, if this process has them.
    pub fn block(&self) -> Option<Block<'a>> {
        let Source::Here(matrix, outcomes) = self.source else { return None };
        Some(Block { matrix, outcomes, centres: &self.design.centres, first: 0, exec: self.exec })
    }

    pub fn ask(&self, request: Request) -> Result<Answer> {
        match self.source {
            Source::Here(..) => self.block().expect("the rows are here").answer(&request),
            Source::Partitions(ask) => ask(&self.design.centres, request),
        }
    }

    pub fn evaluate(&self, parameters: Vec<f64>) -> Result<Evaluated> {
        self.measure(parameters, false).map(|(evaluated, _)| evaluated)
    }

    fn measure(&self, parameters: Vec<f64>, measure: bool) -> Result<(Evaluated, Vec<f64>)> {
        let sums = self.ask(Request::Evaluate { parameters: parameters[..].into(), measure })?.sums;
        let [gradient, mut curvatures, measures] = sums.try_into().expect("three kinds of sum");
        Ok((Evaluated { parameters, loss: curvatures.remove(0), gradient, curvatures }, measures))
    }

    pub fn curvature<'p>(&self, parameters: &'p [f64]) -> Result<Curvature<'p>> {
        let Answer { mut sums, by_tile, .. } =
            self.ask(Request::Curvature { parameters: parameters.into() })?;
        Ok(Curvature { parameters, by_tile, diagonal: sums.remove(0) })
    }

    /// The Hessian times a vector, without forming the Hessian.
    pub fn product(&self, curvature: &Curvature, vector: &[f64]) -> Result<Vec<f64>> {
        let (parameters, by_tile) = (curvature.parameters.into(), curvature.by_tile[..].into());
        Ok(self.ask(Request::Product { parameters, vector: vector.into(), by_tile })?.sums.remove(0))
    }
}
