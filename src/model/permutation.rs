//! How much worse each tree does on its held-out rows when a column is shuffled among them.
//!
//! A tree's rows are shuffled once and cut into blocks. Within a block, each column is rotated by
//! a random step, so every row gets the value of another, any one as likely as the next. Only the
//! rows whose path tests the column, and whose value changes, go down the tree again.

use rustc_hash::FxHashMap;

use super::{Child, Model, Rule, Splits, Tree, likeliest};
use crate::data::{Features, Rows, Table, Target};
use crate::error::ensure;
use crate::exec::PerWorker;
use crate::kernel::walk::{Block, walk};
use crate::rng::{Purpose, Rng};
use crate::{Exec, Result};

const BLOCK_VALUES: usize = 1 << 16;
const LEAST_BLOCK_ROWS: usize = 64;
/// In a tree of this few features, nearly every path tests them all.
const FEW_FEATURES: usize = 12;

/// The loss is the squared error, summed over the outputs, or 1 if any class is wrong.
pub struct Permutation<'a> {
    pub target: &'a Target,
    /// What each output's error is multiplied by before it is squared.
    pub scales: &'a [f64],
    /// Each row's weight in the mean loss.
    pub weights: Option<&'a [f64]>,
    /// The rows that a tree was not grown on.
    pub held_out: &'a (dyn Fn(usize) -> Result<Vec<u32>> + Sync),
    pub seed: u64,
}

/// One tree's mean loss, and its rise for each feature that the tree tests.
#[derive(Debug, PartialEq)]
pub struct Rises {
    pub loss: f64,
    pub by_feature: Vec<(usize, f64)>,
}

impl Model {
    /// For each tree of a forest, or None if it has too few held-out rows to shuffle.
    pub fn permutation_rises(
        &self,
        table: &Table,
        query: &Permutation,
        exec: &Exec,
    ) -> Result<Vec<Option<Rises>>> {
        let (rows, target) = (table.rows(), query.target);
        let fits = match target {
            Target::Values(outputs) => {
                query.scales.len() == outputs.len() && outputs.iter().all(|y| y.len() == rows)
            }
            Target::Classes(outputs) => outputs.iter().all(|output| output.labels.len() == rows),
        };
        ensure!(
            fits && query.weights.is_none_or(|weights| weights.len() == rows)
                && self.trees.iter().all(|tree| tree.width() == target.width()),
            "y and sample_weight must fit the rows of X and the outputs of the forest."
        );
        // Rows that had no weight in training need not make sense, and are never held out.
        let (features, buffers) = (self.schema.bind(table, &Rows::List(&[]), exec)?, PerWorker::new(exec));
        exec.try_map(self.trees.iter().enumerate(), |(index, tree), worker| {
            let mut held_out = (query.held_out)(index)?;
            ensure!(held_out.iter().all(|&row| (row as usize) < rows), "A held-out row is not in X.");
            let mut rng = Rng::new(query.seed, Purpose::Shuffle, index);
            (0..held_out.len()).for_each(|at| _ = rng.draw(&mut held_out, at));
            buffers.with(worker, Vec::new, |values| {
                Judge::new(tree, query).run(&features, &held_out, values, rng, exec)
            })
        })
    }
}

/// A tree over just the features that it tests, whose leaf `2s + side` is a child of split `s`.
struct Judge<'a> {
    tree: &'a Tree,
    query: &'a Permutation<'a>,
    splits: Splits,
    features: Vec<usize>,
    slots: FxHashMap<usize, usize>,
    parents: Vec<u32>,
    /// Each leaf's record in `tree`.
    records: Vec<u32>,
    /// By record and output, in classification.
    guesses: Vec<u32>,
}

impl<'a> Judge<'a> {
    fn new(tree: &'a Tree, query: &'a Permutation) -> Self {
        let (old, mut splits, mut features, mut slots) =
            (tree.splits(), Splits::default(), Vec::new(), FxHashMap::default());
        for rule in (0..old.len()).map(|split| old.rule(split)) {
            let feature = *slots.entry(rule.feature).or_insert_with(|| {
                features.push(rule.feature);
                features.len() - 1
            });
            splits.push(&Rule { feature, ..rule });
        }
        let (mut parents, mut records) = (vec![0; old.len()], vec![0; 2 * old.len() + 1]);
        for (place, child) in old.nodes().skip(1).enumerate() {
            match child {
                Child::Split(split) => parents[split] = place as u32 / 2,
                Child::Leaf(record) => records[place] = record as u32,
            }
            splits.set_child(place / 2, place % 2, child.split().map_or(Child::Leaf(place), Child::Split));
        }
        let (counts, mut guesses) = (query.target.class_counts(), Vec::new());
        for mut shares in (0..tree.records()).map(|record| tree.values(record)) {
            guesses.extend(
                counts.iter().map(|&count| likeliest(shares.split_off(..count).expect("checked")) as u32),
            );
        }
        Self { tree, query, splits, features, slots, parents, records, guesses }
    }

