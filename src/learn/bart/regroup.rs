//! A Gibbs draw of the levels that a split sends right.
//!
//! Given the leaves' values, the levels choose their sides independently. Subsets drawn blindly
//! would almost never suit a column of many levels.

use super::design::{Design, flat};
use super::residual::Residual;
use super::tree::Tree;
use crate::dispatch;
use crate::kernel::bitmap::{Floats, add_where, slot};
use crate::kernel::math::exp;
use crate::model::posterior::Rule;
use crate::rng::Rng;

pub fn regrouped(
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
    opposite.change(split, Rule::of_levels(rule.column, column.missing, |code| !is_right(code)));

    let below = |node: &usize| tree.above(*node).any(|(above, _)| above == split);
    // First how each row's fit would move on the other side, then how its squared error would fall.
    let mut changes = vec![Floats::ZERO; design.words()];
    dispatch!(simd => {
        for at in split..opposite.splits.len() {
            if opposite.splits[at].halves.is_none() {
                borrowed.push(residual.divide(simd, &mut opposite, at).halves);
            }
        }
        for leaf in tree.leaves().filter(below) {
            let value = tree.value(leaf) as f32;
            for (tree, amount) in [(&opposite, value), (tree, -value)] {
                add_where(simd, &mut residual.bitmap(residual.rows_of(tree, leaf)), amount, &mut changes);
            }
        }
        let changes: &mut [f32] = bytemuck::cast_slice_mut(&mut changes);
        residual.settle(simd, #[inline(always)] |residuals| {
            changes.iter_mut().zip(residuals).for_each(|(change, residual)| *change *= 2.0 * *residual - *change);
        });
        if let Some(weights) = &design.weights {
            changes.iter_mut().zip(flat(weights)).for_each(|(change, weight)| *change *= weight);
        }
    });
    residual.release(&borrowed);
    let (mut gains, changes) = (vec![0.0; column.missing as usize + 1], flat(&changes));
    (0..design.rows).for_each(|row| gains[column.codes.get(row) as usize] += f64::from(changes[slot(row)]));
    Rule::of_levels(rule.column, column.missing, |code| {
        is_right(code) != (rng.unit() * (1.0 + exp(-gains[code as usize] / (2.0 * variance))) < 1.0)
    })
}
