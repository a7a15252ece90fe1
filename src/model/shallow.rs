//! Predicts small trees a block of rows at a time, on byte ranks among their thresholds.
//! Of a larger tree, that takes rows through its crown.

mod crown;
mod inputs;

use std::sync::Arc;

use super::{Child, Model, Output, Rule, Test, Tree};
use crate::data::{Features, Rows};
use crate::exec::PerWorker;
use crate::kernel::Simd;
use crate::kernel::blend::{Blend, Board, LEAVES, Other, ROWS, add_leaves};
use crate::kernel::descent::{self, Descent};
use crate::{Exec, Result, dispatch};
use crown::Crown;
use inputs::{Cuts, Inputs, Scratch};

/// A block costs much the same however few rows it has, so smaller batches are always walked.
pub const WORTHWHILE_ROWS: usize = 8;
/// Trees whose leaves are added in one pass.
const BATCH: usize = descent::TREES;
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
    walked_steps: f64,
    /// If some tree is larger than its crown, each tree and the way on from there. Otherwise empty.
    descents: Vec<(Arc<Tree>, Descent)>,
    /// About how many steps a row takes on those.
    descended_steps: f64,
}

struct Compiler {
    shallow: Shallow,
    cuts: Cuts,
    first_mark: usize,
    descends: bool,
}

impl Shallow {
    /// None if a tree has no crown or the splits name too many levels.
    pub fn new(model: &Model) -> Option<Self> {
        let crowns: Vec<Crown> = model.trees.iter().map(|tree| Crown::new(tree)).collect::<Option<_>>()?;
        let most_splits = crowns.iter().map(|crown| crown.splits().count()).max()?;
        let trees = model.trees.iter().zip(&crowns);
        let rules =
            trees.clone().flat_map(|(tree, crown)| crown.splits().map(|split| tree.splits().rule(split)));
        let first_mark = PARTIALS + most_splits / 2 + 1;
        let (inputs, cuts) = Inputs::new(rules, first_mark + most_splits)?;
        let width = model.trees[0].width();
        let turns = (0..model.baseline.len() / width).map(|_| Vec::new()).collect();
        let shallow = Self {
            inputs,
            turns,
            values: Vec::new(),
            width,
            steps: 0,
            walked_steps: 0.0,
            descents: Vec::new(),
            descended_steps: 0.0,
        };
        let descends = crowns.iter().any(|crown| crown.holds.contains(&false));
        let mut compiler = Compiler { shallow, cuts, first_mark, descends };
        trees.enumerate().for_each(|(index, (tree, crown))| compiler.add(index, tree, crown));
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
        let descending = match features.sparse() {
            _ if self.descents.is_empty() => 0.0,
            Some(_) => f64::INFINITY,
            None => 1.5 * self.descended_steps + reading,
        };
        self.inputs.suits(features) && by_block < rows * (1.5 * self.walked_steps + reading - descending)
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
        let make = || (Board::new(self.inputs.planes), Scratch::default(), vec![0.0; ROWS * baseline.len()]);
        let predict_task = |(task, out): (usize, &mut [f64]), worker| {
            scratch.with(worker, make, |(board, scratch, raw)| {
                for (block, out) in out.chunks_mut(ROWS * output.width).enumerate() {
                    exec.check()?;
                    let (first, count) = (task * task_rows + block * ROWS, out.len() / output.width);
                    let raw = &mut raw[..count * baseline.len()];
                    let rows = Rows::Range(first..first + count);
                    dispatch!(simd => self.inputs.write(simd, features, &rows, board, scratch));
                    if self.descents.is_empty() {
                        dispatch!(simd => self.sum(simd, baseline, board, raw));
                    } else if features.fit_f32() {
                        self.descend(baseline, features.row_major(&rows, &mut scratch.single), board, raw);
                    } else {
                        self.descend(baseline, features.row_major(&rows, &mut scratch.double), board, raw);
                    }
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
                    program.run(simd, board, result);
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

impl Program {
    /// Leaves the number of the node where each row ends in plane `out`.
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, board: &mut Board, out: usize) {
        for Membership { codes, set, out } in &self.memberships {
            board.mark_members(simd, *codes as usize, set, *out as usize);
        }
        board.run(simd, &self.blends, out);
    }
}

impl Compiler {
    fn add(&mut self, index: usize, tree: &Arc<Tree>, crown: &Crown) {
        let (values, mut ends) = ((self.shallow.values.len(), 0), Vec::new());
        let mut program = Program { memberships: Vec::new(), blends: Vec::new(), values };
        self.compile((tree, crown), tree.splits().root(), PARTIALS as u16, &mut program, &mut ends);
        let shallow = &mut self.shallow;
        if self.descends {
            shallow.descents.push((tree.clone(), Descent::new(tree.splits(), &ends)));
            shallow.descended_steps += crown.steps[1] + 2.0;
        } else {
            program.values.1 = ends.len();
            for lane in 0..tree.width() {
                shallow.values.extend(ends.iter().map(|&end| match end {
                    Child::Leaf(record) => tree.values(record)[lane],
                    Child::Split(_) => unreachable!("the crown is the whole tree"),
                }));
            }
        }
        shallow.steps += program.blends.len() + program.memberships.len();
        shallow.walked_steps += crown.steps[0] + crown.steps[1] + 3.0;
        let turn = index % shallow.turns.len();
        shallow.turns[turn].push(program);
    }

    /// Returns the number of a node at which the crown ends, or None once a split's result will be the latest. The result
    /// before it is set aside in plane `aside`, and later planes are unused.
    fn compile(
        &mut self,
        (tree, crown): (&Tree, &Crown),
        node: Child,
        aside: u16,
        program: &mut Program,
        ends: &mut Vec<Child>,
    ) -> Option<u8> {
        let Some(split) = node.split().filter(|&split| crown.holds[split]) else {
            ends.push(node);
            return Some((ends.len() - 1) as u8);
        };
        let [left, right] = tree.splits().children(split);
        let left = self.compile((tree, crown), left, aside, program, ends);
        let right = self.compile((tree, crown), right, aside + u16::from(left.is_none()), program, ends);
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
