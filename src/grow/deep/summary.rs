//! A node's rows as integer statistics.
//!
//! Each node picks its own scale, so neither an outlier elsewhere nor the range of the
//! weights costs it precision.

use crate::data::{Dataset, Labels, Target};
use crate::kernel::Simd;
use crate::kernel::cells::{Cell, SUMS, WEIGHT};
use crate::kernel::keys::gather;
use crate::kernel::math::{float, fold, larger, round, scale_under, sum};
use crate::kernel::pairwise;

/// What one tree is fitted to.
///
/// A row's tag travels with it. It holds the row's draws, above its class if there are two.
pub struct Response<'a> {
    pub data: &'a Dataset<'a>,
    weights: Option<&'a [f64]>,
    pub weight_unit: f64,
    two_classes: Option<&'a [u32]>,
    count_bits: u32,
}

impl<'a> Response<'a> {
    pub fn new(data: &'a Dataset<'a>, weights: Option<(&'a [f64], f64)>) -> Self {
        let two_classes = match &data.target {
            Target::Classes(outputs) if outputs.len() == 1 && outputs[0].classes == 2 => {
                Some(&outputs[0].labels[..])
            }
            _ => None,
        };
        let (weights, weight_unit) = weights.unzip();
        Self {
            data,
            weights,
            weight_unit: weight_unit.unwrap_or(1.0),
            two_classes,
            count_bits: data.rows().len().ilog2() + 1,
        }
    }

    #[inline(always)]
    pub fn tag(&self, row: usize, draws: u32) -> u32 {
        draws << 1 | self.two_classes.map_or(0, |labels| labels[row])
    }

    #[inline(always)]
    pub fn weight(&self, row: u32, tag: u32) -> f64 {
        f64::from(tag >> 1) * self.weights.map_or(1.0, |weights| weights[row as usize])
    }

    /// The class of a row, where there is one output.
    #[inline(always)]
    pub fn class(&self, labels: &Labels, row: u32, tag: u32) -> usize {
        (if self.two_classes.is_some() { tag & 1 } else { labels.labels[row as usize] }) as usize
    }

    #[inline(always)]
    pub fn is_pure(&self, rows: &[u32], tags: &[u32]) -> bool {
        fn same<T: PartialEq>(values: &[T], rows: &[u32]) -> bool {
            rows[1..].iter().all(|&row| values[row as usize] == values[rows[0] as usize])
        }
        match &self.data.target {
            _ if self.two_classes.is_some() => {
                tags.chunks(16).all(|some| some.iter().fold(0, |any, tag| any | (tag ^ tags[0])) & 1 == 0)
            }
            Target::Classes(outputs) => outputs.iter().all(|output| same(&output.labels, rows)),
            Target::Values(outputs) => outputs.iter().all(|values| same(values, rows)),
        }
    }
}

#[derive(Default)]
pub struct Summary {
    cells: Vec<Cell>,
    rows: usize,
    pub total_cell: Cell,
    pub count_bits: u32,
    /// Whether the node is small, and its statistics narrow, enough for the pairwise kernel.
    pub is_few: bool,
    /// Empty if the cells' one sum is enough. Otherwise each output's rows, end to end: the
    /// lane of sums that a row adds to, and how much.
    pub spread: Vec<(u32, f64)>,
    /// The node's totals, by lane.
    pub total: Vec<f64>,
    pub weight_scale: f64,
    /// The scale of the targets, and how many times the lanes count toward impurity.
    value_scale: f64,
    lane_share: f64,
    weights: Vec<i64>,
    values: Vec<f64>,
    lane_of_class: Vec<u32>,
}

/// The first `len` items, growing the vector if needed. Their values are unspecified.
#[inline(always)]
pub fn first<T: Clone + Default>(items: &mut Vec<T>, len: usize) -> &mut [T] {
    if items.len() < len {
        items.resize(len, T::default());
    }
    &mut items[..len]
}

impl Summary {
    #[inline(always)]
    pub fn cells(&self) -> &[Cell] {
        &self.cells[..self.rows]
    }

    /// The fall in weighted impurity that a score stands for, in the dataset's units.
    #[inline(always)]
    pub fn gain(&self, score: f64) -> f64 {
        self.lane_share * score
            / (self.total[WEIGHT] * self.weight_scale)
            / self.value_scale
            / self.value_scale
    }

    /// The rows must not all have the same target.
    #[inline(always)]
    pub fn set<S: Simd>(&mut self, simd: S, response: &Response, rows: &[u32], tags: &[u32]) {
        let draws = || tags.iter().map(|tag| tag >> 1).sum::<u32>();
        self.is_few = rows.len() <= pairwise::MOST_ROWS && response.weights.is_none() && draws() < 1 << 8;
        let bits = if self.is_few { pairwise::COUNT_BITS } else { response.count_bits };
        (self.rows, self.count_bits, self.weight_scale, self.value_scale) = (rows.len(), bits, 1.0, 1.0);
        self.lane_share = 1.0 / response.data.target.outputs() as f64;
        self.spread.clear();
        self.total.resize(SUMS + 1, 0.0);
        first(&mut self.cells, rows.len());
        if response.two_classes.is_some() && response.weights.is_none() {
            self.lane_share = 2.0;
            for (cell, &tag) in self.cells.iter_mut().zip(tags) {
                *cell = Cell::new(((tag >> 1) * (tag & 1)).into(), (tag >> 1).into(), 1, bits);
            }
        } else {
            self.set_weights(response, rows, tags);
            match &response.data.target {
                Target::Values(outputs) => self.set_values(simd, outputs, rows),
                Target::Classes(outputs) => self.set_classes(outputs, rows),
            }
        }
        self.total_cell = Cell::sum(self.cells());
        let lanes = if self.spread.is_empty() { SUMS + 1 } else { SUMS };
        self.total[..lanes].copy_from_slice(&self.total_cell.totals(bits)[..lanes]);
    }

