//! Steps under an L1 penalty without a Hessian: coordinate descent on a working set of columns.

use rustc_hash::FxHashMap;

use super::descent::Stepper;
use super::entries::Compressed;
use super::implicit::{Column, Implicit};
use super::lasso::Model;
use super::objective::{Objective, Point};
use super::passes::Block;
use crate::Result;
use crate::rng::{Purpose, Rng};

/// At least this many parameters may join the working set in a step.
const LEAST_JOINERS: usize = 256;
const MOST_SWEEPS: usize = 400;
/// Sweeps between solves of the support.
const ROUND: usize = 3;

pub struct WideLasso<'a> {
    block: Block<'a>,
    sparse: Compressed,
    /// Copies of the dense columns that have been in the working set.
    dense: FxHashMap<usize, Vec<f64>>,
    /// It gives up once one step needs more sweeps than this.
    patience: f64,
}

impl<'a> WideLasso<'a> {
    pub fn new(block: Block<'a>, patience: f64) -> Self {
        let sparse = block.matrix.sparse.transposed(block.matrix.extent().columns);
        Self { block, sparse, dense: FxHashMap::default(), patience }
    }

    fn copy_dense(&mut self, objective: &Objective, parameters: &[usize]) -> Result<()> {
        let (design, width) = (objective.likelihood.design, objective.likelihood.design.dense_columns());
        let mut wanted: Vec<usize> =
            parameters.iter().map(|parameter| parameter % design.columns()).collect();
        wanted.retain(|column| *column < width && !self.dense.contains_key(column));
        wanted.sort_unstable();
        wanted.dedup();
        if wanted.is_empty() {
            return Ok(());
        }
        let start = || vec![Vec::new(); wanted.len()];
        let parts = self.block.fold(&self.block.matrix.pass(1, wanted.len()), start, |tile, copies| {
            for (copy, &column) in copies.iter_mut().zip(&wanted) {
                copy.extend(tile.dense[column..].iter().step_by(width).take(tile.places.len()));
            }
        })?;
        for (at, column) in wanted.into_iter().enumerate() {
            self.dense.insert(column, parts.iter().map(|part| &part[at][..]).collect::<Vec<_>>().concat());
        }
        Ok(())
    }

    fn column(&self, column: usize) -> Column<'_> {
        let (rows, values) = self.sparse.get(column);
        self.dense.get(&column).map_or(Column::Sparse(rows, values), |values| Column::Dense(values))
    }
}

/// The parameters that are not 0, and those that most want to leave it; and whether that is all
/// that do.
fn working_set(objective: &Objective, point: &Point) -> (Vec<usize>, bool) {
    let (mut kept, mut joiners) = (Vec::new(), Vec::new());
    let squares = objective.likelihood.design.squares.iter().cycle();
    for (at, squares) in
        squares.take(point.parameters.len()).enumerate().filter(|&(at, _)| !objective.fixed[at])
    {
        match objective.violation(point, at) {
            _ if point.parameters[at] != 0.0 || objective.l1[at] == 0.0 => kept.push(at),
            0.0 => {}
            violation => joiners.push((violation * violation / squares, at)),
        }
    }
    let room = kept.len().max(LEAST_JOINERS);
    if joiners.len() > room {
        joiners.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    }
    kept.extend(joiners.iter().take(room).map(|joiner| joiner.1));
    kept.sort_unstable();
    (kept, joiners.len() <= room)
}

/// Sweeps in a fixed order crawl where all columns are correlated alike.
fn shuffled(count: usize, sweep: usize) -> impl Iterator<Item = usize> {
    let (mut order, mut rng) = ((0..count).collect::<Vec<_>>(), Rng::new(0, Purpose::Features, sweep));

    (0..count).map(move |at| rng.draw(&mut order, at))
}

impl Stepper for WideLasso<'_> {
    fn direction(&mut self, objective: &Objective, point: &Point, enough: f64) -> Result<Option<Vec<f64>>> {
        let (parameters, is_whole) = working_set(objective, point);
        self.copy_dense(objective, &parameters)?;
        let quadratic = Implicit::new(&self.block, point, &parameters, |column| self.column(column))?;
        let mut model = Model::new(objective, point, &parameters, quadratic);
        let (mut total, mut sweeps) = (0.0, 0);
        while sweeps < MOST_SWEEPS {
            objective.likelihood.exec.check()?;
            let mut fall = 0.0;
            for _ in 0..ROUND {
                fall = model.sweep(shuffled(parameters.len(), sweeps));
                (total, sweeps) = (total + fall, sweeps + 1);
            }
            let accuracy = (total / point.value).sqrt().clamp(if is_whole { 1e-3 } else { 0.03 }, 0.03);
            let small = (accuracy * total).max(1e-3 * enough);
            if fall <= small {
                break;
            } else if sweeps as f64 > self.patience {
                return Ok(None);
            }
            let (fall, products) = model.solve_support(0.3 * small)?;
            (total, sweeps) = (total + fall, sweeps + products);
        }
        Ok(Some(model.direction()))
    }
}
