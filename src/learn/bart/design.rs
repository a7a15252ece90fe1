//! The training rows as chains read them: binned columns, and weights of mean about 1.

use crate::data::bins::Bins;
use crate::kernel::bitmap::{Floats, ROWS, slot};
use crate::model::posterior::Binned;

pub struct Column {
    pub binned: Binned,
    /// Its place among the posterior's columns.
    pub place: u32,
    /// How many cuts it offers, or None if it splits by subsets of levels. With missing values,
    /// the last cut parts those from all others.
    pub cuts: Option<u8>,
    pub has_missing: bool,
}

pub struct Design {
    pub rows: usize,
    pub columns: Vec<Column>,
    pub weights: Option<Vec<Floats>>,
}

impl Design {
    pub fn new(bins: Bins, weights: Option<Vec<f64>>) -> Self {
        let (rows, by_level): (_, Vec<bool>) =
            (bins.rows, bins.edges.iter().map(|edges| edges.by_level).collect());
        let columns =
            (0..).zip(Binned::columns(bins)).zip(by_level).filter_map(|((place, binned), by_level)| {
                let mut has_missing = false;
                binned.codes.visit_unusual(|_, code| has_missing |= code == binned.missing);
                let cuts = binned.missing - u32::from(!has_missing);
                // Two levels are a flag: half of their subsets would part nothing.
                let is_ordered = !by_level || cuts == 1;
                (cuts > 0).then(|| Column {
                    binned,
                    place,
                    cuts: is_ordered.then_some(cuts as u8),
                    has_missing,
                })
            });
        // The floor keeps products with residuals out of the slow, subnormal floats.
        let weights =
            weights.map(|weights| by_slot(rows, weights.into_iter().map(|weight| weight.max(1e-10))));
        Self { rows, columns: columns.collect(), weights }
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| flat(weights)[slot(row)].into())
    }

    pub fn words(&self) -> usize {
        self.rows.div_ceil(ROWS)
    }
}

/// A value for each row, padded with zeros.
pub fn by_slot(rows: usize, values: impl Iterator<Item = f64>) -> Vec<Floats> {
    let mut words = vec![Floats::ZERO; rows.div_ceil(ROWS)];
    let slots: &mut [f32] = bytemuck::cast_slice_mut(&mut words);
    values.enumerate().for_each(|(row, value)| slots[slot(row)] = value as f32);
    words
}

pub fn flat(words: &[Floats]) -> &[f32] {
    bytemuck::cast_slice(words)
}
