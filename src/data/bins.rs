//! Features as bins for boosting, a column at a time.

use serde::{Deserialize, Serialize};

use super::codes::Codes;
use super::cuts::Reader;
use super::features::{ByColumn, Values};
use super::{Features, Rows, Schema, View};
use crate::kernel::Simd;
use crate::kernel::rank::{Float, Ladder};
use crate::rng::marked;
use crate::{Exec, Result, dispatch, room};

pub(super) const TASK_ROWS: usize = 8192;
pub(super) const BLOCK_ROWS: usize = 256;

/// How one feature is binned. Missing values take the bin after the last.
#[derive(Clone, Serialize, Deserialize)]
pub struct Edges {
    pub feature: usize,
    pub cuts: Vec<f64>,
    /// Bin `i` is level code `i`, and splits take subsets of them.
    pub by_level: bool,
}

impl Edges {
    /// A bin for each code of a feature that splits by subsets of levels, and otherwise its `cuts`.
    pub(super) fn of(
        feature: usize,
        schema: &Schema,
        cuts: impl FnOnce() -> Option<Vec<f64>>,
    ) -> Option<Self> {
        let between_codes = |codes| (1..codes).map(|code| code as f64 - 0.5).collect();
        let by_level = schema.unordered_codes(feature).map(between_codes);
        Some(Self { feature, by_level: by_level.is_some(), cuts: by_level.or_else(cuts)? })
    }

    /// How many levels it has, if it splits by subsets of them. Pooled ones count one by one.
    pub fn levels(&self, schema: &Schema) -> Option<usize> {
        schema.levels(self.feature).filter(|_| self.by_level).map(|levels| levels.iter().len())
    }

    pub fn missing_bin(&self) -> usize {
        self.cuts.len() + 1
    }

    fn bin(&self, value: f64) -> u32 {
        (match value {
            _ if value.is_nan() => self.missing_bin(),
            code if self.by_level => (code as usize).min(self.cuts.len()),
            _ => self.cuts.partition_point(|&cut| cut < value),
        }) as u32
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Binning {
    pub max_bins: usize,
    /// Features that cannot leave this many rows on both sides of a split may be left out.
    pub least_rows: usize,
    pub seed: u64,
}

#[derive(Clone, Serialize, Deserialize)]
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
        // Bins are kept by column, and again in the order in which the learner reads them.
        room::ensure(2.0 * columns.least_bytes(), || "Binning X".into())?;
        let (mut rng, size) = binning.sample(columns.rows.len());
        let sample = marked(rng.marks(size, columns.rows.len()));
        let reader = Reader::new(&columns.rows, weights, &sample);
        let amounts = reader.amounts();
        let to_cut = |feature| {
            let values = schema.unordered_codes(feature).is_none().then(|| columns.get(feature));
            values.filter(|values| values.len() >= binning.least_nonzero())
        };
        let edges = |(feature, counted): (usize, Option<_>)| {
            Edges::of(feature, schema, || {
                binning.cuts(amounts, counted?, || reader.sample(&columns.get(feature)))
            })
        };
        let cuts = |edges: &[Edges]| edges.iter().map(|edges| edges.cuts.len()).sum::<usize>();
        let batches = exec.try_map(columns.batches(), |batch, _| {
            let counted = reader.count(&batch.clone().map(to_cut).collect::<Vec<_>>(), &binning);
            let edges: Vec<_> = batch.zip(counted).filter_map(edges).collect();
            room::ensure_next_steps(64 * cuts(&edges), exec, "binning X").map(|()| edges)
        })?;
        let edges: Vec<_> = batches.into_iter().flatten().collect();
        room::ensure(12.0 * cuts(&edges) as f64, || "Binning X".into())?;
        Self::apply(&columns, edges, exec)
    }

    /// Bins other rows at the same edges.
    pub fn like(&self, features: &Features, rows: Rows, exec: &Exec) -> Result<Self> {
        Self::at(&self.edges, features, rows, exec)
    }

    pub fn at(edges: &[Edges], features: &Features, rows: Rows, exec: &Exec) -> Result<Self> {
        Self::apply(&features.by_column(rows), edges.to_vec(), exec)
    }

    pub fn bytes(&self) -> usize {
        self.columns.iter().map(Codes::bytes).sum::<usize>()
            + self.edges.iter().map(|edges| size_of::<(Edges, Codes)>() + 8 * edges.cuts.len()).sum::<usize>()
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
