//! Predicts small trees a block of rows at a time, on byte ranks among their thresholds.

mod inputs;

use super::{Child, Model, Output, Rule, Test, Tree};
use crate::data::{Features, Rows};
use crate::exec::PerWorker;
use crate::kernel::Simd;
use crate::kernel::blend::{Blend, Board, LEAVES, Other, ROWS, add_leaves};
use crate::{Exec, Result, dispatch};
use inputs::{Cuts, Inputs, Latest};

/// A block costs much the same however few rows it has, so smaller batches are always walked.
pub const WORTHWHILE_ROWS: usize = 8;
/// Trees whose leaves are added in one pass.
const BATCH: usize = 4;
/// Planes for the batch's results, then for a tree's partial ones, then for ranks.
const PARTIALS: usize = BATCH;

/// A split by level: marks the rows whose code is in the set.
struct Membership {
    codes: u32,
    set: [u8; 32],
    out: u32,
}

struct Program {
    memberships: Vec<Membership>,
    blends: Vec<Blend>,
    /// Where the leaves' first values start, and how far apart each further set is.
    values: (usize, usize),
}

pub struct Shallow {
    inputs: Inputs,
    /// For each turn at the outputs, its trees in order.
    turns: Vec<Vec<Program>>,
    values: Vec<f64>,
    width: usize,
    /// Blends and memberships in all.
    steps: usize,
    /// About how many steps a row would take to walk every tree, starting and stopping too.
    walked_steps: usize,
}

struct Compiler {
    shallow: Shallow,
    cuts: Cuts,
    first_mark: usize,
}

impl Shallow {
    /// None if a tree has too many leaves or the splits name too many levels.
    pub fn new(model: &Model) -> Option<Self> {
        let most_splits =
            model.trees.iter().map(|tree| tree.splits().len()).max().filter(|&most| most < LEAVES)?;
        let splits = model.trees.iter().map(|tree| tree.splits());
        let rules = splits.flat_map(|splits| (0..splits.len()).map(|split| splits.rule(split)));
        let first_mark = PARTIALS + most_splits / 2 + 1;
        let (inputs, cuts) = Inputs::new(rules, first_mark + most_splits)?;
        let width = model.trees[0].width();
        let turns = (0..model.baseline.len() / width).map(|_| Vec::new()).collect();
        let shallow = Self { inputs, turns, values: Vec::new(), width, steps: 0, walked_steps: 0 };
        let mut compiler = Compiler { shallow, cuts, first_mark };
        model.trees.iter().enumerate().for_each(|(index, tree)| compiler.add(index, tree));
        let mut shallow = compiler.shallow;
        shallow.values.extend([0.0; LEAVES]);
        Some(shallow)
    }

    /// Compares rough times in nanoseconds. A walk reads only the features on a row's paths, so it
    /// wins on a few rows, and where few trees use many features.
    pub(super) fn beats_walking(&self, features: &Features) -> bool {
        let [rankings, lookups] = self.inputs.passes().map(|passes| passes as f64);
        let (rows, blocks) = (features.rows() as f64, features.rows().div_ceil(ROWS) as f64);
        let (ranking, reading) = match features.sparse() {
            Some(_) => (8.0 * blocks, 40.0),
            None => (0.7 * rows, features.count() as f64 * if features.lies_by_row() { 0.15 } else { 1.0 }),
        };
        let by_block = 3.0 * self.steps as f64 * blocks + ranking * rankings + 0.5 * lookups * rows;
        self.inputs.suits(features) && by_block < rows * (1.5 * self.walked_steps as f64 + reading)
    }

