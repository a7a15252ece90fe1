//! Steps under an L1 penalty without a Hessian: coordinate descent on a working set of columns.

use rustc_hash::FxHashMap;

use super::descent::Stepper;
use super::entries::Compressed;
use super::lasso::{Model, Quadratic};
use super::objective::{Objective, Point};
use crate::Result;
use crate::kernel::tile::sparse_dot;
use crate::linalg::{Cholesky, Symmetric, add_scaled, difference, dot};

/// At least this many parameters may join the working set in a step.
const LEAST_JOINERS: usize = 64;
const MOST_SWEEPS: usize = 400;
/// Sweeps between extrapolations.
const ROUND: usize = 5;

fn env(name: &str, default: f64) -> f64 {
    std::env::var(name).map_or(default, |v| v.parse().unwrap())
}

#[derive(Clone, Copy)]
enum Column<'a> {
    Dense(&'a [f64]),
    Sparse(&'a [u32], &'a [f64]),
}

impl Column<'_> {
    #[inline(always)]
    fn each(self, mut visit: impl FnMut(usize, f64)) {
        match self {
            Self::Dense(values) => values.iter().enumerate().for_each(|(row, &value)| visit(row, value)),
            Self::Sparse(rows, values) => rows.iter().zip(values).for_each(|(&row, &value)| visit(row as usize, value)),
        }
    }

    #[inline(always)]
    fn dot(self, other: &[f64]) -> f64 {
        match self {
            Self::Dense(values) => dot(values, other),
            Self::Sparse(rows, values) => sparse_dot(rows, values, other),
        }
    }
}

struct Coordinate<'a> {
    function: usize,
    column: Column<'a>,
    curvature: f64,
}

/// The Hessian as `Σ xxᵀ ⊗ w(diag(p) - ppᵀ)`, of which two classes have the first part alone.
struct Implicit<'a> {
    coordinates: Vec<Coordinate<'a>>,
    /// For each function and row: `p`, the weight times it, and that times the change in score.
    chances: Vec<Vec<f64>>,
    weighted: Vec<Vec<f64>>,
    changes: Vec<Vec<f64>>,
    /// Each row's change in score, averaged over the classes by `p`.
    means: Vec<f64>,
}

impl Quadratic for Implicit<'_> {
    fn curvature(&self, at: usize) -> f64 {
        self.coordinates[at].curvature
    }

    #[inline(always)]
    fn slope(&self, at: usize) -> f64 {
        let Coordinate { function, column, .. } = self.coordinates[at];
        let changes = &self.changes[function];
        if self.means.is_empty() {
            return column.dot(changes);
        }
        let (weighted, mut sum) = (&self.weighted[function], 0.0);
        column.each(|row, value| sum += value * (changes[row] - weighted[row] * self.means[row]));
        sum
    }

    #[inline(always)]
    fn shift(&mut self, at: usize, change: f64) {
        let Coordinate { function, column, .. } = self.coordinates[at];
        let add = |sums: &mut [f64], factors: &[f64]| match column {
            Column::Dense(values) => {
                let products = values.iter().zip(factors);
                sums.iter_mut().zip(products).for_each(|(sum, (value, factor))| *sum += change * value * factor);
            }
            sparse => sparse.each(|row, value| sums[row] += change * value * factors[row]),
        };
        add(&mut self.changes[function], &self.weighted[function]);
        if !self.means.is_empty() {
            add(&mut self.means, &self.chances[function]);
        }
    }
}

pub struct WideLasso {
    sparse: Compressed,
    /// Copies of the dense columns that have been in the working set.
    dense: FxHashMap<usize, Vec<f64>>,
    /// It gives up once one step needs more sweeps than this.
    patience: f64,
}

impl WideLasso {
    pub fn new(objective: &Objective, patience: f64) -> Self {
        let design = objective.likelihood.design;
        Self { sparse: design.sparse().transposed(design.columns()), dense: FxHashMap::default(), patience }
    }

    fn copy_dense(&mut self, objective: &Objective, parameters: &[usize]) -> Result<()> {
        let (design, width) = (objective.likelihood.design, objective.likelihood.design.dense_columns());
        let mut wanted: Vec<usize> = parameters.iter().map(|parameter| parameter % design.columns()).collect();
        wanted.retain(|column| *column < width && !self.dense.contains_key(column));
        wanted.sort_unstable();
        wanted.dedup();
        if wanted.is_empty() {
            return Ok(());
        }
        let start = || vec![Vec::new(); wanted.len()];
        let parts = design.fold(&design.pass(1, wanted.len()), objective.likelihood.exec, start, |tile, copies| {
            for (copy, &column) in copies.iter_mut().zip(&wanted) {
                copy.extend(tile.dense[column..].iter().step_by(width).take(tile.places.len()));
            }
        })?;
        for (at, column) in wanted.into_iter().enumerate() {
            self.dense.insert(column, parts.iter().map(|part| &part[at][..]).collect::<Vec<_>>().concat());
        }
        Ok(())
    }

