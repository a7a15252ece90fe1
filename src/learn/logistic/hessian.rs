//! The likelihood's Hessian, `XᵀWX`, from all rows or from a sample of them.

use super::design::{Pass, Tile, total};
use super::likelihood::{Likelihood, Work};
use crate::Result;
use crate::data::Rows;
use crate::kernel::tile::scale_rows;
use crate::linalg::{Symmetric, add_scaled};

/// The most coefficients, intercepts included, for which a Hessian is ever formed.
pub const MOST_COEFFICIENTS: usize = 2048;
/// Matrix products need this many rows at a time to run at full speed.
const TILE_ROWS: usize = 128;

impl Likelihood<'_> {
    pub fn has_hessian(&self) -> bool {
        let useful = self.design.squares.iter().filter(|&&squares| squares > 0.0).count();
        let functions = self.outcomes.functions();
        functions * useful <= MOST_COEFFICIENTS && self.size() <= 2 * MOST_COEFFICIENTS
    }

    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        (0..self.outcomes.totals.len()).flat_map(|second| (0..second).map(move |first| (first, second)))
    }

    /// Roughly the cycles that `count` Gram matrices of the first `size` columns take.
    pub fn gram_work(&self, rows: usize, count: usize, size: usize) -> f64 {
        let (all, width) = (self.design.rows() as f64, self.design.dense_columns() as f64);
        let entries = if size > width as usize { self.design.sparse().entries() as f64 / all } else { 0.0 };
        let each = 10.0 + width * (1.5 + width / 10.0) + entries * (10.0 + width / 2.0 + 2.0 * entries);
        all.min(rows as f64) * (self.pass().work / all + count as f64 * each)
    }

    /// Roughly how many evaluations it costs to form and factor a Hessian from `rows` rows.
    pub fn hessian_cost(&self, rows: usize) -> f64 {
        let (classes, size) = (self.outcomes.totals.len(), self.size() as f64);
        let forming = self.gram_work(rows, classes * (classes - 1) / 2, self.design.columns());
        (forming + size * size * (12.0 + size / 20.0)) / self.pass().work
    }

    /// `XᵀFX` over the first `size` columns, for each of the `count` runs of factors that `weigh`
    /// gives a tile. About `rows` rows stand in for all.
    pub fn grams(
        &self,
        (rows, count, size): (usize, usize, usize),
        weigh: impl Fn(&Tile, &mut Work, &mut Vec<f64>) + Sync,
    ) -> Result<Vec<Symmetric>> {
        let (all, width) = (self.design.rows(), self.design.dense_columns());
        let sample = (rows < all).then(|| spread_sample(all, rows));
        let places = sample.as_deref().map_or(Rows::Range(0..all), Rows::List);
        let share = all as f64 / places.len() as f64;
        let pass = Pass {
            places,
            tile_rows: TILE_ROWS,
            products: 0,
            work: self.gram_work(rows, count, size),
            summed: count * size * size,
        };
        let start = || {
            (
                (0..count).map(|_| Symmetric::zeros(size)).collect::<Vec<_>>(),
                Work::default(),
                Vec::new(),
                Vec::new(),
            )
        };
        let mut parts =
            self.design.fold(&pass, self.exec, start, |tile, (grams, work, factors, scaled)| {
                factors.clear();
                weigh(tile, work, factors);
                factors.iter_mut().for_each(|factor| *factor *= share);
                scaled.resize(tile.dense.len(), 0.0);
                for (gram, factors) in grams.iter_mut().zip(factors.chunks_exact(tile.padded())) {
                    scale_rows(tile.dense, factors, scaled);
                    gram.add_lower_product(tile.dense, scaled, width);
                    if size > width {
                        tile.each_sparse(|row, columns, values| {
                            add_sparse_row(
                                gram,
                                (columns, values),
                                factors[row],
                                &scaled[row * width..][..width],
                            );
                        });
                    }
                }
            })?;
        let whole = |which: usize| {
            let values = total(parts.iter_mut().map(|part| std::mem::take(&mut part.0[which].values)));
            let mut gram = Symmetric { values, size };
            gram.mirror();
            gram
        };
        Ok((0..count).map(whole).collect())
    }

    /// `XᵀX` with the rows' weights.
    pub fn gram(&self, rows: usize) -> Result<Symmetric> {
        let weigh =
            |tile: &Tile, _: &mut Work, factors: &mut Vec<f64>| tile.gather(self.outcomes.weights, factors);
        Ok(self.grams((rows, 1, self.design.columns()), weigh)?.remove(0))
    }

    /// It is a sum over pairs of classes, in which nothing cancels.
    pub fn hessian(&self, parameters: &[f64], rows: usize) -> Result<Symmetric> {
        let columns = self.design.columns();
        let mut grams = self.grams((rows, self.pairs().count(), columns), |tile, work, factors| {
            self.read_probabilities(tile, parameters, work);
            let class = |class| &work.scores[class * tile.padded()..][..tile.padded()];
            for (first, second) in self.pairs() {
                let both = class(first).iter().zip(class(second)).zip(&work.weights);
                factors.extend(both.map(|((first, second), weight)| weight * first * second));
            }
        })?;
        if rows < self.design.rows() {
            grams.iter_mut().for_each(|gram| self.cover_rare_columns(gram));
        }
        if self.outcomes.functions() == 1 {
            return Ok(grams.remove(0));
        }
        let mut hessian = Symmetric::zeros(self.size());
        for ((a, b), gram) in self.pairs().zip(grams) {
            for (down, across, sign) in [(a, a, 1.0), (b, b, 1.0), (a, b, -1.0), (b, a, -1.0)] {
                for row in 0..columns {
                    add_scaled(
                        &mut hessian.row_mut(down * columns + row)[across * columns..],
                        sign,
                        gram.row(row),
                    );
                }
            }
        }
        Ok(hessian)
    }

    /// Gives a column that a sample missed the curvature that its size suggests.
    pub fn cover_rare_columns(&self, gram: &mut Symmetric) {
        let squares = &self.design.squares[..gram.size];
        let live = || squares.iter().enumerate().filter(|&(_, &squares)| squares > 0.0);
        let typical = live().map(|(column, squares)| gram.row(column)[column] / squares).sum::<f64>()
            / live().count() as f64;
        for (column, squares) in live() {
            let diagonal = &mut gram.row_mut(column)[column];
            if *diagonal < 0.01 * typical * squares {
                *diagonal += 0.5 * typical * squares;
            }
        }
    }
}

#[inline(always)]
fn add_sparse_row(
    gram: &mut Symmetric,
    (columns, values): (&[u32], &[f64]),
    factor: f64,
    scaled_dense: &[f64],
) {
    for (at, (&column, &value)) in columns.iter().zip(values).enumerate() {
        gram.row_mut(column as usize)
            .iter_mut()
            .zip(scaled_dense)
            .for_each(|(sum, dense)| *sum += value * dense);
        for (&other, other_value) in columns[..=at].iter().zip(values) {
            gram.row_mut(column.max(other) as usize)[column.min(other) as usize] +=
                factor * value * other_value;
        }
    }
}

/// One row from each of `count` equal stretches, at places that follow no period in the data.
fn spread_sample(rows: usize, count: usize) -> Vec<u32> {
    let pick = |stretch: usize| {
        let (start, end) = (stretch * rows / count, (stretch + 1) * rows / count);
        let scrambled = (stretch as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        start as u32 + ((scrambled * (end - start) as u64) >> 32) as u32
    };
    (0..count).map(pick).collect()
}
