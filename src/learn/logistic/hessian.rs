//! The likelihood's Hessian, `XᵀWX`, from all rows or from a sample of them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::likelihood::Likelihood;
use super::matrix::{Pass, Tile, total};
use super::passes::{Answer, Block, Request, Vector, Work};
use crate::Result;
use crate::data::Rows;
use crate::kernel::tile::scale_rows;
use crate::linalg::{Symmetric, add_scaled};

/// The most coefficients, intercepts included, for which a Hessian is ever formed.
pub const MOST_COEFFICIENTS: usize = 2048;
/// Matrix products need this many rows at a time to run at full speed.
const TILE_ROWS: usize = 128;

/// What a Gram matrix weighs each row by.
#[derive(Serialize, Deserialize)]
pub enum Weighing<'a> {
    Weights,
    /// For each pair of classes, the weight times both probabilities at these parameters.
    Pairs(Vector<'a>),
    /// For each function, this share of its own curvature at these parameters.
    Own(Vector<'a>, f64),
}

fn pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..classes).flat_map(|second| (0..second).map(move |first| (first, second)))
}

impl Likelihood<'_> {
    pub fn has_hessian(&self) -> bool {
        let useful = self.design.squares.iter().filter(|&&squares| squares > 0.0).count();
        let functions = self.classes.functions();
        functions * useful <= MOST_COEFFICIENTS && self.size() <= 2 * MOST_COEFFICIENTS
    }

    /// Roughly how many evaluations it costs to form and factor a Hessian from `rows` rows.
    pub fn hessian_cost(&self, rows: usize) -> f64 {
        let (classes, size) = (self.classes.totals.len(), self.size() as f64);
        let forming = self
            .design
            .extent
            .gram_work(self.classes.functions(), (rows, classes * (classes - 1) / 2, self.design.columns()));
        (forming + size * size * (12.0 + size / 20.0)) / self.work()
    }

    /// `XᵀFX` over the first `size` columns, for each run of factors that `weighing` gives. About
    /// `rows` rows stand in for all.
    pub fn grams(&self, weighing: Weighing, rows: usize, size: usize) -> Result<Vec<Symmetric>> {
        let whole = |values| {
            let mut gram = Symmetric { values, size };
            gram.mirror();
            gram
        };
        let request = Request::Grams { weighing, rows, all: self.design.rows(), size };
        Ok(self.ask(request)?.sums.into_iter().map(whole).collect())
    }

    /// `XᵀX` with the rows' weights.
    pub fn gram(&self, rows: usize) -> Result<Symmetric> {
        Ok(self.grams(Weighing::Weights, rows, self.design.columns())?.remove(0))
    }

    /// It is a sum over pairs of classes, in which nothing cancels.
    pub fn hessian(&self, parameters: &[f64], rows: usize) -> Result<Symmetric> {
        let columns = self.design.columns();
        let mut grams = self.grams(Weighing::Pairs(parameters.into()), rows, columns)?;
        if rows < self.design.rows() {
            grams.iter_mut().for_each(|gram| self.cover_rare_columns(gram));
        }
        if self.classes.functions() == 1 {
            return Ok(grams.remove(0));
        }
        let mut hessian = Symmetric::zeros(self.size());
        for ((a, b), gram) in pairs(self.classes.totals.len()).zip(grams) {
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

impl Block<'_> {
    /// The lower triangles of [`Likelihood::grams`], from its share of a sample of `all` rows.
    pub fn grams(&self, weighing: &Weighing, (rows, all): (usize, usize), size: usize) -> Result<Answer> {
        let (extent, functions) = (self.matrix.extent(), self.outcomes.functions());
        let count = match weighing {
            Weighing::Weights => 1,
            Weighing::Pairs(_) => pairs(self.outcomes.classes).count(),
            Weighing::Own(..) => functions,
        };
        let sample = (rows < all).then(|| spread_sample(all, rows, self.first..self.first + extent.rows));
        let places = sample.as_deref().map_or(Rows::Range(0..extent.rows), Rows::List);
        if places.is_empty() {
            return Ok(Answer::default());
        }
        let (share, width) = (all as f64 / rows.min(all) as f64, extent.width);
        let work = extent.gram_work(functions, (places.len(), count, size));
        let pass = Pass { places, tile_rows: TILE_ROWS, products: 0, work, summed: count * size * size };
        let start = || {
            (
                (0..count).map(|_| Symmetric::zeros(size)).collect::<Vec<_>>(),
                Work::default(),
                Vec::new(),
                Vec::new(),
            )
        };
        let mut parts = self.fold(&pass, start, |tile, (grams, work, factors, scaled)| {
            factors.clear();
            self.weigh(weighing, tile, work, factors);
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
        let whole =
            |which: usize| total(parts.iter_mut().map(|part| std::mem::take(&mut part.0[which].values)));
        Ok(Answer { sums: (0..count).map(whole).collect(), ..Answer::default() })
    }

    fn weigh(&self, weighing: &Weighing, tile: &Tile, work: &mut Work, factors: &mut Vec<f64>) {
        match weighing {
            Weighing::Weights => tile.gather(self.outcomes.weights, factors),
            Weighing::Pairs(parameters) => {
                self.read_probabilities(tile, parameters, work);
                let class = |class| &work.scores[class * tile.padded()..][..tile.padded()];
                for (first, second) in pairs(self.outcomes.classes) {
                    let both = class(first).iter().zip(class(second)).zip(&work.weights);
                    factors.extend(both.map(|((first, second), weight)| weight * first * second));
                }
            }
            Weighing::Own(parameters, share) => {
                self.read_probabilities(tile, parameters, work);
                self.own_curvatures(work, factors);
                factors.iter_mut().for_each(|factor| *factor *= share);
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
/// Gives those within `own`, counted from its start.
fn spread_sample(rows: usize, count: usize, own: Range<usize>) -> Vec<u32> {
    // The rows of all partitions together can overflow a product.
    let scaled = |value: usize, times: usize, over: usize| match value.checked_mul(times) {
        Some(product) => product / over,
        None => (value as u128 * times as u128 / over as u128) as usize,
    };
    let pick = |stretch: usize| {
        let (start, end) = (scaled(stretch, rows, count), scaled(stretch + 1, rows, count));
        let scrambled = (stretch as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        start + ((scrambled * (end - start) as u64) >> 32) as usize
    };
    let stretches = scaled(own.start, count, rows)..count.min(scaled(own.end, count, rows) + 1);
    let mut sample = Vec::with_capacity(stretches.len());
    sample.extend(
        stretches.map(pick).filter(|place| own.contains(place)).map(|place| (place - own.start) as u32),
    );
    sample
}