    fn quadratic(&self, objective: &Objective, point: &Point, parameters: &[usize]) -> Result<Implicit<'_>> {
        let (likelihood, design) = (&objective.likelihood, objective.likelihood.design);
        let (mut weighted, mut chances) = (likelihood.by_function(&point.parameters)?, Vec::new());
        if weighted.len() > 1 {
            chances = weighted.clone();
            for (values, weights) in weighted.iter_mut().zip(likelihood.outcomes.weights.iter().cycle()) {
                values.iter_mut().zip(*weights).for_each(|(value, weight)| *value *= weight);
            }
        }
        let coordinate = |&parameter: &usize| {
            let (function, column) = (parameter / design.columns(), parameter % design.columns());
            let (rows, values) = self.sparse.get(column);
            let column = self.dense.get(&column).map_or(Column::Sparse(rows, values), |values| Column::Dense(values));
            let others = |row: usize| chances.get(function).map_or(1.0, |own| (1.0 - own[row]).max(1e-16));
            let mut curvature = 0.0;
            column.each(|row, value| curvature += value * value * weighted[function][row] * others(row));
            Coordinate { function, column, curvature }
        };
        Ok(Implicit {
            coordinates: parameters.iter().map(coordinate).collect(),
            changes: vec![vec![0.0; design.rows()]; weighted.len()],
            means: vec![0.0; if chances.is_empty() { 0 } else { design.rows() }],
            chances,
            weighted,
        })
    }
}

/// The parameters that are not 0, and those that most want to leave it.
fn working_set(objective: &Objective, point: &Point) -> Vec<usize> {
    let (mut kept, mut joiners) = (Vec::new(), Vec::new());
    let squares = objective.likelihood.design.squares.iter().cycle();
    for (at, squares) in squares.take(point.parameters.len()).enumerate().filter(|&(at, _)| !objective.fixed[at]) {
        match objective.violation(point, at) {
            _ if point.parameters[at] != 0.0 || objective.l1[at] == 0.0 => kept.push(at),
            0.0 => {}
            violation => joiners.push((violation * violation / squares, at)),
        }
    }
    let room = kept.len().max(env("JOIN", LEAST_JOINERS as f64) as usize);
    if joiners.len() > room {
        joiners.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    }
    kept.extend(joiners.iter().take(room).map(|joiner| joiner.1));
    kept.sort_unstable();
    kept
}

/// Anderson's extrapolation from the values after successive sweeps, if it lowers the model.
fn extrapolate(model: &mut Model<Implicit>, support: &[usize], history: &[Vec<f64>]) {
    let curvatures: Vec<f64> = support.iter().map(|&at| model.quadratic.curvature(at).sqrt()).collect();
    let scaled = |pair: &[Vec<f64>]| difference(&pair[1], &pair[0]).iter().zip(&curvatures).map(|(a, b)| a * b).collect();
    let moves: Vec<Vec<f64>> = history.windows(2).map(scaled).collect();
    let values = moves.iter().flat_map(|a| moves.iter().map(move |b| dot(a, b))).collect();
    let mut shares = vec![1.0; moves.len()];
    Cholesky::new(Symmetric { values, size: moves.len() }, |_| false).solve(&mut shares);
    let (total, mut proposed) = (shares.iter().sum::<f64>(), vec![0.0; support.len()]);
    shares.iter().zip(&history[1..]).for_each(|(share, values)| add_scaled(&mut proposed, share / total, values));
    let last = &history[history.len() - 1];
    if !proposed.iter().all(|value| value.is_finite()) {
        return;
    }
    for ((value, last), &at) in proposed.iter_mut().zip(last).zip(support) {
        *value = if *value * last <= 0.0 && model.l1(at) > 0.0 { 0.0 } else { *value };
    }
    // Each coordinate's move changes the model by an amount that its slope gives exactly.
    let (saved, mut change) = ((model.quadratic.changes.clone(), model.quadratic.means.clone()), 0.0);
    for ((&value, last), &at) in proposed.iter().zip(last).zip(support) {
        let curvature = model.quadratic.curvature(at) + model.objective.l2[model.parameters[at]];
        change += (value - last) * (model.slope(at) + 0.5 * curvature * (value - last));
        change += model.l1(at) * (value.abs() - last.abs());
        model.set(at, value);
    }
    if change >= 0.0 {
        (model.quadratic.changes, model.quadratic.means) = saved;
        support.iter().zip(last).for_each(|(&at, &last)| model.values[at] = last);
    }
}

impl Stepper for WideLasso {
    fn direction(&mut self, objective: &Objective, point: &Point, enough: f64) -> Result<Option<Vec<f64>>> {
        let parameters = working_set(objective, point);
        self.copy_dense(objective, &parameters)?;
        let mut model = Model::new(objective, point, &parameters, self.quadratic(objective, point, &parameters)?);
        let (mut total, mut sweeps) = (0.0, 0);
        while sweeps < MOST_SWEEPS {
            objective.likelihood.exec.check()?;
            let fall = model.sweep(0..parameters.len());
            total += fall;
            let accuracy = (total / point.value).sqrt().clamp(env("LO", 1e-5), env("HI", 1e-2));
            if fall <= (accuracy * total).max(1e-3 * enough) {
                break;
            } else if sweeps as f64 > self.patience {
                return Ok(None);
            }
            let support = model.support();
            let values = |model: &Model<Implicit>| support.iter().map(|&at| model.values[at]).collect::<Vec<_>>();
            let mut history = vec![values(&model)];
            for _ in 0..ROUND {
                total += model.sweep(support.iter().copied());
                history.push(values(&model));
            }
            if env("AND", 1.0) > 0.0 { extrapolate(&mut model, &support, &history); }
            sweeps += ROUND + 2;
        }
        if env("TRACE", 0.0) > 0.0 { eprintln!("cd {sweeps} set {} support {} fall {total:e} value {}", parameters.len(), model.support().len(), point.value); }
        Ok(Some(model.direction()))
    }
}