    pub(super) fn predict(
        &self,
        baseline: &[f64],
        features: &Features,
        output: Output,
        exec: &Exec,
    ) -> Result<()> {
        let blocks = features.rows().div_ceil(ROWS);
        let task_rows = ROWS * blocks.div_ceil(8 * exec.threads()).min(16);
        let scratch = PerWorker::new(exec);
        let make = || (Board::new(self.inputs.planes), Latest::new(), vec![0.0; ROWS * baseline.len()]);
        let predict_task = |(task, out): (usize, &mut [f64]), worker| {
            scratch.with(worker, make, |(board, latest, raw)| {
                for (block, out) in out.chunks_mut(ROWS * output.width).enumerate() {
                    exec.check()?;
                    let (first, count) = (task * task_rows + block * ROWS, out.len() / output.width);
                    let raw = &mut raw[..count * baseline.len()];
                    dispatch!(simd => {
                        self.inputs.write(simd, features, &Rows::Range(first..first + count), board, latest);
                        self.sum(simd, baseline, board, raw);
                    });
                    (output.finish)(raw, out);
                }
                Ok(())
            })
        };
        let tasks = output.values.chunks_mut(task_rows * output.width).enumerate();
        exec.map_if(blocks > 2, tasks, predict_task).into_iter().collect()
    }

    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, baseline: &[f64], board: &mut Board, raw: &mut [f64]) {
        let count = (raw.len() / baseline.len()).next_multiple_of(8);
        let mut totals = vec![0.0; ROWS * self.width];
        for (turn, programs) in self.turns.iter().enumerate() {
            for (totals, &start) in totals.chunks_exact_mut(ROWS).zip(&baseline[turn * self.width..]) {
                totals.fill(start);
            }
            for batch in programs.chunks(BATCH) {
                for (result, program) in batch.iter().enumerate() {
                    for Membership { codes, set, out } in &program.memberships {
                        board.mark_members(simd, *codes as usize, set, *out as usize);
                    }
                    board.run(simd, &program.blends, result);
                }
                for (lane, totals) in totals.chunks_exact_mut(ROWS).enumerate() {
                    let leaves = |tree: usize| &board.0[tree];
                    let values = |tree: usize| {
                        let (start, apart) = batch[tree].values;
                        self.values[start + lane * apart..].first_chunk().expect("padded")
                    };
                    if batch.len() == BATCH {
                        add_leaves::<BATCH>(
                            std::array::from_fn(leaves),
                            std::array::from_fn(values),
                            &mut totals[..count],
                        );
                    } else {
                        (0..batch.len()).for_each(|tree| {
                            add_leaves([leaves(tree)], [values(tree)], &mut totals[..count])
                        });
                    }
                }
            }
            for (lane, totals) in totals.chunks_exact(ROWS).enumerate() {
                raw.chunks_exact_mut(baseline.len())
                    .zip(totals)
                    .for_each(|(row, &total)| row[turn * self.width + lane] = total);
            }
        }
    }
}

impl Compiler {
    fn add(&mut self, index: usize, tree: &Tree) {
        let turn = index % self.shallow.turns.len();

        let mut program =
            Program { memberships: Vec::new(), blends: Vec::new(), values: (self.shallow.values.len(), 0) };
        let mut records = Vec::new();
        self.compile(tree, tree.splits().root(), PARTIALS as u16, &mut program, &mut records);
        program.values.1 = records.len();
        for lane in 0..tree.width() {
            self.shallow.values.extend(records.iter().map(|&record| tree.values(record)[lane]));
        }
        self.shallow.steps += program.blends.len() + program.memberships.len();
        self.shallow.walked_steps += records.len().ilog2() as usize + 3;
        self.shallow.turns[turn].push(program);
    }

    /// Returns a leaf's number, or None once a split's result will be the latest. The result
    /// before it is set aside in plane `aside`, and later planes are unused.
    fn compile(
        &mut self,
        tree: &Tree,
        node: Child,
        aside: u16,
        program: &mut Program,
        records: &mut Vec<usize>,
    ) -> Option<u8> {
        let split = match node {
            Child::Split(split) => split,
            Child::Leaf(record) => {
                records.push(record);
                return Some((records.len() - 1) as u8);
            }
        };
        let [left, right] = tree.splits().children(split);
        let left = self.compile(tree, left, aside, program, records);
        let right = self.compile(tree, right, aside + u16::from(left.is_none()), program, records);
        let (other, is_left) = match (left, right) {
            (Some(left), Some(right)) => (Other::Fresh(aside, [left, right]), false),
            (None, Some(right)) => (Other::Leaf(right), false),
            (Some(left), None) => (Other::Leaf(left), true),
            (None, None) => (Other::Plane(aside + 1), true),
        };
        let Rule { feature, test, missing_right } = tree.splits().rule(split);
        let inputs = &mut self.shallow.inputs;
        let blend = match test {
            Test::Threshold(threshold) => {
                let (test, cut) = inputs.for_threshold(&self.cuts, feature, threshold, missing_right);
                Blend { test, cut, flipped: is_left, other }
            }
            Test::Levels(codes) => {
                let (codes, set) = inputs.for_levels(feature, &codes);
                let out = (self.first_mark + program.memberships.len()) as u32;
                program.memberships.push(Membership { codes, set, out });
                Blend { test: out, cut: 0, flipped: is_left != missing_right, other }
            }
        };
        program.blends.push(blend);
        None
    }
}
