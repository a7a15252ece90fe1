//! Bounds the score of every column at once, from its ladders.
//!
//! Invariant: no cut scores over its column's bound, whatever was rounded on the way.

use std::cmp::Reverse;

use super::Ground;
use super::ladder::Ladders;
use super::question::Question;
use super::summary::first;
use crate::data::codes::Codes;
use crate::kernel::cells::{SUMS, WEIGHT};
use crate::kernel::climb::{LANES, NO_CUT, climb, tread};
use crate::kernel::math::{float, fold, larger, round, scale_under};
use crate::{Exec, Result, dispatch, room};

/// What is worth sharing among threads, in rungs.
const PARALLEL_RUNGS: usize = 1 << 15;
/// What things cost, in rungs: a row's treads, and searching a value of a column
/// of bytes, a value of a finer one, and an entry of a sparse one.
const ROW_COST: f64 = 16.0;
const BYTE_COST: f64 = 2.0;
const FINE_COST: f64 = 9.0;
const ENTRY_COST: f64 = 24.0;

/// The ladders of all columns, in a rack for each thread.
pub struct Racks {
    racks: Vec<Rack>,
    /// Features that split by levels, and so have no bound.
    unbounded: Vec<u32>,
    rows: usize,
    rungs: usize,
    /// A node of fewer rows is quicker to search without bounds.
    pub from_rows: usize,
}

/// Ladders side by side with others of about their length. Shorter ones go on with a row of no weight.
struct Rack {
    rungs: Vec<[u32; LANES]>,
    lengths: Vec<usize>,
    features: Vec<u32>,
}

/// One thread's memory.
#[derive(Default)]
pub struct Treads {
    /// By row, and clear between nodes.
    by_row: Vec<i64>,
    weights: Vec<f64>,
    distances: Vec<f64>,
    /// For each rack, each ladder's rough score.
    scores: Vec<Vec<f32>>,
}

/// How rough scores relate to true ones.
#[derive(Clone, Copy)]
pub struct Roughness {
    scale: f64,
    noise: f64,
}

impl Roughness {
    pub fn bound(self, rough: f32) -> f64 {
        (f64::from(rough).sqrt() + self.noise).powi(2) * self.scale
    }

    /// No lower rough score has a bound that reaches `score`.
    pub fn floor(self, score: f64) -> f32 {
        (0.9999 * ((score.max(0.0) / self.scale).sqrt() - self.noise).max(0.0).powi(2)) as f32
    }
}

impl Rack {
    fn new(ground: &Ground, features: impl Iterator<Item = u32>, exec: &Exec) -> Result<Self> {
        let (rows, mut ladders) = (ground.data.rows().len(), Ladders::default());
        let (mut all, mut parts) = (Vec::new(), Vec::new());
        for (turn, feature) in features.enumerate() {
            let column = &ground.columns[feature as usize];
            if turn % 256 == 0 || column.ranks.bytes() > 1 << 14 {
                exec.check()?;
            }
            ladders.visit(column, rows, None, |ladder| {
                parts.push((all.len(), ladder.rungs.len() as u32, feature));
                let rungs = ladder.rungs.iter().enumerate();
                all.extend(rungs.map(|(at, rung)| rung.0 | if ladder.ends_value(at) { 0 } else { NO_CUT }));
            });
        }
        parts.sort_unstable_by_key(|part| Reverse(part.1));
        let lengths: Vec<usize> = parts.iter().step_by(LANES).map(|part| part.1 as usize).collect();
        let mut rungs = vec![[rows as u32 | NO_CUT; LANES]; lengths.iter().sum()];
        let mut rest = &mut rungs[..];
        for (parts, &length) in parts.chunks(LANES).zip(&lengths) {
            let out = rest.split_off_mut(..length).expect("room for every ladder");
            for (lane, &(start, length, _)) in parts.iter().enumerate() {
                out.iter_mut().zip(&all[start..][..length as usize]).for_each(|(out, &row)| out[lane] = row);
            }
        }
        Ok(Self { rungs, lengths, features: parts.iter().map(|part| part.2).collect() })
    }
}

impl Racks {
    /// None if no node would gain by them.
    pub fn new(ground: &Ground, exec: &Exec) -> Result<Option<Self>> {
        let (rows, count) = (ground.data.rows().len(), ground.columns.len());
        let is_bounded = |feature: &u32| ground.evidence[*feature as usize].is_none();
        let unbounded: Vec<u32> = (0..count as u32).filter(|feature| !is_bounded(feature)).collect();
        // The best feature is searched anyway, and these by one thread.
        let (mut saved, mut values) = (-ROW_COST - FINE_COST * (1 + unbounded.len()) as f64, 0);
        for feature in (0..count as u32).filter(is_bounded) {
            let column = &ground.columns[feature as usize];
            let (cost, stored) = match &column.ranks {
                Codes::Bytes(_) => (BYTE_COST, rows),
                Codes::Sparse { entries, .. } => (ENTRY_COST, entries.len()),
                _ => (FINE_COST, rows),
            };
            (saved, values) =
                (saved + cost * stored as f64 / rows as f64, values + column.nonzeros(rows).min(stored));
        }
        if saved * rows as f64 <= 2.0 * values as f64 || rows >= NO_CUT as usize {
            return Ok(None);
        }
        room::ensure(8.0 * values as f64, || "Sorting the rows by each column of X".into())?;
        let parts = exec.threads().min(count.div_ceil(LANES));
        let racks = exec.try_map(0..parts, |part, _| {
            let own = (0..count as u32).filter(|&feature| feature as usize / LANES % parts == part);
            Rack::new(ground, own.filter(is_bounded), exec)
        })?;
        let rungs = racks.iter().map(|rack| LANES * rack.rungs.len()).sum::<usize>();
        let from_rows = (rungs as f64 / saved) as usize;
        Ok(Some(Self { racks, unbounded, rows, rungs, from_rows }))
    }

