//! Features as bins for boosting: by column for partitions, and by row for histograms.

use super::codes::Codes;
use super::cuts::Cutter;
use super::features::{ByColumn, Values};
use super::{Features, Rows, Schema, View};
use crate::kernel::Simd;
use crate::kernel::fill::MAX_PANEL;
use crate::kernel::rank::{Float, Ladder};
use crate::{Exec, Result, dispatch};

const TASK_ROWS: usize = 8192;
const BLOCK_ROWS: usize = 256;

/// How one feature is binned. Missing values take the bin after the last.
#[derive(Clone)]
pub struct Edges {
    pub feature: usize,
    pub cuts: Vec<f64>,
    /// Bin `i` is level code `i`, and splits take subsets of them.
    pub by_level: bool,
}

impl Edges {
    pub fn missing_bin(&self) -> usize {
        self.cuts.len() + 1
    }

    fn bin(&self, value: f64) -> u32 {
        (if value.is_nan() { self.missing_bin() } else { self.cuts.partition_point(|&cut| cut < value) })
            as u32
    }
}

#[derive(Clone, Copy)]
pub struct Binning {
    pub max_bins: usize,
    /// Features that cannot leave this many rows on both sides of a split may be left out.
    pub least_rows: usize,
    pub seed: u64,
}

pub struct Bins {
    pub rows: usize,
    pub edges: Vec<Edges>,
    pub columns: Vec<Codes>,
}

impl Bins {
    /// `weights` has one entry for each of `rows`.
    pub fn fit(
        features: &Features,
        schema: &Schema,
        rows: Rows,
        weights: Option<&[f64]>,
        binning: Binning,
        exec: &Exec,
    ) -> Result<Self> {
        let columns = features.by_column(rows);
        let cutter = Cutter::new(&columns.rows, weights, binning.max_bins, binning.least_rows, binning.seed);
        let edges = |feature| match schema.unordered_codes(feature) {
            Some(codes) => Some(Edges {
                feature,
                cuts: (1..codes).map(|code| code as f64 - 0.5).collect(),
                by_level: true,
            }),
            None => Some(Edges { feature, cuts: cutter.cuts(&columns.get(feature))?, by_level: false }),
        };
        let batches =
            exec.try_map(columns.batches(), |batch, _| Ok(batch.filter_map(edges).collect::<Vec<_>>()))?;
        Self::apply(&columns, batches.into_iter().flatten().collect(), exec)
    }

    /// Bins other rows at the same edges.
    pub fn like(&self, features: &Features, rows: Rows, exec: &Exec) -> Result<Self> {
        Self::apply(&features.by_column(rows), self.edges.clone(), exec)
    }

    fn apply(source: &ByColumn, edges: Vec<Edges>, exec: &Exec) -> Result<Self> {
        let rows = &source.rows;
        let mut columns = exec.try_map(&edges, |edges, _| {
            Ok(match source.get(edges.feature) {
                Values::Dense(_) if edges.missing_bin() < 256 => Codes::Bytes(vec![0; rows.len()]),
                Values::Dense(view) => {
                    Codes::dense(view.to_vec(rows).into_iter().map(|value| edges.bin(value)).collect())
                }
                Values::Sparse(entries) => Codes::sparse(
                    entries.iter().map(|&(row, value)| (row, edges.bin(value))),
                    edges.bin(0.0),
                    rows.len(),
                ),
            })
        })?;
        // Byte columns are written in tiles, so that a table of rows is read only once.
        let (mut rankers, mut outputs) = (Vec::new(), Vec::new());
        for (edges, codes) in edges.iter().zip(&mut columns) {
            if let (Values::Dense(view), Codes::Bytes(bytes), ..256) =
                (source.get(edges.feature), codes, edges.missing_bin())
            {
                rankers.push(Ranker {
                    view,
                    ladder: Ladder::new(&edges.cuts),
                    missing: edges.missing_bin() as u8,
                });
                outputs.push(bytes.chunks_mut(TASK_ROWS));
            }
        }
        let mut tiles = Vec::new();
        for rows in rows.chunks(TASK_ROWS) {
            for (rankers, outputs) in rankers.chunks(64).zip(outputs.chunks_mut(64)) {
                tiles.push((
                    rows.clone(),
                    rankers,
                    outputs.iter_mut().flat_map(Iterator::next).collect::<Vec<_>>(),
                ));
            }
        }
        exec.try_map(tiles, |(rows, rankers, mut outputs), _| {
            for (block, rows) in rows.chunks(BLOCK_ROWS).enumerate() {
                for (ranker, out) in rankers.iter().zip(&mut outputs) {
                    let out = &mut out[block * BLOCK_ROWS..];
                    dispatch!(simd => rank_view(simd, ranker.view, &rows, &ranker.ladder, ranker.missing, out));
                }
            }
            Ok(())
        })?;
        Ok(Self { rows: rows.len(), edges, columns })
    }