    #[inline(always)]
    fn set_weights(&mut self, response: &Response, rows: &[u32], tags: &[u32]) {
        let weights = first(&mut self.weights, rows.len());
        if response.weights.is_none() {
            return weights.iter_mut().zip(tags).for_each(|(weight, tag)| *weight = (tag >> 1).into());
        }
        let real = first(&mut self.values, rows.len());
        real.iter_mut()
            .zip(rows.iter().zip(tags))
            .for_each(|(real, (&row, &tag))| *real = response.weight(row, tag));
        self.weight_scale = scale_under(sum(real), Cell::weight_bits(self.count_bits));
        weights
            .iter_mut()
            .zip(real)
            .for_each(|(weight, real)| *weight = round(larger(*real * self.weight_scale, 1.0)));
    }

    #[inline(always)]
    fn set_values<S: Simd>(&mut self, simd: S, outputs: &[Vec<f64>], rows: &[u32]) {
        let (values, weights) =
            (first(&mut self.values, rows.len() * outputs.len()), &self.weights[..rows.len()]);
        for (values, output) in values.chunks_exact_mut(rows.len()).zip(outputs) {
            let centre = output[rows[0] as usize];
            gather(simd, output, rows, values, |value| value - centre);
        }
        let bits = if self.is_few { pairwise::TOTAL_BITS } else { 50 };
        let scale = scale_under(fold(values, f64::abs, larger) * float(weights.iter().sum()), bits);
        self.value_scale = scale;
        let single = if outputs.len() == 1 { scale } else { 0.0 };
        for (cell, (&weight, value)) in self.cells.iter_mut().zip(weights.iter().zip(&*values)) {
            *cell = Cell::new(round(value * single * float(weight)), weight, 1, self.count_bits);
        }
        if outputs.len() > 1 {
            self.total.truncate(SUMS);
            for (lane, values) in values.chunks_exact(rows.len()).enumerate() {
                let amounts = values
                    .iter()
                    .zip(weights)
                    .map(|(value, &weight)| float(round(value * scale * float(weight))));
                self.total.push(amounts.clone().sum());
                self.spread.extend(amounts.map(|amount| (lane as u32, amount)));
            }
        }
    }

    /// Only the classes present get a lane, and two of them need just the cells' one sum.
    #[inline(always)]
    fn set_classes(&mut self, outputs: &[Labels], rows: &[u32]) {
        let weights = &self.weights[..rows.len()];
        self.total.truncate(SUMS);
        for Labels { labels, classes } in outputs {
            let lane_of_class = first(&mut self.lane_of_class, *classes);
            for (&row, &weight) in rows.iter().zip(weights) {
                let lane = &mut lane_of_class[labels[row as usize] as usize];
                if *lane == 0 {
                    *lane = self.total.len() as u32;
                    self.total.push(0.0);
                }
                self.total[*lane as usize] += float(weight);
                self.spread.push((*lane - SUMS as u32, float(weight)));
            }
            if *classes <= rows.len() {
                lane_of_class.fill(0);
            } else {
                rows.iter().for_each(|&row| lane_of_class[labels[row as usize] as usize] = 0);
            }
        }
        for (cell, (&weight, &(lane, _))) in self.cells.iter_mut().zip(weights.iter().zip(&self.spread)) {
            *cell = Cell::new(if lane == 1 { weight } else { 0 }, weight, 1, self.count_bits);
        }
        if outputs.len() == 1 && self.total.len() == SUMS + 2 {
            self.lane_share = 2.0;
            self.total.pop();
            self.spread.clear();
        }
    }

    /// The sum over rows and lanes of the squared distance from the node's mean.
    pub fn squares(&self) -> f64 {
        let mean = |lane: usize| self.total[SUMS + lane] / self.total[WEIGHT];
        let weight = |cell: &Cell| cell.totals(self.count_bits)[WEIGHT];
        if self.spread.is_empty() {
            return fold(
                self.cells(),
                |cell| (cell.totals(self.count_bits)[SUMS] - weight(&cell) * mean(0)).powi(2),
                |a, b| a + b,
            );
        }
        let all_means: f64 = (0..self.total.len() - SUMS).map(|lane| mean(lane).powi(2)).sum();
        let rows = self.spread.iter().zip(self.cells().iter().cycle());
        let own: f64 = rows
            .map(|(&(lane, value), cell)| value * (value - 2.0 * weight(cell) * mean(lane as usize)))
            .sum();
        own + all_means * self.cells().iter().map(|cell| weight(cell).powi(2)).sum::<f64>()
    }
}