    /// Sets the rough scores of a node that has one lane of sums, on all threads if there is an
    /// `exec`. None if its weights are too uneven.
    pub fn score(&self, node: &Question, treads: &mut Treads, exec: Option<&Exec>) -> Option<Roughness> {
        let (roughness, [total, least]) = dispatch!(_ => treads.set(node, self.rows))?;
        let Treads { by_row, scores, .. } = treads;
        scores.resize(self.racks.len(), Vec::new());
        let score_rack = |(rack, scores): (&Rack, &mut Vec<f32>), _| {
            let (mut rest, scores) = (&rack.rungs[..], first(scores, LANES * rack.lengths.len()));
            dispatch!(simd => for (out, &length) in scores.as_chunks_mut().0.iter_mut().zip(&rack.lengths) {
                *out = climb(simd, rest.split_off(..length).expect("every rung"), by_row, total, least);
            })
        };
        let racks = self.racks.iter().zip(scores);
        match exec.filter(|_| self.rungs >= PARALLEL_RUNGS) {
            Some(exec) => drop(exec.map_if(true, racks, score_rack)),
            None => racks.for_each(|rack| score_rack(rack, 0)),
        }
        node.rows.iter().for_each(|&row| by_row[row as usize] = 0);
        Some(roughness)
    }

    /// The highest rough score, or 0.
    pub fn top(&self, treads: &Treads) -> f32 {
        let scores =
            self.racks.iter().zip(&treads.scores).map(|(rack, scores)| &scores[..rack.features.len()]);
        // Floats that are not negative sort as their bits do.
        let top = |scores: &[f32]| dispatch!(_ => scores.iter().fold(0, |top, score| top.max(score.to_bits() as i32)));
        f32::from_bits(scores.map(top).fold(0, i32::max) as u32)
    }

    /// Shows each ladder's rough score and feature, if the score reaches `floor`.
    pub fn visit_from(&self, treads: &Treads, floor: f32, mut visit: impl FnMut(f32, u32)) {
        const BLOCK: usize = 32;
        for (rack, scores) in self.racks.iter().zip(&treads.scores) {
            for (scores, features) in scores.chunks(BLOCK).zip(rack.features.chunks(BLOCK)) {
                if scores.iter().fold(false, |any, &score| any | (score >= floor)) {
                    let reaching = scores.iter().zip(features).filter(|(score, _)| **score >= floor);
                    reaching.for_each(|(&score, &feature)| visit(score, feature));
                }
            }
        }
    }

    pub fn unbounded(&self) -> &[u32] {
        &self.unbounded
    }
}

impl Treads {
    /// Rounds the rows' weights and distances from the mean to 32 bits. Also returns the total weight,
    /// and the least of a side.
    #[inline(always)]
    fn set(&mut self, node: &Question, all_rows: usize) -> Option<(Roughness, [i32; 2])> {
        const BITS: u32 = 30;
        const LIGHTEST: f64 = 64.0;
        let (summary, count) = (node.summary, node.rows.len());
        let (weights, distances) = (first(&mut self.weights, count), first(&mut self.distances, count));
        let (weight, mean) = (summary.total[WEIGHT], summary.total[SUMS] / summary.total[WEIGHT]);
        for (cell, (weight, distance)) in summary.cells().iter().zip(weights.iter_mut().zip(&mut *distances))
        {
            *weight = float((cell.0[0] as u64 >> summary.count_bits) as i64);
            *distance = float(cell.0[1]) - *weight * mean;
        }
        let (weight_scale, spread) = (scale_under(weight, BITS), fold(distances, f64::abs, |a, b| a + b));
        let lightest = (weight - fold(weights, |own| weight - own, larger)) * weight_scale;
        if lightest < LIGHTEST || spread == 0.0 {
            return None;
        }
        let by_row = first(&mut self.by_row, (all_rows + 1).next_power_of_two());
        // Rounding the running sum keeps the distances' total at 0. It has finer units, which are exact.
        const FINER: u32 = 20;
        let (scale, mut running, mut before, mut total) = (scale_under(spread, BITS), 0, 0, 0);
        let fine_scale = scale * f64::from(1 << FINER);
        for (&row, (weight, distance)) in node.rows.iter().zip(weights.iter().zip(&*distances)) {
            running += round(distance * fine_scale);
            let (rounded, weight) = (running >> FINER, round(weight * weight_scale));
            by_row[row as usize] = tread((rounded - before) as i32, weight as i32);
            (before, total) = (rounded, total + weight);
        }
        // A score's root moves by no more than that of the errors' own sum of squares. What they
        // do not cancel, and what floats lose here and in the search, is an error in the lightest side.
        let lost = before.abs() as f64 + (spread + summary.total[SUMS].abs()) * scale * 2f64.powi(-48);
        let noise = (2.0 * (count as f64).sqrt() + 2.0 * lost) / (lightest * total as f64).sqrt();
        let slack = 1.0001 + 2.0 / lightest;
        let least = larger(node.least.count * (lightest - 1.0), node.least.weight * weight_scale / slack);
        let scale = slack * (weight * weight_scale / scale).powi(2);
        Some((Roughness { scale, noise }, [total as i32, least.min(total as f64) as i32]))
    }
}
