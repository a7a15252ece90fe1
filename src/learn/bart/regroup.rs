//! A Gibbs draw of the levels that a split sends right.
//!
//! Given the leaves' values, the levels choose their sides independently. Subsets drawn blindly
//! would almost never suit a column of many levels.

use super::design::Design;
use super::residual::Residual;
use super::tree::{Tree, origin};
use crate::data::codes::Codes;
use crate::dispatch;
use crate::kernel::bitmap::{Floats, ROWS, Word, add_where, each_row, slot};
use crate::kernel::math::exp_fraction;
use crate::model::posterior::Rule;
use crate::rng::Rng;

#[derive(Default)]
pub struct Regrouper {
    /// How each row's fit would move if it changed sides. All zeros between calls.
    changes: Vec<Floats>,
    /// For each level, how far that would lower the squared error. Neighbouring rows often share
    /// a level, so they take turns at four sums and need not wait for each other.
    gains: Vec<[f32; 4]>,
    /// Each level's chance of changing sides.
    chances: Vec<f64>,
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
        // The same tree with the subtrees under the split exchanged.
        let (mut opposite, mut borrowed) = (tree.clone(), Vec::new());
        opposite.change(split, rule.clone());
        opposite.splits[split] = tree.splits[split].clone();
        for child in &mut opposite.splits {
            if let Some((_, side)) = origin(child.node as usize).filter(|origin| origin.0 == split) {
                child.node = (2 * split + 2 - side) as u32;
            }
        }
        self.changes.resize(design.words(), Floats::ZERO);
        self.gains.clear();
        self.gains.resize(column.missing as usize + 1, [0.0; 4]);
        dispatch!(simd => {
            for (at, own) in tree.splits.iter().enumerate().skip(split) {
                let moved = if at == split {
                    own.rows(1 - own.lighter())
                } else if opposite.splits[at].halves.is_none() {
                    borrowed.push(residual.divide(simd, &mut opposite, at).halves);
                    opposite.splits[at].rows(own.lighter())
                } else {
                    continue;
                };
                for (rows, amount) in [(moved, own.step), (own.rows(own.lighter()), -own.step)] {
                    add_where(simd, &mut residual.bitmap(rows), amount, &mut self.changes);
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
                match &column.codes {
                    Codes::Bytes(codes) => tally(&mut self.gains, bits, &gains, |row| codes[index * ROWS + row].into()),
                    Codes::Words(codes) => tally(&mut self.gains, bits, &gains, |row| codes[index * ROWS + row].into()),
                    codes => tally(&mut self.gains, bits, &gains, |row| codes.get(index * ROWS + row)),
                }
            }
            self.chances.resize(self.gains.len(), 0.0);
            for (chance, [a, b, c, d]) in self.chances.iter_mut().zip(&self.gains) {
                let (against, towards) = exp_fraction(-f64::from((a + b) + (c + d)) / (2.0 * variance));
                *chance = towards / (against + towards);
            }
        });
        residual.release(&borrowed);
        let mut set = rule.levels.as_deref().expect("a split by levels").to_vec();
        set[column.missing as usize / 8] |= u8::from(rule.missing_right) << (column.missing % 8);
        for (byte, chances) in set.iter_mut().zip(self.chances.chunks(8)) {
            *byte ^= chances.iter().rfold(0, |flips, &chance| flips << 1 | u8::from(rng.unit() < chance));
        }
        Rule::of_levels(rule.column, column.missing, set)
    }
}

#[inline(always)]
fn tally(by_level: &mut [[f32; 4]], rows: u64, gains: &[f32; ROWS], code: impl Fn(usize) -> u32) {
    for row in each_row(rows) {
        by_level[code(row) as usize][row % 4] += gains[slot(row)];
    }
}
