//! What the trees leave unexplained, and the sets of rows that it is summed over.
//!
//! Additions wait until the next sums are asked for, so that one visit to a tile serves both.

use super::design::{Design, flat};
use super::tree::{Tree, origin};
use crate::kernel::Simd;
use crate::kernel::bitmap::{
    Floats, ROWS, Word, add_together, add_where, between, divide, first_rows, slot, sum_where,
};
use crate::kernel::math::sum_pairs;
use crate::model::posterior::Marker;

/// Words that stay in the first cache, and that are summed in single precision.
const TILE: usize = 64;
/// Up to this many words, loops of one known length save more than skipping empty words would.
const MOST_UNCOMPACTED: usize = 20;
/// A bitmap with more unused words than this gives them back.
const MOST_SLACK: usize = 2048;

/// Names the bitmaps of a split's two children.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Halves(u32);

#[derive(Clone, Copy)]
pub struct Rows {
    pub halves: Halves,
    pub side: u8,
    pub weight: f64,
}

pub struct Residual<'a> {
    design: &'a Design,
    /// A row's residual is its value here, plus `shift`, plus what is `waiting`.
    values: Vec<Floats>,
    shift: f64,
    waiting: Vec<(Cursor, f32)>,
    /// The weighted sum of all residuals, less their `shift`.
    total: f64,
    bitmaps: Vec<[Vec<Word>; 2]>,
    /// For each `Halves`, the latest sum of `values` over its lighter child.
    sums: Vec<f64>,
    unused: Vec<Halves>,
    everything: Rows,
    wanted: Vec<Cursor>,
}

/// How far a pass has come through some rows.
struct Cursor {
    halves: Halves,
    side: u8,
    done: usize,
}

impl Cursor {
    #[inline(always)]
    fn new(rows: Rows) -> Self {
        Self { halves: rows.halves, side: rows.side, done: 0 }
    }

    /// Lets `pass` take some of the remaining words.
    #[inline(always)]
    fn advance<R>(&mut self, bitmaps: &[[Vec<Word>; 2]], pass: impl FnOnce(&mut &[Word]) -> R) -> R {
        let words = &bitmaps[self.halves.0 as usize][usize::from(self.side)];
        let mut rest = &words[self.done..];
        let result = pass(&mut rest);
        self.done = words.len() - rest.len();
        result
    }
}

#[inline(always)]
fn sum_over<S: Simd>(simd: S, rows: &[Word], values: &[Floats]) -> f64 {
    let mut sum = 0.0;
    for mut rows in rows.chunks(TILE) {
        sum += f64::from(sum_where(simd, &mut rows, values, None));
    }
    sum
}

