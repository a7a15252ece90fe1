//! Paths of penalties on folds of the rows, for cross-validation.

use super::likelihood::{Evaluated, Likelihood, Source};
use super::objective::Point;
use super::sample::Sample;
use super::solve::Solver;
use super::{Logistic, LogisticFit, Penalty, begin, check_numbers};
use crate::data::{Dataset, Encoded};
use crate::model::Coefficients;
use crate::{Exec, Result};

impl Logistic {
    /// For each fold, which lists rows of the table, and each path: a fit for each of its penalties,
    /// started from the one before. All have the same terms, and none a covariance.
    pub fn fit_paths(
        &self,
        data: &Dataset,
        folds: &[&[u32]],
        paths: &[Vec<Penalty>],
        offset: Option<&[f64]>,
        exec: &Exec,
    ) -> Result<Vec<Vec<LogisticFit>>> {
        let terms = self.terms(data, &paths.concat(), exec)?;
        let encoded = Encoded::new(&terms, &data.features);
        let walk = |(fold, path): (&[u32], &Vec<Penalty>), _| {
            let sample = Sample::new(data, offset, Some(fold))?;
            if sample.classes.present.len() == 1 {
                let nothing =
                    || Coefficients { slopes: vec![0.0; terms.count()].into(), intercepts: vec![0.0].into() };
                return Ok(path
                    .iter()
                    .map(|_| LogisticFit::of(&terms, &sample.classes, nothing()))
                    .collect());
            }
            let (matrix, mut design) = self.design(&encoded, sample.rows(), path, exec)?;
            let (classes, source) = (&sample.classes, Source::Here(&matrix, sample.outcomes()));
            let (mut start, _) = begin(&mut design, (classes, source), &terms, None, exec)?;
            check_numbers(&design.squares, &encoded, &sample.rows())?;
            let likelihood = Likelihood { design: &design, classes, source, exec };
            let solver = Solver { settings: self, likelihood, weight_unit: data.weight_unit, reports: false };
            let fit = |&penalty| {
                let solution = solver.solve(penalty, start.clone())?;
                exec.advance(None);
                let fit = LogisticFit::new(&solver, &terms, &solution);
                if fit.separating.is_none() {
                    let Point { parameters, loss, loss_gradient: gradient, curvatures, .. } = solution.point;
                    start = Evaluated { parameters, loss, gradient, curvatures };
                }
                Ok(fit)
            };
            path.iter().map(fit).collect()
        };
        let mut tasks: Vec<_> =
            folds.iter().flat_map(|&fold| paths.iter().map(move |path| (fold, path))).collect();
        // A task that would run beside idle threads takes its turn with all of them instead.
        let spare = tasks.len() % exec.threads();
        let last = tasks.split_off(tasks.len() - if 2 * spare <= exec.threads() { spare } else { 0 });
        let mut fits = exec.try_map(tasks, walk)?;
        for task in last {
            fits.push(walk(task, 0)?);
        }
        Ok(fits)
    }
}
