//! Which rows, and which grid points, are in each region as far as their own features go.

use std::ops::Range;

use crate::data::Features;
use crate::kernel::bitmap::{ROWS, each_row, first_rows};
use crate::model::regions::{Marks, Regions};

/// Finds each region's rows, where a split on a slot with no column sends all rows both ways.
pub struct Locator<'a> {
    regions: &'a Regions,
    features: &'a Features<'a>,
    columns: Vec<Option<usize>>,
    both_ways: Vec<bool>,
}

/// A worker's memory for one block.
#[derive(Default)]
pub struct Members {
    marks: Marks,
    bits: Vec<u64>,
}

pub fn blocks(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(ROWS).map(move |first| first..rows.end.min(first + ROWS))
}

impl<'a> Locator<'a> {
    pub fn new(
        regions: &'a Regions,
        features: &'a Features,
        column: impl Fn(usize) -> Option<usize>,
    ) -> Self {
        let columns: Vec<_> = regions.features.iter().map(|&feature| column(feature)).collect();
        let both_ways =
            (0..regions.splits.len()).map(|split| columns[regions.slot(split)].is_none()).collect();
        Self { regions, features, columns, both_ways }
    }

    /// For each region, which of up to 64 rows it has.
    pub fn locate<'b>(&self, block: Range<usize>, Members { marks, bits }: &'b mut Members) -> &'b [u64] {
        bits.resize(self.regions.len(), 0);
        bits[0] = first_rows(block.len());
        marks.answer(self.regions, self.features, &self.columns, block);
        for (split, (division, &both_ways)) in self.regions.splits.iter().zip(&self.both_ways).enumerate() {
            let (whole, right) = (bits[division.region as usize], marks.right[division.rule as usize]);
            let all = u64::from(both_ways).wrapping_neg();
            bits[2 * split + 1..][..2].copy_from_slice(&[whole & (!right | all), whole & (right | all)]);
        }
        bits
    }

    /// For each region, the rows at which a sweep in their order enters it and leaves it, in turn.
    /// Along a grid, most regions are entered once and never left.
    pub fn crossings(&self) -> Crossings {
        let (mut members, mut found, mut inside) =
            (Members::default(), Vec::new(), vec![0; self.regions.len()]);
        for block in blocks(0..self.features.rows()) {
            for (region, (&bits, inside)) in
                self.locate(block.clone(), &mut members).iter().zip(&mut inside).enumerate()
            {
                let changes = (bits ^ (bits << 1 | *inside)) & first_rows(block.len());
                found.extend(each_row(changes).map(|row| (region as u32, (block.start + row) as u32)));
                *inside = bits >> (ROWS - 1);
            }
        }
        found.sort_unstable();
        let mut starts = vec![0; self.regions.len() + 1];
        found.iter().for_each(|&(region, _)| starts[region as usize + 1] += 1);
        (1..starts.len()).for_each(|region| starts[region] += starts[region - 1]);
        Crossings { starts, points: found.into_iter().map(|pair| pair.1).collect() }
    }
}

pub struct Crossings {
    starts: Vec<usize>,
    points: Vec<u32>,
}

impl Crossings {
    /// Each point at which a region is entered, with 1, or left, with -1.
    #[inline(always)]
    pub fn of(&self, region: usize) -> impl Iterator<Item = (usize, f64)> {
        let points = self.points[self.starts[region]..self.starts[region + 1]].iter();
        points.enumerate().map(|(turn, &point)| (point as usize, [1.0, -1.0][turn % 2]))
    }
}