    fn run(
        &self,
        features: &Features,
        rows: &[u32],
        values: &mut Vec<f64>,
        mut rng: Rng,
        exec: &Exec,
    ) -> Result<Option<Rises>> {
        let weight = |row: u32| self.query.weights.map_or(1.0, |weights| weights[row as usize]);
        let total: f64 = rows.iter().map(|&row| weight(row)).sum();
        if rows.len() < 2 || total <= 0.0 {
            return Ok(None);
        }
        let width = self.features.len().max(1);
        let blocks = (rows.len() / (BLOCK_VALUES / width).max(LEAST_BLOCK_ROWS)).max(1);
        let (mut loss, mut rises) = (0.0, vec![0.0; self.features.len()]);
        let (mut leaves, mut moved, mut affected) = (Vec::new(), Vec::new(), vec![Vec::new(); width]);
        let (mut changed, mut swaps) = (Vec::new(), Vec::new());
        for block in 0..blocks {
            exec.check()?;
            let rows = &rows[block * rows.len() / blocks..(block + 1) * rows.len() / blocks];
            let (has_missing, all) = (self.read(features, rows, values), Rows::Range(0..rows.len()).to_vec());
            let truths = self.query.target.select(rows);
            walk(&[&self.splits], Block { values, width, has_missing }, &all, &mut leaves);
            let losses: Vec<f64> =
                all.iter().zip(&leaves).map(|(&at, &leaf)| self.loss(&truths, at, leaf)).collect();
            let weights: Vec<f64> = rows.iter().map(|&row| weight(row)).collect();
            loss += losses.iter().zip(&weights).map(|(loss, weight)| loss * weight).sum::<f64>();
            if width > FEW_FEATURES {
                self.list_by_feature(&leaves[..rows.len()], &mut affected);
            }
            for (slot, rise) in rises.iter_mut().enumerate() {
                let (step, cell) = (1 + rng.below(rows.len() - 1), |at: u32| at as usize * width + slot);
                changed.clear();
                swaps.clear();
                for &at in if width > FEW_FEATURES { &affected[slot] } else { &all } {
                    let donor = at as usize + step;
                    let given = values[cell(donor.checked_sub(rows.len()).unwrap_or(donor) as u32)];
                    if given.to_bits() != values[cell(at)].to_bits() {
                        changed.push(at);
                        swaps.push(given);
                    }
                }
                if changed.is_empty() {
                    continue;
                }
                let mut swap = |values: &mut [f64]| {
                    changed
                        .iter()
                        .zip(&mut swaps)
                        .for_each(|(&at, other)| std::mem::swap(&mut values[cell(at)], other));
                };
                swap(values);
                walk(&[&self.splits], Block { values, width, has_missing }, &changed, &mut moved);
                swap(values);
                for (&at, &leaf) in changed.iter().zip(&moved) {
                    *rise += weights[at as usize] * (self.loss(&truths, at, leaf) - losses[at as usize]);
                }
            }
        }
        let by_feature =
            self.features.iter().zip(rises).map(|(&feature, rise)| (feature, rise / total)).collect();
        Ok(Some(Rises { loss: loss / total, by_feature }))
    }

    /// Copies the tested features of `rows`, row by row, and returns whether any is missing.
    fn read(&self, features: &Features, rows: &[u32], values: &mut Vec<f64>) -> bool {
        let width = self.features.len().max(1);
        values.clear();
        values.resize(rows.len() * width, 0.0);
        if let Some(sparse) = features.sparse() {
            for (&row, out) in rows.iter().zip(values.chunks_mut(width)) {
                sparse.visit(row as usize, |feature, value| {
                    self.slots.get(&feature).into_iter().for_each(|&slot| out[slot] += value)
                });
            }
        }
        let views: Vec<_> = self
            .features
            .iter()
            .enumerate()
            .filter_map(|(slot, &feature)| Some((slot, features.dense(feature)?)))
            .collect();
        let mut column = [0.0; 128];
        for (rows, out) in rows.chunks(column.len()).zip(values.chunks_mut(column.len() * width)) {
            for (slot, view) in &views {
                view.read(&Rows::List(rows), &mut column);
                out.chunks_exact_mut(width).zip(&column).for_each(|(out, &value)| out[*slot] = value);
            }
        }
        values.iter().fold(false, |any, value| any | value.is_nan())
    }

    /// Lists, for each feature, the places of the rows whose path tests it.
    fn list_by_feature(&self, leaves: &[u32], affected: &mut [Vec<u32>]) {
        affected.iter_mut().for_each(Vec::clear);
        for (at, &leaf) in (0..).zip(leaves) {
            let above = |&split: &usize| (split > 0).then(|| self.parents[split] as usize);
            for split in std::iter::successors(Some(leaf as usize / 2), above) {
                let rows = &mut affected[self.splits.feature(split)];
                if rows.last() != Some(&at) {
                    rows.push(at);
                }
            }
        }
    }

    #[inline(always)]
    fn loss(&self, truths: &Target, at: u32, leaf: u32) -> f64 {
        let (at, record) = (at as usize, self.records[leaf as usize] as usize);
        match truths {
            Target::Values(outputs) => {
                let errors = outputs.iter().zip(self.tree.values(record)).map(|(y, guess)| y[at] - guess);
                errors.zip(self.query.scales).map(|(error, scale)| (error * scale).powi(2)).sum()
            }
            Target::Classes(outputs) => {
                let pairs = outputs.iter().zip(&self.guesses[record * outputs.len()..]);
                f64::from(pairs.fold(false, |wrong, (y, &guess)| wrong | (y.labels[at] != guess)))
            }
        }
    }
}
