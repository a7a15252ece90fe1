//! A node's rows as integer statistics.
//!
//! Each node picks its own scale, so neither an outlier elsewhere nor the range of the
//! weights costs it precision.

use super::packed::{MOST_DRAWS, Packed};
use super::response::{Response, draws_of_class};
use crate::data::{Labels, Target};
use crate::kernel::Simd;
use crate::kernel::abreast::{PACKED_CLASSES, packed};
use crate::kernel::cells::{COPIES, Cell, SUMS, WEIGHT};
use crate::kernel::keys::gather;
use crate::kernel::math::{float, fold, larger, round, scale_under, sum};
use crate::kernel::pairwise;
use crate::model::Criterion;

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
    /// Whether this describes the rows, instead of the cells and `spread`.
    pub is_packed: bool,
    pub packed: Packed,
    /// Whether a few rows have several lanes, which the cells' sums hold as bytes.
    pub is_bytewise: bool,
    /// The node's totals, by lane.
    pub total: Vec<f64>,
    /// Where each output's lanes end, for classes.
    pub ends: Vec<usize>,
    pub weight_scale: f64,
    /// What was taken from the last output's targets.
    centre: f64,
    /// The scale of the targets, and how many times the lanes count toward impurity.
    value_scale: f64,
    lane_share: f64,
    weights: Vec<i64>,
    values: Vec<f64>,
    lane_of_class: Vec<u32>,
    copies: Vec<[f64; COPIES]>,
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

    #[inline(always)]
    pub fn has_one_lane(&self) -> bool {
        self.total.len() == SUMS + 1
    }

    /// The fall in weighted impurity that a score stands for, in the task's units.
    #[inline(always)]
    pub fn gain(&self, criterion: Criterion, score: f64) -> f64 {
        let per_output = self.lane_share.min(1.0) / self.weight_scale / self.value_scale;
        match criterion {
            Criterion::Variance => {
                self.lane_share * score
                    / (self.total[WEIGHT] * self.weight_scale * self.value_scale)
                    / self.value_scale
            }
            Criterion::Entropy => score * per_output / std::f64::consts::LN_2,
            Criterion::Error => score.floor() * per_output,
            Criterion::Absolute | Criterion::Poisson => score * per_output,
        }
    }

    /// A target's value as these statistics measure it.
    pub fn scaled(&self, value: f64) -> f64 {
        (value - self.centre) * self.value_scale
    }

    /// The rows must not all have the same target. Packed rows suit only dense columns and thresholds.
    #[inline(always)]
    pub fn set<S: Simd>(
        &mut self,
        simd: S,
        response: &Response,
        rows: &[u32],
        tags: &[u32],
        [may_pair, may_pack]: [bool; 2],
    ) {
        let (task, criterion) = (&response.task, response.impurity.criterion);
        let may_pair = may_pair
            && task.weights.is_none()
            && !matches!(criterion, Criterion::Absolute | Criterion::Poisson);
        self.is_few = may_pair
            && rows.len() <= pairwise::MOST_ROWS
            && response.total_weight(rows, tags) < pairwise::MOST_WEIGHT.into();
        let bits = if self.is_few { pairwise::COUNT_BITS } else { rows.len().ilog2() + 1 };
        (self.rows, self.count_bits, self.weight_scale, self.value_scale, self.centre) =
            (rows.len(), bits, 1.0, 1.0, 0.0);
        self.lane_share =
            if response.two_classes.is_some() { 2.0 } else { 1.0 / task.target.outputs() as f64 };
        (self.is_packed, self.is_bytewise) = (false, false);
        self.spread.clear();
        self.ends.clear();
        self.total.resize(SUMS + 1, 0.0);
        first(&mut self.cells, rows.len());
        if response.two_classes.is_some() && task.weights.is_none() {
            for (cell, &tag) in self.cells.iter_mut().zip(tags) {
                *cell = Cell::new(((tag >> 1) * (tag & 1)).into(), (tag >> 1).into(), 1, bits);
            }
            let [first, second] = [draws_of_class(tags, 0), draws_of_class(tags, 1)];
            self.total_cell = Cell::new(second.into(), (first + second).into(), rows.len() as i64, bits);
        } else if let Target::Classes(outputs) = task.target
            && let [labels] = &outputs[..]
            && (may_pack && !self.is_few && task.weights.is_none())
            && let draws @ ..=MOST_DRAWS = tags.iter().map(|tag| tag >> 1).sum()
        {
            self.set_packed(labels, rows, tags, draws);
        } else {
            self.set_weights(simd, task.weights, rows, tags);
            match task.target {
                Target::Values(outputs) => {
                    self.set_values(simd, outputs, rows, criterion != Criterion::Poisson)
                }
                Target::Classes(_) if response.two_classes.is_some() => {
                    for (cell, (&weight, &tag)) in self.cells.iter_mut().zip(self.weights.iter().zip(tags)) {
                        *cell = Cell::new(weight & -i64::from(tag & 1), weight, 1, bits);
                    }
                }
                Target::Classes(outputs) => self.set_classes(outputs, rows),
            }
            self.total_cell = Cell::sum(self.cells());
        }
        self.ends.push(self.total.len());
        let [count, weight, sum] = self.total_cell.totals(bits);
        (self.total[0], self.total[WEIGHT]) = (count, weight);
        if self.has_one_lane() {
            self.total[SUMS] = sum;
        }
    }

    #[inline(always)]
    fn set_packed(&mut self, Labels { labels, classes }: &Labels, rows: &[u32], tags: &[u32], draws: u32) {
        self.total.truncate(SUMS);
        self.packed.set((labels, *classes), rows, tags, draws, &mut self.total);
        self.total_cell =
            Cell::new(self.total[SUMS + 1] as i64, draws.into(), rows.len() as i64, self.count_bits);
        self.is_packed = self.total.len() > SUMS + 2;
        if !self.is_packed {
            self.packed.set_cells(tags, self.count_bits, &mut self.cells);
            self.lane_share = 2.0;
            self.total.pop();
        }
    }

    #[inline(always)]
    fn set_weights<S: Simd>(&mut self, simd: S, row_weights: Option<&[f64]>, rows: &[u32], tags: &[u32]) {
        let weights = first(&mut self.weights, rows.len());
        let Some(row_weights) = row_weights else {
            return weights.iter_mut().zip(tags).for_each(|(weight, tag)| *weight = (tag >> 1).into());
        };
        let real = first(&mut self.values, rows.len());
        gather(simd, row_weights, rows, real, |weight| weight);
        real.iter_mut().zip(tags).for_each(|(real, tag)| *real *= f64::from((tag >> 1) as i32));
        let scale = scale_under(sum(real), Cell::weight_bits(self.count_bits));
        weights.iter_mut().zip(real).for_each(|(weight, real)| *weight = round(larger(*real * scale, 1.0)));
        self.weight_scale = scale;
    }

    #[inline(always)]
    fn set_values<S: Simd>(&mut self, simd: S, outputs: &[Vec<f64>], rows: &[u32], centred: bool) {
        let (values, weights) =
            (first(&mut self.values, rows.len() * outputs.len()), &self.weights[..rows.len()]);
        for (values, output) in values.chunks_exact_mut(rows.len()).zip(outputs) {
            let centre = if centred { output[rows[0] as usize] } else { 0.0 };
            self.centre = centre;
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
            self.ends.extend((self.total.len() > SUMS).then_some(self.total.len()));
            let lane_of_class = first(&mut self.lane_of_class, *classes);
            let (start, mut lanes) = (self.spread.len(), self.total.len());
            self.spread.extend(rows.iter().zip(weights).map(|(&row, &weight)| {
                let lane = &mut lane_of_class[labels[row as usize] as usize];
                if *lane == 0 {
                    (*lane, lanes) = (lanes as u32, lanes + 1);
                }
                (*lane - SUMS as u32, float(weight))
            }));
            // Rows take turns among copies of the totals, so that a run of one class does not wait in line.
            let (copies, old) = (first(&mut self.copies, lanes - SUMS), self.total.len() - SUMS);
            copies[old..].fill([0.0; COPIES]);
            for (row, &(lane, weight)) in self.spread[start..].iter().enumerate() {
                copies[lane as usize][row % COPIES] += weight;
            }
            self.total.extend(copies[old..].iter().map(|copies| copies.iter().sum::<f64>()));
            if *classes <= rows.len() {
                lane_of_class.fill(0);
            } else {
                rows.iter().for_each(|&row| lane_of_class[labels[row as usize] as usize] = 0);
            }
        }
        self.is_bytewise =
            self.is_few && outputs.len() == 1 && (3..=PACKED_CLASSES).contains(&(self.total.len() - SUMS));
        for (cell, (&weight, &(lane, _))) in self.cells.iter_mut().zip(weights.iter().zip(&self.spread)) {
            let sum = if self.is_bytewise {
                packed(lane as usize, weight as u32)
            } else {
                weight * i64::from(lane == 1)
            };
            *cell = Cell::new(sum, weight, 1, self.count_bits);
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