    /// Divides the columns into groups that are filled and scanned together.
    pub fn groups(&self, exec: &Exec) -> Result<Vec<Group>> {
        let in_panel = |&column: &usize| {
            matches!(self.columns[column], Codes::Bytes(_)) && self.edges[column].missing_bin() < 256
        };
        let (bytes, others): (Vec<usize>, Vec<usize>) = (0..self.columns.len()).partition(in_panel);
        // With few rows the scan is most of the work, and threads share that by group.
        let widest = if self.rows < 4096 { MAX_PANEL / 4 } else { MAX_PANEL };
        let mut groups = Vec::new();
        for columns in evenly(&bytes, bytes.len().div_ceil(widest)) {
            groups.push(self.group(columns, self.panel(columns, exec)?));
        }
        let cells: usize = others.iter().map(|&column| self.edges[column].missing_bin() + 1).sum();
        let lists = (cells / self.rows.max(1024)).clamp(1, 16).next_power_of_two().min(others.len());
        groups.extend(
            exec.try_map(evenly(&others, lists), |columns, _| Ok(self.group(columns, self.listed(columns))))?,
        );
        Ok(groups)
    }

    fn cells(&self, columns: &[usize]) -> Vec<usize> {
        columns.iter().map(|&column| self.edges[column].missing_bin() + 1).collect()
    }

    fn group(&self, columns: &[usize], layout: Layout) -> Group {
        let cells = self.cells(columns);
        Group { columns: columns.to_vec(), starts: running_starts(&cells), cells, layout }
    }

    fn panel(&self, columns: &[usize], exec: &Exec) -> Result<Layout> {
        let width = columns.len();
        let mut bins = vec![0; self.rows * width];
        exec.try_map(bins.chunks_mut(TASK_ROWS * width).enumerate(), |(task, bins), _| {
            for (block, bins) in bins.chunks_mut(BLOCK_ROWS * width).enumerate() {
                for (place, &column) in columns.iter().enumerate() {
                    let Codes::Bytes(bytes) = &self.columns[column] else {
                        unreachable!("panels hold bytes")
                    };
                    let bytes = &bytes[task * TASK_ROWS + block * BLOCK_ROWS..];
                    bins.chunks_exact_mut(width).zip(bytes).for_each(|(row, &bin)| row[place] = bin);
                }
            }
            Ok(())
        })?;
        Ok(Layout::Panel(bins))
    }

    fn listed(&self, columns: &[usize]) -> Layout {
        let mut counts = vec![0; self.rows];
        let usual = columns
            .iter()
            .map(|&column| self.columns[column].visit_unusual(|row, _| counts[row] += 1))
            .collect();
        let starts = running_starts(&counts);
        let (mut ends, mut cells) = (starts.clone(), vec![0; starts[self.rows]]);
        for (&column, first_cell) in columns.iter().zip(running_starts(&self.cells(columns))) {
            self.columns[column].visit_unusual(|row, bin| {
                cells[ends[row]] = first_cell as u32 + bin;
                ends[row] += 1;
            });
        }
        Layout::Listed { starts, cells, usual }
    }
}

/// Columns whose histograms lie end to end, in ascending order of feature.
pub struct Group {
    pub columns: Vec<usize>,
    /// Each column's number of cells, the last of which is for missing values.
    pub cells: Vec<usize>,
    /// Each column's first cell, then the total.
    pub starts: Vec<usize>,
    pub layout: Layout,
}

pub enum Layout {
    /// A byte for each column of each row.
    Panel(Vec<u8>),
    /// Each row's cells, leaving out each column's `usual` bin, which is had by subtraction.
    Listed { starts: Vec<usize>, cells: Vec<u32>, usual: Vec<u32> },
}

struct Ranker<'a> {
    view: View<'a>,
    ladder: Ladder,
    missing: u8,
}

/// Ranks up to 256 rows of a column, in the narrowest float type that holds it exactly.
#[inline(always)]
pub fn rank_view<S: Simd>(simd: S, view: View, rows: &Rows, ladder: &Ladder, missing: u8, out: &mut [u8]) {
    #[inline(always)]
    fn rank_as<S: Simd, F: Float>(
        simd: S,
        view: View,
        rows: &Rows,
        ladder: &Ladder,
        missing: u8,
        out: &mut [u8],
    ) {
        let mut values = [F::default(); BLOCK_ROWS];
        view.read(rows, &mut values);
        ladder.rank(simd, &values[..rows.len()], missing, out);
    }
    if view.dtype().fits_f32() {
        rank_as::<S, f32>(simd, view, rows, ladder, missing, out);
    } else {
        rank_as::<S, f64>(simd, view, rows, ladder, missing, out);
    }
}

fn evenly<T>(items: &[T], parts: usize) -> impl Iterator<Item = &[T]> {
    (0..parts).map(move |part| &items[part * items.len() / parts..(part + 1) * items.len() / parts])
}

fn running_starts(sizes: &[usize]) -> Vec<usize> {
    let mut starts = vec![0; sizes.len() + 1];
    sizes.iter().enumerate().for_each(|(index, size)| starts[index + 1] = starts[index] + size);
    starts
}