impl<'a> Residual<'a> {
    /// Of no trees, and a target of 0.
    pub fn new(design: &'a Design) -> Self {
        let all = (0..design.words())
            .map(|index| Word { bits: first_rows(design.rows - index * ROWS), index: index as u32 });
        let weight = design.weights.as_ref().map_or(design.rows as f64, |weights| {
            flat(weights).iter().map(|&weight| f64::from(weight)).sum()
        });
        Self {
            design,
            values: vec![Floats::ZERO; design.words()],
            shift: 0.0,
            waiting: Vec::new(),
            total: 0.0,
            bitmaps: vec![[all.collect(), Vec::new()]],
            sums: vec![0.0],
            unused: Vec::new(),
            everything: Rows { halves: Halves(0), side: 0, weight },
            wanted: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn rows_of(&self, tree: &Tree, node: usize) -> Rows {
        origin(node).map_or(self.everything, |(split, side)| tree.splits[split].rows(side))
    }

    #[inline(always)]
    pub fn bitmap(&self, rows: Rows) -> &[Word] {
        &self.bitmaps[rows.halves.0 as usize][usize::from(rows.side)]
    }

    /// Finds the rows of a split whose node has them, and returns those of its lighter child.
    #[inline(always)]
    pub fn divide<S: Simd>(&mut self, simd: S, tree: &mut Tree, at: usize) -> Rows {
        let whole = self.rows_of(tree, tree.splits[at].node as usize);
        let (split, halves) = (&mut tree.splits[at], self.unused.pop().unwrap_or_else(|| self.allocate()));
        let mut both = std::mem::take(&mut self.bitmaps[halves.0 as usize]);
        let mut marker = split.rule.marker(&self.design.columns[split.rule.column as usize].binned);
        let (words, compacts) = (self.bitmap(whole), self.values.len() > MOST_UNCOMPACTED);
        let count = match marker {
            Marker::Between(codes, low, high) => divide(
                words,
                &mut both,
                compacts,
                #[inline(always)]
                |word| between(simd, &codes[word.index as usize], low, high),
            ),
            _ => divide(
                words,
                &mut both,
                compacts,
                #[inline(always)]
                |word| marker.mark(simd, word),
            ),
        };
        both.iter_mut()
            .filter(|words| words.capacity() > words.len() + MOST_SLACK)
            .for_each(Vec::shrink_to_fit);
        split.weights = if let Some(weights) = &self.design.weights {
            // Subtracting the heavier side would leave the lighter one's weight to rounding.
            match sum_over(simd, &both[1], weights) {
                right if 2.0 * right <= whole.weight => [whole.weight - right, right],
                _ => {
                    let left = sum_over(simd, &both[0], weights);
                    [left, whole.weight - left]
                }
            }
        } else {
            [whole.weight - f64::from(count), count.into()]
        };
        (self.bitmaps[halves.0 as usize], split.halves) = (both, Some(halves));
        split.rows(split.lighter())
    }

    #[cold]
    fn allocate(&mut self) -> Halves {
        self.bitmaps.push(Default::default());
        self.sums.push(0.0);
        Halves(self.bitmaps.len() as u32 - 1)
    }

    /// Nothing may be waiting to be added to them.
    #[inline(always)]
    pub fn release(&mut self, bitmaps: &[Halves]) {
        bitmaps.iter().for_each(|&halves| self.unused.push(halves));
    }

    #[inline(always)]
    pub fn add(&mut self, rows: Rows, amount: f32) {
        self.waiting.push((Cursor::new(rows), amount));
        self.total += rows.weight * f64::from(amount);
    }

    #[inline(always)]
    pub fn add_to_all(&mut self, amount: f64) {
        self.shift += amount;
    }

    /// Has the next [`Self::measure`] sum over these rows.
    #[inline(always)]
    pub fn want(&mut self, rows: Rows) {
        self.sums[rows.halves.0 as usize] = 0.0;
        self.wanted.push(Cursor::new(rows));
    }

    #[inline(always)]
    pub fn measure<S: Simd>(&mut self, simd: S) {
        if self.values.len() <= MOST_UNCOMPACTED {
            return self.measure_whole(simd);
        }
        for tile in 1..self.values.len().div_ceil(TILE) + 1 {
            let end = self.values.len().min(tile * TILE);
            let values = &mut self.values[..end];
            for (cursor, amount) in &mut self.waiting {
                cursor.advance(
                    &self.bitmaps,
                    #[inline(always)]
                    |rows| add_where(simd, rows, *amount, values),
                );
            }
            for cursor in &mut self.wanted {
                let sum = cursor.advance(
                    &self.bitmaps,
                    #[inline(always)]
                    |rows| match &self.design.weights {
                        Some(weights) => sum_where(simd, rows, values, Some(weights)),
                        None => sum_where(simd, rows, values, None),
                    },
                );
                self.sums[cursor.halves.0 as usize] += f64::from(sum);
            }
        }
        self.waiting.clear();
        self.wanted.clear();
    }

    /// For one tile, whose bitmaps list every word.
    #[inline(always)]
    fn measure_whole<S: Simd>(&mut self, simd: S) {
        let words = |cursor: &Cursor| &self.bitmaps[cursor.halves.0 as usize][usize::from(cursor.side)][..];
        let (pairs, odd) = self.waiting.as_chunks();
        for [first, second] in pairs {
            add_together(simd, [(words(&first.0), first.1), (words(&second.0), second.1)], &mut self.values);
        }
        if let [last] = odd {
            add_together(simd, [(words(&last.0), last.1)], &mut self.values);
        }
        for cursor in &self.wanted {
            let sum = match &self.design.weights {
                Some(weights) => sum_where(simd, &mut words(cursor), &self.values, Some(weights)),
                None => sum_where(simd, &mut words(cursor), &self.values, None),
            };
            self.sums[cursor.halves.0 as usize] = sum.into();
        }
        self.waiting.clear();
        self.wanted.clear();
    }

    /// The weighted sum over the rows that were last wanted of their split.
    #[inline(always)]
    pub fn measured(&self, rows: Rows) -> f64 {
        self.sums[rows.halves.0 as usize] + rows.weight * self.shift
    }

    #[inline(always)]
    pub fn total(&self) -> f64 {
        self.total + self.everything.weight * self.shift
    }

    /// Makes the additions that are waiting.
    #[inline(always)]
    pub fn catch_up<S: Simd>(&mut self, simd: S) {
        for (Cursor { halves, side, .. }, amount) in self.waiting.drain(..) {
            add_where(
                simd,
                &mut &self.bitmaps[halves.0 as usize][usize::from(side)][..],
                amount,
                &mut self.values,
            );
        }
    }

    /// A word's residuals by slot, if nothing is waiting.
    #[inline(always)]
    pub fn word(&self, index: usize) -> [f32; ROWS] {
        let mut values = self.values[index].0;
        values.iter_mut().for_each(|value| *value += self.shift as f32);
        values
    }

    /// Brings every residual up to date, lets `edit` at them by slot, and sums them afresh.
    #[inline(always)]
    pub fn settle<S: Simd>(&mut self, simd: S, edit: impl FnOnce(&mut [f32])) {
        self.waiting.push((Cursor::new(self.everything), std::mem::take(&mut self.shift) as f32));
        self.catch_up(simd);
        edit(bytemuck::cast_slice_mut(&mut self.values));
        self.want(self.everything);
        self.measure(simd);
        self.total = self.sums[0];
    }

    /// The weighted sum of squares of settled residuals.
    #[inline(always)]
    pub fn squares(&self) -> f64 {
        let values = flat(&self.values);
        match &self.design.weights {
            Some(weights) => {
                sum_pairs(values, flat(weights), |value, weight| f64::from(value).powi(2) * f64::from(weight))
            }
            None => sum_pairs(values, values, |value, _| f64::from(value).powi(2)),
        }
    }

    /// A settled residual.
    pub fn get(&self, row: usize) -> f32 {
        flat(&self.values)[slot(row)]
    }
}
