//! A Gibbs draw of the levels that a split sends right.
//!
//! Given the leaves' values, the levels choose their sides independently. Subsets drawn blindly
//! would almost never suit a column of many levels.

use super::design::Design;
use super::residual::Residual;
use super::tree::{Split, Tree};
use crate::dispatch;
use crate::kernel::bitmap::{Floats, ROWS, Word, add_where, each_row, slot};
use crate::kernel::math::exp;
use crate::model::posterior::Rule;
use crate::rng::Rng;

#[derive(Default)]
pub struct Regrouper {
    /// How each row's fit would move if it changed sides. All zeros between calls.
    changes: Vec<Floats>,
    /// For each level, how far that would lower the squared error. Neighbouring rows often share
    /// a level, so they take turns at four sums and need not wait for each other.
    gains: Vec<[f32; 4]>,
}

impl Regrouper {
    pub fn draw(
        &mut self,
        tree: &Tree,
        split: usize,
        design: &Design,
        residual: &mut Residual,
        variance: f64,
        rng: &mut Rng,
    ) -> Rule {
        let rule = &tree.splits[split].rule;
        let column = &design.columns[rule.column as usize].binned;
        let is_right = |code| rule.sends_right(code, column.missing);
        let (mut opposite, mut borrowed) = (tree.clone(), Vec::new());
        opposite.change(split, rule.opposite());
        self.changes.resize(design.words(), Floats::ZERO);
        self.gains.clear();
        self.gains.resize(column.missing as usize + 1, [0.0; 4]);
        dispatch!(simd => {
            for at in split..tree.splits.len() {
                if opposite.splits[at].halves.is_none() {
                    borrowed.push(residual.divide(simd, &mut opposite, at).halves);
                    let Split { step, .. } = tree.splits[at];
                    for (owner, amount) in [(&opposite, step), (tree, -step)] {
                        let rows = owner.splits[at].rows(tree.splits[at].lighter());
                        add_where(simd, &mut residual.bitmap(rows), amount, &mut self.changes);
                    }
                }
            }
            residual.catch_up(simd);
            for &Word { bits, index } in residual.bitmap(residual.rows_of(tree, tree.splits[split].node as usize)) {
                let (index, residuals) = (index as usize, residual.word(index as usize));
                let mut gains = std::mem::replace(&mut self.changes[index], Floats::ZERO).0;
                gains.iter_mut().zip(residuals).for_each(|(change, residual)| *change *= 2.0 * residual - *change);
                if let Some(weights) = &design.weights {
                    gains.iter_mut().zip(weights[index].0).for_each(|(gain, weight)| *gain *= weight);
                }
                for row in each_row(bits) {
                    self.gains[column.codes.get(index * ROWS + row) as usize][row % 4] += gains[slot(row)];
                }
            }
        });
        residual.release(&borrowed);
        Rule::of_levels(rule.column, column.missing, |code| {
            let gain = f64::from(self.gains[code as usize].iter().sum::<f32>());
            let odds_against = if gain == 0.0 { 1.0 } else { exp(-gain / (2.0 * variance)) };
            is_right(code) != (rng.unit() * (1.0 + odds_against) < 1.0)
        })
    }
}
